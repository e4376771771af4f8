"""The exact law of a layer of counter neurons with unequal inputs, and its derivatives.

The count of n independent bits, with the chances q_1 to q_n, has the Poisson binomial distribution.
It is found here by the discrete Fourier transform of its characteristic function. E w^count is the
product of the factors 1 + q_s (w - 1). Any function of the count, such as whether it reaches a
threshold, is a sum of powers w^count over more than n roots of unity w. So the function's mean is a
weighted sum of those products, and a derivative needs only one factor to be divided out.

Arrays have the axes: row of data, neuron, and then slot or root.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitneuron.support.aliases import Floats

type Complexes = NDArray[np.complex128]


@dataclass(frozen=True)
class Slopes:
    """A loss's derivatives with respect to a layer's arguments."""

    inputs: Floats
    weights: Floats
    thresholds: Floats


class LayerLaw:
    """`rates[row, k]`, the chance that at least `thresholds[k]` of neuron k's products are 1.

    `inputs[row, s]` and `weights[k, s]` are the probabilities of slot s's two bits, whose product
    is their XOR. A fractional threshold stands for a mix of the two whole ones beside it.
    """

    def __init__(self, inputs: Floats, weights: Floats, thresholds: Floats) -> None:
        self._inputs, self._weights = inputs, weights
        slots = weights.shape[1]
        # An odd number of roots leaves out -1, where a factor could be 0.
        order = (slots + 1) | 1
        # The other half of the roots are the conjugates of these.
        roots = np.exp(2j * np.pi * np.arange(order // 2 + 1) / order)
        self._chords = roots - 1

        counts, threshold = np.arange(order), thresholds[:, np.newaxis]
        fires = np.clip(counts + 1 - threshold, 0, 1)
        self._fires = _fourier_series(fires)
        self._fires_by_threshold = _fourier_series(np.where(counts == np.floor(threshold), -1.0, 0))

        x = inputs[:, np.newaxis]
        self._products = x + weights - 2 * x * weights
        self._characteristic = np.ones((len(inputs), len(weights), len(roots)), complex)
        for chances in np.moveaxis(self._products, -1, 0):
            self._characteristic *= 1 + chances[..., np.newaxis] * self._chords
        self.rates: Floats = (self._characteristic * self._fires).real.sum(axis=-1).clip(0, 1)

    def slopes(self, of_rates: Floats) -> Slopes:
        """Back-propagate a loss's derivatives with respect to `rates`."""
        weighted = of_rates[..., np.newaxis] * self._characteristic
        of_products = self._slopes_of_products(weighted * self._fires)
        # The XOR x + w - 2 x w has the slope 1 - 2 w in x, and 1 - 2 x in w.
        return Slopes(
            inputs=np.einsum("rks,ks->rs", of_products, 1 - 2 * self._weights),
            weights=np.einsum("rks,rs->ks", of_products, 1 - 2 * self._inputs),
            thresholds=(weighted * self._fires_by_threshold).real.sum(axis=(0, 2)),
        )

    def _slopes_of_products(self, terms: Complexes) -> Floats:
        """The derivative of the sum of `terms` over the roots, by the chance q of each product.

        With the chord c = w - 1, a term's derivative is the term times c / (1 + q c). Dividing by
        real numbers is quicker, and 1 / (1 + q c) = (1 + q conj(c)) / (1 - q (1 - q) |c|^2).
        """
        q, chords = self._products, self._chords
        denominators = (q * (q - 1))[..., np.newaxis] * np.abs(chords) ** 2
        denominators += 1
        reciprocals = np.reciprocal(denominators, out=denominators)
        scaled = terms * chords
        numerators = np.stack([scaled.real, (scaled * chords.conj()).real], axis=-1)
        constant, times_q = np.moveaxis(reciprocals @ numerators, -1, 0)
        return constant + q * times_q


def _fourier_series(values: Floats) -> Complexes:
    """For each row, the c with `values[count]` = the real part of the sum of c w^count."""
    series = np.fft.rfft(values) / values.shape[-1]
    series[:, 1:] *= 2  # Each of these roots stands for its conjugate too.
    return series
