"""One flat module of a netlist that Yosys wrote as JSON, and the means to walk and extend it."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import chain, count, islice
from typing import Any, Self

from bitneuron.designs.verilog.sources import Place
from bitneuron.support.user_code import UserCodeError

type Net = int
"""One bit. The nets 0 and 1 are the constants."""
type Word = tuple[Net, ...]
"""Nets, the lowest first."""

UNDEFINED = -1
"""The constant x or z."""
BITWISE = frozenset({"$buf", "$not", "$mux", "$and", "$or", "$xor", "$dff", "$aldff", "$dlatch"})
"""Cells in which each bit of the output depends on the same bit of the data inputs alone."""
_DATA_INPUTS = "A", "B", "D", "AD"
_WITHOUT_LOGIC = frozenset({"$scopeinfo", "$print", "$check", "$specify2", "$specify3"})
_KEEP = frozenset({"keep", "syn_keep", "syn_preserve", "dont_touch", "keep_hierarchy", "preserve"})


@dataclass(frozen=True)
class YosysWire:
    """A named wire or register. `path` ends with its own name."""

    path: tuple[str, ...]
    nets: Word
    signed: bool
    place: Place
    attributes: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return ".".join(self.path)


@dataclass(frozen=True)
class YosysCell:
    """A cell of Yosys's own library. Its `parameters` are text, numbers being in binary."""

    type: str
    parameters: Mapping[str, str]
    inputs: Mapping[str, Word]
    outputs: Mapping[str, Word]
    place: Place

    def number(self, parameter: str) -> int:
        """The value of a parameter, or 0 if the cell has none of that name."""
        return int((self.parameters.get(parameter) or "0").replace("x", "0").replace("z", "0"), 2)

    @property
    def output(self) -> Word:
        """The nets of its only output, or none."""
        return next(iter(self.outputs.values()), ())

    @property
    def memory(self) -> str:
        """The name of the memory of which it is a port."""
        return self.parameters["MEMID"].lstrip("\\")

    def sources(self, bit: int) -> list[Net]:
        """The inputs that a bit of its output can depend on."""
        found: list[Net] = []
        for port, nets in self.inputs.items():
            aligned = self.type in BITWISE and port in _DATA_INPUTS
            found += [nets[bit]] if aligned and len(nets) == len(self.output) else nets
        return found


@dataclass(frozen=True)
class YosysMemory:
    """`rows` of `width` bits as they are at the start. The first has the address `first`."""

    width: int
    first: int
    rows: tuple[int, ...]
    place: Place
    kept: bool


