"""Running a user's Python, so that a mistake in it is reported by file and line."""

import atexit
import gc
import inspect
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from bitneuron.support.errors import BitneuronError

_LIBRARIES = (
    *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")),
    *(part.resolve() for part in Path(__file__).parents[1].iterdir()),
)


class UserCodeError(BitneuronError):
    """A mistake in the user's own source."""

    def __init__(self, where: tuple[str, int], cause: str) -> None:
        super().__init__(f"{where[0]}, line {where[1]}: {cause}")


_NEIGHBOURS: dict[str, dict[str, ModuleType]] = {}
"""For each folder that a file was run from, the modules that were imported from it."""


def is_users(file: str) -> bool:
    """Whether this is a file, and belongs neither to Python, nor a library, nor bitneuron."""
    path = Path(file).resolve()
    return path.is_file() and not any(map(path.is_relative_to, _LIBRARIES))


@contextmanager
def _beside(file: str) -> Iterator[None]:
    """Let a user's file import the files beside it, and not others that have their names."""
    folder = str(Path(file).resolve().parent)
    if (own := _NEIGHBOURS.pop(folder, None)) is None:
        yield
        return
    names = {path.stem for path in Path(folder).iterdir()} - {"bitneuron"}

    def take_out() -> dict[str, ModuleType]:
        alike = [name for name in sys.modules if name.partition(".")[0] in names]
        files = {name: getattr(sys.modules[name], "__file__", None) or "" for name in alike}
        return {name: sys.modules.pop(name) for name in alike if is_users(files[name])}

    others, cached = take_out(), sys.dont_write_bytecode
    sys.modules.update(own)
    sys.path.insert(0, folder)
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = cached
        sys.path.remove(folder)
        _NEIGHBOURS[folder] = take_out()
        sys.modules.update(others)


@contextmanager
def blaming(where: tuple[str, int]) -> Iterator[None]:
    """Report any exception at its last line outside the libraries, or failing that at `where`."""
    try:
        # What the user's code prints must not mix with a command's results.
        with warnings.catch_warnings(), redirect_stdout(sys.stderr), _beside(where[0]):
            warnings.filterwarnings("error", r"\.elaborate\(\) returned None")
            yield
    except (Exception, SystemExit) as error:
        if isinstance(error, UserCodeError):
            raise
        cause = str(error)
        for frame in traceback.extract_tb(error.__traceback__):
            if is_users(frame.filename):
                where = frame.filename, frame.lineno or 1
        if isinstance(error, SyntaxError) and error.filename:
            where, cause = (error.filename, error.lineno or 1), error.msg
        kind = "" if isinstance(error, BitneuronError) else f"{type(error).__name__}: "
        if type(error) is ValueError and type(error.__cause__) is BitneuronError:
            kind, cause = "", str(error.__cause__)  # NumPy wraps a failed conversion in its own.
        raise UserCodeError(where, kind + cause) from error


def run_file(path: Path) -> dict[str, Any]:
    """The names that a Python file defines. It may import the files beside it."""
    if not path.is_file():
        raise BitneuronError(f"cannot read {path}: there is no such file")
    _NEIGHBOURS[str(path.resolve().parent)] = {}
    # Amaranth warns of a forgotten submodule only when that is collected.
    atexit.unregister(gc.collect)
    atexit.register(gc.collect)
    # Importing would trust a cached .pyc, which misses an edit within the same second.
    module = ModuleType(f"bitneuron_user_{path.stem}_{hash(path.resolve()):x}")
    sys.modules[module.__name__] = module
    module.__file__ = str(path)
    with blaming((str(path), 1)):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return vars(module)


def defined_at(thing: Any) -> tuple[str, int]:
    """The file and line where a class or a function begins."""
    with suppress(OSError, TypeError):
        return inspect.getfile(thing), inspect.getsourcelines(thing)[1]
    return repr(thing), 1
