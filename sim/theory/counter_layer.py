"""The exact law of a layer of counter neurons with unequal inputs, and its derivatives.

The count of n independent bits, with the chances q_1 to q_n, has the Poisson binomial distribution.
It is built up by convolution, a bit at a time: a count of c comes from c with a 0, or from c - 1
with a 1. The derivatives come from running that recursion backwards, as in back-propagation.

Arrays have the count or the slot as their first axis, and then the row of data and the neuron.
"""

from dataclasses import dataclass

import numpy as np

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
        self._inputs, self._weights, self._thresholds = inputs, weights, thresholds
        x, w = inputs.T[:, :, np.newaxis], weights.T[:, np.newaxis]
        self._products = np.ascontiguousarray(x + w - 2 * x * w)
        self._distributions = [np.ones((1, len(inputs), len(weights)))]
        """That of the count of no slots, of the first slot, of the first two, and so on."""
        for chance in self._products:
            before = self._distributions[-1]
            after = np.empty((len(before) + 1, *chance.shape))
            after[0] = 0
            np.multiply(before, chance, out=after[1:])
            after[:-1] += before - after[1:]
            self._distributions.append(after)

        self._counts = np.arange(len(self._products) + 1)[:, np.newaxis, np.newaxis]
        self._fires = np.clip(self._counts + 1 - thresholds, 0, 1)
        self.rates: Floats = (self._distributions[-1] * self._fires).sum(axis=0).clip(0, 1)

    def slopes(self, of_rates: Floats) -> Slopes:
        """Back-propagate a loss's derivatives with respect to `rates`."""
        of_products = np.empty_like(self._products)
        of_distribution = self._fires * of_rates
        for slot in reversed(range(len(self._products))):
            gain_from_a_one = of_distribution[1:] - of_distribution[:-1]
            of_products[slot] = np.einsum("crk,crk->rk", self._distributions[slot], gain_from_a_one)
            of_distribution = of_distribution[:-1] + self._products[slot] * gain_from_a_one
        # Raising a threshold loses the counts that just reached it.
        at_threshold = self._distributions[-1] * (self._counts == np.floor(self._thresholds))
        # The XOR x + w - 2 x w has the slope 1 - 2 w in x, and 1 - 2 x in w.
        return Slopes(
            inputs=np.einsum("srk,ks->rs", of_products, 1 - 2 * self._weights),
            weights=np.einsum("srk,rs->ks", of_products, 1 - 2 * self._inputs),
            thresholds=-(at_threshold * of_rates).sum(axis=(0, 1)),
        )
