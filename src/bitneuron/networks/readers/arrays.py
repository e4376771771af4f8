"""Reads a list of weights and biases."""

from typing import Any

import numpy as np

from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Dense
from bitneuron.networks.graph.model import Model
from bitneuron.support.errors import BitneuronError


def read_arrays(pairs: Any) -> Model:
    """Dense layers with ReLUs between them, from (weights, biases) with a row for each input."""
    try:
        layers = [
            Dense(np.array(w, np.float64, ndmin=1), np.array(b, np.float64)) for w, b in pairs
        ]
    except TypeError, ValueError:
        layers = []
    if not (layers and all(layer.weights.size for layer in layers)):
        raise BitneuronError(
            "a model is an ONNX file, a scikit-learn MLP or Pipeline, "
            "or a list of (weights, biases) arrays"
        )
    graph = Graph.perceptron(layers).checked()
    return Model(graph, Encoding.plain(graph.inputs))
