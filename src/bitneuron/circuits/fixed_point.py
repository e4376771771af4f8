"""Fixed-point arithmetic on held inputs, as small as it can sensibly be.

A word has a scale and an offset of its own, so scaling and shifting are free, and so is rounding:
bits are dropped, and their mean goes into the offset. Constants are multiplied by shifts and adds
of their canonical signed digits. Comparators, tables and small sums are combinational, and
multipliers, dividers and square roots take a bit a clock. Both choices spend speed on size, since a
stream takes far longer still.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, isclose, log2, sqrt

import numpy as np
from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value

from bitneuron.hdl.table import look_up
from bitneuron.support.aliases import Floats

MAX_TABLE_BITS = 10
MAX_COMBINATIONAL_TERMS, ADDERS_IN_A_STAGE = 16, 3
"""A larger sum has a register after so many adders in a row. With none, the mapping of a network's
deep trees to LUTs takes many minutes."""
MAX_EXACT_WEIGHT = 16
"""A sum is exact if its weights are whole multiples of the least, and at most this many."""
_TABLE_BITS_PER_LUT = 24
_LUTS_PER_INTERPOLATED_BIT = 5


@dataclass(frozen=True, eq=False)
class Word:
    """`offset` + `unit` n, where n is from `least` to `most` and good after `ready` clocks."""

    n: Value
    least: int
    most: int
    unit: float = 1.0
    offset: float = 0.0
    ready: int = 0

    @classmethod
    def constant(cls, value: float) -> Word:
        """A number, exactly."""
        return cls(Const(1), 1, 1, value) if value else cls(Const(0), 0, 0)

    @property
    def shape(self) -> Shape:
        """What holds n."""
        return Shape.cast(range(self.least, (self.most or not self.least) + 1))

    @property
    def _bits(self) -> Value:
        return (self.n | Const(0, self.shape))[: self.shape.width]

    def scaled(self, factor: float, offset: float = 0.0) -> Word:
        """`factor` times this, plus `offset`."""
        return replace(self, unit=factor * self.unit, offset=factor * self.offset + offset)

    def shifted(self, bits: int) -> Word:
        """The same value with `bits` more zeros at its end, or rounded to fewer if negative."""
        if bits >= 0:
            n, least, most = self.n.shift_left(bits), self.least << bits, self.most << bits
            return Word(n, least, most, self.unit / 2**bits, self.offset, self.ready)
        n, least, most = self.n.shift_right(-bits), self.least >> -bits, self.most >> -bits
        offset = self.offset + self.unit * (2**-bits - 1) / 2
        return Word(n, least, most, self.unit * 2**-bits, offset, self.ready)

    def rounded(self, resolution: float) -> Word:
        """The same value without the bits that are finer than about `resolution`."""
        spare = min(round(log2(resolution / abs(self.unit))), len(self.n) - 1)
        return self.shifted(-max(spare, 0))

    def unsigned(self) -> Word:
        """The same value in offset binary."""
        shape = self.shape
        if not shape.signed:
            return replace(self, n=self._bits)
        half = 1 << shape.width - 1
        n, offset = self._bits ^ half, self.offset - half * self.unit
        return Word(n, self.least + half, self.most + half, self.unit, offset, self.ready)

    def rising(self) -> Word:
        """The same value with a positive unit."""
        if self.unit > 0:
            return self
        word = self.unsigned()
        top = 2 ** len(word.n) - 1
        offset = word.offset + top * word.unit
        return Word(~word.n, top - word.most, top - word.least, -word.unit, offset, word.ready)

    @property
    def bare(self) -> Word:
        """n itself."""
        return replace(self, unit=1.0, offset=0.0)


def signed_digits(number: float, error: float) -> list[tuple[int, int]]:
    """A few signs and powers of two that add up to `number`, to within `error`."""
    digits = []
    while abs(number) > error:
        digits.append((1 if number > 0 else -1, ceil(log2(abs(number) / 1.5))))
        number -= digits[-1][0] * 2.0 ** digits[-1][1]
    return digits


def whole_multiples(words: Sequence[Word]) -> bool:
    """Whether the words' units are small whole multiples of the least, and so add exactly."""
    units = np.abs([word.unit for word in words])
    ratios = units / units.min()
    small = round(ratios.max()) <= MAX_EXACT_WEIGHT
    return small and np.allclose(ratios, ratios.round(), rtol=1e-9)


