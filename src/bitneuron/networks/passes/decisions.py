"""The pass that moves a decision threshold from a probability to its logit."""

from dataclasses import replace

import numpy as np

from bitneuron.networks.graph.functions import SIGMOID
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Dense
from bitneuron.networks.graph.model import Model
from bitneuron.networks.passes.simplify import folded


def on_logits(model: Model) -> Model:
    """`model` as a classifier, with no sigmoid where its two scores come from one probability.

    sigmoid(z) > t is the same decision as z > log(t / (1 - t)).
    """
    model = model.as_classifier()
    graph, last = model.graph, model.graph.layers[-1]
    body, ending = Graph(graph.input, graph.layers[:-1]).without_ending()
    if not (ending == SIGMOID and isinstance(last, Dense) and last.weights.shape == (1, 2)):
        return model
    slope = np.diff(last.weights[0])[0]
    threshold = -np.diff(last.biases)[0] / (slope or np.inf)
    if not 0 < threshold < 1:
        return model
    logit = np.log(threshold / (1 - threshold))
    return replace(model, graph=thresholded(body, np.sign(slope), logit))


def thresholded(graph: Graph, sign: float, threshold: float) -> Graph:
    """`graph`, whose one output is s, with the two scores 0 and `sign` (s - `threshold`)."""
    signs = np.array([0, sign])
    scores = Dense(signs[None], -signs * threshold, inputs=(len(graph),))
    return folded(Graph(graph.input, (*graph.layers, scores)))
