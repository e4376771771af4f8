"""Functions of one value: what an activation layer applies."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from bitneuron.support.aliases import Floats


def _quantised(x: Any, unit: Any, low: Any, high: Any) -> Any:
    rounded = np.rint(x / unit) * unit
    return np.clip(rounded, low, high)


def _elu(x: Any, alpha: Any) -> Any:
    negative = np.minimum(x, 0)
    curved = alpha * np.expm1(negative)
    return np.where(x > 0, x, curved)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: np.divide(a, b),
    "power": lambda a, b: np.power(a, b),
    "max": lambda a, b: np.maximum(a, b),
    "min": lambda a, b: np.minimum(a, b),
    "above": lambda a, b: np.greater(a, b) * 1.0,
    "abs": lambda x: np.abs(x),
    "quantise": _quantised,
    "sin": lambda x: np.sin(x),
    "cos": lambda x: np.cos(x),
    "exp": lambda x: np.exp(x),
    "log": lambda x: np.log(x),
    "tanh": lambda x: np.tanh(x),
    "erf": lambda x: np.vectorize(math.erf, otypes=[float])(x),
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "softplus": lambda x: np.logaddexp(x, 0),
    "leaky": lambda x, slope: np.where(x > 0, x, slope * x),
    "elu": _elu,
}


class Function(msgspec.Struct, frozen=True, array_like=True):
    """One of `OPERATIONS` on numbers and other functions, or `X`, the value itself."""

    name: str
    arguments: tuple[Function | float, ...] = ()

    def __post_init__(self) -> None:
        known = OPERATIONS.get(self.name)
        takes = 0 if self.name == "x" else known and known.__code__.co_argcount
        if takes != len(self.arguments):
            raise ValueError(f"no function {self.name!r} has {len(self.arguments)} arguments")
        if self.arguments and not any(map(callable, self.arguments)):
            raise ValueError(f"the function {self.name!r} has only numbers")
        if not all(callable(f) or math.isfinite(f) for f in self.arguments):
            raise ValueError(f"the function {self.name!r} has NaN or an infinite number")

    def parts(self) -> Iterator[str | float]:
        """The name of every operation in it, and every constant."""
        yield self.name
        for f in self.arguments:
            yield from f.parts() if callable(f) else [f]

    @property
    def is_short(self) -> bool:
        """Whether it is small enough to compose further, which may double its size each time."""
        return sum(isinstance(part, str) for part in self.parts()) <= 64

    @property
    def rounds(self) -> bool:
        """Whether it has a quantiser."""
        return "quantise" in self.parts()

    @property
    def is_sigmoid(self) -> bool:
        """Whether it is the logistic sigmoid, with or without quantisers before and after."""
        return _unquantised(self) == SIGMOID

    @property
    def has_jumps(self) -> bool:
        """Whether it may jump from one value to another."""
        return not {"above", "quantise"}.isdisjoint(self.parts())

    def __call__(self, x: Floats) -> Floats:
        if not self.arguments:
            return x
        return OPERATIONS[self.name](*(f(x) if callable(f) else f for f in self.arguments))

    def after(self, inner: Function) -> Function:
        """This function of `inner`."""
        parts = tuple(f.after(inner) if callable(f) else f for f in self.arguments)
        return Function(self.name, parts) if parts else inner


def _unquantised(function: Function) -> Function:
    parts = [_unquantised(f) if callable(f) else f for f in function.arguments]
    if function.name == "quantise" and isinstance(parts[0], Function):
        return parts[0]
    return apply(function.name, *parts)


def apply(name: str, *arguments: Function | float) -> Function:
    """The operation `name` on `arguments`."""
    return Function(name, tuple(f if callable(f) else float(f) for f in arguments))


X = Function("x")
RELU = apply("max", X, 0)
SIGMOID = apply("sigmoid", X)
