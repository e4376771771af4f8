"""One flat module of a netlist that Yosys wrote as JSON."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

from bitneuron.support.user_code import UserCodeError

Net: TypeAlias = int
"""0 and 1 are the constants. An undefined bit is 0."""
Place: TypeAlias = tuple[str, int]
"""A file and a line."""

_WITHOUT_LOGIC = frozenset({"$scopeinfo", "$print", "$check", "$specify2", "$specify3"})
_BIT_BY_BIT = {"$buf": "A", "$mux": "AB", "$not": "A", "$and": "AB", "$or": "AB", "$xor": "AB"}


@dataclass(frozen=True)
class Wire:
    """A named wire or register. Its nets are lowest first, and `path` ends with its own name."""

    path: tuple[str, ...]
    nets: tuple[Net, ...]
    signed: bool
    place: Place

    @property
    def name(self) -> str:
        return ".".join(self.path)


@dataclass(frozen=True)
class Cell:
    """A cell of Yosys's own library. Its `parameters` are text, numbers being in binary."""

    type: str
    parameters: Mapping[str, str]
    inputs: Mapping[str, tuple[Net, ...]]
    outputs: Mapping[str, tuple[Net, ...]]
    place: Place

    def number(self, parameter: str) -> int:
        """The value of a parameter, or 0 if the cell has none of that name."""
        return int(re.sub("[xz]", "0", self.parameters.get(parameter) or "0"), 2)

    def sources(self, net: Net) -> list[Net]:
        """The inputs that the output `net` can depend on."""
        aligned = _BIT_BY_BIT.get(self.type, "")
        found: list[Net] = []
        for port, nets in self.inputs.items():
            if port in aligned and len(nets) == len(self.outputs["Y"]):
                found.append(nets[self.outputs["Y"].index(net)])
            else:
                found += nets
        return found


