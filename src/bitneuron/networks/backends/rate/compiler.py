"""Compiles a model of dense layers into an unrolled rate network."""

from dataclasses import replace

import numpy as np

from bitneuron.hdl.rigs.network import RateLayer
from bitneuron.networks.acceptance.criteria import Criteria
from bitneuron.networks.backends.rate.network import RateNetwork
from bitneuron.networks.backends.rate.quantiser import quantise
from bitneuron.networks.backends.rate.unroll import as_perceptron
from bitneuron.networks.calibration import counts_at
from bitneuron.networks.compiler import CompileJob
from bitneuron.networks.data.features import MAX_NEURONS
from bitneuron.networks.graph.graph import require_limit
from bitneuron.networks.graph.quantisers import without_fine_rounding
from bitneuron.support.aliases import Integers
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.errors import BitneuronError
from bitneuron.support.progress import Progress


def compile_rate(job: CompileJob) -> RateNetwork:
    """The model as an unrolled network. Calibration then finds its stream length."""
    require_limit(len(job.features), MAX_NEURONS, "features to take at once")
    classifier = bool(job.labels)
    perceptron, last_activation = as_perceptron(job.graph, job.criteria, classifier=classifier)
    if perceptron is None:
        raise BitneuronError(
            "the model is not a small one of dense layers, so it cannot be unrolled"
        )
    host_function = None if classifier else last_activation
    quantised, scale = quantise(perceptron, job.features, job.criteria, host_function)
    return RateNetwork(
        features=quantised.features,
        scale=scale,
        model=job.model.graph,
        quantised=quantised,
        **job.network_fields,
    )


def lossiest_layer(network: RateNetwork, criteria: Criteria, bits: int, progress: Progress) -> str:
    """Run ever more layers in RTL and the rest in float, and name where the error grows most."""
    graph = without_fine_rounding(network.model, criteria.typical_points)
    model, last_activation = as_perceptron(graph, criteria, classifier=bool(network.labels))
    assert model is not None
    quantised, points = network.quantised, criteria.test_points

    def counts(layers: list[RateLayer]) -> Integers:
        truncated = replace(network, quantised=replace(quantised, layers=layers))
        return next(counts_at(truncated, points, [bits], DEFAULT_SEED, progress))

    outputs = [network.model(network.features.rounded(points))]
    for depth, (floors, scales) in enumerate(
        zip(quantised.floors, quantised.scales, strict=True), 1
    ):
        # An identity layer at the end counts how often each neuron before it fires.
        identity = np.eye(len(floors), dtype=int) << quantised.precision
        probe = RateLayer(identity.tolist(), [0] * len(identity), [])
        activations = floors + counts([*quantised.layers[:depth], probe]) / bits * scales
        outputs.append(last_activation(model(activations, first=2 * depth)))
    outputs.append(network.decode({"counts": counts(quantised.layers)}, bits))
    growth = np.diff([0, *(criteria.evaluate(each).error_ratio for each in outputs)])
    if worst := int(growth.argmax()):
        return model.title(2 * (worst - 1))
    return f"rounding the inputs of layer 1 to {network.features.width} bits within their ranges"
