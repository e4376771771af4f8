"""What the folded machine runs: a descriptor for each layer, and the contents of its ROMs."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import ceil, prod

import numpy as np
from amaranth import Const, Module, Shape, Signal, Value
from amaranth.lib.memory import Memory
from amaranth.utils import bits_for
from numpy.typing import NDArray

LEVEL_WIDTH = 14
"""The bits of an output, and the most that an activation or a weight's magnitude may have."""
MIN_PRECISION = 5
"""A round must outlast the array's pipeline, and this makes it 17 clocks long."""
MAX_LOGIC_ROM_DEPTH = 64
"""A ROM of more rows than this goes in block RAM."""
SATURATION_MARGIN = 2**LEVEL_WIDTH // 64
"""A sum counts as saturated only this far outside the levels. Rounding noise may take it nearer."""


class Loop(IntEnum):
    """The loops of every layer, from the innermost. The first three make one sum.

    A tile is the set of outputs that the lanes compute together. `LAYER` stands for the step to the
    next layer, when all the loops have ended.
    """

    CHANNEL = 0
    KERNEL_X = 1
    KERNEL_Y = 2
    POOL_X = 3
    POOL_Y = 4
    TILE = 5
    X = 6
    Y = 7
    LAYER = 8


@dataclass(frozen=True)
class ArraySize:
    """`taps` inputs, each multiplied for `lanes` outputs at once."""

    taps: int
    lanes: int

    @property
    def multipliers(self) -> int:
        """One for each tap in each lane."""
        return self.taps * self.lanes

    def rounds(self, products: int) -> int:
        """How many rounds a sum of so many `products` takes."""
        return ceil(products / self.taps)

    def round_clocks(self, products: int, precision: int) -> int:
        """The clocks of one round: those of the slowest of three jobs that overlap."""
        multiplying = 1 + 2 ** (precision - 1)  # The signs, and then two stream bits a clock.
        fetching = self.taps
        requantising = ceil(self.lanes / self.rounds(products))
        return max(multiplying, fetching, requantising)


DEFAULT_ARRAY = ArraySize(16, 16)


@dataclass(frozen=True)
class AccessPattern:
    """An affine function of the loop indices: `origin`, plus each index times its stride."""

    origin: int
    strides: tuple[int, ...]

    def last(self, trip_counts: Sequence[int]) -> int:
        """Its value in the last iteration of loops that run `trip_counts` times."""
        return self.origin + int(np.dot(self.strides, np.subtract(trip_counts, 1)))

    def increments(self, trip_counts: Sequence[int], next_origin: int) -> list[int]:
        """What it gains when each loop advances and the inner ones restart.

        One more entry follows, for the step from its last value to `next_origin`.
        """
        increments, inner_travel = [], 0
        for stride, count in zip(self.strides, trip_counts, strict=True):
            increments.append(stride - inner_travel if count > 1 else 0)
            inner_travel += stride * (count - 1)
        return [*increments, next_origin - self.last(trip_counts)]


@dataclass(frozen=True)
class LayerDescriptor:
    """How the machine runs one layer."""

    trip_counts: tuple[int, ...]
    """How often each `Loop` runs."""
    precision: int
    input_address: AccessPattern
    """The activation that each iteration reads."""
    input_y: AccessPattern
    input_x: AccessPattern
    input_height: int
    input_width: int
    pad_level: int
    """Is read in place of an activation whose y or x lies outside the height or width."""
    weight_address: AccessPattern
    """The first word of each round's weights. Its loops are those of `round_trip_counts`."""
    tile: AccessPattern
    """The row of biases and shifts for each sum, with the same loops."""
    table: int | None
    """Which activation table its levels go through, if any."""
    output_address: int
    """Where its `outputs` activations are written, one after another."""
    outputs: int
    flags_underflow: bool
    """Whether clipping a sum at the lowest level is an error. For a ReLU it is not."""
    flags_overflow: bool
    """The same at the highest level. It is no error where the activation function is flat."""

    @property
    def products(self) -> int:
        """The products in one sum."""
        return prod(self.trip_counts[: Loop.POOL_X])

    @property
    def pads(self) -> bool:
        """Whether it ever reads outside its input."""
        axes = (self.input_y, self.input_height), (self.input_x, self.input_width)
        return any(axis.origin < 0 or axis.last(self.trip_counts) >= size for axis, size in axes)

    @property
    def pools(self) -> bool:
        """Whether it takes the maximum of several sums."""
        return prod(self.trip_counts[Loop.POOL_X : Loop.TILE]) > 1

    def round_trip_counts(self, array: ArraySize) -> tuple[int, ...]:
        """`trip_counts`, with one loop over rounds in place of the three that make a sum."""
        return (array.rounds(self.products), *self.trip_counts[Loop.POOL_X :])

    def clocks(self, array: ArraySize) -> int:
        """The clocks in which the array works on it."""
        rounds = prod(self.round_trip_counts(array))
        return rounds * array.round_clocks(self.products, self.precision)


@dataclass(frozen=True, eq=False)
class Program:
    """A whole network, for one size of array."""

    array: ArraySize
    layers: tuple[LayerDescriptor, ...]
    weights: NDArray[np.bool_]
    """Bit planes, by [word, lane, tap]. A round has a word of signs, and then a word for each bit
    of the magnitudes, from the highest."""
    biases: NDArray[np.int64]
    """By [tile, lane]. A sum and its bias add up modulo 2^`sum_width` to a signed number."""
    shifts: NDArray[np.int64]
    """By [tile, lane]: how far left that number is shifted to make a level. It may be negative."""
    lane_used: NDArray[np.bool_]
    """By [tile, lane]."""
    sum_width: int
    tables: NDArray[np.int64]
    """Levels, by [table, top bits of a level]."""
    activation_depth: int
    """The words of the activation RAM."""
    features: int
    """How many activations are loaded before a run, from address 0, as codes of `feature_width`."""
    feature_width: int
    output_order: tuple[int, ...]
    """Entry k says how many of the network's outputs are made before its output k."""

    @property
    def code_width(self) -> int:
        """The bits of an activation in RAM: the highest precision."""
        return max(layer.precision for layer in self.layers)


def rom(m: Module, name: str, rows: Sequence[int], index: Value, *, style: str = "") -> Value:
    """`rows[index]`, a clock later, from a ROM in "logic" or "block" RAM, as suits its size."""
    if len(set(rows)) == 1:
        return Const(rows[0])
    signed = min(rows) < 0
    shape = Shape(max(bits_for(end, signed) for end in (min(rows), max(rows))), signed)
    style = style or ("block" if len(rows) > MAX_LOGIC_ROM_DEPTH else "logic")
    m.submodules[name] = memory = Memory(
        shape=shape, depth=len(rows), init=rows, attrs={"ram_style": style}
    )
    port = memory.read_port()
    m.d.comb += port.addr.eq(index)
    return port.data


def delayed(m: Module, name: str, value: Value, clocks: int = 1, *, reset: bool = True) -> Value:
    """`value` as it was `clocks` ago. Data, unlike control, needs no `reset`."""
    for k in range(1, clocks + 1):
        register = Signal(value.shape(), name=f"{name}_{k}", reset_less=not reset)
        m.d.sync += register.eq(value)
        value = register
    return value
