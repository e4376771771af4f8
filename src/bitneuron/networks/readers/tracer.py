"""Builds a graph by symbolic tracing of operations on batched tensors of any shape and order.

A traced tensor is an array of indices into the graph's tensors. An operation that only moves data
is applied to those indices, and a layer is added only when arithmetic needs the values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from msgspec.structs import replace

from bitneuron.networks.data.encoding import Feature
from bitneuron.networks.data.features import MAX_FEATURES
from bitneuron.networks.graph.draft import Draft, Select, places
from bitneuron.networks.graph.functions import Function, X, apply
from bitneuron.networks.graph.graph import MAX_WEIGHTS, Graph, require_limit
from bitneuron.networks.graph.layers import Activation, Add, Conv, Dense, Layer, MaxPool, Window
from bitneuron.support.aliases import Floats, Integers

ZERO = -1
"""In a layout, a 0 that padding put there."""
_TENSOR = 1 << 24
_ACROSS_ROWS = "it works across the batch, and each row must stand alone"


class UnsupportedError(Exception):
    """Why a graph cannot express an operation."""


@dataclass(frozen=True, eq=False)
class Traced:
    """A tensor that depends on the data. Each entry of `layout` says which value stands there.

    Element e of the graph's tensor t, for row r of the batch, is (t * 2^24 + e) * batch + r.
    So reshaping, transposing and joining act on the layout alone, and add no layer.
    """

    layout: Integers


class Tracer:
    """Traces `batch` rows at once, which shows up any operation that mixes them.

    The graph's input is `features`, which grow as the tracing finds encodings.
    `name` is given to the layers that are added.
    """

    def __init__(self, batch: int, features: list[Feature]) -> None:
        self.batch, self.name = batch, ""
        self.features = {feature: k for k, feature in enumerate(features)}
        self.known: dict[int, tuple[str, ...]] = {}
        self.draft = Draft((0, 1, 1))
        self._selections: dict[tuple[bytes, tuple[int, ...]], int] = {}
        self._formulas: dict[int, tuple[int, Function]] = {}

    def traced(self, tensor: int, elements: Integers, shape: tuple[int, ...]) -> Traced:
        """`elements` of a graph's tensor, for each row of the batch."""
        first = (tensor * _TENSOR + elements.ravel()) * self.batch
        return Traced((first + places((self.batch, 1))).reshape(shape))

    def row(self, layout: Integers) -> Integers:
        """One row's entries, t * 2^24 + e or `ZERO`, if all rows have the same of their own."""
        if layout.size % self.batch == 0:
            rows = layout.reshape(self.batch, -1)
            first = rows[0] // self.batch
            own = np.where(first < 0, ZERO, first * self.batch + places((self.batch, 1)))
            if np.array_equal(rows, own):
                return first
        raise UnsupportedError(_ACROSS_ROWS)

    def columns(self, x: Traced) -> list[Feature] | None:
        """The features that `x` holds, if it holds nothing else."""
        row, features = self.row(x.layout), list(self.features)
        return [features[k] for k in row] if 0 <= row.min() <= row.max() < _TENSOR else None

    def scaled_columns(self, x: Traced) -> tuple[list[Feature], Floats, Floats] | None:
        """Features, gains and offsets such that `x` is features * gains + offsets, if there are."""
        row = self.row(x.layout)
        if row.min() < 0:
            return None
        tensors, elements = np.divmod(row, _TENSOR)
        gains, offsets = np.ones(len(row)), np.zeros(len(row))
        while (latest := tensors.max()) > 0:
            if not isinstance(select := self.draft.producers[latest], Select):
                return None
            own = tensors == latest
            at = elements[own]
            offsets[own] += gains[own] * select.offset.flat[at]
            gains[own] *= select.gain.flat[at]
            tensors[own], elements[own] = select.source.flat[at], select.pick.flat[at]
        features = list(self.features)
        return [features[k] for k in elements], gains, offsets

    def encoded(self, features: list[Feature], shape: tuple[int, ...]) -> Traced:
        """A tensor of `features`, which the host is to make."""
        numbers = [self.features.setdefault(each, len(self.features)) for each in features]
        require_limit(len(self.features), MAX_FEATURES, "features")
        return self.traced(0, np.array(numbers), shape)

    def graph(self, x: Traced) -> Graph:
        """The graph whose output is `x`."""
        tensor, order = self._aligned(x.layout)
        if not np.array_equal(order, np.arange(len(order))):
            tensor = self._select(self.row(x.layout).reshape(-1, 1, 1))
        self.draft.shapes[0] = (len(self.features), 1, 1)
        return self.draft.graph(tensor)

    def function(self, x: Traced) -> Function:
        """The function of one value that `x` came out of, or `X`."""
        producer = self.draft.producers[self._aligned(x.layout)[0]]
        return producer.function if isinstance(producer, Activation) else X

    def scale(self, x: Traced, gain: Any, offset: Any = 0.0) -> Traced:
        """`x` * `gain` + `offset`, with constants that broadcast."""
        layout, *constants = np.broadcast_arrays(x.layout, gain, offset)
        tensor, order = self._aligned(layout)
        shape, back = self.draft.shapes[tensor], np.argsort(order)
        gain, offset = (c.reshape(self.batch, -1)[0, back].reshape(shape) * 1.0 for c in constants)
        if not (np.isfinite(gain).all() and np.isfinite(offset).all()):
            raise UnsupportedError("it scales or shifts by NaN or infinity")
        made = self._add(Select.of(tensor, places(shape), gain, offset))
        if np.ptp(gain) == np.ptp(offset) == 0:
            line = apply("add", apply("multiply", X, gain.flat[0]), offset.flat[0])
            self._note(made, line.after, tensor)
        return self.traced(made, order, layout.shape)

    def activate(self, x: Traced, function: Function) -> Traced:
        """`function` of each value."""
        tensor, order = self._aligned(x.layout)
        made = self._add(Activation(function), tensor)
        self._note(made, function.after, tensor)
        return self.traced(made, order, x.layout.shape)

    def combine(self, operation: str, a: Traced, b: Traced) -> Traced:
        """The sum of any two tensors, or another `operation` on two functions of one tensor."""
        layouts = np.broadcast_arrays(a.layout, b.layout)
        tensor, order = max(map(self._aligned, layouts), key=lambda x: self.draft.shapes[x[0]][1:])
        shape, back = self.draft.shapes[tensor], np.argsort(order)
        both = [self._select(self.row(layout)[back].reshape(shape)) for layout in layouts]
        (root, f), (other, g) = (self._formulas.get(k, (k, X)) for k in both)
        if root == other:
            made = self._add(Activation(apply(operation, f, g)), root)
        elif operation == "add":
            made = self._add(Add(), *both)
        else:
            raise UnsupportedError("it joins two branches, which may only be added or concatenated")
        self._note(made, lambda f, g: apply(operation, f, g), *both)
        return self.traced(made, order, layouts[0].shape)

    def dense(self, x: Traced, weights: Any) -> Traced:
        """`x` @ `weights`. Where a row has several vectors, that is a convolution of 1 by 1."""
        *outer, inputs = x.layout.shape
        if weights.ndim != 2 or len(weights) != inputs:
            raise ValueError(f"{inputs} inputs meet weights of shape {weights.shape}")
        row, biases = self.row(x.layout), np.zeros(weights.shape[1])
        if len(row) % inputs:
            raise UnsupportedError(_ACROSS_ROWS)
        image = self._select(self._planes(row.reshape(-1, inputs).T))
        pointwise = Conv(weights.T[..., None, None], biases)
        made = self._add(Dense(weights, biases) if len(row) == inputs else pointwise, image)
        order = places((len(biases), len(row) // inputs)).T
        return self.traced(made, order, (*outer, len(biases)))

    def slide(self, x: Traced, layer: Conv | MaxPool) -> Traced:
        """A convolution or pooling of `x`, which is (batch, channels, [height,] width)."""
        image = self.row(x.layout).reshape(x.layout.shape[1], -1, x.layout.shape[-1])
        down, across = (np.flatnonzero((image != ZERO).any(axis=(0, k))) for k in (2, 1))
        zeros = (down[0], across[0], *(np.subtract(image.shape[1:], 1) - (down[-1], across[-1])))
        tensor = self._select(image[:, down[0] : down[-1] + 1, across[0] : across[-1] + 1])
        if isinstance(layer, Conv):
            layer = _padded(layer, zeros)
        elif any(zeros):
            copy = Conv(np.ones((len(image), 1, 1, 1)), np.zeros(len(image)), groups=len(image))
            tensor = self._add(_padded(copy, zeros), tensor)
        made = self._add(layer, tensor)
        channels, *plane = self.draft.shapes[made]
        shape = (self.batch, channels, *plane[4 - x.layout.ndim :])
        return self.traced(made, places(self.draft.shapes[made]), shape)

    def reduce(self, x: Traced, axes: list[int], weight: float | None) -> Traced:
        """The sum over `axes` times `weight`, or without one the highest. The axes keep size 1."""
        moved = np.moveaxis(x.layout, axes, range(-len(axes), 0))
        shape = tuple(1 if k in axes else n for k, n in enumerate(x.layout.shape))
        row, count = self.row(moved), moved.size // prod(shape)
        if len(row) % count:
            raise UnsupportedError(_ACROSS_ROWS)
        image = self._planes(row.reshape(-1, count))
        channels, height, width = image.shape
        layer: Layer = MaxPool(window := Window((height, width)))
        if weight and (channels == 1 or self.draft.shapes[row.max() // _TENSOR][1:] == (1, 1)):
            require_limit(len(row) * channels, MAX_WEIGHTS, "weights in one layer")
            layer = Dense(np.eye(channels).repeat(count, axis=0) * weight, np.zeros(channels))
            image = row.reshape(-1, 1, 1)
        elif weight:
            weights = np.full((channels, 1, height, width), weight)
            layer = Conv(weights, np.zeros(channels), window, channels)
        return self.traced(self._add(layer, self._select(image)), np.arange(channels), shape)

    def _planes(self, channels: Integers) -> Integers:
        """Entries with a row for each channel, as an image shaped like the one they come from."""
        plane = self.draft.shapes[channels.max() // _TENSOR][1:]
        plane = plane if prod(plane) == channels.shape[1] else (1, -1)
        return channels.reshape(len(channels), *plane)

    def _add(self, layer: Layer, *inputs: int) -> int:
        return self.draft.add(replace(layer, name=self.name), *inputs)

    def _select(self, entries: Integers) -> int:
        """A graph's tensor that holds `entries`, in their shape."""
        if (key := (entries.tobytes(), entries.shape)) not in self._selections:
            source, pick = np.divmod(np.where(entries < 0, entries.max(), entries), _TENSOR)
            select = Select.of(source, pick, (entries != ZERO) * 1.0)
            there = self.draft.keeps_order(select) and select.gain.all()
            self._selections[key] = select.inputs[0] if there else self._add(select)
        return self._selections[key]

    def _aligned(self, layout: Integers) -> tuple[int, Integers]:
        """A graph's tensor with the values of `layout`, and where in it each of them is.

        A whole tensor keeps its own order, so an image stays channel-first.
        """
        row = self.row(layout)
        tensor = int(row.max() // _TENSOR)
        order = row - tensor * _TENSOR
        if np.array_equal(np.sort(order), np.arange(prod(self.draft.shapes[tensor]))):
            return tensor, order
        image = layout.ndim in (3, 4) and tensor and self.draft.shapes[tensor][1:] != (1, 1)
        for axis in (1, -1) if image else ():
            first = np.moveaxis(places((1, *row.reshape(-1, *layout.shape[1:]).shape[1:])), axis, 1)
            if prod(first.shape[2:]) == prod(self.draft.shapes[tensor][1:]):
                planes = self._planes(row[first].reshape(first.shape[1], -1))
                if (np.diff(planes.reshape(len(planes), -1)) == 1).all():
                    return self._select(planes), np.argsort(first.ravel())
            if self._keeps_channels(tensor, resampled := row[first][0]):
                planes = resampled.reshape(len(resampled), -1, resampled.shape[-1])
                return self._select(planes), np.argsort(first.ravel())
        return self._select(row.reshape(-1, 1, 1)), np.arange(len(row))

    def _keeps_channels(self, tensor: int, entries: Integers) -> bool:
        """Whether each of `entries[k]` is from channel k of `tensor`, as in a crop of it."""
        channels, *plane = self.draft.shapes[tensor]
        flat = entries.reshape(len(entries), -1)
        source = (flat - tensor * _TENSOR) // prod(plane)
        if len(flat) != channels:
            return False
        return bool(((source == places((channels, 1))) | (flat == ZERO)).all())

    def _note(self, made: int, compose: Callable[..., Function], *inputs: int) -> None:
        """Record `made` as a function of one tensor, if its `inputs` are all functions of that."""
        roots, functions = zip(*(self._formulas.get(k, (k, X)) for k in inputs), strict=True)
        if len(set(roots)) == 1 and (function := compose(*functions)).is_short:
            self._formulas[made] = roots[0], function


def _padded(layer: Conv, zeros: tuple[Any, ...]) -> Conv:
    padding = tuple(np.add(layer.window.padding, zeros).tolist())
    return replace(layer, window=replace(layer.window, padding=padding))
