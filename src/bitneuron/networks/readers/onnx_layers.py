"""Handlers for ONNX's arithmetic: layers with weights, pooling, scaling and activations."""

import re
from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import helper

from bitneuron.networks.graph.functions import RELU, SIGMOID, Function, X, apply
from bitneuron.networks.graph.graph import MAX_WEIGHTS, require_limit
from bitneuron.networks.graph.layers import Conv, MaxPool, Window
from bitneuron.networks.readers.onnx_node import OnnxNode, handles
from bitneuron.networks.readers.tracer import Traced, UnsupportedError

_NO_BOUND = 3e38


def _clip(f: Function, low: float, high: float) -> Function:
    f = f if low < -_NO_BOUND else apply("max", f, low)
    return f if high > _NO_BOUND else apply("min", f, high)


def _times(gain: float, f: Function = X) -> Function:
    return apply("multiply", f, gain)


def _hard_sigmoid(alpha: float, beta: float) -> Function:
    return _clip(apply("add", _times(alpha), beta), 0, 1)


def _gelu(node: OnnxNode) -> Function:
    curve = apply("erf", _times(0.5**0.5))
    if node.attribute("approximate") == b"tanh":
        cubic = apply("add", X, _times(0.044715, apply("power", X, 3)))
        curve = apply("tanh", _times((2 / np.pi) ** 0.5, cubic))
    return apply("multiply", _times(0.5), apply("add", curve, 1))


def _celu(alpha: float) -> Function:
    return _times(alpha, apply("elu", _times(1 / alpha), 1))


ACTIVATIONS: dict[str, Callable[[OnnxNode], Function]] = {
    "Relu": lambda n: RELU,
    "Sigmoid": lambda n: SIGMOID,
    "Clip": lambda n: _clip(X, n.number(1, -np.inf), n.number(2, np.inf)),
    "LeakyRelu": lambda n: apply("leaky", X, n.attribute("alpha", 0.01)),
    "ThresholdedRelu": lambda n: apply("multiply", X, apply("above", X, n.attribute("alpha", 1))),
    "Elu": lambda n: apply("elu", X, n.attribute("alpha", 1)),
    "Selu": lambda n: _times(
        n.attribute("gamma", 1.050701), apply("elu", X, n.attribute("alpha", 1.6732632))
    ),
    "Celu": lambda n: _celu(n.attribute("alpha", 1)),
    "Gelu": _gelu,
    "HardSigmoid": lambda n: _hard_sigmoid(n.attribute("alpha", 0.2), n.attribute("beta", 0.5)),
    "HardSwish": lambda n: apply("multiply", X, _hard_sigmoid(1 / 6, 0.5)),
    "Swish": lambda n: apply("multiply", X, SIGMOID.after(_times(n.attribute("alpha", 1)))),
    "Mish": lambda n: apply("multiply", X, apply("tanh", apply("softplus", X))),
    "Softsign": lambda n: apply("divide", X, apply("add", apply("abs", X), 1)),
    "Sqrt": lambda n: apply("power", X, 0.5),
    "Pow": lambda n: apply("power", X, n.number(1)),
    "Reciprocal": lambda n: apply("divide", 1, X),
    "Binarizer": lambda n: apply("above", X, n.attribute("threshold", 0)),
    **dict.fromkeys(
        ("Tanh", "Softplus", "Abs", "Exp", "Log", "Erf", "Sin", "Cos"),
        lambda n: apply(n.op.lower(), X),
    ),
}


@handles(*ACTIVATIONS)
def _activation(node: OnnxNode) -> Traced:
    function = ACTIVATIONS[node.op](node)
    return node.x if function == X else node.tracer.activate(node.x, function)


@handles("PRelu")
def _prelu(node: OnnxNode) -> Traced:
    tracer, slopes = node.tracer, node.constant(1)
    if np.ptp(slopes) == 0:
        return tracer.activate(node.x, apply("leaky", X, slopes.flat[0]))
    above = tracer.scale(tracer.activate(node.x, RELU), 1 - slopes)
    return tracer.combine("add", above, tracer.scale(node.x, slopes))


@handles("Add", "Sum", "Sub", "Mul", "Div", "Max", "Min")
def _arithmetic(node: OnnxNode) -> Traced:
    tracer, op = node.tracer, {"Sum": "add", "Sub": "add", "Mul": "multiply", "Div": "divide"}
    operation = op.get(node.op, node.op.lower())

    def pair(a: Any, b: Any) -> Traced:
        if node.op == "Sub":
            b = tracer.scale(b, -1.0) if isinstance(b, Traced) else -b
        if isinstance(a, Traced) and isinstance(b, Traced):
            return tracer.combine(operation, a, b)
        x, c = (a, b) if isinstance(a, Traced) else (b, a)
        if operation == "add":
            return tracer.scale(x, 1.0, c)
        if operation == "divide" and x is b:
            return tracer.scale(tracer.activate(x, apply("divide", 1, X)), c)
        if operation in ("multiply", "divide"):
            return tracer.scale(x, c if operation == "multiply" else 1 / c)
        sign = 1.0 if operation == "max" else -1.0
        if np.ptp(c) == 0:
            return tracer.activate(
                tracer.scale(x, np.ones(c.shape)), apply(operation, X, c.flat[0])
            )
        return tracer.scale(tracer.activate(tracer.scale(x, sign, -sign * c), RELU), sign, c)

    operands = enumerate(node.operands)
    return reduce(pair, [x if isinstance(x, Traced) else node.constant(k) for k, x in operands])


