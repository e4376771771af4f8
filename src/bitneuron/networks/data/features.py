"""How a network's inputs become the numbers on its `features` port."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.schema import require, require_array

MAX_FEATURES = 32_768
MAX_NEURONS = 4096
"""The most in one layer. It is also the most features of a network that takes them all at once."""
MAX_FEATURE_WIDTH = 16
MAX_MAGNITUDE = 1e100


def in_chunks(function: Callable[[Any], Any], rows: NDArray[Any], size: int = 2048) -> NDArray[Any]:
    """`function` of `rows`, up to `size` at a time, so that what it works with stays small."""
    size = max(size, 1)
    return np.concatenate([function(part) for part in np.split(rows, range(size, len(rows), size))])


def predicted_classes(scores: Callable[[Floats], Floats], rows: Floats) -> Integers:
    """For each of `rows`, the class with the highest of its `scores`."""
    with np.errstate(all="ignore"):
        return in_chunks(lambda part: scores(part).argmax(axis=1), rows)


def confusion_matrix(first: Integers, second: Integers, classes: int) -> Integers:
    """How many rows are of each class in `first`, down, and of each in `second`, across.

    Rows of the unknown class -1 in `first` are left out.
    """
    met = np.zeros((classes + 1, classes), np.int64)
    np.add.at(met, (first, second), 1)
    return met[:-1]


@dataclass(frozen=True, eq=False)
class Features:
    """Each feature's range, `low` to `high`, is spread over the codes 0 to 2^`width` - 1.

    With an `integer_type`, the model's own inputs are of that type. Their range is the type's, and
    the hardware's port takes them as they are.
    """

    names: tuple[str, ...] | None
    low: Floats
    high: Floats
    width: int
    integer_type: Literal["int8", "uint8"] | None = None

    def __post_init__(self) -> None:
        require_array("low", self.low, [None], -MAX_MAGNITUDE, MAX_MAGNITUDE)
        require_array("high", self.high, self.low.shape, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        require(len(self) <= MAX_FEATURES, "low", f"at most {MAX_FEATURES:,} numbers")
        require((self.high >= self.low).all(), "high", "at least low")
        require(self.names is None or len(self.names) == len(self), "names", "one a feature")
        require(1 <= self.width <= MAX_FEATURE_WIDTH, "width", f"from 1 to {MAX_FEATURE_WIDTH}")

    @classmethod
    def of_integers(cls, names: tuple[str, ...] | None, count: int, integer_type: Any) -> Self:
        """`count` features of an `integer_type`."""
        limits = np.iinfo(integer_type)
        low, high = np.full(count, float(limits.min)), np.full(count, float(limits.max))
        return cls(names, low, high, limits.bits, integer_type)

    @property
    def is_signed(self) -> bool:
        """Whether the port carries two's complement."""
        return self.integer_type == "int8"

    @property
    def port_offset(self) -> int:
        """The port carries each code less this."""
        return 2 ** (self.width - 1) if self.is_signed else 0

    def __len__(self) -> int:
        return len(self.low)

    @property
    def resolution(self) -> Floats:
        """What one code is worth. It is 0 for a feature that never varied."""
        return (self.high - self.low) / (2**self.width - 1)

    def clipped(self, rows: Floats) -> Floats:
        """`rows`, held within the ranges."""
        return np.clip(rows, self.low, self.high)

    def codes(self, rows: Floats) -> Integers:
        """The nearest code to each value. Those beyond the range saturate."""
        resolution = np.where(self.resolution > 0, self.resolution, np.inf)
        return np.rint((self.clipped(rows) - self.low) / resolution).astype(np.int64)

    def rounded(self, rows: Floats) -> Floats:
        """The values that the codes of `rows` stand for."""
        return self.low + self.codes(rows) * self.resolution

    def out_of_range(self, rows: Floats) -> NDArray[np.bool_]:
        """Which values lie beyond their range, by more than a file's rounding would explain."""
        slack = 1e-6 * (self.high - self.low)
        return (rows < self.low - slack) | (rows > self.high + slack)

    def out_of_range_counts(self, rows: Floats) -> Integers:
        """How many of each feature's values are out of range."""
        return in_chunks(lambda part: [self.out_of_range(part).sum(axis=0)], rows).sum(axis=0)

    def by_name(self, counts: Integers) -> dict[str, int]:
        """The `counts` that are not 0, highest first, by each feature's heading or number."""
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return {self.names[k] if self.names else str(k + 1): int(counts[k]) for k in order}
