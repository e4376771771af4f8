"""The flips that wait for their clock."""

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.support.aliases import Integers
from bitneuron.support.errors import ParameterError, require_range


class Flips:
    """A queue of columns of clock, lane and state bit. It is true while any wait."""

    def __init__(self) -> None:
        self._now = 0
        self._sorted = np.empty((3, 0), np.int64)
        self._added: list[Integers] = []

    def __bool__(self) -> bool:
        return bool(self._added or self._sorted.size)

    def add(
        self, after: ArrayLike, lanes: ArrayLike, columns: ArrayLike, state: tuple[int, int]
    ) -> None:
        """Queue flips, unless they lie outside a `state` of that shape."""
        try:
            arrays = np.broadcast_arrays(after, lanes, columns)
        except ValueError:
            raise ParameterError("columns, lanes and after must have matching shapes") from None
        if not arrays[0].size:
            return
        names, limits = ("after", "a lane", "a column"), (1 << 62, *state)
        for name, limit, array in zip(names, limits, arrays, strict=True):
            if array.dtype.kind not in "iu":
                raise ParameterError("columns, lanes and after must be whole numbers")
            for extreme in (array.min(), array.max()):
                require_range(name, int(extreme), 0, limit - 1)
        self._added.append(np.array(arrays, np.int64).reshape(3, -1))
        self._added[-1][0] += self._now

    def take(self, clocks: int) -> Integers:
        """Let `clocks` pass, and return the flips that fell due, with the clocks that they took."""
        if self._added:
            flips, self._added = np.hstack([self._sorted, *self._added]), []
            self._sorted = flips.take(np.argsort(flips[0]), axis=1)
        count = np.searchsorted(self._sorted[0], self._now + clocks, "right")
        due, self._sorted = self._sorted[:, :count], self._sorted[:, count:]
        due[0] -= self._now
        self._now += clocks
        return due
