"""Verilog's arrays as memories whose rows count from 0, or as registers.

An array stays a memory if it is only read, or if it is a RAM: large, and written at a few varying
addresses. Any other, such as a delay line or a small buffer, becomes a register for each row, as it
does in synthesis. Yosys's `memory_map` would take quadratic time for that: it joins every port to
every row, and a loop that clears an array makes a port for each row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from amaranth.utils import ceil_log2

from bitneuron.designs.verilog.cells import propagate
from bitneuron.designs.verilog.netlist import (
    Builder,
    Net,
    Word,
    YosysCell,
    YosysMemory,
    YosysNetlist,
    YosysWire,
    constant,
    constant_word,
    path_of,
)
from bitneuron.support.user_code import UserCodeError

MAX_REGISTER_BITS = 256
"""A written array of up to so many bits is registers."""
MAX_RAM_PORTS = 4
_MAX_MULTIPLEXERS = 1 << 18


def with_rows(netlist: YosysNetlist) -> YosysNetlist:
    """`netlist` with each memory's contents filled in, and each address turned into a row.

    Outside the array a write does nothing, and a read gives 0.
    """
    builder = Builder(netlist)
    rows = {name: list(memory.rows) for name, memory in netlist.memories.items()}
    contents = netlist.of_type("$meminit_v2")
    for name, cell in sorted(contents.items(), key=lambda item: item[1].number("PRIORITY")):
        del builder.cells[name]
        _initialise(rows[cell.memory], netlist.memories[cell.memory], cell)
    for name, cell in netlist.of_type("$memrd_v2", "$memwr_v2").items():
        row, inside = _row(builder, netlist.memories[cell.memory], cell)
        if cell.type == "$memrd_v2":
            data, empty = builder.nets(len(cell.output)), (0,) * len(cell.output)
            builder.cells[name] = replace(cell, inputs={"ADDR": row}, outputs={"DATA": data})
            builder.add(
                "$buf", cell.place, cell.output, A=builder.select(cell.place, inside, data, empty)
            )
        else:
            # A bit's enable may be a copy of its neighbour's, and equal enables make one lane.
            enables = [netlist.origins.get(net, net) for net in cell.inputs["EN"]]
            masked = {x: builder.select(cell.place, inside, (x,), (0,)) for x in set(enables)}
            enable = tuple(masked[net][0] for net in enables)
            builder.cells[name] = replace(cell, inputs={**cell.inputs, "ADDR": row, "EN": enable})
    memories = {name: replace(x, rows=tuple(rows[name])) for name, x in netlist.memories.items()}
    return replace(netlist, cells=builder.cells, memories=memories)


def _initialise(rows: list[int], memory: YosysMemory, cell: YosysCell) -> None:
    address, mask = constant(cell.inputs["ADDR"]), constant(cell.inputs["EN"])
    assert address is not None and mask is not None
    first = (address - memory.first) % 2 ** len(cell.inputs["ADDR"])
    for word, row in enumerate(range(first, min(first + cell.number("WORDS"), len(rows)))):
        value = constant(cell.inputs["DATA"][word * memory.width : (word + 1) * memory.width])
        rows[row] = rows[row] & ~mask | (value or 0) & mask


def _row(builder: Builder, memory: YosysMemory, port: YosysCell) -> tuple[Word, Net]:
    """The row that a port addresses, and the net that says whether there is such a row."""
    address, depth = port.inputs["ADDR"], len(memory.rows)
    row_width = max(1, ceil_log2(depth))
    width = 2 + max(len(address), row_width, memory.first.bit_length())
    sign = address[-1] if port.number("ADDR_SIGNED") else 0
    offset = address + (sign,) * (width - len(address))
    if (fixed := constant(offset)) is not None:
        row = (fixed - memory.first) % 2**width
        return constant_word(row if row < depth else 0, row_width), int(row < depth)
    if not (sign or memory.first) and 2 ** len(address) <= depth:
        return offset[:row_width], 1
    if memory.first:
        first = constant_word(memory.first, width)
        offset = builder.add("$sub", port.place, width, A=offset, B=first)
    (inside,) = builder.add("$lt", port.place, 1, A=offset, B=constant_word(depth, width))
    return offset[:row_width], inside


def as_registers(
    netlist: YosysNetlist, running: Mapping[Net, int], resetting: Mapping[Net, int]
) -> YosysNetlist:
    """`netlist`, with the registers `NAME[ADDRESS]` for each written array that is not a RAM.

    `running` and `resetting` are what is known of the inputs after the reset and during it.
    """
    builder, memories = Builder(netlist), dict(netlist.memories)
    wires, initial, kept = dict(netlist.wires), dict(netlist.initial), set(netlist.kept)
    ports: dict[str, dict[str, YosysCell]] = {name: {} for name in memories}
    for name, cell in netlist.of_type("$memrd_v2", "$memwr_v2").items():
        ports[cell.memory][name] = cell
    for name, memory in netlist.memories.items():
        writes = [cell for cell in ports[name].values() if cell.type == "$memwr_v2"]
        if not writes or _is_ram(netlist, memory, writes, running, resetting):
            continue
        varying = sum(constant(cell.inputs["ADDR"]) is None for cell in ports[name].values())
        if varying * len(memory.rows) * memory.width > _MAX_MULTIPLEXERS:
            cause = f"{name} is too large for registers, and is not written as a RAM is"
            raise UserCodeError(
                memory.place, f"{cause}, at up to {MAX_RAM_PORTS} addresses a clock"
            )
        rows = [builder.nets(memory.width) for _ in memory.rows]
        for address, (row, value) in enumerate(zip(rows, memory.rows, strict=True), memory.first):
            label = f"{name}[{address}]"
            wires[label] = YosysWire(path_of(label), row, False, memory.place)
            initial |= zip(row, constant_word(value, memory.width), strict=True)
            kept.update(row if memory.kept else ())
        del memories[name]
        for key, port in ports[name].items():
            del builder.cells[key]
            if port.type == "$memrd_v2":
                _add_read(builder, port, rows)
        _add_writes(builder, memory, writes, rows)
    changes = {"cells": builder.cells, "wires": wires, "initial": initial, "memories": memories}
    return replace(netlist, kept=frozenset(kept), **changes)  # type: ignore[arg-type]


def without_idle_writes(netlist: YosysNetlist) -> YosysNetlist:
    """`netlist` without the write ports that are never enabled, such as those of a reset loop."""
    writes = netlist.of_type("$memwr_v2")
    known = propagate(netlist, {}, [net for cell in writes.values() for net in cell.inputs["EN"]])
    idle = {name for name, cell in writes.items() if constant(cell.inputs["EN"], known) == 0}
    return replace(netlist, cells={k: cell for k, cell in netlist.cells.items() if k not in idle})


def _is_ram(
    netlist: YosysNetlist,
    memory: YosysMemory,
    writes: Sequence[YosysCell],
    running: Mapping[Net, int],
    resetting: Mapping[Net, int],
) -> bool:
    if memory.kept or len(memory.rows) * memory.width <= MAX_REGISTER_BITS:
        return False
    known = propagate(netlist, running, [net for cell in writes for net in cell.inputs["EN"]])
    live = [cell for cell in writes if constant(cell.inputs["EN"], known) != 0]
    of_reset = [cell for cell in writes if constant(cell.inputs["EN"], known) == 0]
    contents = [net for cell in of_reset for net in (*cell.inputs["ADDR"], *cell.inputs["DATA"])]
    return (
        len(live) <= MAX_RAM_PORTS
        and constant(contents, propagate(netlist, resetting, contents)) is not None
    )


def _add_read(builder: Builder, port: YosysCell, rows: Sequence[Word]) -> None:
    address = port.inputs["ADDR"]
    if (fixed := constant(address)) is not None:
        builder.add("$buf", port.place, port.output, A=rows[fixed])
    else:
        table = tuple(net for row in rows for net in row)
        builder.add("$bmux", port.place, port.output, A=table, S=address)


def _add_writes(
    builder: Builder, memory: YosysMemory, writes: Sequence[YosysCell], rows: Sequence[Word]
) -> None:
    """Later ports win, as later statements do."""
    following = [list(row) for row in rows]
    for port in sorted(writes, key=lambda cell: cell.number("PORTID")):
        address, data, place = port.inputs["ADDR"], port.inputs["DATA"], port.place
        fixed = constant(address)
        for row in range(len(rows)) if fixed is None else [fixed]:
            number = constant_word(row, len(address))
            (hit,) = builder.add("$eq", place, 1, A=address, B=number) if fixed is None else (1,)
            start = 0
            for enable, run in groupby(port.inputs["EN"]):
                lane = slice(start, start + len(list(run)))
                (write,) = builder.select(place, hit, (enable,), (0,))
                old = tuple(following[row][lane])
                following[row][lane] = builder.select(place, write, data[lane], old)
                start = lane.stop
    for nets, word in zip(rows, following, strict=True):
        builder.add_register(memory.place, nets, tuple(word))