@dataclass(frozen=True, eq=False)
class YosysNetlist:
    """Ports by direction, and cells, memories and named wires by their dotted names.

    `initial` has the value of each flip-flop's net that has one, and `kept` the nets that the user
    marked to keep.
    """

    inputs: Mapping[str, YosysWire]
    outputs: Mapping[str, YosysWire]
    wires: Mapping[str, YosysWire]
    cells: Mapping[str, YosysCell]
    memories: Mapping[str, YosysMemory]
    initial: Mapping[Net, int]
    kept: frozenset[Net]
    attributes: Mapping[str, str]
    place: Place

    @classmethod
    def from_json(
        cls,
        module: Mapping[str, Any],
        files: Mapping[str, str] | None = None,
        *,
        keep_undefined: bool = False,
    ) -> Self:
        """Read one of the `modules` of `write_json`. `files` renames the source files.

        An x or a z is 0, or with `keep_undefined` the net `UNDEFINED`.
        """
        constants = {"0": 0, "1": 1} | dict.fromkeys("xz", UNDEFINED if keep_undefined else 0)
        top = _place(module, files, ("the netlist", 1))

        def word(bits: Sequence[int | str]) -> Word:
            return tuple(constants[bit] if isinstance(bit, str) else bit for bit in bits)

        wires, initial, kept = {}, dict[Net, int](), set[Net]()
        for name, wire in module["netnames"].items():
            nets, attributes = word(wire["bits"]), wire["attributes"]
            values = zip(nets, reversed(attributes.get("init", "")), strict=False)
            initial |= {net: int(bit) for net, bit in values if bit in "01"}
            kept.update(nets if is_marked_keep(attributes) else ())
            if not wire["hide_name"]:
                signed, place = bool(wire.get("signed")), _place(wire, files, top)
                wires[name] = YosysWire(path_of(name), nets, signed, place, attributes)
        ports: dict[str, dict[str, YosysWire]] = {"input": {}, "output": {}}
        for name, port in module["ports"].items():
            if port["direction"] == "inout":
                raise UserCodeError(wires[name].place, f"{name} is an inout, a tri-state port")
            ports[port["direction"]][name] = wires[name]
        cells = {}
        for name, cell in module["cells"].items():
            if cell["type"] not in _WITHOUT_LOGIC:
                inputs = {port: word(bits) for port, bits in cell["connections"].items()}
                directions = cell.get("port_directions", {}).items()
                outputs = {port: inputs.pop(port) for port, way in directions if way == "output"}
                place = _place(cell, files, top)
                cells[name] = YosysCell(cell["type"], cell["parameters"], inputs, outputs, place)
                kept.update(cells[name].output if is_marked_keep(cell["attributes"]) else ())
        memories = {
            name: YosysMemory(
                memory["width"],
                memory["start_offset"],
                (0,) * memory["size"],
                _place(memory, files, top),
                is_marked_keep(memory["attributes"]),
            )
            for name, memory in module.get("memories", {}).items()
        }
        return cls(
            inputs=ports["input"],
            outputs=ports["output"],
            wires=wires,
            cells=cells,
            memories=memories,
            initial=initial,
            kept=frozenset(kept),
            attributes=module["attributes"],
            place=top,
        )

    def of_type(self, *types: str) -> dict[str, YosysCell]:
        """The cells of some types."""
        return {name: cell for name, cell in self.cells.items() if cell.type in types}

    @cached_property
    def drivers(self) -> dict[Net, YosysCell]:
        """The cell that drives each net."""
        return {net: cell for cell in self.cells.values() for net in cell.output}

    def wire_of(self, net: Net) -> YosysWire:
        """A wire to name in a message about `net`: its own, or one that copies it."""
        for copy in (net, *(other for other, source in self._copies.items() if source == net)):
            for wire in self.wires.values():
                if copy in wire.nets:
                    return wire
        return YosysWire(("a wire",), (net,), False, self.place)

    def cone(self, nets: Iterable[Net], stop: Container[Net] = ()) -> set[Net]:
        """`nets` and their combinational fan-in, but for whatever lies behind a net in `stop`."""
        seen, waiting = set(), list(nets)
        while waiting:
            if (net := waiting.pop()) not in seen and net not in stop:
                seen.add(net)
                waiting += self.fan_in.get(net, ())
        return seen

    def cells_of(self, nets: Iterable[Net]) -> list[YosysCell]:
        """The combinational cells that drive any of `nets`."""
        cells = (self.drivers[net] for net in nets if net in self.fan_in)
        return list({id(cell): cell for cell in cells}.values())

    @cached_property
    def observed(self) -> set[Net]:
        """The nets that can ever affect an output."""
        behind = dict(self.fan_in)
        for cell in self.of_type("$dff", "$aldff", "$dlatch").values():
            behind |= {net: cell.sources(bit) for bit, net in enumerate(cell.output)}
        writes = list(self.of_type("$memwr_v2").values())
        seen, waiting = set(), [net for wire in self.outputs.values() for net in wire.nets]
        while waiting:
            if (net := waiting.pop()) in seen:
                continue
            seen.add(net)
            waiting += behind.get(net, ())
            if writes and net in self.drivers and self.drivers[net].type == "$memrd_v2":
                memory = self.drivers[net].memory
                waiting += chain(*(chain(*x.inputs.values()) for x in writes if x.memory == memory))
                writes = [write for write in writes if write.memory != memory]
        return seen

    @cached_property
    def fan_in(self) -> dict[Net, list[Net]]:
        """What each output of a combinational cell depends on directly.

        To keep this linear in size, the other bits of a word-wide cell depend on its first.
        """
        found: dict[Net, list[Net]] = {}
        for cell in self.cells.values():
            if "Q" not in cell.outputs:
                for bit, net in enumerate(cell.output):
                    is_own = bit == 0 or cell.type in BITWISE
                    found[net] = cell.sources(bit) if is_own else [cell.output[0]]
        return found

    def require_no_loops(self) -> None:
        """Refuse a combinational loop."""
        try:
            TopologicalSorter(self.fan_in).prepare()
        except CycleError as error:
            loop = set(error.args[1])
            named = (wire for wire in self.wires.values() if loop.intersection(wire.nets))
            wire = next(named, self.wire_of(min(loop)))
            cause = f"there is a combinational loop through {wire.name}"
            raise UserCodeError(wire.place, cause) from None

    def reading(self, others: Mapping[Net, Net]) -> Self:
        """A copy in which whatever read a key of `others` reads its value."""

        def moved(nets: Word) -> Word:
            return tuple(others.get(net, net) for net in nets)

        def wires(old: Mapping[str, YosysWire]) -> dict[str, YosysWire]:
            return {name: replace(wire, nets=moved(wire.nets)) for name, wire in old.items()}

        cells = {
            name: replace(cell, inputs={port: moved(nets) for port, nets in cell.inputs.items()})
            for name, cell in self.cells.items()
        }
        return replace(self, outputs=wires(self.outputs), wires=wires(self.wires), cells=cells)

    def tied(self, values: Mapping[str, int]) -> Self:
        """A copy in which some inputs are constants, and no longer ports."""
        inputs = {name: wire for name, wire in self.inputs.items() if name not in values}
        bits = {
            net: value >> bit & 1
            for name, value in values.items()
            for bit, net in enumerate(self.inputs[name].nets)
        }
        return replace(self, inputs=inputs).reading(bits)

    @cached_property
    def _copies(self) -> dict[Net, Net]:
        buffers = self.of_type("$buf").values()
        return {
            y: a for cell in buffers for y, a in zip(cell.output, cell.inputs["A"], strict=True)
        }

    @cached_property
    def origins(self) -> dict[Net, Net]:
        """For each output of a buffer, the net at the start of its chain of buffers."""
        found: dict[Net, Net] = {}
        for net in self._copies:
            origin, passed = net, set()
            while origin in self._copies and origin not in found and origin not in passed:
                passed.add(origin)
                origin = self._copies[origin]
            found |= dict.fromkeys(passed, found.get(origin, origin))
        return found

    def without_buffers(self) -> Self:
        """A copy in which everything reads the source of a buffer, and not the buffer."""
        cells = {name: cell for name, cell in self.cells.items() if cell.type != "$buf"}
        return replace(self, cells=cells).reading(self.origins)


