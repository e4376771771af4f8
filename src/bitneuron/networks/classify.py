"""Rows of data through a network's RTL."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bitneuron.networks.acceptance import checks
from bitneuron.networks.backends.network import Network
from bitneuron.networks.data.features import confusion_matrix, in_chunks
from bitneuron.networks.data.samples import Data, Label, Samples, read_batches
from bitneuron.sim.runners.runner import Runner
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import TextTable, printable

_ROWS_AT_ONCE = 2048
_ROOMY = 1 << 22
"""A result with more counts than this keeps them in the narrowest type that holds them."""


@dataclass(frozen=True, eq=False)
class Classification:
    """The RTL's `counts`, a row per sample and a column per label.

    `expected` holds the float model's classes and `truth` the data's, as indices of `labels`, with
    -1 for a label that the network does not know. `saturating` counts each feature's values that
    were out of range, and `misled` the rows whose class that alone changes. `doubt` is None
    unless the data seems not to be the model's.
    """

    labels: tuple[str, ...]
    bits: int
    counts: Integers
    expected: Integers
    truth: Integers | None
    saturating: dict[str, int]
    misled: int = 0
    doubt: str | None = None

    @cached_property
    def classes(self) -> Integers:
        """The index of each row's highest count."""
        return in_chunks(lambda part: part.argmax(axis=1).astype(self.expected.dtype), self.counts)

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
    def saturated(self) -> int:
        """How many values were out of range."""
        return sum(self.saturating.values())

    @property
    def unknown_labels(self) -> int:
        """How many rows have a label that is none of the network's. They count as wrong."""
        return 0 if self.truth is None else int(np.count_nonzero(self.truth < 0))

    def by_class(self) -> dict[str, dict[str, int]]:
        """For each label, its rows by the float model and by the RTL, and those gained and lost.

        If the truth is known: also its `true` rows, and how many of them each gets right.
        """
        met = confusion_matrix(self.expected, self.classes, len(self.labels))
        floats, ours, both = met.sum(axis=1), met.sum(axis=0), np.diag(met)
        columns = {"float": floats, "rtl": ours, "gained": ours - both, "lost": floats - both}
        if self.truth is not None:
            for name, found in (("float_right", self.expected), ("rtl_right", self.classes)):
                met = confusion_matrix(self.truth, found, len(self.labels))
                columns |= {"true": met.sum(axis=1), name: np.diag(met)}
        return {
            label: {name: int(column[k]) for name, column in columns.items()}
            for k, label in enumerate(self.labels)
        }

    def table(self) -> TextTable:
        """`by_class`, for people."""
        figures = self.by_class()
        names = [name.replace("_", " ").replace("rtl", "RTL") for name in figures[self.labels[0]]]
        rows = [[printable(x), *(f"{n:,}" for n in row.values())] for x, row in figures.items()]
        caption = f"Each class, on {len(self.counts):,} rows at {self.bits:,} bits"
        return TextTable(caption, ["class", *names], rows)

    def summary(self) -> dict[str, Any]:
        """All of `as_json` that does not grow with the rows."""
        keys = "bits accuracy float_accuracy agreement saturated saturating misled unknown_labels"
        found = {key: getattr(self, key) for key in (*keys.split(), "doubt", "labels")}
        return found | {"by_class": self.by_class()}

    def as_json(self) -> dict[str, Any]:
        """What `bitneuron classify --json` prints."""
        return self.summary() | {"predictions": self.predictions, "counts": self.counts.tolist()}


def batches_for(
    network: Network, data: Data, label: Label = None, *, whole: bool = False
) -> Iterator[Samples]:
    """`read_batches` of the columns that `network` takes, in its order."""
    return read_batches(
        data,
        label,
        network.columns,
        ignore=network.label_column,
        whole=whole,
        shape=network.row_shape,
    )


def check_ranges(network: Network, rows: Floats) -> str | None:
    """Why `rows` are too far out of range to be run, if they are."""
    features = network.features
    if not (beyond := features.out_of_range_counts(rows)).any():
        return None
    if doubt := checks.check_input_ranges(features, beyond, len(rows)):
        return doubt
    with np.errstate(all="ignore"):
        exact, clipped = (network.reference(x) for x in (rows, features.clipped(rows)))
    if not network.labels:
        return checks.check_clipped_values(features, beyond, exact, clipped)
    moves = confusion_matrix(exact.argmax(axis=1), clipped.argmax(axis=1), len(network.labels))
    return checks.check_clipped_classes(features, beyond, moves)


def run_network(
    network: Network,
    runner: Runner,
    samples: Samples | Iterable[Samples],
    *,
    bits: int | None = None,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
) -> Classification:
    """Classify `samples`, which may come in batches, on `runner`, which holds the network's rig."""
    bits = network.bits if bits is None else bits
    features, classes = network.features, len(network.labels)
    counts: list[Integers] = []
    expected, truths, index = [], [], np.min_scalar_type(-classes)
    beyond, moves = np.zeros(len(features), int), np.zeros((classes, classes), int)
    stranger, waiting = None, np.empty((0, len(features)))

    def run(rows: Floats) -> None:
        if len(rows):
            part = runner.run(network.settings(rows, bits, seed), progress)["counts"]
            counts.append(part.astype(np.min_scalar_type(-int(part.max()) - 1)))

    for batch in [samples] if isinstance(samples, Samples) else samples:
        answers, saturated = network.answers(batch.rows), features.out_of_range(batch.rows)
        clipped, some = answers.copy(), saturated.any(axis=1)
        if some.any():
            clipped[some] = network.answers(features.clipped(batch.rows[some]))
        beyond += saturated.sum(axis=0)
        moves += confusion_matrix(answers, clipped, classes)
        expected.append(answers.astype(index))
        if (truth := batch.classes(network.labels)) is not None:
            truths.append(truth.astype(index))
            stranger = stranger or batch.unknown_label(network.labels)
        # A batch of wide rows is too short to fill the simulator's lanes on every core.
        waiting = np.concatenate([waiting, batch.rows])
        ready, waiting = np.split(waiting, [len(waiting) // _ROWS_AT_ONCE * _ROWS_AT_ONCE])
        run(ready)
    run(waiting)

    kind = np.int64 if sum(part.size for part in counts) <= _ROOMY else None
    result = Classification(
        labels=network.labels,
        bits=int(bits),
        counts=np.concatenate(counts, dtype=kind),
        expected=np.concatenate(expected, dtype=kind),
        truth=np.concatenate(truths, dtype=kind) if truths else None,
        saturating=features.by_name(beyond),
        misled=int(moves.sum() - np.trace(moves)),
    )
    doubt = (
        checks.check_unknown_labels(np.concatenate(truths), network.labels, stranger)
        if stranger
        else None
    ) or (
        checks.check_input_ranges(features, beyond, len(result.counts))
        or checks.check_clipped_classes(features, beyond, moves)
    )
    return replace(result, doubt=doubt)
