"""Exporting a design as Verilog."""

from typing import Any

from bitneuron.api.designs import load_design
from bitneuron.hdl.verilog.export import module_name, to_verilog
from bitneuron.sim.designs.design import Design
from bitneuron.support.files import PathLike, require_writable, write_atomic


def export_verilog(design: Design | PathLike, path: PathLike, /, **parameters: Any) -> str:
    """Write a design's rig as one Verilog file, and return the name of its top module."""
    found = load_design(design, **parameters)
    require_writable(path, inputs=getattr(found, "files", ()))
    write_atomic(path, to_verilog(found.rig(), found.title))
    return module_name(found.title)
