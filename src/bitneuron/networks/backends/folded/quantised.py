"""A folded network in integers, with a bit-exact NumPy model of the machine's arithmetic."""

from collections.abc import Sequence
from functools import cached_property
from math import ceil, prod
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from bitneuron.hdl.folded.machine import LEVEL_WIDTH, QUARTERS, SATURATION_MARGIN
from bitneuron.networks.backends.folded.arithmetic import ARITHMETICS, Arithmetic, ArithmeticName
from bitneuron.networks.graph.graph import MAX_PRODUCTS, MAX_VALUES
from bitneuron.networks.graph.layers import Conv, MaxPool, Natural, Positive, Shape, Window
from bitneuron.support.aliases import Integers
from bitneuron.support.schema import require, require_array

UNIT_WINDOW = Window()
"""1 by 1, with no stride or padding. As a pool, it does nothing."""
MAX_SHIFT = 32
MAX_BIAS = 2**42
MAX_LAYERS = 256
_VALUES_AT_ONCE = 1 << 18
_ALIGNMENT = 8
"""Buffers start at multiples of this address, so that up to as many banks of RAM can be used."""
_GENEROUS_SHIFTS, _SPARE_SHIFTS = 16, 5
"""A machine whose weights are loaded has so many shifts, to suit weights that it has not seen.
The spare ones lie above the shift at which one product at full scale spans all the levels."""

type Levels = NDArray[np.int16]
type Flags = NDArray[np.bool_]


