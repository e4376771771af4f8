"""Arrays side by side as a table: a NumPy file, a data frame, a mapping, or one array."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike
from bitneuron.support.tables.cells import normalised
from bitneuron.support.tables.table import BATCH_CELLS, Chunk, DataTable
from bitneuron.support.text import listed, shown

MAX_ARRAY_BYTES = 512 << 20


def load_arrays(path: PathLike) -> list[tuple[str, Any]]:
    """The arrays of a .npy or .npz file. One of Python objects is refused, never unpickled."""
    try:
        found = np.load(path, mmap_mode="r", allow_pickle=False)
        alone = isinstance(found, np.ndarray)
        size = found.nbytes if alone else sum(each.file_size for each in found.zip.infolist())
        if size > MAX_ARRAY_BYTES:
            raise BitneuronError(f"{path} holds more than the limit of {MAX_ARRAY_BYTES >> 20} MB")
        return [("", found)] if alone else list(found.items())
    except OSError as error:
        raise BitneuronError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = (
            "is damaged, or is not a NumPy file of numbers and text: Python objects are not read"
        )
        raise BitneuronError(f"{path} {cause}") from error


def cell_text(cell: object) -> str:
    """An element of an array as a file would have it, which is empty where it is missing."""
    if isinstance(cell, str | bytes):
        return (cell if isinstance(cell, str) else cell.decode(errors="replace")).strip()
    return "" if str(cell) in ("None", "nan", "<NA>", "NaT") else str(cell)


def _fields(path: str, name: object, given: Any) -> list[tuple[str, NDArray[Any]]]:
    """`given` as one plain array with its name, or as one for each field of its records."""
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise BitneuronError(f"{path} is not an array of numbers: {error}") from error
    if isinstance(given, np.ndarray) and hasattr(given, "mask") and np.ma.is_masked(given):
        array = np.where(np.ma.getmaskarray(given), np.array(None), array)
    return [(x, array[x]) for x in array.dtype.names or ()] or [(str(name).strip(), array)]


class ArrayTable(DataTable):
    """Each array's first axis is the rows, and its other axes are flattened into columns.

    There is a header only if every array is one column. A wider one still goes by its name.
    """

    def __init__(self, path: str, given: Sequence[tuple[Any, Any]], ignore: Sequence[str]) -> None:
        fields = [field for name, array in given for field in _fields(path, name, array)]
        dropped = set(map(normalised, ignore)) & {normalised(name) for name, _ in fields}
        self.titles = [name for name, _ in fields if normalised(name) not in dropped]
        self.arrays = [array for name, array in fields if normalised(name) not in dropped]
        if not self.arrays:
            raise BitneuronError(f"{path} has no columns")
        for name, array in zip(self.titles, self.arrays, strict=True):
            if not array.ndim or not array.size or len(array) != len(self.arrays[0]):
                cause = f"must have a row for each sample, not {name or 'the shape'} {array.shape}"
                advice = f"; --ignore {shown(name)} leaves that array out" * (len(fields) > 1)
                raise BitneuronError(f"{path} {cause}{advice}")
        widths = [array.size // len(array) for array in self.arrays]
        self.starts = np.cumsum([0, *widths])  # Each array's first column.
        self.owners = np.repeat(np.arange(len(widths)), widths)  # Each column's array.
        header = tuple(self.titles) if any(self.titles) and max(widths) == 1 else None
        super().__init__(path, header, sum(widths))
        for k, name in enumerate(self.titles):
            if name and not header:
                self._add_heading(name, range(self.starts[k], self.starts[k + 1]))
        for name in ignore:
            self._left_out.update([] if normalised(name) in dropped else self.named(name))

    def rest(self, *taken: int | None) -> list[int]:
        columns = super().rest(*taken)
        if 1 < len(owners := sorted(set(self.owners[columns].tolist()))) < len(columns):
            raise BitneuronError(
                f"{self.path} has the arrays {listed([self.titles[k] for k in owners])}, and only "
                "one can hold the rows: name the others with --label or --ignore"
            )
        return columns

    def shape(self, column: int) -> tuple[int, ...]:
        return tuple(self.arrays[self.owners[column]].shape[1:])

    def batches(self) -> Iterator[Chunk]:
        rows = -(-BATCH_CELLS // self.width)
        return (_Slice(self, start, start + rows) for start in range(0, len(self.arrays[0]), rows))


class _Slice(Chunk):
    table: ArrayTable

    def __init__(self, table: ArrayTable, start: int, stop: int) -> None:
        self.table, self.row_numbers = table, range(start + 1, min(stop, len(table.arrays[0])) + 1)
        self._parts = [x[start:stop].reshape(len(self.row_numbers), -1) for x in table.arrays]

    def _elements(self, columns: Sequence[int]) -> Iterator[NDArray[Any]]:
        for owner, run in groupby(columns, self.table.owners.__getitem__):
            yield self._parts[owner][:, np.array([*run]) - self.table.starts[owner]]

    def cells(self, column: int) -> list[str]:
        return list(map(cell_text, next(self._elements([column]))[:, 0]))

    def floats(self, columns: Sequence[int]) -> Floats | None:
        parts = list(self._elements(columns))
        numeric = all(part.dtype.kind in "biuf" for part in parts)
        return np.hstack(parts, dtype=np.float64) if numeric else None
