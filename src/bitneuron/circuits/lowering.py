"""Chooses the blocks for each operation of a formula, and sees to their correlation.

A value is a linear combination of streams, so adding, shifting and scaling cost nothing until a
block needs the value as one stream. Sums, clips, extremes and curves are made by counting, which
works for any correlation. A product or a quotient needs independent operands, and gets them from
a copy of one operand's circuit that steps only when its bit is used. Single gates serve where the
streams come from one generator.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from math import ceil, isclose, log2

import numpy as np

from bitneuron.circuits.calls import place_call
from bitneuron.circuits.curves import find_curves, fit
from bitneuron.circuits.formula import (
    Absolute,
    Call,
    Clip,
    Extreme,
    Formula,
    Input,
    Node,
    Output,
    Product,
    Quotient,
    Range,
    Sum,
    evaluate,
)
from bitneuron.circuits.generators import Generators
from bitneuron.circuits.parts import Form, Pace, Wire, unevenness_of
from bitneuron.hdl.arithmetic import AndMultiplier
from bitneuron.hdl.dividers import CountingDivider
from bitneuron.hdl.extremes import Maximum, Minimum
from bitneuron.hdl.gates import AndMinimum, AndSubtractor, OrMaximum, XorDifference
from bitneuron.hdl.piecewise import PiecewiseLinear
from bitneuron.hdl.weighted_sum import WeightedSum
from bitneuron.support.aliases import Floats
from bitneuron.support.user_code import blaming

MAX_FINER = 6
"""The most extra bits of precision that a quotient's operands get."""
CURVE_SIZE = 10
"""About how many sums a curve is made of."""
MAX_COPIED = 4 * CURVE_SIZE
"""The largest operand that is copied for a product. A larger one goes by quarter squares."""


