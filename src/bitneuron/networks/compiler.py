"""The compiler's front end: it checks a model against its data, and chooses a back end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from bitneuron.boards.board import Board
from bitneuron.networks.acceptance import checks
from bitneuron.networks.acceptance.classes import (
    ClassNames,
    checked_class_names,
    infer_class_names,
    labels_imply_classifier,
)
from bitneuron.networks.acceptance.criteria import Criteria, criteria_for
from bitneuron.networks.acceptance.ranges import (
    CLASSIFIER_HEADROOM,
    REGRESSOR_HEADROOM,
    Ranges,
    calibrate_ranges,
)
from bitneuron.networks.backends import BACKENDS, COMPILED_ARCHITECTURES
from bitneuron.networks.backends.network import Network
from bitneuron.networks.board_fit import BoardFit, candidate_boards
from bitneuron.networks.data.features import Features, predicted_classes
from bitneuron.networks.data.samples import Samples
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Dense
from bitneuron.networks.graph.model import Model
from bitneuron.networks.graph.quantisers import without_fine_rounding
from bitneuron.support.errors import BitneuronError, require_choice
from bitneuron.support.progress import Progress, quiet

if TYPE_CHECKING:
    from bitneuron.networks.backends.folded.arithmetic import ArithmeticName
    from bitneuron.networks.backends.folded.network import FoldedNetwork

MAX_ROUTABLE_LUTS = 12_000
"""An unrolled network of more LUTs than this may never finish routing, even where it fits."""


@dataclass(frozen=True, eq=False)
class CompileJob:
    """What every back end starts from: a model, what its data has shown, and the user's options.

    A back end builds `graph`, and is compared with `model.graph`, which may have more quantisers.
    There are `labels` only if the model is a classifier. `warning` is the message of a data check
    that failed without stopping the compilation. `board` and `bits` are None unless given.
    `arithmetic`, the machine's `parameters` and the network that it is to be `like` are for a
    folded network.
    """

    model: Model
    graph: Graph
    label_column: str | None
    labels: tuple[str, ...]
    features: Features
    criteria: Criteria
    warning: str | None = None
    board: Board | None = None
    bits: int | None = None
    arithmetic: ArithmeticName = "streams"
    parameters: Mapping[str, Any] = field(default_factory=dict)
    like: FoldedNetwork | None = None
    progress: Progress = quiet

    @property
    def network_fields(self) -> dict[str, Any]:
        """The fields of a `Network` that do not depend on its architecture."""
        encoding = None if self.model.encoding.is_plain else self.model.encoding
        return {
            "labels": self.labels,
            "label_column": self.label_column,
            "encoding": encoding,
            "row_shape": self.model.row_shape,
        }


def prepare(
    model: Model,
    samples: Samples,
    *,
    classes: Sequence[object] | None = None,
    ranges: Ranges | None = None,
    anyway: bool = False,
    **options: Any,
) -> CompileJob:
    """Name the outputs, check the data, and choose the input ranges and acceptance criteria.

    `options` are further fields of the job.
    """
    rows = samples.rows
    if (rows.min(axis=0) == rows.max(axis=0)).all():
        raise BitneuronError("the data's rows are all the same, so it gives no range to calibrate")
    warning = checks.raise_unless_forced(checks.check_row_count(rows), anyway=anyway)

    declared = bool(model.classifier) or classes is not None
    if not (declared or labels_imply_classifier(model, samples)):
        labels: tuple[str, ...] = ()
        graph = without_fine_rounding(model.graph, rows)
        features = _features(model, samples, ranges, headroom=REGRESSOR_HEADROOM)
        criteria = criteria_for(model.graph, rows, features, classifier=False)
    else:
        model = model.as_classifier()
        labels, mismatch = _checked_classes(model, samples, classes)
        if mismatch and not declared:
            mismatch += " (or if it is no classifier, leave the labels out with --ignore)"
        # Without labels, the only finding is that every row gets one class, which may be right.
        checks.raise_unless_forced(mismatch, anyway=anyway or samples.labels is None)
        warning = warning or mismatch
        graph = without_fine_rounding(model.graph, rows)
        predict = partial(predicted_classes, model.graph)
        features = _features(model, samples, ranges, predict=predict, headroom=CLASSIFIER_HEADROOM)
        criteria = criteria_for(
            model.graph, rows, features, samples.classes(labels), unrounded=graph
        )
    return CompileJob(
        model, graph, samples.label_column, labels, features, criteria, warning, **options
    )


def _features(model: Model, samples: Samples, ranges: Ranges | None, **options: Any) -> Features:
    """A model's own int8 or uint8 inputs as they are, or else ranges calibrated with `options`."""
    are_numbers = all(each.category is None for each in model.encoding.features)
    if ranges or model.input_type not in ("int8", "uint8") or not are_numbers:
        return calibrate_ranges(samples.rows, samples.names, given=ranges, **options)
    features = Features.of_integers(samples.names, model.graph.inputs, model.input_type)
    if message := checks.check_integers(features, samples.rows):
        raise BitneuronError(message)
    return features


def _checked_classes(
    model: Model, samples: Samples, classes: Sequence[object] | None
) -> ClassNames:
    """A classifier's class names, with the first sign that the data does not match them."""
    outputs = model.graph.outputs
    predicted = predicted_classes(model.graph, samples.rows)
    names = model.labels if classes is None else checked_class_names(classes, outputs)
    uncertain = None
    if names is None:
        names, uncertain = infer_class_names(predicted, outputs, samples)
    warning = (
        checks.check_labels(samples, names)
        or checks.check_predictions(predicted, samples.classes(names), outputs)
        or uncertain
    )
    return ClassNames(names, warning)


def build_network(job: CompileJob, architecture: str | None = None) -> Network:
    """The network to calibrate. By default it is unrolled if that suits, and otherwise folded."""
    if architecture is None:
        return _unrolled_if_it_fits(job) or BACKENDS["folded"].compile(job)
    require_choice("architecture", architecture, COMPILED_ARCHITECTURES)
    return BACKENDS[architecture].compile(job)


def _unrolled_if_it_fits(job: CompileJob) -> Network | None:
    """The model unrolled, if it has no convolution or pool, and fits the job's board or any."""
    graph = job.graph
    if any(prod(shape[1:]) > 1 for shape in graph.shapes[1:]):
        return None
    # Every weight takes a LUT at least, which rules out a large model before it is quantised.
    weights = sum(np.count_nonzero(x.weights) for x in graph.layers if isinstance(x, Dense))
    capacities = [board.capacity for board in candidate_boards(job.board)]
    if weights > MAX_ROUTABLE_LUTS or all(each and weights > each.luts for each in capacities):
        return None
    try:
        network = BACKENDS["rate"].compile(job)
    except BitneuronError:
        return None
    for fit in BoardFit.of(network, job.board):
        if not fit.shortage and fit.estimate.luts <= MAX_ROUTABLE_LUTS:
            return network
    return None
