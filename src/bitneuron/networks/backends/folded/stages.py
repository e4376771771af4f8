"""A folded network in whole numbers, and its arithmetic in NumPy, which calibration needs."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from bitneuron.hdl.folded.program import LEVEL_WIDTH, MIN_PRECISION
from bitneuron.networks.data.features import in_chunks
from bitneuron.networks.graph.graph import MAX_PRODUCTS, MAX_VALUES
from bitneuron.networks.graph.layers import Conv, MaxPool, Natural, Positive, Shape, Window
from bitneuron.support.aliases import Integers
from bitneuron.support.schema import require, require_array

ONE_CELL = Window()
MAX_GAIN = 24
MAX_STAGES = 256
_VALUES_AT_ONCE = 1 << 20

Codes = NDArray[np.int16]


def ones(codes: Any, bit: Any, precision: int) -> Any:
    """How many of the 2^`bit` clocks that a weight's `bit` has in its stream meet a code's pulse.

    That is code * 2^bit / 2^precision, to the nearest whole number.
    """
    return (codes >> precision - bit - 1) + 1 >> 1


def signed_bit(weights: Any, bit: Any) -> Any:
    """A bit of each weight's magnitude, with the weight's sign."""
    return np.sign(weights) * (np.abs(weights) >> bit & 1)


def interleaved(tensors: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Batches of one shape as one batch, in which their channels alternate."""
    rows, _, height, width = tensors[0].shape
    return np.stack(tensors, axis=2).reshape(rows, -1, height, width)


def is_average(weights: NDArray[Any], groups: int) -> bool:
    """Whether a convolution takes each channel alone, with one weight for all of a window."""
    alone = weights.shape[:2] == (groups, 1)
    return bool(alone and weights[0].size > 1 and (weights == weights[..., :1, :1]).all())


