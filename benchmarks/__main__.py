"""Runs benchmark suites, each of which also runs alone as `python -m benchmarks.NAME`."""

import argparse
import platform
import subprocess
import sys

from bitneuron.sim.fast import target
from bitneuron.sim.fast.machine import cores

USUAL = ("peer", "features", "networks")
SUITES = (
    *USUAL,
    "stepping",
    "designer",
    "false_alarms",
    "boards",
    "folded",
    "link",
    "verilog",
    "circuits",
    "formulas",
    "costs",
    "faults",
)

parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
parser.add_argument(
    "suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: the first three)"
)
suites = parser.parse_args().suites or USUAL
if unknown := set(suites) - set(SUITES):
    parser.error(f"unknown suite {unknown.pop()}: choose from {', '.join(SUITES)}")
print(f"{cores()} cores, {target.chosen().name}, Python {platform.python_version()}")
for suite in suites:
    print(f"\n== {suite}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{suite}"], check=True)
