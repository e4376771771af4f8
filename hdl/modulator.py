"""Blocks that turn a binary value and random bits into a stream.

With a source of those bits, each is a stochastic number generator (SNG).
"""

from amaranth import Cat, Module, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.support.errors import require_range

WIDTH, MAX_STREAM_WIDTH = 7, 24


class _Generator(Block):
    def __init__(self, *, width: int = WIDTH) -> None:
        require_range("width", width, 1, MAX_STREAM_WIDTH)
        self.width = width
        super().__init__({"value": In(width), "random": In(width), "o": Out(1)})


class Modulator(_Generator):
    """The bit-stream modulator of van Daalen et al.: P(`o`) = `value` / 2^`width`.

    A pipeline of one flip-flop per bit of `value`, least significant first, fed 0. Stage k takes
    `previous OR random[k]` where bit k is 1, else `previous AND random[k]`.

    The bits of `random` must be fair and independent, of each other and from step to step.
    Latency: `width` clocks, after which nothing is left of the state before.
    """

    def __init__(self, *, width: int = WIDTH) -> None:
        super().__init__(width=width)
        self.latency = width

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stages = Signal(self.width)
        previous = Cat(0, stages[:-1])
        m.d.sync += stages.eq(previous & self.random | self.value & (previous | self.random))
        m.d.comb += self.o.eq(stages[-1])
        return m


class Comparator(_Generator):
    """`o` = `random` < `value`, so P(`o`) = `value` / 2^`width` when `random` is uniform.

    It reads `random` as one number in one step, which keeps the low discrepancy of Sobol points.
    Latency: 1 clock.
    """

    latency = 1

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += self.o.eq(self.random < self.value)
        return m
