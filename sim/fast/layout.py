"""What the back ends hand to the runtime: bytecode, object code, and where each bit lies.

A *batch* is the lanes that one SIMD register holds, and the block of memory with their state. A
machine is a row of batches. In a bit-sliced batch the memory is an array of *slots*. A slot is one
register's worth of bits, and holds one wire: lane k has bit k. The scalar back end has batches of
a single lane, whose signals are ordinary integers.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitneuron.sim.runners.ports import Port
from bitneuron.support.aliases import Integers

ACTIVE_LANES = 0
"""The slot that has a 1 for each lane in use. The last batch of a machine may not be full."""
ZERO = 1
"""The slot that is all zeros."""
PORT_OPERANDS = 2
"""The first of the slots in which a memory port is passed its operands."""
TILE = 8
"""How many clocks one stage runs before the next stage does: see `stages`."""
LIMB = 62
"""A number too wide for an `int64` is passed in pieces, or limbs, of this many bits."""


class Op(IntEnum):
    """An instruction of the bytecode is five numbers: `op, d, a, b, c`.

    An `op` below 256 is a truth table, and sets slot `d` to that gate of slots `a`, `b` and `c`.
    `BRANCH` skips `d` instructions, unless some lane has a 1 in `a`, some in `b` and none in `c`.
    A memory port has its `Access` at byte `a` of the constants, and reads into slots from `d` on.
    """

    BRANCH = 256
    READ_SLICED = 257
    WRITE_SLICED = 258
    READ_BY_LANE = 259
    WRITE_BY_LANE = 260
    END = 261


MEMORY_OPS = Op.READ_SLICED, Op.WRITE_SLICED, Op.READ_BY_LANE, Op.WRITE_BY_LANE


class Access(NamedTuple):
    """A memory port's view of its memory: `width` bits of each row, from `low_bit` up.

    Row 0 of lane 0 is at byte `offset` of the batch, and the strides are in bytes. A port that
    reads by lane with no `lane_stride` has a ROM, whose `offset` is in the constants. A port's
    operands are its enable, its address and, if it writes, its data.
    """

    offset: int
    row_stride: int
    lane_stride: int
    width: int
    low_bit: int = 0
    address_width: int = 0


class Limb(NamedTuple):
    """The wires of a port that are passed as one number: an element, or a piece of a wide one."""

    first_wire: int
    width: int
    signed: bool


def limbs(port: Port) -> list[Limb]:
    """The limbs of a port, lowest first."""
    size = port.element_width
    step = LIMB if size > 63 else max(size, 1)
    return [
        Limb(element * size + low, min(step, size - low), port.signed and low + step >= size)
        for element in range(1 if port.length is None else port.length)
        for low in range(0, max(size, 1), step)
    ]


class Streams(NamedTuple):
    """The pins that are moved on every clock, as `Kernel` describes them."""

    streamed: tuple[str, ...] = ()
    broadcast: tuple[str, ...] = ()
    recorded: tuple[str, ...] = ()


@dataclass(frozen=True)
class BatchLayout:
    """Where everything lies in a batch of `lanes`, which takes `size` bytes."""

    lanes: int
    size: int
    pins: dict[str, list[int]]
    """The byte offset of each limb of each pin."""
    records: dict[str, list[int]]
    """The same for the copy that a clock makes of each recorded pin."""
    addresses: Integers
    """For each column of the state, the bit offset of lane 0."""
    strides: Integers
    """For each column of the state, the bits from one lane to the next: 1 if it is bit-sliced."""

    def locate(self, columns: Integers, lanes: Integers) -> Integers:
        """The offsets of state bits, in bits from the start of the first batch."""
        batch, lane = np.divmod(lanes, self.lanes)
        offsets = 8 * self.size * batch + self.addresses[columns] + self.strides[columns] * lane
        return np.asarray(offsets)


class RamImage(NamedTuple):
    """The first contents of a RAM that is kept by lane: the bytes of each of its `rows`."""

    memory: int
    """Its cell. One that is wider than 64 bits has several images."""
    offset: int
    rows: NDArray[np.uint8]


@dataclass(frozen=True)
class Program:
    """A design in bit-sliced form: the layout of its slots, and bytecode that works on them."""

    layout: BatchLayout
    clock: NDArray[np.int32]
    """The bytecode of one clock edge."""
    settle: NDArray[np.int32]
    """The bytecode that works out the output pins from the state and the inputs."""
    constants: NDArray[np.uint8]
    init: NDArray[np.uint8]
    """The value of each slot at power-on, 0 or 1."""
    images: list[RamImage]
    port_bits: int
    """The total width of the memory ports, by which their time for each lane is estimated."""


@dataclass(frozen=True)
class ObjectCode:
    """Compiled code for one clock edge, as functions that run in turn: see `stages`."""

    objects: list[bytes]
    """The object files."""
    stages: list[str]
    """The names of the functions."""
    stage_of_column: Integers | None = None
    """Which stage updates each column of the state, if there are several."""
    buffer_stride: int = 0
    """The bytes of one clock's buffer: its pins, and what the stages pass on to each other."""
    buffer_size: int = 0
    """The bytes that they need for a whole tile of clocks."""
    inputs_in_buffer: dict[str, int] = field(default_factory=dict)
    """Where in a clock's buffer the code reads each streamed or broadcast input."""
    records_in_buffer: dict[str, int] = field(default_factory=dict)
    """Where it writes each recorded pin."""
    spill_size: int = 0
    """The bytes in which a stage keeps values that outlive a function or a branch."""


class FastPath(NamedTuple):
    """Code that is quicker while an assumption holds, and the memory that it needs.

    Its function `fast_path` takes a stage's arguments, and does all the work of a clock. It stops
    where the assumption fails, and returns how many clocks it ran.
    """

    objects: list[bytes]
    buffer_size: int
    spill_size: int
