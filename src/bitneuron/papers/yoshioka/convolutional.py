"""Beyond the 2021 paper: its ReLUs and the feedback ReLU in a small convolutional network."""

from dataclasses import replace

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from bitneuron.analyses.accuracy_plot import draw_studies
from bitneuron.networks.backends.stochastic.compiler import compile_stochastic
from bitneuron.networks.backends.stochastic.network import StochasticNetwork
from bitneuron.networks.backends.stochastic.options import built_in_neuron
from bitneuron.networks.compiler import prepare
from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.data.samples import read_samples
from bitneuron.networks.graph.functions import RELU
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation, Conv, Dense, MaxPool, Window
from bitneuron.networks.graph.model import Model
from bitneuron.networks.study import Study, StudyRunner
from bitneuron.papers.report.content import Section
from bitneuron.papers.report.pictures import drawn
from bitneuron.papers.yoshioka.iris import UPSET_EVERY
from bitneuron.sim.fast.runner import fast_runner
from bitneuron.sim.plot import styled
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.text import TextTable, percent

NEURONS = ("relu-feedback", "relu-apc", "relu-accumulator", "relu-mux")
BITS, TEST_IMAGES, COMPONENTS = 1024, 256, 4
_SHAPE, _KERNEL = (1, 8, 8), (3, 3)


def trained(images: Floats, classes: Integers) -> Graph:
    """Convolution, ReLU, max-pool and a dense layer, fitted without backpropagation.

    The filters are the first principal components of the images' patches, each with both signs, as
    in PCANet (Chan et al., 2015). The dense layer is a logistic regression on what they give.
    """
    patches = np.lib.stride_tricks.sliding_window_view(images.reshape(-1, 8, 8), _KERNEL, (1, 2))
    pca = PCA(COMPONENTS).fit(patches.reshape(-1, np.prod(_KERNEL)))
    filters = np.concatenate([pca.components_, -pca.components_])
    conv = Conv(filters.reshape(-1, 1, *_KERNEL), -filters @ pca.mean_, Window(_KERNEL))
    layers = [conv, Activation(RELU), MaxPool(Window((2, 2), (2, 2)))]
    pooled = Graph.chained(_SHAPE, layers)(images)
    regression = LogisticRegression(max_iter=1000).fit(pooled, classes)
    return Graph.chained(_SHAPE, [*layers, Dense(regression.coef_.T, regression.intercept_)])


def _study(network: StochasticNetwork, images: Floats, classes: Integers, seed: int) -> Study:
    runner = StudyRunner(fast_runner(network.rig()), bits=BITS, seed=seed, seeds=1)
    runner.run(network.settings(images, BITS, seed))
    return runner.study(network.answers(images), classes, {})


def section(seed: int) -> Section:
    """Train the network on scikit-learn's digits, and run it with each ReLU."""
    pixels, digits = load_digits(return_X_y=True)
    train, test, train_classes, test_classes = train_test_split(
        pixels / 16, digits, test_size=TEST_IMAGES, random_state=point_seed(seed, "digits")
    )
    model = Model(trained(train, train_classes), Encoding.plain(train.shape[1]), classifier=True)
    job = prepare(model, read_samples(train), anyway=True)
    calm, upset = {}, {}
    for name in NEURONS:
        network = compile_stochastic(job, built_in_neuron(name, {}))
        calm[name] = _study(network, test, test_classes, seed)
        upset[name] = _study(replace(network, upset_every=UPSET_EVERY), test, test_classes, seed)
    with styled(7.6, 4.0) as figure:
        draw_studies(figure, calm)
        picture = drawn("Test accuracy of the RTL against stream length, for each ReLU.", figure)

    first = calm[NEURONS[0]]
    best, best_upset = (max(x, key=lambda name: x[name].mean[-1]) for x in (calm, upset))
    return Section(
        "The ReLUs in a convolutional network",
        [
            "The paper stops at Iris. Here bitneuron compile --neuron puts each ReLU in a network "
            f"for Alpaydin and Kaynak's 8 by 8 digits: {2 * COMPONENTS} filters of 3 by 3, a "
            "max-pool and a dense layer. Products are ANDs of unipolar streams, which are added or "
            f"subtracted by the weight's sign. In float it scores {first.float_score:.1%} on "
            f"{TEST_IMAGES} test images.",
            picture,
            TextTable(
                "Digits test accuracy by stream length, at one seed",
                ["neuron", *(f"{bits:,}" for bits in first.lengths[::2])],
                [
                    [name + suffix, *map(percent, studies[name].mean[::2])]
                    for name in NEURONS
                    for suffix, studies in (("", calm), (", with upsets", upset))
                ],
            ),
            f"At {BITS:,} bits the best is {best}, with {calm[best].mean[-1]:.1%}. With every "
            f"neuron's state overwritten once in {UPSET_EVERY} bits it is {best_upset}, with "
            f"{upset[best_upset].mean[-1]:.1%}. The MUX ReLU's adder passes one product a step, "
            "so it needs far longer streams than a parallel counter does.",
        ],
    )
