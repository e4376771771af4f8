"""Whether a model is a classifier, and which label of the data each of its outputs stands for.

Many exported models number their outputs and do not name them. The names then come from the user,
or from the assignment of labels to outputs that makes the most predictions right. That is the
linear assignment problem on the confusion matrix, which SciPy solves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bitneuron.networks.data.features import confusion_matrix, predicted_classes
from bitneuron.networks.data.samples import Samples, label_text
from bitneuron.networks.graph.model import MAX_CLASSES, Model
from bitneuron.support.aliases import Integers
from bitneuron.support.errors import BitneuronError, ParameterError
from bitneuron.support.text import listed

MIN_ASSIGNMENT_ACCURACY = 0.9
"""An assignment of labels to outputs is trusted only if it gets this fraction of the rows right."""


class ClassNames(NamedTuple):
    """A name for each output, and a message for the user if the names are uncertain."""

    names: tuple[str, ...]
    warning: str | None = None


def checked_class_names(classes: Sequence[object], outputs: int | None = None) -> tuple[str, ...]:
    """The user's `--classes` as text: distinct, not empty, and as many as `outputs` if given."""
    names = tuple(label_text(name).strip() for name in classes)
    if isinstance(classes, str) or "" in names or len(set(names)) < len(names):
        raise ParameterError(f"--classes must be a list of different names, not {listed(names)}")
    if outputs is not None and outputs != len(names):
        raise ParameterError(f"the model has {outputs} classes, and --classes names {len(names)}")
    return names


def infer_class_names(predicted: Integers, outputs: int, samples: Samples) -> ClassNames:
    """Names for unnamed outputs, from the output that the model `predicted` for each row.

    They are 0, 1, 2 and so on, unless the data has other labels than those.
    """
    numbers = tuple(map(str, range(outputs)))
    labels = samples.distinct_labels()
    true_classes = samples.classes(labels)
    if true_classes is None or set(labels) <= set(numbers):
        return ClassNames(numbers)
    if len(labels) != outputs:
        raise BitneuronError(
            f"the model has {outputs} classes without names, and the data has {len(labels):,} "
            f"different labels ({listed(labels)}): name the classes in order with --classes"
        )
    confusion = confusion_matrix(predicted, true_classes, outputs)
    label_of_output = _best_assignment(confusion)
    names = tuple(labels[k] for k in label_of_output)
    confusion = confusion[:, label_of_output]
    right = np.diag(confusion)
    accuracy = right.sum() / len(predicted)

    # Two rare classes hardly affect the accuracy. So every pair of names must also get more than
    # twice as many rows right as it would if the two were swapped.
    right_as_assigned = right + right[:, np.newaxis]
    right_if_swapped = confusion + confusion.T
    is_ambiguous = np.triu(right_as_assigned <= 2 * right_if_swapped, 1).any()
    if accuracy >= MIN_ASSIGNMENT_ACCURACY and not is_ambiguous:
        return ClassNames(names)
    return ClassNames(
        names,
        f"the model's classes have no names, and no pairing with the labels is plainly right: "
        f"the best, {listed(names)}, fits {accuracy:.1%} of the rows. Check that "
        "the columns are in the model's order and units, then name the classes with --classes",
    )


def labels_imply_classifier(model: Model, samples: Samples) -> bool:
    """Whether the data's labels are classes, for a model that does not declare itself a classifier.

    They are if there is one label for each output and nothing marks the model as a regressor, or
    if the model, read as a classifier, predicts them accurately.
    """
    labels = samples.distinct_labels()
    true_classes = samples.classes(labels)
    classes = max(model.graph.outputs, 2)  # A single output is a logit, which parts two classes.
    # With over twice as many different labels as classes, they are a regressor's target values.
    if true_classes is None or not 2 <= len(labels) <= 2 * classes or classes > MAX_CLASSES:
        return False
    # `classifier` is None if the model's file does not say, and False if it shows a regressor.
    if model.classifier is None and len(labels) == classes:
        return True
    predicted = predicted_classes(model.as_classifier().graph, samples.rows)
    if len(np.unique(predicted)) == 1:
        return False
    confusion = confusion_matrix(predicted, true_classes, max(classes, len(labels)))
    right = np.trace(confusion[:, _best_assignment(confusion)])
    return bool(right >= MIN_ASSIGNMENT_ACCURACY * len(true_classes))


def _best_assignment(confusion: Integers) -> Integers:
    """A different column for each row of a square matrix, such that their sum is largest."""
    from scipy.optimize import linear_sum_assignment

    _, columns = linear_sum_assignment(confusion, maximize=True)
    return columns
