import numpy as np
import pytest
from scipy.stats import qmc

from bitneuron.hdl.sobol import DIMENSIONS, Sobol
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.support.errors import ParameterError


def test_the_points_are_scipys_with_the_seed_as_a_digital_shift():
    sobol = Sobol(dimensions=range(DIMENSIONS), width=14)
    machine = Machine(Kernel(sobol, recorded=["point"]), 2)
    machine.set("seed", [0, 0x9E3779B9])
    machine.set("en", 1)
    machine.step(5)
    machine.set("load", 1)
    machine.step()
    machine.set("load", 0)
    plain, shifted = machine.step(2**14)["point"].swapaxes(0, 1)
    assert (plain == qmc.Sobol(DIMENSIONS, scramble=False).random_base2(14) * 2**14).all()
    assert (shifted == plain ^ shifted[0]).all()
    assert len(np.unique(shifted[0])) > DIMENSIONS // 2


def test_too_many_dimensions_are_refused():
    with pytest.raises(ParameterError, match="Sobol"):
        Sobol(dimensions=range(DIMENSIONS + 1))
