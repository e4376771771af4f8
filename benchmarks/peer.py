"""The fast runner beside Verilator, a core each, with counts compared.

`python -m benchmarks.peer [CASE ...]` runs the cases whose names fit the patterns, or any design.
Both sides get the best of three runs, without their compiling, and ours has its default thresholds.
The last columns count the compiling: they are for a whole sweep from an empty cache, of a length
that takes Verilator up to a minute. Verilator's share of that is its build, and its measured rate.
"""

import argparse
import fnmatch
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from operator import itemgetter
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.circuits import EXAMPLES
from benchmarks.timing import cost, cpu_timed
from benchmarks.verilator import VerilatorRunner, version
from bitneuron.api.designs import BUILT_IN, load_design
from bitneuron.api.networks import compile_network
from bitneuron.hdl.export import to_verilog
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.fast import FastRunner
from bitneuron.sim.runners.runner import Runner, Table
from bitneuron.support.text import significant
from tests.networks import trained
from tests.sim.fast import ordinary

WIDE = 1024
SECONDS_A_RUN, SWEEP_SECONDS, REPEATS = 0.05, 60, 3
LARGE = (
    "neuron inputs=16",
    "neuron source=sobol",
    "rerandomiser inputs=16",
    "relu-mux states=256",
    "relu-apc inputs=32",
    "relu-accumulator inputs=32",
    "relu-feedback inputs=16",
    "tanh states=256",
    "tanh-apc inputs=32",
    "exp states=256",
    "abs states=256",
    "and width=16",
    "xnor width=16",
    "mux inputs=32",
    "apc inputs=32",
)


def _design(case: str) -> Rig:
    name, *settings = re.split(r" (?=\w+=)", case)
    return load_design(name, **dict(setting.split("=") for setting in settings)).rig()


def _network(hidden: tuple[int, ...], epochs: int, architecture: str) -> Rig:
    model = trained.digits(0, hidden, epochs)
    return compile_network(model.onnx(), model.train, architecture=architecture).network.rig()


GROUPS: dict[str, dict[str, Callable[[], Rig]]] = {
    "blocks": {case: partial(_design, case) for case in sorted([*BUILT_IN, *LARGE])},
    "circuits": {name: partial(_design, path) for name, path in EXAMPLES.items()},
    "networks": {
        "digits 64-32-10": partial(_network, (32,), 300, "rate"),
        "folded 64-256-128-10": partial(_network, (256, 128), 10, "folded"),
    },
    "ordinary RTL": {"fifo": ordinary.FifoRig, "crc": ordinary.CrcRig, "cpu": ordinary.CpuRig},
}
CASES = {name: make for group in GROUPS.values() for name, make in group.items()}


def _settings(runner: Runner) -> Table:
    """Every setting at random, and different in each row."""
    rng = np.random.default_rng(0)
    return {
        name: port.from_bits(rng.integers(0, 2, (port.width, WIDE), np.uint8))
        for name, port in runner.settings.items()
    }


class Rates(NamedTuple):
    """Clocks a second: of Verilator, and of the fast runner on `WIDE` runs and on one."""

    theirs: float
    wide: float
    one: float


def built(rig: Rig, *, afresh: bool) -> tuple[float, VerilatorRunner]:
    """Verilator's CPU seconds to build a rig, and the runner. Its library is built only once."""
    verilog = to_verilog(rig, "rig")
    with _empty_cache() if afresh else nullcontext():
        return cpu_timed(partial(VerilatorRunner, rig, verilog))


@contextmanager
def _empty_cache() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, BITNEURON_CACHE=folder):
        yield Path(folder)