@dataclass(frozen=True)
class Netlist:
    """Ports by direction, in the source's order, and cells and named wires by dotted name.

    `ones` are the nets of registers that start at 1.
    """

    inputs: Mapping[str, Wire]
    outputs: Mapping[str, Wire]
    wires: Mapping[str, Wire]
    cells: Mapping[str, Cell]
    ones: frozenset[Net]
    attributes: Mapping[str, str]
    place: Place

    @classmethod
    def from_json(cls, module: Mapping[str, Any], files: Mapping[str, str] | None = None) -> Self:
        """Read one of the `modules` of `write_json`. `files` renames the source files."""

        def position(thing: Mapping[str, Any]) -> tuple[str, int, int]:
            found = re.match(r"(.+?):(\d+)\.(\d+)", thing["attributes"].get("src", ""))
            if found is None:
                return ("the netlist", 1, 1) if thing is module else position(module)
            return (files or {}).get(found[1], found[1]), int(found[2]), int(found[3])

        wires, ones = {}, set()
        for name, wire in sorted(module["netnames"].items(), key=lambda item: position(item[1])):
            nets, init = _nets(wire["bits"]), wire["attributes"].get("init", "")
            ones |= {net for net, bit in zip(nets, init[::-1], strict=False) if bit == "1"}
            if not wire["hide_name"]:
                path = _path(name)
                wires[name] = Wire(path, nets, bool(wire.get("signed")), position(wire)[:2])
        ports: dict[str, dict[str, Wire]] = {"input": {}, "output": {}}
        for name in filter(module["ports"].__contains__, wires):
            if (direction := module["ports"][name]["direction"]) == "inout":
                raise UserCodeError(wires[name].place, f"{name} is an inout, a tri-state port")
            ports[direction][name] = wires[name]
        cells = {}
        for name, cell in module["cells"].items():
            if cell["type"] not in _WITHOUT_LOGIC:
                ends = {port: _nets(bits) for port, bits in cell["connections"].items()}
                directions = cell.get("port_directions", {}).items()
                given = {port: ends.pop(port) for port, way in directions if way == "output"}
                cells[name] = Cell(
                    cell["type"], cell["parameters"], ends, given, position(cell)[:2]
                )
        rest = frozenset(ones), module["attributes"], position(module)[:2]
        return cls(ports["input"], ports["output"], wires, cells, *rest)

    def cells_as_json(self) -> dict[str, Any]:
        """A module for `read_json` that has the cells, and no ports."""
        return {
            "cells": {
                name: {
                    "type": cell.type,
                    "parameters": dict(cell.parameters),
                    "connections": {
                        port: [net if net > 1 else str(net) for net in nets]
                        for port, nets in {**cell.inputs, **cell.outputs}.items()
                    },
                }
                for name, cell in self.cells.items()
            }
        }

    @cached_property
    def drivers(self) -> dict[Net, Cell]:
        """The cell that drives each net. A net with two drivers is refused."""
        found: dict[Net, Cell] = {}
        given = {net for wire in self.inputs.values() for net in wire.nets}
        for cell in self.cells.values():
            for net in (net for nets in cell.outputs.values() for net in nets):
                if net in found or net in given:
                    wire = self.wire_of(net)
                    raise UserCodeError(wire.place, f"{wire.name} has two drivers")
                found[net] = cell
        return found

    def wire_of(self, net: Net) -> Wire:
        """A wire to name in a message about `net`: its own, or one that copies it."""
        for copy in (net, *(other for other, source in self._copies.items() if source == net)):
            for wire in self.wires.values():
                if copy in wire.nets:
                    return wire
        return Wire(("a wire",), (net,), False, self.place)

    @cached_property
    def _copies(self) -> dict[Net, Net]:
        buffers = (cell for cell in self.cells.values() if cell.type == "$buf")
        return {y: a for b in buffers for y, a in zip(b.outputs["Y"], b.inputs["A"], strict=True)}

    def cone(self, nets: Iterable[Net], *, through_registers: bool = False) -> set[Net]:
        """`nets`, and all that they depend on within one clock, or ever."""
        seen, waiting = set(), list(nets)
        while waiting:
            if (net := waiting.pop()) in seen:
                continue
            seen.add(net)
            if (cell := self.drivers.get(net)) and (through_registers or "Q" not in cell.outputs):
                waiting += cell.sources(net)
                # All outputs of a word-wide cell have the same sources, so one visit will do.
                if cell.type not in _BIT_BY_BIT and "Y" in cell.outputs:
                    seen.update(cell.outputs["Y"])
        return seen

    def fan_out(self, net: Net) -> set[Net]:
        """`net`, and all that depends on it within one clock."""
        readers: dict[Net, list[Net]] = {}
        for output, cell in self.drivers.items():
            for source in cell.sources(output) if "Q" not in cell.outputs else ():
                readers.setdefault(source, []).append(output)
        seen, waiting = set(), [net]
        while waiting:
            seen.add(net := waiting.pop())
            waiting += readers.pop(net, ())
        return seen

    def reading(self, others: Mapping[Net, Net]) -> Self:
        """A copy in which whatever read a key of `others` reads its value."""

        def moved(nets: Sequence[Net]) -> tuple[Net, ...]:
            return tuple(others.get(net, net) for net in nets)

        def wires(old: Mapping[str, Wire]) -> dict[str, Wire]:
            return {name: replace(wire, nets=moved(wire.nets)) for name, wire in old.items()}

        cells = {
            name: replace(cell, inputs={port: moved(nets) for port, nets in cell.inputs.items()})
            for name, cell in self.cells.items()
        }
        return replace(self, outputs=wires(self.outputs), wires=wires(self.wires), cells=cells)

    def without_buffers(self) -> Self:
        """A copy in which everything reads the source of a copy, and not the copy."""
        origins: dict[Net, Net] = {}
        for net in self._copies:
            origin, passed = net, set()
            while origin in self._copies and origin not in origins:
                if origin in passed:
                    wire = self.wire_of(origin)
                    raise UserCodeError(wire.place, f"a combinational loop passes {wire.name}")
                passed.add(origin)
                origin = self._copies[origin]
            origins |= dict.fromkeys(passed, origins.get(origin, origin))
        cells = {name: cell for name, cell in self.cells.items() if cell.type != "$buf"}
        return replace(self, cells=cells).reading(origins)


def _nets(bits: Sequence[int | str]) -> tuple[Net, ...]:
    return tuple(bit if isinstance(bit, int) else int(bit == "1") for bit in bits)


def _path(name: str) -> tuple[str, ...]:
    return tuple(part for part in re.sub(r"\s", "_", name).split(".") if part)
