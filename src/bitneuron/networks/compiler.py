"""From a trained model and its data to a network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bitneuron.networks import doubts
from bitneuron.networks.backends.quantise import WIDTHS, quantise
from bitneuron.networks.backends.rate import RateNetwork
from bitneuron.networks.classes import given_names, inferred_names
from bitneuron.networks.data.features import Features, Floats, Integers, in_chunks
from bitneuron.networks.data.gates import Gates
from bitneuron.networks.data.ranges import Ranges, calibrated_features
from bitneuron.networks.data.samples import Samples
from bitneuron.networks.graph.model import Model
from bitneuron.support.errors import BitneuronError


@dataclass(frozen=True, eq=False)
class Job:
    """What every back end starts from: a model, and what its data has shown."""

    model: Model
    samples: Samples
    labels: tuple[str, ...]
    features: Features
    gates: Gates
    doubt: str | None


def prepare(
    model: Model,
    samples: Samples,
    *,
    classes: Sequence[object] | None = None,
    ranges: Ranges | None = None,
    anyway: bool = False,
) -> Job:
    """Name the outputs, refuse data that is not the model's, and choose ranges and gates."""
    rows, model = samples.rows, model.as_classifier()
    if (rows.min(axis=0) == rows.max(axis=0)).all():
        raise BitneuronError("the data's rows are all the same, so it gives no range to calibrate")

    def answer(rows: Floats) -> Integers:
        return in_chunks(lambda part: model.graph(part).argmax(axis=1), rows)

    with np.errstate(all="ignore"):
        features = calibrated_features(
            rows, samples.names, width=WIDTHS[0], answers=answer, given=ranges
        )
        answers, unpaired = answer(rows), None
        labels = model.labels if classes is None else given_names(classes, model.graph.outputs)
        if labels is None:
            labels, unpaired = inferred_names(answers, model.graph.outputs, samples)
        truth = samples.classes(labels)
        doubt = doubts.settled(
            doubts.too_few(rows),
            doubts.strange_labels(doubts.first_unknown(samples, truth), truth, labels),
            doubts.guessing(answers, truth, len(labels)),
            unpaired,
            anyway=anyway,
        )
        gates = Gates.of(model.graph, rows, features, truth)
    return Job(model, samples, labels, features, gates, doubt)


def rate_network(job: Job) -> RateNetwork:
    """The model as an unrolled network. `choose` then finds its stream length."""
    with np.errstate(all="ignore"):
        quantised = quantise(job.model.graph, job.features, job.gates)
    return RateNetwork(
        features=quantised.features,
        labels=job.labels,
        label_column=job.samples.label_column,
        encoding=None if job.model.encoding.is_plain else job.model.encoding,
        model=job.model.graph,
        quantised=quantised,
    )
