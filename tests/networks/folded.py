"""A folded network that is quick to simulate, and yet uses every part of the machine."""

from functools import cache

import numpy as np

from bitneuron.networks.acceptance.ranges import calibrate_ranges
from bitneuron.networks.backends.folded.compiler import Folder
from bitneuron.networks.graph.functions import RELU, X, apply
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation, Add, Conv, Dense, MaxPool, Window

TANH = apply("tanh", X)
IMAGES = np.random.default_rng(0).normal(size=(200, 8))


def small_model(seed=1):
    """A padded convolution and a pool, a skip round a tanh, and a dense layer, on 2 by 4 pixels."""
    normal = np.random.default_rng(seed).normal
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
    return Graph((1, 2, 4), layers)


@cache
def small_network(arithmetic="streams", seed=1):
    """`small_model` at the lowest precision. Another `seed` stands for retraining."""
    features = calibrate_ranges(IMAGES, tuple("abcdefgh"), width=8)
    folder = Folder(small_model(seed), features, IMAGES, IMAGES * 1.5, labels=("x", "y", "z"))
    bits, taps = (32, 4) if arithmetic == "streams" else (5, 2)
    return folder.network([5] * len(folder), arithmetic, bits).with_parameters(taps=taps, lanes=2)
