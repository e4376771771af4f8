"""From a trained model and its data to a network."""

import os
from typing import Any

import numpy as np

from bitneuron.networks.backends.quantise import quantise
from bitneuron.networks.backends.rate import RateNetwork
from bitneuron.networks.classify import true_classes
from bitneuron.networks.data.features import without_outliers
from bitneuron.networks.data.samples import Data, Label, Samples, read_samples
from bitneuron.networks.graph.model import Model
from bitneuron.networks.readers.arrays import read_arrays
from bitneuron.support.errors import BitneuronError

_ABOVE_CHANCE = 0.2


def read_model(model: Any, data: Data, label: Label = None) -> tuple[Model, Samples]:
    """An ONNX file or `ModelProto`, a scikit-learn model, or a list of (weights, biases).

    With it come the rows of `data` that it takes, on which the reading has been checked.
    """
    if isinstance(model, str | os.PathLike) or hasattr(model, "graph"):
        from bitneuron.networks.readers.onnx_model import read_onnx

        return read_onnx(model, data, label)
    if hasattr(model, "get_params"):
        from bitneuron.networks.readers.sklearn_model import read_sklearn

        return read_sklearn(model, data, label)
    found = read_arrays(model)
    return found, read_samples(data, label, count=found.graph.inputs)


def rate_network(model: Model, samples: Samples) -> RateNetwork:
    """`model` as a network, scaled on `samples`. `choose_length` then finds its stream length."""
    if (samples.rows == samples.rows[0]).all():
        raise BitneuronError("the data's rows are all the same, so it gives no range to calibrate")
    model = model.as_classifier()
    with np.errstate(all="ignore"):
        quantised = quantise(model.graph, without_outliers(samples.rows), samples.names)
    network = RateNetwork(
        features=quantised.features,
        labels=model.labels or _labels(model, samples),
        label_column=samples.label_column,
        model=model.graph,
        quantised=quantised,
    )
    true_classes(network, samples)
    return network


def doubt(network: RateNetwork, samples: Samples) -> str | None:
    """Why the data seems not to be what the model was trained on, if it does."""
    answers = network.answers(samples.rows)
    truth = samples.classes(network.labels)
    question = "are the columns in the model's order and units"
    if truth is not None and len(present := np.unique(truth)) > 1:
        recall = np.mean([np.mean(answers[truth == k] == k) for k in present])
        if recall < (1 + _ABOVE_CHANCE) / len(present):
            return f"the float model is near chance here: {question}, and the labels its own?"
    if (answers == answers[0]).all():
        return f"the float model gives every row the same class: {question}?"
    return None


def _labels(model: Model, samples: Samples) -> tuple[str, ...]:
    """Names for the outputs of a model that has none: the data's labels, or 0, 1, 2 and so on.

    Each output takes the label that it is most often right about, if that pairs them all off.
    Otherwise they are in sorted order, as label encoders have them.
    """
    numbers = tuple(map(str, range(model.graph.outputs)))
    found = samples.distinct_labels()
    truth = samples.classes(found)
    if truth is None or set(found) <= set(numbers):
        return numbers
    if len(found) != model.graph.outputs:
        raise BitneuronError(
            f"the model has {model.graph.outputs} classes without names, "
            f"and the data has {len(found)} different labels to name them with"
        )
    confusion = np.zeros((len(found), len(found)), int)
    np.add.at(confusion, (model.graph(samples.rows).argmax(axis=1), truth), 1)
    likeliest = tuple(found[k] for k in confusion.argmax(axis=1))
    return likeliest if len(set(likeliest)) == len(found) else found
