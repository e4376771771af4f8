"""Rows of data through a network's RTL."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bitneuron.networks.acceptance import checks
from bitneuron.networks.backends.network import Network
from bitneuron.networks.data.features import confusion_matrix, in_chunks
from bitneuron.networks.data.samples import Data, Label, Samples, read_batches
from bitneuron.networks.study import Study
from bitneuron.sim.runners.runner import Runner, Table
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import TextTable, printable

ROWS_AT_ONCE = 2048
_MAX_WIDE_COUNTS = 1 << 22
"""A result with more counts than this keeps them in the narrowest type that holds them."""


@dataclass(frozen=True, eq=False)
class Classification:
    """The RTL's `counts`, a row per sample and a column per label.

    `expected` holds the float model's classes and `truth` the data's, as indices of `labels`, with
    -1 for a label that the network does not know. `saturating` counts each feature's values that
    were out of range, and `misled` the rows whose class that alone changes. `saturated_rows` counts
    the rows in which the RTL clipped a hidden layer. `doubt` is the message of a failed data check.
    """

    labels: tuple[str, ...]
    bits: int
    counts: Integers
    expected: Integers
    truth: Integers | None
    saturating: dict[str, int]
    misled: int = 0
    saturated_rows: int = 0
    doubt: str | None = None
    study: Study | None = None
    """For a network of stochastic neurons, its accuracy at shorter lengths and other seeds."""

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
        confusion = confusion_matrix(self.expected, self.classes, len(self.labels))
        floats, ours, both = confusion.sum(axis=1), confusion.sum(axis=0), np.diag(confusion)
        columns = {"float": floats, "rtl": ours, "gained": ours - both, "lost": floats - both}
        if self.truth is not None:
            for name, found in (("float_right", self.expected), ("rtl_right", self.classes)):
                confusion = confusion_matrix(self.truth, found, len(self.labels))
                columns |= {"true": confusion.sum(axis=1), name: np.diag(confusion)}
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
        found = {
            key: getattr(self, key) for key in (*keys.split(), "saturated_rows", "doubt", "labels")
        }
        return found | {"by_class": self.by_class()} | (self.study.as_json() if self.study else {})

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
    if message := checks.check_integers(features, rows):
        return message
    if not (out_of_range := features.out_of_range_counts(rows)).any():
        return None
    if message := checks.check_input_ranges(features, out_of_range, len(rows)):
        return message
    with np.errstate(all="ignore"):
        exact, clipped = (network.reference(x) for x in (rows, features.clipped(rows)))
    if not network.labels:
        return checks.check_clipped_values(features, out_of_range, exact, clipped)
    confusion = confusion_matrix(exact.argmax(axis=1), clipped.argmax(axis=1), len(network.labels))
    return checks.check_clipped_classes(features, out_of_range, confusion)


class _Tally:
    """Collects what `run_network` finds, a few thousand rows at a time."""

    def __init__(self, network: Network) -> None:
        classes = len(network.labels)
        self.network = network
        self.class_type = np.min_scalar_type(-classes)
        self.counts: list[Integers] = []
        self.expected: list[Integers] = []
        self.truth: list[Integers] = []
        self.unknown_label: str | None = None
        self.non_integer: str | None = None
        self.out_of_range = np.zeros(len(network.features), int)
        self.clipping_confusion = np.zeros((classes, classes), int)
        self.saturated_rows = 0
        self.wrong_by_saturation: list[Integers] = []
        """The float model's class and the RTL's, for each row that saturates and differs."""

    def add_labels(self, batch: Samples) -> None:
        if (truth := batch.classes(self.network.labels)) is not None:
            self.truth.append(truth.astype(self.class_type))
            self.unknown_label = self.unknown_label or batch.unknown_label(self.network.labels)

    def add_results(self, rows: Floats, results: Table) -> None:
        network, features, counts = self.network, self.network.features, results["counts"]
        self.counts.append(counts.astype(np.min_scalar_type(-int(counts.max()) - 1)))
        self.saturated_rows += int(np.sum(results.get("saturated", 0)))
        self.non_integer = self.non_integer or checks.check_integers(features, rows)

        expected = network.answers(rows)
        self.expected.append(expected.astype(self.class_type))
        is_outside = features.out_of_range(rows)
        self.out_of_range += is_outside.sum(axis=0)
        on_clipped = expected.copy()
        if (is_clipped := is_outside.any(axis=1)).any():
            on_clipped[is_clipped] = network.answers(features.clipped(rows[is_clipped]))
        self.clipping_confusion += confusion_matrix(expected, on_clipped, len(network.labels))

        predicted = counts.argmax(axis=1)
        is_wrong = network.saturates_among(rows, predicted != on_clipped)
        self.wrong_by_saturation.append(np.array([on_clipped[is_wrong], predicted[is_wrong]]))

    def result(self, bits: int) -> Classification:
        network, features, confusion = self.network, self.network.features, self.clipping_confusion
        dtype = np.int64 if sum(part.size for part in self.counts) <= _MAX_WIDE_COUNTS else None
        truth = np.concatenate(self.truth, dtype=dtype) if self.truth else None
        wanted, predicted = np.hstack(self.wrong_by_saturation)
        messages = [
            self.non_integer,
            None
            if truth is None
            else checks.check_unknown_labels(truth, network.labels, self.unknown_label),
            checks.check_input_ranges(features, self.out_of_range, int(confusion.sum())),
            checks.check_clipped_classes(features, self.out_of_range, confusion),
            checks.check_saturated_classes(wanted, predicted, confusion.sum(axis=0)),
        ]
        return Classification(
            labels=network.labels,
            bits=int(bits),
            counts=np.concatenate(self.counts, dtype=dtype),
            expected=np.concatenate(self.expected, dtype=dtype),
            truth=truth,
            saturating=features.by_name(self.out_of_range),
            misled=int(confusion.sum() - np.trace(confusion)),
            saturated_rows=self.saturated_rows,
            doubt=next(filter(None, messages), None),
        )


def run_network(
    network: Network,
    runner: Runner,
    samples: Samples | Iterable[Samples],
    *,
    bits: int | None = None,
    seed: int = DEFAULT_SEED,
    rows_at_once: int = ROWS_AT_ONCE,
    progress: Progress = quiet,
) -> Classification:
    """Classify `samples`, which may come in batches, on `runner`, which holds the network's rig."""
    bits = network.bits if bits is None else bits
    tally, waiting = _Tally(network), np.empty((0, len(network.features)))

    def run(rows: Floats) -> None:
        if len(rows):
            tally.add_results(rows, runner.run(network.settings(rows, bits, seed), progress))

    for batch in [samples] if isinstance(samples, Samples) else samples:
        tally.add_labels(batch)
        # A batch of wide rows is too short to fill the simulator's lanes on every core.
        waiting = np.concatenate([waiting, batch.rows])
        ready, waiting = np.split(waiting, [len(waiting) // rows_at_once * rows_at_once])
        run(ready)
    run(waiting)
    return tally.result(bits)
