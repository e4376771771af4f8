"""A module's reset ports, and the state in which one clock of reset leaves it.

A run starts from the power-on state and asserts the module's own reset for one clock. That clock
is the same in every run, so it is simulated here, once, and its result becomes the initial state.
The module is then a plain component that any rig can restart, with no logic added.

Inputs are 0 during that clock. The exception is a register that the reset loads from an input,
such as a seed. It shows that input until its first step, which takes a multiplexer.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from bitneuron.designs.declaration import Role
from bitneuron.designs.verilog.cells import propagate
from bitneuron.designs.verilog.clocking import PREFIX, SUFFIX
from bitneuron.designs.verilog.netlist import Builder, Net, YosysNetlist, YosysWire, constant
from bitneuron.support.user_code import UserCodeError

type Resets = Mapping[str, int]
"""The active level of each reset port."""

_RESET_NAME, _CLEAR_NAME = (
    re.compile(rf"{PREFIX}(n_?)?(?:{stem})(_?[nbl])?{SUFFIX}", re.IGNORECASE)
    for stem in ("rst|[hp]?reset", "clr|clear")
)
"""Either group, as in `nreset` or `rst_n`, means active low."""


def find_resets(netlist: YosysNetlist, roles: Mapping[str, Role]) -> dict[str, int]:
    """The ports that are declared as resets, and the one that is named as a reset.

    Failing those, a port named as a clear is the reset, if the module has any state.
    """
    levels = {"reset": 1, "reset_n": 0}
    resets = {name: levels[role.kind] for name, role in roles.items() if role.kind in levels}
    names = [k for k, wire in netlist.inputs.items() if len(wire.nets) == 1 and k not in roles]
    named = [match for match in map(_RESET_NAME.fullmatch, names) if match]
    if not (named or resets) and netlist.of_type("$dff", "$aldff", "$memwr_v2"):
        named = [match for match in map(_CLEAR_NAME.fullmatch, names) if match]
    if len(named) > 1:
        cause = f"{named[1][0]} is a second reset, beside {named[0][0]}: declare the role of each"
        raise UserCodeError(netlist.inputs[named[1][0]].place, cause)
    for match in named:
        resets[match[0]] = int(not any(match.groups()))
        _require_named_truly(netlist, match[0], resets[match[0]])
    return resets


def _require_named_truly(netlist: YosysNetlist, port: str, active: int) -> None:
    """Refuse a reset whose name would hold the module in reset for the whole run."""
    wire = netlist.inputs[port]
    following = _following(netlist)
    triggers = netlist.of_type("$aldff").values()
    wanted = [*following.values(), *(cell.inputs["ALOAD"][0] for cell in triggers)]
    asserted, idle = (propagate(netlist, {wire.nets[0]: x}, wanted) for x in (active, 1 - active))
    is_held = any(
        idle.get(load) == cell.number("ALOAD_POLARITY") != asserted.get(load)
        for cell in triggers
        for load in cell.inputs["ALOAD"]
    )
    changed = {q: d for q, d in following.items() if asserted.get(d) != idle.get(d)}
    if not triggers and not any(d in asserted for d in changed.values()):
        # The name's level sets nothing. Does the other level override logic with a constant?
        stop = asserted.keys() | netlist.drivers.keys() - following.keys()
        is_held = any(netlist.cone([d], asserted) - stop - {q} for q, d in changed.items())
    if is_held:
        said, meant, role = ("high", "low", "reset_n") if active else ("low", "high", "reset")
        raise UserCodeError(
            wire.place,
            f"{port} is active {said} by its name, but the logic seems to reset while it is "
            f'{meant}: if so, write (* role = "{role}" *) before the port, or {port} = "{role}" '
            "under [ports] in a TOML file",
        )


def after_reset(netlist: YosysNetlist, resets: Resets) -> YosysNetlist:
    """`netlist` as one clock of reset leaves it, with every asynchronous reset made synchronous."""
    asserted = {netlist.inputs[port].nets[0]: level for port, level in resets.items()}
    zeros = {net: 0 for wire in netlist.inputs.values() for net in wire.nets}
    power_on = {net: netlist.initial.get(net, 0) for net in _following(netlist)}
    state = power_on | _asynchronous_values(netlist, zeros | power_on | asserted)
    netlist = _made_synchronous(netlist, set(asserted))
    if not resets:
        return replace(netlist, initial=state)
    following, writes = _following(netlist), netlist.of_type("$memwr_v2").values()
    wanted = [*following.values(), *(n for x in writes for nets in x.inputs.values() for n in nets)]
    values = propagate(netlist, zeros | state | asserted, wanted)
    initial = {q: values.get(d, 0) for q, d in following.items()}
    loaded = _loading(netlist, state, asserted)
    rows = {name: list(memory.rows) for name, memory in netlist.memories.items()}
    for write in sorted(writes, key=lambda cell: cell.number("PORTID")):
        row, data, mask = (constant(write.inputs[x], values) or 0 for x in ("ADDR", "DATA", "EN"))
        if mask:
            rows[write.memory][row] = rows[write.memory][row] & ~mask | data & mask
    memories = {name: replace(x, rows=tuple(rows[name])) for name, x in netlist.memories.items()}
    return replace(loaded, initial=initial, memories=memories)


def _following(netlist: YosysNetlist) -> dict[Net, Net]:
    """The input of each flip-flop, by its output."""
    registers = netlist.of_type("$dff", "$aldff").values()
    return {q: d for x in registers for q, d in zip(x.output, x.inputs["D"], strict=True)}


def _asynchronous_values(netlist: YosysNetlist, given: Mapping[Net, int]) -> dict[Net, int]:
    """What the asynchronous resets have set before the clock's edge comes."""
    registers = netlist.of_type("$aldff").values()
    wanted = [net for cell in registers for net in (*cell.inputs["ALOAD"], *cell.inputs["AD"])]
    known = propagate(netlist, given, wanted)
    return {
        q: known.get(value, 0)
        for cell in registers
        if known.get(cell.inputs["ALOAD"][0]) == cell.number("ALOAD_POLARITY")
        for q, value in zip(cell.output, cell.inputs["AD"], strict=True)
    }


