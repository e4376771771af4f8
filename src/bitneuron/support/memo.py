"""Results that are recognised by the question alone, without loading what it names.

An answer is kept with a digest of every user's file that had been read when it was worked out, as
a compiler's cache keeps the headers. Its key has this package's source and the libraries' versions.
"""

import hashlib
import json
import os
import sys
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any, Self

from bitneuron.support.cache import Entry, folder
from bitneuron.support.user_code import is_users

_WATCHING: ContextVar[Memo | None] = ContextVar("watching", default=None)


@cache
def installation() -> bytes:
    """A digest of bitneuron's source, and of what is installed beside it."""
    digest = hashlib.sha256(sys.version.encode())
    for root, folders, names in os.walk(Path(__file__).parents[1], followlinks=True):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(names):
            digest.update(name.encode() + Path(root, name).read_bytes())
    for record in sorted(x for place in sys.path for x in Path(place).glob("*.dist-info")):
        digest.update(f"{record.name} {record.stat().st_mtime_ns}".encode())
    return digest.digest()


@cache
def _watch() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (memo := _WATCHING.get()) and not isinstance(arguments[0], int):
            memo.depend_on(os.fsdecode(arguments[0]))

    sys.addaudithook(hook)


def _digest(path: str) -> str | None:
    with suppress(OSError), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


class Memo:
    """Answers of one `kind`, as JSON. Work them out inside a `with` block, on the same thread."""

    def __init__(self, kind: str) -> None:
        self._kind, self._key = kind, (installation(), os.fsencode(Path.cwd()))
        self._digest, self._passing = cache(_digest), (str(folder().absolute()), "/proc", "/sys")
        self._read: dict[str, str | None] = {}
        self._seen: set[str] = set()

    def __enter__(self) -> Self:
        _watch()
        self._token = _WATCHING.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _WATCHING.reset(self._token)

    def depend_on(self, file: str) -> None:
        """Note what `file` holds now, if it is the user's. Opening it does so too."""
        with suppress(ValueError):
            file = source_from_cache(file)
        path = Path(file).absolute()
        if (name := str(path)) not in self._seen:
            self._seen.add(name)
            with suppress(OSError, ValueError):
                if not any(map(path.is_relative_to, self._passing)) and is_users(name):
                    self._read[name] = self._digest(name)

    def depend_on_modules(self) -> None:
        """Note the user's modules, which an import does not open again."""
        for module in list(sys.modules.values()):
            if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
                self.depend_on(file)

    def recall(self, question: str) -> Any:
        """The answer that was kept, or None if there is none or one of its files has changed."""
        files, answer = json.loads(self._entry(question).read() or "[{}, null]")
        return answer if all(self._digest(path) == was for path, was in files.items()) else None

    def keep(self, question: str, answer: object) -> None:
        """Keep `answer` for as long as the files that have been read stay as they were."""
        # A file that has gone already was a temporary one.
        files = {name: digest for name, digest in self._read.items() if Path(name).exists()}
        self._entry(question).write(json.dumps([files, answer]).encode())

    def _entry(self, question: str) -> Entry:
        return Entry(self._kind, [*self._key, os.fsencode(question)])
