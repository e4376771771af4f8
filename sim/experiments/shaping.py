"""Finds the threshold distribution that gives a wanted activation function.

A threshold t that is drawn with the chance c[t] gives the sum of c[t] times equation 1's sigmoid
for t. So the best fit is a least-squares problem in chances that are not negative and add up to 1.
"""

import os
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.hdl.threshold import FINE_WIDTH, MAX_INPUTS
from bitneuron.sim.designs.shaped import ShapedNeuron
from bitneuron.sim.theory.law import Floats
from bitneuron.sim.theory.neuron import sigmoid
from bitneuron.support.errors import BitneuronError, require_range
from bitneuron.support.files import PathLike
from bitneuron.support.tables import read_table

Target: TypeAlias = PathLike | Callable[[float], float] | ArrayLike

MAX_POINTS = 100_000
NOISE = 0.02
"""How far a measured target may dip before it counts as falling."""
_HEADINGS = ("p", "x", "in", "input"), ("y", "out", "output", "target")
_ROUNDING = 1e-6
_MUST = 1e4
"""The weight, against the points of the target, of the equation that the chances add up to 1."""


def shape(target: Target, *, inputs: int = 7) -> ShapedNeuron:
    """The neuron of `inputs` inputs that is nearest to a rising curve, in probability.

    `target` is a function of p from 0 to 1, rows of (p, output), or a CSV file of such rows.
    """
    from scipy.optimize import nnls

    require_range("inputs", inputs, 1, MAX_INPUTS)
    p, wanted = _rising(_points(target))
    sigmoids = np.column_stack([sigmoid(p, threshold=t, inputs=inputs) for t in range(inputs + 2)])
    weight = _MUST * np.sqrt(len(p))
    equations = np.vstack([sigmoids, np.full(inputs + 2, weight)])
    chances, _ = nnls(equations, np.append(wanted, weight), maxiter=1000 * inputs)
    edges = np.rint(np.cumsum(chances) / chances.sum() * 2**FINE_WIDTH).astype(int)
    return ShapedNeuron(shares=tuple(np.diff(edges, prepend=0).tolist()), p=p, target=wanted)


def _points(target: Target) -> Floats:
    if callable(target):
        return np.array([(p, float(target(p))) for p in np.linspace(0, 1, 257).tolist()])
    if not isinstance(target, str | os.PathLike):
        return np.asarray(target, float)
    table = read_table(target)
    given, wanted = ([table.column(n) for n in names if table.has(n)] for names in _HEADINGS)
    columns = given + wanted if len(given) == len(wanted) == 1 else table.rest()
    if len(columns) != 2:
        raise BitneuronError(
            f"{target} must have 2 columns, the input and the output, not {len(columns)}"
        )
    return table.numbers(sorted(columns, key=lambda k: (k in wanted) - (k in given)))


def _rising(points: Floats) -> tuple[Floats, Floats]:
    """The inputs in order, and the mean output at each, refused unless a neuron could follow."""
    if points.ndim != 2 or points.shape[1] != 2:
        raise BitneuronError(f"a target must be rows of (p, output), not of shape {points.shape}")
    for name, column in zip(("input", "output"), points.T, strict=True):
        if len(outside := column[~(np.abs(column - 0.5) <= 0.5 + _ROUNDING)]):
            raise BitneuronError(
                f"the target's {name} must be a probability from 0 to 1, not {outside[0]:g} "
                "(for a bipolar x, give (x + 1) / 2)"
            )
    p, group = np.unique(points[:, 0].clip(0, 1), return_inverse=True)
    require_range("the number of different inputs in a target", len(p), 2, MAX_POINTS)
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
