"""Compiled networks' accuracy, cost and speed: `python -m benchmarks.networks [PART ...]`."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import trained
from benchmarks.timing import BITNEURON, Cost, cost
from benchmarks.trained import Trained
from bitneuron.api.boards import build
from bitneuron.api.networks import classify, compile_network
from bitneuron.boards.host.timing import link_cost
from bitneuron.networks.classify import run_network
from bitneuron.networks.data.samples import read_samples
from bitneuron.papers.yoshioka.iris_models import iris_splits
from bitneuron.sim.fast import FastRunner
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.text import TextTable

LENGTHS = (16, 32, 64, 128, 256, 1024)
MODELS = 5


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
    """Iris as the report trains it and without weight decay, digits and MNIST."""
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
    for name, make in (("digits, 64-32-10", trained.digits), ("MNIST, 784-32-10", trained.mnist)):
        rows.append(_accuracies(name, _compiled([make(seed) for seed in range(MODELS)])))
    headers = ["data", "models", "float", *(f"{bits:,}" for bits in LENGTHS)]
    return TextTable("Mean test accuracy of the RTL in per cent, by stream length", headers, rows)


def others() -> TextTable:
    """Models of other shapes and data, on which nothing was tuned."""
    rows = []
    for name, make in trained.OTHERS.items():
        cases = _compiled([make(seed) for seed in range(MODELS)])
        shares = [100 * classify(network, test).agreement for network, test, _ in cases]
        lengths = sorted(network.bits for network, *_ in cases)
        figures = f"{np.mean(shares):.1f}", f"{min(shares):.1f}"
        rows.append([name, f"{lengths[0]:,} to {lengths[-1]:,}", *figures])
    caption = f"Agreement with the float model on test rows, in per cent, over {MODELS} models"
    return TextTable(caption, ["model", "default length", "mean", "worst"], rows)


def detectors(seeds: Sequence[int] = range(100, 124)) -> TextTable:
    """Detectors of a rare class, on which nothing was tuned, at their default lengths."""
    rows, used = [], []
    for seed in seeds:
        model = trained.detector(seed)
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
    """Builds, with rates worked out from the clock and the link's protocol."""
    rows, job = [], 10_000
    iris, digits = iris_splits(DEFAULT_SEED, 1)[0].network, _compiled([trained.digits(0)])[0][0]
    cases = (("Iris", iris, "icebreaker", 256), ("digits", digits, "ulx3s", 64))
    for name, network, board, bits in cases:
        with tempfile.TemporaryDirectory() as folder:
            made = build(network, board, out=folder)
        link = link_cost(network.rig(), made.identity, rows=job, bits=bits)
        figures = made.luts, made.ffs, bits, job / link.running_seconds, job / link.seconds
        layout = str(made.layout), f"{made.fmax_mhz:.1f}"
        rows.append([name, board, *layout, *(f"{figure:,.0f}" for figure in figures)])
    headers = ["network", "board", "layout", "Fmax", "LUTs", "FFs", "bits", "rows/s", "with link"]
    return TextTable("Builds, the UART bridge included", headers, rows, labels=3)


PARTS = {part.__name__: part for part in (accuracy, others, detectors, scaling, cold, boards)}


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
