"""A folded network in integers, with a bit-exact NumPy model of the machine's arithmetic."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from bitneuron.hdl.folded.program import LEVEL_WIDTH, MIN_PRECISION, SATURATION_MARGIN
from bitneuron.networks.graph.graph import MAX_PRODUCTS, MAX_VALUES
from bitneuron.networks.graph.layers import Conv, MaxPool, Natural, Positive, Shape, Window
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.schema import require, require_array

UNIT_WINDOW = Window()
"""1 by 1, with no stride or padding. As a pool, it does nothing."""
MAX_SHIFT = 24
MAX_LAYERS = 256
_VALUES_AT_ONCE = 1 << 20

type Levels = NDArray[np.int16]
type Flags = NDArray[np.bool_]


def bit_product(codes: Any, bit: Any, precision: int) -> Any:
    """The counts that one set bit of a weight's magnitude adds to a stream product.

    That is code * 2^bit / 2^precision, rounded to the nearest whole number, with halves going up.
    """
    halves = codes >> (precision - bit - 1)
    return (halves + 1) >> 1


def signed_bit(weights: Any, bit: Any) -> Any:
    """One bit of each weight's magnitude, with the weight's sign: -1, 0 or 1."""
    return np.sign(weights) * ((np.abs(weights) >> bit) & 1)


def interleaved(tensors: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Batches of one shape as one batch, in which their channels alternate."""
    rows, _, height, width = tensors[0].shape
    return np.stack(tensors, axis=2).reshape(rows, -1, height, width)


def is_average_pool(weights: NDArray[Any], groups: int) -> bool:
    """Whether a convolution takes each channel alone, with one weight for all of a window."""
    is_depthwise = weights.shape[:2] == (groups, 1)
    return bool(is_depthwise and weights[0].size > 1 and (weights == weights[..., :1, :1]).all())


def as_levels(codes: Integers, width: int) -> Levels:
    """Levels whose top bits are `codes` of `width` bits."""
    return (codes << (LEVEL_WIDTH - width)).astype(np.int16)


def layout_matters(shape: Shape) -> bool:
    """Whether a tensor's channel-first and channel-last layouts in memory differ.

    The features are stored channel-first, and every other buffer channel-last.
    """
    return shape[0] > 1 and prod(shape[1:]) > 1


class Result(NamedTuple):
    """`levels` for a batch of rows, and for each row whether a sum `saturated`."""

    levels: Any
    saturated: Flags


