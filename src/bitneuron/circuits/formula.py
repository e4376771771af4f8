"""A formula as a graph of operations. Each knows its value, and its bounds from its operands'."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from math import inf

import numpy as np

from bitneuron.designs.own import OwnBlock
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError

Range = tuple[float, float]
Bounds = tuple[Floats, Floats]
"""The least and the most that a value can be, in each of several cells of the inputs' space."""

GRID = 1 << 12
"""The number of intervals at which a function is sampled to find its bounds."""
_ZOOMS = 16


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An operation on `operands`, from the user's file and line `where`."""

    operands: tuple[Node, ...]
    where: tuple[str, int]

    def value(self, *operands: Floats) -> Floats:
        """The result for each set of operands."""
        raise NotImplementedError

    def bounds(self, *operands: Bounds) -> Bounds:
        """Bounds on the result. This serves any operation that rises with every operand."""
        lows, highs = zip(*operands, strict=True)
        return self.value(*lows), self.value(*highs)


@dataclass(frozen=True, eq=False, repr=False)
class Input(Node):
    """The function's `argument`, or its element `place`."""

    argument: str
    place: tuple[int, ...]
    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Node):
    """A linear combination, of which no operand is another. With no operands it is a constant."""

    weights: tuple[float, ...]
    constant: float

    def value(self, *operands: Floats) -> Floats:
        terms = (weight * x for weight, x in zip(self.weights, operands, strict=True))
        return sum(terms, np.asarray(self.constant))

    def bounds(self, *operands: Bounds) -> Bounds:
        ordered = [x if w > 0 else x[::-1] for w, x in zip(self.weights, operands, strict=True)]
        low, high = (self.value(*(x[end] for x in ordered)) for end in (0, 1))
        # Rounding must not take a bound of 0 out of a square root's domain, or a divisor's off 0.
        noise = 1e-12 * min(max(np.abs(low).max(), np.abs(high).max()), abs(self.constant) or inf)
        return low * (np.abs(low) >= noise), high * (np.abs(high) >= noise)


def _hull(*values: Floats) -> Bounds:
    stacked = np.broadcast_arrays(*values)
    return np.min(stacked, axis=0), np.max(stacked, axis=0)


def _magnitude(x: Bounds) -> Bounds:
    return np.maximum(np.maximum(x[0], -x[1]), 0), np.maximum(-x[0], x[1])


class Product(Node):
    """Of two operands, which may be the same."""

    def value(self, *operands: Floats) -> Floats:
        return operands[0] * operands[1]

    def bounds(self, *operands: Bounds) -> Bounds:
        if self.operands[0] is self.operands[1]:
            return super().bounds(*map(_magnitude, operands))
        return _hull(*(a * b for a in operands[0] for b in operands[1]))


@dataclass(frozen=True, eq=False, repr=False)
class Clip(Node):
    """Its operand, held within `low` and `high`."""

    low: float = -inf
    high: float = inf

    def value(self, *operands: Floats) -> Floats:
        return np.clip(operands[0], self.low, self.high)


@dataclass(frozen=True, eq=False, repr=False)
class Quotient(Node):
    """Held within `low` and `high`, which lets the divisor reach 0. Then 0 / 0 counts as 0."""

    low: float = -inf
    high: float = inf

    def value(self, *operands: Floats) -> Floats:
        return np.clip(np.where(operands[0] == 0, 0, np.divide(*operands)), self.low, self.high)

    def bounds(self, *operands: Bounds) -> Bounds:
        least, most = operands[1][0].min(), operands[1][1].max()
        divisors = [np.copysign(end, least + most) for end in operands[1]]
        low, high = _hull(*(self.value(a, b) for a in operands[0] for b in divisors))
        if least < 0 < most or least == most == 0 or not np.isfinite(np.array([low, high])).all():
            clip = "" if least < 0 < most else ", or bound the quotient with np.clip"
            raise BitneuronError(
                f"the divisor can be 0, as it runs from {least:z.4g} to {most:z.4g}: state "
                f"the inputs' ranges, as in @circuit(y=(0.1, 1)){clip}"
            )
        return low, high


@dataclass(frozen=True, eq=False, repr=False)
class Extreme(Node):
    """The larger or the smaller of two operands."""

    larger: bool

    def value(self, *operands: Floats) -> Floats:
        return (np.maximum if self.larger else np.minimum)(*operands)


class Absolute(Node):
    """The magnitude of its operand."""

    def value(self, *operands: Floats) -> Floats:
        return np.abs(operands[0])

    def bounds(self, *operands: Bounds) -> Bounds:
        return _magnitude(operands[0])


