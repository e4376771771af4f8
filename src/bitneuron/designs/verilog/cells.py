"""What Yosys's combinational cells compute, as Amaranth expressions and on constants.

Yosys has already lowered the cells for which Amaranth has no operator. Where Verilog gives x, as
for a bit out of range or a division by zero, these give 0.
"""

import operator
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from amaranth import Cat, Const, Mux, Value
from amaranth.sim._pyeval import eval_value
from amaranth.utils import ceil_log2

from bitneuron.designs.verilog.netlist import (
    UNDEFINED,
    Net,
    YosysCell,
    YosysNetlist,
    constant,
    constant_word,
)
from bitneuron.support.user_code import UserCodeError

_UNARY: dict[str, Callable[[Value], Value]] = {
    "$buf": operator.pos,
    "$pos": operator.pos,
    "$neg": operator.neg,
    "$reduce_and": Value.all,
    "$reduce_or": Value.any,
    "$reduce_bool": Value.any,
    "$reduce_xor": Value.xor,
    "$reduce_xnor": lambda a: ~a.xor(),
    "$logic_not": lambda a: ~a.any(),
}
_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "$and": operator.and_,
    "$or": operator.or_,
    "$xor": operator.xor,
    "$add": operator.add,
    "$sub": operator.sub,
    "$mul": operator.mul,
    "$lt": operator.lt,
    "$le": operator.le,
    "$gt": operator.gt,
    "$ge": operator.ge,
    "$eq": operator.eq,
    "$eqx": operator.eq,
    "$ne": operator.ne,
    "$nex": operator.ne,
    "$logic_and": lambda a, b: a.any() & b.any(),
    "$logic_or": lambda a, b: a.any() | b.any(),
}


def compute(cell: YosysCell, inputs: Mapping[str, Value]) -> Value:
    """The output `Y` of `cell`, to be cut or extended to that port's width."""
    width = len(cell.output)
    a, b, s = (inputs.get(port, Const(0, 0)) for port in "ABS")
    a = a.as_signed() if cell.number("A_SIGNED") else a
    b = b.as_signed() if cell.number("B_SIGNED") else b
    match cell.type:
        case kind if kind in _UNARY:
            return _UNARY[kind](a)
        case kind if kind in _BINARY:
            return _BINARY[kind](a, b)
        case "$not":
            return ~_extended(a, width)
        case "$xnor":
            return ~(_extended(a, width) ^ b)
        case "$div":
            # Verilog rounds towards zero, and Amaranth down.
            quotient = abs(a) // abs(b)
            return Mux((a < 0) ^ (b < 0), -quotient, quotient) if a.shape().signed else quotient
        case "$mod":
            remainder = abs(a) % abs(b)
            return Mux(a < 0, -remainder, remainder) if a.shape().signed else remainder
        case "$shl" | "$sshl":
            return _left(_extended(a, width), b.as_unsigned(), width)
        case "$shr":
            return _extended(a, width).as_unsigned() >> b.as_unsigned()
        case "$sshr":
            return a >> b.as_unsigned()
        case "$shift" | "$shiftx":
            bits = (a if cell.type == "$shiftx" else _extended(a, width)).as_unsigned()
            right = bits >> b.as_unsigned()
            return Mux(b < 0, _left(bits, abs(b), width), right) if b.shape().signed else right
        case "$mux":
            return Mux(s, b, a)
        case "$bmux":
            return a.word_select(s, width)
    raise UserCodeError(cell.place, f"a {cell.type} cell is not single-clock logic")


def _extended(value: Value, width: int) -> Value:
    """`value`, with at least `width` bits."""
    if len(value) >= width:
        return value
    if value.shape().signed:
        return Cat(value, value[-1].replicate(width - len(value))).as_signed()
    return Cat(value, Const(0, width - len(value)))


def _left(value: Value, distance: Value, width: int) -> Value:
    """The low `width` bits of a left shift. Amaranth's own would be 2^len(distance) bits wide."""
    near = ceil_log2(width)
    return Mux(distance[near:].any(), 0, (value << distance[:near])[:width])


def propagate(
    netlist: YosysNetlist, given: Mapping[Net, int], wanted: Sequence[Net]
) -> dict[Net, int]:
    """Constant propagation: the nets behind `wanted` whose values follow from those `given`.

    A memory is read as it is at the start.
    """
    known = {**given, 0: 0, 1: 1, UNDEFINED: 0}
    cells = netlist.cells_of(sorted(netlist.cone(wanted, known)))
    readers: dict[Net, list[int]] = {}
    for index, cell in enumerate(cells):
        for net in {net for nets in cell.inputs.values() for net in nets}:
            readers.setdefault(net, []).append(index)
    waiting, queued = deque(range(len(cells))), set(range(len(cells)))
    while waiting:
        queued.remove(index := waiting.popleft())
        if all(net in known for net in cells[index].output):
            continue
        for net, bit in zip(cells[index].output, _bits(netlist, cells[index], known), strict=True):
            if bit is not None and net not in known:
                known[net] = bit
                waiting.extend(each for each in readers.get(net, ()) if each not in queued)
                queued.update(readers.get(net, ()))
    return known


def _bits(netlist: YosysNetlist, cell: YosysCell, known: Mapping[Net, int]) -> Sequence[int | None]:
    """The bits of a cell's output, with None for each that is not known."""
    width = len(cell.output)
    a, b, s = ([known.get(net) for net in cell.inputs.get(port, ())] for port in "ABS")
    if cell.type == "$memrd_v2":
        rows, row = netlist.memories[cell.memory].rows, constant(cell.inputs["ADDR"], known)
        if row is None:
            return [None] * width
        return constant_word(rows[row] if row < len(rows) else 0, width)
    if cell.type == "$buf":
        return a
    if cell.type == "$mux" and s[0] is not None:
        return b if s[0] else a
    if cell.type == "$mux":
        return [x if x == y else None for x, y in zip(a, b, strict=True)]
    if cell.type == "$not" and len(a) == width:
        return [None if x is None else 1 - x for x in a]
    if cell.type in ("$and", "$or", "$xor") and len(a) == len(b) == width:
        return [_gate(cell.type, x, y) for x, y in zip(a, b, strict=True)]
    if cell.type in ("$logic_and", "$logic_or"):
        x, y = (1 if 1 in bits else None if None in bits else 0 for bits in (a, b))
        return [_gate(cell.type.replace("logic_", ""), x, y), *[0] * (width - 1)]
    if None in (*a, *b, *s):
        return [None] * width
    inputs = {port: Const(constant(x, known), len(x)) for port, x in cell.inputs.items()}
    return constant_word(eval_value(None, compute(cell, inputs)), width)


def _gate(kind: str, x: int | None, y: int | None) -> int | None:
    """One input decides an AND if it is 0, and an OR if it is 1."""
    deciding = {"$and": 0, "$or": 1}.get(kind)
    if deciding is not None and deciding in (x, y):
        return deciding
    return None if x is None or y is None else int(_BINARY[kind](x, y))
