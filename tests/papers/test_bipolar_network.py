import numpy as np

from bitneuron.papers.yoshioka.bipolar_network import BipolarNetworkRig
from bitneuron.papers.yoshioka.iris import paper_accuracy
from bitneuron.papers.yoshioka.iris_models import iris_splits
from bitneuron.sim.fast import FastRunner
from bitneuron.support.defaults import DEFAULT_SEED


def test_the_weighted_mux_gives_the_sum_without_dividing_it():
    bits, features, weights = 40_000, np.array([0.5, -0.75]), np.array([0.5, -0.25, -0.125])
    settings = {"features": [(features + 1) * 32], "weights": [(weights + 1) * 32]}
    settings = {name: np.array(values, int) for name, values in settings.items()}
    with FastRunner(BipolarNetworkRig(sizes=(2, 1), adder="weighted", width=6)) as runner:
        count = runner.run({**settings, "bits": bits, "seed": 7})["counts"].item()
    # A bipolar estimate has a spread of at most 1 / sqrt(bits).
    assert abs(2 * count / bits - 1 - weights @ [*features, 1]) < 4 / bits**0.5


def test_under_upsets_the_weighted_mux_is_within_a_flower_of_the_papers_28_in_30():
    rig = BipolarNetworkRig(adder="weighted", states=32, upset_every=100)
    splits = iris_splits(DEFAULT_SEED, repeats=1)
    assert paper_accuracy(splits, rig, DEFAULT_SEED, [300_000])[0] >= 27 / 30


def test_a_shortened_rig_is_not_taken_from_the_cache_for_a_whole_one():
    row, counts = {"features": [63], "weights": [63, 63], "seed": 1}, []
    for longest, bits in ((15, 15), (2**20 - 1, 1000)):
        (rig := BipolarNetworkRig(sizes=(1, 1), width=6)).shorten(longest)
        counts.append(FastRunner(rig).run({**row, "bits": bits})["counts"].item() / bits)
    assert min(counts) > 0.9
