from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings

from bitneuron.networks.backends.rate.unroll import ERROR, unrolled
from bitneuron.networks.graph.functions import RELU
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation, Conv, Dense, MaxPool
from bitneuron.networks.graph.quantisers import without_fine_rounding
from bitneuron.networks.readers.model import read_model
from bitneuron.support.errors import BitneuronError
from bitneuron.support.schema import from_fields, to_fields
from tests.networks.onnx_maker import ACTIVATIONS, Maker, models, windowed_models


def read(maker, output, count=8):
    rows = maker.rows(count)
    model, samples = read_model(maker.model(output), rows)
    return model, samples.rows, rows


def kinds(graph):
    return [type(layer) for layer in graph.layers]


@settings(max_examples=80)
@given(models())
def test_generated_models_mean_what_onnx_says_and_can_be_stored(made):
    model, features, rows = read(*made)
    stored = from_fields(to_fields(model.graph), Graph)
    expected = made[0].run(made[1], rows)
    assert stored(features) == pytest.approx(
        expected, abs=1e-4 * (1 + float(np.abs(expected).max()))
    )


@settings(max_examples=120)
@given(windowed_models())
def test_every_convolution_and_pool_is_taken_and_agrees_with_onnxruntime(made):
    model, features, rows = read(*made)
    assert model.graph(features) == pytest.approx(made[0].run(made[1], rows), abs=1e-4)


def test_a_causal_convolution_costs_no_more_layers_than_a_plain_one():
    m = Maker([2, 12])
    x = m.Conv("x", m.random(2, 2, 3), dilations=[2], pads=[4, 4])
    x = m.Conv(m.Slice(m.Relu(x), [0], [-4], [2]), m.random(2, 2, 3))
    assert kinds(read(m, m.Flatten(x))[0].graph) == [Conv, Activation, Conv]


@settings(max_examples=30)
@given(models(dimensions=[0]))
def test_small_models_unroll_into_a_chain(made):
    model, features, _ = read(*made, count=200)
    chain, exact = unrolled(model.graph, features), model.graph(features)
    assert chain.chain
    assert np.std(chain(features) - exact) <= ERROR * exact.std(axis=0).max() + 1e-8


@pytest.mark.parametrize("name", ["LeakyRelu", "relu6", "Abs"])
def test_straight_lines_and_skips_unroll_exactly_with_two_relus_each(name):
    m = Maker([3])
    hidden = ACTIVATIONS[name](m, m.MatMul("x", m.random(3, 3)))
    model, features, _ = read(m, m.MatMul(m.Add(hidden, "x"), m.random(3, 2)), 200)
    chain = unrolled(model.graph, features)
    assert chain.shapes[1][0] <= 2 * 3 + 3
    assert chain(features * 1.2) == pytest.approx(model.graph(features * 1.2), abs=1e-9)


def test_scalings_and_channel_order_leave_no_layer():
    m = Maker([6, 6, 3])
    x = m.Transpose(m.Sub(m.Div("x", 255.0), m.random(3)), perm=[0, 3, 1, 2])
    x = m.Relu(m.normalised(m.Conv(x, m.random(4, 3, 3, 3)), 4))
    x = m.normalised(m.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), 4)
    x = m.Flatten(m.Transpose(x, perm=[0, 2, 3, 1]))
    model, features, rows = read(m, m.Softmax(m.Mul(m.MatMul(x, m.random(16, 3)), 2.0)))
    assert kinds(model.graph) == [Conv, Activation, MaxPool, Dense]
    assert features.tolist() == rows.transpose(0, 3, 1, 2).reshape(8, -1).tolist()


