"""Every feature through every interface: cold and warm, and again at ten times the size.

Each figure is a whole process, start-up included. Cold means an empty bitneuron cache.
Arguments choose the features whose names start with them.
"""

import shlex
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import make_classification
from sklearn.neural_network import MLPClassifier

from benchmarks.timing import BITNEURON, Cost, cost
from bitneuron import compile_network
from bitneuron.support.text import TextTable

ROOT = Path(__file__).resolve().parent.parent
CIRCUIT = f"{ROOT / 'examples/edges.py'}:roberts"
BLOCK = f"{ROOT / 'examples/own_block.py'}:RunOfOnes"


def _rows(folder: Path, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = make_classification(
        50_000, 24, n_informative=8, n_classes=4, class_sep=2, random_state=1
    )
    header = ",".join([*(f"x{k}" for k in range(24)), "y"])
    table = np.column_stack([x, y])[:rows]
    np.savetxt(folder / "data.csv", table, "%.5g", ",", header=header, comments="")
    return x[:2000], y[:2000]


def _model(folder: Path, hidden: int, rows: int = 2000, architecture: str | None = None) -> None:
    x, y = _rows(folder, rows)
    with warnings.catch_warnings(action="ignore"):
        model = MLPClassifier((hidden,), max_iter=100, random_state=0).fit(x, y)
    (folder / "model.onnx").write_bytes(to_onnx(model, x[:1].astype("f")).SerializeToString())
    compile_network(model, x, output=folder / "net", architecture=architecture)


def _curve(folder: Path, points: int) -> None:
    p = np.linspace(0, 1, points)
    np.savetxt(folder / "curve.csv", np.column_stack([p, np.sin(p) ** 2]), "%.6f", ",")


def _pixels(folder: Path, rows: int) -> None:
    pixels = np.random.default_rng(0).random((rows, 4))
    np.savetxt(folder / "rows.csv", pixels, "%.4f", ",", header="a,b,c,d", comments="")


@dataclass(frozen=True)
class Feature:
    """One job as each interface spells it, with `{n}` for its size."""

    name: str
    size: int | None
    command: str | None
    python: str | None
    make: str | None = None
    prepare: Callable[[Path, int], object] = lambda folder, size: None
    status: int = 0
    """The highest exit status of a finished job."""


def _sweep(name: str, design: str, bits: int, on: str = "fast") -> Feature:
    return Feature(
        f"sweep {name}, bits",
        bits,
        f"sweep {shlex.quote(design)} --bits {{n}} --on {on}",
        f"sweep({design!r}, bits={{n}}, on={on!r}).verdict",
        f"sim DESIGN={shlex.quote(design)} BITS={{n}} ON={on} VALUES=",
    )


def _network(architecture: str) -> list[Feature]:
    prepare = partial(_model, architecture=architecture)
    return [
        Feature(
            f"compile {architecture}, hidden neurons",
            20,
            f"compile model.onnx --data data.csv --label y --architecture {architecture} -o a",
            f"compile_network('model.onnx', 'data.csv', 'y', architecture={architecture!r})",
            prepare=prepare,
        ),
        Feature(
            f"verilog {architecture}, hidden neurons",
            20,
            "verilog net -o a.v",
            "export_verilog('net', 'a.v')",
            prepare=prepare,
        ),
        Feature(
            f"classify {architecture}, rows",
            5000,
            "classify net data.csv --label y",
            "classify('net', 'data.csv', 'y')",
            prepare=lambda folder, rows: prepare(folder, 20, rows),
        ),
    ]


FEATURES = [
    Feature("help", None, "--help", None, "help"),
    Feature("reproduce", None, "reproduce --out {out}", "reproduce()", "'ARGS=--out {out}'"),
    _sweep("neuron", "neuron", 3000),
    _sweep("neuron", "neuron", 90_000),
    *(_sweep(name, name, 90_000) for name in ("relu-apc", "relu-feedback", "relu-accumulator")),
    _sweep("own block", BLOCK, 90_000),
    _sweep("circuit", CIRCUIT, 90_000),
    Feature(
        "run a circuit, rows",
        20_000,
        f"run {shlex.quote(CIRCUIT)} rows.csv -o out.csv",
        f"run({CIRCUIT!r}, 'rows.csv')",
        prepare=_pixels,
    ),
    Feature("faults, bits", 10_000, "faults relu-apc --bits {n}", "faults('relu-apc', bits={n})"),
    _sweep("tanh on amaranth", "tanh", 30, "amaranth"),
    _sweep("neuron on virtual", "neuron", 500, "virtual"),
    Feature(
        "sweep to CSV and plot, inputs",
        3,
        "sweep neuron --set inputs={n} --bits 1000 --csv a.csv --plot a.png",
        None,
    ),
    Feature(
        "compare on virtual, bits",
        500,
        "compare relu-mux --on virtual --bits {n}",
        "compare('relu-mux', on='virtual', bits={n})",
        "compare DESIGN=relu-mux PORT=virtual BITS={n}",
    ),
    Feature("live, passes", 20, "live neuron --passes {n}", None, "live 'ARGS=--passes {n}'"),
    Feature(
        "record, bits",
        90_000,
        None,
        "record(bitneuron.load_design('abs').rig(), ['block.o'], bits={n}, value=50)",
    ),
    Feature(
        "build, copies",
        1,
        "build neuron --copies {n} --clock 24",
        "build('neuron', copies={n}, clock_mhz=24)",
        "bitstream 'ARGS=--copies {n} --clock 24 --out {out}'",
    ),
    Feature(
        "cost, inputs",
        3,
        "cost relu-apc --set inputs={n}",
        "cost('relu-apc', inputs={n})",
    ),
    Feature("shape, points", 5000, "shape curve.csv -o a", "shape('curve.csv')", prepare=_curve),
    Feature(
        "train, rows",
        500,
        "train data.csv --label y -o a",
        "train('data.csv', 'y')",
        prepare=_rows,
        # These classes are too hard for counter neurons, so about half of all seeds miss the gates.
        status=1,
    ),
    *_network("rate"),
    *_network("folded"),
]


def _costs(feature: Feature, size: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        feature.prepare(folder, size)
        words = {"n": size, "out": name}
        commands = {}
        if feature.command:
            commands["command"] = [BITNEURON, *shlex.split(feature.command.format(**words))]
        if feature.python:
            call = f"import bitneuron; bitneuron.{feature.python.format(**words)}"
            commands["Python"] = [sys.executable, "-c", call]
        if feature.make:
            make = ["make", "-s", "-C", str(ROOT), f"VENV={sys.prefix}", "ARGS="]
            commands["make"] = [*make, *shlex.split(feature.make.format(**words))]
        timed = partial(cost, cache=folder / "cache", cwd=folder, status=feature.status)
        cold = timed(next(iter(commands.values())))
        runs = 3 if cold.seconds < 2 else 1
        return {"cold": cold} | {
            interface: timed(command, runs=runs) for interface, command in commands.items()
        }


def main() -> None:
    from tqdm import tqdm

    rows, columns = [], ("cold", "command", "Python", "make")
    chosen = [each for each in FEATURES if each.name.startswith(tuple(sys.argv[1:]) or "")]
    for feature in tqdm(chosen, "features", leave=False, disable=None):
        sizes = [feature.size, 10 * feature.size] if feature.size else [0]
        measured = [_costs(feature, size) for size in sizes]
        for size, costs in zip(sizes, measured, strict=True):
            seconds = [f"{costs[c].seconds:.2f}" if c in costs else "-" for c in columns]
            peak = max(each.megabytes for each in costs.values())
            rows.append([feature.name, f"{size:,}" if size else "-", *seconds, f"{peak:.0f}", ""])
        if feature.size:
            small, large = measured
            slower = max(large[c].seconds / small[c].seconds for c in small)
            larger = max(large[c].megabytes / small[c].megabytes for c in small)
            rows[-1][0], rows[-1][-1] = "", f"{slower:.1f}x, {larger:.1f}x"
    headers = ["feature", "size", *columns, "peak MB", "worst growth: time, memory"]
    print(TextTable("Seconds for each feature", headers, rows))


if __name__ == "__main__":
    main()
