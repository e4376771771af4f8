"""A TOML file that describes a block, and leaves its source untouched."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bitneuron.designs.declaration import KEYS, Declaration
from bitneuron.designs.own import OwnBlock, own_design
from bitneuron.designs.own.base import OwnDesign
from bitneuron.designs.own.makers import VerilogMaker
from bitneuron.designs.verilog.sources import VerilogSource
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import open_text
from bitneuron.support.user_code import blaming, run_file

MAX_TOML_BYTES = 1 << 20
TOML_VERSION = 1
"""Of the format. A file without the key `version` has version 1."""
_SOURCE_KEYS = "verilog", "python", "module", "include", "defines", "parameters"


def from_verilog(file: str, module: str | None) -> OwnBlock:
    """The design that `file.v:module` names. A file with one top-level module needs no name."""
    return OwnBlock(make=VerilogMaker(VerilogSource((Path(file),), module or None)))


def from_toml(file: str) -> OwnDesign:
    """The design that a TOML file describes. Its paths are relative to it."""
    text, folder = open_text(file, limit=MAX_TOML_BYTES)().read(), Path(file).parent
    with blaming((file, 0)):
        try:
            table = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise BitneuronError(f"this is not TOML: {error}") from None
        if (version := table.pop("version", 1)) != TOML_VERSION:
            raise BitneuronError(
                f"version must be {TOML_VERSION}, not {version!r}: upgrade bitneuron"
            )
        for key in table:
            if key not in (*_SOURCE_KEYS, *KEYS):
                known = ", ".join((*_SOURCE_KEYS, *KEYS))
                raise BitneuronError(f"unknown key {key!r}: choose from {known}")
        if ("verilog" in table) == ("python" in table):
            raise BitneuronError('give either verilog = ["file.v"] or python = "file.py"')
        declared = Declaration.of({key: table[key] for key in KEYS if key in table})
        module = _value(table, "module", None, lambda x: isinstance(x, str), "a name in quotes")
        parameters = _settings(table, "parameters")
        if "python" in table:
            design = _from_python(table, folder, module, parameters)
        else:
            files, include = (_paths(table, key, folder) for key in ("verilog", "include"))
            if not files:
                raise BitneuronError("verilog must name at least one file")
            source = VerilogSource(files, module, include, _settings(table, "defines"), parameters)
            design = OwnBlock(make=_verilog_maker(source, declared))
    return replace(design, declared=declared, declared_in=file)


def _verilog_maker(source: VerilogSource, declared: Declaration) -> VerilogMaker:
    from bitneuron.designs.verilog.module import port_widths

    maker = VerilogMaker(source, declared)
    netlist = maker.module.netlist
    declared.require_ports(port_widths(netlist), set(netlist.outputs))
    return maker


def _from_python(
    table: Mapping[str, Any], folder: Path, name: str | None, parameters: Mapping[str, Any]
) -> OwnDesign:
    for key in table.keys() & {"include", "defines"}:
        raise BitneuronError(f"{key} is only for Verilog")
    path = folder / _value(table, "python", "", lambda x: isinstance(x, str), "a file in quotes")
    if name is None:
        raise BitneuronError(f'name the block in {path}, as in module = "Name"')
    if (thing := run_file(path).get(name)) is None:
        raise BitneuronError(f"{path} defines no {name!r}")
    design = own_design(thing)
    for key in parameters.keys() - design.keywords.keys():
        known = ", ".join(design.keywords) or "none"
        raise BitneuronError(f"{design.title} has no parameter {key!r}: it has {known}")
    return replace(design, arguments=parameters)


def _value(
    table: Mapping[str, Any], key: str, default: Any, fits: Callable[[Any], bool], wanted: str
) -> Any:
    if key in table and not fits(table[key]):
        raise BitneuronError(f"{key} must be {wanted}, not {table[key]!r}")
    return table.get(key, default)


def _paths(table: Mapping[str, Any], key: str, folder: Path) -> tuple[Path, ...]:
    def listed(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value]

    def fits(value: Any) -> bool:
        return all(isinstance(path, str) and path.isprintable() for path in listed(value))

    return tuple(
        folder / x for x in listed(_value(table, key, [], fits, "a list of paths in quotes"))
    )


def _settings(table: Mapping[str, Any], key: str) -> dict[str, Any]:
    def fits(value: Any) -> bool:
        plain = int | float | str
        return isinstance(value, dict) and all(isinstance(x, plain) for x in value.values())

    return _value(table, key, {}, fits, "a table of numbers or text, such as { N = 3 }")
