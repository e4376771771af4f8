"""Networks of stochastic neurons."""

import json
from dataclasses import replace

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from sklearn.datasets import load_iris
from sklearn.preprocessing import StandardScaler

import bitneuron
from bitneuron import BitneuronError, classify, compile_network
from bitneuron.hdl.stochastic import network as gateware
from bitneuron.networks.backends.stochastic.compiler import compile_stochastic
from bitneuron.networks.backends.stochastic.options import built_in_neuron
from bitneuron.networks.compiler import prepare
from bitneuron.networks.readers.model import read_model
from bitneuron.sim.fast import FastRunner
from bitneuron.sim.fast.layered import LayeredRunner
from tests.agreement import any_settings, assert_simulators_agree
from tests.networks.iris import FIXTURES, ROWS, fitted
from tests.networks.onnx_maker import Maker

STORED = FIXTURES / "stochastic-network-v3.json"
CLASSES = load_iris().target_names[load_iris().target]


def convolutional(activation="Relu", pool="MaxPool"):
    """A padded convolution, a pool that drops the last row and column, and a dense layer."""
    maker = Maker((1, 3, 5))
    kernels = np.array([[2, -1, 1.5, -2], [-1.5, 2, -0.5, 1]]).reshape(2, 1, 2, 2)
    x = maker.Conv("x", kernels, np.array([-0.2, -0.4]), pads=[1, 0, 0, 1])
    x = getattr(maker, pool)(getattr(maker, activation)(x), kernel_shape=[2, 2], strides=[2, 2])
    scores = np.array([[1, -1, 0.3, 0], [-1, 1, 0, 0.3], [0, 0.3, 1, -1]])
    x = maker.Gemm(maker.Flatten(x), scores, np.array([0.1, 0, -0.1]), transB=1)
    return maker.model(x), (maker.rng.random((200, 1, 3, 5)) ** 2).astype(np.float32)


def built(model, rows, neuron="relu-feedback", bits=None, **parameters):
    """Compiled, but not calibrated."""
    job = prepare(*read_model(model, rows), bits=bits)
    return compile_stochastic(job, built_in_neuron(neuron, parameters))


def relative_error(network, rows, bits):
    rows = network.features.clipped(rows[:64].reshape(64, -1))
    settings = network.settings(rows, bits, 1) | {"seed": np.arange(64) * 7919}
    results = LayeredRunner(network.rig()).run(settings)
    exact = network.reference(rows)
    return (network.decode(results, bits) - exact).std() / (exact - exact.mean(axis=0)).std()


def test_the_layers_count_as_the_whole_rig_does_on_every_simulator(tmp_path):
    rig, lengths = built(*convolutional(), precision=4).rig(), (40, 0, 1, 17)
    assert_simulators_agree(rig, tmp_path, lengths)
    settings = any_settings(rig, lengths)
    np.testing.assert_equal(LayeredRunner(rig).run(settings), FastRunner(rig).run(settings))


@pytest.mark.parametrize(
    ("model", "neuron", "parameters", "upset_every"),
    [
        (("Relu", "AveragePool"), "relu-feedback", {"encoding": "bipolar", "source": "sobol"}, 0),
        (("Relu", "MaxPool"), "relu-mux", {"states": 8}, 5),
        (("Tanh", "MaxPool"), "tanh", {"adder": "weighted", "states": 4}, 0),
    ],
)
def test_other_styles_count_as_their_whole_rigs_do(model, neuron, parameters, upset_every):
    calm = built(*convolutional(*model), neuron, 64, precision=4, **parameters)
    rig = replace(calm, upset_every=upset_every).rig()
    settings = any_settings(rig, [30] * 70)
    counts = LayeredRunner(rig).run(settings)["counts"]
    np.testing.assert_equal(counts, FastRunner(rig).run(settings)["counts"])
    if upset_every:
        assert (counts != LayeredRunner(calm.rig()).run(settings)["counts"]).any()


@pytest.mark.parametrize(("pool", "encoding"), [("MaxPool", "signed"), ("AveragePool", "bipolar")])
def test_with_feedback_relus_the_error_falls_as_noise_does(pool, encoding):
    """Noise falls as the root of the length: 16 times the bits leave a quarter of it."""
    model, rows = convolutional("Relu", pool)
    network = built(model, rows, bits=4096, encoding=encoding)
    short, long = (relative_error(network, rows, bits) for bits in (256, 4096))
    assert long < short / 2


def test_state_machines_explain_most_of_the_variance_of_a_tanh_model():
    model, rows = convolutional("Tanh", "AveragePool")
    assert relative_error(built(model, rows, "tanh-apc", 4096), rows, 4096) ** 2 < 0.25


def test_a_weight_of_the_wrong_sign_shows_in_the_error_of_its_layer():
    model, rows = convolutional()
    network = built(model, rows)
    weights = network.quantised[0].synapses.weights
    weights[0] = weights[0, ::-1]
    errors = network.layer_errors(rows.reshape(len(rows), -1), 2048, 1, lambda *_: None)
    assert max(errors, key=errors.get).startswith("layer 1")


