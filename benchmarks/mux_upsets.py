"""The 2021 paper's MUX network on Iris, under each reading of its adder, ReLU and upsets."""

import argparse

import numpy as np

from bitneuron.papers.yoshioka.iris import IRIS_LENGTHS, UPSET_EVERY, paper_accuracy, paper_networks
from bitneuron.papers.yoshioka.iris_models import IRIS_HIDDEN, iris_splits
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.text import TextTable

STATES = (16, 32, 64, 128)
INTERVALS = (0, UPSET_EVERY, UPSET_EVERY * sum(IRIS_HIDDEN))


def readings(seed: int) -> TextTable:
    splits = iris_splits(seed)
    reference = np.mean([s.network.answers(s.rows) == s.classes for s in splits])
    rows = []
    for adder in ("mux", "weighted"):
        sizes = [paper_networks(splits, adder, states) for states in STATES]
        for every in INTERVALS:
            shares = [paper_accuracy(splits, x, every, seed, IRIS_LENGTHS[-1:])[0] for x in sizes]
            rows.append([adder, str(every or "never"), *(f"{100 * x:.1f}" for x in shares)])
    caption = (
        f"Seed {seed}: test accuracy at {IRIS_LENGTHS[-1]:,} bits, where float has {reference:.1%}"
    )
    return TextTable(caption, ["adder", "upset every", *(f"{n} states" for n in STATES)], rows, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[DEFAULT_SEED], metavar="SEED")
    for seed in parser.parse_args().seeds:
        print(readings(seed), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
