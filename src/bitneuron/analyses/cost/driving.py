"""A design's gateware as it would be built into a product, giving result after result."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from amaranth import Module, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import wiring

from bitneuron.designs.design import Design
from bitneuron.hdl.block import Block
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.rigs.stimulus import Phase, starting
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.aliases import Floats

INSIDE = "rig"
_CLOCKS, _FEWEST_LANES, _MOST_LANES = 1 << 14, 16, 256
"""The lanes together take about `_CLOCKS` clocks for one result each, within these limits."""


class Tied(Block):
    """A `rig` with some of its inputs held at `constants`. Nothing reads its `done`."""

    def __init__(self, rig: Rig, **constants: int) -> None:
        self.rig, self._constants = rig, constants
        members = rig.signature.members.items()
        super().__init__({name: x for name, x in members if name not in (*constants, "done")})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules[INSIDE] = rig = self.rig
        m.d.comb += [getattr(rig, name).eq(value) for name, value in self._constants.items()]
        for name, member in self.signature.members.items():
            outer, inner = Value.cast(getattr(self, name)), Value.cast(getattr(rig, name))
            m.d.comb += inner.eq(outer) if member.flow == wiring.In else outer.eq(inner)
        return m


@dataclass(frozen=True)
class Stimulus:
    """The phases of each of several results in a row, in each of `lanes`.

    The results before the last fill the pipeline. `inputs` has the shapes of the reset, `rst`, and
    of the component's inputs, in their order.
    """

    inputs: Mapping[str, ShapeLike]
    lanes: int
    results: list[list[Phase]]
    latency: int

    @property
    def clocks(self) -> int:
        """From one result to the next."""
        return sum(phase.clocks for phase in self.results[-1])


def driven(design: Design, rows: Floats, *, bits: int, seed: int) -> tuple[Tied, Stimulus]:
    """`design` at its highest rate on `rows`, with its seed and length built in, as in a core."""
    rig = design.rig().at_length(bits)
    component, timing = Tied(rig, seed=point_seed(seed, "network"), bits=bits), rig.timing(bits)

    def phases(some_rows: Floats) -> list[Phase]:
        started = starting(rig, design.encode(some_rows))
        *start, last = (each for phase in started for each in phase.clock_by_clock())
        running = [Phase(timing.interval - 1, last.held)]
        # A pipelined rig reads a row after its start, up to and on the clock of the next start.
        return running + start if rig.pipelined else start + running

    clocks, latency = sum(phase.clocks for phase in phases(rows[:1])), timing.latency - 1
    lanes = min(max(_CLOCKS // clocks, _FEWEST_LANES), _MOST_LANES)
    count = 2 + rig.pipelined + latency // clocks
    places = np.arange(count * lanes).reshape(count, lanes) % len(rows)
    inputs = {k: x.shape for k, x in component.signature.members.items() if x.flow == wiring.In}
    results = [phases(rows[k]) for k in places]
    return component, Stimulus({"rst": 1} | inputs, lanes, results, latency)
