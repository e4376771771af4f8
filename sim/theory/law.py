"""What theory says about the counts at the points of one curve."""

from abc import ABC, abstractmethod

import numpy as np

from bitneuron.support.aliases import Floats, Integers


class Law(ABC):
    """The distribution of the count at each point, for one stream length.

    `mean` and `spread` (the standard deviation) are in counts. Arguments have the points along
    their last axis, and may have other axes before it.
    """

    mean: Floats
    spread: Floats

    @abstractmethod
    def tail(self, counts: Integers) -> Floats:
        """The chance of `counts` or of anything further out on its side, or a bound above that."""

    @abstractmethod
    def log_mgf(self, tilt: Floats) -> Floats:
        """log E exp(`tilt` (count - `mean`))."""

    def z(self, counts: Integers) -> Floats:
        """How many spreads each count is above its mean: infinite if theory rules it out."""
        deviation = counts - self.mean
        certain = self.spread == 0
        missed = np.where(np.abs(deviation) < 0.5, 0, np.copysign(np.inf, deviation))
        return np.where(certain, missed, deviation / np.where(certain, 1, self.spread))


class Binomial(Law):
    """The count of `bits` independent bits, each of which is 1 with `probability`."""

    def __init__(self, probability: Floats, bits: int) -> None:
        self.probability, self.bits = np.clip(probability, 0, 1), bits
        self.mean = bits * self.probability
        self.spread = np.sqrt(self.mean * (1 - self.probability))

    def tail(self, counts: Integers) -> Floats:
        from scipy.special import bdtr, bdtrc

        counts, p = np.broadcast_arrays(counts, self.probability)
        # The median is within 1 of the mean, so further out only one side can be the smaller.
        low, high = counts <= self.mean + 1, counts >= self.mean - 1
        at_most, at_least = np.ones((2, *counts.shape))
        at_most[low] = bdtr(np.minimum(counts[low], self.bits), self.bits, p[low])
        at_least[high] = bdtrc(np.minimum(counts[high] - 1, self.bits), self.bits, p[high])
        return np.minimum(at_most, at_least)

    def log_mgf(self, tilt: Floats) -> Floats:
        return self.bits * np.log1p(self.probability * np.expm1(tilt)) - tilt * self.mean


class Repeated(Law):
    """All the points of `law`, `times` over, each run being independent of the others."""

    def __init__(self, law: Law, times: int) -> None:
        self.law, self.times = law, times
        self.mean, self.spread = np.tile(law.mean, times), np.tile(law.spread, times)

    def tail(self, counts: Integers) -> Floats:
        return self.law.tail(counts.reshape(-1, len(self.law.mean))).reshape(counts.shape)

    def log_mgf(self, tilt: Floats) -> Floats:
        """`tilt` must be the same for each run of a point."""
        return np.tile(self.law.log_mgf(tilt[..., : len(self.law.mean)]), self.times)
