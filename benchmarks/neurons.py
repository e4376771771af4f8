"""A trained model with each stochastic neuron: its accuracy, and its speed beside NumPy's."""

import argparse
import time
from functools import partial

import numpy as np

from benchmarks import numpy_neurons
from benchmarks.timing import cpu_timed
from bitneuron import classify, load_network
from bitneuron.networks.backends.stochastic.compiler import compile_stochastic
from bitneuron.networks.backends.stochastic.options import built_in_neuron
from bitneuron.networks.compiler import prepare
from bitneuron.networks.readers.model import read_model
from bitneuron.support.text import TextTable, percent

VARIANTS = (
    "relu-feedback:signed",
    "relu-feedback:bipolar",
    "relu-apc:signed",
    "relu-apc:bipolar",
    "relu-accumulator:bipolar",
    "relu-mux:bipolar",
)
NUMPY_ROWS = 256
"""The NumPy model takes its rows in equal batches, so its time is scaled up from this many."""


def accuracy(args: argparse.Namespace) -> None:
    """A row for each variant, printed as it comes."""
    job, test = prepare(*read_model(args.model, args.train, "y")), np.load(args.test)
    rows, classes = test["x"][: args.rows], test["y"][: args.rows]
    for variant in args.variants:
        name, encoding = variant.split(":")
        network = compile_stochastic(job, built_in_neuron(name, {"encoding": encoding}))
        study = classify(network, rows, classes, bits=args.bits, anyway=True).study
        caption = f"{variant} on {len(rows):,} rows, where float has {percent(study.float_score)}"
        scores = [[f"{score:.2%}" for score in study.mean]]
        print(TextTable(caption, [f"{n:,}" for n in study.lengths], scores, 0), flush=True)


def speed(args: argparse.Namespace) -> None:
    """A stored signed network of feedback ReLUs: all of `classify`, and the NumPy model's steps."""
    test, network = np.load(args.test), load_network(args.network)
    rows = test["x"][:NUMPY_ROWS].reshape(NUMPY_ROWS, -1)
    halves = [partial(numpy_neurons.counts, network, x, args.bits, 0) for x in np.split(rows, 2)]
    before = cpu_timed(halves[0])  # Half before and half after, in case the machine's load drifts.
    wall = time.perf_counter()
    ours, result = cpu_timed(lambda: classify(network, test["x"], test["y"], bits=args.bits))
    wall = time.perf_counter() - wall
    seconds, counts = zip(before, cpu_timed(halves[1]), strict=True)
    theirs = sum(seconds) * len(result.counts) / NUMPY_ROWS
    right = np.mean(np.vstack(counts).argmax(axis=1) == test["y"][:NUMPY_ROWS])
    print(f"RTL: {wall:.0f} s, {ours:.0f} s of CPU, accuracy {result.accuracy:.2%}")
    print(f"NumPy: {theirs:.0f} s of CPU, {theirs / ours:.1f} times as much, accuracy {right:.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    table, timing = parts.add_parser("accuracy"), parts.add_parser("speed")
    table.add_argument("model")
    table.add_argument("train", help="an .npz file of x and y")
    timing.add_argument("network")
    for part, run, bits in ((table, accuracy, 1024), (timing, speed, 256)):
        part.add_argument("test", help="an .npz file of x and y")
        part.add_argument("--bits", type=int, default=bits)
        part.set_defaults(run=run)
    table.add_argument("--rows", type=int)
    table.add_argument("--variants", nargs="+", default=VARIANTS, metavar="NEURON:ENCODING")
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
