"""Signs that data is not a model's. Each function gives its reason, or None."""

from collections.abc import Sequence

import numpy as np

from bitneuron.networks.data.features import Features, confusion
from bitneuron.networks.data.gates import VALUE_ERROR
from bitneuron.networks.data.samples import Samples
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import listed, shown

MIN_ROWS = 20
ABOVE_CHANCE = 0.2
_ASK = "check that the columns are in the model's order and units"


def settled(*doubts: str | None, anyway: bool) -> str | None:
    """The first of `doubts`, which is refused unless the user goes on `anyway`."""
    doubt = next(filter(None, doubts), None)
    if doubt and not anyway:
        raise BitneuronError(f"{doubt}; or add --anyway to go on")
    return doubt


def _many(count: int | Integers, among: int | Integers) -> bool:
    """Whether any `count` is more than a few strays would explain."""
    return bool(np.any(count > 2 + among / 10))


def too_few(rows: Floats) -> str | None:
    """There are too few rows to calibrate on, and they are not a whole truth table."""
    if len(rows) >= MIN_ROWS:
        return None
    flags = all(len(np.unique(column)) == 2 for column in rows.T)
    if flags and 2 < len(np.unique(rows, axis=0)) == 2 ** rows.shape[1]:
        return None
    return f"{len(rows)} rows are too few to calibrate on: give {MIN_ROWS} or more"


def first_unknown(samples: Samples, truth: Integers | None) -> str | None:
    """The first label of `samples` that has no class in `truth`."""
    if truth is None or samples.labels is None or truth.min() >= 0:
        return None
    return samples.labels[int(truth.argmin())]


def strange_labels(first: str | None, truth: Integers | None, labels: Sequence[str]) -> str | None:
    """Many labels are unknown, such as `first`, or a few are while a known one never occurs."""
    if first is None or truth is None:
        return None
    unknown = truth < 0
    absent = len(np.unique(truth[~unknown])) < len(labels) and len(truth) >= MIN_ROWS
    if not (unknown.all() or absent or _many(int(unknown.sum()), len(truth))):
        return None
    return (
        f"{unknown.sum():,} of the {len(truth):,} rows have a label that the model lacks, such as "
        f"{shown(first)}, where it has {listed(labels)}: "
        "check --label, or compile with other names in --classes"
    )


def above_chance(answers: Integers, truth: Integers, classes: int) -> float:
    """How far `answers` are from guesses, at 0, towards `truth`, at 1, with all classes equal.

    It is the better of mean recall and mean precision, since a detector may give up either.
    """
    met = confusion(truth, answers, classes)
    shares = [np.diag(met)[sizes > 0] / sizes[sizes > 0] for sizes in (met.sum(1), met.sum(0))]
    return max(((x.mean() * len(x) - 1) / (len(x) - 1) for x in shares if len(x) > 1), default=1)


def guessing(answers: Integers, truth: Integers | None, classes: int) -> str | None:
    """The float model says the same of every row, or is near chance on the labels."""
    if (answers == answers[0]).all():
        return f"the float model gives every row the same class: {_ASK}"
    if truth is None:
        return None
    # A detector that flags most rows has a fine recall, so the share of all rows counts too.
    right = float(np.mean(answers == truth))
    overall = (right * classes - 1) / (classes - 1)
    if min(above_chance(answers, truth, classes), overall) < ABOVE_CHANCE:
        return (
            f"the float model is near chance here, with {right:.1%} of the "
            f"rows right: {_ASK}, and that the labels are its own"
        )
    return None


def unlearnt(answers: Integers, truth: Integers, labels: Sequence[str]) -> str | None:
    """A network that was just trained gets no row of some class right, or is near chance."""
    right = np.diag(confusion(truth, answers, len(labels)))
    advice = "give it features that tell the classes apart, or more `hidden` neurons or `steps`"
    if not right.all():
        return f"training never learnt the class {shown(labels[int(right.argmin())])}: {advice}"
    if above_chance(answers, truth, len(labels)) < ABOVE_CHANCE:
        return f"the trained network is near chance on its own rows: {advice}"
    return None


def out_of_range(features: Features, beyond: Integers, rows: int) -> str | None:
    """A large share of all values saturate, or most of one feature's. `beyond` counts them."""
    mostly = (beyond > 2 + rows / 2) & (features.high > features.low)
    if not (_many(int(beyond.sum()), rows * len(features)) or mostly.any()):
        return None
    return (
        f"{beyond.sum():,} of the {rows * len(features):,} values are out of range, "
        f"in {_advice(features, beyond)}"
    )


def misled(features: Features, beyond: Integers, met: Integers) -> str | None:
    """Saturation alone moves many of a class's rows. `met` is the confusion that it causes."""
    if not _many(met.sum(axis=0) + met.sum(axis=1) - 2 * np.diag(met), met.sum(axis=1)):
        return None
    return (
        f"{met.sum() - np.trace(met):,} rows would get another class for values that "
        f"are out of range, in {_advice(features, beyond)}"
    )


def distorted(features: Features, beyond: Integers, exact: Floats, clipped: Floats) -> str | None:
    """Saturation alone moves a value by more than the gates allow: from `exact` to `clipped`."""
    moved = ~(np.abs(clipped - exact) <= VALUE_ERROR * np.ptp(exact, axis=0)).all(axis=1)
    if not moved.any():
        return None
    return (
        f"{moved.sum():,} rows would get wrong outputs for values that are out of range, "
        f"in {_advice(features, beyond)}"
    )


def _advice(features: Features, beyond: Integers) -> str:
    return f"{listed(list(features.named(beyond)))}: {_ASK}, or compile with a wider --range"
