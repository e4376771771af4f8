"""Lowers a graph to the one operation that the machine has: convolve, activate, then max-pool.

First every primitive becomes an operation of its own. An activation or a pool gets a convolution
that only copies its input, and a sum of two tensors is a 1 by 1 convolution with weights of 1.
Operator fusion then merges each activation and pool into the operation that makes its input, if
nothing else reads that input.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from bitneuron.networks.backends.folded.quantised import UNIT_WINDOW, interleaved, layout_matters
from bitneuron.networks.graph.functions import RELU, Function
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Conv, Dense, Lowering, MaxPool, Shape, Window
from bitneuron.support.aliases import Floats


@dataclass(frozen=True, eq=False)
class Operation:
    """`conv` of the buffers `sources`, then `function`, then the maximum over `pool`, in float.

    Buffer 0 holds the features, and operation k writes buffer k + 1. Two sources are convolved as
    one tensor in which their channels alternate. `copies` says that the convolution changes no
    value. If such a copy is padded, it is for a max-pool, so its padding is minus infinity.
    `layer` is the index of the graph's last layer that it covers, for messages.
    """

    sources: tuple[int, ...]
    conv: Conv
    layer: int
    function: Function | None = None
    pool: Window = UNIT_WINDOW
    copies: bool = False

    @property
    def pools(self) -> bool:
        """Whether it takes a maximum."""
        return self.pool != UNIT_WINDOW

    @property
    def pad_value(self) -> float:
        """What the convolution reads outside its input."""
        return -np.inf if self.copies else 0.0

    @property
    def pads_with_zero(self) -> bool:
        """Whether one code must stand for 0 in all the channels that it reads."""
        return any(self.conv.window.padding) and not self.copies

    def shape(self, source: Shape) -> Shape:
        """The shape of the buffer that it writes, from that of a source."""
        channels, height, width = source
        sums = self.conv.shape((channels * len(self.sources), height, width))
        return MaxPool(self.pool).shape(sums)

    def __call__(self, buffers: Sequence[Floats]) -> tuple[Floats, Floats]:
        """The convolution's sums and the operation's result, for a batch of the earlier buffers."""
        sums, pool = interleaved([buffers[source] for source in self.sources]), self.pool
        if self.copies:
            pool = msgspec.structs.replace(pool, padding=self.conv.window.padding)
        else:
            sums = self.conv(sums)
        activated = self.function(sums) if self.function else sums
        return sums, MaxPool(pool)(activated)


def input_shape(graph: Graph) -> Shape:
    """The shape of buffer 0. If only dense layers read the features, each is its own channel."""
    dense = all(isinstance(layer, Dense) for layer in graph.layers if 0 in layer.inputs)
    return (graph.inputs, 1, 1) if dense and graph.layers else graph.input


def lower(graph: Graph) -> list[Operation]:
    """The operations that compute `graph`. The last is a convolution and nothing else."""
    lowering = _ToOperations(input_shape(graph))
    graph.lower(lowering, 0)
    operations = _fuse(lowering.operations)
    if not operations or operations[-1].function or operations[-1].pools:
        # The machine takes its results straight from the requantiser.
        copy = _channel_sum(1, graph.shapes[-1])
        operations.append(Operation((len(operations),), copy, len(graph) - 1, copies=True))
    return operations


class _ToOperations(Lowering[int]):
    """Makes an operation for each primitive. A tensor is the number of its buffer."""

    def __init__(self, features: Shape) -> None:
        self.shapes = [features]
        self.operations: list[Operation] = []

    def shape(self, tensor: int) -> Shape:
        return self.shapes[tensor]

    def convolve(self, conv: Conv, tensor: int) -> int:
        return self._append((tensor,), conv)

    def activate(self, function: Function, tensor: int) -> int:
        return self._copy(tensor, function=function)

    def max_pool(self, window: Window, tensor: int) -> int:
        # Only the machine's convolution can pad.
        pool = Window(window.size, window.stride, dilation=window.dilation)
        return self._copy(tensor, Window(padding=window.padding), pool=pool)

    def add(self, first: int, second: int) -> int:
        sources, shape = (first, second), self.shapes[first]
        if 0 in sources and layout_matters(shape):
            # Both sources must have one memory layout, and a copy gives the features the usual one.
            copied = self._copy(0)
            sources = (first or copied, second or copied)
        return self._append(sources, _channel_sum(2, shape))

    def _copy(self, tensor: int, window: Window = UNIT_WINDOW, **then: Any) -> int:
        copy = _channel_sum(1, self.shapes[tensor], window)
        return self._append((tensor,), copy, copies=True, **then)

    def _append(self, sources: tuple[int, ...], conv: Conv, **fields: Any) -> int:
        operation = Operation(sources, conv, self.layer_index, **fields)
        self.operations.append(operation)
        self.shapes.append(operation.shape(self.shapes[sources[0]]))
        return len(self.operations)


def _channel_sum(sources: int, shape: Shape, window: Window = UNIT_WINDOW) -> Conv:
    """The convolution that adds up `sources` interleaved tensors, channel by channel."""
    channels = shape[0]
    return Conv(np.ones((channels, sources, 1, 1)), np.zeros(channels), window, groups=channels)


def _fuse(operations: Sequence[Operation]) -> list[Operation]:
    """`operations`, with each copy merged into its producer where that is possible."""
    readers = Counter(source for operation in operations for source in operation.sources)
    fused: list[Operation] = []
    new_buffer = {0: 0}
    for buffer, operation in enumerate(operations, 1):
        source = operation.sources[0]
        merged = None
        if operation.copies and source != 0 and readers[source] == 1:
            merged = _merge(fused[new_buffer[source] - 1], operation)
        if merged:
            fused[new_buffer[source] - 1] = merged
            new_buffer[buffer] = new_buffer[source]
        else:
            sources = tuple(new_buffer[each] for each in operation.sources)
            fused.append(replace(operation, sources=sources))
            new_buffer[buffer] = len(fused)
    return fused


def _merge(producer: Operation, copy: Operation) -> Operation | None:
    """`producer` followed by the activation or pool of `copy`, if one operation can do both."""
    if copy.function:
        # A function moves in front of a maximum only if it never falls, as a ReLU does not.
        if producer.function or (producer.pools and copy.function != RELU):
            return None
        return replace(producer, function=copy.function, layer=copy.layer)
    # Where a pool's windows overlap, a fused convolution would be computed once for each.
    overlaps = np.greater(copy.pool.size, copy.pool.stride).any()
    if producer.pools or overlaps or any(copy.conv.window.padding):
        return None
    return replace(producer, pool=copy.pool, layer=copy.layer)
