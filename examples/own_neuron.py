"""A new activation in a network for the wine data, beside the 2021 paper's ReLU for APC."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from sklearn.datasets import load_wine
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bitneuron


class IntegrateAndFire(wiring.Component):
    """Adds up the ones beyond half of its inputs, and fires once for each two of them."""

    def __init__(self, inputs=4):
        super().__init__({"i": In(inputs), "o": Out(1)})

    def elaborate(self, platform):
        m, level = Module(), Signal(range(-128, 128))
        total = level + sum(self.i) - len(self.i) // 2 - 2 * self.o
        m.d.comb += self.o.eq(level >= 2)
        m.d.sync += level.eq(Mux(total < -128, -128, Mux(total > 127, 127, total)))
        return m


if __name__ == "__main__":
    x, y = load_wine(return_X_y=True)
    mlp = MLPClassifier([4], solver="lbfgs", alpha=5, random_state=0)
    model = make_pipeline(StandardScaler(), mlp).fit(x[::2], y[::2])
    results = {}
    for name, neuron in {"ours": IntegrateAndFire, "the paper's": "relu-apc"}.items():
        network = bitneuron.compile_network(model, x[::2], neuron=neuron, bits=1024).network
        results[name] = bitneuron.classify(network, x[1::2], y[1::2], seeds=5, anyway=True)
        print(f"{name}: {results[name].study.mean[-1]:.1%}")
    bitneuron.plot_accuracy(results, "own_neuron.png")
