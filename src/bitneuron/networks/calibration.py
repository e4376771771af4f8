"""Choosing a network's stream length, by measuring its RTL against the float model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from bitneuron.networks.backends.network import Network
from bitneuron.networks.classify import Classification
from bitneuron.networks.data.gates import Figures, Gates
from bitneuron.networks.data.samples import Samples
from bitneuron.networks.fit import Fit
from bitneuron.sim.fast import FastRunner
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import TextTable, percent

LENGTHS = tuple(2**k for k in range(4, 17))
SHOWN = 4
"""The fewest lengths in the table, so that it shows a trend."""
_HEADINGS = {
    "accuracy": "accuracy",
    "agreement": "agreement",
    "blend_agreement": "on blends",
    "border_agreement": "worst border",
    "typical_error": "typical error",
    "worst_error": "worst error",
}


@dataclass(frozen=True)
class Calibration:
    """A network with its default length set, and the `trials` of each length that chose it.

    `checked` is what a classifier gave on the calibration `rows` that they ran. `saturating`
    counts each feature's values that were left out of range. `warning` is None unless no length
    keeps the float model's answers, and `doubt` unless the data seems not to be the model's.
    `fits` says what it would take of the board that it was made for, or else of every board.
    """

    network: Network
    trials: dict[int, Figures]
    rows: int
    checked: Classification | None
    saturating: dict[str, int]
    warning: str | None = None
    doubt: str | None = None
    fits: Sequence[Fit] = ()

    @property
    def fitting(self) -> list[Fit]:
        """Those of `fits` for which there is room."""
        return [fit for fit in self.fits if not fit.lack]

    @property
    def saturated(self) -> int:
        """How many calibration values are out of range."""
        return sum(self.saturating.values())

    def table(self) -> TextTable:
        """The trials, for people."""
        shares = self.trials[self.network.bits].shares
        caption = f"The RTL against the float model, on {self.rows:,} calibration rows"
        if shares.get("float_accuracy") is not None:
            caption += f" (float accuracy {percent(shares['float_accuracy'])})"
        shown = [name for name in _HEADINGS if name in shares]
        rows = [
            [
                f"{bits:,}",
                *(percent(figures.shares[name]) for name in shown),
                "<- default" * (bits == self.network.bits),
            ]
            for bits, figures in self.trials.items()
        ]
        return TextTable(caption, ["bits", *(_HEADINGS[name] for name in shown), ""], rows, 0)

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "architecture": self.network.architecture,
            "parameters": self.network.parameters,
            "estimate": next((fit.as_json() for fit in (*self.fitting, *self.fits)), None),
            "boards": [fit.board.name for fit in self.fitting],
            "bits": self.network.bits,
            "labels": self.network.labels,
            "classes": self.network.labels,
            "by_class": self.checked and self.checked.by_class(),
            "saturated": self.saturated,
            "saturating": self.saturating,
            "warning": self.warning,
            "doubt": self.doubt,
            "features": self.network.features.names,
            "lengths": [{"bits": bits, **figures.shares} for bits, figures in self.trials.items()],
        }


def calibrate(
    network: Network,
    gates: Gates,
    samples: Samples,
    lengths: Sequence[int] = LENGTHS,
    *,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
) -> Calibration:
    """`network` at the first of `lengths` where its RTL passes the `gates`, or else at the best.

    The next length must pass too, if there is one, so that a lucky one is not taken.
    """
    counts, trials, good = {}, {}, None
    with FastRunner(network.rig()) as runner:
        for bits in [network.bits] if network.fixed_length else lengths:
            counts[bits] = network.counts(runner, gates.rows, bits, seed, progress)
            trials[bits] = gates.judge(network.decode({"counts": counts[bits]}, bits))
            keeps = [figures.keeps for figures in trials.values()]
            good = next((n for k, n in enumerate(trials) if all(keeps[k : k + 2])), None)
            if good and good < bits and len(trials) >= SHOWN:
                break
    best, warning = good or min(trials, key=lambda n: trials[n].strain), None
    if not (good or trials[best].tolerable):
        stage = replace(network, bits=bits).weakest_stage(gates, FastRunner, progress)
        figures = ", ".join(
            f"{_HEADINGS[name]} {percent(share)}"
            for name, share in trials[best].shares.items()
            if name in _HEADINGS and share is not None
        )
        warning = (
            f"no stream length up to {bits:,} bits keeps the float model's answers: "
            f"the best, {best:,}, has {figures}"
        ) + (f", and most is lost in {stage}" if stage else "")

    features, rows, checked = network.features, samples.rows[gates.chosen], None
    if network.labels:
        truth = samples.classes(network.labels)
        checked = Classification(
            labels=network.labels,
            bits=best,
            counts=counts[best][: len(rows)],
            expected=network.answers(rows),
            truth=None if truth is None else truth[gates.chosen],
            saturating=features.named(features.beyond(rows)),
        )
    saturating = features.named(features.beyond(samples.rows))
    return Calibration(replace(network, bits=best), trials, len(rows), checked, saturating, warning)
