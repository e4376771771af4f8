"""The one reader of users' CSV files. docs/formats.md gives its rules."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, read_bytes
from bitneuron.support.text import listed, shown

MAX_BYTES = 256 << 20
_SAMPLE = 1 << 18
_SEPARATORS = "\t;,|"
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _number(cell: str) -> float | None:
    """The value of a cell with either decimal mark, or None."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


@dataclass(frozen=True)
class Dataset:
    """The cells of a table. `lines` holds each row's number as a spreadsheet shows it."""

    path: str
    header: tuple[str, ...] | None
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]
    separator: str

    @property
    def columns(self) -> list[int]:
        """Every column but those without a heading of their own, such as a data frame's index."""
        every = range(len(self.rows[0]))
        return [k for k in every if not (self.header and _UNNAMED.fullmatch(self.header[k]))]

    @cached_property
    def _headings(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for column, heading in enumerate(self.header or ()):
            # Exporters turn the heading "width (cm)" into the name "width__cm_".
            identifier = re.sub(r"[^\w+]|^(?=\d)", "_", heading)
            for key in {heading.casefold(), identifier.casefold()}:
                found.setdefault(key, []).append(column)
        return found

    def has(self, name: str) -> bool:
        """Whether a column has this heading, in any case."""
        return name.strip().casefold() in self._headings

    def column(self, name: str) -> int:
        """The column with this heading or, in a file without a header, this number from 1."""
        if self.header is None:
            if name in map(str, range(1, len(self.rows[0]) + 1)):
                return int(name) - 1
            raise BitneuronError(f"{self.path} has no header row, so no column {shown(name)}")
        alike = self._headings.get(name.strip().casefold(), [])
        found = [k for k in alike if self.header[k] == name.strip()] or alike
        if len(found) > 1:
            raise BitneuronError(f"{self.path} has {len(found)} columns named {shown(name)}")
        if not found:
            some = listed(self.header)
            raise BitneuronError(f"{self.path} has no column {shown(name)}: it has {some}")
        return found[0]

    def names(self, columns: Sequence[int]) -> tuple[str, ...] | None:
        """The headings of `columns`, which must be distinct, or None without a header."""
        if self.header is None:
            return None
        return tuple(self.header[self.column(self.header[k])] for k in columns)

    def text(self, column: int) -> list[str]:
        """A column's cells, of which none may be empty."""
        cells = [row[column].strip() for row in self.rows]
        if "" in cells:
            raise self._bad(cells.index(""), column, "the cell is empty")
        return cells

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """The finite numbers in `columns`, with one row for each of the file's."""
        if not columns:
            raise BitneuronError(f"{self.path} has no column of numbers")
        mark = self._decimal_mark(columns)
        if mark == ".":
            with suppress(ValueError):
                table = np.array(list(map(itemgetter(*columns), self.rows)), np.float64)
                if np.isfinite(table).all():
                    return table.reshape(len(self.rows), len(columns))
        rows = range(len(self.rows))
        return np.array([[self._cell(row, column, mark) for column in columns] for row in rows])

    def _decimal_mark(self, columns: Sequence[int]) -> str:
        """The mark of the first number that cannot be a thousand or more with a separator."""
        doubtful = None
        for row, cells in enumerate(self.rows):
            if self.separator == "," and "," not in "".join(cells):
                return "."
            for column in columns:
                cell = cells[column].strip()
                if _GROUPED.fullmatch(cell):
                    if "," in cell or self.separator == ";":
                        doubtful = doubtful or (row, column, cell)
                elif _COMMA_NUMBER.fullmatch(cell):
                    return ","
                elif "." in cell and _number(cell) is not None:
                    return "."
        if doubtful:
            row, column, cell = doubtful
            advice = "save it without thousands separators, or with another number of decimals"
            raise self._bad(row, column, f"{shown(cell)} is ambiguous: {advice}")
        return "."

    def _cell(self, row: int, column: int, mark: str) -> float:
        cell = self.rows[row][column].strip()
        if not cell:
            raise self._bad(row, column, "the cell is empty")
        value = _number(cell)
        if value is None or not math.isfinite(value):
            raise self._bad(row, column, f"{shown(cell)} is not a plain, finite number")
        if ("," if mark == "." else ".") in cell:
            cause = f"the file's decimal mark is {mark!r}, so {shown(cell)} is not a plain number"
            raise self._bad(row, column, cause)
        return value

    def _bad(self, row: int, column: int, cause: str) -> BitneuronError:
        name = shown(self.header[column]) if self.header else column + 1
        return BitneuronError(f"{self.path}, row {self.lines[row]}, column {name}: {cause}")


def read_csv(path: PathLike, *, expected: Collection[str] = ()) -> Dataset:
    """Read a table, with or without a header.

    `expected` are headings that the caller looks for: a first row with most of them is a header.
    """
    text = _text(path)
    stated = re.match(r'"?sep=(.)"?\s*\n', text)
    separator = stated[1] if stated else _separator(text[:_SAMPLE])
    records = _records(path, text, separator)
    records = _without_title(records[bool(stated) :])
    if not records:
        raise BitneuronError(f"{path} is empty")

    first = [cell.strip() for cell in records[0][1]]
    first[0] = first[0].removeprefix("# ")
    width = max(_filled(row) for _, row in records[:2])
    for line, row in records:
        if _filled(row) > max(width, len(first)) or len(row) < _filled(first):
            raise BitneuronError(
                f"{path}, row {line}: the first row has {len(first)} cells, and it has {len(row)}"
            )
    has_header = _is_header(first, [row for _, row in records[1:9]], expected)
    if has_header and len(records) == 1:
        raise BitneuronError(f"{path} has a header but no rows")
    if has_header and width > len(first):
        raise BitneuronError(
            f"{path}, row {records[1][0]}: the header has {len(first)} cells, and it has {width}"
        )
    width = max(_filled(row) for _, row in records)
    lines, rows = zip(*records[has_header:], strict=True)
    for row in (first, *rows):
        row[width:] = []
        row += [""] * (width - len(row))
    return Dataset(str(path), tuple(first) if has_header else None, rows, lines, separator)


def _records(
    path: PathLike, text: str, separator: str, strict: bool = False
) -> list[tuple[int, list[str]]]:
    """Each row that is not empty, with its number."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    rows: list[list[str]] = []
    try:
        rows.extend(reader)
    except csv.Error as error:
        cause = f"a quotation mark is not closed, or a cell is too long ({error})"
        raise BitneuronError(f"{path}, row {len(rows) + 1}: {cause}") from error
    # A stray quotation mark swallows the rows below it, so cells of several lines must be proper.
    if reader.line_num > len(rows) and not strict:
        return _records(path, text, separator, strict=True)
    return [(n, row) for n, row in enumerate(rows, 1) if any(map(str.strip, row))]


def _text(path: PathLike) -> str:
    with suppress(UnicodeDecodeError):
        text = read_bytes(path, limit=MAX_BYTES).decode("utf-8-sig")
        if "\0" not in text:
            return text
    raise BitneuronError(f'{path} is not UTF-8 text: save it as "CSV UTF-8"')


def _separator(sample: str) -> str:
    """The separator that splits the most rows alike. Commas may be decimal, so they lose ties."""

    def alike(separator: str) -> int:
        with suppress(csv.Error):
            rows = csv.reader(io.StringIO(sample, newline=""), delimiter=separator)
            return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        return 0

    best = max(_SEPARATORS, key=alike)
    return best if alike(best) else ","


def _filled(row: Sequence[str]) -> int:
    """The length of a row without its empty last cells."""
    return next(k + 1 for k in reversed(range(len(row))) if row[k].strip())


def _without_title(records: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Drop leading rows of one cell of text, above a wider table."""
    for index, (_, row) in enumerate(records):
        if _filled(row) > 1:
            return records[index:]
        if _number(row[0]) is not None:
            break
    return records


def _is_header(first: list[str], below: list[list[str]], expected: Collection[str]) -> bool:
    names = {cell.casefold() for cell in first}
    wanted = {name.strip().casefold() for name in expected}
    if 2 * len(wanted & names) > len(wanted) and (len(wanted) > 2 or None in map(_number, wanted)):
        return True
    # A data frame without names numbers its columns.
    if [cell for cell in first if cell][:4] == ["0", "1", "2", "3"]:
        digits = [cell for cell in first if cell.isdigit()]
        if digits == list(map(str, range(len(digits)))) and len(digits) >= len(first) - 2:
            return True
    numeric = {k for row in below for k, cell in enumerate(row) if _number(cell) is not None}
    tops = [cell for k, cell in enumerate(first) if cell and (k in numeric or not numeric)]
    return 2 * sum(_number(cell) is None for cell in tops) > len(tops)
