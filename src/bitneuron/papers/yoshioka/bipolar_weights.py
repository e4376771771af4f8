"""A float model's weights as the paper's bipolar networks must have them, within -1 to 1."""

from dataclasses import replace
from functools import cache

import numpy as np

from bitneuron.networks.data.features import Features
from bitneuron.networks.graph.graph import Graph
from bitneuron.papers.yoshioka.bipolar_network import BipolarNetworkRig
from bitneuron.sim.runners.runner import Table
from bitneuron.sim.theory.arithmetic import counter_ways
from bitneuron.sim.theory.fsm import apc_tanh
from bitneuron.support.aliases import Floats, Integers

_TANH_STATES = 4


def bipolar_settings(
    rig: BipolarNetworkRig, model: Graph, features: Features, rows: Floats
) -> Table:
    """The settings `features` and `weights` that put `rows` through `model` on `rig`."""
    features = replace(features, width=rig.width)
    weights = _weights(model, features, rig.adder)
    return {"features": features.codes(rows), "weights": np.tile(weights, (len(rows), 1))}


@cache
def _gain(adder: str, inputs: int) -> float:
    """The slope of a neuron's output against its sum, just above 0."""
    if adder != "apc":
        return 1 / inputs if adder == "mux" else 1
    nudge = 0.01
    (output,) = apc_tanh(_TANH_STATES, counter_ways(inputs)).long_run(0.5 + nudge)
    return float(output - 0.5) / (nudge * inputs)


def _weights(model: Graph, features: Features, adder: str) -> Integers:
    """Every weight and bias as a probability, for features that span -1 to 1.

    Each neuron is scaled to make its largest weight 1, or for the weighted MUX the sum of their
    sizes. The next layer makes up for that, and for the adder's gain.
    """
    half = 2 ** (features.width - 1)
    worth: Floats = features.resolution * half
    centre = features.low + worth
    parts = []
    for k, layer in enumerate(model.chain):
        weights = np.vstack([layer.weights * worth[:, np.newaxis], layer(centre)])
        hidden = k < len(model.chain) - 1
        if not hidden:
            weights -= (weights.max(axis=1) + weights.min(axis=1))[:, np.newaxis] / 2
        sizes = np.linalg.norm(weights, 1 if adder == "weighted" else np.inf, axis=0)
        largest = (sizes if hidden else sizes.max()) + 1e-30
        parts.append((weights / largest).T.ravel())
        if hidden:
            worth, centre = largest / _gain(adder, len(weights)), np.zeros(len(largest))
    return np.clip(np.rint((np.concatenate(parts) + 1) * half), 0, 2 * half - 1).astype(np.int64)
