"""A mutable graph builder, which readers fill and rewrite rules add to."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from bitneuron.networks.graph.graph import MAX_VALUES, Graph, require_limit
from bitneuron.networks.graph.layers import Layer, Shape
from bitneuron.support.aliases import Floats, Integers


class Select(Layer, frozen=True):
    """Element e is `gain[e]` times element `pick[e]` of tensor `source[e]`, plus `offset[e]`.

    All four have the output's shape. It stands for any reshaping, joining or scaling, and
    the passes leave none of it, so it is never evaluated.
    """

    source: Integers
    pick: Integers
    gain: Floats
    offset: Floats

    @classmethod
    def of(cls, source: Any, pick: Any, gain: Any = 1.0, offset: Any = 0.0, name: str = "") -> Self:
        """From arrays that broadcast together."""
        source, pick, gain, offset = np.broadcast_arrays(source, pick, gain, offset)
        return cls(source, pick, gain, offset, inputs=tuple(np.unique(source).tolist()), name=name)

    def shape(self, *shapes: Shape) -> Shape:
        channels, height, width = self.pick.shape
        return channels, height, width


def places(shape: Sequence[int]) -> Integers:
    """The index of each element of a tensor."""
    return np.arange(prod(shape)).reshape(shape)


class Draft:
    """A graph to which layers are added. Those that the output does not need are left out."""

    def __init__(self, shape: Shape) -> None:
        self.shapes = [shape]
        self.producers: list[Layer | None] = [None]
        self.readers: Counter[int] = Counter()
        self._values = 0

    def add(self, layer: Layer, *inputs: int) -> int:
        """Add a layer, on `inputs` if they are given, and return the number of its tensor."""
        layer = replace(layer, inputs=inputs or layer.inputs)
        self.shapes.append(layer.shape(*(self.shapes[tensor] for tensor in layer.inputs)))
        self.producers.append(layer)
        self._values += prod(self.shapes[-1])
        require_limit(self._values, 8 * MAX_VALUES, "or more intermediate values a row")
        return len(self.producers) - 1

    def keeps_order(self, select: Select) -> bool:
        """Whether `select` only scales one tensor, and leaves each element where it is."""
        shape = self.shapes[select.inputs[0]]
        return len(select.inputs) == 1 and np.array_equal(select.pick, places(shape))

    def exclusive_producer(self, layer: Layer) -> Layer | None:
        """What makes the one input of `layer`, if nothing else reads that."""
        alone = len(layer.inputs) == 1 and self.readers[layer.inputs[0]] <= 1
        return self.producers[layer.inputs[0]] if alone else None

    def graph(self, output: int) -> Graph:
        """The graph that makes the tensor `output`."""
        needed = {0, output}
        for tensor in range(output, 0, -1):
            if tensor in needed and (layer := self.producers[tensor]):
                needed.update(layer.inputs)
        numbers = np.cumsum(np.isin(np.arange(output + 1), list(needed))) - 1
        layers = (self.producers[tensor] for tensor in sorted(needed))
        return Graph(self.shapes[0], tuple(_rewired(x, numbers) for x in layers if x))


Rule = Callable[[Draft, Any], int | None]
"""Adds a layer's replacement to a draft and returns its tensor, or None to keep the layer."""


def rewritten(graph: Graph, rule: Rule, start: tuple[Draft, int] | None = None) -> Graph:
    """`graph` with `rule` applied to each layer, or `graph` itself if that changes nothing.

    `start` is a draft to go on with, and its tensor that stands for the graph's input.
    """
    draft, first = start or (Draft(graph.input), 0)
    readers = Counter(tensor for layer in graph.layers for tensor in layer.inputs)
    numbers, changed = np.full(len(graph) + 1, first), start is not None
    for k, old in enumerate(graph.layers, 1):
        layer = _rewired(old, numbers)
        made = rule(draft, layer)
        changed |= made is not None
        numbers[k] = made = draft.add(layer) if made is None else made
        draft.readers[made] += readers[k]
    return draft.graph(int(numbers[-1])) if changed else graph


def _rewired(layer: Layer, numbers: Integers) -> Any:
    if isinstance(layer, Select):
        return Select.of(numbers[layer.source], layer.pick, layer.gain, layer.offset, layer.name)
    return replace(layer, inputs=tuple(numbers[list(layer.inputs)].tolist()))
