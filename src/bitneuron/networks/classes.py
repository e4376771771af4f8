"""Whether a model is a classifier, and what its outputs are then called."""

from collections.abc import Sequence

import numpy as np

from bitneuron.networks.data.features import answers_of, confusion
from bitneuron.networks.data.samples import Samples, label_text
from bitneuron.networks.graph.model import MAX_CLASSES, Model
from bitneuron.networks.passes.decisions import as_classifier
from bitneuron.support.aliases import Integers
from bitneuron.support.errors import BitneuronError, ParameterError
from bitneuron.support.text import listed

PLAINLY_RIGHT = 0.9


def given_names(classes: Sequence[object], outputs: int | None = None) -> tuple[str, ...]:
    """The user's names for the classes, checked, of which the model may have `outputs`."""
    names = tuple(label_text(name).strip() for name in classes)
    if isinstance(classes, str) or len(set(names) - {""}) < len(names):
        raise ParameterError(f"--classes must be a list of different names, not {listed(names)}")
    if outputs not in (None, len(names)):
        raise ParameterError(f"the model has {outputs} classes, and --classes names {len(names)}")
    return names


def inferred_names(
    answers: Integers, outputs: int, samples: Samples
) -> tuple[tuple[str, ...], str | None]:
    """Names for outputs that have none, and the reason to doubt them if there is one.

    They are 0, 1, 2 and so on, unless the data has other labels. Those are paired off with the
    outputs so that the most of the model's `answers` are right.
    """
    numbers = tuple(map(str, range(outputs)))
    found = samples.distinct_labels()
    truth = samples.classes(found)
    if truth is None or set(found) <= set(numbers):
        return numbers, None
    if len(found) != outputs:
        raise BitneuronError(
            f"the model has {outputs} classes without names, and the data has {len(found):,} "
            f"different labels ({listed(found)}): name the classes in order with --classes"
        )
    met = confusion(answers, truth, outputs)
    order = _best_pairs(met)[1]
    names, met = tuple(found[k] for k in order), met[:, order]
    right = np.diag(met)
    # Rare classes hardly move the share, so no two names may do nearly as well when swapped.
    swappable = np.triu(right + right[:, np.newaxis] <= 2 * (met + met.T), 1).any()
    if right.sum() >= PLAINLY_RIGHT * len(answers) and not swappable:
        return names, None
    return names, (
        f"the model's classes have no names, and no pairing with the labels is plainly right: "
        f"the best, {listed(names)}, fits {right.sum() / len(answers):.1%} of the rows. Check that "
        "the columns are in the model's order and units, then name the classes with --classes"
    )


def labels_show_classes(model: Model, samples: Samples) -> bool:
    """Whether the labels are classes of a model that does not say that it has any."""
    found, outputs = samples.distinct_labels(), max(model.graph.outputs, 2)
    truth = samples.classes(found)
    if truth is None or not 2 <= len(found) <= 2 * outputs or outputs > MAX_CLASSES:
        return False
    if model.classifier is None and len(found) == outputs:
        return True
    answers = answers_of(as_classifier(model).graph, samples.rows)
    met = confusion(answers, truth, max(outputs, len(found)))
    given = np.count_nonzero(met.sum(axis=1))
    return bool(given > 1 and met[_best_pairs(met)].sum() >= PLAINLY_RIGHT * len(truth))


def _best_pairs(met: Integers) -> tuple[Integers, Integers]:
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(met, maximize=True)
