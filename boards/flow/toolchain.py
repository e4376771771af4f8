"""One pass through Yosys, nextpnr and the packer, as Amaranth plans it and pip installs them."""

import json
import re
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from amaranth import Elaboratable

from bitneuron.boards.board import Board, Size
from bitneuron.boards.family import Family
from bitneuron.boards.gateware.chip import Gateware
from bitneuron.boards.gateware.top import Top
from bitneuron.boards.netlist import Cells, MappedCell
from bitneuron.boards.static_timing import TimingGraph
from bitneuron.hdl.export import for_synthesis
from bitneuron.hdl.image import SPRAM_STYLE
from bitneuron.hdl.source import one_design
from bitneuron.support import cache
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import write_atomic
from bitneuron.support.progress import Progress
from bitneuron.support.tools import installed, run_tool, yosys_version

TOP = "top"
_PLAN, _RTLIL, _LOG, _DELAYS = f"build_{TOP}.json", f"{TOP}.il", f"{TOP}.tim", f"{TOP}.sdf"
_NO_ROOM = "(?i)unable to|failed to (expand|place|route|find)|routing design failed|did not finish"
"""What nextpnr says of a design that is too large or too congested."""
_SPRAM_AS_BLOCK_RAM = f'setattr -set ram_style "block" a:ram_style={SPRAM_STYLE}'
_SMALL_LUTS = 2000
_PLACEMENTS = 4
"""Fmax varies by a tenth with placement, so a small design that just misses is placed again."""
_NEAR = 0.88
"""A design is near to its clock, or to filling the chip, beyond this share of it."""

type Files = dict[str, str | bytes]
type CellTypes = dict[str, list[str]]
"""The type of every cell in each module of a netlist."""


@dataclass(frozen=True)
class RoutingReport:
    """What came of place and route. `usage` has what is used and what there is of each resource.

    `fmax_mhz` has every path timed, and the family's margin. It is None if the design could not be
    placed and routed. `meets_hold` is false if a signal reaches a register too early, which no
    slower clock mends.
    """

    luts: int
    ffs: int
    usage: dict[str, tuple[int, int]]
    fmax_mhz: float | None
    meets_hold: bool = True
    ram_bits: int = 0
    spram_blocks: int = 0
    dsp_blocks: int = 0

    @property
    def small(self) -> bool:
        """Whether the design routes so quickly that another try is worth its time."""
        return self.luts <= _SMALL_LUTS


def require_tools(board: Board) -> None:
    """Refuse a board whose tools are not installed."""
    tools = [tool for tool in board.platform().required_tools if tool != board.programmer[0]]
    if missing := [tool for tool in tools if not installed(tool)]:
        raise BitneuronError(
            f"building for {board.name} needs {' and '.join(missing)}: "
            f"run pip install {board.family.package}"
        )


def versions(board: Board) -> str:
    """The versions of the board's tools, for the key of a cache."""
    return f"{yosys_version()} {cache.versions(board.family.package)}"


def _commands(folder: Path) -> list[list[str]]:
    return json.loads((folder / _PLAN).read_text())["commands"]


def plan(
    board: Board,
    top: Elaboratable,
    clock_mhz: int,
    *,
    first: str = "",
    dsp: bool | None = None,
    spram: bool = True,
) -> Files:
    """The files that build `top`. Yosys runs the commands `first` before it synthesises.

    `dsp` says whether multipliers go in DSP blocks, if the chip has any. None leaves it to Yosys.
    Without `spram`, or on a chip that has none, the memories meant for it go in block RAM.
    """
    family, capacity = board.family, board.capacity or Size(0, 0)
    options, before, after = family.synthesis_options, [first], [family.after_synthesis]
    if not (spram and capacity.spram_blocks):
        before.append(_SPRAM_AS_BLOCK_RAM)
    if family.dsp and dsp and capacity.dsp_blocks:
        options += f" {family.dsp.infer}"
        after.insert(0, family.dsp.check)
    elif family.dsp and dsp is False:
        options += f" {family.dsp.forbid}"
    # Without --freq, a clock that nextpnr cannot derive is checked at 12 MHz.
    target = f"--freq {clock_mhz * family.timing_margin:g}"
    with one_design():
        planned = board.platform().prepare(
            top,
            TOP,
            emit_src=False,
            script_after_read="\n".join(before),
            synth_opts=options,
            script_after_synth="\n".join(after),
            nextpnr_opts=f"{target} --timing-allow-fail --sdf {_DELAYS}",
        )
    return {**planned.files, _RTLIL: for_synthesis(planned.files[_RTLIL])}


def synthesise(files: Files, folder: Path, progress: Progress) -> CellTypes:
    """Write a plan's files in `folder`, and run Yosys."""
    progress("synthesising", 0)
    for name, contents in files.items():
        write_atomic(folder / name, contents)
    if failure := run_tool(_commands(folder)[0], folder):
        raise BitneuronError(failure)
    modules = _synthesised(folder).items()
    return {name: [cell["type"] for cell in cells.values()] for name, cells in modules}


