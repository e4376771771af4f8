"""Run-time routines for memory ports, where each lane has its own address.

A bit-sliced memory is served in rounds, one for each address that occurs, under a mask of the lanes
that have it. For a memory that is kept by lane, the addresses are transposed into numbers, the rows
are gathered or scattered one lane at a time, and the data is transposed back. What a read gives to
the lanes that do not enable it is rubbish.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from bitneuron.sim.fast.gates import MUX
from bitneuron.sim.fast.ir import Routine, Value
from bitneuron.sim.fast.layout import ACTIVE_LANES, MEMORY_OPS, PORT_OPERANDS, Access, Op
from bitneuron.sim.fast.target import Target

_ROUNDS_BEFORE_PRUNING = 16


def routines(target: Target) -> Iterator[Routine]:
    """A function of `batch, constants, access_offset, data_slot` for each port in `Op`."""
    for op in MEMORY_OPS:
        port = _Port(target, op)
        getattr(port, port.f.name)()
        yield port.f


class _Port:
    """The start of a port's function. The method of the same name writes the rest."""

    def __init__(self, target: Target, op: Op) -> None:
        self.f = f = Routine(target, op.name.lower(), "ptr", "ptr", "i64", "i64")
        self.batch, self.constants, access_offset, data_slot = f.parameters

        def field(name: str) -> Value:
            return (self.constants + access_offset + 8 * Access._fields.index(name)).load()

        self.offset, self.width, self.low_bit = field("offset"), field("width"), field("low_bit")
        self.row_stride, self.lane_stride = field("row_stride"), field("lane_stride")
        self.address = self.batch.slot(PORT_OPERANDS + 1)
        self.address_width = field("address_width")
        reads = op in (Op.READ_SLICED, Op.READ_BY_LANE)
        self.data = self.batch.slot(data_slot) if reads else self.address.slot(self.address_width)
        self.enabled = self.batch[PORT_OPERANDS] & self.batch[ACTIVE_LANES]
        f.leave_if(~self.enabled.any())

    def read_sliced(self) -> None:
        """Eight bits at a time, so it fills up to seven slots too many."""
        f, (count, masks, rows) = self.f, self._rounds()
        with f.loop(0, self.width, 8) as first:
            results = [f.variable(f.of(0, f.vector)) for _ in range(8)]
            with f.loop(0, count) as k:
                row, mask = (rows + k * 8).load("ptr").slot(first), masks[k]
                for bit, result in enumerate(results):
                    result[0] = f.gate(MUX, mask, row[bit], result[0])
            for bit, result in enumerate(results):
                self.data[first + bit] = result[0]

    def write_sliced(self) -> None:
        f, (count, masks, rows) = self.f, self._rounds()
        with f.loop(0, count) as k:
            row, mask = (rows + k * 8).load("ptr"), masks[k]
            with f.loop(0, self.width) as bit:
                row[bit] = f.gate(MUX, mask, self.data[bit], row[bit])

    def read_by_lane(self) -> None:
        f, is_rom = self.f, self.lane_stride.equals(0)
        with f.when(is_rom):
            common, differing = self._compare_addresses()
            with f.when(differing.equals(0), then="ret void"):
                row = self.constants + self.offset + common * self.row_stride
                f.call("broadcast", self.data, self.width, row.load())
        numbers = f.alloca(f.vector, 64)
        first_row = is_rom.choose(self.constants, self.batch) + self.offset
        with self._each_lane(first_row) as (offset, row):
            (numbers + offset).store(row.load())
        f.call("to_slots", self.data, self.width, numbers)

    def write_by_lane(self) -> None:
        f = self.f
        numbers = f.alloca(f.vector, 64)
        mask = (f.of(-1) >> (f.of(64) - self.width)) << self.low_bit
        f.call("to_numbers", self.data, self.width, numbers)
        with self._each_lane(self.batch + self.offset) as (offset, row):
            data = (numbers + offset).load() << self.low_bit
            row.store(row.load() & ~mask | data & mask)

    def _compare_addresses(self) -> tuple[Value, Value]:
        """The address bits that are 1 in every enabled lane, and those in which they differ."""
        f = self.f
        ones, zeros = f.variable(0), f.variable(0)
        with f.loop(0, self.address_width) as k:
            for seen, wire in (ones, self.address[k]), (zeros, ~self.address[k]):
                seen.store(seen.load() | (wire & self.enabled).any().sized(64) << k)
        return ones.load() & ~zeros.load(), ones.load() & zeros.load()

    def _rounds(self) -> tuple[Value, Value, Value]:
        """How many addresses occur, and arrays of each one's mask and of its row's pointer.

        It starts with one round, and splits every round in two for each address bit that differs.
        """
        f, most = self.f, 2 * self.f.target.lanes
        masks, rows, count = f.alloca(f.vector, most), f.alloca("ptr", most), f.variable(1)
        common, differing = self._compare_addresses()
        masks[0] = self.enabled
        rows.store((self.batch + self.offset + common * self.row_stride).slot(self.low_bit))
        with f.each_one(differing) as bit:
            wire, distance, half = self.address[bit], self.row_stride << bit, count.load()
            with f.loop(0, half) as k:
                masks[k], masks[half + k] = masks[k] & ~wire, masks[k] & wire
                (rows + (half + k) * 8).store((rows + k * 8).load("ptr") + distance)
            count.store(half * 2)
            # Dropping the empty rounds is the slow part, so it waits for many, or for the last bit.
            with f.when((differing >> bit).equals(1) | ~(half < _ROUNDS_BEFORE_PRUNING)):
                count.store(0)
                with f.loop(0, half * 2, 64) as first:
                    used = f.variable(0)
                    with f.loop(0, (half * 2 - first).least(f.of(64))) as k:
                        used.store(used.load() | masks[first + k].any().sized(64) << k)
                    with f.each_one(used.load()) as k:
                        end = count.load()
                        masks[end] = masks[first + k]
                        (rows + end * 8).store((rows + (first + k) * 8).load("ptr"))
                        count.store(end + 1)
        return count.load(), masks, rows

    @contextmanager
    def _each_lane(self, first_row: Value) -> Iterator[tuple[Value, Value]]:
        """Run the body for each enabled lane, with its offset among numbers, and its row."""
        f, words = self.f, self.f.target.words
        addresses, enabled = f.alloca(f.vector, 64), f.variable(self.enabled)
        f.call("to_numbers", self.address, self.address_width, addresses)
        mask = (f.of(1) << self.address_width) - 1
        with f.loop(0, words) as word, f.each_one((enabled + word * 8).load()) as bit:
            lane, offset = word * 64 + bit, (bit * words + word) * 8
            address = (addresses + offset).load() & mask
            yield offset, first_row + (lane * self.lane_stride + address * self.row_stride)
