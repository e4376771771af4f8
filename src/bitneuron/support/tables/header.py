"""Whether a table's first row names its columns."""

from collections.abc import Collection, Sequence

import numpy as np

from bitneuron.support.aliases import Floats
from bitneuron.support.tables.cells import any_value, is_missing
from bitneuron.support.tables.table import folded

_LONG = 6
"""Of rows of this many numbers in random order, one in 360 rises or falls throughout."""


def is_word(cell: str) -> bool:
    """Whether a cell is neither a number nor a missing one."""
    return any_value(cell) is None and not is_missing(cell)


def is_header(
    first: Sequence[str], below: Sequence[Sequence[str]], expected: Collection[str]
) -> bool | None:
    """Whether `first` is a header, or None if it could as well be a row like those `below`."""
    wanted = set(map(folded, expected))
    found = wanted & set(map(folded, first))
    if 2 * len(found) > len(wanted) and any(any_value(name) is None for name in found):
        return True
    if not below:
        return all(any_value(cell) is None for cell in first)

    columns = [[row[k] for row in below if k < len(row)] for k in range(len(first))]
    values = [[x for x in map(any_value, cells) if x is not None] for cells in columns]
    numeric = [k for k in range(len(first)) if values[k] and first[k]]
    words = {first[k] for k in numeric if is_word(first[k])}
    if not numeric:
        return None if any(top and top in columns[k] for k, top in enumerate(first)) else True
    if 2 * len(words) > len(numeric):
        return True

    numbered = [k for k in numeric if any_value(first[k]) is not None]
    tops = np.array([any_value(first[k]) for k in numbered])
    counts = len(tops) > 1 and [first[k] for k in numbered] == list(map(str, range(len(tops))))
    # A data frame without names numbers its columns, beside an index or a named column.
    indexed = not first[0] and values[0] == list(range(len(below)))
    if counts and (words or indexed):
        return True
    if len(numbered) < len(numeric) or (not first[0] and values[0]):
        return None
    depth = min(len(values[k]) for k in numbered)
    rows = np.array([values[k][:depth] for k in numbered]).T
    if len(wanted) > 2 and 2 * len(found) > len(wanted):
        return True if _unlike(tops, rows) else None
    return None if (counts and len(tops) > 2) or _is_scale(tops, rows) else False


def _unlike(tops: Floats, rows: Floats) -> bool:
    """Whether `tops` are whole above rows of fractions, or lie far from all their numbers."""
    low, high = float(rows.min()), float(rows.max())
    far = (tops > 2 * high - low) | (tops < 2 * low - high)
    return bool(far.all() or (not (tops % 1).any() and (rows % 1).any(axis=1).all()))


def _is_scale(tops: Floats, rows: Floats) -> bool:
    """Whether `tops` look like years or wavelengths: in order, in a way that `rows` are not."""
    if len(tops) < 2:
        return False
    gaps = np.diff(np.vstack([tops, rows]) / 2)
    ordered = np.array([(row > 0).all() or (row < 0).all() for row in gaps])
    even = len(tops) > 2 and gaps[0, 0] > 0 and np.allclose(gaps[0], gaps[0, 0], atol=0)
    singular = (even or len(tops) >= _LONG) and not ordered[1:].all()
    return bool(ordered[0] and (singular or (len(rows) > 1 and _unlike(tops, rows))))
