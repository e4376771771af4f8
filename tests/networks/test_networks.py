import json
from dataclasses import replace

import numpy as np
import pandas
import pytest
from amaranth.back import rtlil
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from bitneuron import core, faults, load_design
from bitneuron.api.classify import classify
from bitneuron.api.networks import compile_network
from bitneuron.boards.board import find_board
from bitneuron.networks.backends.rate.compiler import compile_rate
from bitneuron.networks.calibration import calibrate, counts_at
from bitneuron.networks.compiler import prepare
from bitneuron.networks.data.samples import read_samples
from bitneuron.networks.readers.model import read_model
from bitneuron.networks.stored import load_network, save_network
from bitneuron.papers.yoshioka.iris import our_accuracy, paper_accuracy, paper_networks
from bitneuron.papers.yoshioka.iris_models import iris_splits
from bitneuron.sim.area import area
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.progress import quiet
from tests.networks import trained
from tests.networks.iris import CLASSES, FIXTURES, IRIS_NET, ROWS, SPECIES, random_layers

ICE40 = find_board("icebreaker").family


@pytest.fixture(scope="module")
def splits():
    return iris_splits(DEFAULT_SEED, repeats=1)


def test_iris_is_within_a_point_of_float_at_256_bits(splits):
    reference = np.mean([s.network.reference(s.rows).argmax(axis=1) == s.classes for s in splits])
    assert reference > 0.9
    assert our_accuracy(splits, 0, DEFAULT_SEED, [256])[0] >= reference - 0.01


def test_iris_bears_the_papers_upsets(splits):
    reference = np.mean([s.network.answers(s.rows) == s.classes for s in splits])
    assert (our_accuracy(splits, 100, DEFAULT_SEED, [256, 3000]) >= reference - 0.02).all()


def test_the_estimate_is_near_what_synthesis_makes(splits):
    network = splits[0].network
    assert network.estimate(ICE40).luts == pytest.approx(area(network.rig()).luts, rel=0.15)


def test_the_papers_mux_network_needs_far_longer_streams_than_its_apc_network(splits):
    mux, apc = (
        paper_accuracy(splits, paper_networks(splits, adder, 128), 0, DEFAULT_SEED, [1024, 300_000])
        for adder in ("mux", "apc")
    )
    assert mux[0] < 0.6 < 0.8 < min(mux[1], *apc)


def test_digits_keep_their_accuracy_on_short_streams():
    losses = []
    for model in map(trained.digits, range(3)):
        network = compile_rate(prepare(*read_model(model.pipeline, model.train)))
        in_float = model.pipeline.score(model.test, model.test_classes)
        runs = counts_at(network, model.test, (16, 32, 128), DEFAULT_SEED, quiet)
        losses.append([in_float - np.mean(x.argmax(axis=1) == model.test_classes) for x in runs])
    assert (np.mean(losses, axis=0) <= [0.01, 0.01, 0.005]).all()


@settings(max_examples=12, phases=[Phase.generate])
@given(st.lists(st.integers(1, 7), min_size=2, max_size=5), st.integers(0, 99))
def test_long_streams_reach_the_rounded_model_whatever_the_features_ranges(sizes, seed):
    rng = np.random.default_rng(seed)
    scale, shift = 10 ** rng.uniform(-4, 4, sizes[0]), rng.normal(0, 100, sizes[0])
    rows = (rng.normal(size=(200, sizes[0])) + shift) * scale
    (weights, biases), *rest = random_layers(sizes, seed)
    layers = [(weights / scale[:, np.newaxis], biases - shift @ weights), *rest]
    network = compile_rate(
        prepare(*read_model(layers, rows), classes=range(max(sizes[-1], 2)), anyway=True)
    )
    result = classify(network, rows, bits=1 << 16)
    exact = network.quantised.mean_sums(rows)
    largest = np.abs(network.quantised.layers[-1].weights).max() / 2**network.quantised.precision
    assert result.counts / 2**16 == pytest.approx(exact, abs=0.01 * (1 + largest))
    assert result.agreement >= 0.97


def test_values_out_of_range_saturate_and_are_counted():
    wild = np.array([[1e30, -1e30, 100, 1.0], [5.0, 3.0, -7, 2.6]])
    far = classify(IRIS_NET, wild, anyway=True)
    edge = classify(IRIS_NET, wild.clip(ROWS.min(0), ROWS.max(0)))
    assert (far.saturated, edge.saturated) == (5, 0)
    assert list(far.saturating.items())[:2] == [("petal length", 2), ("sepal length", 1)]
    np.testing.assert_equal(far.counts, edge.counts)


