"""What the compiler hands to the runtime: programs, and where each bit lies in memory.

A batch is the memory of the lanes that run together. Sliced, it is an array of slots, each a vector
with one bit of every lane. Of a vector's n 64-bit words, lane k has bit k // n of word k % n, so
that transposing the bits of 64 slots leaves the lanes' numbers in order.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitneuron.sim.runners.ports import Port
from bitneuron.support.aliases import Integers

IN_USE, ZERO, OPERANDS = range(3)
"""Fixed slots: the mask of lanes in use, all zeros, and the first of a memory port's operands."""
TILE = 8
"""How many clocks a stage runs before the next one does."""
LIMB = 62
"""A pin of more than 63 bits is passed as limbs of this many bits."""


class Op(IntEnum):
    """A row of a program is `op, d, a, b, c`. Below 256, `op` is a gate's truth table.

    A gate sets slot `d` from the slots `a`, `b` and `c`.
    `BLOCK` skips `d` rows unless some lane has a 1 in `a`, some in `b` and none in `c`.
    A port is described by the `Access` at byte `a` of the shared data, and reads into slot `d` on.
    """

    BLOCK = 256
    READ_SLICES = 257
    WRITE_SLICES = 258
    READ_WORDS = 259
    WRITE_WORDS = 260
    END = 261


PORTS = Op.READ_SLICES, Op.WRITE_SLICES, Op.READ_WORDS, Op.WRITE_WORDS


class Access(NamedTuple):
    """A port on `width` bits of each row, from `low` on. `first` is the byte of row 0 in lane 0.

    Its operands are the lanes that take part, the address and, if it writes, the data. Words with
    no `lane_bytes` are a ROM, which lies in the shared data.
    """

    first: int
    row_bytes: int
    lane_bytes: int
    low: int
    width: int
    address_width: int


class Field(NamedTuple):
    """A number of a pin, at byte `first` of a batch, and an array that it comes from or goes to."""

    first: int
    width: int
    sign: int
    array: int
    clock_bytes: int
    lane_bytes: int
    item_bytes: int


def limbs(port: Port) -> list[tuple[int, int, int]]:
    """The first wire, the width and the sign bit's weight, or 0, of each number of a port."""
    size, found = port.element_width, []
    for element in range(1 if port.length is None else port.length):
        for low in range(0, size, LIMB) if size > 63 else [0]:
            width = min(LIMB, size - low) if size > 63 else size
            sign = 1 << width - 1 if port.signed and low + width == size else 0
            found.append((element * size + low, width, sign))
    return found


@dataclass(frozen=True)
class BatchLayout:
    """A batch of `lanes` in `size` bytes. `pins` and `records` give each limb's first byte.

    Each column of the state has the bit `addresses` of its lane 0, and `strides` bits from lane to
    lane unless it is sliced.
    """

    lanes: int
    size: int
    pins: dict[str, list[int]]
    records: dict[str, list[int]]
    addresses: Integers
    strides: Integers

    def locate(self, columns: Integers, lanes: Integers) -> Integers:
        """The place of state bits, in bits from the start of the first batch."""
        batch, lane = np.divmod(lanes, self.lanes)
        bit, word = np.divmod(lane, max(1, self.lanes // 64))
        strides = self.strides[columns]
        within = np.where(strides, strides * lane, 64 * word + bit)
        return np.asarray(8 * self.size * batch + self.addresses[columns] + within)


@dataclass(frozen=True)
class Sliced:
    """A design as programs on slots, for a `clock` and to `settle` its outputs.

    At power-on each slot is all its value in `init`, and then every lane of each memory that is
    kept in words gets its entry in `images`: its first byte, and the bytes of each row.
    """

    layout: BatchLayout
    clock: NDArray[np.int32]
    settle: NDArray[np.int32]
    shared: NDArray[np.uint8]
    init: NDArray[np.uint8]
    images: list[tuple[int, NDArray[np.uint8]]]
    port_ops: int
    """About the most operations that a clock's memory ports take for each lane."""


@dataclass(frozen=True)
class Compiled:
    """Machine code for a clock, in stages of these `names`.

    `homes` has the stage of each column of the state. Beside a batch, the code needs `own_bytes`,
    and `wire_bytes`, of which each clock of a tile takes `clock_bytes`. If it is `tuned`, the
    function of that name does the work of all the stages.
    """

    objects: list[bytes]
    names: list[str]
    homes: Integers | None = None
    clock_bytes: int = 0
    wire_bytes: int = 0
    own_bytes: int = 0
    tuned: bool = False
