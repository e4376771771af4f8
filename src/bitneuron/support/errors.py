"""The errors that a user can mend, and the argument checks that raise them."""

import operator
from collections.abc import Collection
from typing import Any


class BitneuronError(Exception):
    """A mistake that the user can put right. The message is one line that names the cause."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker's error is unpickled without `__init__`, whose arguments differ by subclass."""
        return _restored, (type(self), self.args), vars(self)


def _restored(kind: type[BitneuronError], args: tuple[Any, ...]) -> BitneuronError:
    return kind.__new__(kind, *args)


class ParameterError(BitneuronError, ValueError):
    """A parameter or a setting is outside what the hardware can do."""


class NotWholeError(ParameterError, TypeError):
    """Something else stands where a whole number must."""


def require_whole(name: str, value: int) -> int:
    """`value` as an int, refused unless it is a whole number, of Python's or of NumPy's."""
    try:
        return operator.index(value)
    except TypeError:
        raise NotWholeError(f"{name} must be a whole number, not {value!r}") from None


def require_range(name: str, value: int, low: int, high: int) -> None:
    """Refuse `value` unless it is a whole number from `low` to `high`."""
    if not low <= require_whole(name, value) <= high:
        raise ParameterError(f"{name} must be from {low:,} to {high:,}, not {value:,}")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Refuse `value` unless it is one of `choices`."""
    if value not in choices:
        raise ParameterError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")


def whole_number(name: str, text: str) -> int:
    """The number that `text` spells."""
    try:
        return int(text)
    except ValueError:
        raise ParameterError(f"{name} must be a whole number, not {text!r}") from None
