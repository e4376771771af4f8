"""A user's subclass of `Rig` as a design, and the check that it forgets the run before."""

from collections.abc import Collection
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bitneuron.designs.own.base import OwnDesign
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.fast import Kernel, Machine, Unsupported
from bitneuron.sim.fast.netlist import Netlist
from bitneuron.sim.fast.runner import start_run
from bitneuron.sim.runners.ports import Port
from bitneuron.support.errors import BitneuronError
from bitneuron.support.user_code import UserCodeError, blaming

_LANES = 64
_CLOCKS = (101, 70_001)
"""A short run shows most leaks. A long one shows those from the upper bits of a counter."""


@dataclass(frozen=True, kw_only=True)
class OwnRig(OwnDesign):
    """A user's subclass of `Rig`. Its `whole` may name settings that are plain numbers."""

    name = "rig"

    @cached_property
    def sample(self) -> Rig:
        with blaming(self.maker.where):
            if self.declared.ports or self.declared.shared or self.declared.correlation:
                raise BitneuronError("a rig makes its own streams, so its ports take no roles")
            rig = self.component()
            if not rig.results:
                raise BitneuronError("the rig has no output")
            # Runners and builds elaborate a rig more than once, which not every component allows.
            for _ in range(2):
                Netlist(rig, {}, reset=False).require_no_loops()
            _require_restart(rig)
        return rig

    @property
    def whole(self) -> tuple[str, ...]:  # type: ignore[override]
        names = getattr(self.sample, "whole", None) or ()
        if not (isinstance(names, Collection) and set(names) <= self.sample.settings.keys()):
            cause = f"whole must be a tuple of the names of inputs, not {names!r}"
            raise UserCodeError(self.where, cause)
        return tuple(names)

    def rig(self) -> Rig:
        with blaming(self.maker.where):
            rig = self.component()
            rig.elaborate(None)  # This sets `countable`, and marks its parts as used for Amaranth.
            rig._MustUse__silence = True
        rig = copy(rig)  # It may be the user's only instance, which must stay as it is.
        rig.shorten(min(rig.max_bits, rig.countable))
        return rig

    @cached_property
    def _ideal_arguments(self) -> dict[str, int | list[int]]:
        arguments: dict[str, int | list[int]] = {}
        for k, each in enumerate(self.takes):
            arguments[each.port] = k if each.index is None else [*range(k - each.index, k + 1)]
        return arguments

    @property
    def results_are_counts(self) -> bool:
        return False

    @property
    def caveat(self) -> str:
        return "a rig of your own has no theory, so it is only measured"


def _require_restart(rig: Rig) -> None:
    """Refuse a rig if random settings give other results after another run than at power-on."""
    try:
        kernel = Kernel(rig)
    except Unsupported:
        return
    rng = np.random.default_rng(0)

    def run(machine: Machine, settings: dict[str, np.ndarray], bits: int) -> np.ndarray:
        start_run(machine, rig, {**settings, "bits": bits})
        machine.step(2)  # By now `restart` has done its work.
        restarted = machine.state
        machine.step(rig.clocks(bits) - 3)
        return np.stack([restarted, machine.state])

    def drawn() -> dict[str, np.ndarray]:
        ports = (Port.of(name, member.shape) for name, member in rig.settings.items())
        return {p.name: p.from_bits(rng.integers(0, 2, (p.width, _LANES), np.uint8)) for p in ports}

    for clocks in _CLOCKS:
        bits = min(1 + clocks // rig.clocks_per_bit, rig.max_bits)
        fresh, used, settings = Machine(kernel, _LANES), Machine(kernel, _LANES), drawn()
        run(used, drawn(), bits)
        differ = (run(fresh, settings, bits) != run(used, settings, bits)).any(axis=1)
        if not differ[-1].any():
            return
        for result in rig.results:
            if (fresh.get(result) != used.get(result)).any():
                kept = [k for k, part in kernel.state.items() if differ[0, part.columns].any()]
                kept = [name for name in kept if rig.part_of(name) == "core"] or kept
                raise BitneuronError(
                    f"{result} depends on the run before, as start does not restore "
                    f"{', '.join(kept[:4])}: wrap that logic in stepped or sampled, or reset it "
                    "on sequencer.restart"
                )
