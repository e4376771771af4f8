"""The counter neuron of van Daalen, Kosel, Jeavons and Shawe-Taylor (1995), Figure 1."""

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.shift_register import MultiplexingShiftRegister
from bitneuron.support.errors import require_range


def counter_width(inputs: int) -> int:
    """The narrowest counter that takes `inputs` ones on top of any preload without wrapping."""
    return inputs.bit_length() + 1


class CounterNeuron(Block):
    """`o` = 1 if at least t of a cycle's inputs were 1, where `preload` = 2^(`width` - 1) - t.

    The inputs arrive on `i`, one a clock, and `first` marks the first of each cycle. On that
    clock the counter starts again from `preload`; its top bit is `o`. A cycle has fewer than
    2^(`width` - 1) inputs, and they must be independent of each other and of `preload`.

    With `weighted`, what is counted is `i` XOR `weight`: the bipolar product, for a weight
    stream that is inverted. `preload` lacks the top bit, as in the paper, unless `full_preload`
    is set, which allows t = 0.

    Latency: 1 clock after the last input, which is when `first` is high again.
    """

    latency = 1

    def __init__(
        self, *, width: int = 4, weighted: bool = False, full_preload: bool = False
    ) -> None:
        require_range("width", width, 2, 16)
        self.width, self.weighted = width, weighted
        super().__init__(
            {
                "i": In(1),
                **({"weight": In(1)} if weighted else {}),
                "first": In(1),
                "preload": In(width if full_preload else width - 1),
                "o": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        counter = Signal(self.width)
        product = self.i ^ self.weight if self.weighted else self.i
        m.d.sync += counter.eq(Mux(self.first, self.preload, counter) + product)
        m.d.comb += self.o.eq(counter[-1])
        return m


def preload_for(threshold: int, *, inputs: int) -> int:
    """The preload that makes a neuron of `inputs` inputs fire on `threshold` ones or more."""
    return 2 ** (counter_width(inputs) - 1) - threshold


class MultiplexedNeuron(Block):
    """A `MultiplexingShiftRegister` and a `CounterNeuron`: parallel inputs, at a clock for each.

    Raise `load` once in `inputs` clocks, with the inputs on `i`, and give `preload` on the clock
    after. Latency: 2 `inputs` clocks, so the answer is on `o` two loads later.
    """

    def __init__(self, *, inputs: int = 5, full_preload: bool = False) -> None:
        self.latency = 2 * inputs
        self.multiplexer = MultiplexingShiftRegister(inputs=inputs)
        self.neuron = CounterNeuron(width=counter_width(inputs), full_preload=full_preload)
        preload = In(len(self.neuron.preload))
        super().__init__({"i": In(inputs), "load": In(1), "preload": preload, "o": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.multiplexer = multiplexer = self.multiplexer
        m.submodules.counter = neuron = self.neuron
        m.d.comb += [
            multiplexer.i.eq(self.i),
            multiplexer.load.eq(self.load),
            neuron.i.eq(multiplexer.o),
            neuron.preload.eq(self.preload),
        ]
        m.d.sync += neuron.first.eq(self.load)
        if len(self.i) == 1:
            m.d.comb += self.o.eq(neuron.o)
        else:
            # The counter's answer stands for one clock only.
            with m.If(neuron.first):
                m.d.sync += self.o.eq(neuron.o)
        return m
