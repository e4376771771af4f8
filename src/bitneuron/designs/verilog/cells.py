"""What Yosys's combinational cells compute, as Amaranth expressions.

Where Verilog gives x, as for a bit out of range or a division by zero, these give 0.
"""

import operator
from collections.abc import Callable, Mapping

from amaranth import Cat, Const, Mux, Value
from amaranth.utils import ceil_log2

from bitneuron.designs.verilog.netlist import YosysCell, constant
from bitneuron.hdl.arithmetic import tree
from bitneuron.support.user_code import UserCodeError

_MAX_EXPONENT = 16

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
    width = len(cell.outputs.get("Y", ()))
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
        case "$pow":
            if (exponent := constant(cell.inputs["B"])) is None or exponent > _MAX_EXPONENT:
                raise UserCodeError(
                    cell.place, f"an exponent must be a constant to {_MAX_EXPONENT}"
                )
            return _power(a, exponent, width)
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
        case "$bwmux":
            return b & s | a & ~s
        case "$pmux":
            cases = [Mux(chosen, b.word_select(k, width), 0) for k, chosen in enumerate(s)]
            return Mux(s.any(), tree(operator.or_, cases), a)
        case "$bmux":
            return a.word_select(s, width)
        case "$demux":
            return Cat(Mux(s == k, a, 0) for k in range(1 << len(s)))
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


def _power(base: Value, exponent: int, width: int) -> Value:
    result = Const(1)
    for _ in range(exponent):
        result = _extended(result * base, width)[:width]
    return result