class Builder:
    """The `cells` of a netlist, to which more are added."""

    def __init__(self, netlist: YosysNetlist) -> None:
        self.cells = dict(netlist.cells)
        words = [wire.nets for wire in netlist.wires.values()]
        words += [nets for cell in self.cells.values() for nets in cell.inputs.values()]
        self._unused = count(1 + max([1, *netlist.drivers, *chain(*words)]))

    def nets(self, width: int) -> Word:
        """Nets that nothing uses yet."""
        return tuple(islice(self._unused, width))

    def put(self, cell: YosysCell) -> None:
        """Add a cell that has an output."""
        self.cells[f"$added{cell.output[0]}"] = cell

    def add(self, kind: str, place: Place, output: int | Word, **inputs: Word) -> Word:
        """Add an unsigned combinational cell, with its `output` nets or so many new ones."""
        nets = self.nets(output) if isinstance(output, int) else output
        self.put(YosysCell(kind, {}, inputs, {"Y": nets}, place))
        return nets

    def select(self, place: Place, condition: Net, then: Word, otherwise: Word) -> Word:
        """The output of a multiplexer, which is left out if `condition` is constant."""
        if condition in (0, 1):
            return then if condition else otherwise
        return self.add("$mux", place, len(then), A=otherwise, B=then, S=(condition,))

    def add_register(self, place: Place, q: Word, d: Word) -> None:
        """Add the flip-flops `q`, which take `d` on every clock."""
        self.put(YosysCell("$dff", {}, {"D": d}, {"Q": q}, place))


def constant(nets: Sequence[Net], known: Mapping[Net, int] | None = None) -> int | None:
    """The number on `nets`, if each is a constant or has a `known` value. An x counts as 0."""
    bits = [max(net, 0) if net <= 1 else (known or {}).get(net) for net in nets]
    return None if None in bits else int("0" + "".join(map(str, reversed(bits))), 2)


def constant_word(number: int, width: int) -> Word:
    """The inverse of `constant`. A negative number is in two's complement."""
    return tuple(number >> bit & 1 for bit in range(width))


def attribute_value(written: str) -> int | str:
    """Yosys writes a number in binary, and puts a space after text that would look like one."""
    if not written or written.strip("01"):
        return written.strip()
    is_negative = len(written) >= 32 and written[0] == "1"
    return int(written, 2) - (is_negative << len(written))


def is_marked_keep(attributes: Mapping[str, str]) -> bool:
    """Whether one of the attributes tells synthesis to leave the thing as it is."""
    marks = (attribute_value(x) for name, x in attributes.items() if name.lower() in _KEEP)
    return any(str(mark).lower() not in ("0", "false", "no") for mark in marks)


def path_of(name: str) -> tuple[str, ...]:
    """The parts of a dotted name."""
    return tuple(part for part in "_".join(name.split()).split(".") if part)


def _place(thing: Mapping[str, Any], files: Mapping[str, str] | None, default: Place) -> Place:
    """Where an attribute `src` such as `a.v:3.5-3.20|b.v:1.1` first names one of `files`."""
    for source in thing["attributes"].get("src", "").split("|"):
        file, _, position = source.rpartition(":")
        if files and file in files:
            return files[file], int(position.partition(".")[0])
    return default
