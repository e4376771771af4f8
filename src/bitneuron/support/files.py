"""Reading and writing users' files: whole or not at all, with one-line errors."""

import io
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bitneuron.support.errors import BitneuronError

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike, *, limit: int) -> bytes:
    """The contents of a file of at most `limit` bytes."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BitneuronError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > limit:
        raise BitneuronError(f"{path} is larger than the limit of {limit >> 20:,} MB")
    return data


def open_text(path: PathLike, *, limit: int) -> Callable[[], io.TextIOWrapper]:
    """Read a file in UTF-8, UTF-16 or Windows-1252. Each call of the result gives it as text."""
    import charset_normalizer  # Only the commands that read a text file wait for it.

    data = read_bytes(path, limit=limit)
    # With no sample to judge by its looks, the first encoding that is valid throughout is taken.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    if match is None or "\0" in str(match):
        raise BitneuronError(f"{path} is not a text file: save it as UTF-8")
    encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
    return lambda: io.TextIOWrapper(io.BytesIO(data), encoding)


@contextmanager
def _draft(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """An empty file beside `path`, removed afterwards, and the file that it is to replace."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{os.urandom(6).hex()}.part")
    try:
        if target.exists() and not target.is_file():
            raise BitneuronError(f"cannot write {path}: it is not a regular file")
        if target.exists() and not os.access(target, os.W_OK):
            raise BitneuronError(f"cannot write {path}: it is read-only")
        draft.touch(exist_ok=False)
        yield draft, target
    except OSError as error:
        raise BitneuronError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path that takes the place of `path` if the block ends without an error."""
    with _draft(path) as (draft, target):
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        draft.replace(target)


def write_atomic(path: PathLike, data: str | bytes) -> None:
    """Write `data`, text as UTF-8, so that `path` holds either all of it or what it held."""
    with replacing(path) as draft:
        draft.write_bytes(data.encode() if isinstance(data, str) else data)


def require_writable(*paths: PathLike | None, inputs: Iterable[object] = ()) -> None:
    """Refuse outputs that cannot be written, before the work that would fill them.

    An output may not replace another, or any of those `inputs` that are files.
    """
    files = (each for each in inputs if isinstance(each, str | os.PathLike))
    taken = dict.fromkeys(map(os.path.realpath, files), "an input")
    for path in paths:
        if path is not None:
            if (real := os.path.realpath(path)) in taken:
                raise BitneuronError(f"cannot write {path}: it is also {taken[real]}")
            taken[real] = "another output"
            with _draft(path):
                pass


def make_folder(path: PathLike) -> Path:
    """Create an output folder, with its parents, unless it exists."""
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BitneuronError(f"cannot create the folder {path}: {error.strerror}") from error
    return Path(path)
