"""`search`: 36 points of `bitneuron cost`, from an empty cache and then again.

`digits`: the report's comparison with binary, but for the 64-32-10 network.
`by_hand`: generated fixed-point baselines, beside the modules in by_hand.v.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import bitneuron
from benchmarks.timing import BITNEURON, cost, cpu_timed
from bitneuron.analyses.cost.widths import Widths
from bitneuron.api.rows import trial_for
from bitneuron.papers.binary.contests import roberts, side
from bitneuron.papers.binary.section import section
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.text import TextTable, significant
from tests.circuits.measure import median

BY_HAND = Path(__file__).with_name("by_hand.v")
FORMULAS = {
    "median": bitneuron.circuit(median, p=[(0, 1)] * 9),
    "roberts": bitneuron.circuit(roberts),
    "blur": bitneuron.circuit(
        lambda p: p @ np.outer([1, 2, 1], [1, 2, 1]).ravel() / 16, p=[(0, 1)] * 9
    ),
    "product": bitneuron.circuit(lambda x, y: x * y),
}
VARIED = "states=8,16,32,64", "bits=64,256,1024", "source=lfsr,sobol,halton"


def search() -> None:
    command = [BITNEURON, "cost", "relu-feedback", *(f"--vary={each}" for each in VARIED)]
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first", "second"):
            seconds, found = cpu_timed(lambda: cost(command, cache=Path(cache)))
            print(f"{name} call: {found.seconds:.2f} s, {seconds:.2f} s of CPU")
    print(found.output)


def digits() -> None:
    streams, baseline = (side("digits", binary, 32, DEFAULT_SEED) for binary in (False, True))
    print(*section([(streams, baseline)]).tables, sep="\n\n")


def by_hand() -> None:
    rows = []
    for name, design in FORMULAS.items():
        streams, hand = bitneuron.cost(design, baseline=f"{BY_HAND}:{name}", route=False).rows
        widths = Widths(design.twin(), trial_for(design, None, None, DEFAULT_SEED))
        baseline = widths.at(widths.narrowest(hand.error * (1 + 1e-9)))
        (ours,) = bitneuron.cost(baseline, route=False).rows
        for kind, row in {"by hand": hand, "generated": ours, "streams": streams}.items():
            sizes = row.cells, row.luts, row.clocks, f"{row.cells / hand.cells:.2f}"
            rows.append([name, kind, significant(row.error), *map(str, sizes)])
    headers = ["formula", "as", "error", "cells", "LUTs", "clocks", "cells against by hand"]
    print(
        TextTable("The narrowest baseline that is as accurate as 8 bits by hand", headers, rows, 2)
    )


if __name__ == "__main__":
    for part in (search, digits, by_hand):
        if part.__name__ in (sys.argv[1:] or ["search", "by_hand"]):
            part()
