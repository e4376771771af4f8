"""Chooses the reader for a model. ONNX and scikit-learn are imported only when needed."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.data.samples import Data, Label, Samples, read_samples
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Dense
from bitneuron.networks.graph.model import Model
from bitneuron.support.errors import BitneuronError


def read_model(source: Any, data: Data, label: Label = None) -> tuple[Model, Samples]:
    """An ONNX file or `ModelProto`, a scikit-learn model, or a list of (weights, biases).

    With it come the rows of `data` that it takes, on which the reading has been checked.
    """
    model, samples = _read(source, data, label)
    model = replace(model, encoding=samples.encoding or model.encoding)
    if model.classifier is None and model.graph.split_last_activation()[1].is_sigmoid:
        # One sigmoid is the probability of a class, unless it was fitted to values between 0 and 1.
        one_class = model.graph.outputs == 1 and not any(map(_is_fraction, samples.labels or ()))
        model = replace(model, classifier=one_class)
    return model.on_logits() if model.classifier else model, samples


def _read(source: Any, data: Data, label: Label) -> tuple[Model, Samples]:
    if isinstance(source, str | os.PathLike) or hasattr(source, "graph"):
        from bitneuron.networks.readers.onnx_model import read_onnx

        return read_onnx(source, data, label)
    if hasattr(source, "get_params"):
        from bitneuron.networks.readers.sklearn_model import read_sklearn

        return read_sklearn(source, data, label)
    model = _read_arrays(source)
    return model, read_samples(data, label, encoding=model.encoding)


def _read_arrays(pairs: Any) -> Model:
    """Dense layers with ReLUs between them, from (weights, biases) with a row for each input."""
    try:
        layers = [
            Dense(np.array(w, np.float64, ndmin=1), np.array(b, np.float64)) for w, b in pairs
        ]
    except TypeError, ValueError:
        layers = []
    if not (layers and all(layer.weights.size for layer in layers)):
        raise BitneuronError(
            "a model is an ONNX file, a scikit-learn estimator or Pipeline, "
            "or a list of (weights, biases) arrays"
        )
    graph = Graph.perceptron(layers).checked()
    return Model(graph, Encoding.plain(graph.inputs))


def _is_fraction(label: str) -> bool:
    try:
        return 0 < float(label.replace(",", ".")) < 1
    except ValueError:
        return False
