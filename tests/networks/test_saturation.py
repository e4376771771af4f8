"""Inputs that are in range may still saturate a hidden layer, and a model's integer inputs."""

import numpy as np
import pytest
from onnx import TensorProto

from bitneuron import BitneuronError, classify, compile_network, run
from bitneuron.networks.stored import load_network
from bitneuron.sim.fast import FastRunner
from tests.networks.onnx_maker import Maker

ARCHITECTURES = pytest.mark.parametrize("architecture", ["rate", "folded"])
NOISE = np.random.default_rng(0).uniform(-1, 1, (200, 48))
PATTERN = np.resize([1.0, -1.0], 48)
OPTIONS = {"ranges": {"*": (-1, 1)}, "bits": 256}


def results(network, rows, rig=None):
    return FastRunner(rig or network.rig()).run(network.settings(rows, network.bits, 0))


def matched_filter(bias=0.0):
    """One neuron, which noise drives to under half of what the pattern itself does."""
    return [(PATTERN[:, np.newaxis] / 48, [bias]), ([[1.0]], [0.0])]


@ARCHITECTURES
def test_the_rig_flags_saturation_and_run_refuses_it(architecture):
    network = compile_network(matched_filter(), NOISE, architecture=architecture, **OPTIONS).network
    rows = np.outer([0.1, 0.95, -0.95, 0.2], PATTERN)
    assert results(network, rows)["saturated"].tolist() == [0, 1, 0, 0]
    assert not results(network, NOISE)["saturated"].any()
    with pytest.raises(BitneuronError, match=r"saturated, and 1 rows .*--anyway"):
        run(network, rows)
    assert run(network, rows[[0, 2, 3]]) == pytest.approx([0.1, 0, 0.2], abs=0.02)


@ARCHITECTURES
@pytest.mark.parametrize(("bias", "amplitude"), [(-0.6, 0.95), (2.0, -0.95)])
def test_a_neuron_that_was_always_off_or_always_on_is_watched_too(architecture, bias, amplitude):
    *hidden, _ = matched_filter(bias)
    model = [(np.c_[hidden[0][0], np.eye(48, 1)], [bias, 0]), ([[1.0], [0.1]], [0.0])]
    network = compile_network(model, NOISE, architecture=architecture, **OPTIONS).network
    rows = np.outer([0, amplitude], PATTERN)
    is_right = np.abs(run(network, rows, anyway=True) - network.reference(rows).T) < 0.05
    assert results(network, rows)["saturated"].tolist() == (~is_right[0]).tolist()


def test_classify_refuses_anomalies_that_saturation_hides():
    model = [matched_filter()[0], ([[0.0, 1.0]], [0.7, 0.0])]
    network = compile_network(model, NOISE, classes=["normal", "tone"], **OPTIONS).network
    rows = np.vstack([NOISE, 0.9 * PATTERN])
    assert classify(network, NOISE).saturated_rows == 0
    with pytest.raises(BitneuronError, match="saturated, and 1 rows got another class"):
        classify(network, rows)
    assert classify(network, rows, anyway=True).saturated_rows == 1
    network = compile_network(model, rows, classes=["normal", "tone"], **OPTIONS).network
    assert classify(network, rows).predictions[-2:] == ["normal", "tone"]


@ARCHITECTURES
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_models_integer_inputs_are_the_ports_own_numbers(architecture, dtype, tmp_path):
    m, limits = Maker([3]), np.iinfo(dtype)
    x = m.DequantizeLinear("x", 1 / 64, dtype(100))
    model = m.model(m.MatMul(m.Relu(m.MatMul(x, m.random(3, 4))), m.random(4, 1)))
    signed = limits.min < 0
    model.graph.input[0].type.tensor_type.elem_type = (
        TensorProto.INT8 if signed else TensorProto.UINT8
    )
    rows = m.rng.integers(limits.min, limits.max + 1, (100, 3))
    compile_network(model, rows, architecture=architecture, bits=1024, output=tmp_path / "net")
    network = load_network(tmp_path / "net")
    assert network.settings(rows, 1024, 0)["features"].tolist() == rows.tolist()
    expected = network.reference(rows * 1.0)[:, 0]
    assert run(network, rows) == pytest.approx(expected, abs=0.02 * np.ptp(expected))
    with pytest.raises(BitneuronError, match=r"int8 inputs, and the data holds 0\.5"):
        run(network, [[0.5, 1, 2]])
    with pytest.raises(BitneuronError, match="quantise the data"):
        compile_network(model, rows / 256)
