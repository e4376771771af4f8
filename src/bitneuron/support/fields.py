"""Checked access to the fields of a stored network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitneuron.support.errors import BitneuronError


@dataclass(frozen=True)
class Fields:
    """A JSON object from the file `path`. Each getter refuses a field that is not as described."""

    path: str
    content: Any
    prefix: str = ""

    def damaged(self, key: str, expected: str) -> BitneuronError:
        """The error for a field that is not what it must be."""
        return BitneuronError(f"{self.path} is damaged: {self.prefix}{key} must be {expected}")

    def get(self, key: str) -> Any:
        """A field as it stands, or None."""
        return self.content.get(key) if isinstance(self.content, dict) else None

    def part(self, key: str) -> "Fields":
        """An object."""
        return Fields(self.path, self.get(key), f"{self.prefix}{key}.")

    def parts(self, key: str, most: int) -> list["Fields"]:
        """A list of 1 to `most` objects."""
        items = self.get(key)
        if not isinstance(items, list) or not 1 <= len(items) <= most:
            raise self.damaged(key, f"a list of 1 to {most} objects")
        return [Fields(self.path, x, f"{self.prefix}{key}[{k}].") for k, x in enumerate(items)]

    def integer(self, key: str, low: int, high: int) -> int:
        """A whole number from `low` to `high`."""
        value = self.get(key)
        if type(value) is not int or not low <= value <= high:
            raise self.damaged(key, f"a whole number from {low:,} to {high:,}")
        return value

    def text(self, key: str) -> str:
        """A string."""
        if not isinstance(value := self.get(key), str):
            raise self.damaged(key, "text")
        return value

    def names(self, key: str, count: int | None = None) -> tuple[str, ...]:
        """A list of distinct strings, `count` of them if that is given."""
        items = self.get(key)
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise self.damaged(key, "a list of names")
        if len(set(items)) != len(items) or count not in (None, len(items)):
            raise self.damaged(key, f"{count or len(items)} distinct names")
        return tuple(items)

    def floats(self, key: str, shape: Sequence[int | None]) -> NDArray[np.float64]:
        """An array of finite numbers. None in `shape` stands for any length but 0."""
        return self._array(key, shape, "if", "finite numbers").astype(np.float64)

    def integers(
        self, key: str, shape: Sequence[int | None], low: int, high: int
    ) -> NDArray[np.int64]:
        """An array of whole numbers from `low` to `high`."""
        array = self._array(key, shape, "i", "whole numbers")
        if array.min() < low or array.max() > high:
            raise self.damaged(key, f"from {low:,} to {high:,}")
        return array.astype(np.int64)

    def _array(self, key: str, shape: Sequence[int | None], kinds: str, what: str) -> NDArray[Any]:
        try:
            array = np.array(self.get(key))
        except ValueError:
            array = np.array(None)
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if not (fits and array.size and array.dtype.kind in kinds and np.isfinite(array).all()):
            raise self.damaged(key, f"{' by '.join(str(n or 'n') for n in shape)} {what}")
        return array
