"""Post-training quantisation of fused operations, with a scale for each channel.

Calibration runs the float operations once, and records each channel's lowest and highest value.
Then, for given precisions, the layers are quantised in order:

1. Each channel of a buffer gets a `Grid`: an affine map from codes to values, over its range.
2. The input grids' scales are merged into the weights, and their offsets into the biases.
3. Each output channel gets the smallest of the requantiser's scales at which its weights fit.
4. `round_weights` chooses the integers. It sees the codes that the quantised earlier layers really
   give, and aims at the float sums, so that each layer also corrects the errors before it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bitneuron.hdl.folded.machine import LEVEL_WIDTH, QUARTERS
from bitneuron.networks.backends.folded.arithmetic import ARITHMETICS, Arithmetic, ArithmeticName
from bitneuron.networks.backends.folded.lowering import Operation, input_shape, lower
from bitneuron.networks.backends.folded.quantised import (
    MAX_SHIFT,
    Levels,
    QuantisedLayer,
    QuantisedNetwork,
    as_levels,
    interleaved,
    is_average_pool,
)
from bitneuron.networks.backends.folded.rounding import round_weights
from bitneuron.networks.data.features import Features
from bitneuron.networks.graph.functions import RELU, Function
from bitneuron.networks.graph.graph import Graph
from bitneuron.support.aliases import Floats, Integers

_MAX_KEPT_VALUES = 1 << 23
"""The most float activations that are kept for fitting weights."""
_VALUES_AT_ONCE = 1 << 21
_MIN_PATCHES, _MAX_PATCHES, _PATCHES_PER_WEIGHT = 256, 8192, 128
"""How many of a convolution's input windows an output's weights are fitted on."""
_ROUNDING_SWEEPS = 2
_MIN_TABLE_WIDTH, _MAX_TABLE_WIDTH = 8, 12
"""The bits of an activation table's index."""
_CLIPPED_COUNTS = 2
"""The counts that a channel's largest weight may lose to clipping, if that wins them all a bit."""


@dataclass(frozen=True, eq=False)
class Grid:
    """In each channel, the codes 0 to 2^`width` - 1 stand for evenly spaced values, low to high."""

    low: Floats
    high: Floats
    width: int = LEVEL_WIDTH

    @classmethod
    def spanning(cls, batch: Floats, earlier: Self | None = None) -> Self:
        """The range of each channel of `batch`, together with an `earlier` range."""
        low, high = batch.min(axis=(0, 2, 3)), batch.max(axis=(0, 2, 3))
        if earlier is None:
            return cls(low, high)
        return cls(np.minimum(low, earlier.low), np.maximum(high, earlier.high))

    @property
    def step(self) -> Floats:
        """What one code is worth."""
        return (self.high - self.low) / (2**self.width - 1)

    def per_tensor(self) -> Self:
        """One range for all the channels."""
        ones = np.ones_like(self.low)
        return replace(self, low=ones * self.low.min(), high=ones * self.high.max())

    def with_zero_point(self) -> Self:
        """Wider ranges, in which one code stands for 0 in every channel, as padding needs."""
        below, above, top = np.maximum(-self.low, 0), np.maximum(self.high, 0), 2**self.width - 1
        share_below = below.sum() / ((below + above).sum() or 1)
        zero = np.clip(round(share_below * top), int(below.any()), top - int(above.any()))
        step = np.maximum(below / max(zero, 1), above / max(top - zero, 1))
        return replace(self, low=-zero * step, high=(top - zero) * step)

    @property
    def zero_point(self) -> int:
        """The code that stands for 0, after `with_zero_point`."""
        return round(-self.low.sum() / (self.step.sum() or 1))


class Quantisation(NamedTuple):
    """A network in integers, how its `features` are coded, and the grid of its `outputs`."""

    features: Features
    network: QuantisedNetwork
    outputs: Grid


class _Activation(NamedTuple):
    """How a layer activates: its sums saturate to the grid `sums`, and may go through a `table`."""

    sums: Grid
    table: Integers | None = None
    flags_underflow: bool = True
    flags_overflow: bool = True


