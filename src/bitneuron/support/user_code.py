"""Running a user's Python, so that a mistake in it is reported by file and line."""

import ast
import atexit
import gc
import inspect
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from bitneuron.support.errors import BitneuronError

_LIBRARIES = (
    *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")),
    *(part.resolve() for part in Path(__file__).parents[1].iterdir()),
)


class UserCodeError(BitneuronError):
    """A mistake in the user's own source. The line 0 stands for the file as a whole."""

    def __init__(self, where: tuple[str, int], cause: str) -> None:
        file, line = where
        super().__init__(f"{file}, line {line}: {cause}" if line else f"{file}: {cause}")


def is_users(file: str) -> bool:
    """Whether this is a file, and belongs neither to Python, nor a library, nor bitneuron."""
    path = Path(file).resolve()
    return path.is_file() and not any(map(path.is_relative_to, _LIBRARIES))


@contextmanager
def blaming(where: tuple[str, int]) -> Iterator[None]:
    """Report any exception at its last line outside the libraries, or failing that at `where`."""
    try:
        # What the user's code prints must not mix with a command's results.
        with warnings.catch_warnings(), redirect_stdout(sys.stderr):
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
    # As for a script, but last, so that no file there hides a module that bitneuron needs.
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    invalidate_caches()
    # Amaranth warns of a forgotten submodule only when that is collected.
    atexit.unregister(gc.collect)
    atexit.register(gc.collect)
    # Importing would trust a cached .pyc, which misses an edit within the same second.
    module = ModuleType(f"bitneuron_user_{path.stem}_{hash(path.resolve()):x}")
    sys.modules[module.__name__] = module
    module.__file__ = str(path)
    with blaming((str(path), 1)):
        tree = ast.parse(path.read_bytes(), path)
        _require_own_neighbours(tree, path)
        exec(compile(tree, path, "exec"), vars(module))
    return vars(module)


def _require_own_neighbours(tree: ast.AST, path: Path) -> None:
    """Refuse to import a file beside `path` if Python would give another module of that name."""
    for node in ast.walk(tree):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names = [node.module]
        for name in (dotted.partition(".")[0] for dotted in names):
            beside = PathFinder.find_spec(name, [str(path.resolve().parent)])
            if name == "bitneuron" or not (beside and beside.origin):
                continue
            spec = sys.modules[name].__spec__ if name in sys.modules else find_spec(name)
            other = getattr(spec, "origin", None) or "another module"
            if Path(other).resolve() != Path(beside.origin).resolve():
                cause = f"{name} would be {other}, and not {beside.origin}: rename that file"
                raise UserCodeError((str(path), getattr(node, "lineno", 1)), cause)


def defined_at(thing: Any) -> tuple[str, int]:
    """The file and line where a class or a function begins."""
    with suppress(OSError, TypeError):
        return inspect.getfile(thing), inspect.getsourcelines(thing)[1]
    return repr(thing), 1