@handles("Neg")
def _negate(node: OnnxNode) -> Traced:
    return node.tracer.scale(node.x, -1.0)


@handles("Scaler")
def _scaler(node: OnnxNode) -> Traced:
    scale = np.array(node.attribute("scale", 1.0))
    return node.tracer.scale(node.x, scale, -np.array(node.attribute("offset", 0.0)) * scale)


@handles("BatchNormalization")
def _batch_normalisation(node: OnnxNode) -> Traced:
    if node.attribute("training_mode"):
        raise UnsupportedError("it is in training mode, so export the model after eval()")
    channels = (-1,) + (1,) * (node.x.layout.ndim - 2)
    scale, bias, mean, variance = (node.constant(k).reshape(channels) for k in range(1, 5))
    gain = scale / np.sqrt(variance + node.attribute("epsilon", 1e-5))
    return node.tracer.scale(node.x, gain, bias - mean * gain)


def _integer_range(bits: int, *, signed: bool, narrow: bool = False) -> tuple[int, int]:
    """The lowest and highest code. A `narrow` range leaves out the one that is furthest from 0."""
    if signed:
        return -(2 ** (bits - 1)) + narrow, 2 ** (bits - 1) - 1
    return 0, 2**bits - 1 - narrow


_SIGN = apply("add", _times(-2, apply("above", 0, X)), 1)
"""-1 below 0, and otherwise 1."""


@handles("BipolarQuant")
def _bipolar_quant(node: OnnxNode) -> Traced:
    return node.tracer.scale(node.tracer.activate(node.x, _SIGN), node.constant(1))


@handles("Quant", "IntQuant")
def _quant(node: OnnxNode) -> Traced:
    """QONNX's quantiser: (round(clip(x / unit + zero)) - zero) * unit."""
    tracer, unit, zero, bits = node.tracer, node.constant(1), node.constant(2), int(node.number(3))
    signed, narrow = bool(node.attribute("signed", 1)), bool(node.attribute("narrow", 0))
    low, high = _integer_range(bits, signed=signed, narrow=narrow)
    is_bipolar = signed and bits == 1
    if np.ptp(unit) == 0 and not zero.any() and not is_bipolar:
        step = unit.flat[0]
        return tracer.activate(node.x, apply("quantise", X, step, low * step, high * step))
    rounding = _SIGN if is_bipolar else apply("quantise", X, 1, low, high)
    codes = tracer.activate(tracer.scale(node.x, 1 / unit, zero), rounding)
    return tracer.scale(codes, unit, -zero * unit)


@handles("QuantizeLinear")
def _quantise(node: OnnxNode) -> Traced:
    unit, zero = node.number(1), node.number(2, 0)
    declared = node.attribute("output_dtype") or onnx.TensorProto.UINT8
    has_zero_point = len(node.operands) > 2 and node.operands[2] is not None
    dtype = node.operands[2].dtype if has_zero_point else helper.tensor_dtype_to_np_dtype(declared)
    if not (integer := re.fullmatch(r"(u?)int(\d+)", dtype.name)):
        raise UnsupportedError(f"it rounds to {dtype}, not to whole numbers")
    codes = _integer_range(int(integer[2]), signed=not integer[1])
    low, high = (np.array(codes) - zero) * unit
    rounded = node.tracer.activate(node.x, apply("quantise", X, unit, low, high))
    return node.tracer.scale(rounded, 1 / unit, zero)


@handles("DequantizeLinear")
def _dequantise(node: OnnxNode) -> Traced:
    return node.tracer.scale(node.x, node.number(1), -node.number(2, 0) * node.number(1))


def _weights(node: OnnxNode) -> Any:
    weights = node.constant(1)
    require_limit(weights.size, MAX_WEIGHTS, "weights in one layer")
    if not np.isfinite(weights).all():
        raise UnsupportedError("it has NaN or infinite weights")
    return weights


@handles("MatMul", "Gemm")
def _dense(node: OnnxNode) -> Traced:
    x = Traced(node.x.layout.T) if node.attribute("transA") else node.x
    weights = _weights(node).T if node.attribute("transB") else _weights(node)
    product = node.tracer.dense(x, weights if weights.ndim > 1 else weights[:, None])
    product = product if weights.ndim > 1 else Traced(product.layout[..., 0])
    biases = node.constant(2, 0.0) * node.attribute("beta", 1.0)
    return node.tracer.scale(product, node.attribute("alpha", 1.0), biases)


