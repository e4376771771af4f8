"""The size of a component on an iCE40, from Yosys."""

import json
from dataclasses import dataclass

from amaranth.back import rtlil
from amaranth.lib import wiring

from bitneuron.designs.verilog.front_end import run_yosys
from bitneuron.hdl.source import one_design
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.tools import BEFORE_SYNTHESIS

_SCRIPT = (
    f"read_rtlil design.il; {BEFORE_SYNTHESIS}; synth_ice40 -top top; tee -o out.json stat -json"
)


@dataclass(frozen=True)
class Area:
    """Cells after synthesis: 4-input LUTs, flip-flops, and the carry cells that sit beside LUTs."""

    luts: int
    ffs: int
    carries: int


def area(component: wiring.Component, progress: Progress = quiet) -> Area:
    """What `synth_ice40` makes of `component` alone, with its synchronous reset."""
    with one_design():
        design = rtlil.convert(component, name="top", emit_src=False)
    statistics = run_yosys(_SCRIPT, {"design.il": design}, {}, progress)
    cells = json.loads(statistics)["design"]["num_cells_by_type"]

    def count(prefix: str) -> int:
        return sum(number for cell, number in cells.items() if cell.startswith(prefix))

    return Area(count("SB_LUT4"), count("SB_DFF"), count("SB_CARRY"))
