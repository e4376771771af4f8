"""Every class counts, and data that is not the model's is refused."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitneuron import BitneuronError, classify, compile_network, load_design
from bitneuron.networks.acceptance.criteria import criteria_for
from bitneuron.networks.acceptance.ranges import calibrate_ranges
from bitneuron.networks.backends.rate.compiler import compile_rate
from bitneuron.networks.compiler import prepare
from bitneuron.networks.readers.model import read_model
from tests.networks import trained
from tests.networks.iris import (
    CLASSES,
    FIXTURES,
    IRIS_NET,
    ROWS,
    SPECIES,
    iris_lines,
    random_layers,
    write_iris,
)
from tests.networks.onnx_maker import Maker

UNNAMED = FIXTURES / "exported" / "torchscript-scaled.onnx"
RNG = np.random.default_rng


def steps(*boundaries):
    """A model of one feature, whose class is the number of `boundaries` that it is above."""
    biases = -np.cumsum([0, *boundaries])
    return [(np.arange(len(biases))[np.newaxis], biases)]


def job(model, rows, labels=None, **options):
    return prepare(*read_model(model, rows, labels), **options)


def test_a_rare_class_keeps_its_rows_on_new_data():
    model = trained.detector(1)
    network = compile_network(model.pipeline, model.train).network
    rare = classify(network, model.test).by_class()["1"]
    assert 10 < rare["float"] == model.pipeline.predict(model.test).sum() < len(model.test) / 30
    assert rare["gained"] + rare["lost"] <= 2 + rare["float"] / 10


@pytest.mark.parametrize("shift", [-0.15, 0.15])
def test_the_gates_see_a_class_change_behind_99_per_cent_agreement(shift):
    rows = RNG(0).normal(size=(20_000, 1))

    def scores(rows):
        return np.c_[0 * rows, rows - 2.5]

    criteria = criteria_for(scores, rows, calibrate_ranges(rows, None, width=8))
    assert set(np.flatnonzero(rows > 2.5)) <= set(criteria.row_indices)
    assert criteria.evaluate(scores(criteria.test_points + shift / 50)).passes
    moved = criteria.evaluate(scores(criteria.test_points + shift))
    assert min(moved.metrics["agreement"], moved.metrics["blend_agreement"]) > 0.99
    assert not moved.passes


def test_the_figures_of_each_class_are_counted_and_printed(cli, tmp_path):
    data, options = write_iris(tmp_path / "iris.csv"), ("--label", "species", "--bits", 4)
    result = classify(IRIS_NET, data, "species", bits=4)
    ours, floats, true = result.classes == 1, result.expected == 1, CLASSES == 1
    expected = [floats, ours, ours & ~floats, floats & ~ours, true, floats & true, ours & true]
    expected = [int(each.sum()) for each in expected]
    assert list(result.by_class()["versicolor"].values()) == expected
    assert expected[2] + expected[3] > 0
    lines = cli("classify", IRIS_NET, data, *options)[2].splitlines()
    assert ["versicolor", *map(str, expected)] in [line.split() for line in lines]
    printed = json.loads(cli("classify", IRIS_NET, data, *options, "--json")[1])
    assert printed == json.loads(json.dumps(result.as_json()))


def test_batches_give_what_one_piece_gives():
    many = np.tile(ROWS, (1000, 1))
    many[-1, 0] = 99
    whole, few = (
        classify(IRIS_NET, many, np.tile(SPECIES, 1000), bits=8),
        classify(IRIS_NET, ROWS, bits=8),
    )
    np.testing.assert_equal(whole.counts[:-150], np.tile(few.counts, (999, 1)))
    assert (whole.saturating, whole.by_class()["setosa"]["true"]) == ({"sepal length": 1}, 50_000)


def test_a_large_result_has_room_for_classes_that_the_float_model_never_gives(monkeypatch):
    rows = np.linspace(0, 1, 30)[:, np.newaxis]
    network = compile_rate(job(steps(0.5, *range(2, 130)), rows, classes=range(130)))
    monkeypatch.setattr("bitneuron.networks.classify._MAX_WIDE_COUNTS", 0)
    result = classify(network, rows)
    assert replace(result, counts=np.eye(130, dtype=int)[-1:]).predictions == ["129"]


def test_the_one_far_row_of_a_class_is_not_fenced_off():
    rows = np.r_[np.arange(300) / 20, 5000][:, np.newaxis]
    network = compile_network(steps(1000), rows, rows[:, 0] > 1000).network
    assert classify(network, [[5000], [3], [900], [1200]]).classes.tolist() == [1, 0, 0, 1]


def test_data_that_drifts_keeps_its_classes():
    rows = RNG(0).uniform(0, 240, (2000, 2))
    model = [(np.array([[1.0], [-1.0]]), [-200]), ([[-1, 1]], [5, 0])]
    network = compile_network(model, rows, classes=["ok", "worn"]).network
    result = classify(network, rows + 90)
    assert (result.saturated, result.by_class()["worn"]["float"] > 15) == (0, True)
    assert result.by_class()["worn"]["lost"] <= 2


@given(st.integers(0, 2**32), st.integers(20, 300))
def test_ranges_hold_the_data_with_room_at_open_ends_alone(seed, count):
    rng = RNG(seed)
    rows = np.c_[rng.normal(5, 1e-3, count), np.arange(count) % 2, rng.normal(size=count).clip(0)]
    rows[:3, 2] = 0, 1, 2
    features = calibrate_ranges(rows, None, width=8)
    assert features.low[0] < rows[:, 0].min() < rows[:, 0].max() < features.high[0] < 5.02
    assert (*features.low[1:], features.high[1]) == (0, 0, 1)


def test_a_range_may_be_given_by_name_by_number_or_for_all(cli, refused, tmp_path):
    command = "compile", UNNAMED, "--data", write_iris(tmp_path / "d.csv"), "--label", "species"
    command += "-o", tmp_path / "net", "--range"
    assert cli(*command, "petal width=-1:4", "--range", "0:10", "--range", "2=1:6")[0] == 0
    features = json.loads((tmp_path / "net").read_text())["features"]
    assert (features["low"], features["high"]) == ([0, 1, 0, -1], [10, 6, 10, 4])
    assert "'stem', which is not a feature" in refused(*command, "stem=0:1")
    assert "must rise" in refused(*command, "1=0:nan")
    assert "NAME=LOW:HIGH" in refused(*command, "1=5")


def test_outputs_are_paired_with_labels_and_never_by_the_alphabet():
    rows = np.repeat([0.5, 1.5, 2.5, 3.5], [10, 10, 10, 5])[:, np.newaxis]
    sizes = np.repeat(["S", "M", "L", "XL"], [10, 10, 13, 2])
    assert job(steps(1, 2, 3), rows, sizes).labels == ("S", "M", "L", "XL")
    sizes[:4] = "M"
    with pytest.raises(BitneuronError, match=r"fits 80.0% .* --classes"):
        job(steps(1, 2, 3), rows, sizes)
    assert job(steps(1, 2, 3), rows, sizes, classes=["S", "M", "L", "XL"]).warning is None


def test_two_rare_classes_that_could_be_swapped_are_not_guessed():
    rows = np.repeat([0.5, 1.5, 2.5], [190, 5, 5])[:, np.newaxis]
    labels = ["ok"] * 190 + list("aaabb") + list("aabbb")
    with pytest.raises(BitneuronError, match="--classes"):
        job(steps(1, 2), rows, labels)


def test_a_cautious_detector_is_not_taken_for_a_guess():
    rows = np.arange(1000.0)[:, np.newaxis]
    assert job(steps(995.5), rows, 1 * (rows[:, 0] >= 950)).warning is None
    with pytest.raises(BitneuronError, match="near chance"):
        job(steps(350), rows, 1 * (rows[:, 0] >= 950))


@pytest.mark.parametrize(
    ("rows", "labels", "options", "cause"),
    [
        (ROWS[:, [2, 1, 0, 3]], SPECIES, {}, "columns are in the model's order"),
        (ROWS, RNG(0).permutation(CLASSES), {}, "near chance"),
        (ROWS, SPECIES, {"classes": ["virginica", "setosa", "versicolor"]}, "near chance"),
        (ROWS, SPECIES, {"classes": ["setosa", "versicolor", "rose"]}, "such as 'virginica'"),
        (ROWS[::10], CLASSES[::10], {}, "15 rows are too few"),
        (ROWS[:50], CLASSES[:50], {"classes": [0, 1, 2]}, "every row the same"),
    ],
)
def test_calibration_data_that_is_not_the_models_is_refused(rows, labels, options, cause):
    with pytest.raises(BitneuronError, match=f"{cause}.*--anyway"):
        job(UNNAMED, rows, labels, **options)
    assert cause in job(UNNAMED, rows, labels, **options, anyway=True).warning


def test_one_class_for_every_row_without_labels_is_doubted_and_its_scores_are_held():
    *hidden, (weights, biases) = random_layers([4, 6, 3])
    model, rows = [*hidden, (weights, biases + np.array([9, 0, 0]))], RNG(0).normal(size=(200, 4))
    compiled = compile_network(model, rows, classes=["a", "b", "c"])
    assert ("same class" in compiled.doubt, compiled.warning) == (True, None)
    assert compiled.trials[16].metrics["agreement"] == 1
    assert not compiled.trials[16].passes


@pytest.mark.parametrize("classes", ["abc", ["a", "b"], ["a", "b", "b"], ["a", "", "c"]])
def test_classes_must_name_each_output_once(classes):
    with pytest.raises(BitneuronError, match="--classes"):
        job(UNNAMED, ROWS, classes=classes, anyway=True)


@pytest.mark.parametrize("rows", [ROWS * 10, ROWS[:, [0, 1, 3, 2]], ROWS[:1] * 10])
def test_rows_far_out_of_range_are_refused(rows, cli, refused, tmp_path):
    np.savetxt(data := tmp_path / "d.csv", rows, "%g", ",")
    assert "values are out of range, in '" in refused("classify", IRIS_NET, data)
    status, output, errors = cli("classify", IRIS_NET, data, "--anyway")
    assert (status, len(output.splitlines()), "WARNING" in errors) == (0, len(rows), True)


def test_a_few_saturated_values_are_refused_if_they_decide_a_class():
    rows = RNG(0).uniform(0, 1, (1000, 2))
    network = compile_network([([[0, 1], [0, -1]], [0.9, 0])], rows, classes=[0, 1]).network
    rows[:20] = 6, 4
    with pytest.raises(BitneuronError, match="20 rows would get another class"):
        classify(network, rows)


def test_a_column_may_be_ignored_and_the_classes_are_printed(cli, tmp_path):
    lines = [f"{k or 'id'},{line}" for k, line in enumerate(iris_lines())]
    data, net = write_iris(tmp_path / "d.csv", lines), tmp_path / "net"
    options = "--label", "species", "--ignore", "id"
    for command in (("compile", UNNAMED, "--data"), ("train", "--set", "steps=200")):
        status, output, _ = cli(*command, data, *options, "-o", net)
        assert "Classes, in order: 'setosa', 'versicolor', 'virginica'" in output
        assert (status, "gained" in output) == (0, True)
    assert cli("classify", net, data, *options)[0] == 0


def test_classify_refuses_a_design_that_is_no_network():
    with pytest.raises(BitneuronError, match=r"is not a network.*use run"):
        classify(load_design("and"), ROWS)


def test_classify_refuses_images_whose_axes_are_in_another_order(tmp_path):
    m = Maker([2, 3])
    model = m.model(m.Softmax(m.MatMul(m.Flatten("x"), m.random(6, 2))))
    compile_network(model, rows := m.rows(40), bits=16, output=tmp_path / "net")
    with pytest.raises(BitneuronError, match="transpose them"):
        classify(tmp_path / "net", rows.transpose(0, 2, 1))


@pytest.mark.parametrize("ranges", [(0, 1), {"*": 1}, {"*": ("a", "b")}])
def test_malformed_ranges_get_one_line(ranges):
    with pytest.raises(BitneuronError, match="must"):
        job(UNNAMED, ROWS, ranges=ranges)


def test_a_detector_on_normal_data_may_not_shift_its_threshold():
    rows = RNG(0).normal(size=(200, 1))

    def scores(rows):
        return np.c_[0 * rows, rows - 9]

    criteria = criteria_for(scores, rows, calibrate_ranges(rows, None))
    assert criteria.evaluate(scores(criteria.test_points)).passes
    assert not criteria.evaluate(scores(criteria.test_points - 3)).passes


def test_labels_of_one_class_do_not_make_a_good_detector_a_guess():
    rows = np.arange(200.0)[:, np.newaxis]
    assert job(steps(197.5), rows, np.zeros(200, int), classes=[0, 1]).warning is None


def test_one_sampled_row_of_a_large_table_may_change_among_many_classes():
    rows = RNG(0).uniform(0, 100, (60_000, 1))

    def scores(rows):
        return -np.abs(rows - np.arange(100) - 0.5)

    criteria = criteria_for(scores, rows, calibrate_ranges(rows, None))
    outputs = scores(criteria.test_points)
    outputs[0] = np.roll(outputs[0], 1)
    assert criteria.evaluate(outputs).passes