@pytest.mark.parametrize(("activation", "neuron"), [("Relu", "tanh-apc"), ("Tanh", "relu-mux")])
def test_a_neuron_of_another_shape_is_refused(activation, neuron):
    with pytest.raises(
        BitneuronError, match="does not have the shape of the activation of layer 1"
    ):
        built(*convolutional(activation), neuron)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neuron": "and"}, "a neuron other than relu-.* module, not and"),
        (
            {"neuron": "relu-mux", "parameters": {"source": "sobol"}},
            "independent from step to step",
        ),
        ({"neuron": "relu-apc", "parameters": {"adder": "mux"}}, "choose from apc"),
        ({"neuron": "relu-apc", "parameters": {"state": 3}}, "unknown parameter 'state'"),
        ({"neuron": "relu-apc", "architecture": "rate"}, "takes no --neuron"),
        ({"parameters": {"encoding": "bipolar"}}, "without --neuron, the parameters are"),
    ],
)
def test_a_wrong_choice_gets_one_line(options, message):
    with pytest.raises(BitneuronError, match=message):
        compile_network(*convolutional(), **options)


def test_a_skip_connection_is_refused():
    maker = Maker((4,))
    hidden = maker.Relu(maker.MatMul("x", maker.random(4, 4)))
    x = maker.Relu(maker.Add(maker.Relu(maker.MatMul(hidden, maker.random(4, 4))), hidden))
    with pytest.raises(BitneuronError, match="stochastic neurons cannot be built for"):
        built(maker.model(maker.MatMul(x, maker.random(4, 2))), maker.rows(100))


def test_classify_gives_each_shorter_length_as_a_run_of_that_length_would():
    study = classify(STORED, ROWS, CLASSES, bits=100, seeds=3, seed=7).study
    assert study.lengths == (16, 32, 64, 100)
    assert study.scores[2, 1] == classify(STORED, ROWS, CLASSES, bits=32, seed=9).accuracy
    low, high = study.interval
    assert (low <= study.mean).all()
    assert (high - low)[0] > 0


def test_the_command_line_compiles_classifies_and_plots(cli, tmp_path):
    model, rows = convolutional()
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    np.save(data := tmp_path / "x.npy", rows)
    options = [
        "--neuron",
        "relu-apc",
        "--set",
        "encoding=bipolar",
        "--bits",
        "16",
        "--classes",
        "a,b,c",
        "--json",
    ]
    net = tmp_path / "m.net"
    status, output, _ = cli("compile", tmp_path / "m.onnx", "--data", data, "-o", net, *options)
    compiled = json.loads(output)
    assert (status, compiled["architecture"]) == (1, "stochastic")
    assert "most is lost in" in compiled["warning"]
    options = ["--bits", 64, "--upset-every", 10, "--plot", tmp_path / "a.svg"]
    status, _, summary = cli("classify", net, data, *options)
    assert status == 0, summary
    assert "Agreement by stream length" in summary
    assert "<- loses most" in summary
    assert "stream length" in (tmp_path / "a.svg").read_text()


def test_a_network_that_is_too_large_is_taken_by_the_layer(monkeypatch, tmp_path):
    model, rows = convolutional()
    network = built(model, rows)
    monkeypatch.setattr(gateware, "MAX_WHOLE_INPUTS", 50)
    with pytest.raises(BitneuronError, match=r"fit no board.* --set layer=1 to 3"):
        bitneuron.export_verilog(network, tmp_path / "whole.v")
    for layer in (1, 2):
        design = bitneuron.load_design(network, layer=layer)
        exact = design.reference(design.read_rows(rows))
        assert (bitneuron.run(design, rows, bits=4096) - exact).std() < exact.std() / 5


def test_rows_in_range_that_saturate_a_neuron_are_refused():
    """The neuron sums eight features, of which only one was ever high at a time."""
    layers = [(np.ones((8, 1)), np.array([-0.1])), (np.ones((1, 1)), np.zeros(1))]
    rows = np.eye(8)[np.arange(200) % 8] * np.linspace(0, 1, 200)[:, np.newaxis]
    network = built(layers, rows)
    assert bitneuron.run(network, rows[-8:], bits=4096) == pytest.approx(0.88, abs=0.1)
    with pytest.raises(BitneuronError, match="saturate"):
        bitneuron.run(network, np.full((4, 8), 0.9), bits=4096)


class CountingRelu(wiring.Component):
    """Gives a 1 for each `gain` by which the ones on its inputs exceed half of them."""

    def __init__(self, inputs=4, gain=2):
        self.gain = gain
        super().__init__({"x": In(inputs), "y": Out(1)})

    def elaborate(self, platform):
        m, level = Module(), Signal(range(-64, 64))
        total = level + sum(self.x) - len(self.x) // 2 - self.y * self.gain
        m.d.comb += self.y.eq(level >= self.gain)
        with m.If((total >= -64) & (total < 64)):
            m.d.sync += level.eq(total)
        return m


def test_a_users_block_is_measured_and_stored_with_the_network(tmp_path):
    options = {"neuron": CountingRelu, "parameters": {"gain": 1}, "bits": 1024}
    made = compile_network(fitted(StandardScaler()), ROWS, output=tmp_path / "n", **options)
    assert "CountingRelu" in made.network.description
    assert classify(tmp_path / "n", ROWS).agreement > 0.9
