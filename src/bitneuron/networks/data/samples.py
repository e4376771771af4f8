"""Rows of features with their labels, from a CSV file, a data frame or an array."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.networks.data.features import Floats, Integers
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike
from bitneuron.support.tables import Dataset, read_csv
from bitneuron.support.text import listed

Data: TypeAlias = PathLike | ArrayLike
Label: TypeAlias = str | ArrayLike | None
"""The name of the column that holds the true classes, or those classes themselves."""


@dataclass(frozen=True, eq=False)
class Samples:
    """`rows` of finite features, and where they are known, their `names` and true `labels`."""

    rows: Floats
    names: tuple[str, ...] | None = None
    labels: tuple[str, ...] | None = None
    label_column: str | None = None

    def classes(self, labels: Sequence[str]) -> Integers | None:
        """Each row's index in `labels`, or -1. `1.0` matches `1`, and `TRUE` matches `True`."""
        if self.labels is None:
            return None
        exact = {label: k for k, label in enumerate(labels)}
        loose = {_loose(label): k for label, k in exact.items()}
        index = {text: exact.get(text, loose.get(_loose(text), -1)) for text in set(self.labels)}
        return np.array([index[text] for text in self.labels])

    def distinct_labels(self) -> tuple[str, ...]:
        """The labels in order: by value if all are numbers, else as text."""
        found = sorted(set(map(label_text, self.labels or ())))
        try:
            return tuple(sorted(found, key=float))
        except ValueError:
            return tuple(found)


def label_text(label: object) -> str:
    """A class as text, with a whole number written without decimals."""
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    if re.fullmatch(r"-?\d+(\.0+|,00?|,0000+)|-?\d\.\d+e\+0\d", text):
        value = float(text.replace(",", "."))
        return str(int(value)) if value.is_integer() else text
    return text


def _loose(label: str) -> str:
    text = label_text(label.strip()).casefold()
    return {"false": "0", "true": "1"}.get(text, text)


def read_samples(
    data: Data,
    label: Label = None,
    *,
    names: Sequence[str] | None = None,
    count: int | None = None,
    ignore: str | None = None,
) -> Samples:
    """The features and labels in `data`.

    If `names` are given and the data has a header, those columns are taken. Otherwise every
    column is, in order, but the label's and the one headed `ignore`, and there must be `count`.
    """
    column = label if isinstance(label, str) else None
    if isinstance(data, str | os.PathLike):
        table = read_csv(data, expected=[column] if column else names or ())
    elif hasattr(data, "columns"):
        table = _frame(data)
    elif column is not None:
        raise BitneuronError(f"an array has no column {column!r}: give the labels themselves")
    else:
        rows = _array(data, count)
        return Samples(rows, tuple(names) if names else None, _labels(label, len(rows)))

    held = None if column is None else table.column(column)
    if names and table.header:
        columns = [table.column(name) for name in names]
    else:
        left_out = {held, table.column(ignore) if ignore and table.has(ignore) else None}
        columns = [k for k in table.columns if k not in left_out]
    if count is not None and len(columns) != count:
        one_more = held is None and len(columns) == count + 1
        advice = ": name the column of labels with --label" * one_more
        which = f" ({listed(table.names(columns) or ())})" if table.header else ""
        raise BitneuronError(
            f"{table.path} has {len(columns)} columns of features{which}, "
            f"and the model takes {count}{advice}"
        )
    return Samples(
        table.numbers(columns),
        tuple(names) if names else table.names(columns),
        _labels(label if held is None else table.text(held), len(table.rows)),
        column if table.header else None,
    )


def _missing(cell: object) -> bool:
    return not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>")


def _frame(frame: Any) -> Dataset:
    cells = np.asarray(frame, dtype=object).tolist()
    rows = [
        ["" if _missing(x) else str(int(x) if isinstance(x, bool) else x) for x in row]
        for row in cells
    ]
    if not rows:
        raise BitneuronError("the data frame has no rows")
    header = tuple(str(name).strip() for name in frame.columns)
    return Dataset("the data frame", header, rows, range(1, len(rows) + 1), ",")


def _array(data: Any, count: int | None) -> Floats:
    try:
        rows = np.asarray(data, np.float64)
    except (TypeError, ValueError) as error:
        raise BitneuronError(f"the data is not an array of numbers: {error}") from error
    if rows.ndim < 2 or not rows.size:
        raise BitneuronError(f"the data must have a row for each sample, not shape {rows.shape}")
    rows = rows.reshape(len(rows), -1)
    if count not in (None, rows.shape[1]):
        raise BitneuronError(f"the data has {rows.shape[1]} features, and the model takes {count}")
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise BitneuronError(f"data[{row}, {column}] is {rows[row, column]}, not a finite number")
    return rows


def _labels(labels: Any, rows: int) -> tuple[str, ...] | None:
    if labels is None:
        return None
    given = np.asarray(labels, dtype=object).ravel()
    if (row := next((k for k, label in enumerate(given) if _missing(label)), None)) is not None:
        raise BitneuronError(f"label[{row}] is missing")
    found = tuple(map(label_text, given))
    if len(found) != rows:
        raise BitneuronError(f"there are {len(found):,} labels for {rows:,} rows")
    return found


def blends(rows: Floats, count: int) -> Floats:
    """Points on the lines between random pairs of rows.

    A model is surer of its training rows than of new ones. Blends cross its class boundaries,
    so they show the errors that new rows will meet.
    """
    rng = np.random.default_rng(0)
    first, second = rows[rng.integers(len(rows), size=(2, count))]
    return first + rng.random((count, 1)) * (second - first)
