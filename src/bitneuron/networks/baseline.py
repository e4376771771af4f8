"""A network's fixed-point baseline, which `cost` and `faults` hold its streams against."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bitneuron.circuits.baseline import FixedPointBaseline
from bitneuron.circuits.tracing import trace
from bitneuron.designs.design import FIXED, Design
from bitneuron.networks.backends.folded.baseline import FoldedBaseline
from bitneuron.networks.backends.network import Network
from bitneuron.networks.graph.functions import Function
from bitneuron.networks.graph.graph import Graph
from bitneuron.sim.runners.runner import Table
from bitneuron.support.aliases import Floats


@dataclass(frozen=True, kw_only=True)
class NetworkBaseline(FixedPointBaseline):
    """Takes and gives what `network` does. The host applies the model's last activation."""

    network: Network = field(metadata=FIXED, repr=False)
    ending: Function = field(metadata=FIXED, repr=False)
    labels: tuple[str, ...] = field(metadata=FIXED)

    def encode(self, rows: Floats) -> Table:
        return super().encode(self.network.features.clipped(rows))

    def decode(self, results: Table, bits: int) -> Floats:
        return self.network.relative(self.ending(super().decode(results, bits)))

    def reference(self, rows: Floats) -> Floats:
        return self.network.reference(rows)


def baseline_of(network: Network, model: Graph) -> Design:
    """`model` unrolled if it has only dense layers and ReLUs, and otherwise folded."""
    body, ending = model.split_last_activation()
    if not body.chain:
        return FoldedBaseline(network=network, model=model, labels=network.labels)

    def scores(x: Any) -> Any:
        for k, layer in enumerate(body.chain):
            x = (np.maximum(x, 0) if k else x) @ layer.weights + layer.biases
        return x

    formula = trace(scores, {"x": np.c_[network.features.low, network.features.high]}, {})
    return NetworkBaseline(formula=formula, network=network, ending=ending, labels=network.labels)