class QuantisedLayer(msgspec.Struct, frozen=True, eq=False, kw_only=True, dict=True):
    """An `Operation` in integers.

    It convolves the codes of the buffers `sources`, padded with the code `pad`. A channel's level
    is (its sum of products + bias) * 2^shift, rounded down and saturated. If there is a `table`,
    the level's top bits pick a new level from it. Last comes the maximum over `pool`.

    `flags_underflow` and `flags_overflow` say at which ends saturation is an error to report. At
    the others it is part of the activation function, as in a ReLU.
    """

    sources: tuple[Natural, ...]
    precision: Positive
    weights: Integers
    biases: Integers
    shifts: Integers
    groups: Positive
    window: Window
    pad: Natural
    table: Integers | None
    pool: Window
    flags_underflow: bool
    flags_overflow: bool

    def __post_init__(self) -> None:
        require_array("precision", self.precision, [], MIN_PRECISION, LEVEL_WIDTH)
        top, outputs = 2**self.precision - 1, [len(np.atleast_1d(self.weights))]
        require_array("weights", self.weights, [None, None, *self.window.size], -top, top)
        require_array("biases", self.biases, outputs, -(2**40), 2**40)
        require_array("shifts", self.shifts, outputs, -MAX_SHIFT, MAX_SHIFT)
        require_array("pad", self.pad, [], 0, top)
        require(not any(self.pool.padding), "pool.padding", "0")
        adds = len(self.sources) == 2 and self.window == UNIT_WINDOW and self.weights.shape[1] == 2
        require(adds or len(self.sources) == 1, "sources", "one buffer, or two to be added")
        if self.table is not None:
            require_array("table", self.table, [None], 0, 2**LEVEL_WIDTH - 1)
            sizes = 2 ** np.arange(1, LEVEL_WIDTH + 1)
            require(len(self.table) in sizes, "table", "of a length that is a power of two")

    @cached_property
    def is_average_pool(self) -> bool:
        """Whether each channel's window has one weight throughout."""
        return is_average_pool(self.weights, self.groups)

    @cached_property
    def _bit_planes(self) -> list[Conv]:
        """For each bit of the magnitudes, the convolution whose weights are that `signed_bit`."""
        zeros = np.zeros(len(self.weights))
        planes = (signed_bit(self.weights, bit).astype(float) for bit in range(self.precision))
        return [Conv(plane, zeros, self.window, self.groups) for plane in planes]

    def shape(self, source: Shape) -> Shape:
        """The shape of the buffer that it writes, from that of a source."""
        channels, height, width = source
        sums = self._bit_planes[0].shape((channels * len(self.sources), height, width))
        return MaxPool(self.pool).shape(sums)

    def __call__(self, buffers: Sequence[Levels]) -> Result:
        """What it writes, for a batch of all the earlier buffers."""
        levels = interleaved([buffers[source] for source in self.sources])
        codes = levels >> (LEVEL_WIDTH - self.precision)
        rows = max(1, _VALUES_AT_ONCE // (codes[0].size * prod(self.window.size)))
        chunks = np.split(codes, range(rows, len(codes), rows))
        results = [self._requantise(self._sums(chunk)) for chunk in chunks]
        return Result(*map(np.concatenate, zip(*results, strict=True)))

    def _sums(self, codes: Levels) -> Floats:
        """The sums of stream products, with the biases."""
        sums: Any = self.biases[:, None, None]
        for bit, plane in enumerate(self._bit_planes):
            # A `Conv` pads with 0, so the padding's count is taken off every input, and added back.
            pad = bit_product(self.pad, bit, self.precision)
            sums = sums + pad * plane.weights.sum(axis=(1, 2, 3))[:, None, None]
            sums = sums + plane(bit_product(codes, bit, self.precision) - pad)
        return sums

    def _requantise(self, sums: Floats) -> Result:
        scaled = sums * 2.0 ** self.shifts[:, None, None]
        levels = np.clip(scaled, 0, 2**LEVEL_WIDTH - 1).astype(np.int16)
        if self.table is not None:
            levels = self.table[levels // (2**LEVEL_WIDTH // len(self.table))]
        # Only the winner of each pool counts, though the machine may flag one that ties with it.
        # A table's function may fall, so there any sum can win.
        winners = MaxPool(self.pool)(scaled)
        lowest = winners if self.table is None else -MaxPool(self.pool)(-scaled)
        underflows = lowest.min(axis=(1, 2, 3)) < -SATURATION_MARGIN
        overflows = winners.max(axis=(1, 2, 3)) >= 2**LEVEL_WIDTH + SATURATION_MARGIN
        saturated = (underflows & self.flags_underflow) | (overflows & self.flags_overflow)
        return Result(MaxPool(self.pool)(levels).astype(np.int16), saturated)


class QuantisedNetwork(msgspec.Struct, frozen=True, eq=False, dict=True):
    """Buffer 0, of shape `input`, takes codes of `feature_width` bits. Layer k writes k + 1."""

    input: Shape
    feature_width: Positive
    layers: tuple[QuantisedLayer, ...]

    def __post_init__(self) -> None:
        require(0 < len(self.layers) <= MAX_LAYERS, "layers", f"from 1 to {MAX_LAYERS} layers")
        last = self.layers[-1]
        is_bare = last.table is None and last.pool == UNIT_WINDOW
        require(is_bare, "the last layer", "without a table or a pool")
        require_array("feature_width", self.feature_width, [], 1, LEVEL_WIDTH)
        # Lowering adds copies, so a graph that is within its limits may double here.
        require(sum(map(prod, self.shapes)) <= 2 * MAX_VALUES, "layers", "within the limits")
        products = (
            layer.weights.size * prod(shape[1:]) * prod(layer.pool.size)
            for layer, shape in zip(self.layers, self.shapes[1:], strict=True)
        )
        require(sum(products) <= 2 * MAX_PRODUCTS, "layers", "within the limits")

    @cached_property
    def shapes(self) -> tuple[Shape, ...]:
        """The shape of each buffer."""
        shapes = [self.input]
        for layer in self.layers:
            require(max(layer.sources) < len(shapes), "sources", "earlier buffers")
            layouts = {(shapes[k], k == 0 and layout_matters(shapes[k])) for k in layer.sources}
            require(len(layouts) == 1, "sources", "of one shape and layout")
            shapes.append(layer.shape(shapes[layer.sources[0]]))
        return tuple(shapes)

    @cached_property
    def code_width(self) -> int:
        """The highest precision."""
        return max(layer.precision for layer in self.layers)

    @cached_property
    def addresses(self) -> tuple[int, ...]:
        """Where each buffer starts in the activation RAM, by first-fit allocation.

        A buffer is live until its last reader has run. The output is not kept in RAM, and gets 0.
        """
        addresses = [0]
        for buffer in range(1, len(self.layers)):
            still_read = {source for layer in self.layers[buffer - 1 :] for source in layer.sources}
            live = sorted((addresses[k], prod(self.shapes[k])) for k in still_read if k < buffer)
            address = 0
            for start, size in live:
                if address + prod(self.shapes[buffer]) > start:
                    address = max(address, start + size)
            addresses.append(address)
        return (*addresses, 0)

    @cached_property
    def activation_depth(self) -> int:
        """How many activations the RAM must hold."""
        return max(self.addresses[k] + prod(self.shapes[k]) for k in range(len(self.layers)))

    @cached_property
    def shift_width(self) -> int:
        """The bits that tell the shifts apart."""
        return int(np.ptp(np.concatenate([layer.shifts for layer in self.layers]))).bit_length()

    @cached_property
    def sum_width(self) -> int:
        """The bits of a signed number that holds any sum with its bias."""
        largest = 1
        for layer in self.layers:
            # A product is at most its weight.
            lowest = layer.biases + np.minimum(layer.weights, 0).sum(axis=(1, 2, 3))
            highest = layer.biases + np.maximum(layer.weights, 0).sum(axis=(1, 2, 3))
            largest = max(largest, int(np.abs([lowest, highest]).max()))
        return largest.bit_length() + 1

    def __call__(self, codes: Integers) -> Result:
        """The last layer's levels, flattened channel-first, for rows of the features' codes."""
        rows = max(1, 8 * _VALUES_AT_ONCE // sum(map(prod, self.shapes)))
        outputs, flags = [], []
        for chunk in np.split(codes, range(rows, len(codes), rows)):
            buffers = [as_levels(chunk, self.feature_width).reshape(-1, *self.input)]
            saturated = np.zeros(len(chunk), bool)
            for layer in self.layers:
                result = layer(buffers)
                buffers.append(result.levels)
                saturated |= result.saturated
            outputs.append(buffers[-1].reshape(len(chunk), -1))
            flags.append(saturated)
        return Result(np.concatenate(outputs).astype(np.int64), np.concatenate(flags))
