"""The neuron on the fast runner and on Verilator, in one run, with every shared count compared."""

import json
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.timing import BITNEURON, cost, timed
from benchmarks.verilator import VerilatorRunner
from bitneuron.hdl.rigs.neuron import NeuronRig
from bitneuron.sim.fast import FastRunner, target
from bitneuron.sim.fast.machine import cores
from bitneuron.sim.runners.runner import Runner, Table
from bitneuron.support.text import TextTable

BITS = 1_000_000
WIDE = 4096
SAMPLED = 16


def _settings(rows: int) -> Table:
    rng = np.random.default_rng(0)
    return {
        "seed": rng.integers(0, 2**32, rows),
        "bits": np.full(rows, BITS),
        "value": rng.integers(0, 128, rows),
        "preload": rng.integers(3, 8, rows),
        "uniform": rng.integers(0, 6, rows) == 0,
    }


def _rate(runner: Runner, settings: Table, expected: np.ndarray | None) -> tuple[float, np.ndarray]:
    """Simulated clocks a second, and the counts, which must begin as `expected`."""
    runner.run({name: column[:1] for name, column in settings.items()} | {"bits": 1})
    seconds, results = timed(lambda: runner.run(settings), runs=3)
    counts = results["count"]
    if expected is not None:
        np.testing.assert_array_equal(counts[: len(expected)], expected[: len(counts)])
    return len(counts) * runner.rig.clocks(BITS) / seconds, counts


def _whole_command(peer: VerilatorRunner) -> list[str]:
    command = [BITNEURON, "sweep", "neuron", "--bits", str(BITS)]
    with tempfile.TemporaryDirectory() as cache:
        sweep = json.loads(cost([*command, "--json"], cache=Path(cache)).output)
        ours = cost(command, cache=Path(cache), runs=5)
    points = [point for curve in sweep["curves"] for point in curve["points"]]
    settings = {name: [point["settings"][name] for point in points] for name in peer.settings}
    peer.processes = cores()
    seconds, results = timed(lambda: peer.run(settings))
    np.testing.assert_array_equal(results["count"], [point["count"] for point in points])
    return [
        f"the whole command, {len(points)} runs, {cores()} cores",
        f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB",
        f"{seconds:.1f} s",
        f"{seconds / ours.seconds:,.0f}x",
    ]


def main() -> None:
    rig, wide = NeuronRig(), _settings(WIDE)

    def first(rows: int) -> Table:
        return {name: column[:rows] for name, column in wide.items()}

    with VerilatorRunner(rig) as peer:
        theirs, expected = _rate(peer, first(SAMPLED), None)

        def row(name: str, ours: float) -> list[str]:
            rates = (f"{rate / 1e6:,.1f} M clocks/s" for rate in (ours, theirs))
            return [name, *rates, f"{ours / theirs:,.1f}x"]

        rates = {}
        for name in target.available():
            with patch.dict(os.environ, BITNEURON_VECTOR=name):
                rates[name] = _rate(FastRunner(rig, threads=1), wide, expected)[0]
        rows = [row(f"{WIDE:,} runs, one core, {name}", rate) for name, rate in rates.items()]
        rows.append(row("one run, one core", _rate(FastRunner(rig), first(1), expected)[0]))
        rows.append(_whole_command(peer))
    headers = [f"neuron, {BITS:,} bits a run", "bitneuron", "Verilator", "ratio"]
    print(TextTable("Beside Verilator", headers, rows))
    together = _rate(FastRunner(rig), wide, expected)[0] / rates[target.chosen().name]
    print(f"{cores()} cores give {together:.2f} times one, on {WIDE:,} runs")


if __name__ == "__main__":
    main()