def interleaved(tensors: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Batches of one shape as one batch, in which their channels alternate."""
    if len(tensors) == 1:
        return tensors[0]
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
    is (its sum of products + bias) * (1 + quarters / 4) * 2^shift, rounded down and saturated. If
    there is a `table`, the level's top bits pick a new level from it. Last comes the maximum over
    `pool`.

    `flags_underflow` and `flags_overflow` say at which ends saturation is an error to report. At
    the others it is part of the activation function, as in a ReLU.
    """

    sources: tuple[Natural, ...]
    precision: Positive
    weights: Integers
    biases: Integers
    quarters: Integers
    shifts: Integers
    groups: Positive
    window: Window
    pad: Natural
    table: Integers | None
    pool: Window
    flags_underflow: bool
    flags_overflow: bool
    arithmetic: ArithmeticName

    def __post_init__(self) -> None:
        require_array("precision", self.precision, [], self.product.min_precision, LEVEL_WIDTH)
        top, outputs = 2**self.precision - 1, [len(np.atleast_1d(self.weights))]
        require_array("weights", self.weights, [None, None, *self.window.size], -top, top)
        require_array("biases", self.biases, outputs, -MAX_BIAS, MAX_BIAS)
        require_array("quarters", self.quarters, outputs, 0, max(QUARTERS))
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
    def is_depthwise(self) -> bool:
        """Whether each channel is made from the same one of its sources, and from no other."""
        takes_own = self.weights.shape[:2] == (self.groups, len(self.sources))
        return takes_own and (self.groups > 1 or self.is_average_pool)

    @property
    def product(self) -> Arithmetic:
        """How it multiplies."""
        return ARITHMETICS[self.arithmetic](self.precision)

    @property
    def largest_sum(self) -> int:
        """A bound on a sum of its products that holds for any weights."""
        return self.weights[0].size * (2**self.precision - 1) * self.product.gain

    @cached_property
    def _weight_terms(self) -> list[NDArray[Any]]:
        """By [term][group, output, input], in the quickest type in which sums are exact."""
        exact = np.float32 if self.largest_sum < 2**24 else np.float64
        weights = self.weights.reshape(self.groups, -1, self.weights[0].size)
        return [
            self.product.of_weights(weights, k).astype(exact) for k in range(self.product.terms)
        ]

    def shape(self, source: Shape) -> Shape:
        """The shape of the buffer that it writes, from that of a source."""
        channels, height, width = source
        conv = Conv(self.weights, self.biases, self.window, self.groups)  # type: ignore[arg-type]
        return MaxPool(self.pool).shape(conv.shape((channels * len(self.sources), height, width)))

    def __call__(self, buffers: Sequence[Levels]) -> Result:
        """What it writes, for a batch of all the earlier buffers."""
        levels = interleaved([buffers[source] for source in self.sources])
        codes = levels >> (LEVEL_WIDTH - self.precision)
        places = prod(self.window.places(*codes.shape[2:]))
        rows = ceil(_VALUES_AT_ONCE / (places * self.groups * self.weights[0].size))
        chunks = np.split(codes, range(rows, len(codes), rows))
        results = [self._requantise(self._sums(chunk)) for chunk in chunks]
        return Result(*map(np.concatenate, zip(*results, strict=True)))

    def _sums(self, codes: Levels) -> Any:
        """The sums of products, with the biases."""
        patches = self.window.patches(codes, self.pad)
        inputs = patches.reshape(self.groups, self.weights[0].size, -1)
        sums: Any = 0
        for term, weights in enumerate(self._weight_terms):
            sums += weights @ self.product.of_codes(inputs, term).astype(weights.dtype)
        sums = sums.reshape(-1, *patches.shape[2:]) + self.biases[:, None, None, None]
        return np.moveaxis(sums, -1, 0)

    def _requantise(self, sums: Any) -> Result:
        scaled = sums * ((1 + self.quarters / 4) * 2.0**self.shifts)[:, None, None]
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


class NumberRange(msgspec.Struct, frozen=True):
    """What a machine's accumulators and shifter can hold: the bits of a sum, and its shifts."""

    sum_width: Annotated[int, msgspec.Meta(ge=1, le=64)]
    lowest_shift: Annotated[int, msgspec.Meta(ge=-MAX_SHIFT, le=MAX_SHIFT)]
    highest_shift: Annotated[int, msgspec.Meta(ge=-MAX_SHIFT, le=MAX_SHIFT)]

    def __or__(self, other: NumberRange) -> NumberRange:
        return NumberRange(
            max(self.sum_width, other.sum_width),
            min(self.lowest_shift, other.lowest_shift),
            max(self.highest_shift, other.highest_shift),
        )


class QuantisedNetwork(msgspec.Struct, frozen=True, eq=False, dict=True):
    """Buffer 0, of shape `input`, takes codes of `feature_width` bits. Layer k writes k + 1.

    `inherited` is the range of an earlier network's gateware, which this one is to use too.
    """

    input: Shape
    feature_width: Positive
    layers: tuple[QuantisedLayer, ...]
    inherited: NumberRange | None = None

    def __post_init__(self) -> None:
        require(0 < len(self.layers) <= MAX_LAYERS, "layers", f"from 1 to {MAX_LAYERS} layers")
        last = self.layers[-1]
        is_bare = last.table is None and last.pool == UNIT_WINDOW
        require(is_bare, "the last layer", "without a table or a pool")
        require_array("feature_width", self.feature_width, [], 1, LEVEL_WIDTH)
        products = {layer.product for layer in self.layers}
        is_streams = all(layer.arithmetic == "streams" for layer in self.layers)
        require(is_streams or len(products) == 1, "binary layers", "all of one precision")
        # Lowering adds copies, so a graph that is within its limits may double here.
        require(sum(map(prod, self.shapes)) <= 2 * MAX_VALUES, "layers", "within the limits")
        work = (
            layer.weights.size * prod(shape[1:]) * prod(layer.pool.size)
            for layer, shape in zip(self.layers, self.shapes[1:], strict=True)
        )
        require(sum(work) <= 2 * MAX_PRODUCTS, "layers", "within the limits")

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

    @property
    def arithmetic(self) -> ArithmeticName:
        """That of every layer."""
        return self.layers[0].arithmetic

    def rescaled(self, precisions: Sequence[int], arithmetic: ArithmeticName) -> QuantisedNetwork:
        """Roughly this network at other precisions: near enough to estimate area and time."""
        layers = []
        for layer, precision in zip(self.layers, precisions, strict=True):
            finer = 2.0 ** (precision - layer.precision)
            count_ratio = finer * ARITHMETICS[arithmetic](precision).gain / layer.product.gain
            rescaled = msgspec.structs.replace(
                layer,
                arithmetic=arithmetic,
                precision=precision,
                weights=np.trunc(layer.weights * finer).astype(np.int64),
                biases=(layer.biases * count_ratio).clip(-MAX_BIAS, MAX_BIAS).astype(np.int64),
                shifts=(layer.shifts - round(np.log2(count_ratio))).clip(-MAX_SHIFT, MAX_SHIFT),
                pad=int(layer.pad * finer),
            )
            layers.append(rescaled)
        return QuantisedNetwork(self.input, self.feature_width, tuple(layers))

    @cached_property
    def addresses(self) -> tuple[int, ...]:
        """Where each buffer starts in the activation RAM: at the first fit, the largest first.

        A buffer is live until its last reader has run. The output is not kept in RAM, and gets the
        address of the features.
        """
        sizes = [ceil(prod(shape) / _ALIGNMENT) * _ALIGNMENT for shape in self.shapes[:-1]]
        last_use = list(range(len(sizes)))
        for written, layer in enumerate(self.layers, 1):
            for source in layer.sources:
                last_use[source] = written
        placed: dict[int, int] = {}
        for buffer in sorted(range(len(sizes)), key=lambda k: -sizes[k]):
            live = (k for k in placed if k <= last_use[buffer] and buffer <= last_use[k])
            address = 0
            for start, size in sorted((placed[k], sizes[k]) for k in live):
                if address + sizes[buffer] > start:
                    address = max(address, start + size)
            placed[buffer] = address
        return (*(placed[k] for k in range(len(sizes))), placed[0])

    @cached_property
    def activation_depth(self) -> int:
        """How many activations the RAM must hold."""
        return max(self.addresses[k] + prod(self.shapes[k]) for k in range(len(self.layers)))

    @cached_property
    def needed_range(self) -> NumberRange:
        """The least that holds its shifts, and any sum of its weights with the bias."""
        largest = 1
        for layer in self.layers:
            # The highest code gives the largest product.
            products = layer.weights * layer.product.gain
            lowest = layer.biases + np.minimum(products, 0).sum(axis=(1, 2, 3))
            highest = layer.biases + np.maximum(products, 0).sum(axis=(1, 2, 3))
            largest = max(largest, int(np.abs([lowest, highest]).max()))
        shifts = np.concatenate([layer.shifts for layer in self.layers])
        return NumberRange(largest.bit_length() + 1, int(shifts.min()), int(shifts.max()))

    @cached_property
    def generous_range(self) -> NumberRange:
        """One that other weights of the same shapes will seldom exceed."""
        coarsest = min((layer.product for layer in self.layers), key=lambda x: x.precision)
        largest_product = coarsest.gain * (2**coarsest.precision - 1)
        highest = LEVEL_WIDTH - largest_product.bit_length() + _SPARE_SHIFTS
        sum_width = max(layer.largest_sum for layer in self.layers).bit_length() + 1
        usual = NumberRange(sum_width, highest - _GENEROUS_SHIFTS + 1, highest)
        return (self.inherited or usual) | self.needed_range

    def __call__(self, codes: Integers) -> Result:
        """The last layer's levels, flattened channel-first, for rows of the features' codes."""
        rows = max(1, 32 * _VALUES_AT_ONCE // sum(map(prod, self.shapes)))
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
