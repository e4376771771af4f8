"""From stages to the program of one array: where buffers lie, and how layers are cut to fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from bitneuron.hdl.folded.engine import run_clocks
from bitneuron.hdl.folded.multipliers import INVERTED
from bitneuron.hdl.folded.program import LEVEL_WIDTH, Array, Descriptor, Program, Walk
from bitneuron.networks.backends.folded.stages import Stage, Stages
from bitneuron.support.aliases import Integers


@dataclass(frozen=True)
class Tiling:
    """A stage on an array. A tile is the outputs that the lanes make together.

    It has `groups` of the convolution's groups, or a part of a convolution that is taken as one
    group, or all the channels of `places` neighbouring places.
    """

    stage: Stage
    array: Array
    places: int = 1

    @cached_property
    def groups(self) -> int:
        """How many groups a tile has, or 0 if the convolution is taken as one."""
        stage, lanes = self.stage, self.array.lanes
        if stage.averages:
            lanes = min(lanes, self.array.taps)
        return min(lanes * stage.groups // len(stage.weights), stage.groups) * (stage.groups > 1)

    @property
    def outputs(self) -> int:
        """The lanes that a full tile uses."""
        return self.groups * len(self.stage.weights) // self.stage.groups or self.array.lanes

    @property
    def tiles(self) -> int:
        """How many there are."""
        return -(-len(self.stage.weights) * self.places // self.outputs)

    @property
    def apart(self) -> int:
        """The distance in the input between neighbouring places."""
        return self.stage.window.stride[1] * self.stage.pool.stride[1]

    @property
    def kernel(self) -> tuple[int, int, int]:
        """The rows, columns and channels that a tile reads. Each of two sources is a row."""
        stage, sources = self.stage, len(self.stage.sources)
        _, inputs, rows, columns = stage.weights.shape
        channels = (self.groups or stage.groups) * inputs // sources
        columns += (self.places - 1) * self.apart
        # With one cell of the window in each round, all of an average's rounds share their weights.
        return rows * sources, columns, self.array.taps if stage.averages else channels

    @property
    def rounds(self) -> int:
        """How many rounds of a tile have weights of their own."""
        return 1 if self.stage.averages else self.array.rounds(prod(self.kernel))

    @property
    def words(self) -> int:
        """The words of weights that it takes."""
        return self.tiles * self.rounds * (self.stage.precision + 1)

    def by_lane(self, channels: Integers) -> Integers:
        """An array along the output channels, as one by [tile, lane] with 0 for an idle lane."""
        rest = [(0, 0)] * (channels.ndim - 1)
        filled = np.pad(channels, [(0, self.tiles * self.outputs - len(channels)), *rest])
        tiles = filled.reshape(self.tiles, self.outputs, *channels.shape[1:])
        return np.pad(tiles, [(0, 0), (0, self.array.lanes - self.outputs), *rest])

    def weights(self) -> Integers:
        """The weights by [tile, lane, input], with the inputs in the order of the loops."""
        stage, sources = self.stage, len(self.stage.sources)
        outputs, inputs, rows, columns = stage.weights.shape
        own = stage.weights.reshape(outputs, -1, sources * rows, columns).transpose(0, 2, 3, 1)
        spread = np.zeros((self.places, outputs, *self.kernel), np.int64)
        for group, members in enumerate(np.split(np.arange(outputs), stage.groups)):
            first = group % (self.groups or stage.groups) * inputs // sources
            for place in range(self.places):
                seen = spread[place, :, :, place * self.apart :, first:]
                seen[members, :, :columns, : inputs // sources] = own[members]
        return self.by_lane(spread.reshape(self.places * outputs, -1))


class Schedule:
    """`network` on `array`. It is quick to make, and leaves the ROMs' contents to `program`."""

    def __init__(self, network: Stages, array: Array) -> None:
        self.network, self.array = network, array
        self.tilings: list[Tiling] = []
        self.layers: list[Descriptor] = []
        for k in range(len(network.stages)):
            options = {tiling: self._describe(k, tiling) for tiling in self._tilings(k)}
            best = min(options, key=lambda tiling: options[tiling].clocks(array))
            self.tilings.append(best)
            self.layers.append(options[best])
        self.clocks = run_clocks(array, self.layers)
        self.words = sum(tiling.words for tiling in self.tilings)
        self.tiles = sum(tiling.tiles for tiling in self.tilings)

    def _tilings(self, k: int) -> Iterator[Tiling]:
        """A stage with few channels may fill the lanes with several places."""
        stage, (channels, _, width) = self.network.stages[k], self.network.shapes[k + 1]
        plain = stage.groups == 1 == stage.window.dilation[1] and not stage.averages
        for places in range(1, max(1, plain * self.array.lanes // channels) + 1):
            if width % places == 0:
                yield Tiling(stage, self.array, places)

    def _describe(self, k: int, tiling: Tiling) -> Descriptor:
        network, stage = self.network, tiling.stage
        window, pool = stage.window, stage.pool
        channels, height, width = network.shapes[stage.sources[0]]
        _, down, across = network.shapes[k + 1]
        outer = tiling.tiles, across // tiling.places, down

        # How far each loop goes along the input's rows, columns and channels.
        (dy, dx), (sy, sx), two = window.dilation, window.stride, len(stage.sources) - 1
        (pdy, pdx), psy = pool.dilation, pool.stride[0]
        y = Walk(-window.padding[0], (0, 0, dy * (not two), 0, pdy * sy, 0, 0, psy * sy))
        x = Walk(-window.padding[1], (0, dx, 0, pdx * sx, 0, 0, tiling.places * tiling.apart, 0))
        channel = (1, 0, 0, 0, 0, tiling.groups * channels // stage.groups, 0, 0)
        first, last = (network.bases[source] for source in (stage.sources[0], stage.sources[-1]))
        # The features are stored channel by channel, and all else place by place.
        pitches = (
            (width * channels, channels, 1) if stage.sources[0] else (width, 1, height * width)
        )
        strides = np.dot(pitches, [y.strides, x.strides, channel])
        strides[2] += last - first
        origin = first + pitches[0] * y.origin + pitches[1] * x.origin

        planes = stage.precision + 1
        tables = sum(each.table is not None for each in network.stages[:k])
        return Descriptor(
            counts=(*tiling.kernel[::-1], *pool.size[::-1], *outer),
            precision=stage.precision,
            address=Walk(origin, tuple(strides.tolist())),
            y=y,
            x=x,
            height=height,
            width=width,
            pad=stage.pad << LEVEL_WIDTH - stage.precision,
            weights=Walk(
                sum(earlier.words for earlier in self.tilings),
                (planes * (not stage.averages), 0, 0, planes * tiling.rounds, 0, 0),
            ),
            tile=Walk(sum(earlier.tiles for earlier in self.tilings), (0, 0, 0, 1, 0, 0)),
            table=None if stage.table is None else tables,
            target=network.bases[k + 1],
            outputs=prod(network.shapes[k + 1]),
        )

    def program(self) -> Program:
        """All that the rig needs."""
        network, (taps, lanes) = self.network, (self.array.taps, self.array.lanes)
        words, biases, gains, used = [], [], [], []
        for tiling in self.tilings:
            stage, weights = tiling.stage, tiling.weights()
            bias, gain, wanted = (
                tiling.by_lane(np.tile(values, tiling.places))
                for values in (stage.biases, stage.shifts, np.ones_like(stage.shifts))
            )
            biases.append(bias - (weights < 0).sum(axis=2) * INVERTED * 2 ** (stage.precision - 1))
            gains.append(np.where(wanted, gain, stage.shifts[0]))
            used.append(wanted > 0)
            weights = np.pad(weights, [(0, 0), (0, 0), (0, -weights.shape[2] % taps)])
            rounds = weights.reshape(tiling.tiles, lanes, -1, taps)[:, :, : tiling.rounds]
            bits = [np.abs(rounds) >> bit & 1 > 0 for bit in reversed(range(stage.precision))]
            planes = np.stack([rounds < 0, *bits]).transpose(1, 3, 0, 2, 4)
            words.append(planes.reshape(-1, lanes, taps))
        channels, height, width = network.shapes[-1]
        order = np.arange(channels * height * width).reshape(-1, channels).T
        return Program(
            array=self.array,
            layers=tuple(self.layers),
            weights=np.concatenate(words),
            biases=np.concatenate(biases) % 2**network.sum_width,
            gains=np.concatenate(gains),
            used=np.concatenate(used),
            sum_width=network.sum_width,
            tables=_stacked([stage.table for stage in network.stages if stage.table is not None]),
            depth=network.depth,
            features=prod(network.shapes[0]),
            feature_width=network.feature_width,
            order=tuple(order.ravel().tolist()),
        )


def _stacked(tables: Sequence[Integers]) -> Integers:
    longest = max(map(len, tables), default=1)
    rows = [np.repeat(table, longest // len(table)) for table in tables]
    return np.array(rows, np.int64).reshape(-1, longest)