class Quantiser:
    """Calibrates `graph` once, and then quantises it at any precisions.

    Its ranges hold the `extreme` rows, and its errors are least on the `typical` ones. A
    `classifier` has all its outputs on one grid, so that the highest level is the highest score.
    """

    def __init__(
        self, graph: Graph, features: Features, typical: Floats, extreme: Floats, classifier: bool
    ) -> None:
        self.features, self.classifier = features, classifier
        self.operations = lower(graph)
        self.shapes = [input_shape(graph)]
        for operation in self.operations:
            self.shapes.append(operation.shape(self.shapes[operation.sources[0]]))

        # By the index of the operation: the ranges of its convolution, and of its result.
        self._sum_ranges: dict[int, Grid] = {}
        self._result_ranges: dict[int, Grid] = {}
        for sums, buffers in self._run_in_float(np.concatenate([extreme, typical])):
            for k, operation in enumerate(self.operations):
                for ranges, batch in ((self._sum_ranges, sums), (self._result_ranges, buffers[1:])):
                    ranges[k] = Grid.spanning(batch[k], ranges.get(k))
                    if not np.isfinite(ranges[k].step).all():
                        raise graph.not_finite(operation.layer)

        rows = max(1, _MAX_KEPT_VALUES // sum(map(prod, self.shapes)))
        self._rows = np.random.default_rng(0).permutation(typical)[:rows]
        chunks = [buffers for _, buffers in self._run_in_float(self._rows)]
        self.float_buffers = [np.concatenate(parts) for parts in zip(*chunks, strict=True)]

    def _run_in_float(self, rows: Floats) -> Iterator[tuple[list[Floats], list[Floats]]]:
        """Every operation's sums, and every buffer, for a few of `rows` at a time."""
        size = max(1, _VALUES_AT_ONCE // sum(map(prod, self.shapes)))
        for chunk in np.split(rows, range(size, len(rows), size)):
            all_sums, buffers = [], [self.features.clipped(chunk).reshape(-1, *self.shapes[0])]
            for operation in self.operations:
                sums, result = operation(buffers)
                all_sums.append(sums)
                buffers.append(result)
            yield all_sums, buffers

    def __call__(self, precisions: Sequence[int], arithmetic: ArithmeticName) -> Quantisation:
        """The network with one of `precisions` for each operation."""
        features, input_grid = self._quantise_features(precisions)
        levels = as_levels(features.codes(self._rows), features.width)
        grids, buffers, layers = [input_grid], [levels.reshape(-1, *self.shapes[0])], []
        for k, operation in enumerate(self.operations):
            grid = self._grid_for_readers(k + 1, self._result_range(k), precisions)
            activation = _Activation(grid, flags_underflow=operation.function != RELU)
            if operation.function not in (None, RELU):
                width = min(max(max(precisions) + 1, _MIN_TABLE_WIDTH), _MAX_TABLE_WIDTH)
                sums = replace(self._sum_ranges[k].per_tensor(), width=width)
                activation = _tabulate(operation.function, sums, grid)
            layer = self._quantise_layer(
                operation, arithmetic, precisions[k], grids, buffers, activation
            )
            layers.append(layer)
            grids.append(grid)
            buffers.append(layer(buffers).levels)
        network = QuantisedNetwork(self.shapes[0], features.width, tuple(layers))
        return Quantisation(features, network, grids[-1])

    def _quantise_features(self, precisions: Sequence[int]) -> tuple[Features, Grid]:
        """The features with one range for each channel, and the grid of buffer 0."""
        features, channels = self.features, self.shapes[0][0]
        low = features.low.reshape(channels, -1).min(axis=1)
        high = features.high.reshape(channels, -1).max(axis=1)
        if features.integer_type:
            return features, Grid(low, high, features.width)
        grid = self._grid_for_readers(0, Grid(low, high), precisions)
        positions = len(features) // channels
        low, high = grid.low.repeat(positions), grid.high.repeat(positions)
        return replace(features, low=low, high=high, width=grid.width), grid

    def _result_range(self, k: int) -> Grid:
        """The values that the buffer of operation k must hold."""
        function, sums, result = (
            self.operations[k].function,
            self._sum_ranges[k],
            self._result_ranges[k],
        )
        if function == RELU:
            # Saturating at code 0 is the ReLU. A channel that never fired may yet fire a little.
            return Grid(0 * result.low, np.maximum(result.high, (sums.high - sums.low) / 8))
        # All channels share one table, as all classes share one scale.
        is_scores = self.classifier and k == len(self.operations) - 1
        return result.per_tensor() if function or is_scores else result

    def _grid_for_readers(self, buffer: int, values: Grid, precisions: Sequence[int]) -> Grid:
        """A grid over `values`, with the width and the zero point that `buffer`'s readers need."""
        readers = [k for k, operation in enumerate(self.operations) if buffer in operation.sources]
        grid = replace(values, width=max((precisions[k] for k in readers), default=LEVEL_WIDTH))
        is_padded = any(self.operations[k].pads_with_zero for k in readers)
        return grid.with_zero_point() if is_padded else grid

    def _quantise_layer(
        self,
        operation: Operation,
        arithmetic: ArithmeticName,
        precision: int,
        grids: Sequence[Grid],
        buffers: Sequence[Levels],
        activation: _Activation,
    ) -> QuantisedLayer:
        """Arrays of weights are by [group, output, input], where an input is a cell of a window."""
        conv, sums, product = operation.conv, activation.sums, ARITHMETICS[arithmetic](precision)
        sources = [grids[k] for k in operation.sources]

        def for_each_input(by_source: list[Floats]) -> Floats:
            by_channel = np.stack(by_source, axis=1)
            return np.repeat(by_channel, prod(conv.window.size)).reshape(conv.groups, 1, -1)

        low = for_each_input([grid.low for grid in sources])
        high = for_each_input([grid.high for grid in sources])
        # What the highest code that this layer reads stands for.
        top_code = 2**precision - 1
        full_scale = for_each_input(
            [x.step * top_code * 2.0 ** (x.width - precision) for x in sources]
        )
        weights = conv.weights.reshape(conv.groups, -1, low.shape[2])
        scaled_weights = weights * full_scale / product.gain
        quarters, shifts, count_value = _choose_scales(scaled_weights, sums, product)

        pad = 0
        if operation.pads_with_zero:
            zero_level = sources[0].zero_point << (LEVEL_WIDTH - sources[0].width)
            pad = zero_level >> (LEVEL_WIDTH - precision)
        levels = interleaved([buffers[k] for k in operation.sources])
        floats = interleaved([self.float_buffers[k] for k in operation.sources])
        codes = _sample_patches(operation, levels >> (LEVEL_WIDTH - precision), pad)
        inputs = np.clip(_sample_patches(operation, floats, operation.pad_value), low.mT, high.mT)
        targets = weights @ (inputs - low.mT) / count_value
        # An average pool's weights must stay equal, so that its rounds can share them.
        sweeps = 0 if is_average_pool(conv.weights, conv.groups) else _ROUNDING_SWEEPS
        integers, mean_residual = round_weights(
            scaled_weights / count_value, codes.astype(np.int16), targets, product, sweeps
        )

        # The machine rounds levels down. Half a step more makes that rounding to the nearest.
        offsets = conv.biases + (weights * low).sum(axis=2).ravel() - sums.low + sums.step / 2
        biases = np.floor(mean_residual.ravel() + offsets / count_value.ravel() + 0.5)
        # Past these bounds a channel saturates whatever its inputs, so wider sums would be wasted.
        largest_sum = np.abs(integers).sum(axis=2).ravel() * product.gain + 1
        top_level = np.ceil(2.0 ** (LEVEL_WIDTH - shifts))
        biases = np.clip(biases, -largest_sum, largest_sum + top_level)
        return QuantisedLayer(
            sources=operation.sources,
            precision=precision,
            weights=integers.reshape(conv.weights.shape),
            biases=biases.astype(np.int64),
            quarters=quarters,
            shifts=shifts,
            groups=conv.groups,
            window=conv.window,
            pad=pad,
            table=activation.table,
            pool=operation.pool,
            flags_underflow=activation.flags_underflow,
            flags_overflow=activation.flags_overflow,
            arithmetic=arithmetic,
        )


def _choose_scales(
    scaled_weights: Floats, sums: Grid, product: Arithmetic
) -> tuple[Integers, Integers, Floats]:
    """Each output's quarters and shift, and the value of one count: that of a level, so scaled."""
    groups, _, inputs = scaled_weights.shape
    largest_weight = np.abs(scaled_weights).max(axis=2).ravel()
    smallest_count = largest_weight / (2**product.precision - 1 + _CLIPPED_COUNTS)
    # Finer counts need wider sums. They are no use once their noise is an eighth of an output step.
    smallest_count = np.maximum(smallest_count, sums.step / (8 * np.sqrt(inputs) * product.gain))
    # A constant channel has no step. An infinite one gives it weights of 0.
    is_constant = sums.step == 0
    level_value = np.where(is_constant, np.inf, sums.step / 2 ** (LEVEL_WIDTH - sums.width))
    ratio = np.clip(smallest_count / level_value, 2.0 ** (1 - MAX_SHIFT), 2.0**MAX_SHIFT)
    # For each number of quarters, the smallest shift that reaches the ratio.
    factors = 1 + np.array(QUARTERS)[:, None] / 4
    options = np.ceil(np.log2(ratio / factors)).astype(np.int64)
    quarters = (factors * 2.0**options).argmin(axis=0)
    shifts = np.choose(quarters, options)
    shifts[is_constant] = shifts.max()  # So that it does not widen the shifter.
    count_value = level_value * (1 + quarters / 4) * 2.0**shifts
    return quarters, shifts, count_value.reshape(groups, -1, 1)


def _sample_patches(operation: Operation, batch: NDArray[Any], padding: float) -> Floats:
    """Windows of `batch`, by [group, input, sample]. Batches of one shape give the same windows."""
    window, (rows, channels, height, width) = operation.conv.window, batch.shape
    positions = (*window.places(height, width), rows)
    affordable = _MAX_KEPT_VALUES // (channels * prod(window.size))
    wanted = min(_PATCHES_PER_WEIGHT * operation.conv.weights[0].size, _MAX_PATCHES)
    count = min(max(min(affordable, wanted), _MIN_PATCHES), prod(positions))
    chosen = np.random.default_rng(0).choice(prod(positions), count, replace=False)
    y, x, row = np.unravel_index(chosen, positions)
    cells = [cell[:, y, x, row] for cell in window.cells(batch, padding)]
    return np.stack(cells, axis=1).reshape(operation.conv.groups, -1, count)


def _tabulate(function: Function, sums: Grid, results: Grid) -> _Activation:
    """A table of `function`, from the codes of `sums` to the levels of `results`.

    Ends of `sums` where the function is flat are cut off, to spend the entries where it changes.
    """

    def exact_codes(points: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.nan_to_num((function(points) - results.low[0]) / (results.step[0] or 1))

    def codes(points: Floats) -> Integers:
        return np.clip(np.rint(exact_codes(points)), 0, 2**results.width - 1).astype(np.int64)

    low, high = sums.low[0], sums.high[0]
    points = np.linspace(low, high, 1 << 16)
    if len(changes := np.flatnonzero(np.diff(codes(points)))):
        first, last = points[changes[0]], points[changes[-1] + 1]
        margin = (last - first) / 2**results.width
        low, high = max(first - margin, low), min(last + margin, high)
    table = codes(np.linspace(low, high, 2**sums.width)) << (LEVEL_WIDTH - results.width)

    def changes_beyond(end: float, direction: int) -> bool:
        """Whether the function moves by over 1/64 of its range, up to 8 tables' lengths further."""
        further = exact_codes(end + direction * (high - low) * np.linspace(0, 8, 65))
        return bool(np.ptp(further) > max(2**results.width / 64, 1))

    ones = np.ones_like(sums.low)
    cropped = replace(sums, low=low * ones, high=high * ones)
    return _Activation(cropped, table, changes_beyond(low, -1), changes_beyond(high, 1))
