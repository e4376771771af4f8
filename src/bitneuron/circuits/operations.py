"""Builds a formula's graph, so that equal operations are one node and constants are folded."""

import traceback
from collections.abc import Callable
from math import inf, isfinite
from typing import Any

import numpy as np

from bitneuron.circuits.formula import (
    Absolute,
    Call,
    Clip,
    Extreme,
    Node,
    NumpyFunction,
    Product,
    Quotient,
    Sum,
)
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError

MAX_TRACED = 50_000
MAX_MULTIPLIED = 16
"""The highest power that is made of products. A higher one is a function like any other."""


def _source_line() -> tuple[str, int]:
    """The file and line of the formula that is being traced, which `explain` and errors show."""
    libraries = ("bitneuron.", "numpy.", "scipy.")
    for frame, line in traceback.walk_stack(None):
        if not frame.f_globals.get("__name__", "").startswith(libraries):
            return frame.f_code.co_filename, line
    return "", 0


def number(node: Node) -> float | None:
    """The value of a node that is a constant."""
    return node.constant if isinstance(node, Sum) and not node.operands else None


class Operations:
    """The operations of one trace."""

    def __init__(self) -> None:
        self._made: dict[object, Node] = {}
        self._order: dict[Node, int] = {}

    def node(self, kind: type[Node], operands: tuple[Node, ...], *details: Any) -> Node:
        """The one node of this kind with these operands and details."""
        key = kind, operands, tuple(id(x) if kind is Call else x for x in details)
        if key not in self._made:
            if len(self._made) == MAX_TRACED:
                raise BitneuronError(f"a function may take at most {MAX_TRACED:,} steps to trace")
            node = kind(operands, _source_line(), *details)
            if (
                kind is not Call
                and operands
                and None not in (numbers := [number(each) for each in operands])
            ):
                return self.constant(float(node.value(*np.array(numbers))))
            self._made[key], self._order[node] = node, len(self._order)
        return self._made[key]

    def constant(self, value: float) -> Node:
        """A number, which may be infinite as the bound of a clip."""
        if np.isnan(value):
            raise BitneuronError("a constant is not a number")
        return self.node(Sum, (), (), value)

    def sum(self, *terms: tuple[float, Node], constant: float = 0.0) -> Node:
        """`constant` and each node times its weight."""
        weights: dict[Node, float] = {}
        for factor, node in terms:
            parts = zip(node.weights, node.operands, strict=True) if isinstance(node, Sum) else None
            constant += factor * node.constant if isinstance(node, Sum) else 0
            for weight, operand in parts or [(1.0, node)]:
                before = weights.get(operand, 0.0)
                after = before + factor * weight
                weights[operand] = 0.0 if abs(after) < 1e-12 * abs(before) else after
        if not all(map(isfinite, [constant, *weights.values()])):
            raise BitneuronError("a constant is not a finite number")
        operands = tuple(sorted((x for x in weights if weights[x]), key=self._order.__getitem__))
        if len(operands) == 1 and weights[operands[0]] == 1 and constant == 0:
            return operands[0]
        return self.node(Sum, operands, tuple(weights[x] for x in operands), constant)

    def _pair(self, a: Node, b: Node) -> tuple[Node, ...]:
        return tuple(sorted((a, b), key=self._order.__getitem__))

    def multiply(self, a: Node, b: Node) -> Node:
        """a b."""
        for one, other in ((a, b), (b, a)):
            if (factor := number(one)) is not None:
                return self.sum((factor, other))
        for one, other in ((a, b), (b, a)):
            if isinstance(one, Sum) and len(one.operands) == 1 and not one.constant:
                return self.sum((one.weights[0], self.multiply(one.operands[0], other)))
        return self.node(Product, self._pair(a, b))

    def divide(self, a: Node, b: Node) -> Node:
        """a / b."""
        if (divisor := number(b)) == 0:
            raise BitneuronError("the divisor is 0")
        return self.node(Quotient, (a, b)) if divisor is None else self.sum((1 / divisor, a))

    def power(self, a: Node, b: Node) -> Node:
        """a to the power b, one of which must be a constant."""
        base, n = number(a), number(b)
        if n is None and base is None:
            raise BitneuronError("a power needs a constant: write np.exp(y * np.log(x)) for x ** y")
        if base is not None and n is not None:
            return self.constant(float(np.power(base, n)))
        if n is None or abs(n) > MAX_MULTIPLIED or n % 1:
            return self.node(NumpyFunction, (b if n is None else a,), np.power, (base, n))
        if n < 0:
            return self.divide(self.constant(1), self.power(a, self.constant(-n)))
        if n < 2:
            return a if n else self.constant(1)
        if n % 2:
            return self.multiply(self.power(a, self.constant(n - 1)), a)
        root = self.power(a, self.constant(n / 2))
        return self.multiply(root, root)

    def clip(self, a: Node, low: float, high: float) -> Node:
        """a, held within two numbers. That merges with a clip or a quotient just before it."""
        if isinstance(a, Sum) and len(a.operands) == 1:
            (weight,), (inner,) = a.weights, a.operands
            if isinstance(inner, Clip | Quotient):
                ends = sorted((end - a.constant) / weight for end in (low, high))
                return self.sum((weight, self.clip(inner, *ends)), constant=a.constant)
        if isinstance(a, Clip | Quotient):
            return self.node(type(a), a.operands, *np.clip([a.low, a.high], low, high).tolist())
        return self.node(Clip, (a,), low, high)

    def extreme(self, a: Node, b: Node, *, larger: bool) -> Node:
        """The larger or the smaller of a and b."""
        for one, other in ((a, b), (b, a)):
            if (bound := number(one)) is not None:
                return self.clip(other, bound, inf) if larger else self.clip(other, -inf, bound)
        return a if a is b else self.node(Extreme, self._pair(a, b), larger)

    def function(self, function: Callable[..., Floats], a: Node, *rest: Any) -> Node:
        """A NumPy function of one value, and of any further arguments that are constant."""
        return self.node(NumpyFunction, (a,), function, (None, *rest))

    def ufunc(self, ufunc: np.ufunc, *x: Node) -> Node:
        """What one of NumPy's elementwise functions gives."""
        match ufunc.__name__:
            case "add" | "subtract" as name:
                return self.sum((1, x[0]), (1 if name == "add" else -1, x[1]))
            case "positive" | "conjugate" | "negative" as name:
                return self.sum((-1 if name == "negative" else 1, x[0]))
            case "multiply" | "square":
                return self.multiply(x[0], x[-1])
            case "divide":
                return self.divide(*x)
            case "reciprocal":
                return self.divide(self.constant(1), *x)
            case "power" | "float_power":
                return self.power(*x)
            case "absolute" | "fabs":
                return self.node(Absolute, x)
            case "maximum" | "fmax" | "minimum" | "fmin" as name:
                return self.extreme(*x, larger="max" in name)
            case "clip":
                return self.extreme(self.extreme(*x[:2], larger=True), x[2], larger=False)
            case "hypot":
                return self.function(np.sqrt, self.sum(*((1, self.multiply(a, a)) for a in x)))
        if "d->d" in ufunc.types:
            return self.function(ufunc, *x)
        if any(signature.endswith("?") for signature in ufunc.types):
            raise branching()
        raise unknown(ufunc.__name__)


def branching() -> BitneuronError:
    """The refusal of a comparison, or of a truth value."""
    return BitneuronError(
        "a circuit cannot compare streams or branch on one: use np.minimum, np.maximum or "
        "np.clip, and join streams with np.stack, not np.array"
    )


def unknown(name: str) -> BitneuronError:
    """The refusal of a function that no block computes."""
    return BitneuronError(
        f"a circuit cannot compute {name}: it has + - * / ** @, abs, np.minimum, np.maximum, "
        "np.clip, and NumPy's functions of one value"
    )
