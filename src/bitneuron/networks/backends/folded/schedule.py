"""Maps a quantised network onto one size of array: tiling, loop nests, and the ROMs' contents.

Each layer is cut into tiles of outputs that fill the lanes. All lanes read the same inputs, so a
tile reads every input that any of its outputs needs, with weights of 0 where an output does not.
The loops over a tile's inputs, the pool, the tiles and the output positions then become a
`LayerDescriptor`, in which every address is an affine function of the loop indices.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod

import numpy as np
from numpy.typing import NDArray

from bitneuron.hdl.folded.engine import run_clocks
from bitneuron.hdl.folded.program import (
    LEVEL_WIDTH,
    AccessPattern,
    ArraySize,
    LayerDescriptor,
    Loop,
    Program,
)
from bitneuron.hdl.folded.stream_array import NEGATION_OFFSET
from bitneuron.networks.backends.folded.quantised import QuantisedLayer, QuantisedNetwork
from bitneuron.support.aliases import Integers


@dataclass(frozen=True)
class Tiling:
    """How one layer's outputs are shared among the lanes. A tile is one of these:

    - As many output channels as there are lanes, at one position.
    - Several whole groups of a grouped or depthwise convolution, at one position.
    - All the output channels, at `positions` neighbouring positions along a row.
    """

    layer: QuantisedLayer
    array: ArraySize
    positions: int = 1

    @cached_property
    def groups_per_tile(self) -> int:
        """0 if the layer is tiled as an ungrouped convolution, which reads every input channel."""
        layer, lanes = self.layer, self.array.lanes
        if layer.groups == 1:
            return 0
        if layer.is_average_pool:
            lanes = min(lanes, self.array.taps)
        outputs_per_group = len(layer.weights) // layer.groups
        return min(lanes // outputs_per_group, layer.groups)

    @property
    def lanes_used(self) -> int:
        """By a full tile."""
        outputs_per_group = len(self.layer.weights) // self.layer.groups
        return self.groups_per_tile * outputs_per_group or self.array.lanes

    @property
    def tiles(self) -> int:
        """How many it takes to cover the output channels."""
        return ceil(len(self.layer.weights) * self.positions / self.lanes_used)

    @property
    def column_step(self) -> int:
        """The input columns between neighbouring output positions."""
        return self.layer.window.stride[1] * self.layer.pool.stride[1]

    @property
    def input_block(self) -> tuple[int, int, int]:
        """The rows, columns and channels that a tile reads. Two sources count as two rows."""
        layer, sources = self.layer, len(self.layer.sources)
        _, inputs_per_group, rows, columns = layer.weights.shape
        channels = (self.groups_per_tile or layer.groups) * inputs_per_group // sources
        if layer.is_average_pool:
            # With exactly one cell of the window in each round, all rounds have the same weights.
            channels = self.array.taps
        return rows * sources, columns + (self.positions - 1) * self.column_step, channels

    @property
    def stored_rounds(self) -> int:
        """How many rounds of a tile have weights of their own."""
        return 1 if self.layer.is_average_pool else self.array.rounds(prod(self.input_block))

    @property
    def words_per_round(self) -> int:
        """In the weight ROM: the signs, and each bit of the magnitudes."""
        return self.layer.precision + 1

    @property
    def words(self) -> int:
        """What the layer takes of the weight ROM."""
        return self.tiles * self.stored_rounds * self.words_per_round

    def by_lane(self, by_output: Integers) -> Integers:
        """An array along the outputs, as one by [tile, lane], with 0 for an idle lane."""
        other_axes = [(0, 0)] * (by_output.ndim - 1)
        missing = self.tiles * self.lanes_used - len(by_output)
        filled = np.pad(by_output, [(0, missing), *other_axes])
        tiles = filled.reshape(self.tiles, self.lanes_used, *by_output.shape[1:])
        return np.pad(tiles, [(0, 0), (0, self.array.lanes - self.lanes_used), *other_axes])

    def channel_constants(self, by_channel: Integers) -> Integers:
        """A number for each output channel, by [tile, lane]."""
        return self.by_lane(np.tile(by_channel, self.positions))

    def weights(self) -> Integers:
        """The weights by [tile, lane, input], with the inputs in the order of the loops."""
        layer, sources = self.layer, len(self.layer.sources)
        outputs, inputs_per_group, rows, columns = layer.weights.shape
        channels = inputs_per_group // sources
        kernels = layer.weights.reshape(outputs, channels, sources * rows, columns)
        kernels = kernels.transpose(0, 2, 3, 1)
        # Each output's kernel goes at its own offset within the tile's input block.
        blocks = np.zeros((self.positions, outputs, *self.input_block), np.int64)
        for group, members in enumerate(np.split(np.arange(outputs), layer.groups)):
            first_channel = group % (self.groups_per_tile or layer.groups) * channels
            for position in range(self.positions):
                from_offset = blocks[position, :, :, position * self.column_step :, first_channel:]
                from_offset[members, :, :columns, :channels] = kernels[members]
        return self.by_lane(blocks.reshape(self.positions * outputs, -1))


class Schedule:
    """`network` on `array`. It is quick to make, and leaves the ROMs' contents to `program`."""

    def __init__(self, network: QuantisedNetwork, array: ArraySize) -> None:
        self.network, self.array = network, array
        self.tilings: list[Tiling] = []
        self.descriptors: list[LayerDescriptor] = []
        self.words = self.tiles = 0
        for k in range(len(network.layers)):
            options = {tiling: self._describe(k, tiling) for tiling in self._possible_tilings(k)}
            fastest = min(options, key=lambda tiling: options[tiling].clocks(array))
            self.tilings.append(fastest)
            self.descriptors.append(options[fastest])
            self.words += fastest.words
            self.tiles += fastest.tiles
        self.clocks = run_clocks(array, self.descriptors)

    def _possible_tilings(self, k: int) -> Iterator[Tiling]:
        """A plain convolution with few channels may fill the lanes with several positions."""
        layer, (channels, _, width) = self.network.layers[k], self.network.shapes[k + 1]
        yield Tiling(layer, self.array)
        if layer.groups == 1 and layer.window.dilation[1] == 1 and not layer.is_average_pool:
            for positions in range(2, self.array.lanes // channels + 1):
                if width % positions == 0:
                    yield Tiling(layer, self.array, positions)

    def _describe(self, k: int, tiling: Tiling) -> LayerDescriptor:
        """The descriptor of layer k, whose ROM contents follow those of the layers before it."""
        network, layer = self.network, tiling.layer
        window, pool = layer.window, layer.pool
        channels, height, width = network.shapes[layer.sources[0]]
        _, output_height, output_width = network.shapes[k + 1]
        block_rows, block_columns, block_channels = tiling.input_block
        trip_counts = _by_loop(
            CHANNEL=block_channels,
            KERNEL_X=block_columns,
            KERNEL_Y=block_rows,
            POOL_X=pool.size[1],
            POOL_Y=pool.size[0],
            TILE=tiling.tiles,
            X=output_width // tiling.positions,
            Y=output_height,
        )

        # How far each loop moves along the input's rows, columns and channels.
        y_strides = _by_loop(
            KERNEL_Y=window.dilation[0] if len(layer.sources) == 1 else 0,
            POOL_Y=pool.dilation[0] * window.stride[0],
            Y=pool.stride[0] * window.stride[0],
        )
        x_strides = _by_loop(
            KERNEL_X=window.dilation[1],
            POOL_X=pool.dilation[1] * window.stride[1],
            X=tiling.positions * tiling.column_step,
        )
        channel_strides = _by_loop(
            CHANNEL=1, TILE=tiling.groups_per_tile * channels // layer.groups
        )
        y = AccessPattern(-window.padding[0], y_strides)
        x = AccessPattern(-window.padding[1], x_strides)

        # The addresses between rows, columns and channels. Only the features are channel-first.
        is_features = layer.sources[0] == 0
        pitches = (width, 1, height * width) if is_features else (width * channels, channels, 1)
        first, second = network.addresses[layer.sources[0]], network.addresses[layer.sources[-1]]
        origin = first + pitches[0] * y.origin + pitches[1] * x.origin
        strides = np.dot(pitches, [y_strides, x_strides, channel_strides])
        strides[Loop.KERNEL_Y] += second - first

        # The weights and the biases step once a round, so one loop stands for the inner three.
        weight_strides = _by_loop(
            KERNEL_Y=0 if layer.is_average_pool else tiling.words_per_round,
            TILE=tiling.stored_rounds * tiling.words_per_round,
        )[Loop.KERNEL_Y :]
        earlier_tables = sum(each.table is not None for each in network.layers[:k])
        return LayerDescriptor(
            trip_counts=trip_counts,
            precision=layer.precision,
            input_address=AccessPattern(origin, tuple(strides.tolist())),
            input_y=y,
            input_x=x,
            input_height=height,
            input_width=width,
            pad_level=layer.pad << (LEVEL_WIDTH - layer.precision),
            weight_address=AccessPattern(self.words, weight_strides),
            tile=AccessPattern(self.tiles, _by_loop(TILE=1)[Loop.KERNEL_Y :]),
            table=None if layer.table is None else earlier_tables,
            output_address=network.addresses[k + 1],
            outputs=prod(network.shapes[k + 1]),
            flags_underflow=layer.flags_underflow,
            flags_overflow=layer.flags_overflow,
        )

    def program(self) -> Program:
        """All that the rig needs."""
        network = self.network
        words, biases, shifts, lane_used = [], [], [], []
        for tiling in self.tilings:
            layer, weights = tiling.layer, tiling.weights()
            words.append(_bit_planes(weights, tiling))
            # A negative weight adds an offset on each clock of its stream, which the bias removes.
            offset = NEGATION_OFFSET * 2 ** (layer.precision - 1) * (weights < 0).sum(axis=2)
            biases.append(tiling.channel_constants(layer.biases) - offset)
            is_used = tiling.channel_constants(np.ones_like(layer.shifts)) > 0
            lane_used.append(is_used)
            # An idle lane borrows a shift, so as not to widen the shifter.
            shifts.append(
                np.where(is_used, tiling.channel_constants(layer.shifts), layer.shifts[0])
            )
        # The machine makes the outputs channel-last, and the network gives them channel-first.
        output_order = np.arange(prod(network.shapes[-1])).reshape(-1, network.shapes[-1][0]).T
        return Program(
            array=self.array,
            layers=tuple(self.descriptors),
            weights=np.concatenate(words),
            biases=np.concatenate(biases) % 2**network.sum_width,
            shifts=np.concatenate(shifts),
            lane_used=np.concatenate(lane_used),
            sum_width=network.sum_width,
            tables=_of_one_length([x.table for x in network.layers if x.table is not None]),
            activation_depth=network.activation_depth,
            features=prod(network.shapes[0]),
            feature_width=network.feature_width,
            output_order=tuple(output_order.ravel().tolist()),
        )


_LOOP_NAMES = tuple(loop.name for loop in Loop if loop != Loop.LAYER)


def _by_loop(**numbers: int) -> tuple[int, ...]:
    """A number for each `Loop` of a layer, given by its name. The others are 0."""
    return tuple(numbers.get(name, 0) for name in _LOOP_NAMES)


def _bit_planes(weights: Integers, tiling: Tiling) -> NDArray[np.bool_]:
    """`weights[tile, lane, input]` as the words of the weight ROM, by [word, lane, tap]."""
    taps, lanes = tiling.array.taps, tiling.array.lanes
    padded = np.pad(weights, [(0, 0), (0, 0), (0, -weights.shape[2] % taps)])
    rounds = padded.reshape(tiling.tiles, lanes, -1, taps)[:, :, : tiling.stored_rounds]
    bits = reversed(range(tiling.layer.precision))
    planes = np.stack([rounds < 0, *((np.abs(rounds) >> bit) & 1 == 1 for bit in bits)])
    # From [plane, tile, lane, round, tap] to [tile, round, plane, lane, tap].
    return planes.transpose(1, 3, 0, 2, 4).reshape(-1, lanes, taps)


def _of_one_length(tables: Sequence[Integers]) -> Integers:
    """`tables` as rows of one array, with the entries of the shorter ones repeated."""
    longest = max(map(len, tables), default=1)
    rows = [np.repeat(table, longest // len(table)) for table in tables]
    return np.array(rows, np.int64).reshape(-1, longest)
