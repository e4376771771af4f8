"""LLVM's assembly for a program, as many small modules, so that compile time stays linear."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from bitneuron.sim.fast.ir import Routine, Value, module
from bitneuron.sim.fast.layout import IN_USE, ZERO, Op, Sliced
from bitneuron.sim.fast.runtime import STAGE
from bitneuron.sim.fast.target import Target

Rows = list[list[int]]

_ROWS_PER_FUNCTION = 2048
_LINES_PER_MODULE = 4096


def modules(design: Sliced, target: Target) -> list[str]:
    """The modules that define `stage0`, `stage1` and so on."""
    found: list[list[Routine]] = [[]]
    for number, program in enumerate(design.stages):
        for f in _stage(target, f"stage{number}", program.tolist(), design.wires):
            if sum(len(each.lines) for each in found[-1]) > _LINES_PER_MODULE:
                found.append([])
            found[-1].append(f)
    return list(map(module, found))


def _stage(target: Target, name: str, rows: Rows, wires: range) -> Iterator[Routine]:
    """A loop over clocks. A long stage is in parts."""
    f = Routine(target, name, *STAGE)
    slots, shared, tile, program, clocks = f.parameters
    parts = list(_parts(rows))
    with f.loop(0, clocks) as clock:
        now = tile.slot(clock * len(wires))
        if len(parts) == 1:
            _Part(f, now, wires).add(*parts)
        for index, blocks in enumerate(parts if len(parts) > 1 else ()):
            yield (part := Routine(target, f"{name}.{index}", *STAGE))
            _Part(part, part.parameters[2], wires).add(blocks)
            f.call(part.name, slots, shared, now, program, 1)
    yield f


def _parts(rows: Rows) -> Iterator[list[Rows]]:
    start = 0
    while start < len(rows):
        blocks, end = [], min(start + _ROWS_PER_FUNCTION, len(rows))
        while start < end:
            blocks.append(rows[start : start + rows[start][1] + 1])
            start += len(blocks[-1])
        yield blocks


class _Part:
    """Writes blocks into `f`. A value goes through its slot only if it outlives its block."""

    def __init__(self, f: Routine, tile: Value, wires: range) -> None:
        self._f, self._tile, self._wires = f, tile, wires
        self._values: dict[int, Value] = {}
        self._tested: dict[int, Value] = {}

    def add(self, blocks: Iterable[Rows]) -> None:
        f = self._f
        for (_, _, enable, some, none, _), *rows in blocks:
            self._values = {}
            with ExitStack() as guards:
                if none != ZERO or some != IN_USE:
                    slot = some if none == ZERO else none
                    found = self._tested[slot] = self._tested.get(slot) or self._any(slot)
                    guards.enter_context(f.when(found if none == ZERO else ~found))
                if enable != IN_USE:
                    guards.enter_context(f.when(self._any(enable)))
                for op, d, a, b, c, kept in rows:
                    if op > Op.BLOCK:
                        f.call(Op(op).name.lower(), *f.parameters[:2], a, d)
                        continue
                    operands = (self._read(slot) for slot in (a, b, c) if slot != ZERO)
                    self._values[d] = f.gate(op, *operands)
                    if kept:
                        self._place(d)[0] = self._values[d]
                        self._tested.pop(d, None)

    def _any(self, slot: int) -> Value:
        return (self._read(slot) & self._read(IN_USE)).any()

    def _read(self, slot: int) -> Value:
        if slot not in self._values:
            self._values[slot] = self._place(slot)[0]
        return self._values[slot]

    def _place(self, slot: int) -> Value:
        if slot in self._wires:
            return self._tile.slot(slot - self._wires.start)
        return self._f.parameters[0].slot(slot)
