"""Stored documents to and from their schemas, which are msgspec types that may hold arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike


def to_fields(value: object) -> dict[str, Any]:
    """An instance of a schema as lists, numbers and text."""
    return msgspec.to_builtins(value, enc_hook=lambda array: array.tolist())


def from_fields[Schema](document: object, schema: type[Schema]) -> Schema:
    """The inverse of `to_fields`. It raises ValueError for a field that breaks the schema."""
    return msgspec.convert(document, schema, dec_hook=_array, str_keys=True)


@contextmanager
def checking(path: PathLike) -> Iterator[None]:
    """Turn a ValueError about a field of the file `path` into one line for the user."""
    try:
        yield
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        cause, _, field = str(error).replace("`", "").partition(" - at $.")
        cause = cause[:1].lower() + cause[1:200]
        raise BitneuronError(f"{path} is damaged: {field}{': ' * bool(field)}{cause}") from None


def require(holds: object, field: str, expected: str) -> None:
    """Raise ValueError unless a field is as expected."""
    if not holds:
        raise ValueError(f"{field} must be {expected}")


def require_array(
    field: str, array: Any, shape: Sequence[int | None], low: float = -np.inf, high: float = np.inf
) -> None:
    """The same for an array's shape, where None is any length but 0, and for its values."""
    array = np.asarray(array)
    fits = array.ndim == len(shape) and all(
        map(lambda n, m: n in (None, m), shape, array.shape, strict=False)
    )
    require(fits and array.size, field, " by ".join(str(n or "n") for n in shape) + " numbers")
    require(low <= array.min() and array.max() <= high, field, f"from {low:,} to {high:,}")


def _array(kind: Any, value: object) -> NDArray[Any]:
    dtype = np.dtype(get_args(get_args(kind)[-1])[0])
    array = np.array(value)
    if array.size and not (array.dtype.kind in "i" + dtype.kind and np.isfinite(array).all()):
        raise ValueError(f"expected {'finite' if dtype.kind == 'f' else 'whole'} numbers")
    return array.astype(dtype)
