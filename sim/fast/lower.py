"""From a netlist of word-wide cells to a circuit of gates, keeping only what can be observed."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import cache

from bitneuron.sim.fast import words
from bitneuron.sim.fast.circuit import GateCircuit, Register
from bitneuron.sim.fast.gates import FALSE, TRUE
from bitneuron.sim.fast.layout import IN_USE, OPERANDS
from bitneuron.sim.fast.logic import (
    BITWISE,
    PLACE,
    REGISTERS,
    Cell,
    CombinationalLoop,
    Logic,
    Unsupported,
    outputs_of,
)
from bitneuron.sim.fast.storage import MemoryRows
from bitneuron.sim.fast.words import Literals

_ROWS_AS_GATES = 64


class Lowering:
    """The `circuit` of some logic, with the slots of its `pins`, and of each register's bits.

    `records` are slots that each clock fills with the value that a pin had before the edge.
    """

    def __init__(self, logic: Logic, recorded: Sequence[str], lanes: int) -> None:
        self.cells, self._lanes = logic.cells, lanes
        self.circuit = circuit = GateCircuit()
        self.graph = circuit.graph
        self.pins: dict[str, range] = {}
        self.records: dict[str, range] = {}
        self.memories: dict[int, MemoryRows] = {}
        self.registers: dict[int, dict[int, int]] = defaultdict(dict)
        self._known: dict[int, int] = {0: FALSE, 1: TRUE}
        self._unmatched: dict[int, int] = {}
        self._unfinished: deque[tuple[int, int]] = deque()
        self._assignments = cache(self._assignments_by_bit)
        self._usual = cache(self._usual_branch)
        self._enable = cache(self._enable_node)

        ports = [cell for cell in self.cells if cell.op in ("read", "write")]
        operands = max((1 + len(port.inputs[0]) + len(port.inputs[1]) for port in ports), default=0)
        circuit.allocate(OPERANDS + operands, init=1 << IN_USE)
        for name, pin in logic.inputs.items():
            self.pins[name] = slots = circuit.allocate(len(pin.nets), pin.init)
            self._known.update(zip(pin.nets, map(circuit.literal, slots), strict=True))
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
            circuit.registers += [finished[index << 16 | bit] for bit in sorted(bits)]

        roots = [*circuit.writes, circuit.write_enable]
        for register in circuit.registers + circuit.outputs:
            roots += register[1:]
        self.graph.merge([root for root in roots if root is not None])

    def _sample(self, nets: Sequence[int], into: list[Register]) -> range:
        slots = self.circuit.allocate(len(nets))
        into += map(Register, slots, map(self.graph.computed, self._word(nets)))
        return slots

    def _word(self, nets: Iterable[int]) -> Literals:
        return [self._known[net] if net in self._known else self._literal(net) for net in nets]

    def _literal(self, wanted: int) -> int:
        """Lower a net and all that it depends on, without recursion, as chains can be long."""
        known, stack, waiting = self._known, [wanted], set[int]()
        while stack:
            net = stack[-1]
            if net in known:
                stack.pop()
            elif missing := [source for source in self._sources(net) if source not in known]:
                if net in waiting:
                    raise CombinationalLoop(*waiting.intersection(stack[stack.index(net) :]))
                waiting.add(net)
                stack += missing
            else:
                self._lower(net)
        return known[wanted]

    def _sources(self, net: int) -> Iterable[int]:
        """The nets that `net` follows within one clock."""
        cell, bit = self.cells[net >> 16], net & PLACE
        match cell.op:
            case "m":
                return cell.inputs[0][0], cell.inputs[1][bit], cell.inputs[2][bit]
            case op if op in BITWISE:
                return [operand[bit] for operand in cell.inputs]
            case "assign":
                return self._assignments(net >> 16)[bit]
            case "first":
                return cell.inputs[1][bit], (net - 1 if bit else cell.inputs[0][0])
            case op if op in REGISTERS:
                return ()
        return [source for operand in cell.inputs for source in operand]

    def _assignments_by_bit(self, index: int) -> list[list[int]]:
        """For each bit of an `assign`: its default, then conditions and values in turn."""
        default, conditions, *values = self.cells[index].inputs
        bits = [[net] for net in default]
        for condition, value, start in zip(
            conditions, values, self.cells[index].detail, strict=True
        ):
            for chain, net in zip(bits[start:], value, strict=False):
                chain += (condition, net)
        return bits

    def _lower(self, net: int) -> None:
        """Give `net` its literal, and the rest of its cell too unless the bits are separate."""
        g, known = self.graph, self._known
        cell, bit = self.cells[net >> 16], net & PLACE
        match cell.op:
            case "~":
                known[net] = known[cell.inputs[0][bit]] ^ 1
            case op if op in BITWISE:
                gate = {"&": g.both, "|": g.either, "^": g.xor, "m": g.mux}[op]
                known[net] = gate(*self._word(self._sources(net)))  # type: ignore[operator]
            case "assign":
                value, *chain = self._word(self._sources(net))
                for condition, assigned in zip(chain[::2], chain[1::2], strict=True):
                    value = g.mux(condition, assigned, value)
                known[net] = value
            case "first":
                (enable,), bits = cell.inputs
                unmatched = self._unmatched[net - 1] if bit else known[enable]
                known[net] = g.both(unmatched, known[bits[bit]])
                self._unmatched[net] = g.both(unmatched, known[bits[bit]] ^ 1)
            case op if op in REGISTERS:
                (slot,) = self.circuit.allocate(1, cell.detail[0] >> bit)
                self.registers[net >> 16][bit] = slot
                known[net] = self.circuit.literal(slot)
                self._unfinished.append((net, slot))
            case _:
                known.update(enumerate(self._word_cell(cell), net - bit))

    def _word_cell(self, cell: Cell) -> Literals:
        g, operands = self.graph, list(map(self._word, cell.inputs))
        match cell.op:
            case "clock":
                raise Unsupported("a clock that is used as data")
            case "part":
                (value, offset), (stride, signed) = operands, cell.detail
                fill = value[-1] if signed else FALSE
                value += [fill] * (cell.width - len(value))
                return words.shift_right(g, value, offset, fill, stride)[: cell.width]
            case "matches":
                value = operands[0][::-1]
                matches = (
                    [bit ^ (p == "0") for bit, p in zip(value, pattern, strict=True) if p != "-"]
                    for pattern in cell.detail
                )
                return [words.any_of(g, (words.all_of(g, match) for match in matches))]
            case "read":
                memory = self.cells[cell.detail]
                if memory.op == "rom" and len(memory.detail) <= _ROWS_AS_GATES:
                    return words.look_up(g, memory.detail, operands[0], cell.width)
                return self._memory(cell.detail).read(operands[0], operands[1][0])
        return words.operate(g, cell.op, *operands)

    def _register(self, net: int, slot: int) -> Register:
        g, data = self.graph, self.cells[net >> 16].inputs[0][net & PLACE]
        register = Register(slot, g.computed(self._literal(data)))
        if self.cells[data >> 16].op == "assign":
            value, *chain = self._assignments(data >> 16)[data & PLACE]
            branches = list(map(self._branch, chain[::2]))
            if value == net:  # It changes only under one of its outermost conditions.
                register = register._replace(
                    enable=self._enable(frozenset(map(self._test, branches)) - {FALSE})
                )
            usual, unusual = self._usual(data >> 16, net >> 16)
            if unusual is not None:
                simpler = self._known[value]
                for condition, assigned, branch in zip(
                    chain[::2], chain[1::2], branches, strict=True
                ):
                    if branch in (usual, 1):
                        holds = TRUE if condition == branch else self._known[condition]
                        simpler = g.mux(holds, self._known[assigned], simpler)
                register = register._replace(unusual=unusual, usual=g.computed(simpler))
        return register

    def _branch(self, condition: int) -> int:
        """The outermost branch of an `If` or a `Switch` that a condition lies in."""
        while (cell := self.cells[condition >> 16]).op == "first" and cell.inputs[0] != (1,):
            (condition,) = cell.inputs[0]
        return condition

    def _tests(self, branch: int) -> Literals:
        """The literals that the branches before this one test, and then its own."""
        cell = self.cells[branch >> 16]
        return self._word(
            cell.inputs[1][: (branch & PLACE) + 1] if cell.op == "first" else [branch]
        )

    def _test(self, branch: int) -> int:
        return self._tests(branch)[-1]

    def _usual_branch(self, assign: int, register: int) -> tuple[int, int | None]:
        """The branch that a register is likely to take, and a node that is 0 if it takes no other.

        It is a guess, on which only speed depends: the last that is not a constant or a reset.
        """
        (default, conditions, *values), (init, _) = (
            self.cells[assign].inputs,
            self.cells[register].detail,
        )
        options = list(zip(map(self._branch, conditions), values, strict=True))
        if default != outputs_of(register, len(default)):
            options.insert(0, (1, default))
        reset = tuple(init >> bit & 1 for bit in range(len(default)))
        usual, _ = max(options[::-1], key=lambda o: (max(o[1], default=0) > 1, o[1] != reset))
        *earlier, own = self._tests(usual)
        siblings = usual >> 16 if self.cells[usual >> 16].op == "first" else None
        others = [b for b, _ in options if b not in (usual, 1) and b >> 16 != siblings]
        unusual = frozenset([own ^ 1, *earlier, *map(self._test, others)]) - {FALSE}
        return usual, self._enable(unusual) if unusual else None

    def _enable_node(self, literals: frozenset[int]) -> int | None:
        """A node for whether any of `literals` is 1, or None if one always is."""
        enable = words.any_of(self.graph, sorted(literals))
        return None if enable == TRUE else self.graph.computed(enable)

    def _memory(self, index: int) -> MemoryRows:
        if index not in self.memories:
            self.memories[index] = MemoryRows(self.circuit, self.cells, index, self._lanes)
        return self.memories[index]

    def _add_writes(self) -> None:
        ports = [cell for cell in self.cells if cell.op == "write" and cell.inputs[1]]
        for port in ports:
            self.circuit.writes += self._memory(port.detail).write(*map(self._word, port.inputs))
        enables = frozenset(literal for port in ports for literal in self._word(port.inputs[2]))
        self.circuit.write_enable = self._enable(enables)
