"""Run-time routines that turn slots into one number for each lane, and back.

64 slots are a matrix of bits with a row for each wire and a column for each lane, and its
transpose has a 64-bit number for each lane. It is transposed by recursive block swaps (Warren,
Hacker's Delight, section 7-3): first the bits within each 8 x 8 block, and then the bytes. Every
64-bit word of a vector does that at once, for its own 64 lanes. So the numbers come out
*interleaved*: vector k has those of lanes k, 64 + k, 128 + k and so on.
"""

from collections.abc import Iterator
from itertools import pairwise

from bitneuron.sim.fast.ir import Routine, Value
from bitneuron.sim.fast.target import Target


def routines(target: Target) -> Iterator[Routine]:
    """These functions, where `numbers` are interleaved, and have rubbish above `width`:

    - `to_numbers(slots, width, numbers)`;
    - `to_slots(slots, width, numbers)`, which spoils `numbers`;
    - `interleave(in_order, numbers)` and `deinterleave(in_order, numbers)`;
    - `broadcast(slots, width, number)`, which gives every lane the same.
    """
    f = Routine(target, "swap_bits", "ptr", "i64", "ptr")
    source, width, into = f.parameters
    with f.loop(0, width, 8) as k:
        _swap_blocks(source.slot(k), into.slot(k), 1)
    yield f

    f = Routine(target, "to_numbers", "ptr", "i64", "ptr")
    slots, width, numbers = f.parameters
    f.call("swap_bits", slots, width, numbers)
    _swap_bytes(numbers, width, to_numbers=True)
    yield f

    f = Routine(target, "to_slots", "ptr", "i64", "ptr")
    slots, width, numbers = f.parameters
    _swap_bytes(numbers, width, to_numbers=False)
    f.call("swap_bits", numbers, width, numbers)
    with f.loop(0, width) as k:
        slots[k] = numbers[k]
    yield f

    yield _reorder(target, interleave=True)
    yield _reorder(target, interleave=False)

    f = Routine(target, "broadcast", "ptr", "i64", "i64")
    slots, width, number = f.parameters
    levels = f.alloca(f.vector, 2)
    levels[0], levels[1] = 0, -1
    with f.loop(0, width) as k:
        slots[k] = levels[number >> k & 1]
    yield f


def _swap_blocks(source: Value, into: Value, unit: int, given: int = 8, wanted: int = 8) -> None:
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


def _swap_bytes(numbers: Value, width: Value, *, to_numbers: bool) -> None:
    """The transposition of the bytes, with a version each for numbers of 1, 4 and 8 bytes."""
    f = numbers.f
    for smaller, size in pairwise((0, 1, 4, 8)):
        given, wanted = (size, 8) if to_numbers else (8, size)
        with f.when(~(width < 8 * smaller + 1) & (width < 8 * size + 1)), f.loop(0, 8) as k:
            _swap_blocks(numbers.slot(k), numbers.slot(k), 8, given, wanted)


def _reorder(target: Target, *, interleave: bool) -> Routine:
    """The same block swaps, on squares of whole 64-bit numbers."""
    f = Routine(target, "interleave" if interleave else "deinterleave", "ptr", "ptr")
    in_order, numbers = f.parameters
    side = target.words
    with f.loop(0, 64 // side) as square:
        plain = [in_order.slot(square + k * (64 // side)) for k in range(side)]
        mixed = [numbers.slot(square * side + k) for k in range(side)]
        sources, destinations = (plain, mixed) if interleave else (mixed, plain)
        rows = [pointer[0] for pointer in sources]
        for distance in (1 << power for power in range(side.bit_length() - 1)):
            lower = [side + k - distance if k & distance else k for k in range(side)]
            upper = [side + k if k & distance else k + distance for k in range(side)]
            for k in (k for k in range(side) if not k & distance):
                a, b = rows[k], rows[k + distance]
                rows[k], rows[k + distance] = a.shuffle(b, lower), a.shuffle(b, upper)
        for pointer, row in zip(destinations, rows, strict=True):
            pointer[0] = row
    return f
