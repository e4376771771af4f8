"""A text file as a table. NumPy parses batches of plain rows, and `csv` splits the others."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike
from bitneuron.support.tables.cells import any_value, mark_shown, number
from bitneuron.support.tables.header import is_header, is_word
from bitneuron.support.tables.lines import SPACES, Lines, Record
from bitneuron.support.tables.table import BATCH_CELLS, Batch, DataTable
from bitneuron.support.text import listed

_HEAD_ROWS, _HEAD_CELLS = 32, 2048
"""The header is judged on this many rows with numbers, or on at least 4 with this many cells."""
_MAX_HEAD = 10_000
_QUOTED_COMMA = re.compile(r'"[^",\n]*\d,\d')
_SWAP = str.maketrans(".,", ",.")
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


def _head(lines: Lines) -> list[Record]:
    """The first records that are not empty."""
    text = lines.open()
    found, rows = [], 0
    first = text.readlines(16 * BATCH_CELLS)
    for record in islice(lines.records(first, text), bool(lines.stated), _MAX_HEAD):
        if record.filled:
            found.append(record)
            if not record.prefix:
                rows += bool(rows) or any(any_value(cell) is not None for cell in record.cells)
        if rows == _HEAD_ROWS or (rows >= 4 and rows * len(record.cells) >= _HEAD_CELLS):
            break
    return found


def _without_title(rows: list[Record]) -> list[Record]:
    """Drop leading rows of one word or phrase, above a wider table."""
    for index, row in enumerate(rows):
        if row.filled > 1:
            # If this row is a word and numbers, a padded row above is data with missing cells.
            data = is_word(row.cells[0]) and not all(any_value(x) is None for x in row.cells)
            padded = len(rows[0].cells) == len(row.cells)
            return rows if data and padded else rows[index:]
        if not is_word(row.cells[0]):
            break
    return rows


class DelimitedTable(DataTable):
    """`header` and `mark` are the user's `--header` and decimal mark, or None to infer them."""

    def __init__(
        self,
        path: PathLike,
        header: bool | None,
        mark: str | None,
        ignore: Sequence[str],
        expected: Collection[str],
    ) -> None:
        self.lines, self.stated_mark = Lines(path), mark
        self._marks: dict[tuple[int, ...], str | None] = {}
        head = _head(self.lines)
        bare = [each for each in head if not each.prefix] or head
        width = max((len(each.cells) for each in bare), default=1)
        rows = _without_title([each for each in head if not each.is_comment(width)])
        if not rows:
            raise BitneuronError(f"{path} is empty")
        first, *below = rows
        cells = [row.cells for row in rows]
        commented = _commented_header(head, first)
        if header is None:
            header = is_header(first.cells, cells[1:], expected)
            if header is None:
                raise BitneuronError(
                    f"{path}, row {first.number}: {listed(first.cells)} could be a header or a "
                    "row of data: add --header or --no-header (header= in Python)"
                )
            if not header and commented and is_header(commented.cells, cells, expected):
                header, first, below = True, commented, rows
        elif header and commented and not is_header(first.cells, cells[1:], expected):
            first, below = commented, rows
        if header and not below:
            raise BitneuronError(f"{path} has a header but no rows")

        self.first = first
        start = below[0] if header else first
        top = Record(1, 1, []) if self.lines.stated else Record(0, 0, [])
        self._above = next((each for each in reversed(head) if each.end < start.end), top)
        width = len(first.cells) if header else min(max(row.filled for row in rows), len(cells[0]))
        super().__init__(str(path), tuple(first.cells) if header else None, width)
        for name in ignore:
            self._left_out.update(self.named(name))

    def batches(self) -> Iterator[_Rows]:
        text = self.lines.open()
        for _ in range(self._above.end):
            text.readline()
        count, gap = self._above.number, 0
        lines = text.readlines(2 * BATCH_CELLS)
        while lines:
            rows = _Rows(self, lines, text, count)
            count += len(lines) if rows.plain else len(rows.records)
            if not (lines := text.readlines(2 * BATCH_CELLS)):
                rows.refuse_total()
            if not (gap or rows.plain):
                gap = next((row.number for row in rows.records if row.is_gap), 0)
            if rows.plain or rows.filled:
                rows.gap = gap * (gap < (count if rows.plain else rows.filled[-1].number))
                yield rows

    def mark(self, columns: Sequence[int]) -> str | None:
        """The decimal mark: as stated, or as the first number that has only one reading shows."""
        key = tuple(columns)
        if key not in self._marks:
            self._marks[key] = self.stated_mark or self._mark_shown(columns)
        return self._marks[key]

    def _mark_shown(self, columns: Sequence[int]) -> str | None:
        separator = self.lines.separator
        for rows in self.batches():
            if rows.plain and separator == ",":
                break
            if rows.has_marks:
                cells = (row.cells[k] for row in rows.filled for k in columns)
                if mark := next(filter(None, map(mark_shown, cells)), None):
                    return mark
        # Where commas or spaces part the cells, nobody writes points between thousands.
        return "." if separator in (",", SPACES) else None


