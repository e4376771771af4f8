"""Verilog export."""

import re

from amaranth.back import verilog
from amaranth.lib import wiring


def module_name(design: str) -> str:
    """A Verilog identifier, never a keyword, for a design with any name."""
    return "bitneuron_" + re.sub(r"[^A-Za-z0-9]+", "_", design)[:64]


def to_verilog(component: wiring.Component, design: str) -> str:
    """One self-contained file, with `component` as its top module and no source paths."""
    return verilog.convert(component, name=module_name(design), emit_src=False)