@dataclass(frozen=True, eq=False, repr=False)
class NumpyFunction(Node):
    """A NumPy function of one operand. The first None in `arguments` is that operand's place."""

    function: Callable[..., Floats]
    arguments: tuple[object, ...]

    def value(self, *operands: Floats) -> Floats:
        place = self.arguments.index(None)
        return self.function(*self.arguments[:place], operands[0], *self.arguments[place + 1 :])

    def bounds(self, *operands: Bounds) -> Bounds:
        low, high = np.broadcast_arrays(*map(np.atleast_1d, operands[0]))
        x = np.linspace(low.min(), high.max(), GRID + 1)
        y = self.value(x)
        finite = np.isfinite(y).all()
        if not finite or self._jumps(x, y):
            raise BitneuronError(
                f"{self.function.__name__} {'jumps' if finite else 'is not defined everywhere'} "
                f"between {x[0]:z.4g} and {x[-1]:z.4g}, where its argument can lie: state "
                "the inputs' ranges, as in @circuit(x=(0.1, 1)), or bound it with np.clip"
            )
        first = np.searchsorted(x, low, "right") - 1
        spans = np.column_stack([first, np.searchsorted(x, high) + 1]).ravel()
        y = np.append(y, y[-1])
        return np.minimum.reduceat(y, spans)[::2], np.maximum.reduceat(y, spans)[::2]

    def _jumps(self, x: Floats, y: Floats) -> bool:
        """Whether one step of the samples spans half of them, unless it is only a steep slope."""
        steps, span = np.diff(y), np.ptp(y)
        if steps.min() < 0 < steps.max():
            return bool(2 * np.abs(steps).max() >= span)
        # A slope flattens when its steepest step is sampled again and again, and a jump does not.
        for _ in range(_ZOOMS):
            if not 0 < span <= 2 * np.abs(steps).max():
                return False
            steepest = np.abs(steps).argmax()
            x = np.linspace(x[steepest], x[steepest + 1], GRID + 1)
            steps = np.diff(self.value(x))
        return True


@dataclass(frozen=True, eq=False, repr=False)
class Call(Node):
    """A block, with an operand for each input port. Its value has a column for each output."""

    design: OwnBlock

    @property
    def scale(self) -> tuple[float, float]:
        """What the block's streams stand for if they are all 0, and if all 1."""
        return -1.0 if self.design.units == "bipolar" else 0.0, 1.0

    def value(self, *operands: Floats) -> Floats:
        columns = np.broadcast_arrays(*operands)
        values = self.design.reference(np.column_stack([column.ravel() for column in columns]))
        if values is None:
            raise BitneuronError(f"{self.design.title} has no ideal, so it has no value on numbers")
        return values.reshape(*columns[0].shape, len(self.design.gives))

    def bounds(self, *operands: Bounds) -> Bounds:
        low, high = self.scale
        for port, (least, most) in zip(self.design.inputs, operands, strict=True):
            if least.min() < low - 1e-9 or most.max() > high + 1e-9:
                raise BitneuronError(
                    f"{self.design.title} takes {port.name} from {low:g} to {high:g}, and is given "
                    f"{least.min():z.4g} to {most.max():z.4g}: scale it, or use np.clip"
                )
        return np.array([low]), np.array([high])


@dataclass(frozen=True, eq=False, repr=False)
class Output(Node):
    """One output of the `Call` that is its operand."""

    index: int

    def value(self, *operands: Floats) -> Floats:
        return operands[0][..., self.index]

    def bounds(self, *operands: Bounds) -> Bounds:
        return operands[0]


def ancestry(nodes: Iterable[Node], known: Iterable[Node] = ()) -> list[Node]:
    """`nodes` and all that they need but `known`, each after its operands."""
    seen, order = set(known), []
    stack = [(node, False) for node in reversed(list(nodes))]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((each, False) for each in reversed(node.operands))]
    return order


def evaluate(nodes: Iterable[Node], given: Mapping[Node, Floats]) -> Floats:
    """A column for each of `nodes`, from a column of values for each node that they rest on."""
    nodes, values = list(nodes), dict(given)
    with np.errstate(all="ignore"):
        for node in ancestry(nodes, given):
            values[node] = node.value(*(values[operand] for operand in node.operands))
    rows = len(next(iter(given.values())))
    return np.column_stack([np.broadcast_to(values[node], rows) for node in nodes])


@dataclass(frozen=True)
class Result:
    """What the function returns under `name`, or that array's element `place`."""

    name: str
    place: tuple[int, ...]
    node: Node


@dataclass(frozen=True)
class Formula:
    """A traced function, with the range of each of its values."""

    inputs: tuple[Input, ...]
    results: tuple[Result, ...]
    ranges: Mapping[Node, Range] = field(default_factory=dict, compare=False)

    @property
    def nodes(self) -> list[Node]:
        """All that the results need, each after its operands."""
        return ancestry(result.node for result in self.results)

    def reference(self, rows: Floats) -> Floats | None:
        """The results for rows of inputs, unless a called block has no ideal."""
        if not all(x.design.ideal for x in self.nodes if isinstance(x, Call)):
            return None
        given: dict[Node, Floats] = dict(zip(self.inputs, rows.T, strict=True))
        return evaluate((result.node for result in self.results), given)
