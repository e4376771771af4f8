"""One measured curve, and its distances from theory and from its ideal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bitneuron.designs.design import Quantity
from bitneuron.designs.stream import Curve
from bitneuron.sim.runners.runner import Table
from bitneuron.sim.theory.law import Law, Repeated
from bitneuron.support.aliases import Floats, Integers

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Trace:
    """Arrays have one entry for each run: every point with the first of `seeds`, then the next.

    `values` are the codes of the swept `inputs`, with a column for each if there are several.
    Distances are root-mean-square over all runs, in the units of `output`.
    """

    curve: Curve
    inputs: tuple[Quantity, ...]
    output: Quantity
    values: Integers
    probabilities: Floats
    settings: Table
    counts: Integers
    bits: int
    seeds: int = 1

    @property
    def name(self) -> str:
        """The curve's name."""
        return self.curve.name

    @property
    def scale(self) -> float:
        """What a distance in probability is multiplied by to be in the output's units."""
        return self.output.span

    @property
    def rates(self) -> Floats:
        """The share of ones in the output, or a word's share of its range."""
        return self.output.measured(self.counts, self.bits)

    @property
    def _points(self) -> Floats:
        return self.probabilities[: len(self.counts) // self.seeds]

    @cached_property
    def law(self) -> Law | None:
        """What theory says of the counts. It is slow to work out, so only if it is asked for."""
        law = self.curve.law(self._points, self.bits) if self.curve.law else None
        return Repeated(law, self.seeds) if law and self.seeds > 1 else law

    @cached_property
    def ideal(self) -> Floats | None:
        """The share of ones that is wanted, or NaN where any will do."""
        ideal = self.curve.ideal
        return np.tile(ideal.function(self._points), self.seeds) if ideal else None

    @property
    def distance_from_theory(self) -> float | None:
        """The distance from the mean that theory gives at this length."""
        return self._rms(self.rates - self.law.mean / self.bits) if self.law else None

    @property
    def expected_distance(self) -> float | None:
        """What `distance_from_theory` comes to on ideal random bits."""
        return self._rms(self.law.spread / self.bits) if self.law else None

    @property
    def distance_from_ideal(self) -> float | None:
        """The distance from the function that the design is meant to compute."""
        return None if self.ideal is None else self._rms(self.rates - self.ideal)

    @property
    def bias(self) -> float | None:
        """The part of `distance_from_ideal` that theory predicts, and averaging cannot remove."""
        if self.ideal is None or not self.law:
            return None
        return self._rms(self.law.mean / self.bits - self.ideal)

    @property
    def error(self) -> Floats | None:
        """Each run's error in the output's units: from the ideal, or without one from theory."""
        wanted = self.law.mean / self.bits if self.ideal is None and self.law else self.ideal
        return None if wanted is None else self.scale * (self.rates - wanted)

    @property
    def distance(self) -> float | None:
        """The root-mean-square of `error`."""
        return self.distance_from_theory if self.ideal is None else self.distance_from_ideal

    @property
    def interval(self) -> tuple[float, float] | None:
        """With several seeds, a confidence interval for `distance`."""
        if self.seeds == 1 or self.error is None or np.isnan(self.error).all():
            return None
        mean, margin = _estimate(np.nanmean(self.error.reshape(self.seeds, -1) ** 2, axis=1))
        return float(np.sqrt(np.maximum(mean - margin, 0))), float(np.sqrt(mean + margin))

    @property
    def pooled(self) -> tuple[Floats, Floats]:
        """Each point's mean rate over the seeds, and half the width of its confidence interval."""
        return _estimate(self.rates.reshape(self.seeds, -1))

    def _rms(self, errors: Floats) -> float | None:
        return rms(self.scale * errors)


def rms(errors: Floats) -> float | None:
    """The root-mean-square of those `errors` that are not NaN, if there are any."""
    known = errors[~np.isnan(errors)]
    return float(np.sqrt(np.mean(known**2))) if len(known) else None


def _estimate(samples: Floats) -> tuple[Floats, Floats]:
    """The mean along the first axis, and Student's margin for it, which is 0 for one sample."""
    mean, count = samples.mean(axis=0), len(samples)
    if count == 1:
        return mean, 0 * mean
    from scipy.special import stdtrit

    return mean, stdtrit(count - 1, (1 + CONFIDENCE) / 2) * samples.std(axis=0, ddof=1) / count**0.5