@handles("LinearRegressor")
def linear_model(node: OnnxNode) -> Traced:
    """The scores of a `LinearRegressor` or a `LinearClassifier`."""
    if node.attribute("post_transform", b"NONE") != b"NONE":
        raise UnsupportedError(f"it has the post_transform {node.attribute('post_transform')!r}")
    x = Traced(node.x.layout.reshape(node.tracer.batch, -1))
    weights = np.reshape(node.attribute("coefficients"), (-1, x.layout.shape[1])).T
    biases = np.array(node.attribute("intercepts", 0.0))
    if node.op == "LinearClassifier" and weights.shape[1] == 1:
        # Two classes may share one score, which is the second's and minus the first's.
        weights, biases = weights * [-1, 1], biases * [-1, 1]
    return node.tracer.scale(node.tracer.dense(x, weights), 1.0, biases)


def _window(node: OnnxNode, size: Any) -> tuple[Window, Window]:
    """The node's window as it is written, and with the further padding that `ceil_mode` needs."""
    extent = np.array(node.x.layout.shape[2:])
    if len(extent) not in (1, 2):
        raise UnsupportedError(f"it slides in {len(extent)} dimensions, not in one or two")
    ones = [1] * len(extent)
    stride, dilation = (np.array(node.attribute(key, ones)) for key in ("strides", "dilations"))
    if min(*size, *stride, *dilation) < 1 or min(node.attribute("pads", ones)) < 0:
        raise ValueError("a size, stride, dilation or padding is out of range")
    before, after = np.reshape(node.attribute("pads", [0] * 2 * len(extent)), (2, -1))
    span, same = (np.array(size) - 1) * dilation + 1, node.attribute("auto_pad", b"")
    if same.startswith(b"SAME"):
        total = np.maximum((-(-extent // stride) - 1) * stride + span - extent, 0)
        before = (total + (same == b"SAME_LOWER")) // 2
        after = total - before
    travel = extent + before + after - span
    more = -travel % stride * node.attribute("ceil_mode", 0)
    # A window that would start in the padding is left out.
    more *= travel + more < extent + before

    def window(after: Any) -> Window:
        def pair(values: Any, first: int = 1) -> Any:
            return (first, *map(int, values))[-2:]

        return Window(pair(size), pair(stride), pair(before, 0) + pair(after, 0), pair(dilation))

    return window(after), window(after + more)


@handles("Conv")
def _convolution(node: OnnxNode) -> Traced:
    weights = _weights(node)
    window, _ = _window(node, weights.shape[2:])
    weights = weights.reshape(*weights.shape[:2], *window.size)
    biases = node.constant(2, np.zeros(len(weights)))
    return node.tracer.slide(node.x, Conv(weights, biases, window, node.attribute("group", 1)))


@handles("MaxPool")
def _max_pool(node: OnnxNode) -> Traced:
    return node.tracer.slide(node.x, MaxPool(_window(node, node.attribute("kernel_shape"))[1]))


@handles("AveragePool")
def _average_pool(node: OnnxNode) -> Traced:
    written, window = _window(node, node.attribute("kernel_shape"))
    _, channels, *extent = node.x.layout.shape
    require_limit(channels * prod(window.size), MAX_WEIGHTS, "weights in one layer")
    weights = np.ones((channels, 1, *window.size))
    sums = node.tracer.slide(node.x, Conv(weights, np.zeros(channels), window, channels))
    # Each sum is divided by how many cells of its window count.
    top, left, bottom, right = np.multiply(written.padding, node.attribute("count_include_pad", 0))
    cells = np.pad(np.ones((1, *extent)[-2:]), [(top, bottom), (left, right)], constant_values=1)
    rest = tuple(np.subtract(window.padding, (top, left, bottom, right)).tolist())
    counting = Window(window.size, window.stride, rest, window.dilation)
    counts = Conv(weights[:1], np.zeros(1), counting)(cells[None, None])
    return node.tracer.scale(sums, 1 / counts.reshape(sums.layout.shape[2:]))


@handles("GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceSum", "ReduceMax")
def _reduce(node: OnnxNode) -> Traced:
    shape = node.x.layout.shape
    axes = list(node.constant(1, node.attribute("axes", [])))
    axes = sorted(int(k) % len(shape) for k in axes or range(2 * ("Global" in node.op), len(shape)))
    weight = 1.0 if "Sum" in node.op else 1 / prod(shape[k] for k in axes)
    reduced = node.tracer.reduce(node.x, axes, None if "Max" in node.op else weight)
    return reduced if node.attribute("keepdims", 1) else Traced(reduced.layout.squeeze(tuple(axes)))
