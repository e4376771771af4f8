"""One pass through Yosys, nextpnr and the packer, as Amaranth plans it and pip installs them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from bitneuron.boards.board import Board, Family
from bitneuron.boards.gateware.chip import Gateware
from bitneuron.boards.gateware.top import Top
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import write_atomic
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.tools import SYNTHESISING, installed, run_tool

TOP = "top"
_PLAN = f"build_{TOP}.json"
_LARGE_CELLS = 8000
_NO_ROOM = "(?i)unable to|failed to (expand|place|route|find)|routing design failed|did not finish"
_PLACEMENTS, _NEAR, _QUICK_LUTS = 4, 0.88, 2000
"""Fmax varies by a tenth between placements, so a small design that just misses gets more."""


@dataclass(frozen=True)
class Outcome:
    """What nextpnr reported. `usage` has what is used and what there is of each resource.

    `fmax_mhz` is the post-route figure, or None if the design could not be placed and routed.
    `holds` is false if a signal reaches a register too early, which no slower clock mends.
    """

    luts: int
    ffs: int
    usage: dict[str, tuple[int, int]]
    fmax_mhz: float | None
    holds: bool = True


def require_tools(board: Board) -> None:
    """Refuse a board whose tools are not installed."""
    tools = [tool for tool in board.platform().required_tools if tool != board.programmer[0]]
    if missing := [tool for tool in tools if not installed(tool)]:
        raise BitneuronError(
            f"building for {board.name} needs {' and '.join(missing)}: "
            f"run pip install {board.family.package}"
        )


def _commands(folder: Path) -> list[list[str]]:
    return json.loads((folder / _PLAN).read_text())["commands"]


def route(board: Board, gateware: Gateware, folder: Path, progress: Progress = quiet) -> Outcome:
    """Synthesise, place and route in `folder`. This makes no bitstream."""
    family, clock_mhz = board.family, gateware.identity.clock_mhz
    progress(SYNTHESISING, 0)
    # Without --freq, a clock that nextpnr cannot derive is checked at 12 MHz.
    timing = f"--freq {clock_mhz} --timing-allow-fail"
    plan = board.platform().prepare(
        Top(board, gateware), TOP, emit_src=False, nextpnr_opts=timing, **family.options
    )
    for name, contents in {**plan.files, f"{TOP}.tim": ""}.items():
        write_atomic(folder / name, contents)
    synthesize, place_and_route, _ = _commands(folder)
    if failure := run_tool(synthesize, folder):
        raise BitneuronError(failure)
    netlist = folder / place_and_route[place_and_route.index("--json") + 1]
    cells = json.loads(netlist.read_bytes())["modules"][TOP]["cells"].values()
    ffs = sum("FF" in cell["type"] for cell in cells)
    if len(cells) > _LARGE_CELLS:
        place_and_route += family.large_design
    # nextpnr never gives up on a design that it cannot route.
    patience = 300 + 0.06 * len(cells)
    for placement in range(1, _PLACEMENTS + 1):
        progress("routing", 0.5)
        failure = run_tool([*place_and_route, "--seed", str(placement)], folder, patience)
        outcome = _read_log(folder / f"{TOP}.tim", family, ffs, failure)
        near_miss = _NEAR * clock_mhz < (outcome.fmax_mhz or 0) < clock_mhz
        if outcome.holds and (not near_miss or outcome.luts > _QUICK_LUTS):
            break
    return outcome


def _read_log(path: Path, family: Family, ffs: int, failure: str | None) -> Outcome:
    log = path.read_text(errors="replace")
    rows = re.findall(r"^Info:\s+(\w+):\s+(\d+)/\s*(\d+)\s+\d+%", log, re.MULTILINE)
    usage = {name: (int(used), int(total)) for name, used, total in rows}
    # Each clock's last figure is the one after routing.
    clocks = dict(re.findall(r"Max frequency for clock +'(.*)': ([\d.]+) MHz", log))
    if family.logic not in usage or not (failure or clocks):
        raise BitneuronError(failure or f"nextpnr left no report in {path}")
    luts = sum(map(int, re.findall(family.luts, log)))
    if failure:
        overfull = any(used > total for used, total in usage.values())
        if not overfull and not re.search(_NO_ROOM, failure):
            raise BitneuronError(failure)
        return Outcome(luts, ffs, usage, None)
    holds = "Hold/min time violation" not in log.rpartition("Routing complete")[2]
    return Outcome(luts, ffs, usage, min(map(float, clocks.values())), holds)


def pack(board: Board, folder: Path) -> bytes:
    """The bitstream of what `route` left in `folder`."""
    packed = folder / f"{TOP}{board.family.suffix}"
    try:
        if failure := run_tool(_commands(folder)[-1], folder):
            raise BitneuronError(failure)
        return packed.read_bytes()
    finally:
        packed.unlink(missing_ok=True)