def _commented_header(head: Sequence[Record], first: Record) -> Record | None:
    """The comment just above `first`, if it could be a header as `numpy.savetxt` writes it."""
    above = next((each for each in head if each.number == first.number - 1), None)
    return above if above and above.prefix and len(above.cells) == len(first.cells) else None


@dataclass(eq=False)
class _Rows(Batch):
    """The rows that start in `lines`, below row `count`. The last may end in `more`.

    `gap` is the number of a row of empty cells that has data below it, or 0.
    """

    table: DelimitedTable
    lines: list[str]
    more: Iterator[str]
    count: int
    gap: int = 0

    @cached_property
    def _text(self) -> str:
        return "".join(self.lines)

    @cached_property
    def plain(self) -> bool:
        """Whether each line is a row of the table's width, without quotation marks."""
        separator, text = self.table.lines.separator, "\n" + self._text.rstrip("\n") + "\n"
        empty = re.search(rf"\n(?:[^\S\n]|{re.escape(separator)})*\n", text)
        if empty or self.lines[-1] == "\n" or '"' in text or "\n#" in text or " #" in text:
            return False
        if separator == SPACES:
            return set(map(len, map(str.split, self.lines))) == {self.table.width}
        return set(map(str.count, self.lines, repeat(separator))) == {self.table.width - 1}

    @property
    def has_marks(self) -> bool:
        """Whether any cell could have a decimal mark."""
        if "." in self._text:
            return True
        if self.table.lines.separator == ",":
            return bool(_QUOTED_COMMA.search(self._text))
        return "," in self._text

    @cached_property
    def records(self) -> list[Record]:
        """Every row, be it empty or a comment."""
        return list(self.table.lines.records(self.lines, self.more, self.count))

    @cached_property
    def filled(self) -> list[Record]:
        """The rows of data, each with a cell for every column."""
        table, first = self.table, self.table.first
        least, rows = first.filled, []
        for row in self.records:
            if row.filled and not row.is_comment(len(first.cells)):
                if row.filled > table.width or len(row.cells) < least:
                    raise BitneuronError(
                        f"{table.path}, row {row.number}: the "
                        f"{'header' if table.header else 'first row'} has {table.width} cells, "
                        f"and it has {len(row.cells)}"
                    )
                row.cells.extend([""] * (table.width - len(row.cells)))
                rows.append(row)
        return rows

    def refuse_total(self) -> None:
        """Refuse a last row that is headed "Total" alone."""
        if "total" in self._text.lower():
            totals = [row for row in self.filled if _TOTAL.fullmatch(row.cells[0])]
            if totals and totals == self.filled[-1:]:
                raise self.table.bad(totals[0].number, 0, "delete this row of totals")

    def _parsed(self, lines: list[str], columns: Sequence[int], dtype: type) -> NDArray[Any]:
        separator = self.table.lines.separator.strip(SPACES) or None
        return np.loadtxt(lines, dtype, None, separator, usecols=columns, ndmin=2)

    def numbers(self, columns: Sequence[int], *, missing: bool = False) -> Floats:
        table, mark = self.table, self.table.mark(columns)
        # A spreadsheet's spacer looks like a row whose values are all missing.
        if self.gap and (missing or table.width == 1):
            raise table.bad(self.gap, 0, "the whole row is empty: delete it, or fill it in")
        if self.plain and (mark or not self.has_marks):
            # With the marks swapped, a point where the mark is a comma fails to parse.
            swap = mark == "," != table.lines.separator
            lines = self._text.translate(_SWAP).split("\n") if swap else self.lines
            with suppress(ValueError):
                found = self._parsed(lines, columns, np.float64)
                if np.isfinite(found).all() and (swap or mark != ","):
                    return found
        stated, values = table.stated_mark is not None, []
        for row in self.filled:
            for k in columns:
                try:
                    values.append(number(row.cells[k], mark, stated=stated, missing=missing))
                except ValueError as cause:
                    advice = "; --ignore leaves out a column that is not wanted"
                    words = all(is_word(each.cells[k]) for each in self.filled)
                    raise table.bad(row.number, k, f"{cause}{advice * words}") from None
        return np.reshape(values, (-1, len(columns)))

    def text(self, column: int, *, missing: bool = False) -> list[str]:
        if self.plain:
            cells = list(map(str.strip, self._parsed(self.lines, [column], object)[:, 0]))
        else:
            cells = [row.cells[column] for row in self.filled]
        if not missing and "" in cells:
            raise self.table.bad(self.filled[cells.index("")].number, column, "the cell is empty")
        return cells
