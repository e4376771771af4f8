"""How a network's inputs become the numbers on its `features` port."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bitneuron.support.errors import BitneuronError
from bitneuron.support.schema import require, require_array

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MAX_FEATURES = 4096
MAX_WIDTH = 16
MAX_MAGNITUDE = 1e100
FENCE = 32


def without_outliers(rows: Floats) -> Floats:
    """`rows`, with each value that would swamp its feature's range pulled in to the nearest other.

    That is one more than `FENCE` times as far out as the middle 80% of the distinct values span.
    """
    tamed = rows.copy()
    for column in tamed.T:
        values = np.unique(column)
        low, high = np.quantile(values, (0.1, 0.9))
        kept = values[np.abs(values - np.clip(values, low, high)) <= FENCE * (high - low)]
        np.clip(column, kept[0], kept[-1], out=column)
    return tamed


@dataclass(frozen=True, eq=False)
class Features:
    """Each feature's range, `low` to `high`, is spread over the codes 0 to 2^`width` - 1."""

    names: tuple[str, ...] | None
    low: Floats
    high: Floats
    width: int

    def __post_init__(self) -> None:
        require_array("low", self.low, [None], -MAX_MAGNITUDE, MAX_MAGNITUDE)
        require_array("high", self.high, self.low.shape, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        require(len(self) <= MAX_FEATURES, "low", f"at most {MAX_FEATURES:,} numbers")
        require((self.high >= self.low).all(), "high", "at least low")
        require(self.names is None or len(self.names) == len(self), "names", "one a feature")
        require(1 <= self.width <= MAX_WIDTH, "width", f"from 1 to {MAX_WIDTH}")

    @classmethod
    def calibrated(cls, rows: Floats, names: tuple[str, ...] | None, width: int) -> Self:
        """The ranges that `rows` span."""
        if rows.shape[1] > MAX_FEATURES:
            raise BitneuronError(
                f"a network takes at most {MAX_FEATURES:,} features, not {rows.shape[1]:,}"
            )
        if np.abs(rows).max() > MAX_MAGNITUDE:
            raise BitneuronError(f"the data holds a value beyond {MAX_MAGNITUDE:g}")
        return cls(names, rows.min(axis=0), rows.max(axis=0), width)

    def __len__(self) -> int:
        return len(self.low)

    @property
    def step(self) -> Floats:
        """What one code is worth. It is 0 for a feature that never varied."""
        return (self.high - self.low) / (2**self.width - 1)

    def clipped(self, rows: Floats) -> Floats:
        """`rows`, held within the ranges."""
        return np.clip(rows, self.low, self.high)

    def codes(self, rows: Floats) -> Integers:
        """The nearest code to each value. Those beyond the range saturate."""
        above = self.clipped(rows) - self.low
        return np.rint(above / np.where(self.step > 0, self.step, np.inf)).astype(np.int64)

    def rounded(self, rows: Floats) -> Floats:
        """The values that the codes of `rows` stand for."""
        return self.low + self.codes(rows) * self.step

    def saturated(self, rows: Floats) -> int:
        """How many values lie beyond their range, by more than a file's rounding would explain."""
        slack = 1e-6 * (self.high - self.low)
        return int(np.count_nonzero((rows < self.low - slack) | (rows > self.high + slack)))
