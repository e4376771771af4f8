"""The chance of each pattern of several streams' bits in one step."""

import numpy as np

from bitneuron.support.aliases import Floats


def pattern_chances(p: Floats, correlation: float = 0.0) -> Floats:
    """For each row of `p`, the chance of each pattern, whose bit k is 1 with the chance `p[:, k]`.

    With the chance |`correlation`| all bits come from one uniform u, and bit k is u < p[k]. If the
    correlation is negative, the second bit is 1 - u < p[1] instead. Otherwise they are independent.
    """
    apart, low, high = np.ones((len(p), 1)), np.zeros((len(p), 1)), np.ones((len(p), 1))
    for k, chance in enumerate(p.T[:, :, np.newaxis]):
        apart = np.hstack([apart * (1 - chance), apart * chance])
        # The values of u that give each pattern lie between `low` and `high`.
        if correlation < 0 < k:
            low = np.hstack([low, np.maximum(low, 1 - chance)])
            high = np.hstack([np.minimum(high, 1 - chance), high])
        else:
            low = np.hstack([np.maximum(low, chance), low])
            high = np.hstack([high, np.minimum(high, chance)])
    return (1 - abs(correlation)) * apart + abs(correlation) * np.maximum(high - low, 0)
