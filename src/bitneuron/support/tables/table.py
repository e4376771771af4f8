"""Columns by name, whatever holds them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.tables.cells import is_word, normalised, number
from bitneuron.support.text import listed, shown

BATCH_CELLS = 1 << 18
type Batch = Chunk | DataTable
"""Some rows of a table, or all of them."""


class DataTable(ABC):
    """All the rows. `header` names every column, or is None. `path` names the table in messages."""

    stated_mark: str | None = None

    def __init__(self, path: str, header: tuple[str, ...] | None, width: int) -> None:
        self.path, self.header, self.width = path, header, width
        self._left_out: set[int] = set()
        self._headings: dict[str, list[int]] = {}
        for column, heading in enumerate(header or ()):
            self._add_heading(heading, [column])
            if re.fullmatch(r"(Unnamed: \d+(\.\d+)?)?", heading):  # A data frame's index.
                self._left_out.add(column)

    def _add_heading(self, heading: str, columns: Sequence[int]) -> None:
        # Exporters turn the heading "width (cm)" into the name "width__cm_".
        identifier = re.sub(r"[^\w+]|^(?=\d)", "_", heading)
        for spelling in set(map(normalised, (heading, heading.lstrip("#"), identifier))):
            self._headings.setdefault(spelling, []).extend(columns)

    @abstractmethod
    def batches(self) -> Iterator[Chunk]:
        """The rows, some `BATCH_CELLS` cells at a time, for work in bounded memory."""

    def has(self, name: str) -> bool:
        """Whether a column has this heading, in any case."""
        return normalised(name) in self._headings

    def named(self, name: str) -> list[int]:
        """Every column with this heading or, without headings, this number from 1."""
        if alike := self._headings.get(normalised(name)):
            return [k for k in alike if self.header and self.header[k] == name.strip()] or alike
        if not self._headings and name in map(str, range(1, self.width + 1)):
            return [int(name) - 1]
        known = (
            listed(self.header or [*self._headings])
            or f"no header, and columns 1 to {self.width:,}"
        )
        raise BitneuronError(f"{self.path} has no column {shown(name)}: it has {known}")

    def column(self, name: str) -> int:
        """The one column that is `named` so."""
        found = self.named(name)
        if len(found) > 1:
            raise BitneuronError(f"{self.path} has {len(found):,} columns named {shown(name)}")
        if found[0] in self._left_out:
            raise BitneuronError(f"{self.path}: column {shown(name)} is needed, yet left out")
        return found[0]

    def rest(self, *taken: int | None) -> list[int]:
        """Every column but those `taken`, ignored, or without a heading."""
        return sorted(set(range(self.width)) - self._left_out - set(taken))

    def names(self, columns: Sequence[int]) -> tuple[str, ...] | None:
        """The headings of `columns`, which must be distinct, or None without a header."""
        return self.header and tuple(self.header[self.column(self.header[k])] for k in columns)

    def numbers(self, columns: Sequence[int], *, missing: bool = False) -> Floats:
        """The finite numbers in `columns`. With `missing`, a cell without a value is NaN."""
        buffer = bytearray()  # It grows in place. Joining arrays would hold every number twice.
        for chunk in self.batches():
            buffer += chunk.numbers(columns, missing=missing).tobytes()
        return np.frombuffer(buffer).reshape(-1, len(columns))

    def text(self, column: int, *, missing: bool = False) -> list[str]:
        """A column's cells, equal ones as one object. Only with `missing` may one be empty."""
        seen: dict[str, str] = {}
        cells = (cell for chunk in self.batches() for cell in chunk.text(column, missing=missing))
        return [seen.setdefault(cell, cell) for cell in cells]

    def shape(self, column: int) -> tuple[int, ...]:
        """The shape of a row of the array that a column is part of, if any."""
        return ()

    def array(self, name: str) -> Floats:
        """The numbers under a name: one column, or a whole array in its own shape."""
        columns = self.named(name)
        shape = self.shape(columns[0])
        return self.numbers(columns if shape else [self.column(name)]).reshape(-1, *shape)

    def error(self, row: int, column: int, cause: object) -> BitneuronError:
        """The error for one cell. `row` counts from 1, as a spreadsheet does."""
        name = shown(self.header[column]) if self.header else column + 1
        return BitneuronError(f"{self.path}, row {row}, column {name}: {cause}")


class Chunk(ABC):
    """Rows that follow one another in `table`. `numbers` and `text` are as the table's."""

    table: DataTable
    row_numbers: Sequence[int]

    @abstractmethod
    def cells(self, column: int) -> list[str]:
        """A column as text."""

    @abstractmethod
    def floats(self, columns: Sequence[int]) -> Floats | None:
        """The columns as NumPy converts them at once, or None if each cell must be read alone."""

    def decimal_mark(self, columns: Sequence[int]) -> str | None:
        """The decimal mark of the numbers in `columns`, or None if nothing shows it."""
        return "."

    def numbers(self, columns: Sequence[int], *, missing: bool = False) -> Floats:
        found = self.floats(columns)
        if found is not None and (np.isfinite(found) | (missing & np.isnan(found))).all():
            return found
        mark, stated = self.decimal_mark(columns), self.table.stated_mark is not None
        found = np.empty((len(self.row_numbers), len(columns)))
        for place, column in enumerate(columns):
            for row, cell in enumerate(cells := self.cells(column)):
                try:
                    found[row, place] = number(cell, mark, stated=stated, missing=missing)
                except ValueError as cause:
                    advice = "; --ignore leaves out a column" * all(map(is_word, cells))
                    raise self.table.error(
                        self.row_numbers[row], column, f"{cause}{advice}"
                    ) from None
        return found

    def text(self, column: int, *, missing: bool = False) -> list[str]:
        if "" in (cells := self.cells(column)) and not missing:
            raise self.table.error(self.row_numbers[cells.index("")], column, "the cell is empty")
        return cells
