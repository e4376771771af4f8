"""Stochastic multipliers and adders. All are combinational."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from math import gcd

from amaranth import Cat, Module, Mux, Value
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.saturating import at_least
from bitneuron.support.errors import ParameterError, require_range

MAX_ADDENDS = 4096
SELECT_WIDTH = 16


def choose(random: Value, shares: Sequence[int], options: Sequence[Value | int]) -> Value:
    """`options[k]` for `shares[k]` of the values of `random`, in order."""
    edges = list(accumulate(shares, initial=0))

    def among(low: int, high: int) -> Value:
        if high - low == 1:
            return Value.cast(options[low])
        middle = (low + high) // 2
        return Mux(at_least(random, edges[middle]), among(middle, high), among(low, middle))

    return among(0, len(options))


class _Multiplier(Block):
    def __init__(self) -> None:
        super().__init__({"i": In(2), "o": Out(1)})

    def ideal(self, x: float) -> float:
        """What it gives when both streams have the same value."""
        return x * x


class AndMultiplier(_Multiplier):
    """The unipolar product of two independent streams: P(`o`) = P(`i[0]`) P(`i[1]`)."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.o.eq(self.i.all())
        return m


class XnorMultiplier(_Multiplier):
    """The bipolar product of the two independent streams `i`, where x = 2 P - 1."""

    units = "bipolar"

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.o.eq(~self.i.xor())
        return m


class MuxAdder(Block):
    """The weighted mean, in either encoding: P(`o`) = sum of `weights[k]` P(`i[k]`) / their total.

    `weights` are whole numbers, all equal unless given. `random` must be uniform and independent
    of `i`, whose streams may be correlated with each other. Input k is chosen by `shares[k]` of
    its values: exactly in proportion if the weights in lowest terms add up to a power of two
    up to 2^16, and otherwise to within 2^-16.
    """

    def __init__(self, *, inputs: int = 2, weights: Sequence[int] | None = None) -> None:
        require_range("inputs", inputs, 1, MAX_ADDENDS)
        weights = [1] * inputs if weights is None else weights
        if len(weights) != inputs:
            raise ParameterError(f"{inputs} inputs need {inputs} weights, not {len(weights)}")
        if min(weights) < 0 or not any(weights):
            raise ParameterError("weights must be at least 0, and not all 0")
        total = sum(weights)
        lowest = total // gcd(*weights)
        width = SELECT_WIDTH
        if lowest.bit_count() == 1:
            width = min(lowest.bit_length() - 1, SELECT_WIDTH)
        edges = [(edge << width) // total for edge in accumulate(weights, initial=0)]
        self.shares = tuple(high - low for low, high in pairwise(edges))
        super().__init__({"i": In(inputs), "random": In(width), "o": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.o.eq(choose(self.random, self.shares, list(self.i)))
        return m


def tree(join: Callable[[Value, Value], Value], terms: Sequence[Value]) -> Value:
    """`reduce(join, terms)` as a balanced tree. A long chain would pass the recursion limit."""
    half = len(terms) // 2
    return join(tree(join, terms[:half]), tree(join, terms[half:])) if half else terms[0]


def count_ones(wires: Iterable[Value]) -> Value:
    """The number of ones, by a tree of ripple-carry adders that takes a wire into each carry.

    That makes it about one full adder for each wire, which is the fewest there can be.
    """

    def count(bits: Sequence[Value]) -> Value:  # A list, since slices of slices are slow to emit.
        if len(bits) < 2:
            return Cat(bits)
        half = 2 ** (len(bits).bit_length() - 1) - 1  # A count of so many fills its bits.
        carry, left, right = bits[0], count(bits[1 : 1 + half]), count(bits[1 + half :])
        return (Cat(carry, left) + Cat(carry, right))[1 : 1 + len(bits).bit_length()]

    return count(list(wires))


class ParallelCounter(Block):
    """`count` = the number of ones in `i`: the unscaled sum. In bipolar, that is 2 `count` - n.

    With `approximate`, each whole group of four inputs a, b, c, d is counted as
    2 (a AND b) + 2 (c OR d), which halves the adder tree. That is off by up to one per group, and
    right on average when the four are independent and equally likely.
    """

    def __init__(self, *, inputs: int = 4, approximate: bool = False) -> None:
        require_range("inputs", inputs, 1, MAX_ADDENDS)
        self.inputs, self.approximate = inputs, approximate
        super().__init__({"i": In(inputs), "count": Out(range(inputs + 1))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        grouped = self.inputs // 4 * 4 if self.approximate else 0
        terms = [count_ones(list(self.i)[grouped:])]
        if grouped:
            pairs = [self.i[k : k + 2] for k in range(0, grouped, 2)]
            gates = [pair.any() if k % 2 else pair.all() for k, pair in enumerate(pairs)]
            terms.append(count_ones(gates) << 1)
        m.d.comb += self.count.eq(sum(terms[1:], terms[0]))
        return m
