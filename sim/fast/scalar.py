"""Logic as code for one lane, in whole words. For few lanes of wide logic it beats slices."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from math import inf

import numpy as np

from bitneuron.sim.fast.ir import Routine, Value
from bitneuron.sim.fast.layout import BatchLayout, limbs
from bitneuron.sim.fast.logic import PLACE, REGISTERS, Cell, Logic, Nets, outputs_of
from bitneuron.sim.fast.runtime import STAGE
from bitneuron.sim.fast.target import Target
from bitneuron.support.aliases import Integers

_PLAIN = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor"}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", ">": "gt", "<=": "le", ">=": "ge"}


def _runs(nets: Nets) -> Iterator[tuple[int, int, int, int]]:
    """Each run of consecutive nets: its place, first net and length, and the last net's repeats."""
    place = 0
    while place < len(nets):
        start, place = place, place + 1
        if nets[start] > 1:
            while place < len(nets) and nets[place] == nets[place - 1] + 1:
                place += 1
            end = place
            while place < len(nets) and nets[place] == nets[end - 1]:
                place += 1
            yield start, nets[start], end - start, place - end


def _sources(cell: Cell) -> list[int]:
    """The cells that it follows within a clock."""
    inputs = () if cell.op in REGISTERS else cell.inputs
    return [index for index in dict.fromkeys(net >> 16 for nets in inputs for net in nets) if index]


def cost(logic: Logic) -> float:
    """About how many instructions a clock takes, or infinity if the cells are not fit for words."""
    cells, total = logic.cells, 1
    for cell in cells:
        words = 1 + max(map(len, cell.inputs), default=0) // 64
        if words > 1 and cell.op[1:] in ("//", "%"):
            return inf
        total += words * (1 + sum(2 * len(list(_runs(nets))) - 1 for nets in cell.inputs if nets))
    with suppress(CycleError):  # A word may feed itself, so long as no bit does.
        TopologicalSorter(dict(enumerate(map(_sources, cells)))).prepare()
        return total
    return inf


