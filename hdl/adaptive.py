"""Gaines's adaptive digital element, from which his feedback circuits are made."""

from amaranth import Cat, Module
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.saturating import SaturatingCounter
from bitneuron.hdl.sources import Sources
from bitneuron.support.errors import require_range


class AdaptiveElement(Block):
    """P(`o`) = n / 2^`precision`, where the counter n rises with `up` and falls with `down`.

    A loop around it comes to rest where `up` and `down` are equally likely. It starts at a half.
    Each of its `outputs` has a random number of its own. Latency: 1 clock.
    """

    latency = 1

    def __init__(self, *, sources: Sources, precision: int = 5, outputs: int = 1) -> None:
        require_range("precision", precision, 1, 16)
        self.counter = SaturatingCounter(states=2**precision + 1, register=sources.register)
        self._numbers = [sources.number(precision) for _ in range(outputs)]
        super().__init__({"up": In(1), "down": In(1), "o": Out(outputs)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.counter = counter = self.counter
        m.d.comb += [
            counter.step.eq(self.up - self.down),
            self.o.eq(Cat(number < counter.state for number in self._numbers)),
        ]
        return m
