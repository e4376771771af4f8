"""One clock's combinational logic, lowered from word-level cells to gates on demand.

A time frame, as in test generation and bounded model checking, is one copy of the combinational
logic, with the registers' values for its inputs. Several in a row unroll a design in time. Nets
are lowered only when they are asked for, so logic that reaches no pin costs nothing.
"""

from collections.abc import Callable, Iterable
from functools import cache

from bitneuron.sim.fast import bitblast
from bitneuron.sim.fast.bitblast import Literals
from bitneuron.sim.fast.gates import FALSE, TRUE, GateGraph
from bitneuron.sim.fast.logic import (
    Assignments,
    Cell,
    CombinationalLoop,
    Logic,
    Matches,
    Operator,
    PartSelect,
    PriorityMatch,
    ReadPort,
    Register,
    Unsupported,
    bit_of,
    cell_of,
)

_MAX_ROM_ROWS_AS_GATES = 64


class TimeFrame:
    """The `literals` in `graph` of the nets of `logic`. The caller adds those of the inputs.

    `read_register(net)` gives the literal of a register's bit, and
    `read_memory(port, address, enable)` those of the row that a port reads.
    """

    def __init__(
        self,
        graph: GateGraph,
        logic: Logic,
        read_register: Callable[[int], int],
        read_memory: Callable[[ReadPort, Literals, int], Literals],
    ) -> None:
        self.graph, self.logic, self.cells = graph, logic, logic.cells
        self.literals = {0: FALSE, 1: TRUE}
        self._read_register, self._read_memory = read_register, read_memory
        self._chains = cache(self._assignment_chains)
        self._unmatched: dict[int, int] = {}
        """For an output of a `PriorityMatch`: it is enabled, and no test up to this one holds."""

    def word(self, nets: Iterable[int]) -> Literals:
        """The literals of `nets`."""
        return [self.literals[net] if net in self.literals else self.literal(net) for net in nets]

    def literal(self, wanted: int) -> int:
        """Lower a net and all that it depends on, without recursion, as chains can be long."""
        literals, stack = self.literals, [wanted]
        waiting: set[int] = set()
        while stack:
            net = stack[-1]
            if net in literals:
                stack.pop()
                continue
            cell = self.cells[cell_of(net)]
            sources = self._sources(cell, net)
            if missing := [source for source in sources if source not in literals]:
                if net in waiting:
                    raise CombinationalLoop(*waiting.intersection(stack[stack.index(net) :]))
                waiting.add(net)
                stack += missing
            else:
                self._lower(cell, net, [literals[source] for source in sources])
        return literals[wanted]

    def assignment_chain(self, net: int) -> list[int]:
        """For an output of an `Assignments`: its default, then conditions and values in turn."""
        return self._chains(cell_of(net))[bit_of(net)]

    def _assignment_chains(self, index: int) -> list[list[int]]:
        cell = self.cells[index]
        assert isinstance(cell, Assignments)
        chains = [[net] for net in cell.default]
        for condition, value, start in zip(cell.conditions, cell.values, cell.starts, strict=True):
            for chain, net in zip(chains[start:], value, strict=False):
                chain += (condition, net)
        return chains

    def _sources(self, cell: Cell, net: int) -> Iterable[int]:
        """The nets that `net`, an output of `cell`, depends on within one clock."""
        bit = bit_of(net)
        match cell:
            case Assignments():
                return self.assignment_chain(net)
            case Register():
                return ()
            case Operator(operator="m"):
                select, one, zero = cell.inputs
                return select[0], one[bit], zero[bit]
            case Operator(operator="~" | "&" | "|" | "^"):
                return [operand[bit] for operand in cell.inputs]
            case PriorityMatch():
                return cell.tests[bit], (net - 1 if bit else cell.enable)
        return [source for operand in cell.inputs for source in operand]

    def _lower(self, cell: Cell, net: int, sources: Literals) -> None:
        """Give `net` its literal, and the rest of its cell too unless the bits are separate."""
        graph, literals = self.graph, self.literals
        match cell:
            case Assignments():
                literals[net] = bitblast.priority_mux(graph, sources)
            case Register():
                literals[net] = self._read_register(net)
            case Operator(operator="~"):
                literals[net] = sources[0] ^ 1
            case Operator(operator="&"):
                literals[net] = graph.and_(*sources)
            case Operator(operator="|"):
                literals[net] = graph.or_(*sources)
            case Operator(operator="^"):
                literals[net] = graph.xor(*sources)
            case Operator(operator="m"):
                literals[net] = graph.mux(*sources)
            case PriorityMatch():
                unmatched = self._unmatched[net - 1] if bit_of(net) else literals[cell.enable]
                literals[net] = graph.and_(unmatched, sources[0])
                self._unmatched[net] = graph.and_(unmatched, sources[0] ^ 1)
            case _:
                literals.update(enumerate(self._whole_word(cell), net - bit_of(net)))

    def _whole_word(self, cell: Cell) -> Literals:
        graph = self.graph
        match cell:
            case Operator():
                return bitblast.operate(graph, cell.operator, *map(self.word, cell.inputs))
            case PartSelect():
                value, offset = self.word(cell.value), self.word(cell.offset)
                fill = value[-1] if cell.signed else FALSE
                value += [fill] * (cell.width - len(value))
                return bitblast.shift_right(graph, value, offset, fill, cell.stride)[: cell.width]
            case Matches():
                value = self.word(cell.value)[::-1]
                matches = (
                    [bit ^ (p == "0") for bit, p in zip(value, pattern, strict=True) if p != "-"]
                    for pattern in cell.patterns
                )
                return [bitblast.any_of(graph, (bitblast.all_of(graph, each) for each in matches))]
            case ReadPort():
                memory, address = self.logic.memory(cell.memory), self.word(cell.address)
                if memory.read_only and len(memory.rows) <= _MAX_ROM_ROWS_AS_GATES:
                    return bitblast.rom(graph, memory.rows, address, cell.width)
                return self._read_memory(cell, address, self.literals[cell.enable])
        raise Unsupported("a clock that is used as data")
