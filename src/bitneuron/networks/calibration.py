"""Choosing a network's default stream length, by measuring its RTL against its float model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bitneuron.networks.backends.network import Network
from bitneuron.networks.classify import run_network
from bitneuron.networks.data.samples import Samples, blends
from bitneuron.sim.experiments.sweep import DEFAULT_SEED
from bitneuron.sim.runners.runner import RunnerFactory
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import TextTable, percent

LENGTHS = tuple(2**k for k in range(4, 17))
SHOWN_UP_TO = 256
ROWS = 1024
AGREEMENT = 0.99
BLEND_AGREEMENT = 0.985
ACCURACY_LOSS = 0.005


@dataclass(frozen=True)
class Trial:
    """The RTL at one stream length, on calibration rows and on blends of them."""

    bits: int
    accuracy: float | None
    float_accuracy: float | None
    agreement: float
    blend_agreement: float

    @property
    def keeps(self) -> bool:
        """Whether it is as good as the float model."""
        return (
            self.agreement >= AGREEMENT
            and self.blend_agreement >= BLEND_AGREEMENT
            and (self.float_accuracy or 0) - (self.accuracy or 0) <= ACCURACY_LOSS
        )


@dataclass(frozen=True)
class Calibration:
    """A network with its default length set, and the `trials` on `rows` rows that chose it.

    `saturated` counts the calibration values that were left out of range as outliers.
    `warning` is None unless no length keeps the float model's answers, and `doubt` unless the
    data seems not to be the model's.
    """

    network: Network
    trials: Sequence[Trial]
    rows: int
    saturated: int
    warning: str | None = None
    doubt: str | None = None

    def table(self) -> TextTable:
        """The trials, for people."""
        float_accuracy = self.trials[0].float_accuracy
        caption = f"The RTL against the float model, on {self.rows:,} calibration rows"
        if float_accuracy is not None:
            caption += f" (float accuracy {percent(float_accuracy)})"
        rows = [
            [
                f"{trial.bits:,}",
                *map(percent, (trial.accuracy, trial.agreement, trial.blend_agreement)),
                "<- default" * (trial.bits == self.network.bits),
            ]
            for trial in self.trials
        ]
        return TextTable(caption, ["bits", "accuracy", "agreement", "on blends", ""], rows, 0)

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "bits": self.network.bits,
            "labels": self.network.labels,
            "saturated": self.saturated,
            "warning": self.warning,
            "doubt": self.doubt,
            "features": self.network.features.names,
            "lengths": [vars(trial) for trial in self.trials],
        }


def choose_length(
    network: Network,
    samples: Samples,
    open_runner: RunnerFactory,
    *,
    seed: int = DEFAULT_SEED,
    lengths: Sequence[int] = LENGTHS,
    progress: Progress = quiet,
) -> Calibration:
    """Find the shortest of `lengths` that keeps the float model's answers, as the next one does."""
    chosen = np.random.default_rng(0).permutation(len(samples.rows))[:ROWS]
    labels = samples.labels and tuple(samples.labels[k] for k in chosen)
    real = Samples(samples.rows[chosen], labels=labels)
    blended = Samples(blends(network.features.clipped(samples.rows), ROWS))
    saturated = network.features.saturated(samples.rows)
    answers = {part: network.answers(part.rows) for part in (real, blended)}
    trials: list[Trial] = []
    with open_runner(network.rig()) as runner:
        for bits in lengths:
            a, b = (
                run_network(
                    network, runner, part, bits=bits, seed=seed, expected=known, progress=progress
                )
                for part, known in answers.items()
            )
            trials.append(Trial(bits, a.accuracy, a.float_accuracy, a.agreement, b.agreement))
            good = [t for k, t in enumerate(trials) if all(u.keeps for u in trials[k : k + 2])]
            if good and good[0].bits < bits >= SHOWN_UP_TO:
                break
    if good:
        return Calibration(replace(network, bits=good[0].bits), trials, len(chosen), saturated)

    best = max(trials, key=lambda trial: trial.agreement + trial.blend_agreement)
    rows = np.concatenate([real.rows[: ROWS // 4], blended.rows[: ROWS // 4]])
    stage = network.weakest_stage(rows, lengths[-1], open_runner, progress)
    warning = (
        f"no stream length up to {lengths[-1]:,} bits keeps the float model's answers: the best, "
        f"{best.bits:,}, agrees on {percent(best.agreement)} of the rows and "
        f"{percent(best.blend_agreement)} of their blends"
    ) + (f", and most is lost in {stage}" if stage else "")
    return Calibration(replace(network, bits=best.bits), trials, len(chosen), saturated, warning)
