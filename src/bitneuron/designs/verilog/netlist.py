"""One flat module of a netlist that Yosys wrote as JSON."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import chain, count, islice
from typing import Any, Self

from bitneuron.support.user_code import UserCodeError

type Net = int
"""0 and 1 are the constants. An undefined bit is 0."""
type Place = tuple[str, int]
"""A file and a line."""

_WITHOUT_LOGIC = frozenset({"$scopeinfo", "$print", "$check", "$specify2", "$specify3"})
_BIT_BY_BIT = {
    **dict.fromkeys(("$buf", "$not", "$mux", "$and", "$or", "$xor"), ("A", "B")),
    **dict.fromkeys(("$dff", "$aldff", "$dlatch"), ("D", "AD")),
}
"""The inputs of which a cell's output bit depends on the same bit alone."""


@dataclass(frozen=True)
class YosysWire:
    """A named wire or register. Its nets are lowest first, and `path` ends with its own name."""

    path: tuple[str, ...]
    nets: tuple[Net, ...]
    signed: bool
    place: Place

    @property
    def name(self) -> str:
        return ".".join(self.path)


@dataclass(frozen=True)
class YosysCell:
    """A cell of Yosys's own library. Its `parameters` are text, numbers being in binary."""

    type: str
    parameters: Mapping[str, str]
    inputs: Mapping[str, tuple[Net, ...]]
    outputs: Mapping[str, tuple[Net, ...]]
    place: Place

    def number(self, parameter: str) -> int:
        """The value of a parameter, or 0 if the cell has none of that name."""
        return int(re.sub("[xz]", "0", self.parameters.get(parameter) or "0"), 2)

    def ports(self, count: str, *names: str) -> list[tuple[tuple[Net, ...], ...]]:
        """The nets on the pins `names` of each of a memory's ports, of which there are `count`."""
        nets, total = {**self.inputs, **self.outputs}, self.number(count)
        sizes = {name: len(nets[name]) // max(total, 1) for name in names}
        return [tuple(nets[n][k * x :][:x] for n, x in sizes.items()) for k in range(total)]

    def sources(self, net: Net) -> list[Net]:
        """The inputs that the output `net` can depend on."""
        aligned, (output,) = _BIT_BY_BIT.get(self.type, ()), self.outputs.values()
        found: list[Net] = []
        for port, nets in self.inputs.items():
            if port in aligned and len(nets) == len(output):
                found.append(nets[output.index(net)])
            else:
                found += nets
        return found


@dataclass(frozen=True, eq=False)
class YosysNetlist:
    """Ports by direction, in the source's order, and cells and named wires by dotted name.

    `ones` are the nets of registers that start at 1.
    """

    inputs: Mapping[str, YosysWire]
    outputs: Mapping[str, YosysWire]
    wires: Mapping[str, YosysWire]
    cells: Mapping[str, YosysCell]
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
                wires[name] = YosysWire(path, nets, bool(wire.get("signed")), position(wire)[:2])
        ports: dict[str, dict[str, YosysWire]] = {"input": {}, "output": {}}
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
                cells[name] = YosysCell(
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
    def drivers(self) -> dict[Net, YosysCell]:
        """The cell that drives each net. A net with two drivers is refused."""
        found: dict[Net, YosysCell] = {}
        given = {net for wire in self.inputs.values() for net in wire.nets}
        for cell in self.cells.values():
            for net in (net for nets in cell.outputs.values() for net in nets):
                if net in found or net in given:
                    wire = self.wire_of(net)
                    raise UserCodeError(wire.place, f"{wire.name} has two drivers")
                found[net] = cell
        return found

    def wire_of(self, net: Net) -> YosysWire:
        """A wire to name in a message about `net`: its own, or one that copies it."""
        for copy in (net, *(other for other, source in self._copies.items() if source == net)):
            for wire in self.wires.values():
                if copy in wire.nets:
                    return wire
        return YosysWire(("a wire",), (net,), False, self.place)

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
            if net in self._follows:
                waiting += self._follows[net]
            elif through_registers and net in self.drivers:
                waiting += self.drivers[net].sources(net)
        return seen

    @cached_property
    def _follows(self) -> dict[Net, list[Net]]:
        """What each net depends on directly. A word-wide cell's outputs all follow its first."""
        found: dict[Net, list[Net]] = {}
        for cell in self.cells.values():
            if cell.type == "$mem_v2":
                for address, data in cell.ports("RD_PORTS", "RD_ADDR", "RD_DATA"):
                    found |= {net: list(address) for net in data}
            for k, net in enumerate(nets := cell.outputs.get("Y", ())):
                found[net] = cell.sources(net) if k == 0 or cell.type in _BIT_BY_BIT else [nets[0]]
        return found

    def require_no_loops(self) -> None:
        """Refuse a combinational loop."""
        try:
            TopologicalSorter(self._follows).prepare()
        except CycleError as error:
            loop = set(error.args[1])
            named = (wire for wire in self.wires.values() if loop.intersection(wire.nets))
            wire = next(named, self.wire_of(min(loop)))
            raise UserCodeError(
                wire.place, f"there is a combinational loop through {wire.name}"
            ) from None

    def fan_out(self, net: Net) -> set[Net]:
        """`net`, and all that depends on it within one clock."""
        readers: dict[Net, list[Net]] = {}
        for output, sources in self._follows.items():
            for source in sources:
                readers.setdefault(source, []).append(output)
        seen, waiting = set(), [net]
        while waiting:
            seen.add(net := waiting.pop())
            waiting += readers.pop(net, ())
        return seen

    def reading(self, others: Mapping[Net, Net]) -> Self:
        """A copy in which whatever read a key of `others` reads its value."""

        def moved(nets: Sequence[Net]) -> tuple[Net, ...]:
            return tuple(map(others.get, nets, nets, strict=False))

        def wires(old: Mapping[str, YosysWire]) -> dict[str, YosysWire]:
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
            while origin in self._copies and origin not in origins and origin not in passed:
                passed.add(origin)
                origin = self._copies[origin]
            origins |= dict.fromkeys(passed, origins.get(origin, origin))
        cells = {name: cell for name, cell in self.cells.items() if cell.type != "$buf"}
        return replace(self, cells=cells).reading(origins)


class Additions:
    """The `cells` of a netlist, to which more are added."""

    def __init__(self, netlist: YosysNetlist) -> None:
        self.cells = dict(netlist.cells)
        words = [wire.nets for wire in netlist.wires.values()]
        words += [nets for cell in self.cells.values() for nets in cell.inputs.values()]
        self._unused = count(1 + max([1, *netlist.drivers, *chain(*words)]))

    def nets(self, width: int) -> tuple[Net, ...]:
        """Nets that nothing uses yet."""
        return tuple(islice(self._unused, width))

    def add(
        self, kind: str, place: Place, output: int | tuple[Net, ...], **inputs: tuple[Net, ...]
    ) -> tuple[Net, ...]:
        """Add an unsigned combinational cell, with its `output` nets or so many new ones."""
        nets = self.nets(output) if isinstance(output, int) else output
        sizes = {f"{port}_WIDTH": len(word) for port, word in {**inputs, "Y": nets}.items()}
        if kind in ("$and", "$eq"):
            numbers = {**sizes, "A_SIGNED": 0, "B_SIGNED": 0}
        else:
            numbers = {
                "WIDTH": len(nets),
                **({"S_WIDTH": sizes["S_WIDTH"]} if kind == "$bmux" else {}),
            }
        self._put(kind, place, numbers, inputs, {"Y": nets})
        return nets

    def add_register(
        self, place: Place, clock: Net, rising: int, q: tuple[Net, ...], d: tuple[Net, ...]
    ) -> None:
        """Add the flip-flops `q`, which take `d`."""
        numbers = {"WIDTH": len(q), "CLK_POLARITY": rising}
        self._put("$dff", place, numbers, {"CLK": (clock,), "D": d}, {"Q": q})

    def _put(
        self,
        kind: str,
        place: Place,
        numbers: dict[str, int],
        inputs: dict[str, tuple[Net, ...]],
        outputs: dict[str, tuple[Net, ...]],
    ) -> None:
        parameters = {name: f"{number:032b}" for name, number in numbers.items()}
        (driven,) = outputs.values()
        self.cells[f"$added{driven[0]}"] = YosysCell(kind, parameters, inputs, outputs, place)


def constant(nets: Sequence[Net]) -> int | None:
    """The number on `nets`, if all of them are constants."""
    return sum(net << k for k, net in enumerate(nets)) if max(nets, default=0) <= 1 else None


def _nets(bits: Sequence[int | str]) -> tuple[Net, ...]:
    return tuple(bit if isinstance(bit, int) else int(bit == "1") for bit in bits)


def _path(name: str) -> tuple[str, ...]:
    return tuple(part for part in re.sub(r"\s", "_", name).split(".") if part)
