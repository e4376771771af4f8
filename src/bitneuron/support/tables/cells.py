"""What the text of one cell means: a number, a missing value or a word."""

import math
import re
import unicodedata
from functools import lru_cache

from bitneuron.support.text import shown

MARKS = {"point": ".", "comma": ","}
_MISSING = {"", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"}
_TRUTH = {"false": "0", "true": "1"}
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}([{other} '])\d{{3}}(?:\1\d{{3}})*)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:e[-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
"""A number with each decimal mark. The pattern's one group is its thousands separator."""


def normalised(text: str) -> str:
    """Text without what may differ between two spellings of it."""
    return unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip().casefold()


@lru_cache(maxsize=4096)
def readings(cell: str) -> dict[str, float]:
    """The finite number in a cell, for each decimal mark with which it is one."""
    text, found = normalised(cell), {}
    for mark, spelling in _SPELLINGS.items():
        if match := spelling.fullmatch(_TRUTH.get(text, text)):
            found[mark] = float(match[0].replace(match[1] or "", "").replace(mark, "."))
    return {mark: value for mark, value in found.items() if math.isfinite(value)}


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or says that it has no value."""
    return normalised(cell) in _MISSING


def is_word(cell: str) -> bool:
    """Whether a cell is neither a number nor a missing one."""
    return not readings(cell) and not is_missing(cell)


def number(cell: str, mark: str | None, *, stated: bool, missing: bool) -> float:
    """The number in a cell, or a ValueError that says why it has none.

    `mark` is the table's decimal mark, if that is known, and `stated` whether the user gave it.
    Unless it was stated, `1,234` is never read as 1234, since the file may mix its marks.
    """
    if not (found := readings(cell)):
        if missing and is_missing(cell):
            return math.nan
        raise ValueError(
            f"{shown(cell)} is not a plain, finite number" if cell else "the cell is empty"
        )
    if mark and mark not in found:
        raise ValueError(f"the decimal mark is {mark!r}, so {shown(cell)} is not a number")
    if len(set(found.values())) > 1 and not (mark and (stated or mark in cell)):
        raise ValueError(
            f"{shown(cell)} is ambiguous: give the decimal mark with --decimal point or "
            "--decimal comma (decimal= in Python)"
        )
    return found[mark or min(found)]