class StreamLowering:
    """Adds to the generators' parts whatever a node needs, once for each pace."""

    def __init__(
        self, formula: Formula, generators: Generators, *, precision: int, decorrelate: bool
    ) -> None:
        self.ranges, self.generators, self.parts = formula.ranges, generators, generators.parts
        self.precision, self.decorrelate = precision, decorrelate
        self.curves = find_curves(formula)
        self.sizes: dict[Node, int] = {}
        self.levels: dict[Node, Range] = {}
        """The scale of each node that can be a shared stream: inputs, and their extremes."""
        for node in formula.nodes:
            self.sizes[node] = 1 + sum(self.sizes[operand] for operand in node.operands)
            if isinstance(node, Call):
                self.sizes[node] += CURVE_SIZE
            if node in self.curves:
                self.sizes[node] = CURVE_SIZE + self.sizes[self.curves[node]]
            if isinstance(node, Input):
                self.levels[node] = self.ranges[node]
            elif isinstance(node, Extreme) and (scale := self._one_scale(node)):
                self.levels[node] = scale
        self.form, self.stream = cache(self._form), cache(self._stream)
        self.within, self.shared = cache(self._within), cache(self._shared)
        self.call = cache(self._call)

    def _stream(self, node: Node, pace: Pace) -> tuple[Wire, float, float]:
        """A node as one stream, with the range that it spans."""
        form = self._mean_of_two(node, pace) or self.form(node, pace)
        (low, high), (least, most) = self.ranges[node], form.reach
        # A sum that cannot overflow is a smaller block, which is worth up to twice the range.
        if len(form.weights) == 1 or most - least <= 2 * (high - low):
            low, high = least, most
        else:
            low, high = max(low, least), min(high, most)
        if high <= low:
            form, high = Form(low), low + 1
        with self._at_line_of(node):
            return self.scaled(form, pace, low, high), low, high

    def _mean_of_two(self, node: Node, pace: Pace) -> Form | None:
        """The form of a sum of two equally weighted inputs, or None for any other node.

        Half of such sums are ties, which round up. The generators round down to cancel that.
        """
        inputs = [each for each in node.operands if isinstance(each, Input)]
        if not (isinstance(node, Sum) and len(node.operands) == len(inputs) == 2):
            return None
        terms = list(zip(node.weights, inputs, strict=True))
        if not isclose(*(abs(weight) * (x.high - x.low) for weight, x in terms)):
            return None
        form = Form(node.constant)
        for weight, x in terms:
            wire = self.generators.own(x, pace, phase=0.25 if weight > 0 else 0.75)
            form += weight * Form.of(wire, x.low, x.high)
        return form

    def _within(self, node: Node, pace: Pace, zeros: float, ones: float) -> Wire:
        """A node as one stream on a given scale, clipped to it."""
        return self.scaled(self.form(node, pace), pace, zeros, ones)

    def scaled(self, form: Form, pace: Pace, zeros: float, ones: float, finer: int = 0) -> Wire:
        """The stream that is all 0 where `form` is `zeros`, and all 1 where it is `ones`."""
        unit = 1 / (ones - zeros) * (form + Form(-zeros))
        wires, weights = list(unit.weights), list(unit.weights.values())
        if len(wires) == 1 and np.allclose(unit.reach, (0, 1), rtol=0, atol=1e-9):
            return wires[0] if weights[0] > 0 else ~wires[0]
        block = WeightedSum(
            weights,
            bias=unit.constant,
            precision=self.precision + finer,
            unevenness=unevenness_of(*wires),
        )
        name = "constant" if not wires else "clip" if block.saturates else "sum"
        return self.parts.add(name, block, pace, wires, block.unevenness)

    @contextmanager
    def _at_line_of(self, node: Node) -> Iterator[None]:
        outer, self.parts.line = self.parts.line, node.where[1]
        with blaming(node.where):
            yield
        self.parts.line = outer

    def _form(self, node: Node, pace: Pace) -> Form:
        low, high = self.ranges[node]
        if low == high:
            return Form(low)
        with self._at_line_of(node):
            return self._lower(node, pace, low, high)

    def _lower(self, node: Node, pace: Pace, low: float, high: float) -> Form:
        if stem := self.curves.get(node):
            wire = self.within(stem, pace, *self.ranges[stem])
            return self._curve(
                wire, pace, self.ranges[stem], lambda x: evaluate([node], {stem: x})[:, 0]
            )
        match node:
            case Input():
                return Form.of(self.generators.own(node, pace), low, high)
            case Sum():
                terms = zip(node.weights, node.operands, strict=True)
                return sum((w * self.form(x, pace) for w, x in terms), Form(node.constant))
            case Product():
                return self._product(pace, *node.operands)
            case Quotient():
                return self._quotient(pace, *node.operands, low=low, high=high)
            case Extreme():
                return self._extreme(node, pace)
            case Clip() | Absolute():
                return self._rectified(node, pace, low, high)
            case Output(operands=(call,)):
                return Form.of(self.call(call, pace)[node.index], low, high)
        raise NotImplementedError(type(node).__name__)

    def _call(self, node: Call, pace: Pace) -> list[Wire]:
        def stream(operand: Node) -> Wire:
            return self.within(operand, pace, *node.scale)

        return place_call(node, pace, self.generators, stream, decorrelate=self.decorrelate)

    def _curve(
        self, wire: Wire, pace: Pace, scale: Range, function: Callable[[Floats], Floats]
    ) -> Form:
        knots, values = fit(lambda p: function(np.interp(p, (0, 1), scale)), self.precision)
        low, high = float(values.min()), float(values.max())
        if low == high:
            return Form(low)
        block = PiecewiseLinear(
            knots.tolist(),
            ((values - low) / (high - low)).tolist(),
            precision=self.precision,
            unevenness=unevenness_of(wire),
        )
        made = self.parts.add("curve", block, pace, [wire], block.unevenness)
        return Form.of(made, low, high)

    def _copy(self, pace: Pace) -> Pace:
        return Pace(pace) if self.decorrelate else pace

    def _gated(self, copy: Pace, gate: Wire, wire: Wire, pace: Pace) -> Wire:
        """Let the `copy` that makes `wire` step on the ones of `gate`, from when that is ready."""
        if copy is pace:
            return wire
        copy.gate, copy.primed = gate, wire.ready
        return Wire(wire.name, wire.value, gate.ready, wire.unevenness)

    def _factor(self, node: Node, pace: Pace) -> tuple[Wire, float, float]:
        """A node as one stream whose zeros stand for the end of its range that is nearer to 0."""
        wire, low, high = self.stream(node, pace)
        return (~wire, high, low) if abs(high) < abs(low) else (wire, low, high)

    def _product(self, pace: Pace, *factors: Node) -> Form:
        b, a = sorted(factors, key=lambda x: (self.sizes[x], 0 in self.ranges[x]))
        if self.sizes[b] > MAX_COPIED:
            return self._quarter_squares(pace, a, b)
        gate, a0, a1 = self._factor(a, pace)
        copy = self._copy(pace)
        other, b0, b1 = self._factor(b, copy)
        aligned = self.parts.delayed(gate, pace, other.ready)
        block, wires = AndMultiplier(), [aligned, self._gated(copy, aligned, other, pace)]
        unevenness = gate.unevenness + other.unevenness
        both = self.parts.add("product", block, pace, wires, unevenness)
        both = self.parts.delayed(both, pace, both.ready + 1)
        product = (a1 - a0) * (Form.of(gate, 0, b0) + Form.of(both, 0, b1 - b0))
        return product + a0 * self.form(b, pace) if a0 else product

    def _quarter_squares(self, pace: Pace, a: Node, b: Node) -> Form:
        """a b = ((a + b)^2 - (a - b)^2) / 4, which copies nothing."""
        sizes = [max(map(abs, self.ranges[x])) for x in (a, b)]
        u, v = (1 / size * self.form(x, pace) for size, x in zip(sizes, (a, b), strict=True))
        (u0, u1), (v0, v1) = (
            np.divide(self.ranges[x], size).tolist() for size, x in zip(sizes, (a, b), strict=True)
        )
        squares = [(1, u + v, (u0 + v0, u1 + v1)), (-1, u + -1 * v, (u0 - v1, u1 - v0))]
        total = Form(0)
        for sign, form, scale in squares[: 1 if a is b else 2]:
            total += sign * self._curve(self.scaled(form, pace, *scale), pace, scale, np.square)
        return sizes[0] * sizes[1] / 4 * total

    def _quotient(self, pace: Pace, a: Node, b: Node, *, low: float, high: float) -> Form:
        """With q = `low` + z (`high` - `low`), the divider finds z = (a - `low` b) / b, scaled."""
        full = max(self.ranges[b], key=abs)
        least, copy = min(map(abs, self.ranges[b])), self._copy(pace)
        # A small divisor magnifies the rounding of weights.
        finer = min(ceil(log2(abs(full) / least)), MAX_FINER) if least else MAX_FINER
        excess = self.form(a, pace) + -low * self.form(b, pace) if low else self.form(a, pace)
        x = self.scaled(excess, pace, 0, (high - low) * full, finer)
        y = self.scaled(self.form(b, copy), copy, 0, full, finer)
        x = self.parts.delayed(x, pace, y.ready)
        block = CountingDivider(unevenness=unevenness_of(x, y))
        wires = [x, self._gated(copy, Wire("its quotient", block.o, x.ready), y, pace)]
        unevenness = (x.unevenness + y.unevenness + 1) * abs(full / least) if least else np.inf
        return Form.of(self.parts.add("quotient", block, pace, wires, unevenness), low, high)

    def _one_scale(self, node: Node) -> Range | None:
        """The scale of a node's two operands, if they can be shared streams of one scale."""
        scales = {self.levels.get(operand) for operand in node.operands}
        return scales.pop() if len(scales) == 1 and len(node.operands) == 2 else None

    def _shared(self, node: Node, pace: Pace) -> Wire:
        if isinstance(node, Input):
            return self.generators.shared(node, pace)
        assert isinstance(node, Extreme)
        name, block = ("maximum", OrMaximum()) if node.larger else ("minimum", AndMinimum())
        wires = [self.shared(operand, pace) for operand in node.operands]
        return self.parts.add(name, block, pace, wires, unevenness_of(*wires))

    def _extreme(self, node: Extreme, pace: Pace) -> Form:
        if node in self.levels:
            return Form.of(self.shared(node, pace), *self.levels[node])
        low, high = node.value(*(np.array(self.ranges[x]) for x in node.operands)).tolist()
        wires = [self.within(operand, pace, low, high) for operand in node.operands]
        block = (Maximum if node.larger else Minimum)(unevenness=unevenness_of(*wires))
        wire = self.parts.add(type(block).__name__.lower(), block, pace, wires, block.unevenness)
        return Form.of(self.parts.delayed(wire, pace, wire.ready + 1), low, high)

    def _rectified(self, node: Clip | Absolute, pace: Pace, low: float, high: float) -> Form:
        (a,), absolute = node.operands, isinstance(node, Absolute)
        least, most = self.ranges[a]
        if absolute and most <= 0:
            return -1 * self.form(a, pace)
        if low <= least and most <= high:
            return self.form(a, pace)
        scale, reaches_zero = self._one_scale(a), absolute or (low, high) == (0, most)
        if scale and reaches_zero and isinstance(a, Sum) and sum(a.weights) == a.constant == 0:
            wires = [self.shared(x, pace) for x in a.operands[:: 1 if a.weights[0] > 0 else -1]]
            block = XorDifference() if absolute else AndSubtractor()
            wire = self.parts.add("difference", block, pace, wires, 2 * unevenness_of(*wires))
            return Form.of(wire, 0, abs(a.weights[0]) * (scale[1] - scale[0]))
        if absolute:
            halves = (Form.of(self.within(a, pace, 0, end), 0, abs(end)) for end in (most, least))
            return sum(halves, Form(0))
        return Form.of(self.within(a, pace, low, high), low, high)
