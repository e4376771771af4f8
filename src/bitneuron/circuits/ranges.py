"""The range of every value in a formula, by interval arithmetic.

Intervals alone forget that an input is the same wherever it is used, and give x (1 - x) the range
0 to 1. So the inputs that are used twice are cut into cells, and each cell is bounded by itself.
"""

import numpy as np

from bitneuron.circuits.formula import Bounds, Formula, Input, Node, Quotient, Range, Result
from bitneuron.support.errors import BitneuronError
from bitneuron.support.user_code import UserCodeError, blaming

CELLS = 1 << 12
_SAMPLES, _SLACK = 1 << 10, 256


def _repeated(formula: Formula) -> list[Input]:
    """The inputs that reach some operation by two ways."""
    sources: dict[Node, set[Node]] = {}
    repeated: set[Node] = set()
    for node in formula.nodes:
        sources[node] = {node} if isinstance(node, Input) else set()
        for operand in set(node.operands):
            repeated |= sources[node] & sources[operand]
            sources[node] |= sources[operand]
    return [each for each in formula.inputs if each in repeated]


def find_ranges(formula: Formula) -> dict[Node, Range]:
    """A range that each value stays within. An operation that can be undefined is refused."""
    bounds: dict[Node, Bounds] = {
        x: (np.array([x.low]), np.array([x.high])) for x in formula.inputs
    }
    repeated = _repeated(formula)
    cuts = int(CELLS ** (1 / len(repeated)) + 1e-9) if repeated else 1
    for axis, each in enumerate(repeated):
        edges = np.linspace(each.low, each.high, cuts + 1)
        cell = np.arange(cuts ** len(repeated)) // cuts**axis % cuts
        bounds[each] = edges[cell], edges[cell + 1]
    for node in formula.nodes:
        if node not in bounds:
            with blaming(node.where), np.errstate(all="ignore"):
                bounds[node] = node.bounds(*(bounds[operand] for operand in node.operands))
                if not all(np.isfinite(end).all() for end in bounds[node]):
                    raise BitneuronError("this value is not always a finite number")
    ranges = {node: (float(low.min()), float(high.max())) for node, (low, high) in bounds.items()}
    _require_tight_quotients(formula, ranges)
    return ranges


def _require_tight_quotients(formula: Formula, ranges: dict[Node, Range]) -> None:
    """Refuse a quotient, such as x / (y + 1e-9), whose usual values are lost in its range."""
    peaks = {x: max(ranges[x], key=abs) for x in formula.nodes if isinstance(x, Quotient)}
    free = [node for node, peak in peaks.items() if peak not in (node.low, node.high)]
    if not free:
        return
    lows, highs = np.transpose([ranges[each] for each in formula.inputs])
    rows = np.random.default_rng(0).uniform(lows, highs, (_SAMPLES, len(lows)))
    values = Formula(formula.inputs, tuple(Result("", (), node) for node in free)).reference(rows)
    for node, column in zip(free, () if values is None else values.T, strict=False):
        if abs(peaks[node]) > _SLACK * (usual := np.abs(column).max()):
            raise UserCodeError(
                node.where,
                f"the divisor comes so near 0 that the quotient's range reaches {peaks[node]:.4g}, "
                f"though it seldom passes {usual:.3g}: bound it with np.clip",
            )
