"""From Verilog or SystemVerilog to a flat, word-level netlist, by Yosys and its slang front end.

The source is read as a simulator reads it: `SYNTHESIS` is not defined, and `translate_off` hides
nothing. A user who defines `SYNTHESIS` gets both.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import Any

from bitneuron.designs.verilog.netlist import YosysNetlist, is_marked_keep
from bitneuron.designs.verilog.sources import Parameter, Place, SourceTree, VerilogSource
from bitneuron.designs.verilog.syntax import Syntax
from bitneuron.support.cache import cached, source_digest
from bitneuron.support.errors import BitneuronError, ParameterError
from bitneuron.support.tools import YosysRun, run_yosys, yosys_version
from bitneuron.support.user_code import UserCodeError

_READ = (
    "read_slang -j 1 --single-unit --libraries-inherit-macros --allow-use-before-declare "
    "--relax-enum-conversions --ignore-timing --ignore-assertions --timescale 1ns/1ps "
    "--unroll-limit 100000 --no-synthesis-define "
    "--no-proc --dump-ast --diag-json messages.json -f arguments.txt"
)
# A simulator takes the first item of a case that matches, even if told that only one can.
_LOWER = (
    "attrmap -remove parallel_case; proc -norom; dffunmap; "
    "techmap -autoproc -map power.v t:$pow; pmuxtree; demuxmap; bwmuxmap"
)
_POWER = """
(* techmap_celltype = "$pow" *)
module by_squaring #(parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1)
    (input [A_WIDTH-1:0] A, input [B_WIDTH-1:0] B, output [Y_WIDTH-1:0] Y);
  parameter _TECHMAP_CONSTMSK_B_ = 0, _TECHMAP_CONSTVAL_B_ = 0;
  localparam [B_WIDTH-1:0] MAY_BE_SET = ~_TECHMAP_CONSTMSK_B_ | _TECHMAP_CONSTVAL_B_;
  wire [Y_WIDTH+A_WIDTH-1:0] base = {{Y_WIDTH{A_SIGNED && A[A_WIDTH-1]}}, A};
  wire [Y_WIDTH-1:0] square [0:B_WIDTH], product [0:B_WIDTH];
  assign square[0] = base, product[0] = 1;
  genvar k;
  for (k = 0; k < B_WIDTH; k = k + 1) begin
    if (MAY_BE_SET >> k + 1) assign square[k+1] = square[k] * square[k];
    if (MAY_BE_SET[k]) assign product[k+1] = B[k] ? product[k] * square[k] : product[k];
    else assign product[k+1] = product[k];
  end
  // Under a negative exponent, only 1 and -1 give anything but 0.
  assign Y = B_SIGNED && B[B_WIDTH-1] && base != 1 && !(&base) ? 0 : product[B_WIDTH];
endmodule
"""
# Flattening by slang drops the attributes of modules and instances, and Yosys's own keeps them.
_SCOPES = (
    "--best-effort-hierarchy; attrmap -rename keep_hierarchy keep; "
    "attrmap -modattr -rename keep_hierarchy keep; flatten"
)
_SYNTAX_ERRORS = (
    *("Expected", "NotAllowedIn", "ImplicitNotAllowed"),
    *("Unterminated", "Unexpected", "Missing"),
)
_ORDINARY_NETS = "wire", "tri", "uwire"
_PRAGMAS = "syn_keep", "syn_preserve", "dont_touch"


@dataclass(frozen=True, eq=False)
class ReadModule:
    """A module's netlist, the values of its parameters, and the files that it may have read."""

    name: str
    netlist: YosysNetlist
    parameters: Mapping[str, Parameter]
    files: frozenset[str]


def read_module(source: VerilogSource) -> ReadModule:
    """Elaborate a module. A fault in it is refused with its file and line."""
    tree = SourceTree(source)
    originals = tuple(tree.originals.items())
    module = _parsed(_slang(source, tree), originals)
    if module is None:
        module = _parsed(_slang(source, tree, "--no-implicit-memories"), originals)
        assert module is not None
    for name, value in source.parameters.items():
        if name not in module.parameters:
            names = ", ".join(module.parameters)
            choices = f"its parameters are {names}" if names else "it has none"
            raise ParameterError(f"{module.name} has no parameter {name!r}: {choices}")
        taken = module.parameters[name]
        if not isinstance(value, str) and not isinstance(taken, str) and taken != value:
            raise ParameterError(f"{name} of {module.name} cannot hold {value}")
    return _with_kept(module, _kept_scopes(source, tree), _kept_lines(tree))