class Stage(msgspec.Struct, frozen=True, eq=False, kw_only=True, dict=True):
    """An `Operation`, quantised. Buffers hold levels, of `LEVEL_WIDTH` bits.

    The code of an input is the top `precision` bits of its level, and the padding's is `pad`.
    `weights` have that many bits and a sign. A channel's level is (its sum of products + bias) *
    2^gain, rounded down and saturated. If there is a `table`, the level's top bits pick from it.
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

    def __post_init__(self) -> None:
        require_array("precision", self.precision, [], MIN_PRECISION, LEVEL_WIDTH)
        top, outputs = 2**self.precision - 1, [len(np.atleast_1d(self.weights))]
        require_array("weights", self.weights, [None, None, *self.window.size], -top, top)
        require_array("biases", self.biases, outputs, -(2**40), 2**40)
        require_array("shifts", self.shifts, outputs, -MAX_GAIN, MAX_GAIN)
        require_array("pad", self.pad, [], 0, top)
        require(not any(self.pool.padding), "pool.padding", "0")
        pair = len(self.sources) == 2 and self.window == ONE_CELL and self.weights.shape[1] == 2
        require(pair or len(self.sources) == 1, "sources", "one buffer, or two to be added")
        if self.table is not None:
            require_array("table", self.table, [None], 0, 2**LEVEL_WIDTH - 1)
            sizes = 2 ** np.arange(1, LEVEL_WIDTH + 1)
            require(len(self.table) in sizes, "table", "of a length that is a power of two")

    @cached_property
    def averages(self) -> bool:
        """Whether it is an average pool: a channel's window has one weight throughout."""
        return is_average(self.weights, self.groups)

    @cached_property
    def _planes(self) -> list[Conv]:
        zeros = np.zeros(len(self.weights))
        planes = (signed_bit(self.weights, bit).astype(float) for bit in range(self.precision))
        return [Conv(plane, zeros, self.window, self.groups) for plane in planes]

    def shape(self, source: Shape) -> Shape:
        """The shape that it gives, from that of its sources."""
        channels, height, width = source
        sums = self._planes[0].shape((channels * len(self.sources), height, width))
        return MaxPool(self.pool).shape(sums)

    def __call__(self, *buffers: Codes) -> Codes:
        """The levels that it writes, for a batch of each of its sources."""
        size = _VALUES_AT_ONCE // (buffers[0][0].size * prod(self.window.size))
        return in_chunks(self._levels, interleaved(buffers) >> LEVEL_WIDTH - self.precision, size)

    def _levels(self, codes: Codes) -> Codes:
        sums: Any = self.biases[:, None, None]
        for bit, plane in enumerate(self._planes):
            # A `Conv` pads with 0, so the padding's count is taken off every input, and added back.
            pad = ones(self.pad, bit, self.precision)
            sums = sums + pad * plane.weights.sum(axis=(1, 2, 3))[:, None, None]
            sums = sums + plane(ones(codes, bit, self.precision) - pad)
        scaled = sums * 2.0 ** self.shifts[:, None, None]
        levels = np.clip(scaled, 0, 2**LEVEL_WIDTH - 1).astype(np.int16)
        if self.table is not None:
            levels = self.table[levels // (2**LEVEL_WIDTH // len(self.table))]
        return MaxPool(self.pool)(levels).astype(np.int16)


class Stages(msgspec.Struct, frozen=True, eq=False, dict=True):
    """A whole network. Buffer 0, of shape `input`, takes codes of `feature_width` bits."""

    input: Shape
    feature_width: Positive
    stages: tuple[Stage, ...]

    def __post_init__(self) -> None:
        require(0 < len(self.stages) <= MAX_STAGES, "stages", f"from 1 to {MAX_STAGES} stages")
        last = self.stages[-1]
        require(last.table is None and last.pool == ONE_CELL, "the last stage", "bare")
        require_array("feature_width", self.feature_width, [], 1, self.code_width)
        require(sum(map(prod, self.shapes)) <= 2 * MAX_VALUES, "stages", "within the limits")
        products = (
            stage.weights.size * prod(shape[1:]) * prod(stage.pool.size)
            for stage, shape in zip(self.stages, self.shapes[1:], strict=True)
        )
        require(sum(products) <= 2 * MAX_PRODUCTS, "stages", "within the limits")

    @cached_property
    def shapes(self) -> tuple[Shape, ...]:
        """The shape of each buffer."""
        shapes = [self.input]
        for stage in self.stages:
            require(max(stage.sources) < len(shapes), "sources", "earlier buffers")
            alike = {(shapes[k], k == 0 and order_matters(shapes[k])) for k in stage.sources}
            require(len(alike) == 1, "sources", "of one shape and order")
            shapes.append(stage.shape(shapes[stage.sources[0]]))
        return tuple(shapes)

    @cached_property
    def code_width(self) -> int:
        """The highest precision."""
        return max(stage.precision for stage in self.stages)

    @cached_property
    def bases(self) -> tuple[int, ...]:
        """The lowest address for each buffer that is clear of those still to be read.

        The last buffer is not kept in RAM.
        """
        bases = [0]
        for k in range(1, len(self.stages)):
            needed = {source for stage in self.stages[k - 1 :] for source in stage.sources}
            base = 0
            for start, other in sorted((bases[j], j) for j in needed if j < k):
                if base + prod(self.shapes[k]) > start:
                    base = max(base, start + prod(self.shapes[other]))
            bases.append(base)
        return (*bases, 0)

    @cached_property
    def depth(self) -> int:
        """How many activations the RAM must hold."""
        return max(
            map(lambda base, shape: base + prod(shape), self.bases, self.shapes[:-1], strict=False)
        )

    @cached_property
    def shift_width(self) -> int:
        """The bits that tell the gains apart."""
        return int(np.ptp(np.concatenate([stage.shifts for stage in self.stages]))).bit_length()

    @cached_property
    def sum_width(self) -> int:
        """The bits of a signed number that holds any sum with its bias."""
        most = 0
        for stage in self.stages:
            for side in (np.minimum, np.maximum):
                ends = stage.biases + side(stage.weights, 0).sum(axis=(1, 2, 3))
                most = max(most, int(np.abs(ends).max()))
        return max(1, most.bit_length()) + 1

    def __call__(self, codes: Integers) -> Integers:
        """The last stage's levels in C order, for rows of the features' codes."""
        size, levels = max(1, 8 * _VALUES_AT_ONCE // sum(map(prod, self.shapes))), []
        for batch in np.split(codes, range(size, len(codes), size)):
            buffers = [as_levels(batch, self.feature_width).reshape(-1, *self.input)]
            for stage in self.stages:
                buffers.append(stage(*(buffers[source] for source in stage.sources)))
            levels.append(buffers[-1].reshape(len(batch), -1))
        return np.concatenate(levels).astype(np.int64)


def as_levels(codes: Integers, width: int) -> Codes:
    """Levels whose top bits are `codes`."""
    return (codes << LEVEL_WIDTH - width).astype(np.int16)


def order_matters(shape: Shape) -> bool:
    """Whether a buffer is laid out otherwise channel by channel than place by place.

    The features are stored in the first way, and all else in the second.
    """
    return shape[0] > 1 and prod(shape[1:]) > 1
