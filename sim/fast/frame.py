"""One clock's combinational logic, from word-wide cells to gates, on demand."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from bitneuron.sim.fast import words
from bitneuron.sim.fast.gates import FALSE, TRUE, GateGraph
from bitneuron.sim.fast.logic import BITWISE, PLACE, REGISTERS, Cell, CombinationalLoop, Unsupported
from bitneuron.sim.fast.words import Literals

_ROWS_AS_GATES = 64


class TimeFrame:
    """The literals in `graph` of the nets of `cells`. Those that it has so far are `known`.

    It asks `held` for a register's bit, and `read` for a memory's row, by cell, address and enable.
    """

    def __init__(
        self,
        graph: GateGraph,
        cells: Sequence[Cell],
        held: Callable[[int], int],
        read: Callable[[int, Literals, int], Literals],
    ) -> None:
        self.graph, self.cells, self._held, self._read = graph, cells, held, read
        self.known = {0: FALSE, 1: TRUE}
        self.assignments = cache(self._assignments_by_bit)
        self._unmatched: dict[int, int] = {}

    def word(self, nets: Iterable[int]) -> Literals:
        """The literals of `nets`."""
        return [self.known[net] if net in self.known else self.literal(net) for net in nets]

    def literal(self, wanted: int) -> int:
        """Lower a net and all that it depends on, without recursion, as chains can be long."""
        known, stack, waiting = self.known, [wanted], set[int]()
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
                return self.assignments(net >> 16)[bit]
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
        g, known = self.graph, self.known
        cell, bit = self.cells[net >> 16], net & PLACE
        match cell.op:
            case "~":
                known[net] = known[cell.inputs[0][bit]] ^ 1
            case op if op in BITWISE:
                gate = {"&": g.both, "|": g.either, "^": g.xor, "m": g.mux}[op]
                known[net] = gate(*self.word(self._sources(net)))  # type: ignore[operator]
            case "assign":
                known[net] = words.last_chosen(g, self.word(self._sources(net)))
            case "first":
                (enable,), bits = cell.inputs
                unmatched = self._unmatched[net - 1] if bit else known[enable]
                known[net] = g.both(unmatched, known[bits[bit]])
                self._unmatched[net] = g.both(unmatched, known[bits[bit]] ^ 1)
            case op if op in REGISTERS:
                known[net] = self._held(net)
            case _:
                known.update(enumerate(self._word_cell(cell), net - bit))

    def _word_cell(self, cell: Cell) -> Literals:
        g, operands = self.graph, list(map(self.word, cell.inputs))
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
                return self._read(cell.detail, operands[0], operands[1][0])
        return words.operate(g, cell.op, *operands)
