"""The front end: from an Amaranth design to `Logic`, refused by name unless it has one clock.

This module alone reads Amaranth's internal netlist (NIR), which is why Amaranth's minor version is
pinned. It is the one that Amaranth writes Verilog from, and going on through Yosys would add a
start-up and a round trip through text to every compile.

In NIR each bit of a signal is a negative net, and `connections` says what drives it, which may be
another signal. `Logic` has no signals, so each is replaced by the cell output that it stands for.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from amaranth import ClockDomain, Elaboratable, Fragment, Signal, Value
from amaranth.hdl import DriverConflict, ValueCastable, ValueLike, _ir
from amaranth.hdl import _nir as nir
from amaranth.lib import wiring

from bitneuron.hdl.source import one_design
from bitneuron.sim.fast import saboteurs
from bitneuron.sim.fast.logic import (
    Alias,
    Assignments,
    Cell,
    CombinationalLoop,
    External,
    Logic,
    Matches,
    Memory,
    Nets,
    Operator,
    PartSelect,
    Pin,
    PriorityMatch,
    ReadPort,
    Register,
    Unsupported,
    WritePort,
    cell_of,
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
    """`design`, elaborated. Its pins are its `ports`, the `reset`, and the `probes`."""

    def __init__(
        self,
        design: Elaboratable,
        probes: Mapping[str, Probe],
        *,
        reset: bool | str,
        ports: Ports | None = None,
    ) -> None:
        with one_design():
            fragment = Fragment.get(design, None)
        if "sync" not in fragment.domains:
            fragment.add_domains(ClockDomain("sync"))
        self._sync = fragment.domains["sync"]
        pins = _ports(design, ports)
        if reset:
            name = reset if isinstance(reset, str) else "rst"
            if name in pins:
                raise BitneuronError(f"the reset is the input {name}, but a port has that name")
            if self._sync.rst is None:
                raise BitneuronError("reset=True needs a reset, but the sync domain has none")
            pins[name] = self._sync.rst, _ir.PortDirection.Input
        for name, probe in probes.items():
            if name in pins:
                raise BitneuronError(f"the probe {name!r} has the name of a port")
            if not isinstance(probe, str):
                pins[name] = Signal.like(probe, name=name), _ir.PortDirection.Output
                fragment.add_statements("comb", pins[name][0].eq(probe))

        self._probes = {name for name, probe in probes.items() if not isinstance(probe, str)}
        self._nir = nir.Netlist()
        listed = [(name, Value.cast(port), flow) for name, (port, flow) in pins.items()]
        try:
            _ir._emit_netlist(self._nir, fragment.prepare(ports=listed))
        except DriverConflict as error:
            raise Unsupported(f"a signal with two drivers: {error}") from error
        self._pins = {name: port for name, (port, _) in pins.items()}
        self._pins |= {k: self._find(path) for k, path in probes.items() if isinstance(path, str)}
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
            if driver > 1 and isinstance(cell := cells[cell_of(driver)], nir.FlipFlop):
                signal = self._signal(net)
                if signal.reset_less:
                    found.append((f"the reset_less register {signal.name}", signal.src_loc))
                elif self._signal(cell.clk) is not self._sync.clk:
                    found.append((f"{signal.name}, as it is not in the rig's domain", cell.src_loc))
        return found

    def logic(self, flippable: Sequence[str] = (), stuck_at: int | None = None) -> Logic:
        """The design, with a saboteur on each wire whose name fits one of `flippable`.

        A ROM whose name fits becomes a RAM, so that each lane has its own copy to strike.
        """
        clock, top = self._single_clock(), self._nir.top
        logic = Logic([External()] * len(self._nir.cells))
        self._drivers = {net: int(driver) for net, driver in self._nir.connections.items()}
        for name in top.ports_i.keys() - self._pins.keys():  # Another domain's clock and reset.
            self._drivers[top.ports_i[name][0]] = 0
        if clock is not None:
            (self._drivers[clock],) = logic.add(External(is_clock=True), 1)
        if flippable:
            self._add_saboteurs(logic, flippable, stuck_at)

        for index, cell in enumerate(self._nir.cells[1:], 1):
            logic.cells[index] = self._convert(logic, index, cell)
        written = {cell.memory for cell in logic.cells if isinstance(cell, WritePort)}
        for index, each in enumerate(logic.cells):
            if isinstance(each, Memory) and (index in written or _fits(each.name, flippable)):
                logic.cells[index] = each._replace(read_only=False)

        for name, port in self._pins.items():
            signal = Value.cast(port)
            if name in top.ports_i:
                start, width = top.ports_i[name]
                pins, nets = logic.inputs, outputs_of(0, start + width)[start:]
            else:
                pins, nets = logic.outputs, self._nir.signals[signal]
            pins[name] = Pin(Port.of(name, port.shape()), nets, signal.init)
        return logic.rewired(self._resolved)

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
            if cell_of(connections[origin]) != 0:
                raise Unsupported(f"{name}, a clock made by logic", cell.src_loc)
            if clock is not None and origin != clock:
                raise Unsupported(f"two clocks, {self._signal(clock).name} and {name}")
            clock = origin
        return clock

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

    def _upstream(self, net: int) -> Iterator[int]:
        """The signal bits that drive `net`, the nearest first, and at last a cell or a constant."""
        self._resolved((net,))  # This refuses a loop of signals.
        while net in self._drivers:
            net = self._drivers[net]
            yield net

    def _add_saboteurs(self, logic: Logic, patterns: Sequence[str], stuck_at: int | None) -> None:
        """Give each net one saboteur, however many of its names fit the patterns."""
        chosen = {
            path: self._nir.signals[signal]
            for path, signal in self._paths.items()
            if _fits(path, patterns)
            and path not in self._probes
            and signal is not self._sync.clk
            and signal is not self._sync.rst
        }
        named = {net for nets in chosen.values() for net in nets}
        register_names = {name for name, _ in self._registers.values()}
        controls: dict[int, int] = {}  # By the source of the net that each strikes.
        gates: dict[int, int] = {}  # By the signal bit that each drives.
        for path, nets in chosen.items():
            if any(cell_of(self._drivers[net]) in self._registers for net in nets):
                continue  # A register can be struck as it is.
            name = f"{path}$wire" if path in register_names else path
            own = saboteurs.add_control(logic, Register(nets, 0, name, on_wire=True), stuck_at)
            control = []
            for bit, net in enumerate(nets):
                *signals, source = net, *self._upstream(net)
                if source in (0, 1):  # Wires that are tied to a constant are not thereby one net.
                    source = next(each for each in reversed(signals) if each in named)
                flip_flop = self._registers.get(cell_of(source))
                if flip_flop and _fits(flip_flop[0], patterns):
                    controls[source] = source
                control.append(controls.setdefault(source, own[bit]))
                if control[bit] != own[bit]:
                    logic.aliases.append(Alias(name, bit, control[bit], on_wire=True))
                if control[bit] == source or not named.isdisjoint(signals[1:]):
                    control[bit] = 0  # The fault comes down from where the net is struck.
            drivers = tuple(self._drivers[net] for net in nets)
            outputs = saboteurs.add_gate(logic, drivers, tuple(control), stuck_at)
            gates.update(zip(nets, outputs, strict=True))
        self._drivers.update(gates)

    @cached_property
    def _registers(self) -> dict[int, tuple[str, int]]:
        """For each cell that is a register, its name and its first bit in that signal."""
        found: dict[int, tuple[str, int]] = {}
        owners: dict[str, Signal] = {}
        reads = Counter[int]()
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

    def _convert(self, logic: Logic, index: int, cell: nir.Cell) -> Cell:
        name, first_bit = self._registers.get(index, ("", 0))
        match cell:
            case nir.Operator():
                return Operator(cell.operator, cell.width, cell.inputs)
            case nir.Part():
                return PartSelect(
                    cell.width, cell.value, cell.offset, cell.stride, cell.value_signed
                )
            case nir.Matches():
                return Matches(cell.value, cell.patterns)
            case nir.PriorityMatch():
                return PriorityMatch(cell.en, cell.inputs)
            case nir.AssignmentList():
                return Assignments(
                    cell.default,
                    conditions=tuple(each.cond for each in cell.assignments),
                    values=tuple(each.value for each in cell.assignments),
                    starts=tuple(each.start for each in cell.assignments),
                )
            case nir.FlipFlop():
                keep = bool(cell.attributes.get("keep"))
                return Register(cell.data, cell.init, name, first_bit, keep)
            case nir.Memory():
                return Memory(cell.width, cell.init, self._path(cell, cell.name), read_only=True)
            case nir.SyncWritePort():
                return WritePort(cell.memory, cell.addr, cell.data, cell.en)
            case nir.AsyncReadPort():
                return ReadPort(cell.memory, cell.width, cell.addr, enable=1)
            case nir.SyncReadPort():
                # It becomes a combinational port, and a register that loads while it is enabled.
                row, held = self._read_through(logic, cell), outputs_of(index, cell.width)
                data = logic.add(Assignments(held, (cell.en,), (row,), (0,)), cell.width)
                return Register(data, 0, name, first_bit)
        raise Unsupported(f"a {type(cell).__name__} cell", cell.src_loc)

    def _read_through(self, logic: Logic, port: nir.SyncReadPort) -> Nets:
        """What a synchronous port reads, with this clock's writes if it is transparent to them."""
        value = logic.add(ReadPort(port.memory, port.width, port.addr, port.en), port.width)
        for write in (self._nir.cells[index] for index in port.transparent_for):
            same_row = logic.add(Operator("==", 1, (port.addr, write.addr)), 1)
            written = logic.operate("&", write.en, same_row * port.width)
            changes = logic.operate("&", written, logic.operate("^", value, write.data))
            value = logic.operate("^", value, changes)
        return value
