"""Finds a module's one clock, and turns its clock gates into enables.

A clock gate is the AND of a clock and a latch that is open while that clock is low. The register
behind it then takes a new value on just those edges that the latch's input was high before.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from bitneuron.designs.declaration import Role
from bitneuron.designs.verilog.cells import propagate
from bitneuron.designs.verilog.netlist import Builder, Net, YosysCell, YosysNetlist
from bitneuron.support.user_code import UserCodeError

PREFIX, SUFFIX = r"(?:\w+_|[ias])?", r"(?:_?(?:i|in))?"
"""What usually stands round the name of a clock or a reset, as in `sys_clk`, `aclk` and `rst_i`."""
_CLOCK_NAME = re.compile(rf"{PREFIX}(?:[hp]?clk|clock|ck)(?:_?n)?{SUFFIX}", re.IGNORECASE)


@dataclass(frozen=True)
class _Edge:
    """The moment when `net` goes to `level`, provided that all `enables` are high before it."""

    net: Net
    level: int
    enables: tuple[Net, ...] = ()


def on_one_clock(
    netlist: YosysNetlist, roles: Mapping[str, Role]
) -> tuple[YosysNetlist, list[str]]:
    """The netlist in which every register steps on every clock, and the ports that it has lost.

    Those are the input that clocks the registers, and any unused one that is named or declared as
    a clock.
    """
    ports = {wire.nets[0]: name for name, wire in netlist.inputs.items() if len(wire.nets) == 1}
    gates, builder = _Gates(netlist), Builder(netlist)
    clock: _Edge | None = None
    clocked = netlist.of_type("$dff", "$aldff", "$memwr_v2")
    for name, cell in sorted(clocked.items(), key=lambda item: item[1].place):
        if cell.type == "$memwr_v2" and not cell.number("CLK_ENABLE"):
            raise UserCodeError(cell.place, f"{cell.memory} is a latch: write it on a clock")
        edge = gates.edge(cell.inputs["CLK"][0], cell.number("CLK_POLARITY"))
        clock = clock or edge
        if edge.net not in ports:
            wire = netlist.wire_of(cell.inputs["CLK"][0]).name
            cause = f"{wire} is a second clock, or one made by logic: use an enable"
            raise UserCodeError(cell.place, cause)
        if edge.net != clock.net:
            cause = f"{ports[edge.net]} is a second clock, beside {ports[clock.net]}"
            raise UserCodeError(cell.place, cause)
        if edge.level != clock.level:
            raise UserCodeError(cell.place, f"both edges of the clock {ports[edge.net]} are used")
        builder.cells[name] = _enabled(builder, cell, edge.enables)
    # A gate's latch reads the clock, and that is no use of it as data.
    latches = {k: x for k, x in netlist.of_type("$dlatch").items() if id(x) in gates.latches}
    for name in latches:
        del builder.cells[name]
    used = replace(netlist, cells=dict(builder.cells)).observed
    for latch in latches.values():
        builder.add("$buf", latch.place, latch.output, A=latch.inputs["D"])
    idle = {}
    for net, name in ports.items():
        is_clock = clock is not None and net == clock.net
        is_declared = name in roles and roles[name].kind == "clock"
        place = netlist.inputs[name].place
        if (is_clock or is_declared) and net in used:
            raise UserCodeError(place, f"the clock {name} is used as data")
        if is_clock and name in roles and not is_declared:
            raise UserCodeError(place, f"{name} is the clock, so it can have no other role")
        is_named = name not in roles and net not in used and _CLOCK_NAME.fullmatch(name)
        if is_clock or is_declared or is_named:
            idle[name] = 1 - clock.level if clock else 0
    return replace(netlist, cells=builder.cells).tied(idle), list(idle)


def _enabled(builder: Builder, cell: YosysCell, enables: tuple[Net, ...]) -> YosysCell:
    """A flip-flop or a write port with no clock pin, which does nothing unless all are enabled."""
    inputs = {port: nets for port, nets in cell.inputs.items() if port != "CLK"}
    for enable in enables:
        if cell.type == "$memwr_v2":
            masked = {x: builder.select(cell.place, enable, (x,), (0,)) for x in set(inputs["EN"])}
            inputs["EN"] = tuple(masked[net][0] for net in inputs["EN"])
        else:
            inputs["D"] = builder.select(cell.place, enable, inputs["D"], cell.output)
    return replace(cell, inputs=inputs)


class _Gates:
    """Follows clocks back through buffers, inverters and clock gates, and notes their latches."""

    def __init__(self, netlist: YosysNetlist) -> None:
        self._netlist = netlist
        self.latches: set[int] = set()
        """The `id` of each."""

    def edge(self, net: Net, level: int) -> _Edge:
        """Where the edge that takes `net` to `level` comes from."""
        net, level = self._behind_inverters(net, level)
        gate = self._netlist.drivers.get(net)
        if gate and gate.type in ("$and", "$logic_and") and level == 1:
            operands = gate.sources(gate.output.index(net))
            for clock, held in (operands, operands[::-1]) if len(operands) == 2 else ():
                latch = self._netlist.drivers.get(self._netlist.origins.get(held, held))
                if latch and latch.type == "$dlatch" and self._is_open_before(latch, clock):
                    self.latches.add(id(latch))
                    source = self.edge(clock, 1)
                    return replace(source, enables=(*source.enables, held))
        return _Edge(net, level)

    def _is_open_before(self, latch: YosysCell, clock: Net) -> bool:
        """Whether `latch` is open just while `clock` is low."""
        source, high = self._behind_inverters(clock, 1)
        (enable,), opening = latch.inputs["EN"], latch.number("EN_POLARITY")
        levels = [propagate(self._netlist, {source: x}, [enable]) for x in (1 - high, high)]
        return [known.get(enable) for known in levels] == [opening, 1 - opening]

    def _behind_inverters(self, net: Net, level: int) -> tuple[Net, int]:
        while (cell := self._netlist.drivers.get(net)) is not None:
            if cell.type not in ("$buf", "$not", "$logic_not"):
                break
            if len(sources := cell.sources(cell.output.index(net))) > 1:
                break
            net, level = sources[0], level ^ (cell.type != "$buf")
        return net, level
