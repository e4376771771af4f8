"""Written memories as registers, since a reset cannot restore a memory.

Yosys's `memory_map` would take quadratic time: it joins every port to every row, and a loop that
clears a memory makes a port for each row.
"""

from dataclasses import replace
from itertools import groupby

from amaranth.utils import ceil_log2

from bitneuron.designs.verilog.netlist import (
    Additions,
    Net,
    YosysCell,
    YosysNetlist,
    YosysWire,
    constant,
)
from bitneuron.support.user_code import UserCodeError

MAX_WRITTEN_BITS = 1 << 14


def as_registers(netlist: YosysNetlist) -> YosysNetlist:
    """`netlist`, with the registers `NAME[ADDRESS]` for each memory that has a write port."""
    added, wires, ones = Additions(netlist), dict(netlist.wires), set(netlist.ones)
    for name, cell in netlist.cells.items():
        if cell.type != "$mem_v2" or not cell.number("WR_PORTS"):
            continue
        width, depth, first, init = map(cell.number, ("WIDTH", "SIZE", "OFFSET", "INIT"))
        if width * depth > MAX_WRITTEN_BITS:
            cause = f"a memory that is written has at most {MAX_WRITTEN_BITS:,} bits"
            raise UserCodeError(cell.place, f"{cause}, and {name} has {width * depth:,}")
        del added.cells[name]
        rows = {first + k: added.nets(width) for k in range(depth)}
        for address, row in rows.items():
            label = f"{name}[{address}]"
            wires[label] = YosysWire(tuple(label.split(".")), row, False, cell.place)
            ones |= {net for k, net in enumerate(row, (address - first) * width) if init >> k & 1}
        _add_reads(added, cell, rows)
        _add_writes(added, cell, rows)
    return replace(netlist, cells=added.cells, wires=wires, ones=frozenset(ones))


def _add_reads(added: Additions, cell: YosysCell, rows: dict[int, tuple[Net, ...]]) -> None:
    bits, empty = max(1, ceil_log2(len(rows))), (0,) * cell.number("WIDTH")
    wrapped = {address % (1 << bits): row for address, row in rows.items()}
    table = tuple(net for k in range(1 << bits) for net in wrapped.get(k, empty))
    for address, data in cell.ports("RD_PORTS", "RD_ADDR", "RD_DATA"):
        if (fixed := constant(address)) is not None:
            added.add("$buf", cell.place, data, A=rows.get(fixed, empty))
        else:
            added.add("$bmux", cell.place, data, A=table, S=(address + (0,) * bits)[:bits])


def _add_writes(added: Additions, cell: YosysCell, rows: dict[int, tuple[Net, ...]]) -> None:
    """Later ports win, as later statements do."""
    following = {address: list(row) for address, row in rows.items()}
    for address, data, enables in cell.ports("WR_PORTS", "WR_ADDR", "WR_DATA", "WR_EN"):
        fixed = constant(address)
        reached = (row for row in rows if not row >> len(address))
        for row in reached if fixed is None else rows.keys() & {fixed}:
            number = tuple(row >> k & 1 for k in range(len(address)))
            hit = added.add("$eq", cell.place, 1, A=address, B=number) if fixed is None else (1,)
            start = 0
            for enable, run in groupby(enables):
                part = slice(start, start := start + len(list(run)))
                write = added.add("$and", cell.place, 1, A=hit, B=(enable,))
                old = tuple(following[row][part])
                new = added.add("$mux", cell.place, len(old), A=old, B=data[part], S=write)
                following[row][part] = new
    clocks = {
        (net, cell.number("WR_CLK_POLARITY") >> k & 1)
        for k, net in enumerate(cell.inputs["WR_CLK"])
    }
    if len(clocks) > 1 or cell.number("WR_CLK_ENABLE").bit_count() < cell.number("WR_PORTS"):
        raise UserCodeError(cell.place, "this memory is a latch, or is written on a second clock")
    ((clock, rising),) = clocks
    for row, word in following.items():
        added.add_register(cell.place, clock, rising, rows[row], tuple(word))
