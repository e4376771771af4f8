"""Gaussian elimination on many banded matrices at once, which lie along the last axis.

There is no pivoting, so the matrices must be diagonally dominant.
"""

import numpy as np

from bitneuron.support.aliases import Floats


class BandedLu:
    """The LU factors of the matrices whose entry (i, j) is `band[i, width + j - i]`."""

    def __init__(self, band: Floats) -> None:
        self._size, self._width = size, width = len(band), band.shape[1] // 2
        self._upper = upper = band.copy()
        self._lower = np.zeros((size, width, band.shape[2]))
        """Entry [k, d - 1] is the multiple of row k that was taken from row k + d."""
        for k in range(size):
            pivot_row = upper[k, width:]
            for d in range(1, min(width + 1, size - k)):
                below = upper[k + d, width - d : 2 * width + 1 - d]
                self._lower[k, d - 1] = below[0] / pivot_row[0]
                below -= self._lower[k, d - 1] * pivot_row

    def solve(self, right: Floats) -> Floats:
        """The x with A x = `right`, for each matrix A."""
        size, width = self._size, self._width
        x = np.zeros((size + width, self._upper.shape[2]))
        x[:size] = right
        for k in range(size):
            x[k + 1 : k + 1 + width] -= self._lower[k] * x[k]
        for k in reversed(range(size)):
            known = self._upper[k, width + 1 :] * x[k + 1 : k + 1 + width]
            x[k] = (x[k] - known.sum(axis=0)) / self._upper[k, width]
        return x[:size]
