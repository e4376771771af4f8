"""Rows of features with their labels, from any table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from bitneuron.networks.data.encoding import Encoding, Feature
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import BitneuronError
from bitneuron.support.tables import Data as Data
from bitneuron.support.tables import DataTable, read_table
from bitneuron.support.tables.arrays import cell_text
from bitneuron.support.text import listed

type Label = str | ArrayLike | None
"""The name of the column that holds the true classes, or those classes themselves."""


@dataclass(frozen=True, eq=False)
class Samples:
    """`rows` of finite features, and where they are known, their `names` and true `labels`.

    `encoding` made the rows, and has the names that its columns had in the data.
    """

    rows: Floats
    names: tuple[str, ...] | None = None
    labels: tuple[str, ...] | None = None
    label_column: str | None = None
    encoding: Encoding | None = None

    def classes(self, labels: Sequence[str]) -> Integers | None:
        """Each row's index in `labels`, or -1. `1.0` matches `1`, and `TRUE` matches `True`."""
        if self.labels is None:
            return None
        exact = {label: k for k, label in enumerate(labels)}
        loose = {_loose(label): k for label, k in exact.items()}
        index = {text: exact.get(text, loose.get(_loose(text), -1)) for text in set(self.labels)}
        return np.fromiter(map(index.__getitem__, self.labels), np.int64, len(self.labels))

    def unknown_label(self, labels: Sequence[str]) -> str | None:
        """The first of the rows' labels that is none of `labels`."""
        classes = self.classes(labels)
        if self.labels is None or classes is None or classes.min() >= 0:
            return None
        return self.labels[int(classes.argmin())]

    def distinct_labels(self) -> tuple[str, ...]:
        """The labels in order: by value if all are numbers, else as text.

        `yes` and `Yes` are one label, under the commoner spelling.
        """
        spellings: dict[str, str] = {}
        for label, _ in Counter(self.labels).most_common():
            spellings.setdefault(_loose(label), label_text(label))
        found = sorted(spellings.values())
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


def one_hot(feature: Feature, categories: Collection[str]) -> list[Feature]:
    """What a one-hot encoder makes of a column."""
    # scikit-learn makes empty cells a category of their own, if it has met any.
    missing = next((text for text in categories if text in ("nan", "None")), None)
    fill = missing if feature.fill is None else label_text(feature.fill)
    return [Feature(feature.column, fill, text) for text in categories]


def _loose(label: str) -> str:
    text = label_text(" ".join(unicodedata.normalize("NFC", label).split())).casefold()
    return {"false": "0", "true": "1"}.get(text, text)


def read_samples(
    data: Data, label: Label = None, encoding: Encoding | None = None, shape: tuple[int, ...] = ()
) -> Samples:
    """What `read_batches` gives, all at once."""
    (samples,) = read_batches(data, label, encoding, whole=True, shape=shape)
    return samples


def read_batches(
    data: Data,
    label: Label = None,
    encoding: Encoding | None = None,
    *,
    ignore: str | None = None,
    whole: bool = False,
    shape: tuple[int, ...] = (),
) -> Iterator[Samples]:
    """The features and labels in `data`, a few megabytes at a time unless they are wanted `whole`.

    If `encoding` has names and the data has a header, those columns are taken. Otherwise every
    column is, in order, but the label's and any headed `ignore`. Rows that have the axes of
    `shape` in another order are refused.
    """
    column = label if isinstance(label, str) else None
    names = [encoding.names[k] for k in encoding.used] if encoding and encoding.names else None
    table = read_table(data, expected=[column] if column and not names else names or ())
    held = None if column is None else table.column(column)
    if encoding and names and table.header:
        places = dict(zip(encoding.used, map(table.column, names), strict=True))
    else:
        columns = _features(table, held, encoding.columns if encoding else None, ignore)
        ours, theirs = ([n for n in x if n > 1] for x in (table.shape(columns[0]), shape))
        if ours != theirs and sorted(ours) == sorted(theirs):
            raise BitneuronError(
                f"{table.path} has rows of shape {table.shape(columns[0])}, and the model takes "
                f"{shape}: transpose them"
            )
        places, encoding = dict(enumerate(columns)), encoding or Encoding.plain(len(columns))
        encoding = msgspec.structs.replace(encoding, names=encoding.names or table.names(columns))
    found = encoding.feature_names
    heading = column if column and table.has(column) else None
    given = None if label is None or column is not None else _given_labels(label)
    done = 0
    for batch in [table] if whole else table.batches():
        rows = encoding.rows(batch, places)
        labels = given and given[done : done + len(rows)]
        if held is not None:
            cells = batch.text(held)
            labels = tuple(map({cell: label_text(cell) for cell in set(cells)}.__getitem__, cells))
        done += len(rows)
        if labels is None or len(labels) == len(rows):
            yield Samples(rows, found, labels, heading, encoding)
    if given is not None and len(given) != done:
        raise BitneuronError(f"there are {len(given):,} labels for {done:,} rows")


def _features(
    table: DataTable, held: int | None, count: int | None, ignore: str | None
) -> list[int]:
    columns = table.rest(held, *(table.named(ignore) if ignore and table.has(ignore) else ()))
    if count is not None and len(columns) != count:
        advice = ": name the others with --label or --ignore" * (len(columns) > count)
        which = f" ({listed(table.names(columns) or ())})" if table.header else ""
        raise BitneuronError(
            f"{table.path} has {len(columns)} columns of features{which}, "
            f"and the model takes {count}{advice}"
        )
    if not columns:
        raise BitneuronError(f"{table.path} has no column of features")
    return columns


def _given_labels(labels: Any) -> tuple[str, ...]:
    cells = list(map(cell_text, np.asarray(labels, dtype=object).ravel()))
    if "" in cells:
        raise BitneuronError(f"label[{cells.index('')}] is missing")
    return tuple(map(label_text, cells))
