"""From a netlist of word-wide cells to a circuit of gates, keeping only what can be observed."""

from collections import defaultdict, deque
from collections.abc import Container, Sequence
from functools import cache, partial

from bitneuron.sim.fast import words
from bitneuron.sim.fast.branches import branch_of, tests_of, usual_branch
from bitneuron.sim.fast.circuit import GateCircuit, Register
from bitneuron.sim.fast.frame import TimeFrame
from bitneuron.sim.fast.gates import FALSE, TRUE
from bitneuron.sim.fast.layout import IN_USE, OPERANDS
from bitneuron.sim.fast.logic import PLACE, Logic
from bitneuron.sim.fast.storage import MemoryRows
from bitneuron.sim.fast.words import Literals


class Lowering:
    """The `circuit` of some logic, with the slots of its `pins`, and of each register's bits.

    `records` are slots that each clock fills with the value that a pin had before the edge.
    With `usual`, registers get that simpler version too. The register cells in `without` are only
    read. Neither changes any slot.
    """

    def __init__(
        self,
        logic: Logic,
        recorded: Sequence[str],
        lanes: int,
        *,
        usual: bool = False,
        without: Container[int] = (),
    ) -> None:
        self.cells, self._lanes, self._with_usual = logic.cells, lanes, usual
        self.circuit = circuit = GateCircuit()
        self.graph = circuit.graph
        self.pins: dict[str, range] = {}
        self.records: dict[str, range] = {}
        self.memories: dict[int, MemoryRows] = {}
        self.registers: dict[int, dict[int, int]] = defaultdict(dict)
        self._frame = TimeFrame(self.graph, self.cells, self._held, self._read)
        self._unfinished: deque[tuple[int, int]] = deque()
        self._branch = cache(partial(branch_of, self.cells))
        self._test = cache(lambda branch: self._frame.literal(tests_of(self.cells, branch)[-1]))
        self._usual = cache(self._usual_branch)
        self._enable = cache(self._enable_node)

        ports = [cell for cell in self.cells if cell.op in ("read", "write")]
        operands = max((1 + len(port.inputs[0]) + len(port.inputs[1]) for port in ports), default=0)
        circuit.allocate(OPERANDS + operands, init=1 << IN_USE)
        for name, pin in logic.inputs.items():
            self.pins[name] = slots = circuit.allocate(len(pin.nets), pin.init)
            self._frame.known.update(zip(pin.nets, map(circuit.literal, slots), strict=True))
        for name, pin in logic.outputs.items():
            self.pins[name] = self._sample(pin.nets, circuit.outputs)
        for name in recorded:
            pin = (logic.inputs | logic.outputs)[name]
            self.records[name] = self._sample(pin.nets, circuit.registers)
        self._add_writes()
        finished = {}
        while self._unfinished:
            net, slot = self._unfinished.popleft()
            finished[net] = self._register(net, slot)
        # Readers come before what they read, and a word's low bits first, so that few values wait.
        for index, bits in self.registers.items():
            if index not in without:
                circuit.registers += [finished[index << 16 | bit] for bit in sorted(bits)]
        self.graph.merge(circuit.roots)
        rams = [index for index in self.memories if self.cells[index].op == "memory"]
        self.state = sorted([*self.registers, *rams])
        """The cells that hold state."""

    def _sample(self, nets: Sequence[int], into: list[Register]) -> range:
        slots = self.circuit.allocate(len(nets))
        into += map(Register, slots, map(self.graph.computed, self._frame.word(nets)), strict=False)
        return slots

    def _held(self, net: int) -> int:
        (slot,) = self.circuit.allocate(1, self.cells[net >> 16].detail[0] >> (net & PLACE))
        self.registers[net >> 16][net & PLACE] = slot
        self._unfinished.append((net, slot))
        return self.circuit.literal(slot)

    def _register(self, net: int, slot: int) -> Register:
        g, frame, data = self.graph, self._frame, self.cells[net >> 16].inputs[0][net & PLACE]
        changed = g.computed(frame.literal(data))
        if self.cells[data >> 16].op != "assign":
            return Register(slot, changed)
        default, *chain = frame.assignments(data >> 16)[data & PLACE]
        branches, enable = list(map(self._branch, chain[::2])), None
        if default == net:  # It changes only under one of its outermost conditions.
            enable = self._enable(frozenset(map(self._test, branches)) - {FALSE})
        usual, unusual = self._usual(data >> 16, net >> 16)
        if unusual is None or not self._with_usual:
            return Register(slot, changed, enable)
        kept = [default]
        for condition, value, branch in zip(chain[::2], chain[1::2], branches, strict=True):
            if branch in (usual, 1):
                kept += 1 if condition == branch else condition, value
        simpler = g.computed(words.last_chosen(g, frame.word(kept)))
        return Register(slot, changed, enable, unusual, simpler)

    def _usual_branch(self, assign: int, register: int) -> tuple[int, int | None]:
        """A register's usual branch, and a node that is 0 if it takes no other."""
        usual, assumed = usual_branch(self.cells, assign, register)
        unusual = frozenset(self._frame.literal(net) ^ value for net, value in assumed) - {FALSE}
        return usual, self._enable(unusual) if unusual else None

    def _enable_node(self, literals: frozenset[int]) -> int | None:
        """A node for whether any of `literals` is 1, or None if one always is."""
        enable = words.any_of(self.graph, sorted(literals))
        return None if enable == TRUE else self.graph.computed(enable)

    def _memory(self, index: int) -> MemoryRows:
        if index not in self.memories:
            self.memories[index] = MemoryRows(self.circuit, self.cells, index, self._lanes)
        return self.memories[index]

    def _read(self, index: int, address: Literals, enable: int) -> Literals:
        return self._memory(index).read(address, enable)

    def _add_writes(self) -> None:
        word = self._frame.word
        ports = [cell for cell in self.cells if cell.op == "write" and cell.inputs[1]]
        for port in ports:
            self.circuit.writes += self._memory(port.detail).write(*map(word, port.inputs))
        enables = frozenset(literal for port in ports for literal in word(port.inputs[2]))
        self.circuit.write_enable = self._enable(enables)
