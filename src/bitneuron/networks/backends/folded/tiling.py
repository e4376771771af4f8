"""Cuts a layer into tiles: the sets of outputs that the lanes compute together."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod

import numpy as np

from bitneuron.hdl.folded.array import Array
from bitneuron.networks.backends.folded.quantised import QuantisedLayer
from bitneuron.support.aliases import Integers


@dataclass(frozen=True)
class Tiling:
    """How one layer's outputs are shared among the lanes. A tile is one of these:

    - As many output channels as there are lanes, at one position.
    - All the output channels, at `positions` neighbouring positions along a row.
    - Several whole groups of a grouped convolution, at one position.
    - A channel for each of the array's depthwise lanes, at one position.

    In the second and third, a lane has a weight of 0 for the inputs that only others need.
    `is_aligned` says that each fetch finds neighbouring channels in the banks of RAM, from bank 0.
    """

    layer: QuantisedLayer
    array: Array
    positions: int = 1
    is_aligned: bool = True

    @cached_property
    def groups_per_tile(self) -> int:
        """0 if the layer is tiled as an ungrouped convolution, which reads every input channel."""
        layer = self.layer
        if layer.is_depthwise:
            return self.array.depthwise_lanes if self.is_aligned else 1
        if layer.groups == 1:
            return 0
        return min(self.array.lanes // (len(layer.weights) // layer.groups), layer.groups)

    @cached_property
    def lanes(self) -> int:
        """How many a full tile uses."""
        outputs = len(self.layer.weights)
        whole_groups = self.groups_per_tile * outputs // self.layer.groups
        return whole_groups or min(self.array.lanes, outputs * self.positions)

    @property
    def tiles(self) -> int:
        """How many it takes to cover the output channels."""
        return ceil(len(self.layer.weights) * self.positions / self.lanes)

    @property
    def column_step(self) -> int:
        """The input columns between neighbouring output positions."""
        return self.layer.window.stride[1] * self.layer.pool.stride[1]

    @property
    def channels_per_fetch(self) -> int:
        """More than 1 if each lane takes its activations from its own bank."""
        return self.array.banks if self.layer.is_depthwise and self.is_aligned else 1

    @cached_property
    def input_block(self) -> tuple[int, int, int]:
        """A tile's fetches along rows, columns and channels. Two sources count as two rows."""
        layer, sources = self.layer, len(self.layer.sources)
        _, inputs_per_group, rows, columns = layer.weights.shape
        channels = (self.groups_per_tile or layer.groups) * inputs_per_group // sources
        columns += (self.positions - 1) * self.column_step
        return rows * sources, columns, channels // self.channels_per_fetch

    @cached_property
    def fetches(self) -> int:
        """In one round."""
        return self.array.fetches_per_round(prod(self.input_block))

    @property
    def rounds(self) -> int:
        """In one sum."""
        return ceil(prod(self.input_block) / self.fetches)

    @property
    def stored_rounds(self) -> int:
        """How many rounds of a tile have weights of their own. An average pool's are all alike."""
        return 1 if self.layer.is_average_pool else self.rounds

    @cached_property
    def words_per_round(self) -> int:
        """Of weights."""
        distinct = 1 if self.layer.is_average_pool else self.fetches
        return self.array.words_per_round(self.layer.precision, distinct)

    @property
    def words(self) -> int:
        """The whole layer's words of weights."""
        return self.tiles * self.stored_rounds * self.words_per_round

    def by_lane(self, by_output: Integers) -> Integers:
        """An array along the outputs, as one by [tile, lane], with 0 for an idle lane."""
        missing = self.tiles * self.lanes - len(by_output)
        filled = np.pad(by_output, [(0, missing)] + [(0, 0)] * (by_output.ndim - 1))
        return filled.reshape(self.tiles, self.lanes, *by_output.shape[1:])

    def channel_constants(self, by_channel: Integers) -> Integers:
        """A number for each output channel, by [tile, lane]."""
        return self.by_lane(np.tile(by_channel, self.positions))

    def weights(self) -> Integers:
        """The weights of the stored rounds, by [round of a tile, lane of the array, fetch]."""
        layer, sources = self.layer, len(self.layer.sources)
        outputs, inputs_per_group, rows, columns = layer.weights.shape
        channels = inputs_per_group // sources
        kernels = layer.weights.reshape(outputs, channels, sources * rows, columns)
        kernels = kernels.transpose(0, 2, 3, 1)
        # Each output's kernel goes at its own offset within the tile's input block.
        blocks = np.zeros((self.positions, outputs, *self.input_block), np.int64)
        for group, members in enumerate(np.split(np.arange(outputs), layer.groups)):
            place = group % (self.groups_per_tile or layer.groups) // self.channels_per_fetch
            for position in range(self.positions):
                from_offset = blocks[
                    position, :, :, position * self.column_step :, place * channels :
                ]
                from_offset[members, :, :columns, :channels] = kernels[members]
        tiles = self.by_lane(blocks.reshape(self.positions * outputs, -1))
        idle = [(0, 0), (0, self.array.lanes - self.lanes), (0, -tiles.shape[2] % self.fetches)]
        rounds = np.pad(tiles, idle).reshape(self.tiles, self.array.lanes, -1, self.fetches)
        stored = rounds[:, :, : self.stored_rounds].swapaxes(1, 2)
        return stored.reshape(-1, self.array.lanes, self.fetches)


def possible_tilings(
    layer: QuantisedLayer, array: Array, *, output_width: int, is_aligned: bool
) -> Iterator[Tiling]:
    """A plain convolution with few channels may fill the lanes with several positions."""
    yield Tiling(layer, array, is_aligned=is_aligned)
    if layer.groups == 1 and layer.window.dilation[1] == 1 and not layer.is_depthwise:
        for positions in range(2, array.lanes // len(layer.weights) + 1):
            if output_width % positions == 0:
                yield Tiling(layer, array, positions)
