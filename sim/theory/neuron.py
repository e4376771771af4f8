"""The counter neuron's activation functions (van Daalen et al., 1995)."""

from math import comb

import numpy as np

from bitneuron.support.aliases import Floats


def sigmoid(p: Floats, *, threshold: int, inputs: int) -> Floats:
    """Equation 1: the chance that at least `threshold` of `inputs` independent inputs are 1."""
    terms = (comb(inputs, i) * p**i * (1 - p) ** (inputs - i) for i in range(threshold, inputs + 1))
    return sum(terms, np.zeros_like(p))


def activation(p: Floats, chances: Floats) -> Floats:
    """The mix of sigmoids for a threshold t that is drawn with `chances[t]`, t = 0..inputs + 1."""
    inputs = len(chances) - 2
    terms = (c * sigmoid(p, threshold=t, inputs=inputs) for t, c in enumerate(chances))
    return sum(terms, np.zeros_like(p))


def linear(p: Floats) -> Floats:
    """Equation 2: with a threshold uniform on 1..inputs, the sigmoids average to p itself."""
    return p
