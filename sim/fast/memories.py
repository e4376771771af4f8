"""The runtime's memory ports, and the transposition between slots and one number for each lane.

Each lane has its own address. A memory kept in slices is served in rounds, one for each address
that occurs, which is quickest when there are few. One kept in words is served lane by lane.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from bitneuron.sim.fast.gates import MUX
from bitneuron.sim.fast.ir import Routine, Value
from bitneuron.sim.fast.layout import IN_USE, OPERANDS, PORTS, Access, Op
from bitneuron.sim.fast.target import Target

_FEW = 16


def _swap(source: Value, into: Value, unit: int, given: int = 8, wanted: int = 8) -> None:
    """Transpose 8 x 8 fields of `unit` bits, in each word of 8 vectors that lie `unit` apart.

    Only the first `given` vectors matter, and only the first `wanted` are written.
    """
    rows = {k: source[k * unit] for k in range(given)}
    # The steps may come in any order. This one has few rows for as long as possible.
    for distance in (1, 2, 4) if given < wanted else (4, 2, 1):
        shift = distance * unit
        low = sum(1 << bit for bit in range(64) if not bit & shift)
        for k in [k for k in rows if not k & distance]:
            a, b = rows[k], rows.get(k + distance)
            rows[k] = a & low | b << shift & ~low if b else a
            rows[k + distance] = a >> shift & low | b & ~low if b else a >> shift
    for k in range(wanted):
        into[k * unit] = rows[k]


def _swap_bytes(numbers: Value, width: Value, *, to_words: bool) -> None:
    """The transposition of the bytes, of which numbers of `width` bits need only some."""
    f = numbers.f
    for smaller, size in pairwise((0, 1, 4, 8)):
        with f.when(~(width < 8 * smaller + 1) & (width < 8 * size + 1)), f.loop(0, 8) as k:
            _swap(place := numbers.slot(k), place, 8, *((size, 8) if to_words else (8, size)))


def _transpositions(target: Target) -> Iterator[Routine]:
    """`to_words(slots, width, numbers)`, whose numbers have rubbish above `width`, and back."""
    yield (f := Routine(target, "swap_bits", "ptr", "i64", "ptr"))
    source, width, numbers = f.parameters
    with f.loop(0, width, 8) as k:
        _swap(source.slot(k), numbers.slot(k), 1)

    yield (f := Routine(target, "to_words", "ptr", "i64", "ptr"))
    _, width, numbers = f.parameters
    f.call("swap_bits", *f.parameters)
    _swap_bytes(numbers, width, to_words=True)

    yield (f := Routine(target, "to_slots", "ptr", "i64", "ptr"))
    slots, width, numbers = f.parameters
    _swap_bytes(numbers, width, to_words=False)
    f.call("swap_bits", numbers, width, numbers)
    with f.loop(0, width) as k:
        slots[k] = numbers[k]

    yield (f := Routine(target, "broadcast", "ptr", "i64", "i64"))
    slots, width, number = f.parameters
    levels = f.room(f.vector, 2)
    levels[0], levels[1] = 0, -1
    with f.loop(0, width) as k:
        slots[k] = levels[number >> k & 1]


class _Port:
    """The start of a port's function of `slots, shared, access, data`."""

    def __init__(self, target: Target, op: Op) -> None:
        self.f = f = Routine(target, op.name.lower(), "ptr", "ptr", "i64", "i64")
        self.slots, self.shared, at, data = f.parameters
        fields = [(self.shared + at + 8 * k).load() for k in range(len(Access._fields))]
        self.first, self.row_bytes, self.lane_bytes, self.low, self.width = fields[:-1]
        self.address, self.address_width = self.slots.slot(OPERANDS + 1), fields[-1]
        reads = op in (Op.READ_SLICES, Op.READ_WORDS)
        self.data = self.slots.slot(data) if reads else self.address.slot(self.address_width)
        self.lanes = self.slots[OPERANDS] & self.slots[IN_USE]
        f.leave_if(~self.lanes.any())

    def common(self) -> tuple[Value, Value]:
        """The address bits that are 1 in every lane, and those in which the lanes differ."""
        f = self.f
        ones, zeros = f.variable(0), f.variable(0)
        with f.loop(0, self.address_width) as k:
            for seen, wire in (ones, self.address[k]), (zeros, ~self.address[k]):
                seen.store(seen.load() | (wire & self.lanes).any().sized(64) << k)
        return ones.load() & ~zeros.load(), ones.load() & zeros.load()

    def rounds(self) -> tuple[Value, Value, Value]:
        """How many addresses occur, and arrays of each one's lanes and of its row's pointer."""
        f, most = self.f, 2 * self.f.target.lanes
        masks, rows, count = f.room(f.vector, most), f.room("ptr", most), f.variable(1)
        ones, mixed = self.common()
        masks[0] = self.lanes
        rows.store((self.slots + self.first + ones * self.row_bytes).slot(self.low))
        with f.ones(mixed) as bit:
            wire, distance, half = self.address[bit], self.row_bytes << bit, count.load()
            with f.loop(0, half) as k:
                masks[k], masks[half + k] = masks[k] & ~wire, masks[k] & wire
                (rows + (half + k) * 8).store((rows + k * 8).load("ptr") + distance)
            count.store(half * 2)
            # Dropping the empty rounds is the slow part, so it waits until there are many.
            with f.when((mixed >> bit).equals(1) | ~(half < _FEW)):
                count.store(0)
                with f.loop(0, half * 2, 64) as first:
                    used = f.variable(0)
                    with f.loop(0, (half * 2 - first).least(f.of(64))) as k:
                        used.store(used.load() | masks[first + k].any().sized(64) << k)
                    with f.ones(used.load()) as k:
                        masks[end := count.load()] = masks[first + k]
                        (rows + end * 8).store((rows + (first + k) * 8).load("ptr"))
                        count.store(end + 1)
        return count.load(), masks, rows

    @contextmanager
    def each_lane(self, first: Value) -> Iterator[tuple[Value, Value]]:
        """Run the body for each lane: 8 times its number, and a pointer to its row."""
        f, words = self.f, self.f.target.lanes // 64
        addresses, lanes = f.room(f.vector, 64), f.variable(self.lanes)
        f.call("to_words", self.address, self.address_width, addresses)
        mask = (f.of(1) << self.address_width) - 1
        with f.loop(0, words) as word, f.ones((lanes + word * 8).load()) as bit:
            lane = bit * words + word
            row = (addresses + lane * 8).load() & mask
            yield lane * 8, first + (lane * self.lane_bytes + row * self.row_bytes)

    def read_slices(self) -> None:
        """Eight bits at a time, so it fills up to seven slots too many."""
        f, (count, masks, rows) = self.f, self.rounds()
        with f.loop(0, self.width, 8) as first:
            found = [f.variable(f.of(0, f.vector)) for _ in range(8)]
            with f.loop(0, count) as k:
                row, mask = (rows + k * 8).load("ptr").slot(first), masks[k]
                for bit, total in enumerate(found):
                    total[0] = f.gate(MUX, mask, row[bit], total[0])
            for bit, total in enumerate(found):
                self.data[first + bit] = total[0]

    def write_slices(self) -> None:
        f, (count, masks, rows) = self.f, self.rounds()
        with f.loop(0, count) as k:
            row, mask = (rows + k * 8).load("ptr"), masks[k]
            with f.loop(0, self.width) as bit:
                row[bit] = f.gate(MUX, mask, self.data[bit], row[bit])

    def read_words(self) -> None:
        f, rom = self.f, self.lane_bytes.equals(0)
        with f.when(rom):
            ones, mixed = self.common()
            with f.when(mixed.equals(0), then="ret void"):
                row = self.shared + self.first + ones * self.row_bytes
                f.call("broadcast", self.data, self.width, row.load())
        numbers = f.room(f.vector, 64)
        with self.each_lane(rom.choose(self.shared, self.slots) + self.first) as (lane, row):
            (numbers + lane).store(row.load())
        f.call("to_slots", self.data, self.width, numbers)

    def write_words(self) -> None:
        f = self.f
        numbers, mask = f.room(f.vector, 64), f.of(-1) >> f.of(64) - self.width << self.low
        f.call("to_words", self.data, self.width, numbers)
        with self.each_lane(self.slots + self.first) as (lane, row):
            row.store(row.load() & ~mask | (numbers + lane).load() << self.low & mask)


def functions(target: Target) -> Iterator[Routine]:
    """A function for each port in `Op`, and the transpositions.

    What a read gives to the lanes that take no part in it is rubbish.
    """
    yield from _transpositions(target)
    for op in PORTS:
        port = _Port(target, op)
        getattr(port, port.f.name)()
        yield port.f
