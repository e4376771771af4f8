"""The figures in docs/blocks/own-block.md: shaped activations, and networks of counter neurons."""

import math
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split

from benchmarks.timing import timed
from bitneuron import classify, shape, sweep, train
from bitneuron.hdl.counter_layer import CounterLayer
from bitneuron.hdl.neuron import CounterNeuron, counter_width
from bitneuron.sim.area import area
from bitneuron.support.text import TextTable, significant

TARGETS = {
    "softplus(4x), scaled": lambda p: math.log1p(math.exp(8 * p - 4)) / math.log1p(math.exp(4)),
    "p squared": lambda p: p * p,
}
SPLITS = {"iris": 10, "wine": 10, "breast_cancer": 10, "digits": 2}


def _shapes() -> TextTable:
    rows = []
    for name, function in TARGETS.items():
        design = shape(function, inputs=7)
        measured = sweep(design, bits=1_000_000)["output"].distance_from_ideal
        rows.append([name, f"{design.error:.5f}", significant(measured, 2)])
    caption = "Root-mean-square distance from the target, fan-in 7"
    return TextTable(caption, ["target", "the fit", "the RTL at 1,000,000 bits"], rows)


def _networks() -> TextTable:
    rows = []
    for name, splits in SPLITS.items():
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        figures = []
        for split in range(splits):
            a, b, c, d = train_test_split(x, y, test_size=0.2, stratify=y, random_state=split)
            seconds, trained = timed(partial(train, a, c))
            result = classify(trained.network, b, d, bits=256)
            figures.append((result.accuracy, result.float_accuracy, seconds))
        accuracy, law, _ = np.mean(figures, axis=0)
        weights = trained.network.weights
        luts = area(trained.network.rig()).luts
        sizes = "-".join(map(str, [x.shape[1], *map(len, weights)]))
        slowest = f"{np.max(figures, axis=0)[2]:.1f} s"
        rows.append(
            [name, sizes, str(splits), f"{accuracy:.1%}", f"{law:.1%}", slowest, f"{luts:,}"]
        )
        if name == "iris":
            slots, neurons = weights[0].shape[1], len(weights[0])
            bare = area(CounterNeuron(width=counter_width(slots), weighted=True)).luts
            fed = area(CounterLayer(weights[0].tolist())).luts / neurons
            print(f"iCE40 LUTs per neuron of {slots} slots: {bare}, or {fed:.0f} with its weights")
    headers = ["data", "layers", "splits", "RTL, 256 bits", "exact law", "slowest training", "LUTs"]
    return TextTable("Test accuracy of counter neurons", headers, rows, labels=2)


def main() -> None:
    print(_shapes(), end="\n\n")
    print(_networks())


if __name__ == "__main__":
    main()
