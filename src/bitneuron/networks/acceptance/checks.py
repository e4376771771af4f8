"""Data checks: signs that a table does not belong to a model, or that results would be wrong.

Each `check_` function returns a one-line message for the user, or None if all is well.
`raise_unless_forced` turns a message into an error. A class is an index into the model's list of
class names, and -1 stands for a label in the data that the model does not have.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bitneuron.networks.acceptance.criteria import CLASS_CHURN, VALUE_ERROR
from bitneuron.networks.data.features import Features, confusion_matrix
from bitneuron.networks.data.samples import Samples
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import listed, shown

MIN_ROWS = 20
"""The fewest rows from which ranges and scales are calibrated."""
MIN_SKILL = 0.2
"""A classifier below this skill score is near chance. Guessing scores 0, and perfection 1."""

_CHECK_COLUMNS = "check that the columns are in the model's order and units"


def raise_unless_forced(*messages: str | None, anyway: bool) -> str | None:
    """Raise the first failed check's message. With `anyway`, return it, to show as a warning."""
    message = next(filter(None, messages), None)
    if message and not anyway:
        raise BitneuronError(f"{message}; or add --anyway to go on")
    return message


def _exceeds(count: Any, fraction: float, total: Any) -> Any:
    """Whether `count` is more than `fraction` of `total`, plus 2 so that small tables pass.

    Both may be numbers or arrays.
    """
    return np.greater(count, fraction * total + 2)


def check_row_count(rows: Floats) -> str | None:
    """There must be `MIN_ROWS` rows, unless they list every input there is: a truth table."""
    if len(rows) >= MIN_ROWS:
        return None
    inputs = rows.shape[1]
    all_binary = all(len(np.unique(column)) == 2 for column in rows.T)
    # Any two different rows of one feature would look like a truth table, so it takes two inputs.
    if all_binary and inputs >= 2 and len(np.unique(rows, axis=0)) == 2**inputs:
        return None
    return f"{len(rows)} rows are too few to calibrate on: give {MIN_ROWS} or more"


def check_labels(samples: Samples, class_names: Sequence[str]) -> str | None:
    """`check_unknown_labels`, for a table that is in memory as a whole."""
    true_classes = samples.classes(class_names)
    if true_classes is None:
        return None
    return check_unknown_labels(true_classes, class_names, samples.unknown_label(class_names))


def check_unknown_labels(
    true_classes: Integers, class_names: Sequence[str], example: str | None
) -> str | None:
    """At most 10% of the rows may have a label that the model lacks, such as `example`.

    No row may have one if one of the model's classes never occurs, since the label is probably a
    misspelling of that class. A table of under `MIN_ROWS` rows may lack a class by chance.
    """
    if example is None:
        return None
    rows, unknown = len(true_classes), int(np.count_nonzero(true_classes < 0))
    classes_seen = len(np.unique(true_classes[true_classes >= 0]))
    class_is_missing = classes_seen < len(class_names) and rows >= MIN_ROWS
    if not (unknown == rows or class_is_missing or _exceeds(unknown, 0.1, rows)):
        return None
    return (
        f"{unknown:,} of the {rows:,} rows have a label that the model lacks, such as "
        f"{shown(example)}, where it has {listed(class_names)}: "
        "check --label, or compile with other names in --classes"
    )


def _skill(fraction_right: float, classes: int) -> float:
    """A fraction of right answers, rescaled so that guessing among `classes` is 0 and all is 1."""
    return (fraction_right * classes - 1) / (classes - 1) if classes > 1 else 1


def _balanced_skill(confusion: Integers) -> float:
    """The skill of macro-averaged recall or precision, whichever is higher.

    A useful detector may trade either one away for the other. `confusion` has a row for each true
    class, and a column for each predicted one.
    """
    if np.count_nonzero(confusion.sum(axis=1)) < 2:
        # With one true class, as in a detector's normal data, there are no classes to average
        # over. So this check passes.
        return 1
    skills = []
    for totals in (confusion.sum(axis=1), confusion.sum(axis=0)):
        has_rows = totals > 0
        unchanged, sizes = np.diag(confusion)[has_rows], totals[has_rows]
        fractions = unchanged / sizes
        if len(fractions) > 1:
            skills.append(_skill(fractions.mean(), len(fractions)))
    return max(skills, default=1)


def check_predictions(
    predicted: Integers, true_classes: Integers | None, classes: int
) -> str | None:
    """The float model must predict more than one class, and beat chance on the labels."""
    if (predicted == predicted[0]).all():
        return f"the float model gives every row the same class: {_CHECK_COLUMNS}"
    if true_classes is None:
        return None
    # A detector that flags most rows has good recall, so plain accuracy must beat chance too.
    accuracy = float(np.mean(predicted == true_classes))
    confusion = confusion_matrix(true_classes, predicted, classes)
    if min(_balanced_skill(confusion), _skill(accuracy, classes)) < MIN_SKILL:
        return (
            f"the float model is near chance here, with {accuracy:.1%} of the "
            f"rows right: {_CHECK_COLUMNS}, and that the labels are its own"
        )
    return None


