"""How finely each value of a formula must be held, from how much the results depend on it."""

from collections.abc import Mapping

import numpy as np

from bitneuron.circuits.curves import find_curves
from bitneuron.circuits.formula import (
    Absolute,
    Call,
    Clip,
    Extreme,
    Formula,
    Node,
    Output,
    Range,
    Sum,
    evaluate,
)
from bitneuron.support.aliases import Floats

SAMPLES = 1024


def find_resolutions(formula: Formula, width: int) -> dict[Node, float]:
    """The resolution of each value that moves the results by 2^-`width` of their ranges.

    That is in root mean square over uniform inputs, by the chain rule from the results backwards.
    A value that seldom matters still keeps half of `width` bits, and none has more than twice.
    """
    rng, nodes, curves = np.random.default_rng(0), formula.nodes, find_curves(formula)
    ranges = formula.ranges
    values: dict[Node, Floats] = {x: rng.uniform(x.low, x.high, SAMPLES) for x in formula.inputs}
    spans = {node: ranges[node][1] - ranges[node][0] or 1 for node in nodes}
    # How far the results move, as shares of their ranges, for each unit that a node moves.
    gains = {node: np.zeros(SAMPLES) for node in nodes}
    with np.errstate(all="ignore"):
        for node in nodes:
            if node not in values:
                values[node] = node.value(*(values[x] for x in node.operands))
                if isinstance(node, Sum):
                    values[node] = np.broadcast_to(values[node], SAMPLES)
        results = {result.node for result in formula.results}
        for node in filter(results.__contains__, nodes):
            # With random signs, the results' slopes add up as their squares.
            gains[node] += rng.choice([-1, 1], SAMPLES) / (np.ptp(values[node]) or spans[node])
        for node in reversed(nodes):
            for operand, slope in _slopes(node, curves.get(node), values, ranges, width):
                gains[operand] += gains[node] * np.nan_to_num(slope, posinf=0, neginf=0)
        shares = {node: 1 / spans[node] / np.sqrt(np.mean(gains[node] ** 2)) for node in nodes}
    resolutions = {
        node: spans[node] * float(np.clip(share, 2.0**-width, 2 ** (width / 2))) / 2**width
        for node, share in shares.items()
    }
    # An operand that is seldom selected is the whole result when it is, so it keeps its bits.
    for node in reversed(nodes):
        if isinstance(node, Extreme | Clip | Absolute) and node not in curves:
            for operand in node.operands:
                resolutions[operand] = min(resolutions[operand], resolutions[node])
    return resolutions


def _slopes(
    node: Node,
    argument: Node | None,
    values: Mapping[Node, Floats],
    ranges: Mapping[Node, Range],
    width: int,
) -> list[tuple[Node, Floats | float]]:
    """How fast a node moves with each operand, or with its `argument` if it is a curve.

    Each slope is over a short way, towards the middle of the operand's range.
    """
    if isinstance(node, Sum) and not argument:
        return list(zip(node.operands, node.weights, strict=True))
    if isinstance(node, Call):
        return []
    operands = node.operands[0].operands if isinstance(node, Output) else node.operands
    operands = (argument,) if argument else operands
    slopes: list[tuple[Node, Floats | float]] = []
    for operand in dict.fromkeys(operands):
        low, high = ranges[operand]
        nudge = np.copysign((high - low) / 2**width, (low + high) / 2 - values[operand])
        moved = evaluate([node], {x: values[x] + nudge * (x is operand) for x in operands})
        slopes.append((operand, (moved[:, 0] - values[node]) / nudge))
    return slopes
