"""The check that every rig must pass: the same results on every simulator."""

import numpy as np

from bitneuron.sim.fast import FastRunner
from bitneuron.sim.runners.ports import Port
from bitneuron.sim.runners.reference import AmaranthRunner
from tests.cocotb.icarus import IcarusRunner


def any_settings(rig, lengths, seed=0):
    """A row for each stream length, with every other port at any value that it can carry."""
    rng = np.random.default_rng(seed)
    table = {}
    for name, member in rig.settings.items():
        port = Port.of(name, member.shape)
        table[name] = port.from_bits(rng.integers(0, 2, (port.width, len(lengths)), np.uint8))
    return table | {"bits": np.array(lengths)}


def assert_simulators_agree(rig, folder, lengths=(150, 0, 1, 64, 37, 200, 99, 128)):
    """`fast` starts each row from power-on and the others do not, so this shows purity too."""
    settings = any_settings(rig, lengths)
    fast = FastRunner(rig).run(settings)
    assert any(column.any() for column in fast.values())
    np.testing.assert_equal(AmaranthRunner(rig).run(settings), fast)
    np.testing.assert_equal(IcarusRunner(rig, folder).run(settings), fast)
