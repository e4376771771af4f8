"""Running a user's Python, so that a mistake in it is reported by file and line."""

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
            path = Path(frame.filename)
            if path.is_file() and not any(map(path.resolve().is_relative_to, _LIBRARIES)):
                where = frame.filename, frame.lineno or 1
        if isinstance(error, SyntaxError) and error.filename:
            where, cause = (error.filename, error.lineno or 1), error.msg
        kind = "" if isinstance(error, BitneuronError) else f"{type(error).__name__}: "
        raise UserCodeError(where, kind + cause) from error


def run_file(path: Path) -> dict[str, Any]:
    """The names that a Python file defines. It may import the files beside it."""
    if not path.is_file():
        raise BitneuronError(f"cannot read {path}: there is no such file")
    if (folder := str(path.parent.resolve())) not in sys.path:
        sys.path.append(folder)
    # Importing would trust a cached .pyc, which misses an edit within the same second.
    module = ModuleType(f"bitneuron_user_{path.stem}")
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
