"""Delay lines, which turn one stream into several that are independent of each other."""

from collections.abc import Sequence

from amaranth import Cat, Module, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.support.errors import require_range

MAX_DELAY = 4096


class DelayLine(Block):
    """`o[k]` is what `i` was `delays[k]` steps before.

    The outputs are independent if the bits of `i` are, over the distances between the delays.
    Latency: the longest delay.
    """

    def __init__(self, delays: Sequence[int]) -> None:
        for delay in delays:
            require_range("a delay", delay, 0, MAX_DELAY)
        self.delays, self.latency = tuple(delays), max(delays)
        super().__init__({"i": In(1), "o": Out(len(delays))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stages = Signal(self.latency)
        past = Cat(self.i, stages)
        m.d.sync += stages.eq(past)
        m.d.comb += self.o.eq(Cat(past[delay] for delay in self.delays))
        return m
