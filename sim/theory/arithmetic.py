"""What a parallel counter makes of independent bits."""

import numpy as np
from numpy.typing import NDArray

from bitneuron.support.aliases import Floats

# A part of the counter, as (what it counts, ones among its inputs, patterns that do so).
_WIRE = ((0, 0, 1), (1, 1, 1))
_AND = ((0, 0, 1), (0, 1, 2), (2, 2, 1))
_OR = ((0, 0, 1), (2, 1, 2), (2, 2, 1))


def counter_ways(inputs: int, approximate: bool = False) -> Floats:
    """Entry [c, k] is how many of the input patterns with k ones are counted as c."""
    groups = inputs // 4 if approximate else 0
    ways: NDArray[np.float64] = np.zeros((inputs + 1, inputs + 1))
    ways[0, 0] = 1
    for part in [_AND, _OR] * groups + [_WIRE] * (inputs - 4 * groups):
        ways = np.sum([n * np.roll(ways, (c, k), axis=(0, 1)) for c, k, n in part], axis=0)
    return ways


def count_chances(p: Floats, ways: Floats) -> Floats:
    """The chance of each row of `ways`, for each chance `p` of an input bit being 1."""
    ones, column = np.arange(ways.shape[1]), p[:, np.newaxis]
    chances = (column**ones * (1 - column) ** ones[::-1]) @ ways.T
    return chances / chances.sum(axis=1, keepdims=True)
