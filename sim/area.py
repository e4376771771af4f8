"""The size of a component on an iCE40, from Yosys."""

import json
from collections import Counter
from dataclasses import dataclass

from amaranth.lib import wiring

from bitneuron.boards.families import Ice40
from bitneuron.hdl.export import to_rtlil
from bitneuron.support.cache import cached
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.tools import run_yosys, yosys_version

_SCRIPT = "read_rtlil design.il; synth_ice40 -top top; tee -o out.json stat -json"


@dataclass(frozen=True)
class Area:
    """Cells after synthesis: 4-input LUTs, flip-flops, and the carry cells that sit beside LUTs."""

    luts: int
    ffs: int
    carries: int


def area(component: wiring.Component, progress: Progress = quiet) -> Area:
    """What `synth_ice40` makes of `component` alone, with its synchronous reset."""
    design = to_rtlil(component, "top")

    def synthesise() -> bytes:
        progress("synthesising", 0)
        return run_yosys(_SCRIPT, {"design.il": design}).output("out.json")

    statistics = cached("area", [yosys_version(), _SCRIPT, design], synthesise)
    types = Counter[str](json.loads(statistics)["design"]["num_cells_by_type"])
    cells = Ice40().count(types.elements())
    return Area(cells.luts, cells.ffs, types[Ice40.carry_cell])
