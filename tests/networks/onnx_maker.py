"""ONNX models for tests, built node by node or drawn at random."""

import numpy as np
import onnx
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from onnxruntime import InferenceSession, SessionOptions

ONE_THREAD = SessionOptions()
ONE_THREAD.intra_op_num_threads, ONE_THREAD.log_severity_level = 1, 4


class Maker:
    """`maker.Relu(x)` adds a node and returns its output's name. Arrays become constants."""

    def __init__(self, shape, *, opset=20, batch="N", seed=0):
        self.shape, self.opset, self.batch = shape, opset, batch
        self.nodes, self.constants, self.rng = [], [], np.random.default_rng(seed)

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)

        def add(*operands, **attributes):
            name = f"{op.lower()}{len(self.nodes)}"
            self.nodes.append(helper.make_node(op, map(self._name, operands), [name], **attributes))
            return name

        return add

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype(np.float32) if array.dtype == float else array
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def random(self, *shape):
        return self.rng.normal(size=shape) / np.prod(shape[1:]) ** 0.5

    def rows(self, count=8):
        return self.rng.normal(size=(count, *self.shape)).astype(np.float32)

    def normalised(self, x, channels, **attributes):
        scale, bias, mean, variance = self.rng.normal(size=(4, channels))
        return self.BatchNormalization(x, scale, bias, mean, variance**2 + 0.5, **attributes)

    def model(self, output):
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [self.batch, *self.shape])
        y = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "made", [x], [y], self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def run(self, output, rows):
        session = InferenceSession(self.model(output).SerializeToString(), ONE_THREAD)
        return session.run(None, {"x": rows})[0]

    def shape_of(self, tensor):
        return self.shape if tensor == "x" else self.run(tensor, self.rows(1)).shape[1:]


_PLAIN = """Relu LeakyRelu Tanh Sigmoid Elu Selu Celu Softplus Softsign Abs Gelu Mish HardSigmoid
HardSwish Neg Sin"""
ACTIVATIONS = {
    **{op: lambda m, x, op=op: getattr(m, op)(x) for op in _PLAIN.split()},
    "relu6": lambda m, x: m.Clip(x, 0.0, 0.6),
    "max": lambda m, x: m.Max(0.0, x),
    "prelu": lambda m, x: m.PRelu(x, [0.25]),
    "square": lambda m, x: m.Mul(x, x),
    "silu": lambda m, x: m.Mul(x, m.Sigmoid(x)),
    "spelt gelu": lambda m, x: m.Mul(m.Mul(x, m.Add(m.Erf(m.Div(x, 2**0.5)), 1.0)), 0.5),
    "where": lambda m, x: m.Where(m.Greater(x, 0.0), x, m.Tanh(x)),
    "tanh gelu": lambda m, x: m.Gelu(x, approximate="tanh"),
}


def _activation(draw, m, x):
    return ACTIVATIONS[draw(st.sampled_from(sorted(ACTIVATIONS)))](m, x)


def _window(draw, extent, padded=True):
    size = [draw(st.integers(1, min(3, n))) for n in extent]
    pads = [draw(st.integers(0, k - 1)) * padded for k in size * 2]
    return {"kernel_shape": size, "strides": [draw(st.integers(1, 2)) for _ in size], "pads": pads}


