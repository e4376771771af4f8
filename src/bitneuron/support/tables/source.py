"""What may be given as a table, with the options that settle how it is read."""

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
from bitneuron.support.tables.table import DataTable

type Data = PathLike | ArrayLike | Mapping[str, ArrayLike] | DataSource


class Reading(TypedDict, total=False):
    """The keywords of every function that reads a table. `DataSource` says what they mean."""

    header: bool | None
    decimal: str | None
    ignore: str | Sequence[str]


@dataclass(frozen=True, eq=False)
class DataSource:
    """`data`, with the user's options for reading it.

    `header` says whether a text file's first row names the columns, and `decimal` whether its
    decimal mark is a "point" or a "comma". `ignore` names columns to leave out.
    """

    data: Data
    _: KW_ONLY
    header: bool | None = None
    decimal: str | None = None
    ignore: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal is not None:
            require_choice("decimal mark", self.decimal, MARKS)


def read_table(data: Data, *, expected: Collection[str] = ()) -> DataTable:
    """Open `data`. `expected` are headings that the caller will ask for: they mark a header."""
    source = data if isinstance(data, DataSource) else DataSource(data)
    given: Any = source.data
    ignore = [source.ignore] if isinstance(source.ignore, str) else source.ignore
    if numbers := [name for name in ignore if not isinstance(name, str)]:
        raise ParameterError(f"ignore takes the names of columns as text, not {numbers[0]!r}")
    if isinstance(given, str | os.PathLike):
        if Path(given).suffix.lower() in (".npy", ".npz"):
            return ArrayTable(str(given), load_arrays(given), ignore)
        mark = MARKS.get(source.decimal or "")
        return DelimitedTable(given, source.header, mark, ignore, expected)
    if hasattr(given, "columns"):
        return ArrayTable("the data frame", [(name, given[name]) for name in given.columns], ignore)
    arrays = list(given.items()) if isinstance(given, Mapping) else [("", given)]
    return ArrayTable("the data", arrays, ignore)
