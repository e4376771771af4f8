"""LLVM's assembly for a circuit, as many small functions, so that compile time stays linear."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import NamedTuple

from bitneuron.sim.fast.circuit import GateCircuit
from bitneuron.sim.fast.ir import Routine, Value
from bitneuron.sim.fast.layout import IN_USE, OPERANDS, TILE
from bitneuron.sim.fast.runtime import STAGE
from bitneuron.sim.fast.schedule import ALWAYS, BasicBlock, Store, schedule
from bitneuron.sim.fast.stages import ClockStages
from bitneuron.sim.fast.target import Target

OPS_PER_FUNCTION = 4096
_HELD = 32
"""A value in memory that goes unused for this many operations is read again, not held."""
_WIRE_BYTES = 1 << 17


class Shortcut(NamedTuple):
    """A quicker way to run clocks, with the bytes of wires and of its own that it needs.

    Its function `shortcut` is a stage that does all the work of a clock. It stops early where
    it would be wrong, and returns how many clocks it ran.
    """

    functions: list[Routine]
    wire_bytes: int
    own_bytes: int


def run_stages(f: Routine, names: Iterable[str], clocks: Value) -> Value:
    """Have the stage `f` run a tile. Return its clocks, which a guard may have cut short."""
    for name in names:
        clocks = f.call(name, *f.parameters[:-1], clocks, returns="i64")
    return clocks


class Emitter:
    """The `functions` of a circuit's stages, which are best run for a `tile` of clocks in turn.

    A slot in `alike` is the same in all lanes. It is not read from the batch, but from the 64-bit
    word of that number among the wires, which take `clock_bytes` for each clock.
    """

    def __init__(
        self, circuit: GateCircuit, name: str, target: Target, alike: Mapping[int, int] = {}
    ) -> None:
        self.circuit, self.target, self.alike = circuit, target, alike
        self.staged = staged = ClockStages(circuit, target)
        self.first_wire = -(-(max(alike.values(), default=-1) + 1) // 8) * 64
        self.clock_bytes = self.first_wire + len(staged.wires) * target.lanes // 8
        self.tile = max(TILE, _WIRE_BYTES // max(1, self.clock_bytes))
        self.names = [f"{name}{number}" for number in range(len(staged.stages))]
        self.functions: list[Routine] = []
        self.own_bytes = 0
        for each, stage in zip(self.names, staged.stages, strict=True):
            self._stage(each, schedule(circuit, stage, compiled=True), stage.guard)

    def _stage(self, name: str, blocks: list[BasicBlock], guard: int | None) -> None:
        f, parts = Routine(self.target, name, *STAGE), [blocks] if guard else list(_parts(blocks))
        batch, shared, wires, own, f.result = f.parameters
        kept = {node: k for k, node in enumerate(dict.fromkeys(_outliving(parts)))}
        self.own_bytes = max(self.own_bytes, len(kept) * self.target.lanes // 8)
        with f.loop(0, f.result) as clock:
            now = wires + clock * self.clock_bytes
            for index, part in enumerate(parts):
                inner = f if len(parts) == 1 else Routine(self.target, f"{name}.{index}", *STAGE)
                writer = _Writer(self, inner, now if inner is f else inner.parameters[2], kept)
                for block in part:
                    writer.add(block)
                    if guard and block is blocks[0]:
                        f.leave_if(writer.any(guard), clock)
                if inner is not f:
                    self.functions.append(inner)
                    f.call(inner.name, batch, shared, now, own, 1)
        self.functions.append(f)


class _Writer:
    """Writes blocks into one function. The gates in `kept` have that place in its own memory."""

    def __init__(self, emitter: Emitter, f: Routine, wires: Value, kept: Mapping[int, int]) -> None:
        self._emitter, self._f, self._wires, self._kept = emitter, f, wires, kept
        self._lasting: dict[int, Value] = {}
        self._tested: dict[int, Value] = {}
        self._last_used: dict[int, int] = {}
        self._time = 0
        self._forget()

    def _forget(self) -> None:
        """Drop what holds only within a block."""
        self._values: dict[int, Value] = {}
        self._stored: dict[int, int] = {}
        self._bases: dict[tuple[str, int], Value] = {}

    def add(self, block: BasicBlock) -> None:
        f, (enable, some, none) = self._f, block.tests
        with ExitStack() as guards:
            if test := none or some:
                found = self._tested[test] = self._tested.get(test) or self.any(test)
                guards.enter_context(f.when(~found if none else found))
            if enable:
                guards.enter_context(f.when(self.any(enable)))
            for op in block.ops:
                operands = list(map(self._read, op.fanins))
                self._time += 1
                if isinstance(op, Store):
                    self._place(op.slot)[0], self._stored[op.fanins[0]] = operands[0], op.slot
                elif op.table is None:
                    for slot, operand in enumerate(operands, OPERANDS):
                        self._place(slot)[0] = operand
                    port = self._emitter.circuit.ports[op.node]
                    f.call(port.op.name.lower(), *f.parameters[:2], port.at, port.data)
                    self._time += _HELD
                else:
                    values = self._lasting if block.tests == ALWAYS else self._values
                    values[op.node] = f.gate(op.table, *operands)
                    self._last_used[op.node] = self._time
                    if op.node in self._kept:
                        f.parameters[3][self._kept[op.node]] = values[op.node]
        self._forget()

    def any(self, node: int) -> Value:
        return (self._read(node) & self._place(IN_USE)[0]).any()

    def _read(self, node: int) -> Value:
        held = node in self._values or node in self._lasting
        if not held or self._time - self._last_used[node] > _HELD:
            if slot := self._emitter.circuit.slots.get(node) or self._stored.get(node):
                place, alike = self._place(slot), slot in self._emitter.alike
                self._values[node] = place.load().splat() if alike else place[0]
            elif node in self._kept:
                self._values[node] = self._f.parameters[3][self._kept[node]]
        self._last_used[node] = self._time
        return self._values.get(node) or self._lasting[node]

    def _place(self, slot: int) -> Value:
        emitter, size = self._emitter, self._f.target.lanes // 8
        if slot in emitter.alike:
            return self._near(self._wires, 0, emitter.alike[slot], 8)
        if slot in (wires := emitter.staged.wires):
            return self._near(self._wires, emitter.first_wire, slot - wires.start, size)
        return self._near(self._f.parameters[0], 0, slot, size)

    def _near(self, memory: Value, first: int, index: int, size: int) -> Value:
        """A pointer to an item, from a base within 128 items: AVX-512 then needs 3 bytes fewer."""
        middle = first + (index & -256 | 128) * size
        if (memory.name, middle) not in self._bases:
            self._bases[memory.name, middle] = (memory + middle).opaque()
        return self._bases[memory.name, middle] + (first + index * size - middle)


def _parts(blocks: list[BasicBlock]) -> Iterator[list[BasicBlock]]:
    """The blocks of each function."""
    part, room = list[BasicBlock](), OPS_PER_FUNCTION
    for tests, ops in blocks:
        for start in range(0, len(ops), OPS_PER_FUNCTION):
            piece = ops[start : start + OPS_PER_FUNCTION]
            if len(piece) > room:
                yield part
                part, room = [], OPS_PER_FUNCTION
            part.append(BasicBlock(tests, piece))
            room -= len(piece)
    yield part


def _outliving(parts: list[list[BasicBlock]]) -> Iterator[int]:
    """The gates that are read in another function, or beyond a block that may be skipped."""
    scopes: dict[int, tuple[int, ...]] = {}
    for number, part in enumerate(parts):
        for index, (tests, ops) in enumerate(part):
            here = (number,), (number, index)
            yield from (n for n in tests if n and scopes.get(n, here[0]) not in here)
            for op in ops:
                yield from (n for n in op.fanins if scopes.get(n, here[0]) not in here)
                if not isinstance(op, Store):
                    scopes[op.node] = here[tests != ALWAYS]
