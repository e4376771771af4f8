"""The time and memory of `bitneuron classify` on large CSV files of several shapes."""

import argparse
import io
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import BITNEURON, cost
from bitneuron import compile_network
from bitneuron.support.text import TextTable

SHAPES = {
    "long numbers, wide": (784, "%.18e"),
    "long numbers, narrow": (2, "%.18e"),
    "single digits, wide": (784, "%.0f"),
    "single digits, narrow": (1, "%.0f"),
}


def measure(features: int, style: str, megabytes: float, folder: Path) -> list[str]:
    """Classify one block of random rows, repeated until the file has the size."""
    rng = np.random.default_rng(0)
    rows, weights = 9 * rng.random((500, features)), rng.normal(size=(features, 2))
    layers = [(weights, -4.5 * weights.sum(axis=0))]
    compile_network(layers, rows, output=folder / "model.net", anyway=True)
    block = io.BytesIO()
    np.savetxt(block, rows, style, ",")
    repeats = max(1, int(megabytes * 1e6) // block.tell())
    (folder / "data.csv").write_bytes(block.getvalue() * repeats)
    command = [BITNEURON, "classify", "model.net", "data.csv", "--bits", "16"]
    spent = cost(command, cache=folder / "cache", cwd=folder)
    assert spent.output.count("\n") == repeats * len(rows)
    figures = features, repeats * len(rows), spent.seconds, spent.megabytes
    return [f"{figure:,.0f}" for figure in figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=250)
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        rows = [[name, *measure(*shape, megabytes, Path(folder))] for name, shape in SHAPES.items()]
    headers = ["file", "columns", "rows", "seconds", "peak MB"]
    print(TextTable(f"bitneuron classify on {megabytes:g} MB, at 16 bits", headers, rows))


if __name__ == "__main__":
    main()
