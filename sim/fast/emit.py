"""The SIMD code generator: LLVM IR for the stages of a circuit.

Each stage is a loop over clocks around its basic blocks, and each gate is a few vector
instructions. LLVM's time grows faster than the size of a function, so a long stage is split into
several. A value that must outlive a function, or a block that may be skipped, is spilled to memory.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from bitneuron.sim.fast.circuit import GateCircuit
from bitneuron.sim.fast.ir import Routine, Value
from bitneuron.sim.fast.layout import ACTIVE_LANES, PORT_OPERANDS, TILE
from bitneuron.sim.fast.runtime import StageArguments, stage_function
from bitneuron.sim.fast.schedule import UNCONDITIONAL, BasicBlock, Compute, Store, schedule
from bitneuron.sim.fast.stages import Partition
from bitneuron.sim.fast.target import Target

OPS_PER_FUNCTION = 4096
_RELOAD_DISTANCE = 32
"""A value in memory that goes unused for this many operations is loaded again, not kept live."""
_BUFFER_BUDGET = 1 << 17
"""The bytes of buffer that a long tile may take, so that it stays in the L2 cache."""


class Speculation(NamedTuple):
    """A `FastPath` that is yet to be compiled."""

    stages: list[Routine]
    scalar_functions: list[Routine]
    buffer_size: int
    spill_size: int


def run_stages(arguments: StageArguments, names: Iterable[str]) -> Value:
    """Call stages for a tile. Return its clocks, which a guard may cut short."""
    clocks = arguments.clocks
    for name in names:
        clocks = clocks.f.call(name, *arguments._replace(clocks=clocks), returns="i64")
    return clocks


class Emitter:
    """The `functions` of a circuit, of which those in `names` are the stages, in their order.

    Some slots do not lie in the batch, but in a buffer of which each clock has its own. First come
    64-bit words, each of which stands for all the words of a slot: `uniform` has their numbers.
    Then come the slots of the streamed `pins`, and those that the stages pass on.
    """

    def __init__(
        self,
        circuit: GateCircuit,
        name: str,
        target: Target,
        uniform: Mapping[int, int] = {},
        pins: Sequence[int] = (),
    ) -> None:
        self.circuit, self.target, self.uniform = circuit, target, uniform
        self.partition = Partition(circuit, target)
        uniform_words = max(uniform.values(), default=-1) + 1
        self.uniform_size = -(-uniform_words // 8) * 64  # Whole cache lines.
        self.buffered = {slot: k for k, slot in enumerate((*pins, *self.partition.buffer))}
        self.buffer_stride = self.uniform_size + len(self.buffered) * target.lanes // 8
        self.longest_tile = max(TILE, _BUFFER_BUDGET // max(1, self.buffer_stride))
        self.spill_size = 0
        self.functions: list[Routine] = []
        self.names = [f"{name}{number}" for number in range(len(self.partition.stages))]
        for each, stage in zip(self.names, self.partition.stages, strict=True):
            self._add_stage(each, schedule(circuit, stage, compiled=True), stage.guard)

    def offset_in_buffer(self, slot: int) -> int:
        """Where a slot lies in a clock's buffer, in bytes."""
        if slot in self.uniform:
            return 8 * self.uniform[slot]
        return self.uniform_size + self.buffered[slot] * self.target.lanes // 8

    def _add_stage(self, name: str, blocks: list[BasicBlock], guard: int | None) -> None:
        parts = [blocks] if guard else list(_split_into_functions(blocks))
        spills = {node: k for k, node in enumerate(dict.fromkeys(_spilled_nodes(parts)))}
        self.spill_size = max(self.spill_size, len(spills) * self.target.lanes // 8)

        f, arguments = stage_function(self.target, name)
        f.result = arguments.clocks
        with f.loop(0, arguments.clocks) as clock:
            buffer = arguments.buffer + clock * self.buffer_stride
            this_clock = arguments._replace(buffer=buffer, clocks=f.of(1))
            if len(parts) == 1:
                writer = _BlockWriter(self, f, this_clock, spills)
                entry, *rest = parts[0]
                writer.add(entry)
                if guard:
                    f.leave_if(writer.in_any_lane(guard), clock)
                for block in rest:
                    writer.add(block)
            else:
                for index, part in enumerate(parts):
                    inner, inner_arguments = stage_function(self.target, f"{name}.{index}")
                    writer = _BlockWriter(self, inner, inner_arguments, spills)
                    for block in part:
                        writer.add(block)
                    self.functions.append(inner)
                    f.call(inner.name, *this_clock)
        self.functions.append(f)


class _BlockWriter:
    """Writes basic blocks into one function. `spills` has the index of each spilled node."""

    def __init__(
        self, emitter: Emitter, f: Routine, arguments: StageArguments, spills: Mapping[int, int]
    ) -> None:
        self._emitter, self._f, self._arguments, self._spills = emitter, f, arguments, spills
        self._function_values: dict[int, Value] = {}
        """The values of unconditional blocks, which all later blocks may use."""
        self._tests: dict[int, Value] = {}
        self._last_used: dict[int, int] = {}
        self._time = 0
        self._start_block()

    def _start_block(self) -> None:
        self._block_values: dict[int, Value] = {}
        self._stored_in: dict[int, int] = {}
        self._bases: dict[tuple[str, int], Value] = {}

    def add(self, block: BasicBlock) -> None:
        """Write a block, inside the branches of its condition."""
        f, condition = self._f, block.condition
        with ExitStack() as branches:
            # A group's two versions test the same node, one for each outcome.
            if node := condition.in_no_lane or condition.in_some_lane:
                if node not in self._tests:
                    self._tests[node] = self.in_any_lane(node)
                found = self._tests[node]
                branches.enter_context(f.when(~found if condition.in_no_lane else found))
            if condition.enable:
                branches.enter_context(f.when(self.in_any_lane(condition.enable)))
            values = self._function_values if condition == UNCONDITIONAL else self._block_values
            for op in block.ops:
                self._add_op(op, values)
        self._start_block()

    def in_any_lane(self, node: int) -> Value:
        """Whether a node is 1 in any lane that is in use."""
        return (self._read(node) & self._pointer(ACTIVE_LANES)[0]).any()

    def _add_op(self, op: Compute | Store, values: dict[int, Value]) -> None:
        f, arguments = self._f, self._arguments
        operands = [self._read(node) for node in op.fanins]
        self._time += 1
        if isinstance(op, Store):
            self._pointer(op.slot)[0] = operands[0]
            self._stored_in[op.fanins[0]] = op.slot
        elif op.table is None:
            for slot, operand in enumerate(operands, PORT_OPERANDS):
                self._pointer(slot)[0] = operand
            port = self._emitter.circuit.ports[op.node]
            callee = port.op.name.lower()
            f.call(callee, arguments.batch, arguments.constants, port.access_offset, port.data_slot)
            self._time += _RELOAD_DISTANCE  # The call clobbers every vector register.
        else:
            values[op.node] = f.gate(op.table, *operands)
            self._last_used[op.node] = self._time
            if op.node in self._spills:
                arguments.spill[self._spills[op.node]] = values[op.node]

    def _read(self, node: int) -> Value:
        live = node in self._block_values or node in self._function_values
        if not live or self._time - self._last_used[node] > _RELOAD_DISTANCE:
            if slot := self._emitter.circuit.slots.get(node) or self._stored_in.get(node):
                pointer = self._pointer(slot)
                is_uniform = slot in self._emitter.uniform
                value = pointer.load().splat() if is_uniform else pointer.reload()
                self._block_values[node] = value
            elif node in self._spills:
                self._block_values[node] = self._arguments.spill.slot(self._spills[node]).reload()
        self._last_used[node] = self._time
        return self._block_values.get(node) or self._function_values[node]

    def _pointer(self, slot: int) -> Value:
        emitter, arguments, size = self._emitter, self._arguments, self._f.target.lanes // 8
        if slot in emitter.uniform:
            return self._near_pointer(arguments.buffer, 0, emitter.uniform[slot], 8)
        if (index := emitter.buffered.get(slot)) is not None:
            return self._near_pointer(arguments.buffer, emitter.uniform_size, index, size)
        return self._near_pointer(arguments.batch, 0, slot, size)

    def _near_pointer(self, memory: Value, offset: int, index: int, size: int) -> Value:
        """A pointer to an array's item, from a base within 128 items of it.

        AVX-512 then encodes the displacement in one byte, not four.
        """
        base = offset + (index // 256 * 256 + 128) * size
        if (memory.name, base) not in self._bases:
            self._bases[memory.name, base] = (memory + base).opaque()
        return self._bases[memory.name, base] + (offset + index * size - base)


def _split_into_functions(blocks: list[BasicBlock]) -> Iterator[list[BasicBlock]]:
    """The blocks of each function. A block that is too long for one is cut."""
    part: list[BasicBlock] = []
    room = OPS_PER_FUNCTION
    for condition, ops in blocks:
        for start in range(0, max(len(ops), 1), OPS_PER_FUNCTION):
            piece = ops[start : start + OPS_PER_FUNCTION]
            if len(piece) > room:
                yield part
                part, room = [], OPS_PER_FUNCTION
            part.append(BasicBlock(condition, piece))
            room -= len(piece)
    yield part


def _spilled_nodes(parts: list[list[BasicBlock]]) -> Iterator[int]:
    """The gates that are read in another function, or beyond a block that may be skipped."""
    scopes: dict[int, tuple[int, ...]] = {}
    for function, part in enumerate(parts):
        for block, (condition, ops) in enumerate(part):
            function_scope, block_scope = visible = (function,), (function, block)
            yield from (n for n in condition if n and scopes.get(n, function_scope) not in visible)
            for op in ops:
                yield from (n for n in op.fanins if scopes.get(n, function_scope) not in visible)
                if isinstance(op, Compute):
                    scopes[op.node] = function_scope if condition == UNCONDITIONAL else block_scope