@lru_cache(4)
def _parsed(written: bytes, originals: tuple[tuple[str, str], ...]) -> ReadModule | None:
    """Cached, so that a block that is made several times has the same netlist each time.

    Yosys's memories do not say whether an address is signed. The syntax tree does, unless one array
    has both kinds of one width: then this gives None.
    """
    result, files = json.loads(written), dict(originals)
    syntax = Syntax(**result["syntax"])
    (name,) = syntax.modules
    top = result["modules"][name]
    top["ports"] = {port: top["ports"][port] for port in syntax.ports if port in top["ports"]} | {
        port: ends for port, ends in top["ports"].items() if port not in syntax.ports
    }
    for port in top["ports"]:
        top["netnames"][port]["signed"] = syntax.ports.get(port, False)
    for cell in top["cells"].values():
        if cell["type"] in ("$memrd_v2", "$memwr_v2"):
            array = cell["parameters"]["MEMID"].lstrip("\\").rpartition(".")[2]
            signed = syntax.index_is_signed(array, len(cell["connections"]["ADDR"]))
            if signed is None:
                return None
            cell["parameters"]["ADDR_SIGNED"] = str(int(signed))
    parameters = {key: files.get(x, x) for key, x in syntax.parameters.items()}  # type: ignore[arg-type]
    netlist = YosysNetlist.from_json(top, files, keep_undefined=True)
    return ReadModule(name, netlist, parameters, frozenset(files.values()))


def _kept_scopes(source: VerilogSource, tree: SourceTree) -> tuple[str, ...]:
    """The dotted path of each instance that is marked to keep, itself or through its module."""
    texts = [text.lower() for text in tree.texts.values()]
    if not any("keep_hierarchy" in text or "dont_touch" in text for text in texts):
        return ()  # This saves a second run of Yosys.
    result = json.loads(_slang(source, tree, _SCOPES))
    cells = result["modules"][result["syntax"]["modules"][0]]["cells"]
    return tuple(
        name
        for name, cell in cells.items()
        if cell["type"] == "$scopeinfo"
        and is_marked_keep({key.partition("_")[2]: x for key, x in cell["attributes"].items()})
    )


def _kept_lines(tree: SourceTree) -> frozenset[Place]:
    """The lines with a comment such as `/* synthesis syn_keep = 1 */`, which slang skips."""
    return frozenset(place for word in _PRAGMAS for place in tree.lines_with("synthesis", word))


@lru_cache(4)
def _with_kept(module: ReadModule, scopes: tuple[str, ...], lines: frozenset[Place]) -> ReadModule:
    prefixes, netlist = tuple(f"{scope}." for scope in scopes), module.netlist
    kept = set(netlist.kept)
    for name, wire in netlist.wires.items():
        if name.startswith(prefixes) or wire.place in lines:
            kept.update(wire.nets)
    memories = {
        name: replace(each, kept=each.kept or name.startswith(prefixes) or each.place in lines)
        for name, each in netlist.memories.items()
    }
    return replace(module, netlist=replace(netlist, kept=frozenset(kept), memories=memories))


def _slang(source: VerilogSource, tree: SourceTree, more: str = "") -> bytes:
    """Yosys's JSON for the module, with the key `syntax`. `more` follows `read_slang`."""
    script = f"{_READ} {more}; {_LOWER}; write_json out.json"
    inputs = {**tree.texts, "arguments.txt": _arguments(source, tree), "power.v": _POWER}

    def run() -> bytes:
        done = run_yosys(script, inputs)
        syntax = Syntax.from_dump(done.printed)
        errors = _errors(done)
        if len(syntax.modules) > 1 or any(x.get("code") == "InvalidTopModule" for x in errors):
            raise _no_such_module(source, tree, inputs)
        if errors:
            raise _diagnosed(errors[0], tree)
        if not syntax.modules:
            raise BitneuronError(f"{source.files[0]} has no module")
        if done.error:
            raise _crashed(done, syntax, tree)
        for keyword, word, cause in syntax.mismatches:
            lines = chain(tree.lines_with(keyword, word), tree.lines_with(keyword))
            raise UserCodeError(next(lines), cause)
        result = json.loads(done.files["out.json"])
        return json.dumps(result | {"syntax": asdict(syntax)}).encode()

    code = source_digest(__file__, __file__.replace("front_end.py", "syntax.py"))
    return cached(
        "verilog", [yosys_version(), code, script, json.dumps(inputs, sort_keys=True)], run
    )


