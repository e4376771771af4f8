"""A trained model: its graph, and what the graph's inputs and outputs mean."""

from dataclasses import dataclass

from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.graph.graph import Graph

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
