"""Adaptive rounding of weights: the integers whose products best match the float sums.

A product errs in the same way whenever its operands recur, so one weight's error can cancel
another's. Starting from the nearest integers, coordinate descent takes each input in turn, and
moves its weights up or down by 1 wherever that lowers the squared error on the calibration samples.
A penalty on the distance from the ideal weight, as in ridge regression, keeps a few samples from
moving many weights. The mean error is left out, since the bias removes it: bias correction.
"""

from typing import Any

import numpy as np

from bitneuron.networks.backends.folded.arithmetic import Arithmetic
from bitneuron.networks.backends.folded.quantised import Levels
from bitneuron.support.aliases import Floats, Integers

_MOVES = np.array([0, -1, 1])[:, None, None]
_PENALTY = 2
"""The cost of a weight that is 1 from its ideal, in variances of its output's error."""


def round_weights(
    ideal: Floats, codes: Levels, targets: Floats, product: Arithmetic, sweeps: int
) -> tuple[Integers, Floats]:
    """Integers near `ideal[group, output, input]`, and each output's mean residual.

    `codes[group, input, sample]` are inputs whose sums should be `targets[group, output, sample]`,
    in counts. `sweeps` is the number of passes over all the inputs.
    """
    top, terms = 2**product.precision - 1, np.arange(product.terms, dtype=np.int16)
    weights = np.clip(np.rint(ideal), -top, top).astype(np.int64)
    residual: Any = targets.astype(np.float32)
    for term in terms:
        factors = product.of_weights(weights, term), product.of_codes(codes, term)
        residual -= np.matmul(*factors, dtype=np.float32)
    for _ in range(sweeps):
        penalty = _PENALTY * residual.var(axis=2)
        for k in range(ideal.shape[2]):
            # A product is linear in its weight's terms: `counts` is [group, term, sample].
            counts = product.of_codes(codes[:, k, None], terms[:, None]).astype(np.float32)
            centred = counts - counts.mean(axis=2, keepdims=True)
            candidates = np.clip(weights[..., k] + _MOVES, -top, top)
            factors_after = product.of_weights(candidates[..., None], terms)
            change = factors_after - factors_after[0]

            # |residual - change @ centred|^2 - |residual|^2, expanded to be cheap.
            gram, correlation = centred @ centred.mT, residual @ centred.mT
            growth = (change * (change @ gram - 2 * correlation)).sum(axis=3)
            best = (growth + penalty * (candidates - ideal[..., k]) ** 2).argmin(axis=0)[None]
            weights[..., k] = np.take_along_axis(candidates, best, 0)[0]
            chosen_change = np.take_along_axis(change, best[..., None], 0)[0].astype(np.float32)
            # Few weights move, so only their outputs' residuals are touched.
            for group in np.flatnonzero(best[0].any(axis=1)):
                moved = np.flatnonzero(best[0, group])
                residual[group, moved] -= chosen_change[group, moved] @ counts[group]
    return weights, residual.mean(axis=2, dtype=float)
