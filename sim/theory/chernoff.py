"""Tails of a count that is far from normal, from its moment generating function."""

from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray

from bitneuron.sim.theory.law import Law
from bitneuron.support.aliases import Floats, Integers

Indices = NDArray[np.intp]
_HALVINGS = 6
_RUNGS = 2.0 ** (5 - np.arange(2**_HALVINGS) / 2)
_UNREMARKABLE = 3.0


def spread_of(variance: Floats) -> Floats:
    """The square root. A variance below 1e-10 is rounding error, or as good as none."""
    return np.sqrt(np.where(variance < 1e-10, 0, variance))


class ChernoffLaw(Law):
    """A law whose `tail` is Chernoff's bound, the least E exp(t (count - c)) over a ladder of t.

    Within three spreads of the mean the bound is not worked out, and is 1.
    """

    def __init__(self, mean: Floats, variance: Floats) -> None:
        self.mean, self.spread = mean, spread_of(variance)
        self._ladder = np.full((len(mean), 2, len(_RUNGS)), np.nan)

    @abstractmethod
    def _log_mgf(self, points: Indices, tilts: Floats) -> Floats:
        """`log_mgf` at each of `points` with its own tilt, or a bound above it."""

    def log_mgf(self, tilt: Floats) -> Floats:
        tilts, points = np.broadcast_arrays(tilt, np.arange(len(self.mean)))
        return self._log_mgf(points.ravel(), tilts.ravel()).reshape(tilts.shape)

    def tail(self, counts: Integers) -> Floats:
        deviations = counts - self.mean
        far = np.abs(deviations) > np.maximum(_UNREMARKABLE * self.spread, 0.5)
        points, deviations = np.nonzero(far)[-1], deviations[far]
        sides = (deviations < 0).astype(np.intp)

        def exponent(rungs: Indices) -> Floats:
            return self._on_ladder(points, sides, rungs) - _RUNGS[rungs] * np.abs(deviations)

        # The exponent is convex in the tilt, so bisection finds the best rung.
        best = np.zeros_like(points)
        for halving in reversed(range(_HALVINGS)):
            upper = best + (1 << halving)
            best = np.where(exponent(upper) <= exponent(upper - 1), upper, best)
        tails = np.ones(far.shape)
        tails[far] = np.exp(np.minimum(exponent(best), 0))
        return tails

    def _on_ladder(self, points: Indices, sides: Indices, rungs: Indices) -> Floats:
        wanted = np.array([points, sides, rungs])
        if (unknown := np.isnan(self._ladder[*wanted])).any():
            point, side, rung = np.unique(wanted[:, unknown], axis=1)
            self._ladder[point, side, rung] = self._log_mgf(point, (1 - 2 * side) * _RUNGS[rung])
        return self._ladder[*wanted]
