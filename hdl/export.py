"""Verilog export, in a form that Yosys 0.71's plain `synth_ice40` gets right."""

import re
from functools import reduce
from operator import and_, or_

from amaranth.back import verilog
from amaranth.lib import wiring

from bitneuron.hdl.source import one_design
from bitneuron.support.collector import without_collection

_ESCAPED_NAME = re.compile(r'"(?:\\.|[^"\\])*"|(\\\S+)')
_TRIGGER = re.compile(r"^  reg (?=\\\$auto\$verilog_backend\S+ += 0;)", re.MULTILINE)
"""Yosys starts each `always @*` by a `reg`'s initial value, which is no event in SystemVerilog."""
_MEMORY = re.compile(
    r"^(?P<attributes>(?:  \(\*.*\n)*)"
    r"  reg \[(?P<top>\d+):0\] (?P<name>\S+ ?) \[\d+:0\];\n"
    r"  initial begin\n(?P<rows>(?:    .*\n)+)  end\n",
    re.MULTILINE,
)
_BLOCK_WIDTH, _BLOCK_DEPTH = 16, 256
_MOST_IN_LOGIC = {"ROM": 1024, "RAM": 64}
"""The bits up to which Yosys makes a memory of LUTs and flip-flops, not of an iCE40's blocks."""


def module_name(design: str) -> str:
    """A Verilog identifier, never a keyword, for a design with any name."""
    return "bitneuron_" + re.sub(r"[^A-Za-z0-9]+", "_", design)[:64]


@without_collection()
@one_design()
def to_verilog(component: wiring.Component, design: str) -> str:
    """One self-contained file, with `component` as its top module and no source paths."""
    text = verilog.convert(component, name=module_name(design), emit_src=False)
    text = _TRIGGER.sub("  wire ", text)
    modules = _ESCAPED_NAME.sub(_without_brackets, text).split("\nendmodule")
    return "\nendmodule".join(_MEMORY.sub(_filling_blocks, module) for module in modules)


def _without_brackets(found: re.Match[str]) -> str:
    """Amaranth calls an array's element `counts[1]`, which Yosys confuses with that bit of it."""
    return found[1].replace("[", "(").replace("]", ")") if found[1] else found[0]


def _filling_blocks(memory: re.Match[str]) -> str:
    """A memory's declaration and contents, padded to whole blocks of an iCE40's RAM.

    Yosys leaves the rest of a block undefined, and lets those bits spoil the others. It drops a
    ROM's constant columns first, so they do not count, and the new columns must not be constant.
    """
    name, width, attributes = memory["name"], int(memory["top"]) + 1, memory["attributes"]
    numbers = re.findall(r"= \d+'([hd])(\w+);", memory["rows"])
    rows = [int(digits, 16 if base == "h" else 10) for base, digits in numbers]
    indexed = rf"(?<!\S){re.escape(name)}\["
    kind = "RAM" if re.search(rf"{indexed}.* <= ", memory.string) else "ROM"
    # An address that is called `_7_` is a read port's own register.
    unclocked = re.search(rf"assign .*{indexed}(?!_\d+_\])", memory.string)
    ones = reduce(and_, rows)
    columns = width if kind == "RAM" else (reduce(or_, rows) ^ ones).bit_count()
    small = columns * len(rows) <= _MOST_IN_LOGIC[kind] and '"block"' not in attributes
    if small or unclocked or '"logic"' in attributes or not columns or not any(rows):
        return memory[0]

    wide, deep = _whole_blocks(columns, len(rows))
    rows += [ones] * (deep - len(rows))
    rows[0] |= (1 << wide - columns) - 1 << width
    width += wide - columns
    contents = "".join(f"    {name}[{k}] = {width}'h{row:x};\n" for k, row in enumerate(rows))
    declaration = f"{attributes}  reg [{width - 1}:0] {name} [{deep - 1}:0];\n"
    return f"{declaration}  initial begin\n{contents}  end\n"


def _whole_blocks(width: int, depth: int) -> tuple[int, int]:
    """The width and depth of the fewest blocks, all of one shape, that hold a memory."""
    shapes = ((_BLOCK_WIDTH >> k, _BLOCK_DEPTH << k) for k in range(4))
    sizes = ((width + -width % wide, depth + -depth % deep) for wide, deep in shapes)
    return min(sizes, key=lambda size: size[0] * size[1])
