"""The contract between gateware and runners."""

from amaranth import Elaboratable, EnableInserter, Module, ResetInserter, Signal, Value
from amaranth.lib.wiring import Flow, In, Member, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.integrator import LENGTH_WIDTH, Integrator
from bitneuron.hdl.sequencer import Sequencer
from bitneuron.hdl.source import SEED_WIDTH, Source


class Rig(Block):
    """Blocks wired into something that can be measured.

    Hold the settings (`seed`, `bits` and the rig's own inputs) and raise `start` for one clock.
    `done` is low from the next clock until `bits` output bits have been counted; then the
    results (the rig's own outputs) hold until the next `start`. They are a pure function of the
    settings, whatever ran before, and every value of every port is safe.

    A subclass passes its own `ports` and writes `datapath`. The first `fill` steps after a start
    fill its pipeline and are not counted.
    """

    start: Signal
    seed: Signal
    bits: Signal
    done: Signal

    def __init__(
        self,
        ports: dict[str, Member],
        *,
        fill: int,
        clocks_per_bit: int = 1,
        length_width: int = LENGTH_WIDTH,
    ) -> None:
        self.sequencer = Sequencer(
            fill=fill, clocks_per_bit=clocks_per_bit, length_width=length_width
        )
        self.clocks_per_bit = clocks_per_bit
        self.max_bits = 2**length_width - 1
        super().__init__(
            {
                "start": In(1),
                "seed": In(SEED_WIDTH),
                "bits": In(length_width),
                "done": Out(1),
                **ports,
            }
        )

    @property
    def settings(self) -> dict[str, Member]:
        """Every input port but `start`."""
        return self._ports(In, but="start")

    @property
    def results(self) -> dict[str, Member]:
        """Every output port but `done`."""
        return self._ports(Out, but="done")

    def _ports(self, flow: Flow, *, but: str) -> dict[str, Member]:
        members = self.signature.members.items()
        return {name: port for name, port in members if port.flow == flow and name != but}

    def clocks(self, bits: int) -> int:
        """How many clocks a run of `bits` takes, the one with `start` included."""
        return self.sequencer.clocks(bits)

    def recipe(self) -> bytes | None:
        """All the parameters of a built-in rig that is slow to elaborate, as bytes.

        With the source of this package they determine the gateware, so that a cache can
        recognise it without elaborating it.
        """
        return None

    def datapath(self, m: Module) -> None:
        """Add the rig's own logic to `m`."""
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sequencer = sequencer = self.sequencer
        m.d.comb += [
            sequencer.start.eq(self.start),
            sequencer.bits.eq(self.bits),
            self.done.eq(sequencer.done),
        ]
        self.datapath(m)
        return m

    def add_source(self, m: Module, name: str, source: Source) -> None:
        """Add a source that each start reloads from `seed` and each step moves on."""
        m.submodules[name] = source
        m.d.comb += source.driven_by(
            seed=self.seed, load=self.sequencer.restart, en=self.sequencer.step
        )

    def stepped(self, block: Elaboratable) -> Elaboratable:
        """`block`, reset by each start and clocked on every step, the fill included."""
        return ResetInserter(self.sequencer.restart)(EnableInserter(self.sequencer.step)(block))

    def sampled(self, block: Elaboratable) -> Elaboratable:
        """`block`, reset by each start and clocked on the counted steps alone."""
        return ResetInserter(self.sequencer.restart)(EnableInserter(self.sequencer.sample)(block))

    def add_integrator(self, m: Module, name: str, stream: Value, count: Value) -> None:
        """Drive `count` with the number of counted steps on which `stream` is 1."""
        integrator = Integrator(width=len(count))
        m.submodules[name] = self.sampled(integrator)
        m.d.comb += [integrator.i.eq(stream), count.eq(integrator.count)]
