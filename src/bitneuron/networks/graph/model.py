"""A trained model: its graph, and what the graph's inputs and outputs mean."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.graph.functions import SIGMOID, Function
from bitneuron.networks.graph.graph import Graph, require_limit
from bitneuron.networks.graph.layers import Dense
from bitneuron.networks.graph.simplify import fold_linear, order_features
from bitneuron.support.errors import BitneuronError

MAX_CLASSES = 1024


@dataclass(frozen=True, eq=False)
class Model:
    """`graph` takes the features that `encoding` makes.

    `classifier` is True if the model shows that the highest output is its class, False if it shows
    that the outputs are values, and None if it shows neither. `labels` are the classes' own names.
    `row_shape` is the shape of one row of the model's input, and `input_type` the NumPy name of its
    elements' type, if the model declares them.
    """

    graph: Graph
    encoding: Encoding
    classifier: bool | None = None
    labels: tuple[str, ...] | None = None
    row_shape: tuple[int, ...] = ()
    input_type: str | None = None

    def simplified(self) -> Self:
        """A reader's model as a back end takes it: with no `Select`, and within the limits."""
        graph, encoding = order_features(self.graph, self.encoding)
        return replace(self, graph=fold_linear(graph).checked(), encoding=encoding)

    def as_classifier(self) -> Self:
        """With a score for each class and no last sigmoid. A single logit z becomes 0 and z."""
        body, last_activation = self.graph.split_last_activation()
        graph = body if last_activation == SIGMOID else self.graph
        if graph.outputs == 1 and last_activation.is_sigmoid:
            graph = thresholded(body, sign=1, threshold=_logit(last_activation, 0.5))
        elif graph.outputs == 1:
            graph = thresholded(graph, sign=1, threshold=0)
        require_limit(graph.outputs, MAX_CLASSES, "classes")
        if self.labels and not graph.outputs == len(self.labels) == len(set(self.labels)):
            raise BitneuronError(
                f"the model has {graph.outputs} classes and {len(set(self.labels))} labels"
            )
        return replace(self, graph=graph.checked(), classifier=True)

    def on_logits(self) -> Self:
        """As a classifier, with no sigmoid where its two scores come from one probability.

        sigmoid(z) > t is the same decision as z > log(t / (1 - t)).
        """
        model = self.as_classifier()
        *earlier, last = model.graph.layers
        body, activation = Graph(model.graph.input, tuple(earlier)).split_last_activation()
        if not (activation.is_sigmoid and isinstance(last, Dense) and last.weights.shape == (1, 2)):
            return model
        slope = np.diff(last.weights[0])[0]
        probability = -np.diff(last.biases)[0] / (slope or np.inf)
        if not 0 < probability < 1:
            return model
        logit = _logit(activation, probability)
        return replace(model, graph=thresholded(body, np.sign(slope), logit))


def _logit(sigmoid: Function, probability: float) -> float:
    """The input above which `sigmoid`, which may be quantised, exceeds `probability`."""
    if not sigmoid.rounds:
        return float(np.log(probability / (1 - probability)))
    low, high = -64.0, 64.0
    for _ in range(64):
        middle = (low + high) / 2
        low, high = (low, middle) if sigmoid(np.array(middle)) > probability else (middle, high)
    return low


def thresholded(graph: Graph, sign: float, threshold: float) -> Graph:
    """`graph`, whose one output is s, with the two scores 0 and `sign` (s - `threshold`)."""
    signs = np.array([0, sign])
    scores = Dense(signs[None], -signs * threshold, inputs=(len(graph),))
    return fold_linear(Graph(graph.input, (*graph.layers, scores)))
