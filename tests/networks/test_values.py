"""Models that are not classifiers keep their values."""

import json

import numpy as np
import onnx
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import bitneuron
from bitneuron import BitneuronError, classify, compile_network, load_design
from bitneuron.networks.backends.rate.compiler import compile_rate
from bitneuron.networks.compiler import prepare
from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.data.samples import Samples
from bitneuron.networks.graph.functions import SIGMOID
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation, Dense
from bitneuron.networks.graph.model import Model
from bitneuron.networks.readers.model import read_model
from tests.networks.iris import (
    CLASSES,
    FIXTURES,
    IRIS_NET,
    ROWS,
    SPECIES,
    random_layers,
    write_iris,
)
from tests.networks.onnx_maker import Maker

LOGITS = onnx.load(FIXTURES / "exported" / "torchscript-scaled.onnx")
LOGITS.graph.output[0].name = LOGITS.graph.node.pop().input[0]  # Without its softmax.


def evaluated(layers, rows):
    for weights, biases in layers:
        sums = rows @ weights + biases
        rows = np.maximum(sums, 0)
    return sums


def assert_near(found, exact):
    assert (np.sqrt(np.mean((found - exact) ** 2, axis=0)) <= 0.02 * exact.std(axis=0)).all()


@settings(max_examples=4, phases=[Phase.generate])
@given(st.lists(st.integers(3, 6), min_size=1, max_size=2), st.integers(1, 3), st.integers(0, 99))
def test_new_rows_get_the_models_values_in_its_own_units(sizes, outputs, seed):
    rows, new = np.random.default_rng(seed).normal(size=(2, 200, sizes[0]))
    *hidden, (weights, biases) = random_layers([*sizes, outputs], seed)
    layers = [*hidden, (weights * np.logspace(-3, 3, outputs), biases + 1e4)]
    compiled = compile_network(layers, rows)
    assert (compiled.warning, compiled.network.labels) == (None, ())
    found = bitneuron.run(compiled.network, new, anyway=True)
    assert found.shape == (200, outputs)[: 1 + (outputs > 1)]
    assert_near(found.reshape(200, -1), evaluated(layers, new))


def test_the_host_applies_a_last_sigmoid():
    layers, rows = random_layers([4, 6, 3]), np.random.default_rng(0).normal(size=(200, 4))
    body = Graph.perceptron([Dense(*layer) for layer in layers])
    graph = Graph.chained(body.input, [*body.layers, Activation(SIGMOID)])
    network = compile_rate(prepare(Model(graph, Encoding.plain(4), False), Samples(rows)))
    assert len(network.quantised.layers) == 2
    assert_near(bitneuron.run(network, rows, bits=8192), 1 / (1 + np.exp(-evaluated(layers, rows))))


@pytest.mark.parametrize(
    ("model", "labels", "options", "classes"),
    [
        (LOGITS, None, {}, 0),
        (LOGITS, ROWS.sum(axis=1), {}, 0),
        (random_layers([4, 3, 4]), SPECIES, {}, 0),
        (LOGITS, SPECIES, {}, 3),
        (LOGITS, None, {"classes": ["a", "b", "c"]}, 3),
        (FIXTURES / "exported" / "keras-softmax.onnx", None, {}, 3),
        ([(np.eye(4)[:, 2:3], [-2.5])], CLASSES > 0, {}, 2),
        ([(np.eye(4)[:, 2:3], [-2.5])], None, {}, 0),
    ],
)
def test_a_model_is_a_classifier_only_if_something_shows_it(model, labels, options, classes):
    assert len(prepare(*read_model(model, ROWS, labels), **options).labels) == classes


def test_labels_that_lack_a_class_still_show_a_classifier():
    assert prepare(*read_model(LOGITS, ROWS[50:], CLASSES[50:])).labels == ("0", "1", "2")
    with pytest.raises(BitneuronError, match="--classes"):
        prepare(*read_model(LOGITS, ROWS[50:], SPECIES[50:]))


@pytest.mark.parametrize("architecture", ["rate", "folded"])
def test_a_model_that_never_varies_gives_its_constants(architecture):
    model = [(np.zeros((4, 2)), np.array([0.1, -0.7]))]
    compiled = compile_network(model, ROWS, architecture=architecture)
    assert compiled.warning is None
    assert bitneuron.run(compiled.network, ROWS[:1]) == pytest.approx(np.array([[0.1, -0.7]]))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_function_that_is_undefined_in_the_headroom_asks_for_a_range():
    m, rows = Maker([2]), np.random.default_rng(0).uniform(0.5, 4, (50, 2))
    model = m.model(m.MatMul(m.Log("x"), m.random(2, 1)))
    with pytest.raises(BitneuronError, match=r"'log0'.*headroom.*--range"):
        compile_network(model, rows)
    assert compile_network(model, rows, ranges={"*": (0.5, 4)}).warning is None


def test_a_value_that_is_not_finite_is_null_in_json(cli, tmp_path):
    m, net, data = Maker([1]), tmp_path / "net", tmp_path / "rows.npy"
    model = m.model(m.Sqrt(m.MatMul("x", [[4.0]])))
    compile_network(model, np.linspace(1, 2, 30), ranges={"*": (-2, 2)}, output=net)
    np.save(data, [-1, 1])
    found = json.loads(cli("run", net, data, "--json")[1])["outputs"]["output"]
    assert found == [None, pytest.approx(2, rel=0.01)]


def test_values_from_the_command_line(cli, refused, tmp_path):
    data, net = write_iris(tmp_path / "iris.csv"), tmp_path / "net"
    onnx.save(LOGITS, model := tmp_path / "m.onnx")
    status, output, _ = cli("compile", model, "--data", data, "--ignore", "species", "-o", net)
    assert (status, "kept as values" in output) == (0, True)
    assert "use run" in refused("classify", net, data)
    found = json.loads(cli("run", net, data, "--json")[1])["outputs"]["output"]
    assert_near(found, read_model(LOGITS, ROWS)[0].graph(ROWS))
    np.savetxt(data, np.r_[ROWS, [[5, 3, 30, 1]]], "%g", ",")
    assert "1 rows would get wrong outputs" in refused("run", net, data)
    assert cli("run", net, data, "--anyway")[0] == 0


def test_run_gives_a_classifiers_scores_even_from_a_version_1_file():
    for network in (load_design(IRIS_NET), compile_network(LOGITS, ROWS, SPECIES).network):
        scores, exact = bitneuron.run(network, ROWS, bits=8192), network.model(ROWS)
        assert list(scores) == ["setosa", "versicolor", "virginica"]
        found = np.column_stack(list(scores.values()))
        assert found == pytest.approx(exact - exact[:, :1], abs=0.03 * np.ptp(exact))
        assert (found.argmax(axis=1) == classify(network, ROWS, bits=8192).classes).all()
