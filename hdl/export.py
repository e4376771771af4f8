"""Gateware as RTLIL for synthesis, and as Verilog for other people's tools."""

import re
from collections.abc import Collection

from amaranth.back import rtlil
from amaranth.lib import wiring

from bitneuron.hdl.image import SPRAM_STYLE
from bitneuron.hdl.source import one_design
from bitneuron.support.collector import without_collection
from bitneuron.support.tools import run_yosys

# `proc` turns every process into multiplexers. Yosys would otherwise write `always @*` blocks
# that start on a register's initial value, which is no event to a SystemVerilog simulator.
# Internal names are replaced, since Icarus takes a function named `$...` for a system function.
_WRITE_VERILOG = "read_rtlil in.il; proc -norom; memory_collect; write_verilog out.v"
_NEXT_MODULE = "\nmodule "
_MEMORY = re.compile(r"\n((?:  attribute .*\n)+)  memory .* (\S+)\n")
_SPRAM_IN_VERILOG = re.compile(
    rf'\(\* ram_style = "{SPRAM_STYLE}" \*\)\s+reg \S+ (?P<name>\w+) \[(?P<last>\d+):0\];\n'
)
# To a simulator even zero times an unknown word is unknown, so there SPRAM starts at zero.
_SPRAM_IN_SIMULATION = r"""\g<0>`ifndef SYNTHESIS
  integer \g<name>_word;
  initial for (\g<name>_word = 0; \g<name>_word <= \g<last>; \g<name>_word = \g<name>_word + 1)
    \g<name>[\g<name>_word] = 0;
`endif
"""
_WAIVERS = {
    "WIDTH": "Operands are extended by the language's own rules.",
    "LITENDIAN": "A wire of no bits is declared as [-1:0].",
    "CASEOVERLAP": "A multiplexer with one-hot selects is a casez.",
    "UNSIGNED": "A comparison with a constant may be left for synthesis to fold.",
    "CMPCONST": "The same.",
    "UNOPTFLAT": "One bit of a vector may depend on another.",
    "TIMESCALEMOD": "There are no delays, so any timescale will do.",
}
_BRACKETS = str.maketrans("[]", "()")


def module_name(design: str) -> str:
    """A Verilog identifier, never a keyword, for a design with any name."""
    # Letters of other alphabets are spelt as numbers, so that different names stay different.
    spelt = design.encode("ascii", "backslashreplace").decode()
    return "bitneuron_" + re.sub(r"[^A-Za-z0-9]+", "_", spelt)[:64]


def to_verilog(component: wiring.Component, design: str) -> str:
    """One self-contained file, with `component` as its top module and no source paths."""
    inputs = {"in.il": to_rtlil(component, module_name(design))}
    verilog = run_yosys(_WRITE_VERILOG, inputs).output("out.v").decode()
    return _waived(_SPRAM_IN_VERILOG.sub(_SPRAM_IN_SIMULATION, verilog))


def _waived(verilog: str) -> str:
    """Yosys's Verilog, with Verilator's warnings about its style turned off for it alone."""
    waivers = [f"/* verilator lint_off {code} */ // {why}" for code, why in _WAIVERS.items()]
    lines = ["/* verilator lint_save */", *waivers, "", verilog, "/* verilator lint_restore */\n"]
    return "\n".join(lines)


@without_collection()
@one_design()
def to_rtlil(component: wiring.Component, top: str) -> str:
    """A component in Yosys's own format, as the module `top`, ready for synthesis."""
    return for_synthesis(rtlil.convert(component, name=top, emit_src=False))


