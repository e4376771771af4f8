"""Whether a sweep's counts could have come from their laws.

Two tests share the false-alarm rate equally, and neither takes a count to be normal:

* **An outlier.** Each point's own tail, with Bonferroni's correction.
* **A small error everywhere,** by a test with e-values. If the law holds, then for any exponential
  tilt t, exp(t (count - mean)) / E exp(t (count - mean)) has mean 1. So have products of these over
  independent points, and averages of the products. By Markov's inequality such an average reaches
  1 / rate with at most that rate.
  The average is over three sizes of error, over too high, too low and either way, and over the
  whole sweep and each curve.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bitneuron.sim.theory.law import Law
from bitneuron.support.aliases import Floats, Integers

FALSE_ALARM_RATE = 1e-3
_SHARE = FALSE_ALARM_RATE / 2
_ERRORS = np.array([0.2, 0.45, 1.0])
"""The sizes of error that are looked for everywhere, in standard deviations."""
_WAYS = ("too high", "too low", "too scattered")


@dataclass(frozen=True)
class Verdict:
    """Whether the hardware matches its theory, and why."""

    outcome: Literal["pass", "fail", "none"]
    reason: str


class Judge:
    """Gives verdicts on sweeps whose curves, by name, have the given laws."""

    def __init__(self, laws: Mapping[str, Law]) -> None:
        self.laws = dict(laws)
        self._tilts = {name: _tilts(law) for name, law in laws.items()}

    def verdict(self, counts: Mapping[str, Integers], values: Integers) -> Verdict:
        """The verdict on each curve's `counts`, measured at the input `values`."""
        tails = np.array([law.tail(counts[name]) for name, law in self.laws.items()])
        if 2 * tails.size * tails.min() < _SHARE:
            z = np.array([law.z(counts[name]) for name, law in self.laws.items()])
            outliers = np.where(2 * tails.size * tails < _SHARE, np.abs(z), -1)
            curve, point = np.unravel_index(outliers.argmax(), outliers.shape)
            name, law = list(self.laws.items())[curve]
            return Verdict(
                "fail",
                f"curve {name} counts {counts[name][point]:,} at value {values[point]}, where "
                f"theory expects {law.mean[point]:,.1f} with a spread of {law.spread[point]:,.1f}",
            )

        curves = np.array([self._log_e_values(name, counts[name]) for name in self.laws])
        evidence = np.concatenate([curves, curves.sum(axis=0, keepdims=True)])
        if np.logaddexp.reduce(evidence, axis=None) > np.log(evidence.size / _SHARE):
            scope, way, _ = np.unravel_index(evidence.argmax(), evidence.shape)
            where = [*(f"curve {name}" for name in self.laws), "the sweep"][scope]
            return Verdict(
                "fail", f"no one point is an outlier, but {where} as a whole is {_WAYS[way]}"
            )
        return Verdict(
            "pass",
            f"{tails.size:,} of {tails.size:,} points agree with theory "
            f"(a false alarm comes at most once in {1 / FALSE_ALARM_RATE:,.0f} sweeps)",
        )

    def _log_e_values(self, name: str, counts: Integers) -> Floats:
        """The logarithm of a curve's product for each of `_WAYS` and each of `_ERRORS`."""
        tilts, log_mgf = self._tilts[name]
        high, low = tilts * (counts - self.laws[name].mean) - log_mgf
        return np.array([high, low, np.logaddexp(high, low) - np.log(2)]).sum(axis=-1)


def _tilts(law: Law) -> tuple[Floats, Floats]:
    """The tilts upwards and downwards for each size of error, and the law's `log_mgf` at them."""
    errors = _ERRORS[:, np.newaxis]
    tilts = np.array([errors, -errors]) / np.maximum(law.spread, 1)
    log_mgf = law.log_mgf(tilts)
    # Where rare bursts make a count very skewed, a tilt would only drown the other points.
    usable = (log_mgf <= errors**2).all(axis=0)
    return np.where(usable, tilts, 0), np.where(usable, log_mgf, 0)