class Datapath:
    """Adds arithmetic to the module `m`. Signals are named after `name`.

    If it is `pipelined`, an operand that is early waits for the other, so inputs need not be held.
    That is of no use once it `has_serial_unit`.
    """

    def __init__(self, *, pipelined: bool) -> None:
        self.m, self.name, self.pipelined, self.has_serial_unit = Module(), "word", pipelined, False
        self.m._MustUse__silence = True  # Many are made only to read their results' scales.
        self._names: Counter[str] = Counter()
        self._after: dict[int, Value] = {0: Const(1)}
        """For some clocks since the reset, whether each has come."""

    def signal(self, shape: int | Shape, role: str = "", *, keep: bool = False) -> Signal:
        """A new signal, with a name of its own."""
        name = self.name + role
        self._names[name] += 1
        number = f"_{self._names[name]}" if self._names[name] > 1 else ""
        return Signal(shape, name=name + number, attrs={"keep": 1} if keep else {})

    def wired(self, word: Word, *, keep: bool = False) -> Word:
        """`word`, on a wire that is just wide enough."""
        wire = self.signal(word.shape, keep=keep)
        self.m.d.comb += wire.eq(word.n)
        return replace(word, n=wire)

    def registered(self, word: Word) -> Word:
        """`word`, one clock later."""
        register = self.signal(word.shape)
        self.m.d.sync += register.eq(word.n)
        return replace(word, n=register, ready=word.ready + 1)

    def aligned(self, *words: Word) -> list[Word]:
        """`words`, which in a pipeline are delayed to be ready together."""
        ready, found = max(word.ready for word in words), []
        for word in words:
            while self.pipelined and word.ready < ready and word.least < word.most:
                word = self.registered(word)
            found.append(word)
        return found

    def _has_come(self, clock: int) -> Value:
        """Whether so many clocks have passed since the reset."""
        if clock not in self._after:
            self._after[clock] = self.signal(1, "_after")
            self.m.d.sync += self._after[clock].eq(self._has_come(clock - 1))
        return self._after[clock]

    def _add(self, words: Sequence[Word], *, registered: bool = False) -> Word:
        """The sum of words whose units differ only in sign, the earliest and narrowest first.

        Each sign is summed by itself, since on an iCE40 a subtraction takes twice the LUTs.
        """
        registered = registered or len(words) > MAX_COMBINATIONAL_TERMS
        signs = [w for w in words if w.unit > 0], [w for w in words if w.unit < 0]
        if len(words) > 2 and all(signs):
            words = [self._add(some, registered=registered) for some in signs]
        # Each word goes with the number of adders that it has passed since a register.
        heap = [(w.ready, 0, w.most - w.least, k, w) for k, w in enumerate(words)]
        heapq.heapify(heap)
        while len(heap) > 1:
            (*_, k, a), (_, depth, *_, b) = heapq.heappop(heap), heapq.heappop(heap)
            a, b = self.aligned(a, b) if a.unit > 0 else self.aligned(b, a)
            if a.unit * b.unit > 0:
                ints = a.n + b.n, a.least + b.least, a.most + b.most
            else:
                ints = a.n - b.n, a.least - b.most, a.most - b.least
            # Yosys would merge a tree of adders into full adders of two LUTs a bit. A carry chain
            # takes one, and a wire that is kept holds each adder apart.
            total = Word(*ints, a.unit, a.offset + b.offset, max(a.ready, b.ready))
            if registered and (depth + 1 == ADDERS_IN_A_STAGE or not heap):
                w, depth = self.registered(total), 0
            else:
                w, depth = self.wired(total, keep=True), depth + 1
            heapq.heappush(heap, (w.ready, depth, w.most - w.least, k, w))
        return heap[0][-1]

    def sum(self, words: Sequence[Word], resolution: float) -> Word:
        """The sum, to about `resolution`. A word too small to show in it counts as its mean."""
        varying, constant = [], 0.0
        for word in words:
            if abs(word.unit) * (word.most - word.least) < resolution / 2 / len(words):
                constant += word.offset + word.unit * (word.least + word.most) / 2
            else:
                varying.append(word)
        groups = self._add_alike(varying)
        if len(groups) < 2:
            return (groups[0] if groups else Word(Const(0), 0, 0, resolution)).scaled(1, constant)
        # The widest word's weight is made a power of two, which needs no adder.
        unit = abs(max(groups, key=lambda w: abs(w.unit) * (w.most - w.least)).unit)
        unit *= 2.0 ** round(log2(resolution / sqrt(2 * len(groups)) / unit))
        return self._shift_and_add(groups, unit).scaled(1, constant)

    def exact_sum(self, words: Sequence[Word]) -> Word:
        """The sum of words that are `whole_multiples`, with no bit dropped."""
        groups = self._add_alike(words)
        return self._shift_and_add(groups, min(abs(word.unit) for word in groups))

    def _add_alike(self, words: Sequence[Word]) -> list[Word]:
        """Words of one weight are added before they are multiplied by it."""
        alike: dict[str, list[Word]] = {}
        for word in words:
            alike.setdefault(f"{abs(word.unit):.12g}", []).append(word)
        return [self._add(group) for group in alike.values()]

    def _shift_and_add(self, words: Sequence[Word], unit: float) -> Word:
        """The sum, with each weight in signed digits of `unit`, and right to within that."""
        digits = [signed_digits(w.unit / unit, 1 / max(w.most - w.least, 2)) for w in words]
        common_zeros = max(min((power for each in digits for _, power in each), default=0), 0)
        parts, constant = [], 0.0
        for word, each in zip(words, digits, strict=True):
            missed = word.unit - unit * sum(sign * 2.0**power for sign, power in each)
            constant += word.offset + missed * (word.least + word.most) / 2
            for sign, power in each:
                part = word.bare.scaled(sign * unit * 2.0**power)
                parts.append(part.shifted(power - common_zeros))
        return self._add(parts).scaled(1, constant)

    def clip(self, word: Word, low: float, high: float) -> Word:
        """`word`, held within two numbers."""
        first, last = sorted((end - word.offset) / word.unit for end in (low, high))
        if first > word.most or last < word.least:
            return Word.constant(min(max(word.offset + word.unit * word.least, low), high))
        least, most = round(max(first, word.least)), round(min(last, word.most))
        if (least, most) == (word.least, word.most):
            return word
        n = Mux(word.n > most, most, word.n) if most < word.most else word.n
        n = Mux(word.n < least, least, n) if least > word.least else n
        return self.wired(replace(word, n=n, least=least, most=most))

    def from_zero(self, word: Word) -> Word:
        """The same value with a positive unit and no offset."""
        word = word.rising()
        if not (zero := round(-word.offset / word.unit)):
            return replace(word, offset=0.0)
        ints = word.n - zero, word.least - zero, word.most - zero
        return self.wired(Word(*ints, word.unit, 0.0, word.ready))

    def absolute(self, word: Word) -> Word:
        """The magnitude."""
        word = self.from_zero(word if word.unit > 0 else word.scaled(-1))
        negative = word.n < 0
        n = (word.n ^ negative.replicate(len(word.n))) + negative
        return self.wired(replace(word, n=n, least=0, most=max(word.most, -word.least)))

    def extreme(self, a: Word, b: Word, resolution: float, *, larger: bool) -> Word:
        """The larger or the smaller: by one comparison, if the two have one scale."""
        if isclose(a.unit, b.unit) and abs(a.offset - b.offset) < abs(a.unit) / 2:
            a, b = self.aligned(a, b)
            pick = max if larger == (a.unit > 0) else min
            n = Mux(a.n > b.n, a.n, b.n) if pick is max else Mux(a.n > b.n, b.n, a.n)
            ints = n, pick(a.least, b.least), pick(a.most, b.most)
            return self.wired(Word(*ints, a.unit, a.offset, max(a.ready, b.ready)))
        ends = (0, np.inf) if larger else (-np.inf, 0)
        return self.sum([b, self.clip(self.sum([a, b.scaled(-1)], resolution), *ends)], resolution)

    def _steps(self, ready: int, count: int) -> tuple[Signal, Value]:
        """A counter of `count` steps from the clock `ready` on, and whether one is being taken."""
        self.has_serial_unit = True
        step = self.signal(range(count + 1), "_step")
        # The count never passes its end, so the ones of that number are enough to recognise it.
        ended = step & count == count
        running = self._has_come(ready) & ~ended
        self._after.setdefault(ready + count, ended)
        self.m.d.sync += step.eq(step + running)
        return step, running

    def _iterate(self, ready: int, count: int, *changes: tuple[Signal, Value | int, Value]) -> int:
        """Load each register at `ready`, and update it `count` times. Returns the clock after."""
        step, running = self._steps(ready, 1 + count)
        with self.m.If(running):
            self.m.d.sync += [r.eq(Mux(step.any(), then, first)) for r, first, then in changes]
        return ready + 1 + count

    def multiply(self, a: Word, b: Word, resolution: float) -> Word:
        """Adds `a` for each 1 of `b`, and halves. The offsets' products are added afterwards."""
        b, a = sorted((a.unsigned(), b.unsigned()), key=lambda word: len(word.n))
        count, start = len(b.n), max(a.ready, b.ready)
        wide = a.bare.shifted(max(round(log2(abs(a.unit * b.unit) * 2**count / resolution)), 0))
        total = self.signal(len(wide.n), "_total")
        step, running = self._steps(start, count)
        multiplier_bit = b.n.bit_select(step[: (count - 1).bit_length()], 1)
        with self.m.If(running):
            self.m.d.sync += total.eq(total + Mux(multiplier_bit, wide.n, 0) >> 1)
        unit = a.unit * b.unit * wide.unit * 2**count
        product = Word(total, 0, wide.most * b.most >> count, unit, unit / 2, start + count)
        others = [replace(a, offset=0).scaled(b.offset), b.scaled(a.offset)]
        return self.sum([product, *others], resolution)

    def divide(self, a: Word, b: Word, most: float, resolution: float) -> Word:
        """`a` / `b` for a, b >= 0, by restoring division. It saturates at `most` or above."""
        a, b = (self.clip(self.from_zero(word), 0, np.inf).unsigned() for word in (a, b))
        scale = ceil(log2(most * b.unit / a.unit) - 1e-9)
        full = a.unit / b.unit * 2.0**scale
        count = max(round(log2(full / resolution)), 1)
        x, y = a.n.shift_left(max(-scale, 0)), b.n.shift_left(max(scale, 0))
        rest = self.signal(max(len(x), len(y) + 1), "_rest")
        bits = self.signal(count + 1, "_bits")
        less = rest + ~Cat(y, Const(0, len(rest) - len(y)))
        fits = less[-1]  # Only if the rest exceeds the divisor, which makes 0 / 0 come out as 0.
        ready = self._iterate(
            max(a.ready, b.ready),
            count + 1,
            (rest, x, Mux(fits, Cat(Const(1), less[:-1]), rest << 1)),
            (bits, 0, Cat(fits, bits)),
        )
        top, unit = 2**count - 1, full / 2**count
        return self.wired(Word(Mux(bits[-1], top, bits[:-1]), 0, top, unit, unit / 2, ready))

    def square_root(self, a: Word, resolution: float) -> Word:
        """The square root, by the schoolbook method: one binary digit a clock."""
        a = self.clip(self.from_zero(a), 0, np.inf).unsigned()
        a = a.shifted(max(round(log2(a.unit / resolution**2)), 0))
        count = (len(a.n) + 1) // 2
        digits, root = self.signal(2 * count, "_digits"), self.signal(count, "_root")
        rest = self.signal(count + 1, "_rest")
        brought = Cat(digits[-2:], rest)
        less = brought - Cat(Const(1, 2), root)
        ready = self._iterate(
            a.ready,
            count,
            (digits, a.n, digits << 2),
            (rest, 0, Mux(less[-1], brought, less)),
            (root, 0, Cat(~less[-1], root)),
        )
        return Word(root, 0, int(sqrt(a.most)), sqrt(a.unit), sqrt(a.unit) / 2, ready)

    def _table(self, index: Word, values: Floats, resolution: float) -> Word:
        whole = np.rint((values - values.min()) / resolution).astype(int).tolist()
        n = look_up(whole, index.n)
        return self.wired(Word(n, 0, max(whole), resolution, float(values.min()), index.ready))

    def function(self, a: Word, function: Callable[[Floats], Floats], resolution: float) -> Word:
        """By a table, or if that is larger, by tables of a value and a slope, and a multiplier."""
        a = a.unsigned()
        bits = len(a.n)
        sample = min(bits, MAX_TABLE_BITS + 4)
        spread = 2 ** (bits - sample)
        y = function(a.offset + a.unit * (np.arange(2**sample) * spread + (spread - 1) / 2))
        for top in range(1, min(sample - 1, MAX_TABLE_BITS) + 1):
            along = (np.arange(2 ** (sample - top)) + 0.5) * spread - 0.5
            slopes, starts = np.polyfit(along, y.reshape(2**top, -1).T, 1)
            misses = (starts[:, None] + slopes[:, None] * along).ravel() - y
            if sqrt(np.mean(misses**2)) < resolution / 4:
                break
        tables = (2**bits - 2 * 2**top) / _TABLE_BITS_PER_LUT if bits > 1 else 0
        if bits <= MAX_TABLE_BITS and tables <= _LUTS_PER_INTERPOLATED_BIT:
            return self._table(a, y, resolution)
        below = bits - top
        index, along = replace(a, n=a.n[below:]), Word(a.n[:below], 0, 2**below - 1, ready=a.ready)
        rise = self.multiply(
            self._table(index, slopes, resolution / 2**below), along, resolution / 2
        )
        return self.sum([self._table(index, starts, abs(rise.unit)), rise], resolution)
