"""The exact law of a layer of counter neurons with unequal inputs, and its derivatives.

The count of n independent bits with the chances q is Poisson-binomial. Its generating function is
the product of 1 + q c, where c = w - 1, and any tail is a weighted sum of that at more than n roots
of unity w.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitneuron.support.aliases import Floats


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
        # An odd number of roots leaves out -1, where a factor could be 0. Half are conjugates.
        order = (slots + 1) | 1
        self._chords = np.exp(2j * np.pi * np.arange(order // 2 + 1) / order) - 1
        counts = np.arange(order)
        fires = np.clip(counts + 1 - thresholds[:, np.newaxis], 0, 1)
        self._tails = self._spectrum(fires)
        self._edges = self._spectrum(-1.0 * (counts == np.floor(thresholds)[:, np.newaxis]))

        x = inputs[:, np.newaxis]
        self._products = x + weights - 2 * x * weights
        self._generating = np.ones((len(inputs), len(weights), len(self._chords)), complex)
        for chances in np.moveaxis(self._products, -1, 0):
            self._generating *= 1 + chances[..., np.newaxis] * self._chords
        self.rates: Floats = (self._generating * self._tails).real.sum(axis=-1).clip(0, 1)

    @staticmethod
    def _spectrum(values: Floats) -> NDArray[np.complex128]:
        spectrum = np.fft.rfft(values) / values.shape[-1]
        spectrum[:, 1:] *= 2
        return spectrum

    def slopes(self, of_rates: Floats) -> Slopes:
        """Back-propagate a loss's derivatives with respect to `rates`."""
        weighted = of_rates[..., np.newaxis] * self._generating
        pull, q = weighted * self._tails * self._chords, self._products
        # Each slot divides out its factor 1 + q c. Real numbers are quicker: its inverse is
        # (1 + q conj(c)) / (1 - q (1 - q) |c|^2).
        inverses = (q * (q - 1))[..., np.newaxis] * np.abs(self._chords) ** 2
        inverses += 1
        numerators = np.stack([pull.real, (pull * self._chords.conj()).real], axis=-1)
        sums = np.reciprocal(inverses, out=inverses) @ numerators
        of_products = sums[..., 0] + q * sums[..., 1]
        return Slopes(
            np.einsum("rks,ks->rs", of_products, 1 - 2 * self._weights),
            np.einsum("rks,rs->ks", of_products, 1 - 2 * self._inputs),
            (weighted * self._edges).real.sum(axis=(0, 2)),
        )