def _made_synchronous(netlist: YosysNetlist, resets: set[Net]) -> YosysNetlist:
    """Each asynchronous reset as a multiplexer. Only the reset ports may drive one."""
    builder = Builder(netlist)
    for name, cell in netlist.of_type("$aldff").items():
        (load,) = cell.inputs["ALOAD"]
        for net in netlist.cone([load]) - resets - {0, 1}:
            if net not in netlist.drivers or "Q" in netlist.drivers[net].outputs:
                raise UserCodeError(
                    cell.place,
                    "an asynchronous reset must come from a reset port alone, and "
                    f"{netlist.wire_of(net).name} is not one by its name or its declared role",
                )
        high, low = cell.inputs["AD"], cell.inputs["D"]
        if not cell.number("ALOAD_POLARITY"):
            high, low = low, high
        del builder.cells[name]
        builder.add_register(cell.place, cell.output, builder.select(cell.place, load, high, low))
    return replace(netlist, cells=builder.cells)


def _loading(
    netlist: YosysNetlist, state: Mapping[Net, int], asserted: Mapping[Net, int]
) -> YosysNetlist:
    """`netlist`, in which the bits that the reset loads from inputs show those until they step."""
    following = _following(netlist)
    released = {net: 1 - level for net, level in asserted.items()}
    wanted = list(following.values())
    during, after = (propagate(netlist, {**state, **x}, wanted) for x in (asserted, released))
    loaded = {
        q: d
        for q, d in following.items()
        if d not in during
        and q in netlist.observed
        and _read_by(netlist, d, during) != _read_by(netlist, d, after)
    }
    if not loaded:
        return netlist

    # A copy of the logic that makes those bits, with all else as it is during the reset.
    builder, cells = Builder(netlist), netlist.cells_of(netlist.cone(loaded.values(), during))
    copies = {net: builder.nets(1)[0] for cell in cells for net in cell.output}
    shown = {q: builder.nets(1)[0] for q in loaded}
    moved = netlist.reading(shown)
    builder.cells = dict(moved.cells)
    constants = dict.fromkeys(netlist.drivers, 0) | copies | during
    for cell in cells:
        inputs = {
            port: tuple(constants.get(x, x) for x in nets) for port, nets in cell.inputs.items()
        }
        outputs = {port: tuple(copies[x] for x in nets) for port, nets in cell.outputs.items()}
        builder.put(replace(cell, inputs=inputs, outputs=outputs))
    started = builder.nets(1)
    builder.add_register(netlist.place, started, (1,))
    first = tuple(constants.get(d, d) for d in loaded.values())
    builder.add("$mux", netlist.place, tuple(shown.values()), A=first, B=tuple(loaded), S=started)
    wires = {**moved.wires, "$started": YosysWire(("$started",), started, False, netlist.place)}
    for name, wire in netlist.wires.items():
        if not loaded.keys().isdisjoint(wire.nets):
            path = (*wire.path[:-1], f"{wire.path[-1]}$stored")
            wires[f"{name}$stored"] = replace(wire, path=path)
    return replace(moved, cells=builder.cells, wires=wires)


def _read_by(netlist: YosysNetlist, net: Net, known: Mapping[Net, int]) -> set[Net]:
    """The fan-in of `net` that is not `known`, less each side that a multiplexer does not take."""
    seen, waiting = set(), [net]
    while waiting:
        if (net := waiting.pop()) in seen or net in known:
            continue
        seen.add(net)
        cell = netlist.drivers.get(net)
        if cell and cell.type == "$mux" and cell.inputs["S"][0] in known:
            waiting.append(cell.inputs["AB"[known[cell.inputs["S"][0]]]][cell.output.index(net)])
        else:
            waiting += netlist.fan_in.get(net, ())
    return seen