def _arguments(source: VerilogSource, tree: SourceTree) -> str:
    """A command file for slang, in which whatever the user wrote stays one argument."""
    words = [tree.copy_of(path) for path in source.files]
    for folder in map(tree.copy_of, tree.folders):
        if any(copy.startswith(f"{folder}/") for copy in tree.texts):
            words += ["-I", folder, "-y", folder]
    if source.module is not None:
        words += ["--top", source.module]
    if "SYNTHESIS" not in source.defines:
        words.append("--no-default-translate-off-format")
    for name, value in source.defines.items():
        if not _is_identifier(name) or not str(value).isprintable():
            raise ParameterError(f"cannot define {name!r} as {value!r}")
        words += ["-D", f"{name}={int(value) if isinstance(value, bool) else value}"]
    for name, value in source.parameters.items():
        if _is_identifier(name):
            copied = tree.as_parameter(value) if isinstance(value, str) else value
            words += ["-G", f"{name}={_literal(name, copied)}"]
    return "\n".join("".join(map(_escaped, word)) for word in words) + "\n"


def _escaped(character: str) -> str:
    return character if character.isalnum() or not character.isascii() else "\\" + character


def _is_identifier(name: str) -> bool:
    return name.isascii() and name.replace("$", "0").isidentifier()


def _literal(name: str, value: Parameter) -> str:
    """`value` in Verilog. Text is the number that its bytes spell."""
    if isinstance(value, str):
        return f"{8 * len(data)}'h{data.hex()}" if (data := value.encode()) else "8'h0"
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ParameterError(f"{name} must be a finite number, not {value}")
        return repr(value)
    number = int(value)
    return f"{'-' * (number < 0)}{max(32, number.bit_length() + 1)}'sh{abs(number):x}"


def _errors(done: YosysRun) -> list[dict[str, Any]]:
    """slang's errors, and its warnings that it has changed a z into something else."""
    return [
        message
        for message in json.loads(done.files.get("messages.json") or "[]")
        if message["severity"] in ("error", "fatal")
        or message["message"].startswith("high-impedance")
    ]


def _no_such_module(
    source: VerilogSource, tree: SourceTree, inputs: Mapping[str, str]
) -> BitneuronError:
    every = {**inputs, "arguments.txt": _arguments(replace(source, module=None), tree)}
    modules = Syntax.from_dump(run_yosys(f"{_READ} --ast-compilation-only", every).printed).modules
    files = ", ".join(map(str, source.files))
    problem = "needs a module's name, as file.v:name"
    if source.module is not None:
        problem = f"has no module {source.module!r}"
    return BitneuronError(f"{files} {problem}: its top modules are {', '.join(modules) or 'none'}")


def _diagnosed(message: Mapping[str, Any], tree: SourceTree) -> BitneuronError:
    cause = message["message"]
    if cause.startswith("high-impedance"):
        cause = "z makes a tri-state, which cannot be simulated"
    elif message.get("code", "").startswith(_SYNTAX_ERRORS):
        cause = f"syntax error: {cause}"
    place = _place(message.get("location", ""), tree)
    if place is None:
        return BitneuronError(f"{next(iter(tree.originals.values()))}: {cause}")
    if any(any(tree.lines_with(word)) for word in ("`ifndef SYNTHESIS", "translate_off")):
        cause += " (to skip code that is only for simulation, define SYNTHESIS in a TOML file)"
    return UserCodeError(place, cause)


def _crashed(done: YosysRun, syntax: Syntax, tree: SourceTree) -> UserCodeError:
    """The user's line for a failure inside Yosys, or at worst the module's first line."""
    for line in done.printed:
        if line.startswith("Source line ") and (place := _place(line[len("Source line ") :], tree)):
            cause = "Yosys cannot turn this into logic: round any real number in a localparam"
            return UserCodeError(place, cause)
    for kind in syntax.net_types:
        if kind not in _ORDINARY_NETS and (place := next(tree.lines_with(kind), None)):
            return UserCodeError(place, f"a {kind} net is not supported: assign to a wire")
    first = next(iter(tree.originals.values())), 1
    place = next(tree.lines_with("module", syntax.modules[0]), first)
    return UserCodeError(place, f"Yosys failed on {syntax.modules[0]}: {done.error}")


def _place(location: str, tree: SourceTree) -> Place | None:
    """The user's file and line for a text that starts as `file:line:column`."""
    for copy in tree.texts:
        if location.startswith(f"{copy}:"):
            return tree.originals[copy], int(location[len(copy) + 1 :].partition(":")[0])
    return None
