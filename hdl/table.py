"""A table of constants as plain logic."""

from collections.abc import Sequence

from amaranth import Cat, Const, Shape, Value


def look_up(values: Sequence[int], index: Value) -> Value:
    """`values[index]`, as a truth table for each bit, which synthesis does not turn into RAM."""
    shape = Shape.cast(range(min(values), max(values) + 1))
    tables = (sum((v >> bit & 1) << k for k, v in enumerate(values)) for bit in range(shape.width))
    bits = Cat(Const(table, len(values)).bit_select(index, 1) for table in tables)
    return bits.as_signed() if shape.signed else bits