def test_a_row_gets_the_same_counts_wherever_it_stands():
    np.testing.assert_equal(
        classify(IRIS_NET, ROWS[::-7]).counts, classify(IRIS_NET, ROWS).counts[::-7]
    )


def test_only_upsets_depend_on_the_seed():
    for every, alike in ((0, True), (100, False)):
        network = load_design(IRIS_NET, upset_every=every)
        first, second = (classify(network, ROWS, bits=256, seed=seed).counts for seed in (1, 2))
        assert np.array_equal(first, second) == alike


def test_arguments_may_come_from_numpy():
    model, bits = FIXTURES / "exported" / "torchscript-scaled.onnx", np.int64(64)
    compiled = compile_network(model, ROWS, classes=np.unique(SPECIES), bits=bits)
    network = compiled.network
    assert network.labels == ("setosa", "versicolor", "virginica")
    results = compiled, classify(network, ROWS, bits=bits), faults(network, bits=bits, runs=1)
    assert [json.loads(json.dumps(each.as_json()))["bits"] for each in results] == [64] * 3
    assert core(network, bits=bits).interval == 64


def test_a_data_frames_true_and_false_are_numbers():
    frame = pandas.DataFrame({"size": [0.5, 2.0], "red": [True, False]})
    assert read_samples(frame).rows.tolist() == [[0.5, 1], [2, 0]]


def test_a_stored_network_has_the_gateware_that_was_compiled(splits, tmp_path):
    save_network(network := splits[0].network, tmp_path / "net")
    assert rtlil.convert(load_network(tmp_path / "net").rig()) == rtlil.convert(network.rig())
    assert network.estimate(ICE40).clocks_per_row == network.rig().clocks(network.bits)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (CLASSES * 1.0, ("0", "1", "2")),
        (CLASSES + 9, ("9", "10", "11")),
        (np.array(["z", "a", "m"])[CLASSES], ("z", "a", "m")),
    ],
)
def test_outputs_without_names_take_the_datas_labels(labels, expected):
    model = FIXTURES / "exported" / "torchscript-scaled.onnx"
    assert prepare(*read_model(model, ROWS, labels)).labels == expected


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("rate", {}), ("rate", {"upset_every": 5}), ("counter", {})],
)
def test_one_long_run_gives_the_counts_of_each_shorter_one(name, parameters):
    network = load_design(FIXTURES / f"{name}-network-v1.json", **parameters)
    low, high, lengths = network.features.low, network.features.high, (1, 2, 16, 33, 100)
    rows = np.random.default_rng(0).uniform(low, high, (40, len(low)))
    for bits, counts in zip(lengths, counts_at(network, rows, lengths, 7, quiet), strict=True):
        np.testing.assert_equal(counts, classify(network, rows, bits=bits, seed=7).counts)


def test_the_default_length_is_the_first_that_holds():
    calibration = compile_network(FIXTURES / "exported" / "keras-softmax.onnx", ROWS, SPECIES)
    keeps = [figures.passes for figures in calibration.trials.values()]
    first = next(k for k in range(len(keeps)) if keeps[k] and keeps[k + 1])
    assert first > 0
    assert (calibration.network.bits, calibration.warning) == (
        list(calibration.trials)[first],
        None,
    )


@pytest.mark.parametrize("broken", [0, 1, 2])
def test_the_layer_that_loses_the_answers_is_named(broken):
    rows = np.random.default_rng(0).normal(size=(300, 4))
    model, samples = read_model(random_layers([4, 6, 6, 3], seed=2), rows)
    job = prepare(model, samples, classes=range(3))
    network = compile_rate(job)
    layers = list(network.quantised.layers)
    layers[broken] = replace(
        layers[broken], weights=layers[broken].weights[::-1], coarse=layers[broken].coarse[::-1]
    )
    network = replace(network, quantised=replace(network.quantised, layers=layers))
    warning = calibrate(network, job.criteria, samples, [256, 512]).warning
    assert "no stream length up to 512 bits" in warning
    assert warning.endswith(f"lost in layer {broken + 1}")


def test_an_outlier_does_not_swamp_a_features_range():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    rows[0] = 1e9, -9999
    calibration = compile_network(random_layers([2, 4, 2], 3), rows, classes=[0, 1])
    assert (calibration.saturated, calibration.warning) == (2, None)
    assert np.abs([calibration.network.features.low, calibration.network.features.high]).max() < 50
