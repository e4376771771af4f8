"""Tails of a count that is far from normal, from its moment generating function."""

from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray

from bitneuron.sim.theory.law import Law
from bitneuron.support.aliases import Floats, Integers

Indices = NDArray[np.intp]
_HALVINGS = 6
_TILTS = 2.0 ** (5 - np.arange(2**_HALVINGS) / 2)
_NEAR_MEAN = 3.0


def spread_of(variance: Floats) -> Floats:
    """The square root. A variance below 1e-10 is rounding error, or as good as none."""
    return np.sqrt(np.where(variance < 1e-10, 0, variance))


class ChernoffLaw(Law):
    """A law whose `tail` is Chernoff's bound, the least E exp(t (count - c)) over a grid of t.

    Within three standard deviations of the mean the bound is not worked out, and is 1.
    """

    def __init__(self, mean: Floats, variance: Floats) -> None:
        self.mean, self.spread = mean, spread_of(variance)
        self._grid = np.full((len(mean), 2, len(_TILTS)), np.nan)

    @abstractmethod
    def _log_mgf(self, points: Indices, tilts: Floats) -> Floats:
        """`log_mgf` at each of `points` with its own tilt, or a bound above it."""

    def log_mgf(self, tilt: Floats) -> Floats:
        tilts, points = np.broadcast_arrays(tilt, np.arange(len(self.mean)))
        return self._log_mgf(points.ravel(), tilts.ravel()).reshape(tilts.shape)

    def tail(self, counts: Integers) -> Floats:
        deviations = counts - self.mean
        far = np.abs(deviations) > np.maximum(_NEAR_MEAN * self.spread, 0.5)
        points, deviations = np.nonzero(far)[-1], deviations[far]
        sides = (deviations < 0).astype(np.intp)

        def exponent(indices: Indices) -> Floats:
            return self._on_grid(points, sides, indices) - _TILTS[indices] * np.abs(deviations)

        # The exponent is convex in the tilt, so bisection finds the best tilt.
        best = np.zeros_like(points)
        for halving in reversed(range(_HALVINGS)):
            upper = best + (1 << halving)
            best = np.where(exponent(upper) <= exponent(upper - 1), upper, best)
        tails = np.ones(far.shape)
        tails[far] = np.exp(np.minimum(exponent(best), 0))
        return tails

    def _on_grid(self, points: Indices, sides: Indices, indices: Indices) -> Floats:
        wanted = np.array([points, sides, indices])
        if (unknown := np.isnan(self._grid[*wanted])).any():
            point, side, index = np.unique(wanted[:, unknown], axis=1)
            self._grid[point, side, index] = self._log_mgf(point, (1 - 2 * side) * _TILTS[index])
        return self._grid[*wanted]
