"""The counter that turns a stream back into a number."""

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.support.errors import require_range

LENGTH_WIDTH = 20


class Integrator(Block):
    """`count` = the number of ones seen on `i` since reset, modulo 2^`width`.

    The paper's 20 bits hold 1,048,575: one more would read 0. Latency: 1 step.
    """

    i: Signal
    count: Signal
    latency = 1

    def __init__(self, *, width: int = LENGTH_WIDTH) -> None:
        require_range("width", width, 1, 48)
        super().__init__({"i": In(1), "count": Out(width)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        with m.If(self.i):
            m.d.sync += self.count.eq(self.count + 1)
        return m
