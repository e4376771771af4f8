"""The arrays that `run` and `replay` give, as CSV, NumPy files or JSON."""

import argparse
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bitneuron.cli import options
from bitneuron.cli.bars import progress_bar
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import replacing
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import csv_text

if TYPE_CHECKING:
    from numpy.typing import NDArray

type Arrays = Mapping[str, NDArray[Any]]

_ROWS_AT_ONCE = 1 << 16


def add_output(parser: argparse.ArgumentParser) -> None:
    """`-o`."""
    parser.add_argument("-o", "--output", metavar="FILE", help="write CSV, .npy or .npz")


def require_output(args: argparse.Namespace) -> None:
    """Refuse a file that cannot be written, before any work is done."""
    if (suffix := _suffix(args)) not in ("", ".csv", ".txt", ".npy", ".npz"):
        raise BitneuronError(f"-o writes .csv, .npy or .npz, not {suffix}")
    options.require_outputs(args)


def write(args: argparse.Namespace, outputs: Arrays, columns: Arrays, **facts: int) -> None:
    """Give out `outputs` as the arguments ask. `columns` has each of their elements by itself."""
    if _suffix(args) in (".npy", ".npz"):
        _write_numpy(args, outputs, columns)
    elif args.output:
        with progress_bar("writing") as progress, replacing(args.output) as draft:
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.writelines(_csv(columns, progress))
    elif not args.json:
        sys.stdout.writelines(_csv(columns))
    if args.json:
        listed = {name: values.tolist() for name, values in outputs.items()}
        options.print_json({**facts, "outputs": listed})


def _suffix(args: argparse.Namespace) -> str:
    return Path(args.output or "").suffix.lower()


def _write_numpy(args: argparse.Namespace, outputs: Arrays, columns: Arrays) -> None:
    from zipfile import ZipFile

    import numpy as np

    for name, values in outputs.items():
        if values.dtype == object:
            raise BitneuronError(f"{name} is too wide for a NumPy file: write CSV")
    with replacing(args.output) as draft, draft.open("wb") as file:
        if _suffix(args) == ".npy":
            only, *others = outputs.values()
            np.save(file, np.stack([*columns.values()], axis=-1) if others else only)
            return
        # `np.savez` would take an output named `file` for its own argument.
        with ZipFile(file, "w") as archive:
            for name, values in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values)


def _csv(columns: Arrays, progress: Progress = quiet) -> Iterator[str]:
    """A table in pieces. Numbers need no quoting, so one format string takes a whole piece."""
    yield csv_text(list(columns), [])
    flat = [values.ravel() for values in columns.values()]
    line = ",".join(["%s"] * len(flat)) + "\n"
    for first in range(0, len(flat[0]), _ROWS_AT_ONCE):
        progress("writing", first / len(flat[0]))
        rows = min(len(flat[0]) - first, _ROWS_AT_ONCE)
        cells: list[object] = [None] * (rows * len(flat))
        for column, values in enumerate(flat):
            cells[column :: len(flat)] = values[first : first + rows].tolist()
        yield line * rows % tuple(cells)