@pytest.mark.parametrize("batch", ["N", 1, 5, 789_444])
@pytest.mark.parametrize("opset", [6, 7, 9, 11, 13, 21])
def test_every_opset_and_batch_size_gives_the_same_chain(opset, batch):
    m = Maker([2, 2], opset=opset, batch=batch)
    first, second, bias, ones = m.random(4, 5), m.random(5, 3), m.random(5), np.ones(5)
    old = {"broadcast": 1} if opset == 6 else {}
    x = m.Gemm(m.Reshape("x", [-1 if batch == "N" else batch, 4]), first, bias, **old)
    test_mode = {"is_test": 1} if opset == 6 else {}
    x = m.BatchNormalization(x, 2 * ones, bias, ones, ones, epsilon=0.0, momentum=0.9, **test_mode)
    x = m.Clip(x, min=0.0) if opset < 11 else m.Clip(x, 0.0) if opset < 21 else m.Max(x, 0.0)
    model, features, _ = read(m, m.Softmax(m.MatMul(x, second)))
    expected = np.maximum(2 * (features @ first + bias - 1) + bias, 0) @ second
    assert (model.classifier, len(model.graph.chain)) == (True, 2)
    assert model.graph(features) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("opset", "batch", "shape", "axis", "refusal"),
    [
        (11, "N", [3], 0, "across the batch"),
        (11, 5000, [3], 0, "across the batch"),
        (13, "N", [3], -2, "across the batch"),
        (13, 1, [3], 0, "across the batch"),
        (13, "N", [2, 3], 2, "all of a row's scores"),
        (13, "N", [3, 1], None, "all of a row's scores"),
        # Before opset 13, a softmax takes every axis from its own on.
        (11, 1, [3], 0, None),
        (11, "N", [3, 1], None, None),
    ],
)
def test_a_softmax_must_be_over_one_rows_classes(opset, batch, shape, axis, refusal):
    m = Maker(shape, opset=opset, batch=batch)
    output = m.Softmax(m.Mul("x", 2.0), axis=axis)
    if refusal:
        with pytest.raises(BitneuronError, match=refusal):
            read(m, output)
    else:
        assert read(m, output)[0].classifier


@pytest.mark.parametrize(
    ("outputs", "head", "logit"),
    [
        (1, lambda m, z: m.Sigmoid(z), 0),
        (1, lambda m, z: m.Round(m.Sigmoid(z)), 0),
        (1, lambda m, z: m.Greater(z, 0.75), 0.75),
        (1, lambda m, z: m.Cast(m.GreaterOrEqual(m.Sigmoid(z), 0.1), to=7), -np.log(9)),
        (1, lambda m, z: m.Less(0.8, m.Sigmoid(z)), np.log(4)),
        (2, lambda m, z: m.Greater(m.Gather(m.Softmax(z), 1, axis=1), 0.2), -np.log(4)),
    ],
)
def test_a_threshold_moves_to_the_logit(outputs, head, logit):
    m = Maker([3])
    weights = m.random(3, outputs)
    model, features, _ = read(m, head(m, m.MatMul("x", weights)))
    z = features @ weights @ [-1, 1][-outputs:]
    assert (model.classifier, kinds(model.graph)) == (True, [Dense])
    assert np.diff(model.graph(features))[:, 0] == pytest.approx(z - logit, abs=1e-5)


@pytest.mark.parametrize(
    ("outputs", "head", "labels", "classifier"),
    [
        (3, "Identity", None, None),
        (1, "Identity", None, None),
        (3, "Sigmoid", None, False),
        (1, "Sigmoid", [0, 1], True),
        (1, "Sigmoid", [0.25, 1], False),
        (3, "LogSoftmax", None, True),
    ],
)
def test_a_model_shows_whether_it_is_a_classifier(outputs, head, labels, classifier):
    m = Maker([3])
    proto = m.model(getattr(m, head)(m.MatMul("x", m.random(3, outputs))))
    assert read_model(proto, m.rows(2), labels)[0].classifier is classifier


def test_fine_quantisers_stay_in_the_model_and_are_built_as_the_relu_that_they_stand_for():
    m = Maker([4], opset=13)

    def rounded(x, step, zero=0):
        return m.DequantizeLinear(m.QuantizeLinear(x, step, np.int8(zero)), step, np.int8(zero))

    first, second = m.rng.integers(-127, 128, (2, 4, 4)).astype(np.int8)
    x = m.MatMul(rounded("x", 1 / 32), m.DequantizeLinear(first, 1 / 128))
    x = m.MatMul(rounded(x, 1 / 32, -128), m.DequantizeLinear(second, 1 / 128))
    model, features, _ = read(m, rounded(m.Softmax(rounded(x, 1 / 8)), 1 / 256, -128), 50)
    assert (model.graph(features) * 8 % 1 == 0).all()
    built = without_fine_rounding(model.graph, features)
    assert kinds(built) == [Dense, Activation, Dense]
    assert built.layers[1].function == RELU
    assert built(features) == pytest.approx(np.maximum(features @ first, 0) @ second / 2**14)


