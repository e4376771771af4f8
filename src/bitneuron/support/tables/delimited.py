"""A text file as a table. NumPy parses chunks of plain rows, and `csv` splits the others."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import dropwhile, islice, repeat

import numpy as np

from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, open_text
from bitneuron.support.tables.cells import is_word, readings
from bitneuron.support.tables.header import is_header
from bitneuron.support.tables.table import BATCH_CELLS, Chunk, DataTable
from bitneuron.support.text import listed

MAX_TEXT_BYTES = 256 << 20
_HEAD_CHARACTERS, _JUDGED_ROWS = 1 << 16, 32
_SEPARATORS = "\t;|, "
"""In order of preference, since a comma may be a decimal mark and a space part of a name."""
type Rows = dict[int, list[str]]
"""The cells of each row, by the number of its first line."""


def _filled(cells: list[str]) -> int:
    """The number of cells, without the empty last ones."""
    return len(list(dropwhile("".__eq__, reversed(cells))))


def _masked(text: str) -> str:
    """`text` with a letter in place of each quoted cell, so that every separator left is one."""
    return re.sub('"[^"]*"|[\'"]', "x", text)


def _dialect(head: list[str]) -> tuple[str, int]:
    """The separator, and how many a row has. The sample is taken from below any title."""
    text = "".join([line for line in head if line.strip() and line.lstrip()[0] != "#"] or head)
    lines = re.sub(" +", " ", _masked(text)).splitlines()
    sample = [line.strip(" ") for line in lines[len(lines) // 2 :][:8]]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    with suppress(csv.Error):  # A table of one column has no separator.
        separator = sniffer.sniff("\n".join(sample), _SEPARATORS).delimiter
        return separator, sample[0].count(separator)
    return ",", 0


def _whole_rows(text: io.TextIOWrapper, size: int) -> list[str]:
    """Lines of about `size` characters in all, and at least four. They end outside quotes."""
    lines = [*text.readlines(size), *islice(text, 3)]
    inside = "".join(lines).count('"') % 2
    while inside and (line := text.readline()):
        lines.append(line)
        inside ^= line.count('"') % 2
    return lines


def _without_title(rows: Rows) -> Rows:
    """Drop leading rows of one word or phrase, above a wider table."""
    table = dict(dropwhile(lambda row: _filled(row[1]) == 1 and is_word(row[1][0]), rows.items()))
    top, first = (next(iter(each.values()), []) for each in (rows, table))
    # Above a word and numbers, a row that is padded to their width is data with missing cells.
    data = len(top) == len(first) > 0 and is_word(first[0]) and any(map(readings, first))
    return table if _filled(first) > 1 and not data else rows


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
        self.path, self.stated_mark = str(path), mark
        self._open = open_text(path, limit=MAX_TEXT_BYTES)
        lines = _whole_rows(self._open(), _HEAD_CHARACTERS)
        self.separator, self._separators = _dialect(lines)
        if lines and (stated := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
            self.separator, lines[0] = stated[1], "\n"
        every = self.split(lines, 1)
        self.head = _without_title({k: row for k, row in every.items() if any(row)})
        if not self.head:
            raise BitneuronError(f"{path} is empty")
        top = min(self.head)
        names = self._take_header(lines, header, expected)
        if not (rows := list(self.head.values())):
            raise BitneuronError(f"{path} has a header but no rows")
        self._first_row = top if top in self.head else min(k for k in every if k > top)
        self.fewest_cells = _filled(names or rows[0])
        width = len(names) or min(max(map(_filled, rows)), len(rows[0]))
        super().__init__(str(path), tuple(names) or None, width)
        self._left_out.update(column for name in ignore for column in self.named(name))

    def _take_header(
        self, lines: list[str], stated: bool | None, expected: Collection[str]
    ) -> list[str]:
        """The headings, if there are any. They are taken out of `head`, the first rows."""
        start, rows = min(self.head), list(self.head.values())[:_JUDGED_ROWS]
        found = False if stated is False else is_header(rows, expected)
        if stated is None and found is None:
            raise BitneuronError(
                f"{self.path}, row {start}: {listed(rows[0])} could be a header or a row of data: "
                "add --header or --no-header (header= in Python)"
            )
        # numpy.savetxt writes the header as a comment, just above the first row.
        above = lines[start - 2].strip() if start > 1 else ""
        if stated is not False and not found and above.startswith("#"):
            names = self.split([above.replace('"', "").lstrip("# ")], 0)[0]
            if len(names) == len(rows[0]) and (stated or is_header([names, *rows], expected)):
                return names
        return self.head.pop(start) if stated or found else []

    def split(self, lines: list[str], first: int) -> Rows:
        """The rows in `lines`, which are numbered from `first`. A comment has no cells."""
        lines = ["\n" if self._is_comment(line) else line for line in lines]
        if self.separator == " ":
            lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        rows, done = {}, 0
        try:
            for cells in reader:
                # A stray quotation mark swallows the rows below it, so such a cell must be proper.
                if "\n" in "".join(cells):
                    next(csv.reader(lines[done : reader.line_num], reader.dialect, strict=True))
                rows[first + done], done = [cell.strip() for cell in cells], reader.line_num
        except csv.Error as error:
            cause = f"a quotation mark is not closed, or a cell is too long ({error})"
            raise BitneuronError(f"{self.path}, row {first + done}: {cause}") from error
        return rows

    def _is_comment(self, line: str) -> bool:
        """In a row that is as wide as the others, `#N/A` or `#1` is a cell."""
        if (start := line.lstrip(" ")[:2]).startswith("#"):
            return start == "# " or _masked(line).count(self.separator) != self._separators
        return False

    def batches(self) -> Iterator[Chunk]:
        text, first, gap = self._open(), self._first_row, None
        list(islice(text, first - 1))
        lines = _whole_rows(text, 2 * BATCH_CELLS)
        while lines:
            chunk = _Lines(self, lines, first, gap)
            first, gap, lines = first + len(lines), chunk.gap, _whole_rows(text, 2 * BATCH_CELLS)
            if not lines and "total" in chunk.source.lower():
                totals = [re.fullmatch(r"(?i)(grand )?totals?:?", x) for x in chunk.cells(0)]
                if any(totals[-1:]) and not any(totals[:-1]):
                    raise self.error(chunk.row_numbers[-1], 0, "delete this row of totals")
            if chunk.row_numbers:
                yield chunk


class _Lines(Chunk):
    """The rows in `lines`. `gap` is the first row of empty cells in them or above, if any."""

    table: DelimitedTable

    def __init__(
        self, table: DelimitedTable, lines: list[str], first: int, gap: int | None
    ) -> None:
        self.table, self._lines, self.source, self.gap = table, lines, "".join(lines), gap
        self.row_numbers: Sequence[int] = range(first, first + len(lines))
        if table.separator == " ":
            widths = set(map(len, map(str.split, lines)))
        else:
            widths = {count + 1 for count in set(map(str.count, lines, repeat(table.separator)))}
        comment_or_empty = rf"\n(?: *#|[\s{re.escape(table.separator)}]*?\n)"
        odd = re.search(comment_or_empty, "\n" + self.source.removesuffix("\n") + "\n")
        self._plain = widths == {table.width} and not odd and '"' not in self.source
        if not self._plain:
            rows = table.split(lines, first)
            self.gap = gap or next((k for k, row in rows.items() if row and not any(row)), None)
            self.row_numbers = [k for k, row in rows.items() if any(row)]
            self._rows = [self._checked(k, rows[k]) for k in self.row_numbers]

    def _checked(self, number: int, row: list[str]) -> list[str]:
        table = self.table
        if _filled(row) > table.width or len(row) < table.fewest_cells:
            top = f"the {'header' if table.header else 'first row'} has {table.width} cells"
            raise BitneuronError(f"{table.path}, row {number}: {top}, and it has {len(row)}")
        return row + [""] * (table.width - len(row))

    @cached_property
    def _rows(self) -> list[list[str]]:
        return list(map(str.split, self._lines, repeat(self.table.separator.strip(" ") or None)))

    def cells(self, column: int) -> list[str]:
        return [row[column].strip() for row in self._rows]

    def decimal_mark(self, columns: Sequence[int]) -> str | None:
        cells = (row[k] for row in self.table.head.values() for k in columns if k < len(row))
        shown = (readings(cell) for cell in cells if "." in cell or "," in cell)
        # Where commas or spaces part the cells, nobody writes points between thousands.
        usual = "." if self.table.separator in ", " else None
        return self.table.stated_mark or next((min(x) for x in shown if len(x) == 1), usual)

    def floats(self, columns: Sequence[int]) -> Floats | None:
        mark, separator, lines = self.decimal_mark(columns), self.table.separator, self._lines
        if not self._plain or mark == separator or (mark is None and "." in self.source):
            return None
        if mark == ",":  # With the marks swapped, a point fails to parse, as it should.
            lines = self.source.translate(str.maketrans(".,", ",.")).split("\n")
        with suppress(ValueError):
            delimiter = separator.strip(" ") or None
            return np.loadtxt(lines, comments=None, delimiter=delimiter, usecols=columns, ndmin=2)
        return None

    def numbers(self, columns: Sequence[int], *, missing: bool = False) -> Floats:
        # A spreadsheet's spacer looks like a row whose values are all missing.
        if self.gap and self.gap < self.row_numbers[-1] and (missing or self.table.width == 1):
            raise self.table.error(self.gap, 0, "the whole row is empty: delete it, or fill it in")
        return super().numbers(columns, missing=missing)
