"""What the folded machine runs: a descriptor for each layer, and the contents of its ROMs."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import prod

import numpy as np
from amaranth import Const, Module, Shape, Signal, Value
from amaranth.lib.memory import Memory
from amaranth.utils import bits_for
from numpy.typing import NDArray

LEVEL_WIDTH = 14
"""The bits of an output, and the most that an activation or a weight's magnitude may have."""
MIN_PRECISION = 5
"""A round must outlast the array's pipeline, and this makes it 17 clocks long."""
LOGIC_DEPTH = 64
"""A table of more rows than this goes in block RAM."""


class Loop(IntEnum):
    """The loops of every layer, from the innermost. The first three make one sum."""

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
class Array:
    """`taps` inputs, each multiplied for `lanes` outputs at once."""

    taps: int
    lanes: int

    @property
    def multipliers(self) -> int:
        """One for each tap in each lane."""
        return self.taps * self.lanes

    def rounds(self, inputs: int) -> int:
        """How many rounds a sum of `inputs` products takes. A round fills the taps once."""
        return -(-inputs // self.taps)

    def period(self, inputs: int, precision: int) -> int:
        """The clocks of one round: enough to stream, to gather, and to drain.

        The signs take one, and a stream goes by at two bits a clock.
        """
        return max(1 + 2 ** (precision - 1), self.taps, -(-self.lanes // self.rounds(inputs)))

    def __str__(self) -> str:
        return f"{self.taps} by {self.lanes} stream multipliers"


USUAL_ARRAY = Array(16, 16)


@dataclass(frozen=True)
class Walk:
    """A number that is `origin`, plus each loop's index times its stride."""

    origin: int
    strides: tuple[int, ...]

    def ends(self, counts: Sequence[int]) -> list[int]:
        """Its value as each loop first ends, after the origin."""
        return np.cumsum([self.origin, *np.multiply(self.strides, np.subtract(counts, 1))]).tolist()

    def moves(self, counts: Sequence[int], following: int) -> list[int]:
        """What it gains as each loop goes on, and last, on its way to the `following` origin."""
        ends = self.ends(counts)
        inner = zip(self.strides, ends, counts, strict=False)
        moves = [(self.origin + stride - end) * (count > 1) for stride, end, count in inner]
        return [*moves, following - ends[-1]]


@dataclass(frozen=True)
class Descriptor:
    """One layer. `counts` says how often each `Loop` runs.

    Each turn of the nest reads the activation at `address`, or takes the level `pad` if `y` and
    `x` are not within `height` and `width`. `weights` finds a round's words, and `tile` a sum's
    constants: to them, the innermost loop counts rounds. What the layer makes goes through the
    table numbered `table`, if any, and its `outputs` are written in order from `target` on.
    """

    counts: tuple[int, ...]
    precision: int
    address: Walk
    y: Walk
    x: Walk
    height: int
    width: int
    pad: int
    weights: Walk
    tile: Walk
    table: int | None
    target: int
    outputs: int

    @property
    def inputs(self) -> int:
        """The products in one sum."""
        return prod(self.counts[: Loop.POOL_X])

    @property
    def pads(self) -> bool:
        """Whether it ever reaches outside its input."""
        sides = (self.y, self.height), (self.x, self.width)
        return any(walk.origin < 0 or walk.ends(self.counts)[-1] >= size for walk, size in sides)

    @property
    def pools(self) -> bool:
        """Whether it takes the maximum of several sums."""
        return prod(self.counts[Loop.POOL_X : Loop.TILE]) > 1

    def round_counts(self, array: Array) -> tuple[int, ...]:
        """`counts`, with one loop of rounds in place of the three that make a sum."""
        return (array.rounds(self.inputs), *self.counts[Loop.POOL_X :])

    def clocks(self, array: Array) -> int:
        """The clocks in which the array works on it."""
        return prod(self.round_counts(array)) * array.period(self.inputs, self.precision)


@dataclass(frozen=True, eq=False)
class Program:
    """A whole network, for one `array`.

    `weights[word, lane, tap]` are bits. A round has a word of signs, and then one for each bit of
    the magnitudes, from the highest. `biases`, `gains` and `used` are by [tile, lane]. A sum and
    its bias add up modulo 2^`sum_width` to a signed number. `tables[table, index]` are levels.
    The first `features` of the `depth` activations are loaded, as codes of `feature_width` bits.
    `order[k]` says how many of the outputs are made before output k.
    """

    array: Array
    layers: tuple[Descriptor, ...]
    weights: NDArray[np.bool_]
    biases: NDArray[np.int64]
    gains: NDArray[np.int64]
    used: NDArray[np.bool_]
    sum_width: int
    tables: NDArray[np.int64]
    depth: int
    features: int
    feature_width: int
    order: tuple[int, ...]

    @property
    def code_width(self) -> int:
        """The bits of an activation in RAM, which are the top ones of its level."""
        return max(layer.precision for layer in self.layers)


def look_up(m: Module, name: str, rows: Sequence[int], index: Value, *, style: str = "") -> Value:
    """`rows[index]`, a clock later, from a ROM in "logic" or "block" RAM, as suits its size."""
    if len(set(rows)) == 1:
        return Const(rows[0])
    signed = min(rows) < 0
    shape = Shape(max(bits_for(end, signed) for end in (min(rows), max(rows))), signed)
    style = style or ("block" if len(rows) > LOGIC_DEPTH else "logic")
    rom = Memory(shape=shape, depth=len(rows), init=rows, attrs={"ram_style": style})
    m.submodules[name], port = rom, rom.read_port()
    m.d.comb += port.addr.eq(index)
    return port.data


def delayed(m: Module, name: str, value: Value, clocks: int = 1, *, reset: bool = True) -> Value:
    """`value` as it was `clocks` ago. Data, unlike control, needs no `reset`."""
    for k in range(1, clocks + 1):
        earlier, value = value, Signal(value.shape(), name=f"{name}_{k}", reset_less=not reset)
        m.d.sync += value.eq(earlier)
    return value
