"""Functions of one value: finding them in a formula, and drawing them with straight pieces."""

from collections.abc import Callable

import numpy as np

from bitneuron.circuits.formula import Call, Formula, Node, NumpyFunction, Output, Sum
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError

MAX_PIECES = 256


def find_curves(formula: Formula) -> dict[Node, Node]:
    """Each node that is best made as one function of one earlier value, with that value.

    That is any node which depends on one value alone, through a function such as `exp`. Made one
    operation at a time, 1 / (1 + exp(-x)) would pass through a range too wide for a stream.
    """
    arguments: dict[Node, Node] = {}
    curves: dict[Node, Node] = {}
    for node in formula.nodes:
        found = {arguments[operand] for operand in node.operands if operand in arguments}
        if len(found) != 1 or isinstance(node, Call | Output):
            if node.operands or not isinstance(node, Sum):
                arguments[node] = node
            continue
        arguments[node] = found.pop()
        if isinstance(node, NumpyFunction) or any(operand in curves for operand in node.operands):
            curves[node] = arguments[node]
    return curves


def fit(function: Callable[[Floats], Floats], precision: int) -> tuple[Floats, Floats]:
    """The knots and values of a broken line that follows `function` from 0 to 1.

    A piece is halved until it is within 16 / 2^`precision` of the function's range, or only
    4 / 2^`precision` wide. The inner knots are then moved to take the mean error away.
    """
    x = np.linspace(0, 1, (1 << max(precision, 12)) + 1)
    y = function(x)
    allowed, narrowest = 16 * np.ptp(y) / 2**precision, 4 * (len(x) - 1) >> precision
    edges, misses, pending = [0], [], [len(x) - 1]
    while pending:
        left, right = edges[-1], pending[-1]
        chord = np.linspace(float(y[left]), float(y[right]), right - left + 1)
        miss = y[left : right + 1] - chord
        if np.abs(miss).max() > allowed and right - left > narrowest:
            pending.append((left + right) // 2)
        else:
            edges.append(pending.pop())
            misses.append(miss.mean())
        if len(misses) > MAX_PIECES:
            raise BitneuronError(
                f"this function needs more than {MAX_PIECES} straight pieces: "
                "narrow its argument's range, or lower the precision"
            )
    values = y[edges]
    values[1:-1] += np.convolve(misses, [0.5, 0.5], "full")[1:-1]
    return x[edges], values.clip(y.min(), y.max())
