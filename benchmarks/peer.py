"""The fast runner beside Verilator, a core each, with counts compared.

`python -m benchmarks.peer [CASE ...]` runs the cases whose names fit the patterns, or any design.
"""

import argparse
import fnmatch
import re
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from statistics import geometric_mean

import numpy as np

from benchmarks import ordinary
from benchmarks.circuits import EXAMPLES
from benchmarks.timing import cpu_timed
from benchmarks.verilator import VerilatorRunner, version
from bitneuron.api.designs import BUILT_IN, load_design
from bitneuron.api.networks import compile_network
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.fast import FastRunner, kernel
from bitneuron.sim.runners.runner import Runner, Table
from bitneuron.support.text import significant
from tests.networks import trained

WIDE = 1024
SECONDS_A_RUN = 0.05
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


STOCHASTIC: dict[str, Callable[[], Rig]] = {
    **{case: partial(_design, case) for case in sorted([*BUILT_IN, *LARGE])},
    **{name: partial(_design, path) for name, path in EXAMPLES.items()},
    "digits 64-32-10": partial(_network, (32,), 300, "rate"),
    "folded 64-256-128-10": partial(_network, (256, 128), 10, "folded"),
}
CASES = STOCHASTIC | {"fifo": ordinary.FifoRig, "crc": ordinary.CrcRig, "cpu": ordinary.CpuRig}


def _settings(runner: Runner) -> Table:
    """Every setting at random, and different in each row."""
    rng = np.random.default_rng(0)
    return {
        name: port.from_bits(rng.integers(0, 2, (port.width, WIDE), np.uint8))
        for name, port in runner.settings.items()
    }


def rates(rig: Rig) -> list[float]:
    """Clocks a second: of Verilator, and of the fast runner on `WIDE` runs and on one."""
    with VerilatorRunner(rig) as peer:
        settings = _settings(peer)

        def run(runner: Runner, rows: int, bits: int, runs: int = 3) -> tuple[float, Table]:
            """The seconds for each row, and the results."""
            table = {name: column[:rows] for name, column in settings.items()} | {"bits": bits}
            seconds, results = cpu_timed(lambda: runner.run(table), runs)
            return seconds / rows, results

        bits = 1
        while (seconds := run(peer, 1, bits, 1)[0]) < SECONDS_A_RUN and bits < rig.max_bits:
            bits = min(4 * bits, rig.max_bits)
        sampled = min(WIDE, max(3, round(3 * SECONDS_A_RUN / seconds)))

        def loaded(rows: int) -> tuple[float, Table]:
            """On a new load of the code, as each of Verilator's runs is. Its place can matter."""
            with FastRunner(rig, threads=1) as runner:
                return run(runner, rows, bits)

        timings = [run(peer, sampled, bits)]
        timings += [min(map(loaded, [rows] * 3), key=itemgetter(0)) for rows in (WIDE, 1)]
    for _, results in timings[1:]:
        for name, column in results.items():
            np.testing.assert_array_equal(
                column[:sampled], timings[0][1][name][: len(column)], name
            )
    return [rig.clocks(bits) / seconds for seconds, _ in timings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    patterns = parser.parse_args().patterns or ["*"]
    names = [name for each in patterns for name in fnmatch.filter(CASES, each) or [each]]
    # Both sides run their finished code, which ours otherwise makes only once it is worth it.
    kernel.CLOCKS_WORTH_COMPILING = kernel.CLOCKS_WORTH_TUNING = 0
    line = "{:<30}{:>12}{:>12}{:>10}{:>10}".format
    print(f"Million clocks a second of CPU time, and the ratio to Verilator {version()}")
    print(line("case", "Verilator", f"{WIDE:,} runs", "ratio", "one run"))
    ratios = []
    for name in names:
        theirs, wide, one = rates(CASES[name]() if name in CASES else _design(name))
        figures = theirs / 1e6, wide / 1e6, wide / theirs, one / theirs
        print(line(name, *map(significant, figures)), flush=True)
        ratios += [figures[2:]] * (name in STOCHASTIC)
    for summary in (min, geometric_mean, max) if len(ratios) > 1 else ():
        figures = map(summary, zip(*ratios, strict=True))
        print(line(f"stochastic, {summary.__name__}", "", "", *map(significant, figures)))


if __name__ == "__main__":
    main()
