"""Choosing among a back end's networks, by measuring their RTL against the float model."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bitneuron.networks.backends.network import Network
from bitneuron.networks.classify import Classification
from bitneuron.networks.data.features import in_chunks
from bitneuron.networks.data.gates import Figures, Gates
from bitneuron.networks.data.samples import Samples
from bitneuron.networks.fit import Fit
from bitneuron.sim.runners.runner import RunnerFactory
from bitneuron.support.aliases import Integers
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


@dataclass(frozen=True, eq=False)
class LengthTrial:
    """The `counts` that a network's RTL gave at the gates' points, and the `figures` for them."""

    network: Network
    counts: Integers
    figures: Figures

    @property
    def bits(self) -> int:
        """The stream length."""
        return self.network.bits

    @property
    def keeps(self) -> bool:
        """Whether it is as good as the float model."""
        return self.figures.keeps


@dataclass(frozen=True)
class Calibration:
    """A network with its default length set, and the `trials` that chose it.

    `checked` is what a classifier gave on the calibration `rows` that they ran. `saturating`
    counts each feature's values that were left out of range. `warning` is None unless no length
    keeps the float model's answers, and `doubt` unless the data seems not to be the model's.
    `fits` says what it would take of the board that it was made for, or else of every board.
    """

    network: Network
    trials: Sequence[LengthTrial]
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
        shares = self.trials[0].figures.shares
        caption = f"The RTL against the float model, on {self.rows:,} calibration rows"
        if shares.get("float_accuracy") is not None:
            caption += f" (float accuracy {percent(shares['float_accuracy'])})"
        shown = [name for name in _HEADINGS if name in shares]
        rows = [
            [
                f"{trial.bits:,}",
                *(percent(trial.figures.shares[name]) for name in shown),
                "<- default" * (trial.network is self.network),
            ]
            for trial in self.trials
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
            "lengths": [{"bits": trial.bits, **trial.figures.shares} for trial in self.trials],
        }


def at_lengths(network: Network, lengths: Sequence[int] = LENGTHS) -> list[Network]:
    """`network` with each of `lengths` as its default."""
    return [replace(network, bits=bits) for bits in lengths]


def choose(
    candidates: Iterable[Network],
    gates: Gates,
    samples: Samples,
    open_runner: RunnerFactory,
    *,
    confirm: bool = True,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
) -> Calibration:
    """The first of `candidates` whose RTL passes the `gates` for `samples`, or else the best.

    To `confirm` is to want the next one to pass too, so that a lucky one is not taken.
    """
    trials: list[LengthTrial] = []
    with closing(_trials(candidates, gates, open_runner, seed, progress)) as measured:
        for trial in measured:
            trials.append(trial)
            runs = (trials[k : k + 1 + confirm] for k in range(len(trials)))
            good = next((run[0] for run in runs if all(each.keeps for each in run)), None)
            if good and (not confirm or (good is not trial and len(trials) >= SHOWN)):
                break
    best = good or min(trials, key=lambda trial: trial.figures.strain)
    network, features, warning = best.network, best.network.features, None
    if not (good or best.figures.tolerable):
        stage = trials[-1].network.weakest_stage(gates, open_runner, progress)
        figures = ", ".join(
            f"{_HEADINGS[name]} {percent(share)}"
            for name, share in best.figures.shares.items()
            if name in _HEADINGS and share is not None
        )
        warning = (
            f"no stream length up to {trials[-1].bits:,} bits keeps the float model's answers: "
            f"the best, {best.bits:,}, has {figures}"
        ) + (f", and most is lost in {stage}" if stage else "")

    checked = _classified(best, samples, gates.chosen) if network.labels else None
    beyond = in_chunks(lambda part: features.saturated(part).sum(axis=0)[np.newaxis], samples.rows)
    saturating = features.named(beyond.sum(axis=0))
    return Calibration(network, trials, len(gates.chosen), checked, saturating, warning)


def _classified(trial: LengthTrial, samples: Samples, chosen: Integers) -> Classification:
    network, rows = trial.network, samples.rows[chosen]
    truth = samples.classes(network.labels)
    return Classification(
        labels=network.labels,
        bits=network.bits,
        counts=trial.counts[: len(rows)],
        expected=network.answers(rows),
        truth=None if truth is None else truth[chosen],
        saturating=network.features.named(network.features.saturated(rows).sum(axis=0)),
    )


def _trials(
    candidates: Iterable[Network],
    gates: Gates,
    open_runner: RunnerFactory,
    seed: int,
    progress: Progress,
) -> Generator[LengthTrial, None, None]:
    with ExitStack() as opened:
        held = runner = None
        for network in candidates:
            # A candidate that differs from the last only in its length has the same gateware.
            parts = {name: id(x) for name, x in vars(network).items() if name != "bits"}
            if runner is None or parts != held:
                opened.close()
                held, runner = parts, opened.enter_context(open_runner(network.rig()))
            counts = network.counts(runner, gates.rows, network.bits, seed, progress)
            outputs = network.decode({"counts": counts}, network.bits)
            yield LengthTrial(network, counts, gates.judge(outputs))
