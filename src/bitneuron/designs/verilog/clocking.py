"""Hands a module's clock and reset over to the `sync` domain, or says why they cannot be."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from bitneuron.designs.verilog.front_end import fold_constants
from bitneuron.designs.verilog.memories import as_registers
from bitneuron.designs.verilog.netlist import Additions, Net, YosysCell, YosysNetlist
from bitneuron.support.user_code import UserCodeError

_BEFORE, _AFTER = r"(?:\w+_|[ias])?", r"(?:_?(?:i|in))?"
_CLOCK = re.compile(rf"{_BEFORE}(?:[hp]?clk|clock|ck)(?:_?n)?{_AFTER}", re.IGNORECASE)
_RESETS = [
    re.compile(rf"{_BEFORE}(n_?)?(?:{stem})(_?[nbl])?{_AFTER}", re.IGNORECASE)
    for stem in ("rst|[hp]?reset", "clr|clear")
]
"""Names for a reset, the second tried only if the first fits no port. A group means active low."""


@dataclass(frozen=True)
class Reset:
    """A module's reset port, which does nothing while it is at `idle`."""

    port: str
    idle: int
    asynchronous: bool


@dataclass(frozen=True)
class Clocked:
    """A netlist whose registers start as `reset` leaves them, and that has no `clocks` ports."""

    netlist: YosysNetlist
    clocks: tuple[str, ...]
    reset: Reset | None


@lru_cache(4)
def clocked(netlist: YosysNetlist) -> Clocked:
    """Check that `netlist` is single-clock logic, and find its clock, reset and initial state."""
    netlist = as_registers(netlist)
    netlist.require_no_loops()
    wanted = (net for wire in netlist.outputs.values() for net in wire.nets)
    live = netlist.cone(wanted, through_registers=True)
    netlist = _only_logic(netlist, live)
    clocks = _clocks(netlist, live)
    port, named_low = _reset_port(netlist, clocks)
    asynchronous = any(cell.type == "$aldff" for cell in netlist.cells.values())
    netlist, reset = _made_synchronous(netlist, port), None
    if port is not None:
        idle, netlist = _after_reset(netlist, netlist.inputs[port].nets[0], named_low, live)
        reset = Reset(port, idle, asynchronous)
    inputs = {name: wire for name, wire in netlist.inputs.items() if name not in clocks}
    return Clocked(replace(netlist, inputs=inputs), clocks, reset)


def _only_logic(netlist: YosysNetlist, live: set[Net]) -> YosysNetlist:
    """Refuse what is not logic, but drop the unread latch that a loop's counter can leave."""
    cells = dict(netlist.cells)
    for name, cell in netlist.cells.items():
        nets = [net for nets in cell.outputs.values() for net in nets]
        if cell.type in ("$tribuf", "$_TBUF_"):
            what = netlist.wire_of(nets[0]).name
            raise UserCodeError(cell.place, f"{what} is a tri-state, which cannot be simulated")
        if not cell.type.startswith("$"):
            raise UserCodeError(cell.place, f"unknown module {cell.type!r}: it is a black box")
        if cell.type == "$dlatch":
            for net in live.intersection(nets):
                what = netlist.wire_of(net).name
                raise UserCodeError(cell.place, f"{what} is a latch: assign it on every path")
            del cells[name]
    given = {net for wire in netlist.inputs.values() for net in wire.nets}
    for wire in netlist.wires.values():
        read = live.intersection(wire.nets)
        if read and not any(net in netlist.drivers or net in given for net in wire.nets):
            raise UserCodeError(wire.place, f"{wire.name} is used, and nothing drives it")
    return replace(netlist, cells=cells)


def _clocks(netlist: YosysNetlist, live: set[Net]) -> tuple[str, ...]:
    """The input that clocks every register on one edge, and any unused one named as a clock."""
    ports = {wire.nets[0]: name for name, wire in netlist.inputs.items() if len(wire.nets) == 1}
    registers = [cell for cell in netlist.cells.values() if "CLK" in cell.inputs]
    edges: list[tuple[Net, int]] = []
    for cell in sorted(registers, key=lambda cell: cell.place):
        net, rising = _source(netlist, cell.inputs["CLK"][0], cell.number("CLK_POLARITY"))
        edges.append((net, rising))
        if net not in ports:
            name = netlist.wire_of(cell.inputs["CLK"][0]).name
            cause = f"{name} is a second clock, or one made by logic: use an enable"
        elif net != edges[0][0]:
            cause = f"{ports[net]} is a second clock, beside {ports[edges[0][0]]}"
        elif rising != edges[0][1]:
            cause = f"both edges of the clock {ports[net]} are used"
        else:
            continue
        raise UserCodeError(cell.place, cause)
    read = [net for wire in netlist.outputs.values() for net in wire.nets]
    read += [net for cell in registers for net in cell.inputs["D"] if net in live]
    data = netlist.cone(read)
    for net, name in ports.items():
        if net in data and edges and net == edges[0][0]:
            raise UserCodeError(netlist.inputs[name].place, f"the clock {name} is used as data")
    return tuple(
        name
        for net, name in ports.items()
        if net not in data and (_CLOCK.fullmatch(name) or (edges and net == edges[0][0]))
    )


