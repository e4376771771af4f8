import pytest

from bitneuron import load_design
from bitneuron.api.designs import BUILT_IN
from tests.agreement import assert_simulators_agree


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_simulator_counts_the_same(name, tmp_path):
    assert_simulators_agree(load_design(name).rig(), tmp_path)


@pytest.mark.parametrize(
    "parameters", [{"source": "sobol"}, {"leap": 1}, {"inputs": 1}, {"inputs": 12, "width": 4}]
)
def test_every_simulator_counts_the_same_on_other_neurons(parameters, tmp_path):
    assert_simulators_agree(load_design("neuron", **parameters).rig(), tmp_path)
