"""Refuses a netlist that is not plain two-state logic, and mends what only seems not to be."""

import json
from collections import Counter
from dataclasses import replace

from bitneuron.designs.verilog.netlist import UNDEFINED, Builder, Net, YosysCell, YosysNetlist
from bitneuron.support.cache import cached
from bitneuron.support.errors import BitneuronError
from bitneuron.support.tools import run_yosys, yosys_version
from bitneuron.support.user_code import UserCodeError

MAX_WIDTH = 65_000
"""Amaranth's netlist has room for this many bits in a signal, and in all the inputs together."""


def checked(netlist: YosysNetlist) -> YosysNetlist:
    """`netlist`, in which each net that matters has one driver, and there is no loop."""
    for cell in netlist.cells.values():
        if cell.type in ("$tribuf", "$_TBUF_"):
            name = netlist.wire_of(cell.output[0]).name
            raise UserCodeError(cell.place, f"{name} is a tri-state, which cannot be simulated")
        if not cell.type.startswith("$"):
            raise UserCodeError(cell.place, f"unknown module {cell.type!r}: it is a black box")
    _require_widths(netlist)
    netlist = _without_loop_variables(netlist)
    netlist.require_no_loops()
    given = {net for wire in netlist.inputs.values() for net in wire.nets}
    for wire in netlist.wires.values():
        is_driven = any(net <= 1 or net in netlist.drivers or net in given for net in wire.nets)
        if netlist.observed.intersection(wire.nets) and not is_driven:
            raise UserCodeError(wire.place, f"{wire.name} is used, and nothing drives it")
    return netlist


def _require_widths(netlist: YosysNetlist) -> None:
    if (total := sum(len(wire.nets) for wire in netlist.inputs.values())) > MAX_WIDTH:
        cause = f"the inputs have {total:,} bits, and at most {MAX_WIDTH:,} can be simulated"
        raise UserCodeError(netlist.place, cause)
    for wire in netlist.wires.values():
        if len(wire.nets) > MAX_WIDTH:
            cause = f"{wire.name} has {len(wire.nets):,} bits, and the most is {MAX_WIDTH:,}"
            raise UserCodeError(wire.place, cause)


def _without_loop_variables(netlist: YosysNetlist) -> YosysNetlist:
    """A loop's variable leaves an unread latch, or a driver in each block that uses it."""
    ends = [cell.output for cell in netlist.cells.values()]
    ends += [wire.nets for wire in netlist.inputs.values()]
    contested = {net for net, n in Counter(net for nets in ends for net in nets).items() if n > 1}
    for net in sorted(contested & netlist.observed):
        wire = netlist.wire_of(net)
        raise UserCodeError(wire.place, f"{wire.name} has two drivers")
    builder = Builder(netlist)
    for name, cell in netlist.cells.items():
        is_unread_latch = cell.type == "$dlatch" and netlist.observed.isdisjoint(cell.output)
        if is_unread_latch or (cell.output and contested.issuperset(cell.output)):
            del builder.cells[name]
        elif contested.intersection(cell.output):
            nets = tuple(builder.nets(1)[0] if net in contested else net for net in cell.output)
            builder.cells[name] = replace(cell, outputs=dict.fromkeys(cell.outputs, nets))
    return replace(netlist, cells=builder.cells)


def without_latches(netlist: YosysNetlist) -> YosysNetlist:
    """Each latch that is always open as a plain wire. Any other is refused.

    The front end makes a latch wherever an `else` or a `default` is missing. Yosys's SAT solver
    then shows whether the branches cover every case.
    """
    latches = netlist.of_type("$dlatch")
    if not latches:
        return netlist
    builder = Builder(netlist)
    for (name, latch), is_open in zip(latches.items(), _always_open(netlist), strict=True):
        if not is_open:
            what = netlist.wire_of(latch.output[0]).name
            raise UserCodeError(latch.place, f"{what} is a latch: assign it on every path")
        del builder.cells[name]
        builder.add("$buf", latch.place, latch.output, A=latch.inputs["D"])
    netlist = replace(netlist, cells=builder.cells)
    netlist.require_no_loops()
    return netlist


def _always_open(netlist: YosysNetlist) -> list[bool]:
    latches = list(netlist.of_type("$dlatch").values())
    enables = [latch.inputs["EN"][0] for latch in latches]

    def described(cell: YosysCell) -> dict[str, object]:
        # An enable is x in the cases that `full_case` or `unique` says cannot happen.
        ends = {**cell.inputs, **cell.outputs}.items()
        connections = {port: list(map(bit, nets)) for port, nets in ends}
        return {"type": cell.type, "parameters": cell.parameters, "connections": connections}

    def bit(net: Net) -> Net | str:
        return net if net > 1 else str(abs(net))

    cells = [x for x in netlist.cells_of(sorted(netlist.cone(enables))) if "Y" in x.outputs]
    module = {
        "cells": {f"cell{k}": described(cell) for k, cell in enumerate(cells) if cell.parameters},
        "netnames": {f"enable{k}": {"bits": [bit(net)]} for k, net in enumerate(enables)},
    }
    text = json.dumps({"modules": {"top": module}})
    script = "read_json in.json" + "".join(
        f"; tee -q -a proofs.txt sat -prove enable{k} {latch.number('EN_POLARITY')}"
        for k, latch in enumerate(latches)
    )

    def prove() -> bytes:
        try:
            return run_yosys(script, {"in.json": text}).output("proofs.txt")
        except BitneuronError as error:
            raise UserCodeError(latches[0].place, f"this may be a latch, and {error}") from error

    log = cached("latches", [yosys_version(), script, text], prove).decode()
    return ["SUCCESS" in line for line in log.splitlines() if line.startswith("SAT proof finished")]


def two_state(netlist: YosysNetlist, resets: set[Net]) -> YosysNetlist:
    """`netlist` with 0 for x. A comparison with x finds no match, as no value here is ever x.

    In a simulator a register is x until it is set, so a test for that is refused.
    """
    builder = Builder(netlist)
    for name, cell in netlist.of_type("$eq", "$eqx", "$nex").items():
        operands = [netlist.origins.get(net, net) for nets in cell.inputs.values() for net in nets]
        if UNDEFINED not in operands:
            continue
        for net in netlist.cone(operands) if cell.type != "$eq" else ():
            if _starts_undefined(netlist, net, resets):
                raise UserCodeError(
                    cell.place,
                    f"{netlist.wire_of(net).name} is compared with x, but hardware has no x: "
                    "give it an initial value or a reset",
                )
        del builder.cells[name]
        result = (int(cell.type == "$nex"), *[0] * (len(cell.output) - 1))
        builder.add("$buf", cell.place, cell.output, A=result)
    return replace(netlist, cells=builder.cells).reading({UNDEFINED: 0})


def _starts_undefined(netlist: YosysNetlist, net: Net, resets: set[Net]) -> bool:
    register = netlist.drivers.get(net)
    if register is None or "Q" not in register.outputs or net in netlist.initial:
        return False
    return resets.isdisjoint(netlist.cone(register.sources(register.output.index(net))))