def for_synthesis(text: str) -> str:
    """The RTLIL that Amaranth wrote, with the changes that Yosys needs.

    Amaranth names the wire of an array's element `counts[1]`. Yosys 0.72 gives that name to a bit
    of `counts` too, and then stops. So the wire becomes `counts(1)`.

    Amaranth puts a signal's `keep` attribute on its wire. Yosys merges equal flip-flops unless
    the attribute is on their cells, and the equal top bits of one cell even then. So such a
    register becomes a kept cell for each bit. Its wire loses the attribute, with which Yosys can
    give it two drivers if it starts at 1.

    Amaranth gives every memory initial contents, which SPRAM cannot have. So those are dropped.

    Amaranth has a read give the old word during a write to it, for which an iCE40 needs a LUT on
    each bit. Yosys heeds a memory's `no_rw_check` attribute only in Verilog, so that is done here.
    """
    # RTLIL has one statement on each line, and an object's attributes stand just before it.
    modules = ([*map(_without_brackets, part.split("\n"))] for part in text.split(_NEXT_MODULE))
    texts = ("\n".join(_with_kept_cells(lines)) for lines in modules)
    return _NEXT_MODULE.join(map(_with_memories_as_marked, texts))


def _with_memories_as_marked(module: str) -> str:
    """A module's text, less the contents of SPRAM and the collision rule of unchecked memories."""
    for attributes, memory in _MEMORY.findall(module):
        owner = r"\S+\s+" + re.escape(f'parameter \\MEMID "\\{memory}"')
        if f'\\ram_style "{SPRAM_STYLE}"' in attributes:
            module = re.sub(rf"cell \$meminit_v2 {owner}(?s:.*?)\n *end\n", "\n", module)
        if "\\no_rw_check 1" in attributes:
            mask = rf"(cell \$memrd_v2 {owner}(?s:.*?)\\COLLISION_X_MASK \d+')(0*)"
            module = re.sub(mask, lambda found: found[1] + "1" * len(found[2]), module)
    return module


def _with_kept_cells(module: list[str]) -> list[str]:
    """A module's lines, with the `keep` of each register moved from its wire to new cells."""
    lines: list[str] = []
    marks: dict[str, int] = {}  # For each kept wire, the line of its attribute.
    mark = cell_start = None
    for line in module:
        lines.append(line)
        match line.split():
            case ["attribute", "\\keep", value]:
                mark = len(lines) - 1 if value != "0" else None
                continue
            case ["attribute", *_]:
                continue
            case ["wire", *_, wire] if mark is not None:
                marks[wire] = mark
            case ["cell", "$dff" | "$adff", _]:
                cell_start = len(lines) - 1
            case ["connect", "\\Q", wire] if wire in marks and cell_start is not None:
                lines[marks[wire]] = ""
            case ["end"] if cell_start is not None:
                lines[cell_start:] = _kept_bits(lines[cell_start:], marks)
                cell_start = None
        mark = None
    return lines


def _kept_bits(cell: list[str], kept_wires: Collection[str]) -> list[str]:
    """A flip-flop's lines, or if its output is kept, those of a kept cell for each of its bits."""
    _, kind, name = cell[0].split()
    statements = [line.split(maxsplit=2) for line in cell[1:-1]]
    given = {key: value for _, key, value in statements}
    if given["\\Q"] not in kept_wires:
        return cell
    width, data = int(given["\\WIDTH"]), f"{name}$d"
    lines = [f"  wire width {width} {data}", f"  connect {data} {given['\\D']}"]
    for bit in range(width):
        own = {"\\WIDTH": "1", "\\D": f"{data} [{bit}]", "\\Q": f"{given['\\Q']} [{bit}]"}
        if reset_value := given.get("\\ARST_VALUE"):
            own["\\ARST_VALUE"] = f"1'{reset_value[-1 - bit]}"
        lines += ["  attribute \\keep 1", f"  cell {kind} {name}${bit}"]
        lines += [f"    {word} {key} {own.get(key, value)}" for word, key, value in statements]
        lines.append("  end")
    return lines


def _without_brackets(line: str) -> str:
    """An identifier is a word that starts with a backslash. Quoted text is left alone."""
    if "[" not in line or '"' in line:
        return line
    words = line.split(" ")
    return " ".join(word.translate(_BRACKETS) if word[:1] == "\\" else word for word in words)
