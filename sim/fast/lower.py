"""From a netlist of word-wide cells to a circuit of gates, keeping only what can be observed."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import cache

from bitneuron.sim.fast import words
from bitneuron.sim.fast.circuit import Access, Circuit, Memory, Register
from bitneuron.sim.fast.gates import FALSE, TRUE
from bitneuron.sim.fast.logic import BITWISE, PLACE, REGISTERS, Cell, Logic, Loop, Unsupported
from bitneuron.sim.fast.words import Word


class Lowering:
    """The `circuit` of some logic, with the slots of its `pins`, and of each cell's `state` by bit.

    `records` are slots that each clock fills with the value that a pin had before the edge.
    """

    def __init__(self, logic: Logic, recorded: Sequence[str]) -> None:
        self.cells = logic.cells
        self.circuit = circuit = Circuit()
        self.graph = circuit.graph
        self.pins: dict[str, range] = {}
        self.records: dict[str, range] = {}
        self.state: dict[int, dict[int, int]] = defaultdict(dict)
        self._known: dict[int, int] = {0: FALSE, 1: TRUE}
        self._unmatched: dict[int, int] = {}
        self._memories: dict[int, Memory] = {}
        self._unfinished: deque[tuple[int, int]] = deque()
        self._assignments = cache(self._assignments_by_bit)
        self._enable = cache(self._enable_node)

        for name, pin in logic.inputs.items():
            self.pins[name] = slots = circuit.allocate(len(pin.nets), pin.init)
            self._known.update(zip(pin.nets, map(circuit.literal, slots), strict=True))
        for name, pin in logic.outputs.items():
            self.pins[name] = self._sample(pin.nets, circuit.outputs)
        for name in recorded:
            pin = (logic.inputs | logic.outputs)[name]
            self.records[name] = self._sample(pin.nets, circuit.registers)
        self._add_writes()
        while self._unfinished:
            self._finish_register(*self._unfinished.popleft())

        roots = [*circuit.writes, circuit.write_enable]
        for register in circuit.registers + circuit.outputs:
            roots += [register.next, register.enable]
        self.graph.merge([root for root in roots if root is not None])

    def _sample(self, nets: Sequence[int], into: list[Register]) -> range:
        slots = self.circuit.allocate(len(nets))
        into += map(Register, slots, self._nodes(nets))
        return slots

    def _nodes(self, nets: Iterable[int]) -> tuple[int, ...]:
        return tuple(map(self.graph.computed, self._word(nets)))

    def _word(self, nets: Iterable[int]) -> Word:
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
                    raise Loop(*waiting.intersection(stack[stack.index(net) :]))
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
                self.state[net >> 16][cell.detail[1] + bit] = slot
                known[net] = self.circuit.literal(slot)
                self._unfinished.append((net, slot))
            case _:
                known.update(enumerate(self._word_cell(cell), net - bit))

    def _word_cell(self, cell: Cell) -> Word:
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
                return self._read(cell)
        return words.operate(g, cell.op, *operands)

    def _finish_register(self, net: int, slot: int) -> None:
        data = self.cells[net >> 16].inputs[0][net & PLACE]
        next_value = self.graph.computed(self._literal(data))
        enable = self._enable(self._guards(net, data))
        self.circuit.registers.append(Register(slot, next_value, enable))

    def _guards(self, register: int, data: int) -> frozenset[int]:
        """Literals of which one is 1 whenever a register changes: its outermost conditions."""
        if self.cells[data >> 16].op != "assign":
            return frozenset({TRUE})
        default, *chain = self._assignments(data >> 16)[data & PLACE]
        if default != register:
            return frozenset({TRUE})
        guards = set()
        for condition in chain[::2]:
            while (case := self.cells[condition >> 16]).op == "first":
                (enable,), bits = case.inputs
                condition = bits[condition & PLACE] if enable == 1 else enable
            guards.add(self._literal(condition))
        return frozenset(guards - {FALSE})

    def _enable_node(self, guards: frozenset[int]) -> int | None:
        enable = words.any_of(self.graph, sorted(guards))
        return None if enable == TRUE else self.graph.computed(enable)

    def _memory(self, index: int) -> Memory:
        if index not in self._memories:
            cell, first = self.cells[index], len(self.circuit.init)
            for row in cell.detail:
                self.circuit.allocate(cell.width, row)
            self.state[index] = dict(enumerate(range(first, len(self.circuit.init))))
            self._memories[index] = Memory(first, len(cell.detail), cell.width)
        return self._memories[index]

    def _read(self, port: Cell) -> Word:
        memory, data = self._memory(port.detail), self.circuit.allocate(port.width)
        node = self.graph.add(None, self._nodes(port.inputs[0]))
        self.circuit.accesses[node] = Access(memory, len(port.inputs[0]), data.start)
        return [self.circuit.literal(slot, after=(node,)) for slot in data]

    def _add_writes(self) -> None:
        ports = [cell for cell in self.cells if cell.op == "write"]
        for port in ports:
            node = self.graph.add(None, self._nodes(sum(port.inputs, ())))
            self.circuit.accesses[node] = Access(self._memory(port.detail), len(port.inputs[0]))
            self.circuit.writes.append(node)
        enables = frozenset(literal for port in ports for literal in self._word(port.inputs[2]))
        self.circuit.write_enable = self._enable(enables)
