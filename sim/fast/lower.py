"""Lowering: from word-level cells to a circuit of gates and slots.

It works backwards from the pins and the memories' write ports. Each register bit that it meets
gets a slot, and joins a work list to have its own input lowered. So whatever cannot be observed
is never made. The slots depend only on the logic and the recorded pins, which lets the interpreter
and the compiled code work on the same memory.
"""

from collections import defaultdict, deque
from collections.abc import Container, Sequence
from functools import cache, partial

from bitneuron.sim.fast import bitblast
from bitneuron.sim.fast.bitblast import Literals
from bitneuron.sim.fast.circuit import GateCircuit, Update
from bitneuron.sim.fast.control import ALWAYS, likely_branch, outermost_branch, tests_up_to
from bitneuron.sim.fast.frame import TimeFrame
from bitneuron.sim.fast.gates import FALSE, TRUE
from bitneuron.sim.fast.layout import ACTIVE_LANES, PORT_OPERANDS
from bitneuron.sim.fast.logic import (
    Assignments,
    Logic,
    ReadPort,
    WritePort,
    bit_of,
    cell_of,
    net_of,
)
from bitneuron.sim.fast.memory_layout import MemoryLayout


class Lowering:
    """The `circuit` of `logic`, for vectors of `lanes`.

    With `fast_paths`, each update also gets its `fast_next`. The registers and RAMs in `read_only`
    get no update, because other code works them out. Neither option changes any slot.
    """

    def __init__(
        self,
        logic: Logic,
        recorded: Sequence[str],
        lanes: int,
        *,
        fast_paths: bool = False,
        read_only: Container[int] = (),
    ) -> None:
        self.logic, self._lanes, self._fast_paths = logic, lanes, fast_paths
        self.circuit = circuit = GateCircuit()
        self.graph = circuit.graph
        self.pins: dict[str, range] = {}
        """The slots of each pin."""
        self.records: dict[str, range] = {}
        """Slots that each clock fills with the value that a recorded pin had before the edge."""
        self.registers: dict[int, dict[int, int]] = defaultdict(dict)
        """For each register cell, the slot of each bit that can be observed."""
        self.memories: dict[int, MemoryLayout] = {}

        self._frame = TimeFrame(self.graph, logic, self._read_register, self._read_memory)
        self._work_list: deque[tuple[int, int]] = deque()
        # All the bits of a register ask these the same questions.
        self._outermost_branch = cache(partial(outermost_branch, logic.cells))
        self._branch_test = cache(self._lower_branch_test)
        self._fast_path = cache(self._lower_fast_path)
        self._any_of = cache(self._lower_any_of)

        circuit.allocate(PORT_OPERANDS + _most_operands(logic), init=1 << ACTIVE_LANES)
        for name, pin in logic.inputs.items():
            self.pins[name] = slots = circuit.allocate(len(pin.nets), pin.init)
            self._frame.literals.update(zip(pin.nets, map(circuit.load, slots), strict=True))
        for name, pin in logic.outputs.items():
            self.pins[name] = self._copy_to_slots(pin.nets, circuit.outputs)
        for name in recorded:
            self.records[name] = self._copy_to_slots(logic.pins[name].nets, circuit.updates)
        self._add_writes(read_only)

        updates = {}
        while self._work_list:
            net, slot = self._work_list.popleft()
            updates[net] = self._update(net, slot)
        # Readers come before what they read, and a word's low bits first, so few values are live.
        for index, bits in self.registers.items():
            if index not in read_only:
                circuit.updates += [updates[net_of(index, bit)] for bit in sorted(bits)]
        self.graph.collapse(circuit.roots)

    @property
    def state_cells(self) -> list[int]:
        """The registers and RAMs, in the order of the state's columns."""
        rams = [index for index in self.memories if not self.logic.memory(index).read_only]
        return sorted([*self.registers, *rams])

    def _copy_to_slots(self, nets: Sequence[int], updates: list[Update]) -> range:
        slots = self.circuit.allocate(len(nets))
        for slot, literal in zip(slots, self._frame.word(nets), strict=True):
            updates.append(Update(slot, self.graph.as_gate(literal)))
        return slots

    def _read_register(self, net: int) -> int:
        index, bit = cell_of(net), bit_of(net)
        (slot,) = self.circuit.allocate(1, self.logic.register(index).init >> bit)
        self.registers[index][bit] = slot
        self._work_list.append((net, slot))
        return self.circuit.load(slot)

    def _update(self, net: int, slot: int) -> Update:
        """The update of a register's bit, with what its `If` statements say of enables."""
        graph, frame = self.graph, self._frame
        data = self.logic.next_of(net)
        next_node = graph.as_gate(frame.literal(data))
        if not isinstance(self.logic.cells[cell_of(data)], Assignments):
            return Update(slot, next_node)

        default, *chain = frame.assignment_chain(data)
        conditions, values = chain[::2], chain[1::2]
        branches = [self._outermost_branch(condition) for condition in conditions]
        enable = None
        if default == net:  # It holds its value unless one of those branches is taken.
            enable = self._any_of(frozenset(map(self._branch_test, branches)) - {FALSE})

        likely, off_path = self._fast_path(cell_of(data), cell_of(net))
        if off_path is None or not self._fast_paths:
            return Update(slot, next_node, enable)
        fast_chain = [default]
        for condition, value, branch in zip(conditions, values, branches, strict=True):
            if branch in (likely, ALWAYS):
                fast_chain += (ALWAYS if condition == branch else condition), value
        fast_next = graph.as_gate(bitblast.priority_mux(graph, frame.word(fast_chain)))
        return Update(slot, next_node, enable, off_path, fast_next)

    def _lower_branch_test(self, branch: int) -> int:
        return self._frame.literal(tests_up_to(self.logic.cells, branch)[-1])

    def _lower_fast_path(self, assignments: int, register: int) -> tuple[int, int | None]:
        """A register's likely branch, and a node that is 1 if it may take another."""
        likely, assumptions = likely_branch(self.logic, assignments, register)
        violations = frozenset(self._frame.literal(net) ^ value for net, value in assumptions)
        violations -= {FALSE}
        return likely, self._any_of(violations) if violations else None

    def _lower_any_of(self, literals: frozenset[int]) -> int | None:
        """A node for whether any of `literals` is 1, or None if one always is."""
        literal = bitblast.any_of(self.graph, sorted(literals))
        return None if literal == TRUE else self.graph.as_gate(literal)

    def _memory(self, index: int) -> MemoryLayout:
        if index not in self.memories:
            self.memories[index] = MemoryLayout(self.circuit, self.logic, index, self._lanes)
        return self.memories[index]

    def _read_memory(self, port: ReadPort, address: Literals, enable: int) -> Literals:
        return self._memory(port.memory).read(address, enable)

    def _add_writes(self, read_only: Container[int]) -> None:
        word = self._frame.word
        ports = [cell for cell in self.logic.cells if isinstance(cell, WritePort) and cell.data]
        for port in ports:
            memory = self._memory(port.memory)
            nodes = list(memory.write(*map(word, port.inputs)))
            self.circuit.writes += nodes if port.memory not in read_only else []
        ports = [port for port in ports if port.memory not in read_only]
        enables = frozenset(literal for port in ports for literal in word(port.enables))
        self.circuit.write_enable = self._any_of(enables)


def _most_operands(logic: Logic) -> int:
    """The most slots that any memory port needs for its enable, its address and its data."""
    reads = [len(cell.address) for cell in logic.cells if isinstance(cell, ReadPort)]
    writes = [len(cell.address + cell.data) for cell in logic.cells if isinstance(cell, WritePort)]
    return 1 + max(reads + writes, default=0)
