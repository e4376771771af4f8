import numpy as np
import pytest

from bitneuron.hdl.stochastic.layers import Encoder, Neurons
from bitneuron.hdl.stochastic.network import StochasticRig
from bitneuron.papers.yoshioka.iris import paper_accuracy, paper_networks
from bitneuron.papers.yoshioka.iris_models import iris_splits
from bitneuron.sim.fast import FastRunner
from bitneuron.support.defaults import DEFAULT_SEED
from tests.agreement import assert_simulators_agree


@pytest.fixture(scope="module")
def splits():
    return iris_splits(DEFAULT_SEED, repeats=1)


def one_neuron(adder, weights, bias, **options):
    """Two features of 6 bits, and an adder that is counted."""
    encoder = Encoder(windows=np.arange(12)[np.newaxis], width=6, groups=[0, 1])
    style = {"precision": 5, "encoding": "bipolar", "adder": adder, "wires": 3, "activation": None}
    rows = {"weights": [weights], "biases": [bias], "padding": [0, 0]}
    return StochasticRig([encoder, Neurons(windows=np.array([[0, 1]]), **rows, **style)], **options)


def test_the_weighted_mux_gives_the_sum_without_dividing_it():
    bits, features, weights = 40_000, np.array([0.5, -0.75]), np.array([0.5, -0.25, -0.125])
    rig = one_neuron("weighted", [16, -8], -4)
    settings = {"features": [((features + 1) * 32).astype(int)], "bits": bits, "seed": 7}
    count = FastRunner(rig).run(settings)["counts"].item()
    # A bipolar estimate has a spread of at most 1 / sqrt(bits).
    assert abs(2 * count / bits - 1 - weights @ [*features, 1]) < 4 / bits**0.5


@pytest.mark.parametrize("adder", ["mux", "weighted", "apc"])
def test_weights_that_are_settings_count_as_those_that_are_built_in(adder, tmp_path):
    fixed, settings = one_neuron(adder, [16, -8], 4), {"features": [[9, 50]], "bits": 99, "seed": 7}
    programmable = one_neuron(adder, [0, 0], 0, programmable=True)
    results = FastRunner(programmable).run(settings | {"weights": [fixed.weight_setting]})
    np.testing.assert_equal(results, FastRunner(fixed).run(settings))
    assert_simulators_agree(programmable, tmp_path, (30, 1))


def test_under_upsets_the_weighted_mux_is_within_a_flower_of_the_papers_28_in_30(splits):
    networks = paper_networks(splits, "weighted", 32)
    assert paper_accuracy(splits, networks, 100, DEFAULT_SEED, [300_000])[0] >= 27 / 30
