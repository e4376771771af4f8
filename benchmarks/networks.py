"""Compiled networks' accuracy, cost and speed: `python -m benchmarks.networks [PART ...]`."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from itertools import count, islice
from pathlib import Path

import numpy as np

from benchmarks.timing import BITNEURON, Cost, cost
from bitneuron.api.boards import build
from bitneuron.api.classify import classify
from bitneuron.api.networks import compile_network
from bitneuron.boards.board import find_board
from bitneuron.networks.board_fit import BoardFit
from bitneuron.networks.classify import run_network
from bitneuron.networks.data.samples import read_samples
from bitneuron.papers.yoshioka.iris import our_accuracy
from bitneuron.papers.yoshioka.iris_models import iris_splits
from bitneuron.sim.fast import FastRunner
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.text import TextTable, percent
from tests.networks import trained
from tests.networks.trained import Trained

LENGTHS = (16, 32, 64, 128, 256, 1024)
MODELS = 5
DETECTORS = 24


def _accuracies(name: str, cases: Sequence[tuple]) -> list[str]:
    """A row of mean test accuracies, from (network, rows, classes) triples."""
    results = []
    for network, rows, classes in cases:
        samples = read_samples(rows, classes)
        with FastRunner(network.rig()) as runner:
            results.append([run_network(network, runner, samples, bits=n) for n in LENGTHS])
    means = np.mean([[r[0].float_accuracy, *(each.accuracy for each in r)] for r in results], 0)
    return [name, str(len(cases)), *(f"{100 * mean:.2f}" for mean in means)]


def _compiled(models: Sequence[Trained]) -> list[tuple]:
    return [(compile_network(m.onnx(), m.train).network, m.test, m.test_classes) for m in models]


def accuracy() -> TextTable:
    """Iris as the report trains it and without weight decay, and digits."""
    trainings = {
        "Iris, 4-4-2-3": {},
        "Iris, no weight decay": {"alpha": 0},
        "Iris, no weight decay, L-BFGS": {"alpha": 0, "solver": "lbfgs"},
    }
    rows = [
        _accuracies(
            name, [(s.network, s.rows, s.classes) for s in iris_splits(DEFAULT_SEED, **how)]
        )
        for name, how in trainings.items()
    ]
    digits = _compiled([trained.digits(seed) for seed in range(MODELS)])
    rows.append(_accuracies("digits, 64-32-10", digits))
    headers = ["data", "models", "float", *(f"{bits:,}" for bits in LENGTHS)]
    return TextTable("Mean test accuracy of the RTL in per cent, by stream length", headers, rows)


def others() -> TextTable:
    """Models of other shapes and data."""
    rows = []
    for name, make in trained.OTHERS.items():
        cases = _compiled([make(seed) for seed in range(MODELS)])
        shares = [100 * classify(network, test).agreement for network, test, _ in cases]
        lengths = sorted(network.bits for network, *_ in cases)
        figures = f"{np.mean(shares):.1f}", f"{min(shares):.1f}"
        rows.append([name, f"{lengths[0]:,} to {lengths[-1]:,}", *figures])
    caption = f"Agreement with the float model on test rows, in per cent, over {MODELS} models"
    return TextTable(caption, ["model", "default length", "mean", "worst"], rows)


def detectors() -> TextTable:
    """Detectors of a rare class at their default lengths. Seeds below 200 were for tuning."""
    rows, used = [], []
    models = ((seed, trained.detector(seed)) for seed in count(200))
    working = ((seed, x) for seed, x in models if x.pipeline.predict(x.train).sum() >= 5)
    for seed, model in islice(working, DETECTORS):
        network = compile_network(model.pipeline, model.train).network
        rare = classify(network, model.test).by_class()["1"]
        allowed = 2 + rare["float"] / 10
        used.append((rare["gained"] + rare["lost"]) / allowed)
        figures = network.bits, len(model.test), rare["float"], rare["gained"], rare["lost"]
        rows.append([str(seed), f"{model.test_classes.mean():.1%}", *(f"{n:,}" for n in figures)])
    caption = (
        f"Rare classes on test rows: {sum(x <= 1 for x in used)} of {len(used)} gain and lose at "
        f"most 2 plus a tenth of float's, and the worst uses {max(used):.0%} of that"
    )
    return TextTable(caption, ["seed", "class", "bits", "rows", "float", "gained", "lost"], rows)


def upsets() -> TextTable:
    """The report's Iris models, with every neuron's counter overwritten once in 100 bits."""
    splits, lengths = iris_splits(DEFAULT_SEED), (256, 300_000)
    exact = np.mean([split.network.answers(split.rows) == split.classes for split in splits])
    rows = [
        [str(every or "never"), *map(percent, our_accuracy(splits, every, DEFAULT_SEED, lengths))]
        for every in (0, 100)
    ]
    headers = ["upset every", *(f"{bits:,} bits" for bits in lengths)]
    return TextTable(f"Mean test accuracy on Iris (float {exact:.1%})", headers, rows)


_AT_A_LIMIT = """
import itertools, numpy, bitneuron
sizes, rng = {sizes}, numpy.random.default_rng(0)
layers = [(rng.normal(0, (2 / a) ** 0.5, (a, b)), [0] * b) for a, b in itertools.pairwise(sizes)]
rows = rng.normal(size=(1000, sizes[0]))
made = bitneuron.compile_network(layers, rows, classes=range(sizes[-1]))
print(made.network.architecture, made.network.bits)
"""


def limits() -> TextTable:
    """Compiling random models at the stated limits, on 1,000 normal rows."""
    shapes = {
        "4,096 features": (4096, 16, 4),
        "4,096 neurons": (16, 4096, 4),
        "1,024 classes": (16, 32, 1024),
        "32 layers": (*[16] * 32, 4),
        "250,000 weights": (400, 300, 420, 9),
    }
    rows = []
    for name, sizes in shapes.items():
        with tempfile.TemporaryDirectory() as folder:
            spent = cost(
                [sys.executable, "-c", _AT_A_LIMIT.format(sizes=sizes)], cache=Path(folder)
            )
        rows.append(
            [name, *spent.output.split(), f"{spent.seconds:.1f}", f"{spent.megabytes:,.0f}"]
        )
    headers = ["limit", "architecture", "bits", "seconds", "peak MB"]
    return TextTable("compile_network, with a cold cache", headers, rows, labels=2)


def _command(folder: Path, *arguments: str, runs: int = 1) -> Cost:
    return cost([BITNEURON, *arguments], cache=folder / "cache", cwd=folder, runs=runs)


def _compile(model: Trained, folder: Path) -> Cost:
    model.write(folder)
    return _command(folder, "compile", "model.onnx", "--data", "train.csv", "-o", "model.net")


def scaling() -> TextTable:
    """`bitneuron compile` on ever wider MNIST models."""
    rows = []
    for hidden in (8, 16, 32, 64):
        with tempfile.TemporaryDirectory() as folder:
            spent = _compile(trained.mnist(0, hidden), Path(folder))
        weights = (784 + 10) * hidden
        each = f"{1000 * spent.seconds / weights:.2f}"
        figures = f"{weights:,}", f"{spent.seconds:.1f}", each, f"{spent.megabytes:,.0f}"
        rows.append([f"784-{hidden}-10", *figures])
    headers = ["model", "weights", "seconds", "ms a weight", "peak MB"]
    return TextTable("bitneuron compile on MNIST, with a cold cache", headers, rows)


def cold() -> TextTable:
    """Digits from the ONNX file to predictions, as whole commands."""
    model, classifying = trained.digits(0), ("classify", "model.net", "test.csv")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        spent = {
            "compile, with an empty cache": _compile(model, folder),
            f"the first classify, of {len(model.test)} rows": _command(folder, *classifying),
            "a later classify": _command(folder, *classifying, runs=3),
        }
    rows = [[job, f"{each.seconds:.2f}"] for job, each in spent.items()]
    return TextTable("Digits, 64-32-10", ["command", "seconds"], rows)


def boards() -> TextTable:
    """Builds beside their estimates, with rates worked out from the clock and the link."""
    iris, digits = iris_splits(DEFAULT_SEED, 1)[0].network, _compiled([trained.digits(0)])[0][0]
    cases = [("Iris", iris, board) for board in ("icebreaker", "tangnano9k", "ulx3s")]
    rows = []
    for name, network, board in (*cases, ("digits", digits, "ulx3s")):
        with tempfile.TemporaryDirectory() as folder:
            made = build(network, board, out=folder, copies=1)
        (fit,) = BoardFit.of(network, find_board(board))
        rates = made.rows_per_second, made.link_rows_per_second
        figures = made.configuration.clock_mhz, made.luts, fit.estimate.luts, network.bits, *rates
        rows.append([name, board, *(f"{figure:,.0f}" for figure in figures)])
    headers = ["network", "board", "MHz", "LUTs", "estimate", "bits", "rows/s", "with link"]
    return TextTable("Builds of one copy, the UART bridge included", headers, rows, labels=2)


_PARTS = accuracy, others, detectors, upsets, limits, scaling, cold, boards
PARTS = {part.__name__: part for part in _PARTS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - PARTS.keys():
        parser.error(f"unknown part {unknown.pop()!r}")
    for name in names:
        print(PARTS[name](), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
