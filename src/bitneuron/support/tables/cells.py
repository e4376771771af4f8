"""What the text of one cell means."""

import math
import re
import unicodedata
from functools import lru_cache

from bitneuron.support.text import shown

MARKS = {"point": ".", "comma": ","}
_OTHER = {".": ",", ",": "."}
_MISSING = {"", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"}
_TRUTH = {"false": 0.0, "true": 1.0}
_TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPELLING = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}([{other} '])\d{{3}}(?:\1\d{{3}})*)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:e[-+]?\d+)?"
    )
    for mark, other in _OTHER.items()
}
"""For each decimal mark, a number. Its group, if it has one, is the thousands separator."""


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip().casefold()


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or says that it has no value."""
    return _plain(cell) in _MISSING


@lru_cache(maxsize=4096)
def value(cell: str, mark: str) -> float | None:
    """The finite number in a cell whose decimal mark is `mark`, or None."""
    text = _plain(cell)
    if not (spelt := _SPELLING[mark].fullmatch(text)):
        return _TRUTH.get(text)
    number = float(text.replace(spelt[1] or "", "").replace(mark, "."))
    return number if math.isfinite(number) else None


def any_value(cell: str) -> float | None:
    """The number in a cell, with either decimal mark, or None."""
    return value(cell, mark_shown(cell) or ("," if "," in cell else "."))


def mark_shown(cell: str) -> str | None:
    """The decimal mark, if the cell is a number with only one of the two."""
    marks = [mark for mark in _OTHER if value(cell, mark) is not None]
    return marks[0] if len(marks) == 1 else None


def number(cell: str, mark: str | None, *, stated: bool = False, missing: bool = False) -> float:
    """The number in a cell, or a ValueError that says why it has none.

    `mark` is the table's decimal mark, if that is known, and `stated` whether the user gave it.
    Unless it was stated, `1,234` is never read as 1234, since the file may mix its marks.
    """
    found = value(cell, mark or ".")
    if found is None:
        if missing and is_missing(cell):
            return math.nan
        if not cell.strip():
            raise ValueError("the cell is empty")
        if mark and mark_shown(cell):
            raise ValueError(f"the decimal mark is {mark!r}, so {shown(cell)} is not a number")
        raise ValueError(f"{shown(cell)} is not a plain, finite number")
    if not stated and (mark is None or _OTHER[mark] in cell) and _TWO_WAYS.fullmatch(_plain(cell)):
        raise ValueError(
            f"{shown(cell)} is ambiguous: give the decimal mark with --decimal point or "
            "--decimal comma (decimal= in Python)"
        )
    return found
