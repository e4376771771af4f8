"""A trained model: its graph, and what the graph's inputs and outputs mean."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.graph.functions import SIGMOID
from bitneuron.networks.graph.graph import Graph, require_limit
from bitneuron.networks.graph.layers import Dense
from bitneuron.support.errors import BitneuronError

MAX_CLASSES = 1024


@dataclass(frozen=True, eq=False)
class Model:
    """`graph` takes the features that `encoding` makes.

    `classifier` is True if the model shows that the highest output is its class, False if it shows
    that the outputs are values, and None if it shows neither. `labels` are the classes' own names.
    """

    graph: Graph
    encoding: Encoding
    classifier: bool | None = None
    labels: tuple[str, ...] | None = None

    def as_classifier(self) -> Self:
        """With a score for each class and no last sigmoid. A single logit z becomes 0 and z."""
        body, ending = self.graph.without_ending()
        graph = body if ending == SIGMOID else self.graph
        if graph.outputs == 1:
            layers, last = graph.layers[:-1], graph.layers[-1]
            if not isinstance(last, Dense):
                layers, last = graph.layers, Dense(np.eye(1), np.zeros(1), inputs=(len(graph),))
            weights, biases = np.pad(last.weights, [(0, 0), (1, 0)]), np.r_[0, last.biases]
            scores = Dense(weights, biases, inputs=last.inputs, name=last.name)
            graph = Graph(graph.input, (*layers, scores))
        require_limit(graph.outputs, MAX_CLASSES, "classes")
        if self.labels and not graph.outputs == len(self.labels) == len(set(self.labels)):
            raise BitneuronError(
                f"the model has {graph.outputs} classes and {len(set(self.labels))} labels"
            )
        return replace(self, graph=graph.checked(), classifier=True)