def _synthesised(folder: Path) -> dict[str, dict[str, Any]]:
    """The cells of each of the design's modules, by name, from Yosys's JSON."""
    nextpnr = _commands(folder)[1]
    netlist = json.loads((folder / nextpnr[nextpnr.index("--json") + 1]).read_bytes())
    modules = netlist["modules"].items()
    return {name: module["cells"] for name, module in modules if name.partition(".")[0] == TOP}


def _hard_blocks(family: Family, folder: Path) -> dict[str, MappedCell]:
    """The SPRAMs and DSPs, by their dotted names from the top."""
    types = family.spram_cell, family.dsp and family.dsp.cell
    return {
        f"{module}.{name}".removeprefix(f"{TOP}."): MappedCell.from_json(cell)
        for module, cells in _synthesised(folder).items()
        for name, cell in cells.items()
        if cell["type"] in types
    }


def place_and_route(
    board: Board, modules: CellTypes, folder: Path, progress: Progress, *options: str
) -> RoutingReport:
    """Run nextpnr, with more `options`, on what `synthesise` left in `folder`."""
    progress("routing", 0.5)
    family, cells = board.family, list(chain(*modules.values()))
    write_atomic(folder / _LOG, "")
    command = [*_commands(folder)[1], *options, *family.nextpnr_options(len(cells))]
    # nextpnr never gives up on a design that it cannot route.
    failure = run_tool(command, folder, seconds=300 + 0.06 * len(cells))
    report = _read_log(folder / _LOG, family, family.count(cells), failure)
    if report.fmax_mhz is None:
        return report
    return replace(report, fmax_mhz=_safe_fmax(family, folder, report))


def _safe_fmax(family: Family, folder: Path, report: RoutingReport) -> float:
    """The Fmax that nextpnr reported, lowered for the paths that it left out and by the margin."""
    graph = TimingGraph((folder / _DELAYS).read_text(errors="replace"))
    if report.spram_blocks or report.dsp_blocks:
        graph.correct(family.corrected_delays(_hard_blocks(family, folder)))
    graph.apply(family.delay_bounds)
    assert report.fmax_mhz is not None
    picoseconds = max(graph.longest_path(family.pad_cells), 1e6 / report.fmax_mhz)
    return round(1e6 / (picoseconds * family.timing_margin), 2)


def route_chip(board: Board, gateware: Gateware, folder: Path, progress: Progress) -> RoutingReport:
    """Synthesise, place and route a whole chip in `folder`. This makes no bitstream."""
    clock_mhz = gateware.identity.clock_mhz
    dsp = True if gateware.rigs[0].uses_dsp else None
    modules = synthesise(plan(board, Top(board, gateware), clock_mhz, dsp=dsp), folder, progress)
    for placement in range(1, _PLACEMENTS + 1):
        report = place_and_route(board, modules, folder, progress, "--seed", str(placement))
        used, total = report.usage[board.family.logic_resource]
        if report.fmax_mhz is None:
            unlucky = used < _NEAR * total
        else:
            unlucky = _NEAR * clock_mhz < report.fmax_mhz < clock_mhz
        if report.meets_hold and not (unlucky and report.small):
            break
    return report


def _read_log(path: Path, family: Family, cells: Cells, failure: str | None) -> RoutingReport:
    """The log is read, and not nextpnr's JSON report, which a design that fails does not get."""
    log = path.read_text(errors="replace")
    rows = re.findall(r"^Info:\s+(\w+):\s+(\d+)/\s*(\d+)\s+\d+%", log, re.MULTILINE)
    usage = {name: (int(used), int(total)) for name, used, total in rows}
    # Each clock's last figure is the one after routing.
    clocks = dict(re.findall(r"Max frequency for clock +'(.*)': ([\d.]+) MHz", log))
    if family.logic_resource not in usage or not (failure or clocks):
        raise BitneuronError(failure or f"nextpnr left no report in {path}")
    luts = sum(map(int, re.findall(family.luts_in_log, log)))
    if failure:
        overfull = any(used > total for used, total in usage.values())
        if not overfull and not re.search(_NO_ROOM, failure):
            raise BitneuronError(failure)
        return RoutingReport(luts, cells.ffs, usage, None)
    meets_hold = "Hold/min time violation" not in log.rpartition("Routing complete")[2]
    fmax_mhz = min(map(float, clocks.values()))
    blocks = cells.ram_bits, cells.spram_blocks, cells.dsp_blocks
    return RoutingReport(luts, cells.ffs, usage, fmax_mhz, meets_hold, *blocks)


def pack(board: Board, folder: Path) -> bytes:
    """The bitstream of what `route_chip` left in `folder`."""
    packed = folder / f"{TOP}{board.family.suffix}"
    try:
        if failure := run_tool(_commands(folder)[-1], folder):
            raise BitneuronError(failure)
        return packed.read_bytes()
    finally:
        packed.unlink(missing_ok=True)