def test_a_quantised_sigmoid_decides_where_the_model_does():
    m = Maker([1])
    z = m.DequantizeLinear(
        m.QuantizeLinear(m.MatMul("x", [[2.0]]), 0.5, np.int8(0)), 0.5, np.int8(0)
    )
    p = m.DequantizeLinear(m.QuantizeLinear(m.Sigmoid(z), 1 / 256), 1 / 256)
    model, features, rows = read(m, p, 200)
    assert (model.graph(features).argmax(axis=1) == (m.run(p, rows)[:, 0] > 0.5)).all()


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "expected"),
    [
        ("Quant", (0.5, 0.0, 2.0), {"signed": 1, "narrow": 1}, [-0.5, 0, 0, 0.5, 0.5]),
        ("Quant", (0.5, 0.0, 2.0), {"signed": 1, "narrow": 0}, [-1, 0, 0, 0.5, 0.5]),
        ("Quant", (0.5, 1.0, 2.0), {"signed": 0, "narrow": 0}, [-0.5, 0, 0, 0.5, 1]),
        ("Quant", ([1.0, 1, 1, 0.1, 2], 0.0, 3.0), {"signed": 0}, [0, 0, 0, 0.6, 8]),
        ("Quant", (0.5, 0.0, 1.0), {"signed": 1, "narrow": 0}, [-0.5, -0.5, 0.5, 0.5, 0.5]),
        ("BipolarQuant", (2.0,), {}, [-2, -2, 2, 2, 2]),
    ],
)
def test_qonnx_quantisers_are_read_and_built(op, operands, attributes, expected):
    m, values = Maker([5]), np.array([-7, -0.2, 0, 0.6, 8.5])
    quantise = partial(getattr(m, op), domain="qonnx.custom_op.general", **attributes)
    identity = m.Mul(np.eye(5), quantise(values, *operands))
    output = m.Add(m.MatMul(quantise("x", *operands), np.eye(5)), m.MatMul("x", identity))
    model, samples = read_model(m.model(output), np.array([values, -values]))
    built = without_fine_rounding(model.graph, samples.rows)
    assert built(samples.rows)[0] == pytest.approx(expected * (1 + values), abs=1e-6)


@pytest.mark.parametrize(
    ("shape", "make", "message"),
    [
        ([1, 3, 3, 3], lambda m: m.Conv("x", m.random(1, 1, 2, 2, 2)), "'conv0'.*3 dimensions"),
        ([1, 4], lambda m: m.Pad("x", [0, 0, 1] * 2, 1.0), "'pad0'.*other than zero"),
        ([1, 4], lambda m: m.Pad("x", [0, 0, 10**12] * 2), "values in a tensor"),
        ([1, 4], lambda m: m.Conv("x", m.random(1, 1, 2), pads=[10**9, 0]), "intermediate values"),
        ([1, 4], lambda m: m.Conv("x", m.random(1, 1, 5)), "'conv0'.*larger than its input"),
        ([1, 64, 64], lambda m: m.Conv("x", m.random(64, 1, 15, 15)), "products a row"),
        ([4], lambda m: m.Add("x", m.ConstantOfShape([10**6, 10**6])), "values in a tensor"),
        ([1, 4], lambda m: m.MaxPool(m.Add("x", m.random(4)), kernel_shape=[2]), "one by one"),
        ([4], lambda m: m.Gather(m.Softmax(m.Neg("x")), [0, 1], axis=1), "does not follow"),
        ([4], lambda m: m.Transpose(m.Neg("x")), "output is not supported.*across the batch"),
        ([4], lambda m: m.Softmax("x"), "no layer with weights"),
        ([2, 4], lambda m: m.LSTM("x", m.random(1, 4, 4), m.random(1, 4, 1)), r"'lstm0' \(LSTM\)"),
    ],
)
def test_other_layers_and_sizes_are_refused_by_name(shape, make, message):
    m = Maker(shape)
    with pytest.raises(BitneuronError, match=message):
        read(m, make(m))
