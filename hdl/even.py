"""Low-discrepancy streams from binary numbers, which are called *even* here for short.

Their count of ones stays close to its mean at every length, where a random stream's strays as the
root of the length. A stream's *unevenness* is its discrepancy: how far that count can stray, in
ones. The blocks that compute by counting take it as a parameter, and size their counters by it.
"""

from amaranth import Cat, Module, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.support.errors import require_range

MAX_EVEN_WIDTH = 24
RANDOM_UNEVENNESS = 32
"""The default unevenness: two standard deviations of the count of 1,024 fair random bits."""


class DeltaSigma(Block):
    """A first-order delta-sigma modulator, whose output is the carry of an accumulator.

    n steps give the whole number of ones that is nearest to n `value` / 2^`width`. `value` has one
    bit more than `width`, so that it can be 2^`width` itself. Latency: 1 clock.
    """

    latency = 1
    unevenness = 0.5

    def __init__(self, *, width: int = 8) -> None:
        require_range("width", width, 1, MAX_EVEN_WIDTH)
        self.width = width
        super().__init__({"value": In(width + 1), "o": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        residue = Signal(self.width, init=2**self.width // 2)
        total = residue + self.value[:-1]
        m.d.sync += [residue.eq(total), self.o.eq(total[-1] | self.value[-1])]
        return m


class VanDerCorput(Block):
    """`number` is a count of the steps with its bits reversed: the van der Corput sequence.

    Streams that compare their values with one `number` have an SCC of 1. Every other bit is
    inverted, so that a stream of 2^m steps is not always rounded upwards. Latency: 0.
    """

    def __init__(self, *, width: int = 8) -> None:
        require_range("width", width, 1, MAX_EVEN_WIDTH)
        self.unevenness = 1 + width / 3
        super().__init__({"number": Out(width)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        steps = Signal.like(self.number, name="steps")
        m.d.sync += steps.eq(steps + 1)
        m.d.comb += self.number.eq(Cat(~b if k % 2 else b for k, b in enumerate(steps))[::-1])
        return m
