"""The scalar back end: code for one lane, in which a signal is an ordinary integer.

This is how Verilator simulates. A 32-bit addition is one instruction here and about a hundred when
bit-sliced, so for a few lanes of wide logic it is the quicker way. Each cell becomes a few
instructions of LLVM IR. A clock loads each register before it stores the new value, and writes to
memories last.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from math import inf
from typing import NamedTuple

import numpy as np

from bitneuron.sim.fast.ir import Routine, Value
from bitneuron.sim.fast.layout import BatchLayout, limbs
from bitneuron.sim.fast.logic import (
    Assignments,
    Cell,
    Logic,
    Matches,
    Memory,
    Nets,
    Operator,
    PartSelect,
    PriorityMatch,
    ReadPort,
    Register,
    WritePort,
    bit_of,
    cell_of,
    net_of,
    outputs_of,
)
from bitneuron.sim.fast.runtime import stage_function
from bitneuron.sim.fast.target import Target
from bitneuron.support.aliases import Integers

_PLAIN = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor"}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", ">": "gt", "<=": "le", ">=": "ge"}


class _Run(NamedTuple):
    """`length` consecutive nets at `position` in a word, then `repeats` of the last: its sign."""

    position: int
    first_net: int
    length: int
    repeats: int


def _runs(nets: Nets) -> Iterator[_Run]:
    """The runs that make up a word, apart from its constant bits."""
    position = 0
    while position < len(nets):
        start, position = position, position + 1
        if nets[start] > 1:
            while position < len(nets) and nets[position] == nets[position - 1] + 1:
                position += 1
            end = position
            while position < len(nets) and nets[position] == nets[end - 1]:
                position += 1
            yield _Run(start, nets[start], end - start, position - end)


def _drivers(words: Sequence[Nets]) -> list[int]:
    """The cells that drive `words`, apart from the inputs."""
    cells = dict.fromkeys(cell_of(net) for nets in words for net in nets)
    return [index for index in cells if index]


def _sources(cell: Cell) -> list[int]:
    """The cells that `cell` depends on within a clock."""
    return [] if isinstance(cell, Register) else _drivers(cell.inputs)


def instructions_per_clock(logic: Logic) -> float:
    """An estimate for the scalar code of `logic`, or infinity if there can be none.

    There is none for a division of more than 64 bits, or where a word feeds itself, which is legal
    so long as no bit does.
    """
    total = 1
    for cell in logic.cells:
        words = 1 + max(map(len, cell.inputs), default=0) // 64
        if words > 1 and isinstance(cell, Operator) and cell.operator[1:] in ("//", "%"):
            return inf
        gathering = sum(2 * len(list(_runs(nets))) - 1 for nets in cell.inputs if nets)
        total += words * (1 + gathering)
    try:
        TopologicalSorter(dict(enumerate(map(_sources, logic.cells)))).prepare()
    except CycleError:
        return inf
    return total


class ScalarCode:
    """The `layout` of one lane, and the stage functions `settle` and `clock`, which has the `name`.

    `state_bits` has the stored bits of each cell, in the order of the state's columns.
    """

    def __init__(
        self,
        logic: Logic,
        state_bits: Mapping[int, Integers],
        recorded: Sequence[str],
        target: Target,
        name: str = "stage",
    ) -> None:
        self.logic, self._pins = logic, logic.pins
        self._image = bytearray()
        self._offsets: dict[int, int] = {}
        """The byte offset of each register and RAM."""
        self.layout = self._lay_out(state_bits, recorded)

        self.settle, arguments = stage_function(target, "settle")
        evaluation = _Evaluation(self.settle, arguments.batch, logic, self.layout, self._offsets)
        for pin, offsets in self.layout.pins.items():
            if pin in logic.outputs:
                evaluation.store_pin(pin, offsets)

        self.clock, arguments = stage_function(target, name)
        with self.clock.loop(0, arguments.clocks):
            evaluation = _Evaluation(self.clock, arguments.batch, logic, self.layout, self._offsets)
            for pin, offsets in self.layout.records.items():
                evaluation.store_pin(pin, offsets)
            evaluation.clock_edge()

    @property
    def image(self) -> bytes:
        """A lane at power-on."""
        return bytes(self._image)

    def _lay_out(self, state_bits: Mapping[int, Integers], recorded: Sequence[str]) -> BatchLayout:
        pins = {name: self._allocate_pin(name) for name in self._pins}
        records = {name: self._allocate_pin(name) for name in recorded}
        cells = self.logic.cells
        # The registers come first, so that they are close together.
        for index in state_bits:
            if isinstance(register := cells[index], Register):
                self._offsets[index] = self._allocate(_as_bytes([register.init], register.width))
        addresses = [np.empty(0, np.int64)]
        for index, bits in state_bits.items():
            cell = cells[index]
            assert isinstance(cell, Register | Memory)
            if isinstance(cell, Memory):
                self._offsets[index] = self._allocate(_as_bytes([*cell.rows, 0], cell.width))
            row, bit = np.divmod(bits, cell.width)
            addresses.append(8 * (self._offsets[index] + row * _row_bytes(cell.width)) + bit)
        self._image += bytes(-len(self._image) % 64)
        columns = np.concatenate(addresses)
        return BatchLayout(1, len(self._image), pins, records, columns, np.zeros_like(columns))

    def _allocate(self, data: bytes) -> int:
        offset = len(self._image)
        self._image += data + bytes(-len(data) % 8)
        return offset

    def _allocate_pin(self, name: str) -> list[int]:
        pin = self._pins[name]
        values = (pin.init >> limb.first_wire & (1 << limb.width) - 1 for limb in limbs(pin.port))
        return [self._allocate(value.to_bytes(8, "little")) for value in values]


class _Evaluation:
    """Writes one evaluation of the logic into `f`, each cell when it is first needed."""

    def __init__(
        self, f: Routine, memory: Value, logic: Logic, layout: BatchLayout, offsets: dict[int, int]
    ) -> None:
        self.f, self.memory, self.logic, self.offsets = f, memory, logic, offsets
        self.cells, self.pins = logic.cells, logic.pins
        self.values: dict[int, Value] = {}
        self.inputs: dict[int, tuple[Value, int]] = {}
        """For each input net, its limb and its bit there."""
        for name, pin in logic.inputs.items():
            for limb, offset in zip(limbs(pin.port), layout.pins[name], strict=True):
                value = (memory + offset).load()
                for bit in range(limb.width):
                    self.inputs[pin.nets[limb.first_wire + bit]] = value, bit

    def store_pin(self, name: str, offsets: list[int]) -> None:
        pin = self.pins[name]
        self._compute(pin.nets)
        for limb, offset in zip(limbs(pin.port), offsets, strict=True):
            nets = pin.nets[limb.first_wire : limb.first_wire + limb.width]
            (self.memory + offset).store(self._word(nets, 64))

    def clock_edge(self) -> None:
        readers = [[pin.nets for pin in self.pins.values()], *(cell.inputs for cell in self.cells)]
        users = Counter(index for words in readers for index in _drivers(words))
        for index in self.offsets:
            if isinstance(register := self.cells[index], Register):
                self._update(index, register, users)
        writes = [cell for cell in self.cells if isinstance(cell, WritePort) and cell.data]
        self._compute(*(nets for port in writes for nets in port.inputs))
        for port in writes:
            self._write(port)

    def _compute(self, *words: Nets) -> None:
        """Evaluate what `words` depend on, depth first so that few values are live."""
        stack = _drivers(words)
        while stack:
            if missing := [k for k in _sources(self.cells[stack[-1]]) if k not in self.values]:
                stack += missing
            elif (index := stack.pop()) not in self.values:
                self.values[index] = self._evaluate(index)

    def _update(self, index: int, register: Register, users: Counter[int]) -> None:
        """If a register has an enable, the cells that it alone needs are behind a branch."""
        data = register.next
        self._compute((net_of(index, 0),))  # Whatever comes later needs the old value.
        source = self.cells[cell_of(data[0])]
        if (
            isinstance(source, Assignments)
            and source.default == outputs_of(index, register.width)
            and data == outputs_of(cell_of(data[0]), register.width)
            and users[cell_of(data[0])] == 1
        ):
            self._compute(source.conditions)
            enabled = self._word(source.conditions).differs(0)
            work_list = _sources(source)
            while work_list:
                if users[k := work_list.pop()] > 1:
                    self._compute((net_of(k, 0),))
                else:
                    work_list += _sources(self.cells[k])
        else:
            enabled = self.f.of(1, "i1")
        with self.f.when(enabled):
            self._compute(data)
            value = self._word(data, 8 * _row_bytes(register.width))
            (self.memory + self.offsets[index]).store(value)

    def _write(self, port: WritePort) -> None:
        row, memory = self._row_pointer(port), self.logic.memory(port.memory)
        width = 8 * _row_bytes(memory.width)
        data, enables = self._word(port.data, width), self._word(port.enables, width)
        with self.f.when(enables.differs(0) & (self._word(port.address, 64) < len(memory.rows))):
            row.store(row.load(data.type) & ~enables | data & enables)

    def _word(self, nets: Nets, width: int = 0) -> Value:
        """The number on `nets`, gathered by shifts and ORs, in `width` bits if that is given."""
        width = width or max(1, len(nets))
        room = _whole_words(width)
        word = self.f.of(sum(1 << k for k, net in enumerate(nets) if net == 1), f"i{room}")
        for position, net, length, repeats in _runs(nets):
            while length:
                source, low = self.inputs.get(net) or (self.values[cell_of(net)], bit_of(net))
                size = length  # A run of inputs may go on into another limb.
                while self.inputs.get(net + size - 1, (source,))[0] is not source:
                    size -= 1
                source = source.sized(_whole_words(source.width))
                part = (source >> low if low else source).sized(size)
                if size == length:
                    part = part.sized(size + repeats, signed=True)
                part = part.sized(room)
                word |= part << position if position else part
                position, net, length = position + size, net + size, length - size
        return word.sized(width)

    def _row_pointer(self, port: ReadPort | WritePort) -> Value:
        """An address past the last row leads to an extra row, which is 0."""
        memory, address = self.logic.memory(port.memory), self._word(port.address, 64)
        if port.memory in self.offsets:
            first = self.memory + self.offsets[port.memory]
        else:
            first = self.f.constant(_as_bytes([*memory.rows, 0], memory.width))
        return first + address.least(self.f.of(len(memory.rows))) * _row_bytes(memory.width)

    def _evaluate(self, index: int) -> Value:
        f, word = self.f, self._word
        match cell := self.cells[index]:
            case Register() if index in self.offsets:
                return _load(self.memory + self.offsets[index], cell.width)
            case Register():  # None of its bits reaches a pin.
                return f.of(0, f"i{cell.width}")
            case ReadPort():
                return _load(self._row_pointer(cell), cell.width)
            case Assignments(default, conditions, values, starts):
                value, all_bits = word(default), (1 << len(default)) - 1
                for condition, nets, start in zip(conditions, values, starts, strict=True):
                    kept = value & all_bits - ((1 << len(nets)) - 1 << start)
                    assigned = kept | word((0,) * start + nets, len(default))
                    value = word((condition,)).choose(assigned, value)
                return value
            case PriorityMatch():
                tests = word(cell.tests)
                lowest_one = tests & (f.of(0, tests.type) - tests)
                return word((cell.enable,)).choose(lowest_one, 0)
            case Matches():
                value, found = word(cell.value), f.of(0, "i1")
                for pattern in cell.patterns:
                    mask = int("0" + pattern.replace("0", "1").replace("-", "0"), 2)
                    found |= (value & mask).equals(int("0" + pattern.replace("-", "0"), 2))
                return found
            case PartSelect(width, nets, offset, stride, signed):
                value = word(nets).sized(max(len(nets), width), signed=signed)
                amount = word(offset).sized(len(offset) + stride.bit_length()) * stride
                return _shift("s>>" if signed else "u>>", value, amount).sized(width)
            case Operator(operator, _, (a,)):
                return _unary(operator, word(a), len(a))
            case Operator(operator, _, (a, b)):
                return _binary(operator, word(a), word(b))
            case Operator(_, _, (select, one, zero)):
                return word(select).choose(word(one), word(zero))
        return f.of(0, "i1")  # The clock, which reaches no pin, or the design would be refused.


def _whole_words(width: int) -> int:
    """A width rounded up to a multiple of 32, since x86 is slower on bytes."""
    return -(-width // 32) * 32


def _row_bytes(width: int) -> int:
    """The storage of `width` bits: a power of two up to 8 bytes, and then a multiple of 8."""
    size = -(-width // 8)
    return 1 << max(0, size - 1).bit_length() if size < 8 else -(-size // 8) * 8


def _as_bytes(rows: Sequence[int], width: int) -> bytes:
    size, mask = _row_bytes(width), (1 << width) - 1
    return b"".join((row & mask).to_bytes(size, "little") for row in rows)


def _load(pointer: Value, width: int) -> Value:
    return pointer.load(f"i{8 * _row_bytes(width)}").sized(width)


def _unary(operator: str, a: Value, width: int) -> Value:
    match operator:
        case "~":
            return ~a
        case "-":
            return ~a + 1
        case "r&":
            return a.equals((1 << width) - 1)
        case "r^":
            return a.f.call(f"llvm.ctpop.{a.type}", a, returns=a.type).sized(1)
    return a.differs(0)


def _binary(operator: str, a: Value, b: Value) -> Value:
    if operator in _PLAIN:
        return a.apply(_PLAIN[operator], b)
    if operator.endswith(("<<", ">>")):
        return _shift(operator, a, b)
    symbol = operator.lstrip("su")
    signedness = operator.removesuffix(symbol)
    if symbol in _COMPARISONS:
        return a.apply(f"icmp {signedness}{_COMPARISONS[symbol]}", b)
    # Division rounds down as in Python, and gives 0 for a divisor of 0. No 64-bit value overflows.
    width = a.width
    a, b = (x.sized(64, signed=signedness == "s") for x in (a, b))
    divisor = b.differs(0).choose(b, 1)
    quotient, rest = a.apply("sdiv", divisor), a.apply("srem", divisor)
    inexact = rest.differs(0) & (rest ^ b).apply("icmp slt", 0)
    result = rest + inexact.choose(b, 0) if symbol == "%" else quotient - inexact.sized(64)
    return b.differs(0).choose(result, 0).sized(width)


def _shift(operator: str, a: Value, amount: Value) -> Value:
    """A shift by any amount. LLVM's own shifts are undefined from the width on."""
    amount = amount.sized(max(amount.width, a.width.bit_length()))
    within = amount < a.width
    amount = within.choose(amount, a.width - 1).sized(a.width)
    if operator == "s>>":
        return a.apply("ashr", amount)
    return within.choose(a << amount if operator == "<<" else a >> amount, 0)
