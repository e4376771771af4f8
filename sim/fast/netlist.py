"""From an Amaranth design to `Logic`, refused by name if it is not single-clock logic.

This module alone reads Amaranth's internal netlist, which is why Amaranth's minor version is
pinned. It is the one that Amaranth writes Verilog from, and going on through Yosys would add a
start-up and a round trip through text to every compile.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from amaranth import ClockDomain, Elaboratable, Fragment, Signal, Value
from amaranth.hdl import DriverConflict, ValueCastable, ValueLike, _ir
from amaranth.hdl import _nir as nir
from amaranth.lib import wiring

from bitneuron.hdl.source import one_design
from bitneuron.sim.fast.logic import (
    Cell,
    CombinationalLoop,
    Logic,
    Nets,
    Pin,
    Unsupported,
    outputs_of,
)
from bitneuron.sim.fast.names import unknown
from bitneuron.sim.runners.ports import Port
from bitneuron.support.errors import BitneuronError

MAX_MEMORY_BITS = 1 << 22

type Probe = ValueLike | str
"""A value of the design, or the dotted name of a signal in it, such as `"lfsr0.state"`."""
type Ports = Mapping[str, ValueLike] | Iterable[ValueLike]

_REFUSED = {
    nir.IOBuffer: "an I/O buffer",
    nir.AsyncPrint: "a Print statement",
    nir.SyncPrint: "a Print statement",
    nir.AsyncProperty: "an Assert, Assume or Cover statement",
    nir.SyncProperty: "an Assert, Assume or Cover statement",
    nir.AnyValue: "AnyConst or AnySeq",
    nir.Initial: "Initial",
}


def _is_signal(value: object) -> bool:
    return isinstance(value, Value | ValueCastable) and isinstance(Value.cast(value), Signal)


def _fits(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _ports(design: Elaboratable, given: Ports | None) -> dict[str, tuple[ValueLike, object]]:
    """Each port and its direction, or None to make it an input unless the design drives it."""
    if given is None and isinstance(design, wiring.Component):
        flows = {wiring.In: _ir.PortDirection.Input, wiring.Out: _ir.PortDirection.Output}
        members = design.signature.flatten(design)
        return {"__".join(map(str, path)): (port, flows[m.flow]) for path, m, port in members}
    if given is None:
        given = {k: v for k, v in vars(design).items() if _is_signal(v) and not k.startswith("_")}
    signals = list(given.values() if isinstance(given, Mapping) else given)
    if not all(map(_is_signal, signals)):
        raise BitneuronError("a port must be a signal: give any other value as a probe")
    names = list(given) if isinstance(given, Mapping) else [Value.cast(s).name for s in signals]
    if len(set(names)) < len(names):
        twice = max(names, key=names.count)
        raise BitneuronError(f"two ports are named {twice!r}: give them as a dict, by name")
    return {name: (signal, None) for name, signal in zip(names, signals, strict=True)}


class Netlist:
    """`design`, elaborated. Its pins are its `ports`, `rst` with `reset`, and the `probes`."""

    def __init__(
        self,
        design: Elaboratable,
        probes: Mapping[str, Probe],
        *,
        reset: bool,
        ports: Ports | None = None,
    ) -> None:
        with one_design():
            fragment = Fragment.get(design, None)
        if "sync" not in fragment.domains:
            fragment.add_domains(ClockDomain("sync"))
        self._sync = fragment.domains["sync"]
        pins = _ports(design, ports)
        if reset:
            if "rst" in pins:
                raise BitneuronError("reset=True adds the input rst, but a port has that name")
            if self._sync.rst is None:
                raise BitneuronError("reset=True needs a reset, but the sync domain has none")
            pins["rst"] = self._sync.rst, _ir.PortDirection.Input
        for name, probe in probes.items():
            if name in pins:
                raise BitneuronError(f"the probe {name!r} has the name of a port")
            if not isinstance(probe, str):
                pins[name] = Signal.like(probe, name=name), _ir.PortDirection.Output
                fragment.add_statements("comb", pins[name][0].eq(probe))

        self._nir = nir.Netlist()
        listed = [(name, Value.cast(port), flow) for name, (port, flow) in pins.items()]
        try:
            _ir._emit_netlist(self._nir, fragment.prepare(ports=listed))
        except DriverConflict as error:
            raise Unsupported(f"a signal with two drivers: {error}") from error
        self._pins = {name: port for name, (port, _) in pins.items()}
        self._pins |= {k: self._find(path) for k, path in probes.items() if isinstance(path, str)}
        self._cells: list[Cell] = []
        self._drivers: dict[int, int] = {}

    def require_no_loops(self) -> None:
        """Refuse a combinational loop anywhere, as Amaranth does before it writes Verilog."""
        try:
            self._nir.check_comb_cycles()
        except nir.CombinationalCycle as error:
            through = re.search(r"(.+):(\d+): signal (\S+)", str(error).replace("  ", ""))
            where = f" through {through[3]} (line {through[2]})" if through else ""
            raise BitneuronError(f"there is a combinational loop{where}") from error

    def survivors(self) -> list[tuple[str, tuple[str, int]]]:
        """Whatever keeps its state through a synchronous reset, and where it is in the source."""
        cells = self._nir.cells
        found = [
            (f"the memory {cells[cell.memory].name}", cells[cell.memory].src_loc)
            for cell in cells
            if isinstance(cell, nir.SyncWritePort | nir.SyncReadPort)
        ]
        for net, driver in self._nir.connections.items():
            if driver > 1 and isinstance(cell := cells[driver >> 16], nir.FlipFlop):
                signal = self._signal(net)
                if signal.reset_less:
                    found.append((f"the reset_less register {signal.name}", signal.src_loc))
                elif self._signal(cell.clk) is not self._sync.clk:
                    found.append((f"{signal.name}, as it is not in the rig's domain", cell.src_loc))
        return found

    def logic(self, flippable: Sequence[str] = ()) -> Logic:
        """The design, with a `flip` on each wire whose name fits one of `flippable`."""
        clock, top = self._single_clock(), self._nir.top
        self._cells = [Cell("input", 0)] * len(self._nir.cells)
        self._drivers = {net: int(driver) for net, driver in self._nir.connections.items()}
        for name in top.ports_i.keys() - self._pins.keys():  # Another domain's clock and reset.
            self._drivers[top.ports_i[name][0]] = 0
        if clock is not None:
            (self._drivers[clock],) = self._add("clock", 1)
        self._add_flips(flippable)
        for index, cell in enumerate(self._nir.cells[1:], 1):
            self._cells[index] = self._convert(index, cell)
        written = {cell.detail for cell in self._cells if cell.op == "write"}
        for index, each in enumerate(self._cells):
            if each.op == "rom" and (index in written or _fits(each.name, flippable)):
                self._cells[index] = each._replace(op="memory")
        cells = [c._replace(inputs=tuple(map(self._resolved, c.inputs))) for c in self._cells]

        logic = Logic(cells, {}, {})
        for name, port in self._pins.items():
            signal = Value.cast(port)
            if name in top.ports_i:
                pins, nets = logic.inputs, outputs_of(0, sum(top.ports_i[name]))
                nets = nets[top.ports_i[name][0] :]
            else:
                pins, nets = logic.outputs, self._resolved(self._nir.signals[signal])
            pins[name] = Pin(Port.of(name, port.shape()), nets, signal.init)
        return logic

    def refusal(self, loop: CombinationalLoop) -> Unsupported:
        """The error that names a signal on `loop`."""
        nets = set(loop.args)
        late = (net for net in self._drivers if net < 0)
        signal = self._signal(next(n for n in late if n in nets or self._drivers[n] in nets))
        return Unsupported(f"a combinational loop through {signal.name}", signal.src_loc)

    @cached_property
    def _paths(self) -> dict[str, Signal]:
        """Every name of every signal: it has one in each module that uses it, outermost first."""
        return {
            ".".join((*module.name[1:], name)): signal
            for module in self._nir.modules
            for signal, name in module.signal_names.items()
        }

    def _find(self, path: str) -> Signal:
        if path not in self._paths:
            raise unknown("signal", path, self._paths)
        return self._paths[path]

    def _signal(self, net: int) -> Signal:
        """The signal that one of Amaranth's negative nets is a bit of."""
        return self._nir.late_to_signal[net][0]

    def _single_clock(self) -> int | None:
        """Refuse all but single-clock logic, and return the clock's net, if there is one."""
        clock, connections = None, self._nir.connections
        memories = [cell for cell in self._nir.cells if isinstance(cell, nir.Memory)]
        if sum(memory.width * memory.depth for memory in memories) > MAX_MEMORY_BITS:
            raise Unsupported(f"more than {MAX_MEMORY_BITS:,} bits of memory")
        for cell in self._nir.cells:
            if isinstance(cell, nir.Instance):
                raise Unsupported(f"an Instance of {cell.type}", cell.src_loc)
            if type(cell) in _REFUSED:
                raise Unsupported(_REFUSED[type(cell)], cell.src_loc)
            if not hasattr(cell, "clk"):
                continue
            origin, name, seen = cell.clk, self._signal(cell.clk).name, set()
            while connections[origin] < 0 and origin not in seen:
                seen.add(origin)
                origin = connections[origin]
            if cell.clk_edge != "pos":
                raise Unsupported(f"the falling edge of {name}", cell.src_loc)
            if getattr(cell, "arst", 0) != 0:
                raise Unsupported("an asynchronous reset", cell.src_loc)
            if connections[origin] >> 16 != 0:
                raise Unsupported(f"{name}, a clock made by logic", cell.src_loc)
            if clock is not None and origin != clock:
                raise Unsupported(f"two clocks, {self._signal(clock).name} and {name}")
            clock = origin
        return clock

    def _add(self, op: str, width: int, *inputs: Nets, detail: object = None) -> Nets:
        self._cells.append(Cell(op, width, inputs, detail))
        return outputs_of(len(self._cells) - 1, width)

    def _resolved(self, nets: Nets) -> Nets:
        """What drives `nets`, past any signals on the way."""
        found, drivers = [], self._drivers
        for net in nets:
            hops = len(drivers)
            while net in drivers:
                net, hops = drivers[net], hops - 1
                if hops < 0:
                    raise self.refusal(CombinationalLoop(net))
            found.append(int(net))
        return tuple(found)

    def _add_flips(self, patterns: Sequence[str]) -> None:
        paths = self._paths.items() if patterns else ()
        chosen = {id(s): (path, s) for path, s in paths if _fits(path, patterns)}
        taken = {name for name, _ in self._registers.values()}
        for path, signal in chosen.values():
            name = f"{path}$wire" if path in taken else path
            nets = self._nir.signals[signal]
            drivers = tuple(self._drivers[net] for net in nets)
            held = any(net >> 16 in self._registers for net in drivers)
            if not held and signal is not self._sync.clk and signal is not self._sync.rst:
                self._cells.append(Cell("flip", len(nets), ((0,) * len(nets),), (0, 0), name))
                flips = outputs_of(len(self._cells) - 1, len(nets))
                self._drivers.update(
                    zip(nets, self._add("^", len(nets), drivers, flips), strict=True)
                )

    @cached_property
    def _registers(self) -> dict[int, tuple[str, int]]:
        """For each cell that is a register, its name and its first bit in that signal."""
        found: dict[int, tuple[str, int]] = {}
        owners, reads = dict[str, Signal](), Counter[int]()
        for net, driver in self._nir.connections.items():
            if driver < 0 or driver.is_const or driver.bit:
                continue
            cell, (signal, first) = self._nir.cells[driver.cell], self._nir.late_to_signal[net]
            if isinstance(cell, nir.FlipFlop):
                name = self._path(cell, signal.name)
                if not signal.name or owners.setdefault(name, signal) is not signal:
                    name = self._path(cell, f"{signal.name}${len(found)}")
                found[driver.cell] = name, first
            elif isinstance(cell, nir.SyncReadPort):
                name = f"{self._nir.cells[cell.memory].name}.read{reads[cell.memory]}"
                found[driver.cell] = self._path(cell, name), first
                reads[cell.memory] += 1
        return found

    def _path(self, cell: nir.Cell, name: str) -> str:
        return ".".join((*self._nir.modules[cell.module_idx].name[1:], name))

    def _convert(self, index: int, cell: nir.Cell) -> Cell:
        name, first = self._registers.get(index, ("", 0))
        match cell:
            case nir.Operator():
                return Cell(cell.operator, cell.width, cell.inputs)
            case nir.Part():
                detail = cell.stride, cell.value_signed
                return Cell("part", cell.width, (cell.value, cell.offset), detail)
            case nir.Matches():
                return Cell("matches", 1, (cell.value,), cell.patterns)
            case nir.PriorityMatch():
                return Cell("first", len(cell.inputs), ((cell.en,), cell.inputs))
            case nir.AssignmentList():
                each = cell.assignments
                inputs = cell.default, tuple(a.cond for a in each), *(a.value for a in each)
                return Cell("assign", len(cell.default), inputs, tuple(a.start for a in each))
            case nir.FlipFlop():
                return Cell("register", len(cell.data), (cell.data,), (cell.init, first), name)
            case nir.Memory():
                return Cell("rom", cell.width, (), cell.init, self._path(cell, cell.name))
            case nir.SyncWritePort():
                return Cell("write", 0, (cell.addr, cell.data, cell.en), cell.memory)
            case nir.AsyncReadPort():
                return Cell("read", cell.width, (cell.addr, (1,)), cell.memory)
            case nir.SyncReadPort():
                inputs = outputs_of(index, cell.width), (cell.en,), self._read_through(cell)
                data = self._add("assign", cell.width, *inputs, detail=(0,))
                return Cell("register", cell.width, (data,), (0, first), name)
        raise Unsupported(f"a {type(cell).__name__} cell", cell.src_loc)

    def _read_through(self, port: nir.SyncReadPort) -> Nets:
        """What a synchronous port reads, with this clock's writes if it is transparent to them."""
        width = port.width
        value = self._add("read", width, port.addr, (port.en,), detail=port.memory)
        for write in (self._nir.cells[index] for index in port.transparent_for):
            hit = self._add("&", width, write.en, self._add("==", 1, port.addr, write.addr) * width)
            changes = self._add("&", width, hit, self._add("^", width, value, write.data))
            value = self._add("^", width, value, changes)
        return value
