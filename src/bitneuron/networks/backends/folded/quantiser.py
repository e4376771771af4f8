"""From a graph and calibration rows to stages of whole numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bitneuron.hdl.folded.program import LEVEL_WIDTH, MIN_PRECISION, USUAL_ARRAY
from bitneuron.networks.backends.folded.lowering import Operation, input_shape, lower
from bitneuron.networks.backends.folded.rounding import round_weights
from bitneuron.networks.backends.folded.stages import (
    MAX_GAIN,
    Codes,
    Stage,
    Stages,
    as_levels,
    interleaved,
    is_average,
)
from bitneuron.networks.data.features import Features
from bitneuron.networks.graph.functions import RELU, Function
from bitneuron.networks.graph.graph import Graph
from bitneuron.support.aliases import Floats, Integers

_SAMPLES = 8192
_NOISE_ROWS = 256
_SWEEPS = 2
_TABLE_WIDTHS = 8, 12
_VALUES = 1 << 23
_OVERSHOOT = 2
"""The counts that a channel's largest weight may lose, if that wins all its weights a bit."""
_SPREAD = 3
"""The most bits by which one stage is more precise than another, as the widest sets the area."""


@dataclass(frozen=True, eq=False)
class Grid:
    """In each channel, the codes 0 to 2^`width` - 1 stand for `low` to `high`."""

    low: Floats
    high: Floats
    width: int = LEVEL_WIDTH

    @property
    def resolution(self) -> Floats:
        """What one code is worth."""
        return (self.high - self.low) / (2**self.width - 1)

    def shared(self) -> Self:
        """One range for all the channels."""
        ones = np.ones_like(self.low)
        return replace(self, low=ones * self.low.min(), high=ones * self.high.max())

    def through_zero(self) -> Self:
        """Wider ranges, in which one code stands for 0 in every channel."""
        below, above, top = np.maximum(-self.low, 0), np.maximum(self.high, 0), 2**self.width - 1
        share = below.sum() / ((below + above).sum() or 1)
        zero = np.clip(round(share * top), int(below.any()), top - int(above.any()))
        gap = np.maximum(below / max(zero, 1), above / max(top - zero, 1))
        return replace(self, low=-zero * gap, high=(top - zero) * gap)

    @property
    def zero(self) -> int:
        """The code that stands for 0, after `through_zero`."""
        return round(-self.low.sum() / (self.resolution.sum() or 1))


