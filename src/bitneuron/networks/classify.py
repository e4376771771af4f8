"""Rows of data through a network's RTL."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bitneuron.networks.backends.network import Network
from bitneuron.networks.data.features import Integers
from bitneuron.networks.data.samples import Data, Label, Samples, read_samples
from bitneuron.sim.experiments.sweep import DEFAULT_SEED
from bitneuron.sim.runners.runner import Runner
from bitneuron.support.errors import BitneuronError, require_range
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import shown


@dataclass(frozen=True, eq=False)
class Classification:
    """The RTL's `counts`, a row per sample and a column per label.

    `expected` holds the float model's classes and `truth` the data's, as indices of `labels`, with
    -1 for a label that the network does not know. `saturated` counts the values out of range.
    """

    labels: tuple[str, ...]
    bits: int
    counts: Integers
    expected: Integers
    truth: Integers | None
    saturated: int

    @property
    def classes(self) -> Integers:
        """The index of each row's highest count."""
        return self.counts.argmax(axis=1)

    @property
    def predictions(self) -> list[str]:
        """Each row's label."""
        return [self.labels[k] for k in self.classes]

    @property
    def agreement(self) -> float:
        """The share of rows on which the RTL and the float model agree."""
        return float(np.mean(self.classes == self.expected))

    @property
    def accuracy(self) -> float | None:
        """The share of rows that the RTL gets right, if the truth is known."""
        return None if self.truth is None else float(np.mean(self.classes == self.truth))

    @property
    def float_accuracy(self) -> float | None:
        """The same for the float model."""
        return None if self.truth is None else float(np.mean(self.expected == self.truth))

    @property
    def unknown_labels(self) -> int:
        """How many rows have a label that is none of the network's. They count as wrong."""
        return 0 if self.truth is None else int(np.count_nonzero(self.truth < 0))

    def as_json(self) -> dict[str, Any]:
        """What `bitneuron classify --json` prints."""
        keys = "bits predictions accuracy float_accuracy agreement saturated unknown_labels labels"
        return {key: getattr(self, key) for key in keys.split()} | {"counts": self.counts.tolist()}


def samples_for(network: Network, data: Data, label: Label = None) -> Samples:
    """The columns of `data` that `network` takes, in its order."""
    features = network.features
    return read_samples(
        data, label, names=features.names, count=len(features), ignore=network.label_column
    )


def true_classes(network: Network, samples: Samples) -> Integers | None:
    """`Samples.classes`, refused if not one label is the network's."""
    truth = samples.classes(network.labels)
    if truth is not None and samples.labels and (truth < 0).all():
        raise BitneuronError(
            f"none of the data's labels, such as {shown(samples.labels[0])}, "
            f"is one of the network's, such as {shown(network.labels[0])}"
        )
    return truth


def run_network(
    network: Network,
    runner: Runner,
    samples: Samples,
    *,
    bits: int | None = None,
    seed: int = DEFAULT_SEED,
    expected: Integers | None = None,
    progress: Progress = quiet,
) -> Classification:
    """Classify `samples` on `runner`, which holds the network's rig.

    `expected` are the float model's answers, for a caller that has them already.
    """
    bits = network.bits if bits is None else bits
    require_range("bits", bits, 1, runner.rig.max_bits)
    truth = true_classes(network, samples)
    expected = network.answers(samples.rows) if expected is None else expected
    counts = network.counts(runner, samples.rows, bits, seed, progress)
    saturated = network.features.saturated(samples.rows)
    return Classification(network.labels, bits, counts, expected, truth, saturated)
