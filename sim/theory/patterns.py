"""The chance of each pattern of several streams' bits in one step."""

from collections.abc import Sequence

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


def grouped_chances(p: Floats, groups: Sequence[Sequence[int]], correlation: float) -> Floats:
    """`pattern_chances`, where only the bits within each of `groups` are correlated."""
    patterns = np.arange(1 << p.shape[1])
    alone = [k for k in range(p.shape[1]) if not any(k in group for group in groups)]
    chances = np.ones((len(p), len(patterns)))
    for bits, scc in [(alone, 0.0), *((group, correlation) for group in groups)]:
        own = sum(((patterns >> k & 1) << place for place, k in enumerate(bits)), 0 * patterns)
        chances *= pattern_chances(p[:, bits], scc)[:, own]
    return chances
