"""A folded network that is quick to simulate, and yet uses every part of the machine."""

from functools import cache

import numpy as np

from bitneuron.networks.acceptance.criteria import criteria_for
from bitneuron.networks.acceptance.ranges import calibrate_ranges
from bitneuron.networks.backends.folded.compiler import fold
from bitneuron.networks.graph.functions import RELU, X, apply
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation, Add, Conv, Dense, MaxPool, Window
from bitneuron.support.progress import quiet

TANH = apply("tanh", X)
IMAGES = np.random.default_rng(0).normal(size=(200, 8))


@cache
def small_network():
    """A padded convolution and a pool, a skip round a tanh, and a dense layer, on 2 by 4 pixels."""
    normal = np.random.default_rng(1).normal
    layers = (
        Conv(
            normal(size=(3, 1, 2, 3)) / 2, normal(size=3) / 4, Window((2, 3), padding=(0, 1, 0, 1))
        ),
        Activation(RELU, inputs=(1,)),
        MaxPool(Window((1, 2), (1, 2)), inputs=(2,)),
        Conv(normal(size=(3, 3, 1, 1)), normal(size=3), inputs=(3,)),
        Activation(TANH, inputs=(4,)),
        Add(inputs=(3, 5)),
        Dense(normal(size=(6, 3)), normal(size=3), inputs=(6,)),
    )
    graph = Graph((1, 2, 4), layers)
    features = calibrate_ranges(IMAGES, tuple("abcdefgh"), width=8)
    criteria = criteria_for(graph, IMAGES, features)
    network = fold(graph, features, criteria, bits=32, progress=quiet, labels=("x", "y", "z"))
    return network.with_parameters(taps=4, lanes=2)
