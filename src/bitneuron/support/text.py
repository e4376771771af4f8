"""Tables, numbers and users' words as text, for the terminal and the report."""

import csv
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain


@dataclass(frozen=True)
class TextTable:
    """Formatted cells under `headers`. The first `labels` columns are names, the rest numbers."""

    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.headers, *self.rows, strict=True)]
        lines = [
            "  ".join(
                cell.ljust(width) if k < self.labels else cell.rjust(width)
                for k, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in (self.headers, ["-" * width for width in widths], *self.rows)
        ]
        return "\n".join([self.caption, *lines])


def significant(number: float | None, digits: int = 3) -> str:
    """`number` to `digits` significant digits, without an exponent, or a dash for None."""
    if number is None:
        return "-"
    exponent = int(f"{number:.{digits - 1}e}".partition("e")[2])
    return f"{number:,.{min(max(digits - 1 - exponent, 0), 9)}f}"


def shown(text: str) -> str:
    """A user's text for a message: quoted, escaped and short."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def printable(text: str) -> str:
    """A user's text as it is, unless it would break a line or steer a terminal."""
    return text if text.isprintable() else repr(text)


def listed(names: Sequence[str]) -> str:
    """The first few of a user's names, for a message."""
    return ", ".join(map(shown, names[:8])) + ", ..." * (len(names) > 8)


def percent(share: float | None) -> str:
    """A share to a tenth of a point, or a dash for None."""
    return "-" if share is None else f"{share:.1%}"


def csv_text(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A CSV file in which no text is a formula to a spreadsheet."""

    def plain(cell: object) -> object:
        formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if formula else cell

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([*map(plain, row)] for row in chain([headers], rows))
    return text.getvalue()


@contextmanager
def any_number_of_digits() -> Iterator[None]:
    """Lift Python's limit on the digits that it prints, which a very wide register passes."""
    limit = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)
    try:
        yield
    finally:
        sys.set_int_max_str_digits(limit)
