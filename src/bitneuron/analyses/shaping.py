"""Finds the threshold distribution that gives a wanted activation function.

A threshold t that is drawn with the chance c[t] gives the sum of c[t] times equation 1's sigmoid
for t. So the best fit is a non-negative least-squares (NNLS) problem in chances that add up to 1.
"""

from collections.abc import Callable
from typing import Unpack

import numpy as np

from bitneuron.designs.shaped import ShapedNeuron, interpolated
from bitneuron.hdl.threshold import MAX_FAN_IN, SHARE_WIDTH
from bitneuron.sim.theory.neuron import sigmoid
from bitneuron.support.aliases import Floats
from bitneuron.support.defaults import SHAPED_INPUTS
from bitneuron.support.errors import BitneuronError, require_range
from bitneuron.support.tables import Data, DataSource, Reading, read_table

type TargetCurve = Data | Callable[[float], float]

MAX_TARGET_POINTS = 100_000
NOISE = 0.02
"""How far a measured target may dip before it counts as falling."""
_HEADINGS = ("p", "x", "in", "input"), ("y", "out", "output", "target")
_ROUNDING = 1e-6
_SAMPLES = 1025
_CONSTRAINT_WEIGHT = 1e4
"""The weight, against the whole curve, of the equation that the chances add up to 1."""


def shape(
    target: TargetCurve, *, inputs: int = SHAPED_INPUTS, **reading: Unpack[Reading]
) -> ShapedNeuron:
    """Fit a counter neuron's threshold distribution to a rising curve. `inputs` is its fan-in.

    `target` is a function of p from 0 to 1, or a table of (p, output) that straight lines join.
    """
    from scipy.optimize import nnls

    require_range("inputs", inputs, 1, MAX_FAN_IN)
    p, wanted = _rising(_points(target, reading))
    fine, curve, weights = interpolated(p, wanted)
    sigmoids = [sigmoid(fine, threshold=t, inputs=inputs) for t in range(inputs + 2)]
    weighted = np.column_stack([*sigmoids, curve]) * np.sqrt(weights)[:, np.newaxis]
    equations = np.vstack([weighted, np.full(inputs + 3, _CONSTRAINT_WEIGHT)])
    chances, _ = nnls(equations[:, :-1], equations[:, -1], maxiter=1000 * inputs)
    edges = np.rint(np.cumsum(chances) / chances.sum() * 2**SHARE_WIDTH).astype(int)
    return ShapedNeuron(shares=tuple(np.diff(edges, prepend=0).tolist()), p=p, target=wanted)


def _points(target: TargetCurve, reading: Reading) -> Floats:
    if callable(target):
        return np.array([(p, float(target(p))) for p in np.linspace(0, 1, _SAMPLES).tolist()])
    table = read_table(DataSource(target, **reading))
    kept = table.rest()
    given, wanted = (
        [k for name in names if table.has(name) for k in table.named(name) if k in kept]
        for names in _HEADINGS
    )
    columns = given + wanted if len(given) == len(wanted) == 1 else kept
    if len(columns) != 2:
        raise BitneuronError(
            f"{table.path} must have 2 columns, the input and the output, not {len(columns)}"
        )
    return table.numbers(sorted(columns, key=lambda k: (k in wanted) - (k in given)))


def _rising(points: Floats) -> tuple[Floats, Floats]:
    """The inputs in order, and the mean output at each, refused unless a neuron could follow."""
    for name, column in zip(("input", "output"), points.T, strict=True):
        if len(outside := column[~(np.abs(column - 0.5) <= 0.5 + _ROUNDING)]):
            raise BitneuronError(
                f"the target's {name} must be a probability from 0 to 1, not {outside[0]:g} "
                "(for a bipolar x, give (x + 1) / 2)"
            )
    p, group = np.unique(points[:, 0].clip(0, 1), return_inverse=True)
    require_range("the number of different inputs in a target", len(p), 2, MAX_TARGET_POINTS)
    wanted = np.bincount(group, points[:, 1]) / np.bincount(group)
    dips = np.maximum.accumulate(wanted) - wanted
    if dips.max() > NOISE or wanted[-1] < wanted[0] - _ROUNDING:
        low = dips.argmax()
        high = wanted[:low].argmax()
        raise BitneuronError(
            f"the target falls from {wanted[high]:.3g} at {p[high]:.3g} to {wanted[low]:.3g} at "
            f"{p[low]:.3g}, but more ones can only help a counter reach its threshold, "
            "so every threshold distribution gives a rising curve"
        )
    return p, wanted
