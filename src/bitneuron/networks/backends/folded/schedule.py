"""Maps a quantised network onto one machine: loop nests, addresses, and the memories' contents.

Each layer takes the fastest of its tilings. The loops over a tile's inputs, the pool, the tiles and
the output positions then become a `LayerDescriptor`, in which every address is an affine function
of the loop indices.
"""

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np

from bitneuron.hdl.folded.machine import (
    DEPTHWISE_BUFFER_DEPTH,
    LEVEL_WIDTH,
    WEIGHT_BUFFER_DEPTH,
    AccessPattern,
    LayerDescriptor,
    Loop,
    Machine,
)
from bitneuron.hdl.folded.program import Outline, Program
from bitneuron.networks.backends.folded.quantised import QuantisedNetwork, layout_matters
from bitneuron.networks.backends.folded.tiling import Tiling, possible_tilings
from bitneuron.support.aliases import Integers


class Schedule:
    """`network` on `machine`. It is quick to make, and leaves the weights to `program`."""

    def __init__(self, network: QuantisedNetwork, machine: Machine) -> None:
        self.network, self.machine = network, machine
        self.tilings: dict[int, Tiling] = {}
        """By the layer's index, in the order of their weights and constants in memory."""
        self._descriptors: dict[int, LayerDescriptor] = {}
        self._words = self._slices = self._constants = 0
        for k in sorted(range(len(network.layers)), key=lambda k: network.layers[k].is_depthwise):
            layer, width = network.layers[k], network.shapes[k + 1][2]
            tilings = possible_tilings(
                layer, machine.array, output_width=width, is_aligned=self._is_aligned(k)
            )
            options = ((tiling, self._describe(k, tiling)) for tiling in tilings)
            tiling, descriptor = min(options, key=lambda option: machine.layer_clocks(option[1]))
            self.tilings[k], self._descriptors[k] = tiling, descriptor
            self._words += tiling.words
            self._slices += tiling.words * machine.array.slices(depthwise=layer.is_depthwise)
            self._constants += tiling.tiles * tiling.lanes

    def _is_aligned(self, k: int) -> bool:
        """Whether every position of layer k's input starts in bank 0, and has its channels last."""
        network, banks, sources = (
            self.network,
            self.machine.array.banks,
            self.network.layers[k].sources,
        )
        shape = network.shapes[sources[0]]
        if banks > 1 and sources[0] == 0 and layout_matters(shape):
            return False
        return all(x % banks == 0 for x in (shape[0], *(network.addresses[s] for s in sources)))

    def _describe(self, k: int, tiling: Tiling) -> LayerDescriptor:
        """The descriptor of layer k, whose weights follow those that are already placed."""
        network, layer = self.network, tiling.layer
        window, pool = layer.window, layer.pool
        channels, height, width = network.shapes[layer.sources[0]]
        _, output_height, output_width = network.shapes[k + 1]
        trip_counts = (
            *reversed(tiling.input_block),
            *reversed(pool.size),
            tiling.tiles,
            output_width // tiling.positions,
            output_height,
        )

        # How far each loop moves along the input's rows, columns and channels.
        y = AccessPattern.of(
            -window.padding[0],
            KERNEL_Y=window.dilation[0] if len(layer.sources) == 1 else 0,
            POOL_Y=pool.dilation[0] * window.stride[0],
            Y=pool.stride[0] * window.stride[0],
        )
        x = AccessPattern.of(
            -window.padding[1],
            KERNEL_X=window.dilation[1],
            POOL_X=pool.dilation[1] * window.stride[1],
            X=tiling.positions * tiling.column_step,
        )
        channel = AccessPattern.of(
            0, CHANNEL=1, TILE=tiling.groups_per_tile * channels // layer.groups
        )

        # The addresses between rows, columns and channels. Only the features are channel-first.
        is_features = layer.sources[0] == 0
        pitches = (width, 1, height * width) if is_features else (width * channels, channels, 1)
        first, second = network.addresses[layer.sources[0]], network.addresses[layer.sources[-1]]
        origin = first + pitches[0] * y.origin + pitches[1] * x.origin
        strides = np.dot(pitches, [y.strides, x.strides, channel.strides])
        strides[Loop.KERNEL_Y] += second - first

        def weights_from(start: int, per_round: int) -> AccessPattern:
            between_rounds = 0 if layer.is_average_pool else per_round
            between_tiles = tiling.stored_rounds * per_round
            return AccessPattern.of(start, KERNEL_Y=between_rounds, TILE=between_tiles)

        is_copied = self.machine.weight_memory == "spram"
        buffer_depth = DEPTHWISE_BUFFER_DEPTH if layer.is_depthwise else WEIGHT_BUFFER_DEPTH
        slices = tiling.words_per_round * self.machine.array.slices(depthwise=layer.is_depthwise)
        earlier_tables = sum(each.table is not None for each in network.layers[:k])
        return LayerDescriptor(
            trip_counts=trip_counts,
            precision=layer.precision,
            fetches=tiling.fetches,
            words=tiling.words_per_round,
            lanes=tiling.lanes,
            depthwise=layer.is_depthwise,
            input_address=AccessPattern(origin, tuple(strides.tolist())),
            input_y=y,
            input_x=x,
            input_height=height,
            input_width=width,
            pad_level=layer.pad << (LEVEL_WIDTH - layer.precision),
            weight_address=weights_from(0 if is_copied else self._words, tiling.words_per_round),
            spram_address=weights_from(self._slices, slices),
            weights_stay=is_copied and tiling.words <= buffer_depth,
            constants_address=AccessPattern.of(self._constants, TILE=tiling.lanes),
            table=None if layer.table is None else earlier_tables,
            output_address=network.addresses[k + 1],
            flags_underflow=layer.flags_underflow,
            flags_overflow=layer.flags_overflow,
        )

    @cached_property
    def outline(self) -> Outline:
        """What area and time depend on. A loadable machine leaves room for other weights."""
        network = self.network
        numbers = network.generous_range if self.machine.is_loadable else network.needed_range
        tables = [len(layer.table) for layer in network.layers if layer.table is not None]
        return Outline(
            machine=self.machine,
            layers=tuple(self._descriptors[k] for k in range(len(network.layers))),
            sum_width=numbers.sum_width,
            shift_range=range(numbers.lowest_shift, numbers.highest_shift + 1),
            weight_words=self._words,
            depthwise_words=sum(x.words for x in self.tilings.values() if x.layer.is_depthwise),
            constants_rows=self._constants,
            table_shape=(len(tables), max(tables, default=1)),
            activation_depth=network.activation_depth,
            features=prod(network.shapes[0]),
            feature_width=network.feature_width,
            output_shape=network.shapes[-1],
        )

    def program(self) -> Program:
        """All that the rig needs."""
        array = self.machine.array
        words, biases, quarters, shifts, lane_used = [], [], [], [], []
        for tiling in self.tilings.values():
            layer, weights = tiling.layer, tiling.weights()
            rounds = array.words(weights, layer.precision)[:, : tiling.words_per_round]
            words.append(rounds.reshape(-1, array.word_width))
            offsets = array.offsets(weights, layer.precision)[:, : tiling.lanes]
            offsets = offsets.reshape(tiling.tiles, -1, tiling.lanes).sum(axis=1)
            repeats = tiling.rounds // tiling.stored_rounds
            biases.append(tiling.channel_constants(layer.biases) - offsets * repeats)
            quarters.append(tiling.channel_constants(layer.quarters))
            is_used = tiling.channel_constants(np.ones_like(layer.shifts)) > 0
            lane_used.append(is_used)
            # An idle lane borrows a shift that is within the range.
            shifts.append(
                np.where(is_used, tiling.channel_constants(layer.shifts), layer.shifts[0])
            )
        tables = [layer.table for layer in self.network.layers if layer.table is not None]
        return Program(
            outline=self.outline,
            weights=np.concatenate(words),
            biases=np.concatenate(biases, axis=None),
            quarters=np.concatenate(quarters, axis=None),
            shifts=np.concatenate(shifts, axis=None),
            lane_used=np.concatenate(lane_used, axis=None),
            tables=_of_length(self.outline.table_shape[1], tables),
        )


def _of_length(length: int, tables: Sequence[Integers]) -> Integers:
    """`tables` as rows of one array, with the entries of the shorter ones repeated."""
    rows = [np.repeat(table, length // len(table)) for table in tables]
    return np.array(rows, np.int64).reshape(-1, length)
