"""The lines of a text file, and how they split into rows of cells."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, read_bytes
from bitneuron.support.tables.cells import any_value

MAX_TEXT_BYTES = 256 << 20
SPACES = " "
_SEPARATORS = "\t;,|"
_SAMPLE = 1 << 18
_HASH = re.compile(r" *#( +)?")


@dataclass(frozen=True)
class Record:
    """One row. `number` is as a spreadsheet shows it, and `end` counts the lines up to its last.

    `prefix` is "# " or "#" if its line starts so. "#" stays in the first cell, and "# " does not.
    """

    number: int
    end: int
    cells: list[str]
    prefix: str = ""

    @property
    def filled(self) -> int:
        """The number of cells, without the empty last ones."""
        return next((k + 1 for k in reversed(range(len(self.cells))) if self.cells[k]), 0)

    @property
    def is_gap(self) -> bool:
        """Whether it has cells, unlike a blank line, but all are empty."""
        return bool(self.cells) and not (self.filled or self.prefix)

    def is_comment(self, width: int) -> bool:
        """Whether it is a comment. In a row of `width` cells, `#N/A` or `#1` is a cell."""
        return self.prefix == "# " or (self.prefix == "#" and len(self.cells) != width)


class Lines:
    """A text file, which can be gone through any number of times."""

    def __init__(self, path: PathLike) -> None:
        self.path, self._data = path, read_bytes(path, limit=MAX_TEXT_BYTES)
        marked = self._data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encodings = ["utf_16"] if marked else ["utf_8_sig", "cp1252"]
        self.encoding = next(filter(self._decodes, encodings), None)
        sample = self.open().readlines(_SAMPLE) if self.encoding else []
        if not self.encoding or any("\0" in line for line in sample):
            raise BitneuronError(f'{path} is not a text file: save it as "CSV UTF-8"')
        self.stated = re.fullmatch(r'"?sep=(.)"?\s*', sample[0]) if sample else None
        self.separator = self.stated[1] if self.stated else _separator(sample)

    def _decodes(self, encoding: str) -> bool:
        with suppress(UnicodeError):
            text = io.TextIOWrapper(io.BytesIO(self._data), encoding)
            while text.read(_SAMPLE):
                pass
            return True
        return False

    def open(self) -> io.TextIOWrapper:
        """The text from its start, with every line ending as a newline."""
        return io.TextIOWrapper(io.BytesIO(self._data), self.encoding)

    def records(
        self, lines: Sequence[str], more: Iterator[str], number: int = 0
    ) -> Iterator[Record]:
        """The rows that start in `lines`, counted on from `number`. The last may end in `more`."""
        source, end = chain(lines, more), 0
        while end < len(lines):
            line, number, taken = next(source), number + 1, 1
            prefix = ""
            if start := _HASH.match(line):
                prefix, line = ("# ", line[start.end() :]) if start[1] else ("#", line)
            if prefix and line.count('"') % 2:
                line = line.replace('"', "")
            try:
                cells = _split(line.rstrip("\n") + "\n", self.separator)
                # A stray quotation mark swallows the rows below it, so such a cell must be proper.
                if cells and cells[-1].endswith("\n"):
                    reader = csv.reader(
                        chain([line], source),
                        delimiter=self.separator,
                        skipinitialspace=True,
                        strict=True,
                    )
                    cells, taken = next(reader), reader.line_num
            except csv.Error as error:
                cause = f"a quotation mark is not closed, or a cell is too long ({error})"
                raise BitneuronError(f"{self.path}, row {number}: {cause}") from error
            end += taken
            yield Record(number, end, [cell.strip() for cell in cells], prefix)


def _split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        line = line.replace("\t", SPACES).strip() + "\n"
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _separator(sample: Sequence[str]) -> str:
    """The separator that splits the most rows alike. Commas may be decimal, so they lose ties."""
    lines = [line for line in sample if not _HASH.match(line)][:200]

    def alike(separator: str) -> int:
        with suppress(csv.Error):
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
            return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        return 0

    best = max(_SEPARATORS, key=alike)
    spaced = [words for words in map(str.split, lines) if len(words) > 1]
    numeric = sum(any(any_value(word) is not None for word in words) for words in spaced)
    if numeric > 2 * alike(best):
        return SPACES
    return best if alike(best) else ","
