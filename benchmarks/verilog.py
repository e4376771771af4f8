"""The figures in docs/blocks/verilog.md: what a core costs, and how long an import takes."""

import re
import tempfile
from pathlib import Path

from sklearn.datasets import load_iris

from benchmarks.timing import BITNEURON, cost
from bitneuron import circuit, core, load_design, train
from bitneuron.sim.area import area
from bitneuron.support.text import TextTable

ROOT = Path(__file__).parent.parent


@circuit
def roberts(a, b, c, d):
    return (abs(a - d) + abs(b - c)) / 2


def _cores() -> TextTable:
    designs = {
        "Roberts cross": roberts,
        "Iris, compiled": load_design(ROOT / "tests/fixtures/rate-network-v1.json"),
        "Iris, counter neurons": train(*load_iris(return_X_y=True)).network,
    }
    rows = []
    for name, design in designs.items():
        made = core(design, bits=64)
        sizes = (f"{size.luts} / {size.ffs}" for size in (area(design.rig()), area(made)))
        rows.append([name, *sizes, f"{made.latency:,}", f"{made.interval:,}"])
    headers = ["design", "rig", "core", "latency", "clocks a row"]
    return TextTable("Cores of 64 bits, with iCE40 LUTs / flip-flops", headers, rows)


def _import() -> str:
    source = re.search(
        r"```verilog\n(.*?)```", (ROOT / "docs/blocks/verilog.md").read_text(), re.DOTALL
    )
    with tempfile.TemporaryDirectory() as name:
        (path := Path(name, "divider.v")).write_text(source[1])
        command = [BITNEURON, "sweep", str(path), "--bits", "256"]
        cold, warm = (cost(command, cache=Path(name, "cache")).seconds for _ in range(2))
    return f"Sweeping divider.v: {cold:.1f} s from an empty cache, and {warm:.1f} s again"


def main() -> None:
    print(_cores(), _import(), sep="\n\n")


if __name__ == "__main__":
    main()