def rates(peer: VerilatorRunner, least_seconds: float) -> Rates:
    """Of runs that take `peer` at least so long, with the counts compared. It closes `peer`."""
    rig = peer.rig
    with peer, _empty_cache():
        settings = _settings(peer)

        def run(runner: Runner, rows: int, bits: int) -> tuple[float, Table]:
            """The seconds for each row, and the results."""
            table = {name: column[:rows] for name, column in settings.items()} | {"bits": bits}
            seconds, results = cpu_timed(lambda: runner.run(table))
            return seconds / rows, results

        bits = 1
        while (seconds := run(peer, 1, bits)[0]) < least_seconds and bits < rig.max_bits:
            bits = min(4 * bits, rig.max_bits)
        sampled = min(WIDE, max(3, round(3 * SECONDS_A_RUN / seconds)))

        def ours(rows: int) -> tuple[float, Table]:
            """On a new runner, so that the repeats do not add up to pass a threshold."""
            with FastRunner(rig, threads=1) as runner:
                run(runner, 1, 1)  # This elaborates the rig.
                return run(runner, rows, bits)

        def best(timed: Callable[[], tuple[float, Table]]) -> tuple[float, Table]:
            return min((timed() for _ in range(REPEATS)), key=itemgetter(0))

        timings = [best(partial(run, peer, sampled, bits))]
        timings += [best(partial(ours, rows)) for rows in (WIDE, 1)]
    for _, results in timings[1:]:
        for name, column in results.items():
            np.testing.assert_array_equal(
                column[:sampled], timings[0][1][name][: len(column)], name
            )
    return Rates(*(rig.clocks(bits) / seconds for seconds, _ in timings))


def whole_sweep(case: str, peer: Rates, build_seconds: float) -> tuple[float, float]:
    """Verilator's CPU seconds for a sweep, and how many times ours they are."""
    name, *settings = re.split(r" (?=\w+=)", case)
    design = load_design(name, **dict(setting.split("=") for setting in settings)).sweepable()
    rig, points = design.rig(), sum(len(design.points(curve)) for curve in design.curves())
    bits = min(int(SWEEP_SECONDS * peer.theirs / points / rig.clocks_per_bit), rig.max_bits)
    command = [sys.executable, "-m", "bitneuron", "sweep", name, "--bits", str(bits)]
    command += [word for setting in settings for word in ("--set", setting)]
    with _empty_cache() as cache:
        # An exit status of 1 is a verdict. The launcher's own time is counted against us.
        ours, _ = cpu_timed(partial(cost, command, cache=cache, status=1))
    theirs = build_seconds + points * rig.clocks(bits) / peer.theirs
    return theirs, theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--no-sweeps", action="store_true", help="leave out the last columns")
    parser.add_argument("--seconds", type=float, default=SECONDS_A_RUN, help="of Verilator, a run")
    args = parser.parse_args()
    patterns = args.patterns or ["*"]
    names = [name for each in patterns for name in fnmatch.filter(CASES, each) or [each]]
    line = "{:<30}{:>12}{:>12}{:>10}{:>10}{:>14}{:>14}".format
    print(f"Million clocks a second of CPU time, and the ratio to Verilator {version()}")
    print(
        line("case", "Verilator", f"{WIDE:,} runs", "ratio", "one run", "whole sweep", "of seconds")
    )
    ratios = {}
    for name in names:
        sweeps = not args.no_sweeps and name in GROUPS["blocks"] | GROUPS["circuits"]
        building, peer = built(CASES[name]() if name in CASES else _design(name), afresh=sweeps)
        found, seconds, whole = rates(peer, args.seconds), None, None
        if sweeps:
            seconds, whole = whole_sweep(str(EXAMPLES.get(name, name)), found, building)
        ratios[name] = found.wide / found.theirs, found.one / found.theirs, whole
        figures = found.theirs / 1e6, found.wide / 1e6, *ratios[name], seconds
        print(line(name, *map(significant, figures)), flush=True)
    for title, group in GROUPS.items():
        rows = [ratios[name] for name in group if name in ratios]
        for summary in (min, geometric_mean, max) if len(rows) > 1 else ():
            known = ([x for x in column if x] for column in zip(*rows, strict=True))
            figures = (summary(column) if column else None for column in known)
            print(line(f"{title}, {summary.__name__}", "", "", *map(significant, figures), ""))


if __name__ == "__main__":
    main()
