"""Reads users' tables: text files, NumPy files, data frames and arrays.

docs/reference/formats.md gives the rules.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, TypedDict

from numpy.typing import ArrayLike

from bitneuron.support.errors import ParameterError, require_choice
from bitneuron.support.files import PathLike
from bitneuron.support.tables.arrays import ArrayTable, load_arrays
from bitneuron.support.tables.cells import MARKS
from bitneuron.support.tables.delimited import DelimitedTable
from bitneuron.support.tables.table import Batch, DataTable

__all__ = ["Batch", "Data", "DataSource", "DataTable", "Reading", "read_table"]

type Data = PathLike | ArrayLike | Mapping[str, ArrayLike] | DataSource


class Reading(TypedDict, total=False):
    """The keywords of every function that reads a table. `DataSource` says what they mean."""

    header: bool | None
    decimal: str | None
    ignore: str | Sequence[str]


@dataclass(frozen=True, eq=False)
class DataSource:
    """`data`, with the user's options: whether a text file's first row is a `header`, whether its
    `decimal` mark is a "point" or a "comma", and the names of columns to `ignore`."""

    data: Data
    _: KW_ONLY
    header: bool | None = None
    decimal: str | None = None
    ignore: str | Sequence[str] = ()


def read_table(data: Data, *, expected: Collection[str] = ()) -> DataTable:
    """Open `data`. `expected` are headings that the caller will ask for: they mark a header."""
    source = data if isinstance(data, DataSource) else DataSource(data)
    given: Any = source.data
    ignore = [source.ignore] if isinstance(source.ignore, str) else source.ignore
    if numbers := [name for name in ignore if not isinstance(name, str)]:
        raise ParameterError(f"ignore takes the names of columns as text, not {numbers[0]!r}")
    if source.decimal is not None:
        require_choice("decimal mark", source.decimal, MARKS)
    if isinstance(given, str | os.PathLike):
        if Path(given).suffix.lower() in (".npy", ".npz"):
            return ArrayTable(str(given), load_arrays(given), ignore)
        mark = MARKS.get(source.decimal or "")
        return DelimitedTable(given, source.header, mark, ignore, expected)
    if hasattr(given, "columns"):
        return ArrayTable("the data frame", [(name, given[name]) for name in given.columns], ignore)
    arrays = list(given.items()) if isinstance(given, Mapping) else [("", given)]
    return ArrayTable("the data", arrays, ignore)
