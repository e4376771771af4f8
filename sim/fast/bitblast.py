"""Bit blasting: Amaranth's word-level operators, as gates.

A word is a list of literals, least significant first. The circuits are those with the fewest
gates, since depth costs nothing in software: ripple-carry adders, shift-and-add multipliers,
restoring dividers and barrel shifters.
"""

from collections.abc import Callable, Iterable, Sequence

from bitneuron.sim.fast.gates import FALSE, TRUE, GateGraph

Literals = list[int]


def invert(a: Literals) -> Literals:
    """NOT a."""
    return [bit ^ 1 for bit in a]


def _tree(combine: Callable[[int, int], int], bits: Literals, empty: int) -> int:
    """A reduction in groups of three, which merge into one gate each."""
    while len(bits) > 1:
        bits = bits + [empty] * (-len(bits) % 3)
        triples = zip(bits[::3], bits[1::3], bits[2::3], strict=True)
        bits = [combine(combine(a, b), c) for a, b, c in triples]
    return bits[0] if bits else empty


def any_of(g: GateGraph, bits: Iterable[int]) -> int:
    """The OR of `bits`."""
    return _tree(g.or_, [bit for bit in bits if bit != FALSE], FALSE)


def all_of(g: GateGraph, bits: Iterable[int]) -> int:
    """The AND of `bits`."""
    return any_of(g, invert(list(bits))) ^ 1


def equal(g: GateGraph, a: Literals, b: Literals) -> int:
    """a == b."""
    return any_of(g, map(g.xor, a, b, strict=False)) ^ 1


def _mux(g: GateGraph, select: int, one: Literals, zero: Literals) -> Literals:
    return [g.mux(select, a, b) for a, b in zip(one, zero, strict=True)]


def priority_mux(g: GateGraph, chain: Literals) -> int:
    """Of a default, then conditions and values in turn, the last value whose condition holds."""
    value = chain[0]
    for condition, assigned in zip(chain[1::2], chain[2::2], strict=True):
        value = g.mux(condition, assigned, value)
    return value


def resized(a: Literals, width: int) -> Literals:
    """An unsigned word, cut or extended."""
    return [*a, *[FALSE] * width][:width]


def add(g: GateGraph, a: Literals, b: Literals, carry: int = FALSE) -> Literals:
    """a + b + `carry`, in their width."""
    total = []
    for x, y in zip(a, b, strict=True):
        total.append(g.xor(x, y, carry))
        carry = g.majority(x, y, carry)
    return total


def add_short(g: GateGraph, a: Literals, b: Literals, *, down: bool) -> Literals:
    """a + b, or a - b if `down`, for a `b` of few bits.

    The long carry chain depends on `a` alone, so several sums with the same `a` share it.
    """
    a = invert(a) if down else a
    *total, carry = add(g, resized(a[: len(b)], len(b) + 1), [*b, FALSE])
    ones = TRUE
    for bit in a[len(b) :]:
        total.append(g.xor(bit, g.and_(carry, ones)))
        ones = g.and_(ones, bit)
    return (invert(total) if down else total)[: len(a)]


def _subtract(g: GateGraph, a: Literals, b: Literals) -> Literals:
    return add(g, a, invert(b), TRUE)


def _negate(g: GateGraph, a: Literals, when: int = TRUE) -> Literals:
    return add(g, [g.xor(bit, when) for bit in a], [FALSE] * len(a), when)


def _less(g: GateGraph, a: Literals, b: Literals) -> int:
    borrow = FALSE
    for x, y in zip(a, b, strict=True):
        borrow = g.majority(x ^ 1, y, borrow)
    return borrow


def _multiply(g: GateGraph, a: Literals, b: Literals) -> Literals:
    total = [FALSE] * len(a)
    for shift, bit in enumerate(b):
        if bit != FALSE:
            total[shift:] = add(g, total[shift:], [g.and_(x, bit) for x in a[: len(a) - shift]])
    return total


def _divide(g: GateGraph, a: Literals, b: Literals, signed: bool) -> tuple[Literals, Literals]:
    """Quotient and remainder, rounded down as in Python, and both 0 for a divisor of 0."""
    a_negative, b_negative = (a[-1], b[-1]) if signed else (FALSE, FALSE)
    divisor = _negate(g, b, b_negative)
    quotient: Literals = []
    remainder = [FALSE] * len(a)
    for bit in reversed(_negate(g, a, a_negative)):
        shifted = [bit, *remainder]
        fits = _less(g, shifted, [*divisor, FALSE]) ^ 1
        remainder = _mux(g, fits, _subtract(g, shifted[:-1], divisor), shifted[:-1])
        quotient.insert(0, fits)
    # That was the division of the magnitudes. With opposite signs, a remainder rounds it down.
    opposite = g.xor(a_negative, b_negative)
    inexact = g.and_(opposite, any_of(g, remainder))
    quotient = _mux(g, inexact, invert(quotient), _negate(g, quotient, opposite))
    remainder = _negate(g, remainder, a_negative)
    remainder = add(g, remainder, [g.and_(bit, inexact) for bit in b])
    nonzero = any_of(g, b)
    return [g.and_(x, nonzero) for x in quotient], [g.and_(x, nonzero) for x in remainder]


def shift_right(
    g: GateGraph, a: Literals, amount: Literals, fill: int, stride: int = 1
) -> Literals:
    """a >> (`amount` * `stride`), with `fill` coming in at the top."""
    for power, bit in enumerate(amount):
        kept = a[min(stride << power, len(a)) :]
        a = _mux(g, bit, kept + [fill] * (len(a) - len(kept)), a)
    return a


def rom(g: GateGraph, rows: Sequence[int], address: Literals, width: int) -> Literals:
    """The constant at `address`, or 0 past the last."""
    options = [[row >> bit & 1 for bit in range(width)] for row in rows]
    options += [[FALSE] * width] * (2 ** len(address) - len(rows))
    for bit in address:
        options = [_mux(g, bit, *pair) for pair in zip(options[1::2], options[::2], strict=True)]
    return options[0]


def operate(g: GateGraph, operator: str, a: Literals, b: Literals | None = None) -> Literals:
    """The result of one of the netlist's operators that are not bitwise."""
    signed = operator.startswith("s")
    operator = operator.lstrip("su")
    if b is None:
        match operator:
            case "-":
                return _negate(g, a)
            case "b" | "r|":
                return [any_of(g, a)]
            case "r&":
                return [all_of(g, a)]
            case "r^":
                return [_tree(g.xor, a, FALSE)]
    else:
        match operator:
            case "+":
                return add(g, a, b)
            case "-":
                return _subtract(g, a, b)
            case "*":
                return _multiply(g, a, b)
            case "//" | "%":
                return _divide(g, a, b, signed)[operator == "%"]
            case "<<":
                return shift_right(g, a[::-1], b, FALSE)[::-1]
            case ">>":
                return shift_right(g, a, b, a[-1] if signed else FALSE)
            case "==" | "!=":
                return [equal(g, a, b) ^ (operator == "!=")]
            case "<" | ">" | "<=" | ">=":
                if signed:
                    a, b = [*a[:-1], a[-1] ^ 1], [*b[:-1], b[-1] ^ 1]
                if operator in (">", "<="):
                    a, b = b, a
                return [_less(g, a, b) ^ operator.endswith("=")]
    raise NotImplementedError(f"operator {operator}")
