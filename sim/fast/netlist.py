"""An Amaranth design as a flat netlist, refused by name if it is not single-clock logic.

This module and `lower` read Amaranth's internal netlist, which is why Amaranth's minor version
is pinned. It is the one that Amaranth writes Verilog from, and going on through Yosys would add
a start-up and a round trip through text to every compile.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TypeAlias

from amaranth import ClockDomain, Fragment, Signal, Value
from amaranth.hdl import DriverConflict, ShapeLike, ValueLike, _ir
from amaranth.hdl import _nir as nir
from amaranth.lib import wiring

from bitneuron.support.errors import BitneuronError

MAX_MEMORY_BITS = 1 << 22

Probe: TypeAlias = ValueLike | str
"""A value of the design, or the dotted name of a signal in it, such as `"lfsr0.state"`."""

_REFUSED = {
    nir.IOBuffer: "an I/O buffer",
    nir.AsyncPrint: "a Print statement",
    nir.SyncPrint: "a Print statement",
    nir.AsyncProperty: "an Assert, Assume or Cover statement",
    nir.SyncProperty: "an Assert, Assume or Cover statement",
    nir.AnyValue: "AnyConst or AnySeq",
    nir.Initial: "Initial",
}


class Unsupported(BitneuronError):
    """The design holds something that the fast runner cannot simulate."""

    def __init__(self, what: str, where: tuple[str, int] | None = None) -> None:
        place = f" ({where[0]}, line {where[1]})" if where else ""
        super().__init__(f"the fast runner cannot simulate {what}{place}")


@dataclass(frozen=True)
class Pin:
    """An input, an output or a probe, with its nets, lowest first."""

    shape: ShapeLike
    nets: tuple[int, ...]
    init: int = 0


class Netlist:
    """The cells of `component`, its `inputs`, and its `outputs` followed by `probes`.

    Nets are Amaranth's: 0 and 1 are constants, negative nets are signals' bits, which
    `connections` maps to their drivers, and the rest are cells' outputs.
    """

    def __init__(
        self, component: wiring.Component, probes: Mapping[str, Probe], *, reset: bool
    ) -> None:
        fragment = Fragment.get(component, None)
        if "sync" not in fragment.domains:
            fragment.add_domains(ClockDomain("sync"))
        self._sync = fragment.domains["sync"]
        inputs: dict[str, ValueLike] = {}
        outputs: dict[str, Probe] = {}
        for path, member, port in component.signature.flatten(component):
            (inputs if member.flow == wiring.In else outputs)["__".join(map(str, path))] = port
        if reset:
            inputs["rst"] = self._sync.rst
        for name, probe in probes.items():
            if name in inputs or name in outputs:
                raise BitneuronError(f"the probe {name!r} has the name of a port")
            outputs[name] = probe
            if not isinstance(probe, str):
                outputs[name] = wire = Signal.like(probe, name=name)
                fragment.add_statements("comb", wire.eq(probe))

        ports = [(name, Value.cast(port), _ir.PortDirection.Input) for name, port in inputs.items()]
        ports += [
            (name, Value.cast(port), _ir.PortDirection.Output)
            for name, port in outputs.items()
            if not isinstance(port, str)
        ]
        self._netlist = nir.Netlist()
        try:
            _ir._emit_netlist(self._netlist, fragment.prepare(ports=ports))
        except DriverConflict as error:
            raise Unsupported(f"a signal with two drivers: {error}") from error
        self.cells: list[nir.Cell] = self._netlist.cells
        self.connections: dict[int, int] = self._netlist.connections
        self.inputs = {name: self._pin(port) for name, port in inputs.items()}
        self.outputs = {name: self._pin(port) for name, port in outputs.items()}

    def _pin(self, port: Probe) -> Pin:
        if isinstance(port, str):
            port = self._find(port)
        signal = Value.cast(port)
        return Pin(port.shape(), tuple(self._netlist.signals[signal]), signal.init)

    def _find(self, path: str) -> Signal:
        signals = {
            ".".join((*module.name[1:], name)): signal
            for module in self._netlist.modules
            for signal, name in module.signal_names.items()
        }
        if path not in signals:
            alike = [name for name in signals if name.endswith(f".{path}")][:4]
            nearest = ", ".join(alike or get_close_matches(path, signals, n=4, cutoff=0))
            raise BitneuronError(
                f"the design has no signal named {path!r}: the nearest are {nearest}"
            )
        return signals[path]

    def signal(self, net: int) -> Signal:
        """The signal that a negative net is a bit of."""
        return self._netlist.late_to_signal[net][0]

    def origin(self, net: int) -> int:
        """The last signal bit on the way from `net` to whatever drives it."""
        seen = set()
        while self.connections[net] < 0 and net not in seen:
            seen.add(net)
            net = self.connections[net]
        return net

    def require_no_loops(self) -> None:
        """Refuse a combinational loop anywhere, as Amaranth does before it writes Verilog."""
        try:
            self._netlist.check_comb_cycles()
        except nir.CombinationalCycle as error:
            through = re.search(r"(.+):(\d+): signal (\S+)", str(error).replace("  ", ""))
            where = f" through {through[3]} (line {through[2]})" if through else ""
            raise BitneuronError(f"there is a combinational loop{where}") from error

    def survivors(self) -> list[tuple[str, tuple[str, int]]]:
        """Whatever keeps its state through a synchronous reset, and where it is in the source."""
        found = [
            (f"the memory {self.cells[cell.memory].name}", self.cells[cell.memory].src_loc)
            for cell in self.cells
            if isinstance(cell, nir.SyncWritePort | nir.SyncReadPort)
        ]
        for net, driver in self.connections.items():
            if driver > 1 and isinstance(cell := self.cells[driver >> 16], nir.FlipFlop):
                signal = self.signal(net)
                if signal.reset_less:
                    found.append((f"the reset_less register {signal.name}", signal.src_loc))
                elif self.signal(cell.clk) is not self._sync.clk:
                    found.append((f"{signal.name}, as it is not in the rig's domain", cell.src_loc))
        return found

    def single_clock(self) -> int | None:
        """Refuse all but single-clock logic, and return the clock's net, if there is one."""
        clock = None
        memories = [cell for cell in self.cells if isinstance(cell, nir.Memory)]
        if sum(memory.width * memory.depth for memory in memories) > MAX_MEMORY_BITS:
            raise Unsupported(f"more than {MAX_MEMORY_BITS:,} bits of memory")
        for cell in self.cells:
            if isinstance(cell, nir.Instance):
                raise Unsupported(f"an Instance of {cell.type}", cell.src_loc)
            if type(cell) in _REFUSED:
                raise Unsupported(_REFUSED[type(cell)], cell.src_loc)
            if not hasattr(cell, "clk"):
                continue
            origin, name = self.origin(cell.clk), self.signal(cell.clk).name
            if cell.clk_edge != "pos":
                raise Unsupported(f"the falling edge of {name}", cell.src_loc)
            if getattr(cell, "arst", 0) != 0:
                raise Unsupported("an asynchronous reset", cell.src_loc)
            if self.connections[origin] >> 16 != 0:
                raise Unsupported(f"{name}, a clock made by logic", cell.src_loc)
            if clock is not None and origin != clock:
                raise Unsupported(f"two clocks, {self.signal(clock).name} and {name}")
            clock = origin
        return clock

    def text(self) -> str:
        """All that the design's behaviour depends on, for a cache key."""
        pins = [
            (name, repr(pin.shape), pin.nets, pin.init)
            for name, pin in (*self.inputs.items(), *self.outputs.items())
        ]
        return repr((self.cells, self.connections, pins))
