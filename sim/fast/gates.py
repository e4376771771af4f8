"""A graph of three-input gates, each given by its truth table, like an FPGA's 3-input LUTs.

AVX-512 evaluates any such gate in one instruction. The graph is built as an and-inverter graph
is, with constant folding and structural hashing, so no gate is made twice. Edges are *literals*:
twice a node's number, plus 1 if it is inverted. So `literal ^ 1` is its negation. Node 0 is the
constant 0, which makes the literals 0 and 1 the two constants.

A truth table is a byte, with one bit for each value of `a + 2 b + 4 c`. `A`, `B` and `C` are the
tables of the inputs themselves, so that `A & B` is the table of an AND gate.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache

FALSE, TRUE = 0, 1
INPUT_TABLES = A, B, C = 0xAA, 0xCC, 0xF0
ONES = 0xFF
MUX = A & B | ~A & C
_MAJORITY = A & B | A & C | B & C


@cache
def _compose(table: int, a: int, b: int, c: int) -> int:
    """The table of a gate whose inputs have the tables `a`, `b` and `c`."""
    return sum(
        (table >> (a >> row & 1 | (b >> row & 1) << 1 | (c >> row & 1) << 2) & 1) << row
        for row in range(8)
    )


@cache
def _simplest(table: int, a: int, b: int, c: int) -> tuple[int, tuple[int, ...], int]:
    """`_compose`, as a table of only the inputs that matter, those inputs, and an inversion."""
    table = _compose(table, a, b, c)
    used = tuple(
        k for k, ones in enumerate(INPUT_TABLES) if (table & ones) >> (1 << k) != table & ~ones
    )
    table = _compose(table, *(INPUT_TABLES[used.index(k)] if k in used else 0 for k in range(3)))
    return (table ^ ONES, used, 1) if table & 1 else (table, used, 0)


class GateGraph:
    """Nodes by number, with the `fanins` (the nodes that it reads) and the truth table of each."""

    def __init__(self) -> None:
        self.fanins: list[tuple[int, ...]] = [()]
        self.tables: list[int | None] = [None]
        self._gates: dict[tuple[int, tuple[int, ...]], int] = {}

    def add(self, table: int | None = None, fanins: tuple[int, ...] = ()) -> int:
        """A new node. Without a table, its value comes from outside the graph."""
        self.fanins.append(fanins)
        self.tables.append(table)
        return len(self.tables) - 1

    def variable(self) -> int:
        """The literal of a new node whose value comes from outside the graph."""
        return 2 * self.add()

    def gate(self, table: int, a: int, b: int, c: int = FALSE) -> int:
        """The literal for a function of three literals."""
        # The canonical form has its fan-ins in order, none inverted, and gives 0 for all zeros.
        nodes = sorted({a >> 1, b >> 1, c >> 1} - {0})
        tables = dict(zip(nodes, INPUT_TABLES, strict=False))
        table, used, inverted = _simplest(
            table,
            tables.get(a >> 1, 0) ^ ONES * (a & 1),
            tables.get(b >> 1, 0) ^ ONES * (b & 1),
            tables.get(c >> 1, 0) ^ ONES * (c & 1),
        )
        if len(used) < 2:
            return (2 * nodes[used[0]] if used else FALSE) ^ inverted
        key = table, tuple(nodes if len(used) == len(nodes) else [nodes[k] for k in used])
        node = self._gates.get(key)
        if node is None:
            node = self._gates[key] = self.add(*key)
        return 2 * node ^ inverted

    def and_(self, a: int, b: int) -> int:
        """a AND b."""
        if a <= TRUE or b <= TRUE:
            return max(a, b) if min(a, b) == TRUE else FALSE
        return self.gate(A & B, a, b)

    def or_(self, a: int, b: int) -> int:
        """a OR b."""
        return self.and_(a ^ 1, b ^ 1) ^ 1

    def xor(self, a: int, b: int, c: int = FALSE) -> int:
        """a XOR b XOR c."""
        return self.gate(A ^ B ^ C, a, b, c)

    def majority(self, a: int, b: int, c: int) -> int:
        """A full adder's carry."""
        return self.gate(_MAJORITY, a, b, c)

    def mux(self, select: int, one: int, zero: int) -> int:
        """`one` where `select` is 1, else `zero`."""
        if select <= TRUE:
            return one if select else zero
        return self.gate(MUX, select, one, zero)

    def as_gate(self, literal: int) -> int:
        """A gate's node with the value of `literal`: a buffer or an inverter where need be."""
        node = literal >> 1
        if node == 0:
            return self.add(ONES * literal)
        if literal & 1 or self.tables[node] is None:
            return self.add(A ^ ONES * (literal & 1), (node,))
        return node

    def cone(self, roots: Iterable[int], within: Container[int] | None = None) -> list[int]:
        """The fan-in cone of the nodes `roots`, in topological order, keeping `within` a set."""
        order: list[int] = []
        seen: set[int] = set()
        stack = list(roots)[::-1]
        while stack:
            node = stack.pop()
            if node < 0:  # The complement marks a node whose fan-ins are done.
                order.append(~node)
            elif node not in seen and (within is None or node in within):
                seen.add(node)
                stack.append(~node)
                stack += self.fanins[node][::-1]
        return order

    def substitute(self, literals: Sequence[int], replacements: Mapping[int, int]) -> list[int]:
        """`literals`, rebuilt with each node of `replacements` replaced by that literal."""
        rebuilt = dict(replacements)
        for node in self.cone(literal >> 1 for literal in literals):
            table, fanins = self.tables[node], self.fanins[node]
            if table is not None and any(fanin in rebuilt for fanin in fanins):
                rebuilt[node] = self.gate(table, *(rebuilt.get(f, 2 * f) for f in fanins))
        return [rebuilt.get(literal >> 1, literal & ~1) ^ literal & 1 for literal in literals]

    def collapse(self, roots: Sequence[int]) -> None:
        """Fold each gate that has one user into it, where three inputs still suffice.

        No gates may be made afterwards.
        """
        live = self.cone(roots)
        users = [0] * len(self.tables)
        for used in (*roots, *(fanin for node in live for fanin in self.fanins[node])):
            users[used] += 1
        # Chains of XORs from their ends, so that each starts with two inputs and copies neither.
        for node in reversed(live):
            if users[node] and self.tables[node] == A ^ B:
                self._absorb(node, users, only=A ^ B)
        for node in live:
            while users[node] and self._absorb(node, users):
                pass

    def _absorb(self, node: int, users: list[int], only: int | None = None) -> bool:
        """Fold one fan-in into `node`, if one fits, and has the table `only` if that is given."""
        outer, table = self.fanins[node], self.tables[node]
        if table is None:
            return False
        for inner in outer:
            if users[inner] != 1 or (inner_table := self.tables[inner]) is None:
                continue
            if only not in (None, inner_table):
                continue
            merged = tuple(dict.fromkeys(self.fanins[inner] + outer).keys() - {inner})
            if len(merged) > 3:
                continue
            tables = dict(zip(merged, INPUT_TABLES, strict=False))
            tables[inner] = _compose(inner_table, *_three(tables, self.fanins[inner]))
            self.tables[node] = _compose(table, *_three(tables, outer))
            self.fanins[node], users[inner] = merged, 0
            for shared in set(outer).intersection(self.fanins[inner]):
                users[shared] -= 1
            return True
        return False


def _three(tables: dict[int, int], fanins: tuple[int, ...]) -> list[int]:
    return [tables[fanin] for fanin in fanins] + [0] * (3 - len(fanins))
