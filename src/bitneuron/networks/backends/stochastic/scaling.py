"""Chooses each neuron's weight gain and output scale by least squares, from its block's curve.

A neuron's weights are multiplied by a gain g, so that its float sum z becomes an excess of g z
ones on the adder's wires. The block turns that into a rate r, which the next layer reads as the
value offset + scale * r. A small g drowns the sum in the noise of the streams, and a large one
saturates the block or takes a weight beyond 1. For each candidate g, the float activation is
regressed on r over the calibration data, and the g with the least squared error wins.
"""

from typing import NamedTuple

import numpy as np

from bitneuron.networks.backends.stochastic.neurons import Curve
from bitneuron.networks.graph.functions import Function
from bitneuron.support.aliases import Floats

SHAPE_TOLERANCE = 22.5
"""Degrees of `_bend`: half of the way from a tanh to a ReLU."""
_FRACTIONS = 2.0 ** -np.arange(0, 10, 0.25)
"""The candidates for g, as fractions of the largest that the weights allow."""


class Fit(NamedTuple):
    """For each channel: g, the meaning of its stream, and the mean squared error of that value."""

    gains: Floats
    offsets: Floats
    scales: Floats
    errors: Floats


def fit(curve: Curve, function: Function, sums: Floats, largest: Floats, bits: int) -> Fit:
    """The best g up to `largest` for each channel, for runs of `bits`.

    `sums` has a column of typical float sums for each channel.
    """
    wanted = function(sums)
    centred = wanted - wanted.mean(axis=0)
    low, high = function(np.array([-1, 1]) * np.abs(sums).max())
    direction = (high - low) * (curve.rate[-1] - curve.rate[0])
    candidates = []
    for fraction in _FRACTIONS:
        gains = largest * fraction
        rates = np.interp(sums * gains, curve.excess, curve.rate)
        moves = rates - rates.mean(axis=0)
        scales = (moves * centred).mean(axis=0) / (moves.var(axis=0) + 1e-30)
        scales[scales * direction < 0] = 0  # That would be a fit to the noise of the measurement.
        # The block's own noise, and that of a random stream, which the next layer's gates add.
        noise = np.interp(sums * gains, curve.excess, curve.variance) + rates * (1 - rates) / bits
        errors = (centred - scales * moves).var(axis=0) + scales**2 * noise.mean(axis=0)
        offsets = wanted.mean(axis=0) - scales * rates.mean(axis=0)
        candidates.append([gains, offsets, scales, errors])
    table = np.array(candidates)  # [candidates, fields, channels]
    best = table[:, -1].argmin(axis=0)
    return Fit(*table[best, :, np.arange(len(best))].T)


def suits(curve: Curve, function: Function, sums: Floats) -> bool:
    """Whether a block and a float activation bend alike about 0."""
    reach = np.abs(sums).max()
    ours = curve.rate[[0, len(curve.rate) // 2, -1]]
    difference = _bend(*ours) - _bend(*function(np.array([-reach, 0, reach])))
    return bool(np.ptp(ours) > 0 and abs((difference + 90) % 180 - 90) <= SHAPE_TOLERANCE)


def _bend(left: float, middle: float, right: float) -> float:
    """The rise above 0 against that below, as an angle: 45 for a tanh, 90 for a ReLU."""
    return float(np.degrees(np.arctan2(right - middle, middle - left)))
