"""Static timing analysis of a routed design, from the SDF file that nextpnr writes.

nextpnr's own Fmax silently leaves out every path through a pin for which it has no delay. So the
analysis is done again here. The pins are the nodes of a graph, whose arcs are the delays of wires
and cells. Arrival times start at the outputs of registers, and are carried forward in topological
order. The longest path is the one with the latest arrival, plus the setup time, at the input of a
register. A pin that a path reaches, and that has no timing, takes the `DelayBound` for its
type of cell. If there is none, the design is refused. Where nextpnr's delays for a hard block are
only stand-ins, `CellDelays` replace them.

Every register is taken to be on the rising edge of one clock. Times are in picoseconds.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import NamedTuple

from bitneuron.support.errors import BitneuronError

# A delay is written (least:typical:most), and the last is taken.
_DELAY = r"\(\S*:([-\d.]+)\)"
_CELL = re.compile(r'\(CELLTYPE "(.*)"\)\s*\(INSTANCE (.*)\)')
_WIRE = re.compile(rf"\(INTERCONNECT (\S+)/(\S+) (\S+)/(\S+) {_DELAY}")
_ARC = re.compile(rf"\(IOPATH (\S+) (\S+) {_DELAY}")
_SETUP = re.compile(rf"\(SETUPHOLD \(posedge (\S+)\) \(\w+ (\S+)\) {_DELAY}")


@dataclass(frozen=True)
class DelayBound:
    """The most that the untimed pins of a kind of cell can take.

    For logic, `through` has the delay from each input to any output. For a clocked cell, an input
    needs `setup`, and an output comes `clock_to_output` after the clock.
    """

    through: Mapping[str, int] = field(default_factory=dict)
    setup: int | None = None
    clock_to_output: int | None = None


@dataclass(frozen=True)
class CellDelays:
    """All the timing of one hard block, by the names of its input buses.

    `through` has the delay to any output, and `setups` the setup time. An output also comes
    `clock_to_output` after the clock, unless that is None.
    """

    through: Mapping[str, int]
    setups: Mapping[str, int]
    clock_to_output: int | None


class Pin(NamedTuple):
    """A port of one cell."""

    cell: str
    port: str


class Clocked(NamedTuple):
    """A setup time, or the delay of an output, from the edge at the pin `clock`."""

    clock: Pin
    delay: float


class TimingGraph:
    """The delays in the text of an SDF file."""

    def __init__(self, sdf: str) -> None:
        self.cell_types: dict[str, str] = {}
        self.arcs: dict[Pin, list[tuple[Pin, float]]] = defaultdict(list)
        self.setups: dict[Pin, Clocked] = {}
        self.launches: dict[Pin, Clocked] = {}
        self.wire_delays: dict[Pin, float] = {}
        """For each input that is connected, the delay of the wire to it."""
        self.outputs: dict[str, set[Pin]] = defaultdict(set)
        """For each cell, its outputs that are connected."""
        self.clocks: dict[str, Pin] = {}
        """For each clocked cell, the pin by which the clock reaches it."""
        self._timed_outputs: set[Pin] = set()

        _, wires, *cells = sdf.split("(CELL\n")
        for source, output, sink, port, delay in _WIRE.findall(wires):
            self.arcs[Pin(source, output)].append((Pin(sink, port), float(delay)))
            self.wire_delays[Pin(sink, port)] = float(delay)
            self.outputs[source].add(Pin(source, output))
        for text in cells:
            self._add_cell(text)

    def _add_cell(self, text: str) -> None:
        ((cell_type, cell),) = _CELL.findall(text)
        self.cell_types[cell] = cell_type
        clock_ports = set()
        for port, clock, delay in _SETUP.findall(text):
            self.setups[Pin(cell, port)] = Clocked(Pin(cell, clock), float(delay))
            clock_ports.add(clock)
        if wired := {Pin(cell, port) for port in clock_ports} & self.wire_delays.keys():
            # The clock of a RAM's unused port may be a constant, on a slower wire.
            self.clocks[cell] = min(wired, key=self._edge)
        for source, output, delay in _ARC.findall(text):
            self._timed_outputs.add(Pin(cell, output))
            if source in clock_ports:
                self.launches[Pin(cell, output)] = Clocked(Pin(cell, source), float(delay))
            else:
                self.arcs[Pin(cell, source)].append((Pin(cell, output), float(delay)))

    def apply(self, bounds: Mapping[str, DelayBound]) -> None:
        """Give each untimed pin the bound for its type of cell, if there is one."""
        for pin in filter(self._is_untimed_input, self.wire_delays):
            bound = bounds.get(self.cell_types[pin.cell], DelayBound())
            if pin.port in bound.through:
                for output in self.outputs[pin.cell]:
                    self.arcs[pin].append((output, bound.through[pin.port]))
                    self._timed_outputs.add(output)
            elif bound.setup is not None:
                self.setups[pin] = Clocked(self.clocks[pin.cell], bound.setup)
        for cell, outputs in self.outputs.items():
            bound = bounds.get(self.cell_types[cell], DelayBound())
            if bound.clock_to_output is not None:
                for output in outputs - self._timed_outputs:
                    self.launches[output] = Clocked(self.clocks[cell], bound.clock_to_output)
                    self._timed_outputs.add(output)

    def correct(self, delays: Mapping[str, CellDelays]) -> None:
        """Replace all that nextpnr says of these cells."""
        in_sdf = {cell.replace("\\", ""): cell for cell in self.cell_types}
        if missing := delays.keys() - in_sdf.keys():
            raise BitneuronError(
                f"no clock can be shown to be safe: nextpnr has no timing for {min(missing)}"
            )
        by_cell = {in_sdf[name]: each for name, each in delays.items()}
        for pin in [pin for pin in self.setups if pin.cell in by_cell]:
            own, bus = by_cell[pin.cell], pin.port.partition("_")[0]
            clock = self.setups.pop(pin).clock
            if bus in own.setups:
                self.setups[pin] = Clocked(clock, own.setups[bus])
            if bus in own.through:
                self.arcs[pin] += [(output, own.through[bus]) for output in self.outputs[pin.cell]]
        for cell, own in by_cell.items():
            for output in self.outputs[cell]:
                clock = self.launches.pop(output).clock
                if own.clock_to_output is not None:
                    self.launches[output] = Clocked(clock, own.clock_to_output)

    def longest_path(self, pads: Collection[str]) -> float:
        """The shortest clock period. A path may end untimed only at a cell of a type in `pads`."""
        arrivals = {pin: self._edge(x.clock) + x.delay for pin, x in self.launches.items()}
        order = TopologicalSorter({pin: [to for to, _ in arcs] for pin, arcs in self.arcs.items()})
        for pin in reversed(list(order.static_order())):
            if pin in arrivals:
                for to, delay in self.arcs.get(pin, ()):
                    arrivals[to] = max(arrivals.get(to, 0.0), arrivals[pin] + delay)
        for pin in arrivals.keys() & self.wire_delays.keys():
            if self.cell_types[pin.cell] not in pads:
                self._require_timing(pin)
        needs = (
            arrivals[pin] + setup.delay - self._edge(setup.clock)
            for pin, setup in self.setups.items()
            if pin in arrivals
        )
        return max(needs, default=0.0)

    def _edge(self, clock: Pin) -> float:
        """When the clock reaches a pin, after it leaves the global buffer."""
        return self.wire_delays.get(clock, 0.0)

    def _is_untimed_input(self, pin: Pin) -> bool:
        return pin not in self.setups and not self.arcs.get(pin)

    def _require_timing(self, reached: Pin) -> None:
        """Refuse a cell that a path enters, if it may leave by a way that has no delay."""
        outputs = self.outputs[reached.cell]
        # In plain logic whose inputs are timed, an output with no delay is a constant.
        untimed = sorted(outputs - self._timed_outputs) if reached.cell in self.clocks else []
        if outputs and self._is_untimed_input(reached):
            untimed.append(reached)
        if untimed:
            cell_type, name = self.cell_types[reached.cell], reached.cell.replace("\\", "")
            raise BitneuronError(
                f"no clock can be shown to be safe: nextpnr has no timing for the pin "
                f"{untimed[0].port} of the {cell_type} cell {name}"
            )
