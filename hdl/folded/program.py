"""A whole network for one machine, and the memory image that holds it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from amaranth.lib.data import StructLayout
from numpy.typing import NDArray

from bitneuron.hdl.folded.array import SLICE_WIDTH
from bitneuron.hdl.folded.machine import (
    DEPTHWISE_BUFFER_DEPTH,
    LEVEL_WIDTH,
    WEIGHT_BUFFER_DEPTH,
    AccessPattern,
    LayerDescriptor,
    Loop,
    Machine,
)
from bitneuron.hdl.image import MemoryImage, Section, Style
from bitneuron.support.aliases import Integers

MAX_LOGIC_ROM_DEPTH = 64
"""A ROM of more rows than this goes in block RAM."""
DESCRIPTOR_WORD_WIDTH = 16
"""A descriptor that was loaded is read in words of this many bits."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Outline:
    """All of a program but its weights, biases, scales and tables: enough for area and time.

    The gateware of a loadable machine depends on nothing else.
    """

    machine: Machine
    layers: tuple[LayerDescriptor, ...]
    sum_width: int
    shift_range: range
    """A sum with its bias is shifted left by one of these to make a level. It may be negative."""
    weight_words: int
    """How many words of weights there are. A depthwise layer's come after all the others."""
    depthwise_words: int
    constants_rows: int
    table_shape: tuple[int, int]
    """How many activation tables there are, and the entries in each."""
    activation_depth: int
    features: int
    """How many activations are loaded before a run, at the last layer's `output_address`."""
    feature_width: int
    output_shape: tuple[int, int, int]
    """The channels, height and width of the last layer's result."""

    @cached_property
    def registers(self) -> dict[str, list[int]]:
        """The descriptors as the control logic takes them: a field's value in each layer."""
        rows = [self._registers_of(layer) for layer in self.layers]
        return {name: [int(row[name]) for row in rows] for name in rows[0]}

    def _registers_of(self, layer: LayerDescriptor) -> dict[str, int]:
        array = self.machine.array
        fields = {
            "is_last": layer is self.layers[-1],
            "last_fetch": layer.fetches - 1,
            "last_clock_but_one": self.machine.round_clocks(layer) - 2,
            "last_word": layer.words - 1,
            "last_lane": layer.lanes - 1,
            "depthwise": layer.depthwise,
            "weights_stay": layer.weights_stay,
            "input_height": layer.input_height * self.pads,
            "input_width": layer.input_width * self.pads,
            "pad_code": (layer.pad_level >> LEVEL_WIDTH - array.code_width) * self.pads,
            "has_table": layer.table is not None,
            "table": layer.table or 0,
            "output_address": layer.output_address,
            "flags_underflow": layer.flags_underflow,
            "flags_overflow": layer.flags_overflow,
        }
        for loop, count in zip(Loop, layer.trip_counts, strict=False):
            fields[f"{loop.name}_runs_once"] = count == 1
            fields[f"{loop.name}_last_but_one"] = max(count - 2, 0)
        return fields

    @cached_property
    def descriptor(self) -> StructLayout:
        """The fields of `registers`. Those that training changes are wide enough for any value."""
        widths = {name: max(values).bit_length() for name, values in self.registers.items()}
        widths |= {"flags_underflow": 1, "flags_overflow": 1}
        return StructLayout(widths | {"pad_code": self.machine.array.code_width * self.pads})

    @property
    def descriptor_words(self) -> int:
        """How many words a descriptor takes in a loadable image."""
        return ceil(self.descriptor.size / DESCRIPTOR_WORD_WIDTH)

    @cached_property
    def pads(self) -> bool:
        """Whether any layer reads outside its input."""
        return any(layer.pads for layer in self.layers)

    @cached_property
    def position_layout(self) -> StructLayout:
        """The x and the y of a fetch as one number, which one address generator makes.

        A coordinate below 0 wraps round to one that is beyond the size. An x that does so borrows
        from the y, which does no harm, since the fetch is outside anyway.
        """
        widths = {}
        for axis, size in (("x", "input_width"), ("y", "input_height")):
            patterns = [(getattr(layer, f"input_{axis}"), layer) for layer in self.layers]
            wrapped = max(self.registers[size]) - min(each.origin for each, _ in patterns)
            furthest = (each.last(layer.trip_counts) for each, layer in patterns)
            widths[axis] = max(wrapped, *furthest).bit_length()
        return StructLayout(widths)

    @cached_property
    def address_widths(self) -> dict[str, int]:
        """The bits of each address generator, by the name that `pattern` takes."""
        ranges = {
            "input_address": max(self.activation_depth, 2 * self.machine.array.banks),
            "weight_address": self.weight_words,
            "constants_address": self.constants_rows,
        }
        if self.pads:
            ranges["input_position"] = 2**self.position_layout.size
        if self.machine.weight_memory == "spram":
            _, deepest = self.buffer_slices[0]
            ranges |= {"weight_address": deepest, "spram_address": self.weight_slices}
        return {name: max((size - 1).bit_length(), 1) for name, size in ranges.items()}

    def pattern(self, name: str, layer: LayerDescriptor) -> AccessPattern:
        """What an address generator follows in `layer`."""
        if name == "input_position":
            return layer.input_y.beside(layer.input_x, self.position_layout["x"].width)
        return getattr(layer, name)

    @cached_property
    def buffer_slices(self) -> list[tuple[range, int]]:
        """The bits of a word that each memory of the weight buffer holds, and its depth."""
        array = self.machine.array
        staying = (layer for layer in self.layers if layer.weights_stay)
        is_deepened = any(
            layer.weight_address.last(layer.round_trip_counts) + layer.words > WEIGHT_BUFFER_DEPTH
            for layer in staying
        )
        slices = []
        for k, start in enumerate(range(0, array.word_width, SLICE_WIDTH)):
            is_deep = is_deepened and k < array.slices(depthwise=True)
            bits = range(start, min(start + SLICE_WIDTH, array.word_width))
            slices.append((bits, DEPTHWISE_BUFFER_DEPTH if is_deep else WEIGHT_BUFFER_DEPTH))
        return slices

    @property
    def weight_slices(self) -> int:
        """What the weights take of SPRAM."""
        array, full_words = self.machine.array, self.weight_words - self.depthwise_words
        narrow = self.depthwise_words * array.slices(depthwise=True)
        return full_words * array.slices(depthwise=False) + narrow

    @property
    def weight_columns(self) -> list[tuple[range, int]]:
        """The bits of a word that each memory of weights in block RAM holds, and its depth."""
        array, full_words = self.machine.array, self.weight_words - self.depthwise_words
        split = min(array.slices(depthwise=True) * SLICE_WIDTH, array.word_width)
        split *= bool(self.depthwise_words)
        columns = [(range(split), self.weight_words), (range(split, array.word_width), full_words)]
        return [(bits, depth) for bits, depth in columns if bits and depth]

    @property
    def constants(self) -> StructLayout:
        """What is stored for each lane of each tile. The shifter only goes right."""
        shift_width = (len(self.shift_range) - 1).bit_length()
        return StructLayout(
            {"bias": self.sum_width, "used": 1, "quarters": 2, "right_shift": shift_width}
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Program:
    """An outline, and the numbers that training decides."""

    outline: Outline
    weights: NDArray[np.bool_]
    """By [word, bit]."""
    biases: Integers
    """By the row of constants. A sum and its bias add up modulo 2^`sum_width`."""
    quarters: Integers
    shifts: Integers
    lane_used: NDArray[np.bool_]
    tables: Integers
    """Levels, by [table, top bits of a level]."""

    def image(self) -> MemoryImage:
        """The contents of every memory but the activations'."""
        sections = [*self._descriptors(), *self._increments(), *self._weights(), *self._constants()]
        return MemoryImage(sections, loadable=self.outline.machine.is_loadable)

    def _descriptors(self) -> Iterator[Section]:
        outline = self.outline
        if not outline.machine.is_loadable:
            # With a ROM for each field, one that never changes is a constant.
            for name, field in outline.descriptor:
                if field.width:
                    yield self._section(name, field.width, outline.registers[name], in_logic=True)
            return
        words = []
        rows_per_layer = 1 << (outline.descriptor_words - 1).bit_length()
        for k in range(len(outline.layers)):
            packed = sum(outline.registers[name][k] << at.offset for name, at in outline.descriptor)
            words += [packed >> DESCRIPTOR_WORD_WIDTH * row for row in range(rows_per_layer)]
        yield self._section("descriptors", DESCRIPTOR_WORD_WIDTH, words)

    def _increments(self) -> Iterator[Section]:
        """For each address generator and layer, an increment for each loop, and the origin."""
        for name, width in self.outline.address_widths.items():
            rows = []
            for layer in self.outline.layers:
                pattern = self.outline.pattern(name, layer)
                if name.startswith("input"):
                    rows += pattern.increments(layer.trip_counts)
                else:
                    # Whichever inner loop a round ends in, it is followed by the sum's next round.
                    increments = pattern.increments(layer.round_trip_counts)[Loop.KERNEL_Y :]
                    rows += [increments[0]] * Loop.KERNEL_Y + increments
                rows += [pattern.origin] * Loop.LAYER
            yield self._section(f"{name}_increments", width, rows, in_logic=True)

    def _weights(self) -> Iterator[Section]:
        outline, array = self.outline, self.outline.machine.array
        if outline.machine.weight_memory != "spram":
            for k, (bits, depth) in enumerate(outline.weight_columns):
                words = _numbers(self.weights[:depth, bits.start : bits.stop])
                yield Section(f"weights{k}", len(bits), depth, words, "block")
            return
        padded = np.pad(self.weights, [(0, 0), (0, -array.word_width % SLICE_WIDTH)])
        full, narrow = np.split(padded, [outline.weight_words - outline.depthwise_words])
        narrow = narrow[:, : array.slices(depthwise=True) * SLICE_WIDTH]
        slices = _numbers(np.concatenate([full.ravel(), narrow.ravel()]).reshape(-1, SLICE_WIDTH))
        yield Section("weights", SLICE_WIDTH, len(slices), slices, "spram")

    def _constants(self) -> Iterator[Section]:
        outline, layout = self.outline, self.outline.constants
        fields = {
            "bias": self.biases % 2**outline.sum_width,
            "used": self.lane_used.astype(np.int64),
            "quarters": self.quarters,
            "right_shift": outline.shift_range[-1] - self.shifts,
        }
        words = sum(values << layout[name].offset for name, values in fields.items())
        yield self._section("constants", layout.size, np.ravel(words).tolist())
        if self.tables.size:
            width = outline.machine.array.code_width
            yield self._section(
                "tables", width, (self.tables.ravel() >> LEVEL_WIDTH - width).tolist()
            )

    def _section(
        self, name: str, width: int, words: Sequence[int], *, in_logic: bool = False
    ) -> Section:
        """`words` modulo 2^`width`. A ROM goes in LUTs if they are few, or if it is `in_logic`."""
        is_small = in_logic or len(words) <= MAX_LOGIC_ROM_DEPTH
        style: Style = "logic" if is_small and not self.outline.machine.is_loadable else "block"
        return Section(name, width, len(words), [word % 2**width for word in words], style)


def _numbers(bits: NDArray[np.bool_]) -> list[int]:
    """Each row of `bits` as a number, with its first bit lowest."""
    packed = np.packbits(bits, axis=1, bitorder="little")
    return [int.from_bytes(row.tobytes(), "little") for row in packed]
