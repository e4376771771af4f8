"""How a layer's weights become wires into its adder trees, and the discrepancy of those wires.

A weight is a small floating-point number. A binary rate multiplier applies its mantissa, and its
exponent is the column of the adder tree that the product enters. A power of two needs no
multiplier and has no error, so a large weight may be split over two wires: a power of two, and
the remainder. Here a weight is in units of a wire in column 0.
docs/internals/unrolled.md has the formulas.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bitneuron.support.aliases import Floats, Integers

_ROUNDING = 1 / 12
"""The variance of rounding to a whole number."""
_OVERHEAD = 64
"""The wires that a neuron and its share of the rig are worth."""
_AREA_POWER = 3
"""Area decides whether a network fits at all, so it counts for more than length does."""


@dataclass(frozen=True, eq=False)
class Wires:
    """Weights times 2^`precision`, with a row for each input, as the sum of two parts.

    `fine` has `precision` significant bits. `coarse` is 0, or a power of two on a second wire.
    """

    fine: Integers
    coarse: Integers
    precision: int

    @classmethod
    def nearest(cls, weights: Floats, precision: int, busy: Floats) -> Self:
        """With second wires where they pay. `busy` is how often each input has any ones."""
        exact = weights * 2**precision
        # The nearest power of two, which changes at 3/4 of each.
        exponents = np.maximum(np.floor(np.log2(np.abs(exact) * 4 / 3 + 1)), precision)
        coarse = (np.sign(exact) * 2**exponents).astype(np.int64)
        whole, rest = _significant(exact, precision), _significant(exact - coarse, precision)

        # Row n of `costs` is each neuron's cost if it splits the n weights that save most noise.
        noise = _noise(whole, precision)
        savings = busy[:, np.newaxis] * (noise - _noise(rest, precision))
        order = np.argsort(-savings, axis=0)
        saved = np.pad(np.take_along_axis(savings, order, axis=0).cumsum(axis=0), [(1, 0), (0, 0)])
        variances = busy @ (noise + _ROUNDING * weights**2) + _ROUNDING - saved
        wires = np.count_nonzero(whole, axis=0) + np.arange(len(saved))[:, np.newaxis]
        costs = (wires + _OVERHEAD) ** _AREA_POWER * np.sqrt(variances)
        doubled = np.argsort(order, axis=0) < costs.argmin(axis=0)
        return cls(np.where(doubled, rest, whole), coarse * doubled, precision)

    @property
    def weights(self) -> Floats:
        """What the wires multiply by."""
        return (self.fine + self.coarse) / 2**self.precision

    def delivered(self, ones: Floats) -> Floats:
        """What each neuron has been given when its inputs have had `ones`, row by row."""
        columns, mantissas = _split(self.fine, self.precision)
        worth = np.sign(self.fine) * 2.0**columns
        fine = sum(
            pulses(ones, self.precision - bit) @ (worth * (mantissas >> bit & 1))
            for bit in range(self.precision + 1)
        )
        return fine + ones @ (self.coarse / 2**self.precision)


def pulses(ones: Floats, halvings: int | Integers) -> Floats:
    """How many of its first `ones` a rate multiplier's output for 2^-`halvings` lets through."""
    share = ones * 0.5**halvings
    share += 0.5
    return np.floor(share, out=share)


def _significant(values: Floats, precision: int) -> Integers:
    """The nearest whole numbers with `precision` significant bits."""
    spacing = 2.0 ** np.maximum(np.frexp(values)[1] - precision, 0)
    return (np.rint(values / spacing) * spacing).astype(np.int64)


def _split(whole: Integers, precision: int) -> tuple[Integers, Integers]:
    """Each weight's column, and its mantissa."""
    columns = np.maximum(np.frexp(np.abs(whole) - 1)[1] - precision, 0)
    return columns.astype(np.int64), np.abs(whole) >> columns


def _noise(whole: Integers, precision: int) -> Floats:
    """The variance of a wire's count: each bit of its mantissa rounds once."""
    columns, mantissas = _split(whole, precision)
    return np.bitwise_count(mantissas % 2**precision) * _ROUNDING * 4.0**columns
