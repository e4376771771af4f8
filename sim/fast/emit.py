"""LLVM's assembly for a program, as many small modules, so that compile time stays linear."""

from collections.abc import Iterator

from bitneuron.sim.fast.ir import Function, Value, module
from bitneuron.sim.fast.layout import IN_USE, ZERO, Op, Sliced
from bitneuron.sim.fast.runtime import STAGE, guarded
from bitneuron.sim.fast.target import Target

_ROWS_PER_MODULE = 2048


def modules(design: Sliced, target: Target) -> list[str]:
    """The modules that define `stage0`, `stage1` and so on."""
    found = []
    for number, program in enumerate(design.stages):
        stage = Function(target, f"stage{number}", *STAGE)
        parts = list(_parts(program.tolist()))
        for index, blocks in enumerate(parts):
            f = stage if len(parts) == 1 else Function(target, f"{stage.name}.{index}", *STAGE)
            for block in blocks:
                _block(f, block, design.wires)
            if f is not stage:
                stage.call(f.name, *stage.parameters)
                found.append(module([f]))
        found.append(module([stage]))
    return found


def _parts(rows: list[list[int]]) -> Iterator[list[list[list[int]]]]:
    start = 0
    while start < len(rows):
        blocks, end = [], min(start + _ROWS_PER_MODULE, len(rows))
        while start < end:
            blocks.append(rows[start : start + rows[start][1] + 1])
            start += len(blocks[-1])
        yield blocks


def _block(f: Function, rows: list[list[int]], wires: range) -> None:
    """Straight-line code, in which a value goes through memory only if it outlives the block."""
    slots, shared, tile, _ = f.parameters
    values: dict[int, Value] = {}

    def place(slot: int) -> Value:
        return tile.slot(slot - wires.start) if slot in wires else slots.slot(slot)

    def read(slot: int) -> Value:
        if slot not in values:
            values[slot] = place(slot).load(f.vector)
        return values[slot]

    *some, none = rows[0][2:5]
    tests = [read(slot) for slot in some if slot != IN_USE], [read(none)] if none != ZERO else []
    with guarded(slots, *tests):
        for op, d, a, b, c, kept in rows[1:]:
            if op > Op.BLOCK:
                f.call(Op(op).name.lower(), slots, shared, a, d)
                continue
            values[d] = f.gate(op, *(read(slot) for slot in (a, b, c) if slot != ZERO))
            if kept:
                place(d).store(values[d])
