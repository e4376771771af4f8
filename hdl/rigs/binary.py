"""Rigs for a datapath on binary words, which streams are compared with."""

from collections.abc import Mapping
from functools import cached_property

from amaranth import EnableInserter, Module, ResetInserter, Value
from amaranth.lib.wiring import In

from bitneuron.hdl.block import Block
from bitneuron.hdl.delay import DelayLine
from bitneuron.hdl.rigs.rig import Part, Rig, Timing


class BinaryRig(Rig):
    """Runs `core` once, whatever `bits` is. Its other ports are the core's.

    The core's results are good `core.latency` clocks after a reset, if its inputs are held. With an
    `interval` it needs no reset, and takes new inputs once in that many clocks.
    """

    def __init__(self, core: Block, interval: int | None) -> None:
        self.core, self.interval = core, interval
        super().__init__(dict(core.signature.members), fill=core.latency)

    def timing(self, bits: int) -> Timing:
        return super().timing(0)

    def at_length(self, bits: int) -> Rig:
        return _PipelinedBinaryRig(self.core, self.interval)

    def datapath(self, m: Module) -> None:
        # The core stops as soon as its results are good. Were it clocked again, it would overwrite
        # any upset in their registers, and a campaign of faults would miss those.
        m.submodules.core = self.stepped(EnableInserter(~self.sequencer.ended)(self.core))
        m.d.comb += self.sequencer.bits.eq(0)
        _connect(m, self, self.core)


class _PipelinedBinaryRig(Rig):
    """The core at its full rate. It needs no sequencer, since it has no stream to count."""

    pipelined = True

    def __init__(self, core: Block, interval: int | None) -> None:
        self._core, self._interval = core, interval
        super().__init__(dict(core.signature.members))

    @cached_property
    def harness(self) -> Mapping[str, Part]:
        return {}

    def timing(self, bits: int) -> Timing:
        latency = 1 + self._core.latency
        return Timing(latency=latency, interval=self._interval or latency)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.core = self._core if self._interval else ResetInserter(self.start)(self._core)
        m.submodules.started = started = DelayLine([self.timing(0).latency])
        m.d.comb += [started.i.eq(self.start), self.done.eq(started.o)]
        _connect(m, self, self._core)
        return m


def _connect(m: Module, rig: Rig, core: Block) -> None:
    for name, member in core.signature.members.items():
        outer = Value.cast(getattr(rig, name))
        inner = Value.cast(getattr(core, name))
        m.d.comb += inner.eq(outer) if member.flow == In else outer.eq(inner)
