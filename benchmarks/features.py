"""Every feature through every interface: cold and warm, and again at ten times the size.

Each figure is the CPU time of a whole process and its children, start-up included. Cold means an
empty bitneuron cache. Arguments choose the features whose names start with them.
"""

import shlex
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import make_classification
from sklearn.neural_network import MLPClassifier

from benchmarks.timing import BITNEURON, Cost, cost
from bitneuron import compile_network, save_network
from bitneuron.networks.backends.network import Network

ROOT = Path(__file__).resolve().parent.parent
CIRCUIT = f"{ROOT / 'examples/edges.py'}:roberts"
BLOCK = f"{ROOT / 'examples/own_block.py'}:RunOfOnes"
CRC = """
module crc(input clk, input rst, input [7:0] x, output reg [15:0] y);
  always @(posedge clk) y <= rst ? 0 : {y[14:0], 1'b0} ^ (y[15] ? 16'h1021 : 16'h0) ^ x;
endmodule
"""
COLUMNS = "cold", "command", "Python", "make"
ARCHITECTURES = {
    "rate": {"architecture": "rate"},
    "folded": {"architecture": "folded"},
    "binary": {"arithmetic": "binary"},
    "stochastic": {"neuron": "relu-feedback", "bits": 256},
}


def _rows(folder: Path, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = make_classification(
        50_000, 19, n_informative=9, n_classes=5, class_sep=2, random_state=7
    )
    header = ",".join([*(f"x{k}" for k in range(19)), "y"])
    table = np.column_stack([x, y])[:rows]
    np.savetxt(folder / "data.csv", table, "%.5g", ",", header=header, comments="")
    return x[:2000], y[:2000]


def _model(folder: Path, hidden: int, rows: int = 2000) -> None:
    x, y = _rows(folder, rows)
    with warnings.catch_warnings(action="ignore"):
        model = MLPClassifier((hidden,), max_iter=100, random_state=0).fit(x, y)
    (folder / "model.onnx").write_bytes(to_onnx(model, x[:1].astype("f")).SerializeToString())


@cache
def _compiled(architecture: str, hidden: int) -> Network:
    with tempfile.TemporaryDirectory() as name:
        _model(folder := Path(name), hidden)
        options = ARCHITECTURES[architecture]
        return compile_network(folder / "model.onnx", folder / "data.csv", "y", **options).network


def _stored(architecture: str, folder: Path, hidden: int, rows: int = 2000) -> None:
    _rows(folder, rows)
    save_network(_compiled(architecture, hidden), folder / "net")


def _stimulus(folder: Path, clocks: int) -> None:
    (folder / "crc.v").write_text(CRC)
    x = np.random.default_rng(0).integers(0, 256, clocks)
    np.savetxt(folder / "x.csv", x, "%d", header="x", comments="")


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
    options = ARCHITECTURES[architecture]
    flags = " ".join(f"--{name} {value}" for name, value in options.items())
    keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return [
        Feature(
            f"compile {architecture}, hidden neurons",
            14,
            f"compile model.onnx --data data.csv --label y {flags} -o a",
            f"compile_network('model.onnx', 'data.csv', 'y', {keywords})",
            prepare=_model,
            status=1,  # The stochastic network's streams are too short for the acceptance criteria.
        ),
        Feature(
            f"verilog {architecture}, hidden neurons",
            14,
            "verilog net -o a.v",
            "export_verilog('net', 'a.v')",
            prepare=partial(_stored, architecture),
        ),
        Feature(
            f"classify {architecture}, rows",
            5000,
            "classify net data.csv --label y",
            "classify('net', 'data.csv', 'y')",
            prepare=lambda folder, rows: _stored(architecture, folder, 14, rows),
        ),
    ]


FEATURES = [
    Feature("help", None, "--help", None, "help"),
    Feature("reproduce", None, "reproduce --out {out}", "reproduce()", "'ARGS=--out {out}'"),
    _sweep("neuron", "neuron", 90_000),
    *(_sweep(name, name, 90_000) for name in ("relu-apc", "relu-accumulator")),
    Feature(
        "sweep tanh, states", 24, "sweep tanh --set states={n}", "sweep('tanh', states={n}).verdict"
    ),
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
    Feature(
        "faults under a stimulus, clocks",
        10_000,
        "faults crc.v --stimulus x.csv",
        "faults('crc.v', stimulus='x.csv')",
        prepare=_stimulus,
    ),
    Feature(
        "replay CSV, clocks",
        100_000,
        "replay crc.v x.csv -o y.csv",
        "replay('crc.v', 'x.csv')",
        prepare=_stimulus,
    ),
    Feature(
        "verilog core, bits",
        100,
        f"verilog {shlex.quote(CIRCUIT)} --core --bits {{n}} -o a.v",
        f"export_core({CIRCUIT!r}, 'a.v', bits={{n}})",
    ),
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
        # These classes are too hard for counter neurons, so some seeds miss the criteria.
        status=1,
    ),
    *(feature for architecture in ARCHITECTURES for feature in _network(architecture)),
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
            installed = (f"--old-file={sys.prefix}/has-{extra}" for extra in ("core", "ice40"))
            make = ["make", "-s", "-C", str(ROOT), *installed, f"VENV={sys.prefix}", "ARGS="]
            commands["make"] = [*make, *shlex.split(feature.make.format(**words))]
        timed = partial(cost, cache=folder / "cache", cwd=folder, status=feature.status)
        cold = timed(next(iter(commands.values())))
        return {"cold": cold} | {name: timed(command) for name, command in commands.items()}


def _table_row(feature: Feature) -> str:
    """Each cell has the figure at the feature's size, and then that at ten times the size."""
    sizes = [feature.size, 10 * feature.size] if feature.size else [0]
    measured = [_costs(feature, size) for size in sizes]
    small, large = measured[0], measured[-1]
    cells = [feature.name, " / ".join(f"{size:,}" for size in sizes if size)]
    for column in COLUMNS:
        cells.append(" / ".join(f"{x[column].cpu_seconds:.1f}" for x in measured if column in x))
    cells.append(" / ".join(f"{max(c.megabytes for c in x.values()):.0f}" for x in measured))
    slower = max(large[c].cpu_seconds / small[c].cpu_seconds for c in small)
    larger = max(large[c].megabytes / small[c].megabytes for c in small)
    cells.append(f"{slower:.1f}, {larger:.1f}" if feature.size else "")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    headers = ["feature", "size", *COLUMNS, "peak MB", "worst growth in time, memory"]
    print(f"| {' | '.join(headers)} |", "|---|" + "--:|" * (len(headers) - 1), sep="\n")
    for feature in FEATURES:
        if feature.name.startswith(tuple(sys.argv[1:]) or ""):
            print(_table_row(feature), flush=True)


if __name__ == "__main__":
    main()
