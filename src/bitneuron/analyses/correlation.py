"""How alike two streams are, or one stream is to its own past."""

import math

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.support.errors import ParameterError, require_range


def _shares(x: ArrayLike, y: ArrayLike, lag: int) -> tuple[float, float, float]:
    """The shares of ones in x[t], in y[t + lag], and in both at once."""
    a, b = np.asarray(x), np.asarray(y)
    if a.ndim != 1 or a.shape != b.shape or not ((a == 0) | (a == 1)).all() or (b * b != b).any():
        raise ParameterError("streams must be sequences of 0s and 1s, of the same length")
    require_range("lag", lag, 1 - len(a), len(a) - 1)
    a, b = (a[: len(a) - lag], b[lag:]) if lag >= 0 else (a[-lag:], b[:lag])
    return float(a.mean()), float(b.mean()), float((a * b).mean())


def scc(x: ArrayLike, y: ArrayLike, lag: int = 0) -> float:
    """The stochastic cross-correlation (SCC) of Alaghi and Hayes, of x[t] and y[t + `lag`].

    It is 1 if their ones overlap as much as their values allow, -1 if as little, and 0 if as
    independent streams do, which a constant stream always does.
    """
    p, q, both = _shares(x, y, lag)
    covariance = both - p * q
    largest = min(p, q) - p * q if covariance > 0 else p * q - max(p + q - 1, 0)
    return covariance / largest if covariance else 0.0


def autocorrelation(x: ArrayLike, lag: int = 1) -> float:
    """Pearson's correlation of x[t] and x[t + `lag`], or 0 if either is constant."""
    p, q, both = _shares(x, x, lag)
    return 0.0 if both == p * q else (both - p * q) / math.sqrt(p * (1 - p) * q * (1 - q))
