"""A design's gateware as it would be built into a product, giving result after result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from amaranth import Module, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import wiring
from numpy.typing import ArrayLike

from bitneuron.analyses.run import typical_rows
from bitneuron.circuits.twin import BinaryRig
from bitneuron.designs.design import Design
from bitneuron.hdl.block import Block
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.rigs.stimulus import starting
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.runners.runner import Table, point_seed
from bitneuron.support.aliases import Floats

type Phase = tuple[int, Mapping[str, ArrayLike]]
"""A number of clocks, and the inputs to set before them, with a value for each lane or for all."""

INSIDE = "rig"
PROBES = 256
"""How many rows a binary datapath's timing is found on: random ones, as a user's may be alike."""
_CLOCKS, _FEWEST_LANES, _MOST_LANES = 1 << 14, 16, 256
"""The lanes together take about `_CLOCKS` clocks for one result each, within these limits."""


class Tied(Block):
    """`inside`, with some of its inputs held at `constants`, where it has them."""

    def __init__(self, inside: wiring.Component, **constants: int) -> None:
        self._inside, self._constants = inside, constants
        members = inside.signature.members.items()
        super().__init__({name: member for name, member in members if name not in constants})

    @property
    def harness(self) -> Mapping[str, str]:
        """The part of each submodule of `inside` that is not core."""
        return getattr(self._inside, "harness", {})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules[INSIDE] = inside = self._inside
        for name, member in inside.signature.members.items():
            inner = Value.cast(getattr(inside, name))
            outer = self._constants[name] if name in self._constants else getattr(self, name)
            m.d.comb += (
                Value.cast(outer).eq(inner) if member.flow == wiring.Out else inner.eq(outer)
            )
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
        return sum(clocks for clocks, _ in self.results[-1])


def driven(design: Design, rows: Floats, *, bits: int, seed: int) -> tuple[Tied, Stimulus]:
    """`design` at its highest rate on `rows`, with its seed and length built in, as in a core."""
    rig = design.rig()
    component, latency, phases = (
        _words(rig.core, design.encode(typical_rows(design, PROBES, seed)))
        if isinstance(rig, BinaryRig)
        else _streams(rig, bits, point_seed(seed, "network"))
    )
    clocks = sum(clocks for clocks, _ in phases(design.encode(rows[:1])))
    lanes, count = min(max(_CLOCKS // clocks, _FEWEST_LANES), _MOST_LANES), 2 + latency // clocks
    places = np.arange(count * lanes).reshape(count, lanes) % len(rows)
    inputs = {k: x.shape for k, x in component.signature.members.items() if x.flow == wiring.In}
    results = [phases(design.encode(rows[k])) for k in places]
    return component, Stimulus({"rst": 1} | inputs, lanes, results, latency)


def _streams(rig: Rig, bits: int, seed: int) -> tuple[Tied, int, Callable[[Table], list[Phase]]]:
    rig = rig.at_length(bits)
    timing = rig.timing(bits)

    def phases(settings: Table) -> list[Phase]:
        *start, last = (x for phase in starting(rig, settings) for x in phase.clock_by_clock())
        return [*((phase.clocks, phase.held) for phase in start), (timing.interval - 1, last.held)]

    return Tied(rig, seed=seed, bits=bits), timing.latency - (not rig.pipelined), phases


def _words(core: Block, trial: Table) -> tuple[Tied, int, Callable[[Table], list[Phase]]]:
    """A binary datapath needs no sequencer. Its rate is the highest at which `trial` is right."""
    latency, component = core.latency, Tied(core)
    outputs = [name for name, x in core.signature.members.items() if x.flow == wiring.Out]
    kernel = Kernel(component, recorded=outputs)
    apart = Machine(kernel, count := len(next(iter(trial.values()))))
    wanted = apart.step(latency + 1, trial)

    def keeps_up(clocks: int) -> bool:
        order = np.minimum(np.arange(count * clocks + latency) // clocks, count - 1)
        found = Machine(kernel).step(len(order), {k: v[order, None] for k, v in trial.items()})
        return all((found[k][latency::clocks, 0][:count] == wanted[k][-1]).all() for k in outputs)

    clocks = next(filter(keeps_up, (1, max(latency, 1))), None)

    def phases(settings: Table) -> list[Phase]:
        if clocks:
            return [(clocks, settings)]
        return [(1, {**settings, "rst": 1}), (latency, {"rst": 0})]

    return component, latency, phases
