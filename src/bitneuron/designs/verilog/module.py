"""A Verilog or SystemVerilog module as a component, alone or in place of an `Instance`."""

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from amaranth import ClockSignal, Const, Fragment, Instance, ResetSignal, Value

from bitneuron.designs.declaration import KEYS, Declaration, Role
from bitneuron.designs.verilog.checks import checked, two_state, without_latches
from bitneuron.designs.verilog.clocking import on_one_clock
from bitneuron.designs.verilog.component import NetlistBlock
from bitneuron.designs.verilog.front_end import read_module
from bitneuron.designs.verilog.instances import paths
from bitneuron.designs.verilog.memories import as_registers, with_rows, without_idle_writes
from bitneuron.designs.verilog.netlist import YosysNetlist, attribute_value
from bitneuron.designs.verilog.reset import Resets, after_reset, find_resets
from bitneuron.designs.verilog.sources import Parameter, VerilogSource
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike
from bitneuron.support.user_code import blaming

type _Roles = tuple[tuple[str, Role], ...]


class ImportedModule(NetlistBlock):
    """The module of `source`, without its clock, its reset and the ports that are tied.

    `declaration` has the module's own attributes, overridden by whatever is `declared`.
    """

    def __init__(self, source: VerilogSource, declared: Declaration | None = None) -> None:
        module = read_module(source)
        self.imported_from, self.parameter_values, netlist = (
            source,
            module.parameters,
            module.netlist,
        )
        self.declaration = (declared or Declaration()).over(attributes_of(netlist))
        self.declaration.require_ports(port_widths(netlist), set(netlist.outputs))
        super().__init__(_started(_prepared(netlist, tuple(self.declaration.ports.items()))))


class Verilog(ImportedModule):
    """The module `module` of one or several files, or their only one, with `parameters` set.

    It is a component in the `sync` domain, with the module's ports but for the clock and the reset.
    It starts as the module is after power-on and one clock of its own reset.
    """

    def __init__(
        self,
        files: PathLike | Sequence[PathLike],
        module: str | None = None,
        /,
        **parameters: Parameter,
    ) -> None:
        given = tuple(paths(files, Path()))
        super().__init__(VerilogSource(given, module, parameters=parameters))


def port_widths(netlist: YosysNetlist) -> dict[str, int]:
    """The width of each port, the clock and the reset included."""
    return {name: len(wire.nets) for name, wire in {**netlist.inputs, **netlist.outputs}.items()}


def attributes_of(netlist: YosysNetlist) -> Declaration:
    """What the attributes of a module and of its ports declare."""
    attributes = {key: netlist.attributes[key] for key in KEYS if key in netlist.attributes}
    written = {key: _toml_value(key, attribute_value(x)) for key, x in attributes.items()}
    roles = {}
    for name, wire in {**netlist.inputs, **netlist.outputs}.items():
        if "role" in wire.attributes:
            with blaming(wire.place):
                roles[name] = Role.of(
                    name, _toml_value("role", attribute_value(wire.attributes["role"]))
                )
    with blaming(netlist.place):
        declared = Declaration(roles).over(Declaration.of(written))
        declared.require_ports(port_widths(netlist), set(netlist.outputs))
    return declared


def _toml_value(key: str, value: int | str) -> Any:
    """An attribute is a whole number or text. Text may spell a fraction, a list or a table."""
    if isinstance(value, str) and key != "ideal":
        with suppress(ValueError):
            return float(value) if key in ("tolerance", "correlation") else _toml(value)
    return value


def _toml(text: str) -> Any:
    return tomllib.loads(f"value = {text}")["value"]


@dataclass(frozen=True, eq=False)
class _Prepared:
    """Two-state logic on one clock, which still has its `resets` but not its `clocks`."""

    netlist: YosysNetlist
    clocks: Sequence[str]
    resets: Resets


@lru_cache(4)
def _prepared(netlist: YosysNetlist, declared: _Roles) -> _Prepared:
    roles = dict(declared)
    netlist = with_rows(checked(netlist))
    netlist, clocks = on_one_clock(netlist, roles)
    resets = find_resets(netlist, roles)
    netlist = netlist.tied({name: role.value for name, role in declared if role.kind == "tie"})
    netlist = without_latches(netlist)
    netlist = two_state(netlist, {netlist.inputs[port].nets[0] for port in resets})
    return _Prepared(netlist, clocks, resets)


@lru_cache(4)
def _started(module: _Prepared, driven: frozenset[str] = frozenset()) -> YosysNetlist:
    """The logic after its reset. Each reset is then tied off, unless the user has `driven` it."""
    netlist = module.netlist
    idle = {port: 1 - level for port, level in module.resets.items() if port not in driven}

    def on_nets(levels: Mapping[str, int]) -> dict[int, int]:
        return {netlist.inputs[port].nets[0]: level for port, level in levels.items()}

    lowered = as_registers(netlist, on_nets(idle), on_nets(module.resets))
    return without_idle_writes(after_reset(lowered, module.resets).tied(idle))


def instantiated(instance: Instance, files: Sequence[Path]) -> Fragment:
    """The logic of the module in `files` that `instance` stands for, on its ports."""
    parameters = {
        name: value.value if isinstance(value, Const) else value
        for name, value in instance.parameters.items()
    }
    source = read_module(VerilogSource(tuple(files), instance.type, parameters=parameters)).netlist
    roles = attributes_of(source).ports.items()
    module = _prepared(source, tuple((name, role) for name, role in roles if role.kind != "tie"))
    ports, driven = dict(instance.ports), set()
    for clock in module.clocks:
        if clock in ports and not _is_domain(ports.pop(clock)[0], ClockSignal):
            raise BitneuronError(f"the clock {clock} of {instance.type} must be ClockSignal()")
    for reset in module.resets.keys() & ports.keys():
        value, _ = ports[reset]
        is_idle = isinstance(value, Const) and value.value & 1 != module.resets[reset]
        if is_idle or _is_domain(value, ResetSignal):
            del ports[reset]
        elif module.netlist.of_type("$aldff"):
            what = f"the asynchronous reset {reset} of {instance.type}"
            raise BitneuronError(f"{what} must be ResetSignal(), or its inverse")
        else:
            driven.add(reset)
    netlist = _started(module, frozenset(driven))
    block = NetlistBlock(netlist)
    fragment = Fragment.get(block, None)
    for name, (value, kind) in ports.items():
        if name not in {"i": netlist.inputs, "o": netlist.outputs}.get(kind, ()):
            direction = {"i": "input", "o": "output"}.get(kind, "inout")
            raise BitneuronError(f"{instance.type} has no {direction} {name!r}")
        port = block.wires[name]
        fragment.add_statements("comb", port.eq(value) if kind == "i" else value.eq(port))
    return fragment


def _is_domain(value: Value, kind: type) -> bool:
    """Whether `value` is the `sync` domain's clock or reset, inverted or not."""
    if getattr(value, "operator", None) == "~":
        (value,) = value.operands
    return isinstance(value, kind) and value.domain == "sync"  # type: ignore[attr-defined]
