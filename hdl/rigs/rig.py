"""The contract between gateware and runners."""

from collections.abc import Mapping
from functools import cached_property

from amaranth import Elaboratable, EnableInserter, Fragment, Module, ResetInserter, Value
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import Flow, In, Member, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.integrator import LENGTH_WIDTH, Integrator
from bitneuron.hdl.rigs.overlapped import Overlapped
from bitneuron.hdl.sequencer import Sequencer
from bitneuron.hdl.source import SEED_WIDTH, apart
from bitneuron.hdl.sources import Sources
from bitneuron.support.errors import ParameterError

PARTS = {
    "generators": ("generators", "sources", "upsets", "encoder"),
    "counters": ("counters", "sequencer", "integrator"),
}
"""The harness, by how the names of a rig's submodules begin. The rest is core."""


def part_of(path: str) -> str:
    """`"generators"`, `"core"` or `"counters"`, for the dotted name of anything in a rig."""
    return next((part for part, names in PARTS.items() if path.startswith(names)), "core")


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
    settings, whatever ran before, and every value of every port is safe.

    A subclass passes its own `ports`, asks `sources` for streams, and writes `datapath`. Once the
    streams are good, `fill` more steps fill its pipeline before any is counted.

    A `loaded` setting is an array too wide to hold. Before each `start` its words come in order
    on the port of that name, on the clocks when `NAME_valid` is high, and never during a run.
    """

    def __init__(
        self,
        ports: Mapping[str, Member],
        *,
        fill: int = 0,
        clocks_per_bit: int = 1,
        length_width: int = LENGTH_WIDTH,
        sources: Sources | None = None,
        loaded: Mapping[str, ArrayLayout] | None = None,
    ) -> None:
        self.sources, self.loaded = sources or Sources(), dict(loaded or {})
        self._fill, self.clocks_per_bit = fill, clocks_per_bit
        self.max_bits = 2**length_width - 1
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

    def overlapped(self, bits: int) -> Overlapped | None:
        """Gateware with the same results for runs of `bits`, at a higher rate, if there is any."""
        return None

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

    def clocks(self, bits: int) -> int:
        """How many clocks a run of `bits` takes, the one with `start` included."""
        return self.sequencer.clocks(bits)

    def recipe(self) -> bytes | None:
        """All the parameters of a built-in rig that is slow to elaborate, as bytes.

        With `max_bits` and this package's source they determine the gateware, so that a cache can
        recognise it without elaborating it.
        """
        return None

    def datapath(self, m: Module) -> None:
        """Add the rig's own logic to `m`."""
        raise NotImplementedError

    def elaborate(self, platform: object) -> Fragment:
        m, sources, upsets = Module(), self.sources, self.sources.upsets
        m.submodules.sequencer = sequencer = self.sequencer
        m.d.comb += [
            sequencer.start.eq(self.start),
            sequencer.bits.eq(self.bits),
            self.done.eq(sequencer.done),
        ]
        if sources.draws:
            m.submodules.sources = sources
            m.d.comb += sources.driven_by(seed=self.seed, load=sequencer.restart, en=sequencer.step)
        if upsets:
            m.submodules.upsets = upsets
            m.d.comb += upsets.driven_by(
                seed=self.seed, load=sequencer.restart, en=sequencer.sample
            )
        noises = upsets.noises if upsets else []
        kept = len(noises)
        self.datapath(m)
        fragment = apart(m, platform)
        del noises[kept:]  # The registers that `datapath` made belong to this elaboration alone.
        return fragment

    def stepped(self, block: Elaboratable) -> Elaboratable:
        """`block`, reset by each start and clocked on every step, the fill included."""
        return ResetInserter(self.sequencer.restart)(EnableInserter(self.sequencer.step)(block))

    def sampled(self, block: Elaboratable) -> Elaboratable:
        """`block`, reset by each start and clocked on the counted steps alone."""
        return ResetInserter(self.sequencer.restart)(EnableInserter(self.sequencer.sample)(block))

    def add_integrator(self, m: Module, name: str, stream: Value, count: Value) -> None:
        """Drive `count` with the sum of `stream`, a wire or a number, over the counted steps."""
        most = 2 ** len(stream) - 1
        room = 2 ** (len(count) - count.shape().signed) - 1
        self.countable = min(self.countable, room // most)
        width = min(len(count), (self.max_bits * most).bit_length())
        integrator = Integrator(width=width, input_width=len(stream))
        name = name if part_of(name) == "counters" else f"integrator_{name}"
        m.submodules[name] = self.sampled(integrator)
        m.d.comb += [integrator.i.eq(stream), count.eq(integrator.count)]
