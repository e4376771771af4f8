"""Columns by name, whatever holds them."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import listed, shown

BATCH_CELLS = 1 << 18
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")


def folded(name: str) -> str:
    """A heading without what may differ between two spellings of it."""
    return unicodedata.normalize("NFKC", name).lstrip("#").strip().casefold()


class Batch(ABC):
    """Rows that follow one another in a table."""

    @abstractmethod
    def numbers(self, columns: Sequence[int], *, missing: bool = False) -> Floats:
        """The finite numbers in `columns`. With `missing`, a cell without a value is NaN."""

    @abstractmethod
    def text(self, column: int, *, missing: bool = False) -> list[str]:
        """A column's cells. Only with `missing` may one be empty."""


class DataTable(Batch):
    """All the rows. `header` names every column, or is None. `path` names the table in messages."""

    def __init__(self, path: str, header: tuple[str, ...] | None, width: int) -> None:
        self.path, self.header, self.width = path, header, width
        self._left_out = {k for k, name in enumerate(header or ()) if _UNNAMED.fullmatch(name)}
        self._headings: dict[str, list[int]] = {}
        for column, heading in enumerate(header or ()):
            self._name(heading, [column])

    def _name(self, heading: str, columns: Sequence[int]) -> None:
        # Exporters turn the heading "width (cm)" into the name "width__cm_".
        identifier = re.sub(r"[^\w+]|^(?=\d)", "_", heading)
        for key in {folded(heading), folded(identifier)}:
            self._headings.setdefault(key, []).extend(columns)

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """The rows, some `BATCH_CELLS` cells at a time, for work in bounded memory."""

    def has(self, name: str) -> bool:
        """Whether a column has this heading, in any case."""
        return folded(name) in self._headings

    def named(self, name: str) -> list[int]:
        """Every column that goes by `name`. There must be one."""
        if self.has(name):
            alike = self._headings[folded(name)]
            return [k for k in alike if self.header and self.header[k] == name.strip()] or alike
        if self.header is not None:
            some = listed(self.header)
            raise BitneuronError(f"{self.path} has no column {shown(name)}: it has {some}")
        if name not in map(str, range(1, self.width + 1)):
            raise BitneuronError(
                f"{self.path} has no header row, so no column {shown(name)}: "
                f"its columns are 1 to {self.width:,}"
            )
        return [int(name) - 1]

    def column(self, name: str) -> int:
        """The column with this heading or, in a table without a header, this number from 1."""
        found = self.named(name)
        if len(found) > 1:
            raise BitneuronError(f"{self.path} has {len(found):,} columns named {shown(name)}")
        if found[0] in self._left_out:
            raise BitneuronError(f"{self.path}: column {shown(name)} is needed, yet left out")
        return found[0]

    def rest(self, *taken: int | None) -> list[int]:
        """Every column but those `taken`, ignored, or without a heading, as a frame's index is."""
        return sorted(set(range(self.width)) - self._left_out - set(taken))

    def names(self, columns: Sequence[int]) -> tuple[str, ...] | None:
        """The headings of `columns`, which must be distinct, or None without a header."""
        if self.header is None:
            return None
        return tuple(self.header[self.column(self.header[k])] for k in columns)

    def numbers(self, columns: Sequence[int], *, missing: bool = False) -> Floats:
        # A buffer grows in place, where joining arrays would hold every number twice.
        buffer = bytearray()
        for batch in self.batches():
            buffer += batch.numbers(columns, missing=missing).tobytes()
        return np.frombuffer(buffer).reshape(-1, len(columns))

    def text(self, column: int, *, missing: bool = False) -> list[str]:
        shared: dict[str, str] = {}
        cells = (cell for batch in self.batches() for cell in batch.text(column, missing=missing))
        return [shared.setdefault(cell, cell) for cell in cells]

    def array(self, name: str) -> Floats:
        """The numbers under a name: one column, or a whole array in its own shape."""
        return self.numbers([self.column(name)])[:, 0]

    def shape(self, column: int) -> tuple[int, ...]:
        """The shape of a row of the array that a column is part of, if any."""
        return ()

    def bad(self, row: int, column: int, cause: object) -> BitneuronError:
        """The error for one cell. `row` counts from 1, as a spreadsheet does."""
        name = shown(self.header[column]) if self.header else column + 1
        return BitneuronError(f"{self.path}, row {row}, column {name}: {cause}")
