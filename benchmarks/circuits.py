"""Each operator's error and size, classical, compiled and binary; and the example circuits."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, stats

import bitneuron
from benchmarks.timing import timed
from bitneuron import OwnBlock, circuit, load_design
from bitneuron.circuits.circuit import Circuit
from bitneuron.designs.design import Design
from bitneuron.hdl import dividers, gates
from bitneuron.hdl.bernstein import Bernstein
from bitneuron.hdl.sources import Sources
from bitneuron.hdl.square_root import GainesSquareRoot
from bitneuron.sim.area import area
from bitneuron.support.text import TextTable
from docs.generate import Unsourced

BITS, ROWS, WIDTH, DEGREE = 256, 20_000, 12, 3
EXAMPLES = {
    name: f"{Path(__file__).parent.parent}/examples/{file}.py:{name}"
    for file, name in [("edges", "roberts"), ("gamma", "gamma"), ("lowpass", "lowpass")]
}


def bernstein(function: Callable[[Any], Any]) -> Callable[..., Bernstein]:
    """The Bernstein block that is nearest to `function`."""
    x = np.linspace(0, 1, 201)
    basis = stats.binom.pmf(np.arange(DEGREE + 1), DEGREE, x[:, None])
    return partial(Bernstein, optimize.lsq_linear(basis, function(x), (0, 1)).x.tolist())


def decay(x: Any) -> Any:
    return np.exp(-x)


OPERATORS: list[tuple[str, Callable[..., Any], str, Any]] = [
    ("x y", lambda x, y: x * y, "AND", "and"),
    ("(x + y) / 2", lambda x, y: (x + y) / 2, "MUX", "mux"),
    ("abs(x - y)", lambda x, y: abs(x - y), "XOR", gates.XorDifference),
    ("max(x, y)", lambda x, y: np.maximum(x, y), "OR", gates.OrMaximum),
    ("min(x, y)", lambda x, y: np.minimum(x, y), "AND", gates.AndMinimum),
    ("x / y", lambda x, y: np.minimum(x / y, 1), "CORDIV", dividers.CorrelatedDivider),
    ("x / y", lambda x, y: np.minimum(x / y, 1), "Gaines", dividers.GainesDivider),
    ("sqrt(x)", lambda x: np.sqrt(x), "Gaines", GainesSquareRoot),
    ("exp(-x)", decay, "Bernstein", bernstein(decay)),
    ("log(1 + x)", lambda x: np.log1p(x), "Bernstein", bernstein(np.log1p)),
    ("tanh(x)", lambda x: np.tanh(x), "Bernstein", bernstein(np.tanh)),
]


def error(design: Design, function: Callable[..., Any], columns: Any, **parameters: Any) -> float:
    """The root-mean-square error at `BITS`."""
    inputs = {each.name: column for each, column in zip(design.takes, columns, strict=True)}
    got = bitneuron.run(design, bits=BITS, **inputs, **parameters)
    return float(np.sqrt(np.mean((got - function(*columns)) ** 2)))


def block_luts(design: Any) -> int:
    """Without generators and counters."""
    if isinstance(design, Circuit):
        return sum(area(part.block).luts for part in design.rig().parts if part.block)
    if isinstance(design, OwnBlock):
        return area(Unsourced(design.maker(sources := Sources(), **design.arguments), sources)).luts
    return area(design.block()).luts


def operators() -> TextTable:
    rows = []
    for name, function, kind, block in OPERATORS:
        ours, classical = circuit(function), load_design(block, width=WIDTH)
        columns = np.random.default_rng(0).random((len(ours.takes), ROWS))
        columns = np.sort(columns, axis=0) if "/ y" in name else columns
        theirs = [error(classical, function, columns, source=kind) for kind in ("lfsr", "sobol")]
        reached = error(ours, function, columns)
        fixed = next(
            t for t in map(ours.twin, range(2, 21)) if error(t, function, columns) <= reached
        )
        sizes = [
            f"{block_luts(design)} / {area(design.rig()).luts}" for design in (classical, ours)
        ]
        errors = [f"{each:.4f}" for each in (*theirs, reached)]
        binary = f"{area(fixed.core()).luts} ({fixed.width} bits)"
        rows.append([name, kind, *errors[:2], sizes[0], errors[2], sizes[1], binary])
    headers = ["operator", "classical", "LFSR", "Sobol", "LUTs", "circuit", "LUTs", "binary LUTs"]
    caption = f"Error at {BITS} bits, and LUTs of the blocks alone / of the whole rig"
    return TextTable(caption, headers, rows, labels=2)


def examples() -> TextTable:
    rng, rows = np.random.default_rng(0), []
    for name, path in EXAMPLES.items():
        design = load_design(path)
        shapes = {k: (512, 512, *ends.shape[:-1]) for k, ends in design.input_ranges.items()}
        job = partial(
            bitneuron.run, design, bits=BITS, **{k: rng.random(s) for k, s in shapes.items()}
        )
        job()
        rows.append([name, f"{timed(job, runs=5)[0]:.2f}"])
    return TextTable(f"512 x 512 results at {BITS} bits, warm", ["circuit", "seconds"], rows)


def builds() -> TextTable:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, path in EXAMPLES.items():
            made = bitneuron.build(path, "icebreaker", out=folder)
            rows.append([name, str(made.configuration), f"{made.fmax_mhz:.1f}"])
    return TextTable("On the iCEBreaker", ["circuit", "layout", "Fmax, MHz"], rows, labels=2)


def main() -> None:
    for table in (operators, examples, builds):
        if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(table(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
