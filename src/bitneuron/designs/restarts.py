"""Checks that a user's rig forgets the run before."""

import numpy as np

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.fast import Kernel, Machine, Unsupported
from bitneuron.sim.fast.runner import start_run
from bitneuron.sim.runners.ports import Port
from bitneuron.support.errors import BitneuronError

_LANES = 64
_CLOCKS = (101, 70_001)
"""A short run shows most leaks. A long one shows those from the upper bits of a counter."""


def require_restart(rig: Rig) -> None:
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
