"""Any linear combination of streams, by counting, and the special cases that have names."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.arithmetic import MAX_ADDENDS
from bitneuron.hdl.block import Block
from bitneuron.hdl.even import RANDOM_UNEVENNESS
from bitneuron.hdl.saturating import MakeRegister, StateRegister
from bitneuron.hdl.table import look_up
from bitneuron.support.errors import ParameterError, require_range

PRECISION = 12
MAX_PRECISION = 24
MAX_WEIGHT = 1 << 24
LUT_INPUTS = 4
_COARSE = 16
"""Up to this gain, a sum often lies exactly between two counts."""
_GAINS = (*range(1, 256), *(1 << k for k in range(8, 40)))


def whole_numbers(
    weights: Sequence[float], bias: float, error: float
) -> tuple[list[int], int, int]:
    """Whole weights, a whole bias and the smallest divisor that keep the sum within `error`.

    The weights' running totals are rounded, so a sum that just reaches 0 or 1 still does.
    """
    signs = np.sign(weights)
    wanted = np.array([bias + sum(w for w in weights if w < 0), *np.abs(weights)])
    for gain in _GAINS:
        whole = np.diff(np.rint(gain * np.cumsum(wanted)), prepend=0)
        least, *errors = whole / gain - wanted
        if max(abs(least + sum(e for e in errors if e * side > 0)) for side in (1, -1)) <= error:
            break
    rounded = [int(w) for w in signs * whole[1:]]
    return rounded, int(whole[0]) - sum(w for w in rounded if w < 0), gain


def _table(wires: Value, weights: Sequence[int], bias: int) -> Value:
    """`bias` and the weights of the wires that are 1, by looking their pattern up."""
    totals = [bias]
    for weight in weights:
        totals += [total + weight for total in totals]
    return look_up(totals, wires)


class WeightedSum(Block):
    """P(`o`) = clip(`bias` + the sum of `weights[k]` P(`i[k]`), 0, 1), for any correlation.

    It is a first-order delta-sigma modulator. An accumulator starts at a half, and takes off the
    weights of the ones that come in. `o` is 1 while it is negative, and each 1 on `o` adds one
    again. Weights are rounded to whole numbers over a common divisor, `gain`, which moves the
    sum by at most 2^-`precision`. The accumulator is sized for inputs whose discrepancy is
    `unevenness`, and leaves out a step that would overflow it.

    Latency: 1 clock for up to three inputs. More take 1 clock for tables of four inputs each, and
    1 for each level of the tree that adds the tables up.
    """

    correlation = None
    takes_even = True

    def __init__(
        self,
        weights: Sequence[float] = (0.5, 0.5),
        *,
        bias: float = 0.0,
        precision: int = PRECISION,
        unevenness: float = RANDOM_UNEVENNESS,
        register: MakeRegister = StateRegister,
    ) -> None:
        require_range("the number of weights", len(weights), 0, MAX_ADDENDS)
        require_range("precision", precision, 1, MAX_PRECISION)
        if not all(abs(number) <= MAX_WEIGHT for number in (*weights, bias)):
            raise ParameterError(f"a weight may be at most {MAX_WEIGHT:,} times its sum's range")
        self._wanted = tuple(weights), bias
        self.weights, self.bias, self.gain = whole_numbers(weights, bias, 2.0**-precision)
        least = self.bias + sum(w for w in self.weights if w < 0)
        most = self.bias + sum(w for w in self.weights if w > 0)
        self.saturates = least < 0 or most > self.gain
        self.unevenness = (most - least) * unevenness / self.gain + 0.5
        magnitude = self.gain  # The largest that the accumulator must hold.
        if self.saturates:
            magnitude += ceil(2 * unevenness * (most - least)) + max(most, -least)
        width = (magnitude - 1).bit_length() + 1
        # Starting just below a half makes ties round up. Above a coarse gain ties are rare, so it
        # starts at the half itself: an iCE40 spends a LUT on each 1 in a register's first value.
        self.accumulator = register(width, (self.gain - (self.gain <= _COARSE)) // 2)
        tables = -(-len(weights) // LUT_INPUTS)
        self.latency = 1 if len(weights) < LUT_INPUTS else 2 + (tables - 1).bit_length()
        super().__init__({"i": In(1).array(len(weights)), "o": Out(1)})

    def ideal(self, i: Sequence[float]) -> float:
        weights, bias = self._wanted
        return min(max(bias + float(np.dot(weights, i)), 0), 1)

    def _change(self, m: Module) -> Value:
        """What is added to the accumulator in this step."""
        weights, bias = [-weight for weight in self.weights], -self.bias
        if self.latency == 1:
            return _table(Cat(*self.i, self.o), [*weights, self.gain], bias)
        groups = [slice(k, k + LUT_INPUTS) for k in range(0, len(self.i), LUT_INPUTS)]
        terms = [_table(Cat(self.i[g]), weights[g], bias * (not g.start)) for g in groups]
        for level in range(self.latency - 1):
            held = [Signal(t.shape(), name=f"partial{level}_{k}") for k, t in enumerate(terms)]
            m.d.sync += [signal.eq(term) for signal, term in zip(held, terms, strict=True)]
            terms = [sum(held[k + 1 : k + 2], held[k]) for k in range(0, len(held), 2)]
        return terms[0] + Mux(self.o, self.gain, 0)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.accumulator = accumulator = self.accumulator
        held = accumulator.q.as_signed()
        total = Signal(signed(len(held) + 1))
        m.d.comb += [self.o.eq(held[-1]), total.eq(held + self._change(m))]
        overflows = total[-1] ^ total[-2]
        m.d.comb += accumulator.d.eq(Mux(overflows, held, total) if self.saturates else total)
        return m


class SaturatingAdder(WeightedSum):
    """min(a + b, 1) of the two streams `i`, for any correlation. Latency: 1 clock."""

    def __init__(self, *, unevenness: int = RANDOM_UNEVENNESS) -> None:
        super().__init__((1, 1), unevenness=unevenness)


class SaturatingSubtractor(WeightedSum):
    """max(a - b, 0) of the two streams `i`, for any correlation. Latency: 1 clock."""

    def __init__(self, *, unevenness: int = RANDOM_UNEVENNESS) -> None:
        super().__init__((1, -1), unevenness=unevenness)


class ToBipolar(WeightedSum):
    """The bipolar stream of a unipolar one's value: P(`o`) = (P(`i`) + 1) / 2. Latency: 1 clock."""

    def __init__(self) -> None:
        super().__init__((0.5,), bias=0.5)


class ToUnipolar(WeightedSum):
    """The unipolar stream of a bipolar one's value: max(2 P(`i`) - 1, 0). Latency: 1 clock."""

    def __init__(self, *, unevenness: int = RANDOM_UNEVENNESS) -> None:
        super().__init__((2,), bias=-1, unevenness=unevenness)
