"""The passes that give a classifier one score for each class, with no sigmoid before it."""

from dataclasses import replace

import numpy as np

from bitneuron.networks.graph.functions import SIGMOID
from bitneuron.networks.graph.graph import Graph, require_limit
from bitneuron.networks.graph.layers import Dense
from bitneuron.networks.graph.model import MAX_CLASSES, Model
from bitneuron.networks.passes.simplify import folded
from bitneuron.support.errors import BitneuronError


def as_classifier(model: Model) -> Model:
    """With a score for each class and no last sigmoid. A single logit z becomes 0 and z."""
    body, ending = model.graph.without_ending()
    graph = body if ending == SIGMOID else model.graph
    graph = thresholded(graph, 1, 0) if graph.outputs == 1 else graph
    require_limit(graph.outputs, MAX_CLASSES, "classes")
    if model.labels and not graph.outputs == len(model.labels) == len(set(model.labels)):
        raise BitneuronError(
            f"the model has {graph.outputs} classes and {len(set(model.labels))} labels"
        )
    return replace(model, graph=graph.checked(), classifier=True)


def on_logits(model: Model) -> Model:
    """`model` as a classifier, with no sigmoid where its two scores come from one probability.

    sigmoid(z) > t is the same decision as z > log(t / (1 - t)).
    """
    model = as_classifier(model)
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
