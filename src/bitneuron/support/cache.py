"""A store of slow-to-make results, by content hash. Losing any of it only costs time."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import make_folder, write_atomic

MAX_BYTES = 1 << 30


def folder() -> Path:
    """`$BITNEURON_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("BITNEURON_CACHE") or user_cache_path("bitneuron"))


def cached(kind: str, key: Iterable[str | bytes], make: Callable[[], bytes]) -> bytes:
    """What `make` returns, from the store if `key`, which is all it depends on, has been seen."""
    digest = hashlib.sha256()
    for part in key:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    path = folder() / f"{kind}-{digest.hexdigest()}.entry"

    def seal(data: bytes) -> bytes:
        return hashlib.sha256(digest.digest() + data).digest()

    with suppress(OSError):
        entry = path.read_bytes()
        check, data = entry[: digest.digest_size], entry[digest.digest_size :]
        if check == seal(data):
            return data
    data = make()
    with suppress(OSError, BitneuronError):
        make_folder(path.parent)
        write_atomic(path, seal(data) + data)
        _drop_oldest()
    return data


def _drop_oldest() -> None:
    entries = [(path.stat(), path) for path in folder().glob("*.entry")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink()
