"""A store of slow-to-make results, by content hash. Losing any of it only costs time."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import make_folder, write_atomic

MAX_CACHE_BYTES = 1 << 30


def folder() -> Path:
    """`$BITNEURON_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("BITNEURON_CACHE") or user_cache_path("bitneuron"))


class Entry:
    """The place in the store for what depends on `key` alone."""

    def __init__(self, kind: str, key: Iterable[str | bytes]) -> None:
        self._digest = digest = hashlib.sha256()
        for part in key:
            digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
        self._path = folder() / f"{kind}-{digest.hexdigest()}.entry"

    def _seal(self, data: bytes) -> bytes:
        return hashlib.sha256(self._digest.digest() + data).digest()

    def read(self) -> bytes | None:
        """What was written, unless it is lost or damaged."""
        with suppress(OSError):
            entry, size = self._path.read_bytes(), self._digest.digest_size
            if entry[:size] == self._seal(data := entry[size:]):
                return data
        return None

    def write(self, data: bytes) -> None:
        """Keep `data`, if the store can be written."""
        with suppress(OSError, BitneuronError):
            make_folder(self._path.parent)
            write_atomic(self._path, self._seal(data) + data)
            _drop_oldest()


def cached(kind: str, key: Iterable[str | bytes], make: Callable[[], bytes]) -> bytes:
    """What `make` returns, from the store if `key`, which is all it depends on, has been seen."""
    entry = Entry(kind, key)
    if (data := entry.read()) is None:
        entry.write(data := make())
    return data


def _drop_oldest() -> None:
    entries = [(path.stat(), path) for path in folder().glob("*.entry")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MAX_CACHE_BYTES:
            path.unlink()
