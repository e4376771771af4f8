"""Arrays side by side as a table: a NumPy file, a data frame, a mapping, or one array."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike
from bitneuron.support.tables.cells import number
from bitneuron.support.tables.table import BATCH_CELLS, Batch, DataTable, folded
from bitneuron.support.text import listed, shown

MAX_ARRAY_BYTES = 512 << 20
Named = Sequence[tuple[Any, Any]]
"""Pairs of a name and an array. A lone array's name is empty."""


def load_arrays(path: PathLike) -> Named:
    """The arrays of a .npy or .npz file. One of Python objects is refused, never unpickled."""
    try:
        with Path(path).open("rb") as file:
            if file.read(2) == b"PK":
                size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            else:
                size = file.seek(0, 2)
            if size > MAX_ARRAY_BYTES:
                raise BitneuronError(
                    f"{path} holds more than the limit of {MAX_ARRAY_BYTES >> 20} MB"
                )
            file.seek(0)
            found = np.load(file, allow_pickle=False)
            return [("", found)] if isinstance(found, np.ndarray) else list(found.items())
    except OSError as error:
        raise BitneuronError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise BitneuronError(
            f"{path} is damaged, or is not a NumPy file of numbers and text: "
            "arrays of Python objects are not read"
        ) from error


def cell_text(cell: object) -> str:
    """An element of an array as a file would have it, which is empty where it is missing."""
    if isinstance(cell, str | bytes):
        return (cell if isinstance(cell, str) else cell.decode(errors="replace")).strip()
    return "" if str(cell) in ("None", "nan", "<NA>", "NaT") else str(cell)


def _named(path: str, arrays: Named) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, given in arrays:
        try:
            array = np.asarray(given)
        except ValueError as error:
            raise BitneuronError(f"{path} is not an array of numbers: {error}") from error
        if isinstance(given, np.ndarray) and hasattr(given, "mask") and np.ma.is_masked(given):
            array = np.where(np.ma.getmaskarray(given), np.array(None), array)
        if array.dtype.names:
            yield from ((field, array[field]) for field in array.dtype.names)
        else:
            yield str(name).strip(), array


class ArrayTable(DataTable):
    """Each array's first axis is the rows, and its other axes are flattened into columns.

    There is a header only if every array is one column. A wider one still goes by its name.
    """

    def __init__(self, path: str, arrays: Named, ignore: Sequence[str]) -> None:
        named = list(_named(path, arrays))
        self._known = [name for name, _ in named if name]
        left_out = {folded(name) for name in ignore} & set(map(folded, self._known))
        self._arrays = [(name, each) for name, each in named if folded(name) not in left_out]
        if not self._arrays:
            raise BitneuronError(f"{path} has no columns")
        for name, array in self._arrays:
            if not array.ndim or not array.size or len(array) != len(self._arrays[0][1]):
                shapes = ", ".join(f"{name} {a.shape}".strip() for name, a in self._arrays[:8])
                advice = f"; --ignore {shown(name)} leaves that array out" * (len(named) > 1)
                raise BitneuronError(
                    f"{path} must have a row for each sample, not {shapes}{advice}"
                )
        self.blocks = [array.reshape(len(array), -1) for _, array in self._arrays]
        self.starts = np.cumsum([0, *(block.shape[1] for block in self.blocks)])
        self.owners = np.repeat(np.arange(len(self.blocks)), np.diff(self.starts))
        narrow = self._known and len(self.owners) == len(self.blocks)
        header = tuple(name for name, _ in self._arrays) if narrow else None
        super().__init__(path, header, len(self.owners))
        for k, (name, _) in enumerate(self._arrays):
            if name and not header:
                self._name(name, range(self.starts[k], self.starts[k + 1]))
        for name in ignore:
            if folded(name) not in left_out:
                self._left_out.update(self.named(name))

    def named(self, name: str) -> list[int]:
        if self._known and not self.header and not self.has(name):
            some = listed(self._known)
            raise BitneuronError(f"{self.path} has no array {shown(name)}: it has {some}")
        return super().named(name)

    def rest(self, *taken: int | None) -> list[int]:
        columns = super().rest(*taken)
        owners = sorted(set(self.owners[columns].tolist()))
        if 1 < len(owners) < len(columns):
            raise BitneuronError(
                f"{self.path} has the arrays {listed([self._arrays[k][0] for k in owners])}, and "
                "only one can hold the rows: name the others with --label or --ignore"
            )
        return columns

    def array(self, name: str) -> Floats:
        columns = self.named(name)
        owners = set(self.owners[columns].tolist())
        if not self._known or len(owners) > 1:
            return super().array(name)
        return self.numbers(columns).reshape(self._arrays[owners.pop()][1].shape)

    def shape(self, column: int) -> tuple[int, ...]:
        return tuple(self._arrays[self.owners[column]][1].shape[1:])

    def batches(self) -> Iterator[Batch]:
        rows = -(-BATCH_CELLS // self.width)
        return (_Rows(self, slice(k, k + rows)) for k in range(0, len(self.blocks[0]), rows))


@dataclass(frozen=True)
class _Rows(Batch):
    table: ArrayTable
    rows: slice

    def _cells(self, columns: Sequence[int]) -> NDArray[Any]:
        """The elements in `columns`, which are all of one array."""
        owner = self.table.owners[columns[0]]
        return self.table.blocks[owner][self.rows, np.array(columns) - self.table.starts[owner]]

    def _numbers(self, columns: Sequence[int], missing: bool) -> Floats:
        cells = self._cells(columns)
        if cells.dtype.kind in "biuf" and (np.isfinite(cells) | missing & np.isnan(cells)).all():
            return cells.astype(np.float64)
        found = np.empty(cells.shape)
        for (row, k), cell in np.ndenumerate(cells):
            try:
                found[row, k] = number(cell_text(cell) or str(cell), ".", missing=missing)
            except ValueError as cause:
                raise self.table.bad(self.rows.start + row + 1, columns[k], cause) from None
        return found

    def numbers(self, columns: Sequence[int], *, missing: bool = False) -> Floats:
        runs = groupby(columns, self.table.owners.__getitem__)
        return np.hstack([self._numbers(list(run), missing) for _, run in runs])

    def text(self, column: int, *, missing: bool = False) -> list[str]:
        cells = list(map(cell_text, self._cells([column])[:, 0]))
        if not missing and "" in cells:
            raise self.table.bad(self.rows.start + cells.index("") + 1, column, "it is missing")
        return cells
