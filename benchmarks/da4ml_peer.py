"""Digits as streams and in binary, by da4ml: rows a clock for each ECP5 LUT, after Yosys alone.

It needs the extra `peers`. Each side is shown at its cheapest setting within half a point of float,
and the streams also at twice that length.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from da4ml.codegen import RTLModel
from da4ml.trace import FixedVariableArray, comb_trace
from da4ml.trace.ops import relu

from bitneuron import classify, compile_network
from bitneuron.boards.board import find_board
from bitneuron.cores.core import Core
from bitneuron.hdl.export import to_rtlil
from bitneuron.support.text import TextTable
from bitneuron.support.tools import run_tool
from tests.networks import trained

LOSS = 0.005
MODELS = 5


def luts(folder: Path, reading: str, top: str) -> int:
    """The LUTs of the design that the Yosys command `reading` loads from `folder`."""
    script = f"{reading}; synth_ecp5 -nowidelut -top {top}; tee -q -o result stat -json"
    if failure := run_tool(["yosys", "-q", "-p", script], folder):
        raise RuntimeError(failure)
    cells = json.loads((folder / "result").read_text())["design"]["num_cells_by_type"]
    worth = find_board("ulx3s").family.lut_cells
    return sum(count * worth.get(cell, 0) for cell, count in cells.items())


def fixed_point(model: trained.Trained, bits: int):
    """The model on pixels, with weights and activations of `bits` bits, for arrays or for da4ml."""
    scaler, mlp = model.pipeline
    layers = [(mlp.coefs_[0] / scaler.scale_[:, np.newaxis]), mlp.coefs_[1]]
    # A pixel that is nearly always dark has a huge weight after scaling, which is left to be wide.
    steps = [2.0 ** np.ceil(np.log2(np.quantile(abs(w), 0.9)) + 1 - bits) for w in layers]
    first, second = (np.rint(w / step) * step for w, step in zip(layers, steps, strict=True))
    whole = int(np.ceil(np.log2((model.train @ first + mlp.intercepts_[0]).max())))
    grains = steps[0], steps[1] * 2.0 ** (whole - bits - 2)
    biases = [np.rint(b / grain) * grain for b, grain in zip(mlp.intercepts_, grains, strict=True)]
    sizes = {"i": np.full(len(second), whole), "f": np.full(len(second), bits + 2 - whole)}
    return lambda x: relu(x @ first + biases[0], **sizes) @ second + biases[1]


def binary(models: list[trained.Trained], floor: float, folder: Path) -> tuple:
    for bits in range(1, 9):
        right = [fixed_point(m, bits)(m.test).argmax(axis=1) == m.test_classes for m in models]
        if np.mean(right) >= floor:
            break
    pixels = FixedVariableArray.from_kif(*np.array([[0], [5], [0]]).repeat(64, axis=1))
    graph = comb_trace(pixels, fixed_point(models[0], bits)(pixels))
    # Unpipelined, it would be far too slow to clock, and Yosys does not finish mapping it.
    RTLModel(graph, "digits", folder, latency_cutoff=2).write()
    files = " ".join(str(path.relative_to(folder)) for path in folder.glob("src/**/*.v"))
    size = luts(folder, f"read_verilog -sv -defer {files}", "digits")
    return f"da4ml, {bits}-bit weights", np.mean(right), size, 1


def streams(models: list[trained.Trained], floor: float, folder: Path) -> Iterator[tuple]:
    networks = [compile_network(model.pipeline, model.train).network for model in models]

    def accuracy(bits: int) -> float:
        pairs = zip(networks, models, strict=True)
        # Streams that are far too short are refused, and here their accuracy is wanted too.
        results = (classify(n, m.test, m.test_classes, bits=bits, anyway=True) for n, m in pairs)
        return np.mean([result.accuracy for result in results])

    shortest = next(bits for bits in (4, 8, 16, 32, 64, 128) if accuracy(bits) >= floor)
    for bits in (shortest, 2 * shortest):
        core = Core(networks[0], bits=bits, seed=0)
        (folder / "core.il").write_text(to_rtlil(core, "top"))
        size = luts(folder, "read_rtlil core.il", "top")
        yield f"the core, {bits}-bit streams", accuracy(bits), size, core.interval


def main() -> None:
    models = [trained.digits(seed) for seed in range(MODELS)]
    exact = np.mean([m.pipeline.score(m.test, m.test_classes) for m in models])
    with tempfile.TemporaryDirectory() as name:
        goal = models, exact - LOSS, Path(name)
        sides = [binary(*goal), *streams(*goal)]
    rows = [
        [name, f"{right:.2%}", f"{size:,}", str(clocks), f"{size * clocks / sides[0][2]:.1f}"]
        for name, right, size, clocks in sides
    ]
    caption = (
        f"Digits, 64-32-10: the mean accuracy of {MODELS} (float {exact:.2%}), the first's size"
    )
    print(TextTable(caption, ["design", "accuracy", "LUTs", "clocks a row", "LUT-clocks"], rows))


if __name__ == "__main__":
    main()