class Scalar:
    """The `layout` of one lane, and the stages `settle` and `clock`, which has the `name`.

    `state` gives the bits of each cell that holds state, in the order of the state's columns.
    """

    def __init__(
        self,
        logic: Logic,
        state: Mapping[int, Integers],
        recorded: Sequence[str],
        target: Target,
        name: str = "stage",
    ) -> None:
        self.logic, self.cells, self._size = logic, logic.cells, 0
        self._pins = pins = logic.inputs | logic.outputs
        self._places = {name: self._limbs(name) for name in pins}
        records = {name: self._limbs(name) for name in recorded}
        registers = {k: self.cells[k] for k in state if self.cells[k].op in REGISTERS}
        self._state = {k: self._allocate(_row_bytes(cell)) for k, cell in registers.items()}
        addresses = [np.empty(0, np.int64)]
        for index, bits in state.items():
            cell, row_bytes = self.cells[index], _row_bytes(self.cells[index])
            if cell.op == "memory":
                self._state[index] = self._allocate((len(cell.detail) + 1) * row_bytes)
            row, bit = np.divmod(bits, cell.width)
            addresses.append(8 * (self._state[index] + row * row_bytes) + bit)
        zeros = np.zeros(sum(map(len, addresses)), np.int64)
        size = -(-self._size // 64) * 64
        self.layout = BatchLayout(1, size, self._places, records, np.concatenate(addresses), zeros)

        outputs = {name: self._places[name] for name in logic.outputs}
        writes = [cell for cell in self.cells if cell.op == "write" and cell.inputs[1]]
        words = [pin.nets for pin in pins.values()], *(cell.inputs for cell in self.cells)
        self._users = Counter(k for each in words for k in {n >> 16 for nets in each for n in nets})
        self.settle, self.clock = (Routine(target, each, *STAGE) for each in ("settle", name))
        self._save(self.settle, outputs)
        with self.clock.loop(0, self.clock.parameters[-1]):
            self._save(self.clock, records)
            for index, cell in registers.items():
                self._update(index, cell)
            self._compute(*(nets for port in writes for nets in port.inputs))
            for port in writes:
                self._write(port)

    def _allocate(self, size: int) -> int:
        first, self._size = self._size, self._size + -(-size // 8) * 8
        return first

    def _limbs(self, name: str) -> list[int]:
        return [self._allocate(8) for _ in limbs(self._pins[name].port)]

    def _save(self, f: Routine, pins: dict[str, list[int]]) -> None:
        """Begin an evaluation in `f`, and save `pins`."""
        self.f, self._memory = f, f.parameters[0]
        self._values: dict[int, Value] = {}
        self._inputs: dict[int, tuple[Value, int]] = {}
        for name, pin in self.logic.inputs.items():
            for (low, width, _), place in zip(limbs(pin.port), self._places[name], strict=True):
                value = (self._memory + place).load()
                self._inputs.update((pin.nets[low + k], (value, k)) for k in range(width))
        for name, places in pins.items():
            self._compute((pin := self._pins[name]).nets)
            for (low, width, _), place in zip(limbs(pin.port), places, strict=True):
                (self._memory + place).store(self._word(pin.nets[low : low + width], 64))

    def _compute(self, *words: Nets) -> None:
        """Work out what `words` follow, depth first so that few values wait."""
        stack = _sources(Cell("", 0, words))
        while stack:
            if missing := [k for k in _sources(self.cells[stack[-1]]) if k not in self._values]:
                stack += missing
            elif (index := stack.pop()) not in self._values:
                self._values[index] = self._cell(index)

    def _update(self, index: int, register: Cell) -> None:
        """If it usually holds its value, what it alone needs is behind a branch."""
        (data,), f = register.inputs, self.f
        self._compute((index << 16,))  # Whatever comes later needs the old value.
        source, changes = self.cells[data[0] >> 16], f.of(1, "i1")
        if (
            source.op == "assign"
            and source.inputs[0] == outputs_of(index, register.width)
            and data == outputs_of(data[0] >> 16, register.width)
            and self._users[data[0] >> 16] == 1
        ):
            self._compute(source.inputs[1])
            changes, own = self._word(source.inputs[1]).differs(0), _sources(source)
            while own:
                if self._users[k := own.pop()] > 1:
                    self._compute((k << 16,))
                else:
                    own += _sources(self.cells[k])
        else:
            self._compute(data)
        with f.when(changes):
            self._compute(data)
            (self._memory + self._state[index]).store(self._word(data, 8 * _row_bytes(register)))

    def _write(self, port: Cell) -> None:
        row, memory = self._row(port), self.cells[port.detail]
        data, enable = (self._word(nets, 8 * _row_bytes(memory)) for nets in port.inputs[1:])
        with self.f.when(enable.differs(0) & (self._word(port.inputs[0], 64) < len(memory.detail))):
            row.store(row.load(data.type) & ~enable | data & enable)

    def _word(self, nets: Nets, width: int = 0) -> Value:
        """The number on `nets`, in `width` bits if that is given."""
        width = width or max(1, len(nets))
        room = -(-width // 32) * 32  # x86 is slower on bytes.
        word = self.f.of(sum(1 << k for k, net in enumerate(nets) if net == 1), f"i{room}")
        for place, net, length, copies in _runs(nets):
            while length:
                source, low = self._inputs.get(net) or (self._values[net >> 16], net & PLACE)
                # A run of inputs may go on into another limb.
                size = length
                while self._inputs.get(net + size - 1, (source,))[0] is not source:
                    size -= 1
                source = source.sized(-(-int(source.type[1:]) // 32) * 32)
                part = (source >> low if low else source).sized(size)
                part = part.sized(size + copies * (size == length), signed=True).sized(room)
                word |= part << place if place else part
                place, net, length = place + size, net + size, length - size
        return word.sized(width)

    def _row(self, port: Cell) -> Value:
        """A pointer to a port's row, or past the last to one that is 0."""
        memory, address = self.cells[port.detail], self._word(port.inputs[0], 64)
        size, rows = _row_bytes(memory), memory.detail
        if port.detail in self._state:
            first = self._memory + self._state[port.detail]
        else:
            kept = (row & (1 << memory.width) - 1 for row in (*rows, 0))
            first = self.f.constant(b"".join(row.to_bytes(size, "little") for row in kept))
        return first + address.least(self.f.of(len(rows))) * size

    def _cell(self, index: int) -> Value:
        f, cell = self.f, self.cells[index]
        if cell.op == "clock" or (cell.op in REGISTERS and index not in self._state):
            return f.of(0, f"i{cell.width}")  # None of its bits reaches a pin.
        if cell.op == "read":
            return self._row(cell).load(f"i{8 * _row_bytes(cell)}").sized(cell.width)
        if cell.op in REGISTERS:
            return (
                (self._memory + self._state[index])
                .load(f"i{8 * _row_bytes(cell)}")
                .sized(cell.width)
            )
        if cell.op == "assign":
            value = self._word(cell.inputs[0])
            for test, nets, low in zip(cell.inputs[1], cell.inputs[2:], cell.detail, strict=True):
                kept = value & (1 << cell.width) - 1 - ((1 << len(nets)) - 1 << low)
                value = self._word((test,)).choose(
                    kept | self._word((0,) * low + nets, cell.width), value
                )
            return value
        a, *others = map(self._word, cell.inputs)
        match cell.op:
            case "m":
                return a.choose(*others)
            case "first":
                return a.choose(others[0] & f.of(0, others[0].type) - others[0], 0)
            case "matches":
                found = f.of(0, "i1")
                for pattern in cell.detail:
                    mask = int("0" + pattern.replace("0", "1").replace("-", "0"), 2)
                    found |= (a & mask).equals(int("0" + pattern.replace("-", "0"), 2))
                return found
            case "part":
                stride, signed = cell.detail
                value = a.sized(max(len(cell.inputs[0]), cell.width), signed=signed)
                offset = others[0].sized(len(cell.inputs[1]) + stride.bit_length()) * stride
                return _shift("s>>" if signed else "u>>", value, offset).sized(cell.width)
        return _binary(cell.op, a, *others) if others else _unary(cell.op, a, len(cell.inputs[0]))


def _row_bytes(cell: Cell) -> int:
    """A power of two up to 8, and beyond that a multiple of 8."""
    size = -(-cell.width // 8)
    return 1 << max(0, size - 1).bit_length() if size < 8 else -(-size // 8) * 8


def _unary(op: str, a: Value, width: int) -> Value:
    match op:
        case "~":
            return ~a
        case "-":
            return ~a + 1
        case "r&":
            return a.equals((1 << width) - 1)
        case "r^":
            return a.f.call(f"llvm.ctpop.{a.type}", a, returns=a.type).sized(1)
    return a.differs(0)


def _binary(op: str, a: Value, b: Value) -> Value:
    if op in _PLAIN:
        return a.apply(_PLAIN[op], b)
    if op.endswith(("<<", ">>")):
        return _shift(op, a, b)
    if (plain := op.lstrip("su")) in _COMPARISONS:
        return a.apply(f"icmp {op.removesuffix(plain)}{_COMPARISONS[plain]}", b)
    # Rounded down as in Python, and 0 for a divisor of 0. In 64 bits nothing overflows.
    width, (a, b) = int(a.type[1:]), (x.sized(64, signed=op[0] == "s") for x in (a, b))
    divisor = b.differs(0).choose(b, 1)
    quotient, rest = a.apply("sdiv", divisor), a.apply("srem", divisor)
    inexact = rest.differs(0) & (rest ^ b).apply("icmp slt", 0)
    result = rest + inexact.choose(b, 0) if plain == "%" else quotient - inexact.sized(64)
    return b.differs(0).choose(result, 0).sized(width)


def _shift(op: str, a: Value, amount: Value) -> Value:
    """A shift by any amount, which LLVM's own are not."""
    width = int(a.type[1:])
    amount = amount.sized(max(int(amount.type[1:]), width.bit_length()))
    within = amount < width
    amount = within.choose(amount, width - 1).sized(width)
    if op == "s>>":
        return a.apply("ashr", amount)
    return within.choose(a << amount if op == "<<" else a >> amount, 0)