class Quantiser:
    """Quantises `graph` at any precisions.

    Its ranges hold the `extreme` rows, and its errors are least on the `usual` ones. `classifier`
    puts all the outputs on one scale.
    """

    def __init__(
        self, graph: Graph, features: Features, usual: Floats, extreme: Floats, classifier: bool
    ) -> None:
        self.features, self.classifier = features, classifier
        self.ops = lower(graph)
        self.shapes = [input_shape(graph)]
        for op in self.ops:
            self.shapes.append(op.shape(self.shapes[op.sources[0]]))
        count = max(1, _VALUES // sum(map(prod, self.shapes)))
        self.rows = features.clipped(np.random.default_rng(0).permutation(usual)[:count])
        batches = [[batch[0], *(made for _, made in batch[1])] for batch in self._run(self.rows)]
        self._floats = [np.concatenate(parts) for parts in zip(*batches, strict=True)]
        self._spans: dict[tuple[int, int], Grid] = {}
        for _, results in self._run(features.clipped(np.concatenate([extreme, usual]))):
            for k, pair in enumerate(results, 1):
                for which, tensor in enumerate(pair):
                    low, high = tensor.min(axis=(0, 2, 3)), tensor.max(axis=(0, 2, 3))
                    if not np.isfinite(high - low).all():
                        raise graph.not_finite(self.ops[k - 1].layer)
                    span = self._spans.get((k, which), Grid(low, high))
                    low, high = np.minimum(low, span.low), np.maximum(high, span.high)
                    self._spans[k, which] = Grid(low, high)

    def _run(self, rows: Floats) -> Iterator[tuple[Floats, list[tuple[Floats, Floats]]]]:
        size = max(1, (1 << 18) // sum(map(prod, self.shapes)))
        for batch in np.split(rows, range(size, len(rows), size)):
            buffers, results = [batch.reshape(-1, *self.shapes[0])], []
            for op in self.ops:
                results.append(op(buffers))
                buffers.append(results[-1][1])
            yield buffers[0], results

    def ladder(self) -> Iterator[tuple[int, ...]]:
        """Precisions for the stages, from the least upwards, one stage gaining a bit each time.

        A bit doubles a stage's time and quarters its noise, so it goes where it buys the most.
        """
        noise = np.array([self._noise(k) for k in range(len(self.ops))])
        precisions = np.full(len(noise), MIN_PRECISION)
        while precisions.min() < LEVEL_WIDTH:
            yield tuple(precisions.tolist())
            worth = noise / (self._work * 8.0**precisions)
            worth[precisions >= min(LEVEL_WIDTH, precisions.min() + _SPREAD)] = -1
            precisions[worth.argmax()] += 1
        yield tuple(precisions.tolist())

    def clocks(self, precisions: Sequence[int]) -> int:
        """About how many clocks a row takes, on an array of the usual size."""
        return int(self._work @ 2 ** (np.array(precisions) - 1))

    def bits(self, precisions: Sequence[int]) -> int:
        """The stream length of the stage that does most of the work."""
        return 2 ** precisions[int(self._work.argmax())]

    @cached_property
    def _work(self) -> Integers:
        work = []
        for op, (channels, *places) in zip(self.ops, self.shapes[1:], strict=True):
            tiles = -(-channels // USUAL_ARRAY.lanes)
            inputs = op.conv.weights[0].size * -(-op.conv.groups // tiles)
            work.append(tiles * USUAL_ARRAY.rounds(inputs) * prod(places) * prod(op.pool.size))
        return np.array(work)

    def _noise(self, k: int) -> float:
        """The variance of a stage's rounding with a stream of one bit, over that of its sums."""
        op = self.ops[k]
        floats = [self._floats[source][:_NOISE_ROWS] for source in op.sources]
        spans = np.ptp(interleaved(floats), axis=(0, 2, 3)).reshape(op.conv.groups, 1, -1, 1)
        cells = prod(op.conv.window.size)
        weights = op.conv.weights.reshape(op.conv.groups, -1, spans.shape[2], cells)
        counts = np.abs(weights * spans).max(axis=(2, 3))
        signal = op.conv(interleaved(floats)).var(axis=(0, 2, 3)).sum()
        return float(op.conv.weights[0].size * np.square(counts).sum() / (signal or np.inf))

    def __call__(self, precisions: Sequence[int]) -> tuple[Features, Stages, Grid]:
        """The features, the stages with streams of 2^precision bits, and the outputs' grid."""
        channels = self.shapes[0][0]
        low, high = (x.reshape(channels, -1) for x in (self.features.low, self.features.high))
        grids = [self._for_readers(0, Grid(low.min(axis=1), high.max(axis=1)), precisions)]
        ends = {end: getattr(grids[0], end).repeat(low.shape[1]) for end in ("low", "high")}
        features = replace(self.features, **ends, width=grids[0].width)
        levels = as_levels(features.codes(self.rows), features.width)
        buffers = [levels.reshape(-1, *self.shapes[0])]
        stages = []
        for k, op in enumerate(self.ops, 1):
            sums, table, grid = self._grids(k, op, precisions)
            stage = self._stage(op, precisions[k - 1], grids, buffers, sums, table)
            stages.append(stage)
            grids.append(grid)
            buffers.append(stage(*(buffers[source] for source in op.sources)))
        return features, Stages(self.shapes[0], features.width, tuple(stages)), grids[-1]

    def _for_readers(self, buffer: int, span: Grid, precisions: Sequence[int]) -> Grid:
        """A grid over `span` that suits the stages which read `buffer`."""
        readers = [k for k, op in enumerate(self.ops) if buffer in op.sources]
        grid = replace(span, width=max((precisions[k] for k in readers), default=LEVEL_WIDTH))
        return grid.through_zero() if any(self.ops[k].pads_with_zero for k in readers) else grid

    def _grids(
        self, buffer: int, op: Operation, precisions: Sequence[int]
    ) -> tuple[Grid, Integers | None, Grid]:
        """The grid of a stage's sums, its table if it needs one, and the grid of its buffer."""
        sums, span = self._spans[buffer, 0], self._spans[buffer, 1]
        if op.function == RELU:
            # Saturating at code 0 is the ReLU. A unit that never fired here may yet fire a little.
            span = Grid(0 * span.low, np.maximum(span.high, (sums.high - sums.low) / 8))
        elif op.function or (self.classifier and op is self.ops[-1]):
            span = span.shared()
        grid = self._for_readers(buffer, span, precisions)
        if not op.function or op.function == RELU:
            return grid, None, grid
        width = min(max(_TABLE_WIDTHS[0], max(precisions) + 1), _TABLE_WIDTHS[1])
        return *_tabulate(op.function, replace(sums.shared(), width=width), grid), grid

    def _stage(
        self,
        op: Operation,
        precision: int,
        grids: Sequence[Grid],
        buffers: Sequence[Codes],
        sums: Grid,
        table: Integers | None,
    ) -> Stage:
        conv, top = op.conv, 2**precision - 1
        taps = prod(conv.window.size)

        def by_tap(channels: list[Floats]) -> Floats:
            return np.repeat(np.stack(channels, axis=1), taps).reshape(conv.groups, 1, -1)

        low = by_tap([grids[k].low for k in op.sources])
        high = by_tap([grids[k].high for k in op.sources])
        read = grids[op.sources[0]]
        pad = read.zero >> read.width - precision if op.pads_with_zero else 0
        levels = interleaved([buffers[k] for k in op.sources])
        floats = interleaved([self._floats[k] for k in op.sources])
        codes, inputs = self._samples(op, (levels >> LEVEL_WIDTH - precision, floats), pad)

        # `count` is what a one in a product's stream is worth: a level, times a power of two.
        weights = conv.weights.reshape(conv.groups, -1, low.shape[2])
        reach = weights * (high - low)
        finest = np.abs(reach).max(axis=2).ravel() / (top + _OVERSHOOT)
        # Noise far below a code of the result is not worth the wider sums that it takes.
        finest = np.maximum(finest, sums.resolution / (8 * np.sqrt(reach.shape[2])))
        level = sums.resolution / 2 ** (LEVEL_WIDTH - sums.width)
        level = np.where(level > 0, level, np.inf)
        gains = np.ceil(np.log2(np.clip(finest / level, 2.0**-MAX_GAIN, 2.0**MAX_GAIN)))
        # A channel that never varies must not widen the shifter.
        gains[np.isinf(level)] = gains.max()
        count = (level * 2.0**gains).reshape(conv.groups, -1, 1)
        wanted = weights @ (np.clip(inputs, low.mT, high.mT) - low.mT) / count
        sweeps = 0 if is_average(conv.weights, conv.groups) else _SWEEPS
        whole, left = round_weights(
            reach / count, codes.astype(np.int16), wanted, precision, sweeps
        )
        offsets = conv.biases + (weights * low).sum(axis=2).ravel() - sums.low + sums.resolution / 2
        # Half a count more makes rounding the bias down right on average.
        biases = np.floor(left.ravel() + offsets / count.ravel() + 0.5)
        # Past these, a channel saturates whatever its inputs.
        most = np.abs(whole).sum(axis=2).ravel() + 1
        biases = np.clip(biases, -most, most + np.ceil(2.0 ** (LEVEL_WIDTH - gains)))
        return Stage(
            sources=op.sources,
            precision=precision,
            weights=whole.reshape(conv.weights.shape),
            biases=biases.astype(np.int64),
            shifts=gains.astype(np.int64),
            groups=conv.groups,
            window=conv.window,
            pad=pad,
            table=table,
            pool=op.pool,
        )

    def _samples(
        self, op: Operation, batches: Sequence[NDArray[Any]], pad: int
    ) -> Iterator[Floats]:
        """What the taps see of each of `batches` at the same places, as [group, tap, sample]."""
        window = op.conv.window
        places = (*window.places(*batches[0].shape[2:]), len(batches[0]))
        most = max(256, min(_SAMPLES, _VALUES // (batches[0].shape[1] * prod(window.size))))
        chosen = np.random.default_rng(0).choice(prod(places), min(most, prod(places)), False)
        down, across, row = np.unravel_index(chosen, places)
        for batch, fill in zip(batches, (pad, op.pad_value), strict=True):
            seen = [tap[:, down, across, row] for tap in window.taps(batch, fill)]
            yield np.stack(seen, axis=1).reshape(op.conv.groups, -1, len(chosen))


def _tabulate(function: Function, sums: Grid, made: Grid) -> tuple[Grid, Integers]:
    """`function` from codes of `sums` to levels of `made`, without the ends where it is flat."""

    def codes(points: Floats) -> Integers:
        places = np.nan_to_num((function(points) - made.low[0]) / (made.resolution[0] or 1))
        return np.clip(np.rint(places), 0, 2**made.width - 1).astype(np.int64)

    points = np.linspace(sums.low[0], sums.high[0], 1 << 16)
    changes = np.flatnonzero(np.diff(codes(points)))
    if len(changes):
        low, high = points[[changes[0], changes[-1] + 1]]
        room, ones = (high - low) / 2**made.width, np.ones_like(sums.low)
        low, high = max(low - room, points[0]), min(high + room, points[-1])
        sums = replace(sums, low=low * ones, high=high * ones)
    table = codes(np.linspace(sums.low[0], sums.high[0], 2**sums.width))
    return sums, table << LEVEL_WIDTH - made.width