def _convolution(draw, m, x):
    channels, *extent = m.shape_of(x)
    group, window = draw(st.sampled_from([1, channels])), _window(draw, extent)
    if same := draw(st.sampled_from([None, None, "SAME_UPPER", "SAME_LOWER"])):
        window |= {"pads": None, "auto_pad": same}
    elif min(extent) > 4:
        window["dilations"] = [2] * len(extent)
    outputs = group * draw(st.integers(1, 2 if group > 1 else 3))
    weights = m.random(outputs, channels // group, *window["kernel_shape"])
    return m.Conv(x, weights, m.random(outputs), group=group, **window)


def _same_size(m, x):
    channels, *extent = m.shape_of(x)
    return m.Conv(x, m.random(channels, channels, *[3] * len(extent)), pads=[1, 1] * len(extent))


def _channels_last(draw, m, x):
    """A bias, an activation and a dense layer, between transpositions, as Keras has them."""
    channels, *extent = m.shape_of(x)
    order = [0, *range(2, len(extent) + 2), 1]
    x = _activation(draw, m, m.Add(m.Transpose(x, perm=order), m.random(channels)))
    return m.Transpose(m.MatMul(x, m.random(channels, 2)), perm=np.argsort(order).tolist())


IMAGE_STEPS = [
    _convolution,
    _activation,
    _channels_last,
    lambda draw, m, x: m.normalised(x, m.shape_of(x)[0]),
    lambda draw, m, x: m.MaxPool(x, **_window(draw, m.shape_of(x)[1:])),
    lambda draw, m, x: m.AveragePool(x, count_include_pad=1, **_window(draw, m.shape_of(x)[1:])),
    lambda draw, m, x: m.Add(x, _activation(draw, m, _same_size(m, x))),
    lambda draw, m, x: m.Concat(_same_size(m, x), x, axis=1),
    lambda draw, m, x: _same_size(m, m.Pad(x, [0, 0, *[1] * (len(m.shape_of(x)) - 1)] * 2)),
]
FLATTENINGS = [
    lambda m, x: m.Flatten(x),
    lambda m, x: m.Flatten(m.GlobalAveragePool(x)),
    lambda m, x: m.ReduceMax(x, list(range(2, len(m.shape_of(x)) + 1)), keepdims=0),
    lambda m, x: m.Flatten(m.Transpose(x, perm=[0, *range(2, len(m.shape_of(x)) + 1), 1])),
]


def _dense(m, x, outputs):
    return m.Gemm(x, m.random(outputs, *m.shape_of(x)), m.random(outputs), transB=1)


VECTOR_STEPS = [
    _activation,
    lambda draw, m, x: _dense(m, x, draw(st.integers(1, 5))),
    lambda draw, m, x: m.normalised(x, *m.shape_of(x)),
    lambda draw, m, x: m.Sub(x, _activation(draw, m, _dense(m, x, *m.shape_of(x)))),
    lambda draw, m, x: m.Concat(x, m.Relu(_dense(m, x, 2)), axis=1),
    lambda draw, m, x: m.Gather(x, [m.shape_of(x)[0] - 1, 0, 0], axis=1),
    lambda draw, m, x: m.PRelu(x, m.random(*m.shape_of(x))),
    lambda draw, m, x: m.Min(x, m.random(*m.shape_of(x))),
    lambda draw, m, x: m.Sub(x, m.ReduceMean(x, [1])),
]


@st.composite
def models(draw, dimensions=(0, 1, 2)):
    """A maker and its output: layers on an image or a signal in either order, then on a vector."""
    extent = [draw(st.integers(2, 6)) for _ in range(draw(st.sampled_from(dimensions)))]
    channels, last = draw(st.integers(1, 3)), draw(st.booleans())
    shape = [*extent, channels] if last else [channels, *extent]
    m, x = Maker(shape, seed=draw(st.integers(0, 999))), "x"
    if extent:
        x = _activation(draw, m, x) if draw(st.booleans()) else x
        x = m.Transpose(x, perm=[0, len(shape), *range(1, len(shape))]) if last else x
        x = _convolution(draw, m, x)
        for step in draw(st.lists(st.sampled_from(IMAGE_STEPS), max_size=4)):
            x = step(draw, m, x)
        x = draw(st.sampled_from(FLATTENINGS))(m, x)
    x = _dense(m, x, 3)
    for step in draw(st.lists(st.sampled_from(VECTOR_STEPS), max_size=4)):
        x = step(draw, m, x)
    return m, _dense(m, x, 2)


def _any_window(draw, extent, pool):
    """Any size, stride, dilation and padding that ONNX defines and that fits `extent`."""
    size = [draw(st.integers(1, min(3, n))) for n in extent]
    window = {"kernel_shape": size, "strides": [draw(st.integers(1, 3)) for _ in size]}
    if auto_pad := draw(st.sampled_from([None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER"])):
        # With a longer stride SAME needs a negative padding, which ONNX leaves undefined.
        return window | {
            "auto_pad": auto_pad,
            "strides": list(map(min, window["strides"], size, strict=True)),
        }
    window["pads"] = [draw(st.integers(0, k - 1 if pool else 4)) for k in size * 2]
    window["dilations"] = [draw(st.integers(1, 1 + (n > 4))) for n in extent]
    return window | ({"ceil_mode": draw(st.integers(0, 1))} if pool else {})


def _any_convolution(draw, m, x):
    channels, *extent = m.shape_of(x)
    group, window = draw(st.sampled_from([1, channels])), _any_window(draw, extent, pool=False)
    return m.Conv(
        x, m.random(2 * group, channels // group, *window["kernel_shape"]), group=group, **window
    )


def _any_pool(draw, m, x):
    window = _any_window(draw, m.shape_of(x)[1:], pool=True)
    if draw(st.booleans()):
        return m.MaxPool(x, **window)
    return m.AveragePool(x, count_include_pad=draw(st.integers(0, 1)), **window)


def _any_padding(draw, m, x):
    extent = m.shape_of(x)[1:]
    mode = draw(st.sampled_from(["constant", "reflect", "edge", "wrap"]))
    before, after = ([draw(st.integers(0, min(2, n - 1))) for n in extent] for _ in range(2))
    return _any_convolution(draw, m, m.Pad(x, [0, 0, *before, 0, 0, *after], mode=mode))


def _any_crop(draw, m, x):
    extent = m.shape_of(x)[1:]
    starts = [draw(st.integers(0, n // 3)) for n in extent]
    ends = [n - draw(st.integers(0, n // 3)) for n in extent]
    steps = [draw(st.integers(1, 2)) for _ in extent]
    return m.Slice(x, starts, ends, list(range(2, 2 + len(extent))), steps)


@st.composite
def windowed_models(draw):
    """A maker and its output: two convolutions, pools, paddings or crops, and a convolution."""
    extent = [draw(st.integers(3, 9)) for _ in range(draw(st.integers(1, 2)))]
    m, x = Maker([draw(st.integers(1, 3)), *extent], seed=draw(st.integers(0, 999))), "x"
    for _ in range(2):
        step = draw(
            st.sampled_from([_any_convolution, _any_pool, _any_pool, _any_padding, _any_crop])
        )
        x = step(draw, m, x)
        x = m.Tanh(x) if draw(st.booleans()) else x
    return m, m.Flatten(m.Relu(_same_size(m, x)))
