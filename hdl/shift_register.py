"""The shift register that puts several logical inputs on one wire."""

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.support.errors import require_range


class MultiplexingShiftRegister(Block):
    """Takes `i` when `load` is high, and gives `i[k]` on `o` k + 1 clocks later.

    After the last input it gives 0 until it is loaded again. Latency: 1 clock.
    """

    latency = 1

    def __init__(self, *, inputs: int = 5) -> None:
        require_range("inputs", inputs, 1, 4096)
        super().__init__({"i": In(inputs), "load": In(1), "o": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stages = Signal.like(self.i)
        m.d.sync += stages.eq(Mux(self.load, self.i, stages[1:]))
        m.d.comb += self.o.eq(stages[0])
        return m
