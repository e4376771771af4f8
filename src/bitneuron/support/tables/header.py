"""Whether a table's first row names its columns."""

from collections.abc import Collection, Sequence

import numpy as np

from bitneuron.support.tables.cells import is_word, normalised, readings


def is_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> bool | None:
    """Whether the first of `rows` is a header, or None if it could as well be data."""
    first, *below = rows
    found = set(map(normalised, expected)) & set(map(normalised, first))
    has_expected = 2 * len(found) > len(expected)
    if has_expected and not all(map(readings, found)):
        return True
    if not below:
        return not any(map(readings, first))

    columns = [[row[k] for row in below if k < len(row)] for k in range(len(first))]
    values = [[min(x.values(), key=abs) for x in map(readings, cells) if x] for cells in columns]
    numeric = [k for k, top in enumerate(first) if top and values[k]]
    if not numeric:  # In a table of words, a heading does not recur below itself.
        return None if any(top and top in columns[k] for k, top in enumerate(first)) else True
    words = {first[k] for k in numeric if is_word(first[k])}
    numbers = [first[k] for k in numeric if readings(first[k])]
    # A data frame without names numbers its columns, beside an index or a named column.
    counts = len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))
    indexed = not first[0] and values[0] == list(range(len(below)))
    if 2 * len(words) > len(numeric) or (counts and (words or indexed)):
        return True
    if len(numbers) < len(numeric) or (not first[0] and values[0]):
        return None

    # Headings may be numbers, such as years or wavelengths. Those stand out from the data.
    tops = np.array([min(readings(top).values(), key=abs) for top in numbers])
    data = np.array(list(zip(*(values[k] for k in numeric), strict=False)))
    low, high = float(data.min()), float(data.max())
    far = (tops > 2 * high - low) | (tops < 2 * low - high)
    unlike = far.all() or (not (tops % 1).any() and (data % 1).any(axis=1).all())
    if has_expected and len(expected) > 2:
        return True if unlike else None
    steps = np.diff(np.vstack([tops, data]) / 2)
    monotonic = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    evenly = len(tops) > 2 and steps[0, 0] > 0 and np.allclose(steps[0], steps[0, 0], atol=0)
    # Six numbers in random order rise or fall throughout only once in 360 times.
    orderly = (evenly or len(tops) >= 6) and not monotonic[1:].all()
    is_scale = len(tops) > 1 and monotonic[0] and (orderly or (unlike and len(data) > 1))
    return None if is_scale or (counts and len(tops) > 2) else False
