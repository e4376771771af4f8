"""From a trained model and its data to a network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np

from bitneuron.boards.board import Board
from bitneuron.networks import doubts
from bitneuron.networks.backends.network import Network
from bitneuron.networks.backends.quantise import WIDTHS, quantise
from bitneuron.networks.backends.rate import RateNetwork
from bitneuron.networks.classes import given_names, inferred_names, labels_show_classes
from bitneuron.networks.data.features import Features, answers_of
from bitneuron.networks.data.gates import Gates
from bitneuron.networks.data.ranges import DRIFT, Ranges, calibrated_features
from bitneuron.networks.data.samples import Samples
from bitneuron.networks.fit import Fit
from bitneuron.networks.folded.network import fold
from bitneuron.networks.folded.sizing import choices
from bitneuron.networks.graph.layers import Dense
from bitneuron.networks.graph.model import Model
from bitneuron.networks.passes.decisions import as_classifier
from bitneuron.networks.passes.unroll import as_chain
from bitneuron.support.aliases import Integers
from bitneuron.support.errors import BitneuronError, require_choice
from bitneuron.support.progress import Progress

ROUTABLE = 12_000
"""An unrolled network of more LUTs than this may never finish routing, even where it fits."""


@dataclass(frozen=True, eq=False)
class CompileJob:
    """What every back end starts from: a model, and what its data has shown.

    There are `labels` only if the model is a classifier.
    """

    model: Model
    label_column: str | None
    labels: tuple[str, ...]
    features: Features
    gates: Gates
    doubt: str | None

    @property
    def shared(self) -> dict[str, Any]:
        """The fields of a `Network` that do not depend on its architecture."""
        encoding = None if self.model.encoding.is_plain else self.model.encoding
        return {"labels": self.labels, "label_column": self.label_column, "encoding": encoding}


def prepare(
    model: Model,
    samples: Samples,
    *,
    classes: Sequence[object] | None = None,
    ranges: Ranges | None = None,
    anyway: bool = False,
) -> CompileJob:
    """Name the outputs, refuse data that is not the model's, and choose ranges and gates."""
    rows = samples.rows
    if (rows.min(axis=0) == rows.max(axis=0)).all():
        raise BitneuronError("the data's rows are all the same, so it gives no range to calibrate")
    labels: tuple[str, ...] = ()
    truth = answers = doubt = None
    if model.classifier or classes is not None or labels_show_classes(model, samples):
        guessed, model = not model.classifier and classes is None, as_classifier(model)
        answers = partial(answers_of, model.graph)
        labels, truth, doubt = _named(model, samples, classes)
        if doubt and guessed:
            doubt += " (or if it is no classifier, leave the labels out with --ignore)"
    doubt = doubts.settled(doubts.too_few(rows), anyway=anyway) or doubt
    # Without labels the only doubt is that every row gets one class, which may be right: just warn.
    doubts.settled(doubt, anyway=anyway or truth is None)
    headroom = DRIFT if labels else 2 * DRIFT
    features = calibrated_features(
        rows, samples.names, width=WIDTHS[0], answers=answers, given=ranges, headroom=headroom
    )
    gates = Gates.of(model.graph, rows, features, truth, classifier=bool(labels))
    return CompileJob(model, samples.label_column, labels, features, gates, doubt)


def _named(
    model: Model, samples: Samples, classes: Sequence[object] | None
) -> tuple[tuple[str, ...], Integers | None, str | None]:
    """A classifier's labels, the rows' true classes, and the reason to doubt that they match."""
    answers, outputs, unpaired = answers_of(model.graph, samples.rows), model.graph.outputs, None
    labels = model.labels if classes is None else given_names(classes, outputs)
    if labels is None:
        labels, unpaired = inferred_names(answers, outputs, samples)
    truth = samples.classes(labels)
    strange = doubts.strange_labels(doubts.first_unknown(samples, truth), truth, labels)
    return labels, truth, strange or doubts.guessing(answers, truth, outputs) or unpaired


def network_for(
    job: CompileJob,
    board: Board | None,
    architecture: str | None,
    bits: int | None,
    progress: Progress,
) -> Network:
    """The network to calibrate: unrolled if that suits `board`, or else folded."""
    if architecture is not None:
        require_choice("architecture", architecture, ("rate", "folded"))
    if architecture == "rate":
        return rate_network(job)
    if architecture is None and (rate := _unrolled_for(job, board)):
        return rate
    graph = job.model.graph
    folded = fold(graph, job.features, job.gates, bits=bits, progress=progress, **job.shared)
    return folded.sized_for(board)


def _unrolled_for(job: CompileJob, board: Board | None) -> RateNetwork | None:
    """The model unrolled, if it has no convolution or pool, and fits `board` or else any board."""
    graph, boards = job.model.graph, choices(board)
    if any(prod(shape[1:]) > 1 for shape in graph.shapes[1:]):
        return None
    # Every weight takes a LUT at least, which rules out a large model before it is quantised.
    weights = sum(np.count_nonzero(x.weights) for x in graph.layers if isinstance(x, Dense))
    if weights > ROUTABLE or all(x.capacity and weights > x.capacity.luts for x in boards):
        return None
    try:
        network = rate_network(job)
    except BitneuronError:
        return None
    fits = Fit.of(network, board)
    return network if any(not x.lack and x.estimate.luts <= ROUTABLE for x in fits) else None


def rate_network(job: CompileJob) -> RateNetwork:
    """The model as an unrolled network. `calibrate` then finds its stream length."""
    graph = job.model.graph
    chain, ending = as_chain(graph, job.gates, classifier=bool(job.labels))
    if chain is None:
        raise BitneuronError(
            "the model is not a small one of dense layers, so it cannot be unrolled"
        )
    quantised, scale = quantise(chain, job.features, job.gates, None if job.labels else ending)
    return RateNetwork(
        features=quantised.features, scale=scale, model=graph, quantised=quantised, **job.shared
    )