def _source(netlist: YosysNetlist, net: Net, level: int) -> tuple[Net, int]:
    """The net behind any copies and inverters of `net`, and its level when that is at `level`."""
    for _ in netlist.cells:
        cell = netlist.drivers.get(net)
        if cell is None or cell.type not in ("$buf", "$not", "$logic_not"):
            break
        if len(sources := cell.sources(net)) > 1:
            break
        net, level = sources[0], level ^ (cell.type != "$buf")
    return net, level


def _reset_port(netlist: YosysNetlist, clocks: tuple[str, ...]) -> tuple[str | None, bool]:
    """The input that is named as a reset, and whether it is named as active low."""
    names = [n for n, wire in netlist.inputs.items() if len(wire.nets) == 1 and n not in clocks]
    for pattern in _RESETS:
        if found := [match for match in map(pattern.fullmatch, names) if match]:
            if len(found) > 1:
                cause = f"{found[1][0]} is a second reset, beside {found[0][0]}"
                raise UserCodeError(netlist.inputs[found[1][0]].place, cause)
            return found[0][0], any(found[0].groups())
    return None, False


def _made_synchronous(netlist: YosysNetlist, reset: str | None) -> YosysNetlist:
    """Each asynchronous reset as a multiplexer. Only the reset port may drive one."""
    allowed = {0, 1, *(netlist.inputs[reset].nets if reset else ())}
    added = Additions(netlist)
    for name, cell in netlist.cells.items():
        if cell.type != "$aldff":
            continue
        for net in netlist.cone(cell.inputs["ALOAD"]) - allowed:
            if net not in netlist.drivers or "Q" in netlist.drivers[net].outputs:
                cause = "an asynchronous reset must be the reset port alone, such as rst or rst_n"
                raise UserCodeError(cell.place, f"{cause}, not {netlist.wire_of(net).name}")
        low, high = cell.inputs["D"], cell.inputs["AD"]
        if not cell.number("ALOAD_POLARITY"):
            low, high = high, low
        d = added.add("$mux", cell.place, len(low), A=low, B=high, S=cell.inputs["ALOAD"])
        clock, rising = cell.inputs["CLK"][0], cell.number("CLK_POLARITY")
        added.add_register(cell.place, clock, rising, cell.outputs["Q"], d)
        del added.cells[name]
    return replace(netlist, cells=added.cells)


def _after_reset(
    netlist: YosysNetlist, reset: Net, named_low: bool, live: set[Net]
) -> tuple[int, YosysNetlist]:
    """The level at which `reset` is idle, and the netlist that starts as it leaves the registers.

    The active level is the one that forces more bits, since names often omit a low polarity.
    """
    plain = netlist.without_buffers()
    tied = fold_constants([plain.reading({reset: level}) for level in (0, 1)])
    effects = [_effects(netlist, folded.cells) for folded in tied]
    low, high = (sum(e[net] in (0, 1) for net in live.intersection(e)) for e in effects)
    active = int(not named_low) if low == high else int(high > low)
    ones, touched = set(netlist.ones), plain.fan_out(reset)
    for cell in (cell for cell in plain.cells.values() if cell.type == "$dff"):
        for net, source in zip(cell.outputs["Q"], cell.inputs["D"], strict=True):
            effect = effects[active][net]
            if source not in touched or effect == net:
                continue
            if effect is not None:
                (ones.add if effect else ones.discard)(net)
            elif net in live:
                name = netlist.wire_of(net).name
                cause = f"the reset must set {name} to a constant, or leave it alone"
                raise UserCodeError(cell.place, cause)
    return 1 - active, replace(netlist, ones=frozenset(ones))


def _effects(netlist: YosysNetlist, folded: Mapping[str, YosysCell]) -> dict[Net, Net | None]:
    """What each register takes next in `folded`: a constant, itself, or None for anything else."""
    return {
        net: after if after <= 1 else net if after == before else None
        for name, cell in netlist.cells.items()
        if cell.type == "$dff"
        for net, before, after in zip(
            cell.outputs["Q"], folded[name].outputs["Q"], folded[name].inputs["D"], strict=True
        )
    }
