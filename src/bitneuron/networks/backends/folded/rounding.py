"""Adaptive rounding of weights: the integers whose stream products best match the float sums.

A stream product errs in the same way whenever its operands recur, so one weight's error can cancel
another's. Starting from the nearest integers, coordinate descent takes each input in turn, and
moves its weights up or down by 1 wherever that lowers the squared error on the calibration samples.
A penalty on the distance from the ideal weight, as in ridge regression, keeps a few samples from
moving many weights. The mean error is left out, since the bias removes it: bias correction.
"""

from typing import Any

import numpy as np

from bitneuron.networks.backends.folded.quantised import Levels, bit_product, signed_bit
from bitneuron.support.aliases import Floats, Integers

_MOVES = np.array([0, -1, 1])[:, None, None]
_PENALTY = 2
"""The cost of a weight that is 1 from its ideal, in variances of its output's error."""


def round_weights(
    ideal: Floats, codes: Levels, targets: Floats, precision: int, sweeps: int
) -> tuple[Integers, Floats]:
    """Integers near `ideal[group, output, input]`, and each output's mean residual.

    `codes[group, input, sample]` are inputs whose sums should be `targets[group, output, sample]`,
    in counts. `sweeps` is the number of passes over all the inputs.
    """
    top, bits = 2**precision - 1, np.arange(precision)
    weights = np.clip(np.rint(ideal), -top, top).astype(np.int64)
    residual: Any = targets.astype(np.float32)
    for bit in range(precision):
        residual -= signed_bit(weights, bit).astype(np.float32) @ bit_product(codes, bit, precision)
    for _ in range(sweeps):
        penalty = _PENALTY * residual.var(axis=2)
        for k in range(ideal.shape[2]):
            # A product is linear in its weight's signed bits: `counts` is [group, bit, sample].
            counts = bit_product(codes[:, k, None], bits[:, None], precision).astype(np.float32)
            centred = counts - counts.mean(axis=2, keepdims=True)
            candidates = np.clip(weights[..., k] + _MOVES, -top, top)
            change = signed_bit(candidates[..., None], bits) - signed_bit(
                weights[..., k, None], bits
            )

            # |residual - change @ centred|^2 - |residual|^2, expanded to be cheap.
            gram, correlation = centred @ centred.mT, residual @ centred.mT
            growth = (change * (change @ gram - 2 * correlation)).sum(axis=3)
            best = (growth + penalty * (candidates - ideal[..., k]) ** 2).argmin(axis=0)[None]
            if best.any():
                weights[..., k] = np.take_along_axis(candidates, best, 0)[0]
                chosen_change = np.take_along_axis(change, best[..., None], 0)[0]
                residual -= chosen_change.astype(np.float32) @ counts
    return weights, residual.mean(axis=2, dtype=float)
