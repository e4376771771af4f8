"""Every layer of a graph as the one operation that the machine knows: convolve, activate, pool."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from bitneuron.networks.folded.stages import ONE_CELL, order_matters
from bitneuron.networks.graph.functions import RELU, Function
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import (
    Activation,
    Add,
    Conv,
    Dense,
    Layer,
    MaxPool,
    Shape,
    Window,
)


@dataclass(frozen=True, eq=False)
class Operation:
    """`conv` of the buffers `sources`, then `function`, then the maximum over `pool`.

    Buffer 0 holds the features, and operation k writes buffer k + 1. Two sources are convolved as
    one tensor in which their channels alternate. The padding is worth `fill`. `sums` and `made`
    number the graph's tensors that equal the convolution and the whole operation.
    """

    sources: tuple[int, ...]
    conv: Conv
    sums: int
    made: int
    function: Function | None = None
    pool: Window = ONE_CELL
    fill: float = 0.0

    @property
    def pools(self) -> bool:
        """Whether it takes a maximum."""
        return self.pool != ONE_CELL

    @property
    def needs_zero(self) -> bool:
        """Whether one code must stand for 0 in all the channels that it reads."""
        return any(self.conv.window.padding) and self.fill == 0


def input_shape(graph: Graph) -> Shape:
    """The shape of buffer 0. Features that only dense layers read are each a channel."""
    dense = all(isinstance(layer, Dense) for layer in graph.layers if 0 in layer.inputs)
    return (graph.inputs, 1, 1) if dense and graph.layers else graph.input


def lower(graph: Graph) -> list[Operation]:
    """The operations that compute `graph`. The last is a bare convolution."""
    shapes = [input_shape(graph), *graph.shapes[1:]]
    readers = Counter(tensor for layer in graph.layers for tensor in layer.inputs)
    ops: list[Operation] = []
    buffers = {0: 0}

    def append(op: Operation) -> None:
        ops.append(op)
        buffers[op.made] = len(ops)

    def copy(tensor: int, window: Window = ONE_CELL) -> Operation:
        return Operation((buffers[tensor],), _sum_of(1, shapes[tensor], window), tensor, tensor)

    for made, layer in enumerate(graph.layers, 1):
        first = layer.inputs[0]
        if first and readers[first] == 1 and (fused := _fused(ops[buffers[first] - 1], layer)):
            ops[buffers[first] - 1] = replace(fused, made=made)
            buffers[made] = buffers[first]
        elif isinstance(layer, Activation):
            append(replace(copy(first), function=layer.function, made=made))
        elif isinstance(layer, MaxPool):
            padded = copy(first, Window(padding=layer.window.padding))
            pool = Window(layer.window.size, layer.window.stride, dilation=layer.window.dilation)
            append(replace(padded, pool=pool, fill=-np.inf, made=made))
        else:
            unlike = isinstance(layer, Add) and order_matters(shapes[first])
            if unlike and 0 in map(buffers.get, layer.inputs):
                append(copy(0))
            sources = tuple(buffers[tensor] for tensor in layer.inputs)
            append(Operation(sources, _convolution(layer, shapes[first]), made, made))
    if buffers[len(graph)] != len(ops) or not ops or ops[-1].function or ops[-1].pools:
        append(copy(len(graph)))
    return ops


def _fused(op: Operation, layer: Layer) -> Operation | None:
    """`op` with `layer` after it, if one operation can do both."""
    # Of the functions that may follow a maximum, only a rising one may precede it instead.
    if isinstance(layer, Activation) and not op.function:
        if not op.pools or layer.function == RELU:
            return replace(op, function=layer.function)
    elif isinstance(layer, MaxPool) and not op.pools and not any(layer.window.padding):
        overlaps = np.greater(layer.window.size, layer.window.stride).any()
        return None if overlaps else replace(op, pool=layer.window)
    return None


def _sum_of(sources: int, shape: Shape, window: Window = ONE_CELL) -> Conv:
    channels = shape[0]
    ones = np.ones((channels, sources, 1, 1))
    return Conv(ones, np.zeros(channels), window, groups=channels)


def _convolution(layer: Layer, shape: Shape) -> Conv:
    if isinstance(layer, Dense):
        return Conv(layer.weights.T.reshape(-1, *shape), layer.biases, Window(shape[1:]))
    return layer if isinstance(layer, Conv) else _sum_of(len(layer.inputs), shape)
