"""Random formulas, in which inputs are used again and again, and their circuits' errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bitneuron import circuit
from bitneuron.analyses.run import run_rows
from bitneuron.sim.fast import FastRunner

FORMULAS = 200
LENGTHS = (64, 1024)
CONSTANTS = (-0.7, 0.3, 0.5, 1.25)
RANGES = ((0, 1), (-1, 1), (0.5, 1.5))
OPERATIONS = [
    lambda a, b, c: a * b,
    lambda a, b, c: a + b,
    lambda a, b, c: a - b,
    lambda a, b, c: a * a,
    lambda a, b, c: a / (1 + b * b),
    lambda a, b, c: a / (0.5 + abs(b)),
    lambda a, b, c: abs(a - b),
    lambda a, b, c: np.minimum(a, b),
    lambda a, b, c: np.maximum(a, b),
    lambda a, b, c: c * a + 0.3,
    lambda a, b, c: a**3,
    lambda a, b, c: np.clip(a, c - 0.4, c + 0.4),
    lambda a, b, c: np.tanh(a),
    lambda a, b, c: np.exp(-abs(a)),
    lambda a, b, c: np.sqrt(0.25 + abs(a)),
    lambda a, b, c: np.log(1 + a * a),
    lambda a, b, c: np.sin(2 * a),
]
MAX_SLOPE = 8
"""The most that a step may move, in the result's ranges, as an input crosses its own."""


def errors(steps: Sequence[Any], ranges: Sequence[Any], **parameters: Any) -> list[float] | None:
    """At each of `LENGTHS`, in the result's range, or None if the formula is too steep.

    Each step takes the last value, and any input or earlier value.
    """

    def values(x: Any, y: Any, z: Any) -> list[Any]:
        found = [z, y, x]
        for operation, other, constant in steps:
            found.append(operation(found[-1], found[-1 - other % len(found)], constant))
        return found

    design = circuit(lambda x, y, z: values(x, y, z)[-1], **dict(zip("xyz", ranges, strict=True)))
    design = design.with_parameters(**parameters)
    rows = np.random.default_rng(0).uniform(*np.transpose(ranges), (500, 3))
    exact = np.array(values(*rows.T))
    span, nudges = np.ptp(exact[-1]), 1e-6 * np.diag(np.ptp(ranges, axis=1))
    slopes = [np.abs(values(*(rows + nudge).T) - exact).max() / 1e-6 for nudge in nudges]
    if not 0 < max(slopes) <= MAX_SLOPE * span:
        return None
    runner = FastRunner(design.rig(), threads=1)
    results = (run_rows(design, runner, rows, bits=bits, seed=0)[:, 0] for bits in LENGTHS)
    return [float(np.sqrt(np.mean((got - exact[-1]) ** 2)) / span) for got in results]
