"""A graph as a chain of steps, each of which becomes one layer of streams."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from bitneuron.networks.graph.functions import Function
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Conv, Dense, Lowering, MaxPool, Shape, Window
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import ParameterError


@dataclass(frozen=True, eq=False)
class Step:
    """`layer` and then any `function`, on a tensor of the shape `reads`."""

    layer: Conv | MaxPool
    reads: Shape
    title: str
    function: Function | None = None

    @property
    def writes(self) -> Shape:
        """The shape of its result."""
        return self.layer.shape(self.reads)

    @property
    def averages(self) -> bool:
        """Whether it is an average pool, which may also scale and shift each channel."""
        conv = self.layer
        if self.function or not isinstance(conv, Conv) or any(conv.window.padding):
            return False
        each_alone = conv.groups == self.reads[0] == len(conv.weights)
        return each_alone and not np.ptp(conv.weights, axis=(1, 2, 3)).any()

    def __call__(self, tensor: Floats) -> Floats:
        """Its float meaning, on a batch."""
        result = self.layer(tensor.reshape(-1, *self.reads))
        return self.function(result) if self.function else result

    def windows(self, *, pooling: bool) -> Integers:
        """The flat index of each value that each place reads, or -1 for padding.

        A pool has a place for each channel at each position. Neurons read all channels at once.
        """
        indices = np.arange(prod(self.reads), dtype=float).reshape(1, *self.reads)
        cells = np.stack(list(self.layer.window.cells(indices, -1)), axis=1).astype(np.int64)
        by_position = cells.reshape(*cells.shape[:2], -1)  # [channels, cells, positions]
        if pooling:
            return by_position.transpose(0, 2, 1).reshape(-1, cells.shape[1])
        return by_position.reshape(-1, by_position.shape[2]).T


def chain_of(graph: Graph) -> list[Step]:
    """The steps that compute `graph`, which must not branch."""
    dense = isinstance(graph.layers[0], Dense)
    lowering = _ToSteps(graph, (graph.inputs, 1, 1) if dense else graph.input)
    graph.lower(lowering, 0)
    return lowering.steps


class _ToSteps(Lowering[int]):
    """A tensor is known by how many operations came before it. Only the latest may be read."""

    def __init__(self, graph: Graph, features: Shape) -> None:
        self._graph, self._shape, self._latest = graph, features, 0
        self.steps: list[Step] = []

    def shape(self, tensor: int) -> Shape:
        return self._shape

    def convolve(self, conv: Conv, tensor: int) -> int:
        return self._append(conv, tensor)

    def max_pool(self, window: Window, tensor: int) -> int:
        return self._append(MaxPool(window), tensor)

    def activate(self, function: Function, tensor: int) -> int:
        # A function that never falls gives the same before a max-pool as after it.
        with np.errstate(all="ignore"):
            rises = (np.diff(function(np.linspace(-8, 8, 257))) >= 0).all()
        last = len(self.steps) - 1
        while rises and last > 0 and isinstance(self.steps[last].layer, MaxPool):
            last -= 1
        if last < 0 or not isinstance(self.steps[last].layer, Conv):
            raise self._refusal("has an activation that follows no layer of weights")
        before = self.steps[last].function
        composed = function.after(before) if before else function
        self.steps[last] = replace(self.steps[last], function=composed)
        return self._advance(tensor)

    def add(self, first: int, second: int) -> int:
        raise self._refusal("is a skip connection")

    def _append(self, layer: Conv | MaxPool, tensor: int) -> int:
        self.steps.append(Step(layer, self._shape, self._graph.title(self.layer_index)))
        self._shape = self.steps[-1].writes
        return self._advance(tensor)

    def _advance(self, tensor: int) -> int:
        if tensor != self._latest:
            raise self._refusal("is on a branch")
        self._latest += 1
        return self._latest

    def _refusal(self, cause: str) -> ParameterError:
        title = self._graph.title(self.layer_index)
        return ParameterError(f"{title} {cause}, which stochastic neurons cannot be built for")
