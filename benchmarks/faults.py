"""How fast a campaign of faults runs, beside as many runs without faults."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import trained
from benchmarks.timing import BITNEURON, cost, timed
from bitneuron import compile_network, load_design
from bitneuron.analyses.faults import Campaign
from bitneuron.api.rows import sample_rows
from bitneuron.sim.fast import FastRunner
from bitneuron.support.text import TextTable

PAIRS = 100


def _row(name, design, data, bits, harness) -> list[str]:
    rows = sample_rows(design, data, PAIRS, 0)
    campaign = Campaign(design, rows, bits=bits, seed=0, harness=harness)
    flops = sum(map(len, campaign.targets.values()))
    table = {port: np.concatenate([column] * flops) for port, column in campaign.settings.items()}
    calm, _ = timed(partial(FastRunner(campaign.rig).run, table), runs=3)
    struck, _ = timed(campaign.one_at_a_time, runs=3)
    figures = f"{flops:,}", f"{struck:.3f}", f"{calm:.3f}", f"{calm / struck:.2f}"
    return [name + ", with the harness" * harness, *figures]


def main() -> None:
    model = trained.digits(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.write(folder)
        network = compile_network(model.pipeline, model.train, output=folder / "net").network
        command = [BITNEURON, "faults", "net", "--data", "test.csv", "--harness"]
        cold, warm = (cost(command, cache=folder / "cache", cwd=folder) for _ in range(2))
    cases = (
        ("digits, 64-32-10", network, model.test, network.bits),
        ("relu-accumulator, 100,000 bits", load_design("relu-accumulator"), None, 100_000),
    )
    rows = [_row(*case, harness) for case in cases for harness in (False, True)]
    headers = ["design", "flip-flops", "seconds", "without faults", "share of that speed"]
    print(TextTable(f"Each flip-flop at {PAIRS} pairs of moment and row", headers, rows))
    print(f"The whole command on digits: {warm.seconds:.1f} s warm, {cold.seconds:.1f} s cold")


if __name__ == "__main__":
    main()
