"""The contract between gateware and runners: the simulators and board drivers that run it."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from amaranth import Elaboratable, EnableInserter, Fragment, Module, ResetInserter, Value
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import Flow, In, Member, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.image import MemoryImage
from bitneuron.hdl.integrator import LENGTH_WIDTH, Integrator
from bitneuron.hdl.sequencer import Sequencer
from bitneuron.hdl.source import SEED_WIDTH, one_design
from bitneuron.hdl.sources import Sources
from bitneuron.support.errors import ParameterError

type Part = Literal["generators", "core", "counters"]
"""The core works on streams. The generators make them and the counters count them: the harness."""


@dataclass(frozen=True)
class Timing:
    """In clocks: the `latency` from `start` to `done`, and the initiation `interval`."""

    latency: int
    interval: int


def _plain(name: str, member: Member) -> Member:
    """A port as runners carry it: one signal, which may hold an array."""
    if member.is_signature or len(member.dimensions) > 1:
        raise ParameterError(f"the rig's port {name} must be a number, or one array of numbers")
    return (
        member.flow(ArrayLayout(member.shape, *member.dimensions)) if member.dimensions else member
    )


class Rig(Block):
    """Blocks wired into something that can be measured.

    Hold the settings (`seed`, `bits` and the rig's own inputs) and raise `start` for one clock.
    `done` is low from the next clock until `bits` output bits have been counted; then the
    results (the rig's own outputs) hold until the next `start`. They are a pure function of the
    settings, whatever ran before, and a run ends whatever the ports hold.

    A subclass passes its own `ports`, asks `sources` for streams, and writes `datapath`. A *step*
    is one bit of the streams, and takes `clocks_per_bit` clocks. Once the streams are valid, `fill`
    more steps fill the pipeline before any is counted.

    A `loaded` setting is an array too wide to hold. Before each `start` its words come in order
    on the port of that name, on the clocks when `NAME_valid` is high, and never during a run.

    A rig that is given a loadable `image` reads its constants from it. Simulators fill its memories
    through the back door. A board or a core attaches an `ImageLoader`, which is outside the rig, so
    neither `start` nor a reset of the rig disturbs what was loaded.

    In a `pipelined` rig a run may start before the last has ended, as `timing` says. Its settings
    are read on the `interval` clocks that follow `start`. `done` is high for one clock, and only
    then are the results valid. To stall it, wrap it in an `EnableInserter`.
    """

    pipelined = False
    uses_dsp = False
    """Whether its multipliers are meant for DSP blocks, on a chip that has them."""
    by_layer = False
    """Whether it is a network that the fast simulator is to run layer by layer."""

    def __init__(
        self,
        ports: Mapping[str, Member],
        *,
        fill: int = 0,
        clocks_per_bit: int = 1,
        length_width: int = LENGTH_WIDTH,
        sources: Sources | None = None,
        loaded: Mapping[str, ArrayLayout] | None = None,
        image: MemoryImage | None = None,
    ) -> None:
        self.image = image if image and image.loadable else None
        """What must be loaded after configuration, if anything."""
        self.sources, self.loaded = sources or Sources(), dict(loaded or {})
        self._fill, self.clocks_per_bit = fill, clocks_per_bit
        self.max_bits = 2**length_width - 1
        self._harness: dict[str, Part] = {}
        self.countable = self.max_bits
        """The longest run in which no integrator that has been added so far can wrap round."""
        members = {"start": In(1), "seed": In(SEED_WIDTH), "bits": In(length_width), "done": Out(1)}
        for name, layout in self.loaded.items():
            members |= {name: In(layout.elem_shape), f"{name}_valid": In(1)}
        super().__init__(members | {name: _plain(name, port) for name, port in ports.items()})

    @cached_property
    def sequencer(self) -> Sequencer:
        """The strobes of a run. From now on `sources` has a fixed latency, and gives no more."""
        self.sources.closed = True
        return Sequencer(
            fill=max(1, self.sources.latency + self._fill),
            clocks_per_bit=self.clocks_per_bit,
            length_width=self.max_bits.bit_length(),
        )

    def shorten(self, bits: int) -> None:
        """Promise that no run is longer than `bits`, so that counters made later are narrower."""
        self.max_bits = bits

    def at_length(self, bits: int) -> Rig:
        """The gateware to export if every run has `bits`. It gives the same results.

        It is this rig with narrower counters, unless a subclass has a pipelined one.
        """
        self.shorten(bits)
        return self

    @property
    def settings(self) -> dict[str, Member]:
        """Every input port but `start`, with each loaded one as its whole array."""
        held = self._ports(In, "start", *(f"{name}_valid" for name in self.loaded))
        return held | {name: In(layout) for name, layout in self.loaded.items()}

    @property
    def results(self) -> dict[str, Member]:
        """Every output port but `done`."""
        return self._ports(Out, "done")

    def _ports(self, flow: Flow, *but: str) -> dict[str, Member]:
        members = self.signature.members.items()
        return {name: port for name, port in members if port.flow == flow and name not in but}

    def timing(self, bits: int) -> Timing:
        """Of runs of `bits`, not counting the clocks that load settings."""
        clocks = self.sequencer.clocks(bits)
        return Timing(latency=clocks, interval=clocks)

    def clocks(self, bits: int) -> int:
        """How many clocks a run of `bits` takes, the one with `start` included."""
        return self.timing(bits).latency

    @cached_property
    def harness(self) -> Mapping[str, Part]:
        """The part of each submodule that `add_harness` adds. All other logic is core."""
        if not self._harness:
            Fragment.get(self, None)
        return self._harness

    def part_of(self, path: str) -> Part:
        """The part that holds anything in the rig, given its dotted name."""
        return self.harness.get(path.partition(".")[0], "core")

    def datapath(self, m: Module) -> None:
        """Add the rig's own logic to `m`."""
        raise NotImplementedError

    def elaborate(self, platform: object) -> Fragment:
        m, sequencer, sources = Module(), self.sequencer, self.sources
        self.add_harness(m, "sequencer", sequencer, "counters")
        m.d.comb += [
            sequencer.start.eq(self.start),
            sequencer.bits.eq(self.bits),
            self.done.eq(sequencer.done),
        ]
        seeding = {"seed": self.seed, "load": sequencer.restart}
        if sources.draws:
            self.add_harness(m, "sources", sources, "generators")
            m.d.comb += sources.driven_by(**seeding, en=sequencer.step)
        with one_design(), ExitStack() as stack:
            if upsets := sources.upsets:
                stack.enter_context(upsets.one_elaboration())
                self.add_harness(m, "upsets", upsets, "generators")
                m.d.comb += upsets.driven_by(**seeding, en=sequencer.sample)
            self.datapath(m)
            return Fragment.get(m, platform)

    def add_harness(self, m: Module, name: str, block: Elaboratable, part: Part) -> None:
        """Add a submodule that the commands `cost` and `faults` count apart from the core."""
        m.submodules[name] = block
        self._harness[name] = part

    def stepped(self, block: Elaboratable) -> Elaboratable:
        """`block`, reset by each start and clocked on every step, the fill included."""
        return ResetInserter(self.sequencer.restart)(EnableInserter(self.sequencer.step)(block))

    def sampled(self, block: Elaboratable) -> Elaboratable:
        """`block`, reset by each start and clocked on the counted steps alone."""
        return ResetInserter(self.sequencer.restart)(EnableInserter(self.sequencer.sample)(block))

    def add_integrator(self, m: Module, name: str, stream: Value, count: Value) -> None:
        """Drive `count` with the sum of `stream`, a wire or a number, over the counted steps."""
        most = 2 ** len(stream) - 1  # What one step can add.
        largest = 2 ** (len(count) - count.shape().signed) - 1
        self.countable = min(self.countable, largest // most)
        width = min(len(count), (self.max_bits * most).bit_length())
        integrator = Integrator(width=width, input_width=len(stream))
        self.add_harness(m, name, self.sampled(integrator), "counters")
        m.d.comb += [integrator.i.eq(stream), count.eq(integrator.count)]
