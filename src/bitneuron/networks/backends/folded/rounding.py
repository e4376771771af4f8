"""Whole weights, chosen so that their stream products add up nearest to the float sums."""

from typing import Any

import numpy as np

from bitneuron.networks.backends.folded.stages import Codes, ones, signed_bit
from bitneuron.support.aliases import Floats, Integers

_MOVES = np.array([0, -1, 1])[:, None, None]


def round_weights(
    ideal: Floats, codes: Codes, sums: Floats, precision: int, sweeps: int
) -> tuple[Integers, Floats]:
    """Weights near `ideal[group, output, tap]`, and the mean of what they leave of `sums`.

    `codes[group, tap, sample]` are inputs for which `sums[group, output, sample]` are wanted.
    A stream product errs in the same way whenever its operands recur, so one weight's error can
    offset another's. This is coordinate descent on the squared error. A move away from the ideal
    weight is charged by the size of that error, so that few samples move few weights.
    """
    top, bits = 2**precision - 1, np.arange(precision)
    weights = np.clip(np.rint(ideal), -top, top).astype(np.int64)
    left: Any = sums.astype(np.float32)
    for bit in range(precision):
        left -= signed_bit(weights, bit).astype(np.float32) @ ones(codes, bit, precision)
    for _ in range(sweeps):
        charge = 2 * left.var(axis=2)
        for tap in range(ideal.shape[2]):
            counts = ones(codes[:, tap, None], bits[:, None], precision).astype(np.float32)
            centred = counts - counts.mean(axis=2, keepdims=True)
            tried = np.clip(weights[..., tap] + _MOVES, -top, top)
            change = signed_bit(tried[..., None], bits) - signed_bit(weights[..., tap, None], bits)
            slope = change @ (centred @ centred.mT) - 2 * (left @ centred.mT)
            cost = (change * slope).sum(axis=3) + charge * (tried - ideal[..., tap]) ** 2
            best = cost.argmin(axis=0)[None]
            if best.any():
                weights[..., tap] = np.take_along_axis(tried, best, 0)[0]
                chosen = np.take_along_axis(change, best[..., None], 0)[0]
                left -= chosen.astype(np.float32) @ counts
    return weights, left.mean(axis=2, dtype=float)