def check_training(
    predicted: Integers, true_classes: Integers, class_names: Sequence[str]
) -> str | None:
    """A network that was just trained must get a row of every class right, and beat chance."""
    confusion = confusion_matrix(true_classes, predicted, len(class_names))
    right = np.diag(confusion)
    advice = "give it features that tell the classes apart, or more `hidden` neurons or `steps`"
    if not right.all():
        name = class_names[int(right.argmin())]
        return f"training never learnt the class {shown(name)}: {advice}"
    if _balanced_skill(confusion) < MIN_SKILL:
        return f"the trained network is near chance on its own rows: {advice}"
    return None


def check_integers(features: Features, rows: Floats) -> str | None:
    """A model whose inputs are int8 or uint8 must be given numbers of that type."""
    if features.integer_type is None:
        return None
    misfits = rows[rows != features.rounded(rows)]
    if not len(misfits):
        return None
    return (
        f"the model takes {features.integer_type} inputs, and the data holds {misfits[0]:g}: "
        "quantise the data with the scale and zero point of the model's input"
    )


# The hardware clips a value that is outside its feature's range. In the checks below,
# `out_of_range` counts such values for each feature.


def check_input_ranges(features: Features, out_of_range: Integers, rows: int) -> str | None:
    """At most 10% of all values may be out of range, and at most half of one feature's."""
    values = rows * len(features)
    # A feature that was constant in the calibration data has no range to be within.
    mostly_outside = _exceeds(out_of_range, 0.5, rows) & (features.high > features.low)
    if not (_exceeds(out_of_range.sum(), 0.1, values) or mostly_outside.any()):
        return None
    return (
        f"{out_of_range.sum():,} of the {values:,} values are out of range, "
        f"in {_range_advice(features, out_of_range)}"
    )


def check_clipped_classes(
    features: Features, out_of_range: Integers, confusion: Integers
) -> str | None:
    """Clipping the inputs may make no class gain plus lose more than 10% of its rows.

    `confusion` has a row for each class that the float model predicts for the inputs as given, and
    a column for each that it predicts for the clipped inputs.
    """
    before, after, unchanged = confusion.sum(axis=1), confusion.sum(axis=0), np.diag(confusion)
    lost, gained = before - unchanged, after - unchanged
    if not _exceeds(lost + gained, 0.1, before).any():
        return None
    return (
        f"{lost.sum():,} rows would get another class for values that "
        f"are out of range, in {_range_advice(features, out_of_range)}"
    )


def check_clipped_values(
    features: Features, out_of_range: Integers, as_given: Floats, clipped: Floats
) -> str | None:
    """Clipping the inputs may move no output of a regressor by over `VALUE_ERROR` of its range.

    `as_given` and `clipped` are the float model's outputs for the two kinds of input.
    """
    is_close = np.abs(clipped - as_given) <= VALUE_ERROR * np.ptp(as_given, axis=0)
    wrong_rows = np.count_nonzero(~is_close.all(axis=1))
    if not wrong_rows:
        return None
    return (
        f"{wrong_rows:,} rows would get wrong outputs for values that are out of range, "
        f"in {_range_advice(features, out_of_range)}"
    )


def _range_advice(features: Features, out_of_range: Integers) -> str:
    counts_by_name = features.by_name(out_of_range)  # Only those above 0, from the highest.
    names = listed(list(counts_by_name))
    return f"{names}: {_CHECK_COLUMNS}, or compile with a wider --range"


# A hidden neuron can only hold the range that calibration gave it, and saturates beyond that.
# Inputs that are each within range can still drive it there, if their pattern is new.


def check_saturated_classes(
    expected: Integers, predicted: Integers, class_sizes: Integers
) -> str | None:
    """Rows that saturate and get the wrong class may change no class by more than `CLASS_CHURN`.

    `expected` and `predicted` are the float model's and the hardware's classes for just those
    rows. `class_sizes` counts all rows, by the float model's class.
    """
    churn = np.bincount(np.concatenate([expected, predicted]), minlength=len(class_sizes))
    if (churn <= CLASS_CHURN * class_sizes).all():
        return None
    return saturation_message(len(expected), "another class than")


def saturation_message(rows: int, effect: str) -> str:
    """What to tell the user when saturation has made the results of `rows` rows wrong."""
    return (
        f"a hidden layer saturated, and {rows:,} rows got {effect} the float model's: "
        "compile again with such rows among the calibration data"
    )
