"""Chooses the blocks for each operation of a formula, and sees to their correlation.

A value is a linear combination of streams, so adding, shifting and scaling cost nothing until a
block needs the value as one stream. Sums, clips, extremes and curves are made by counting, which
works for any correlation. A product or a quotient needs independent operands, and gets them from
a copy of one operand's circuit that steps only when its bit is used. Single gates serve where the
streams come from one generator.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from math import ceil, log2

import numpy as np
from amaranth import Value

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
from bitneuron.circuits.parts import ClockEnable, LinearForm, Parts, Wire, discrepancy_of
from bitneuron.circuits.ports import plain
from bitneuron.hdl.arithmetic import AndMultiplier
from bitneuron.hdl.dividers import CountingDivider
from bitneuron.hdl.extremes import Maximum, Minimum
from bitneuron.hdl.gates import AndMinimum, AndSubtractor, OrMaximum, XorDifference
from bitneuron.hdl.piecewise import PiecewiseLinear
from bitneuron.hdl.sources import SIGMA_DELTA
from bitneuron.hdl.weighted_sum import WeightedSum
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import require_choice
from bitneuron.support.user_code import blaming

SOURCES = ("even", "sobol", "lfsr")
MAX_FINER = 6
"""The most extra bits of precision that a quotient's operands get."""
CURVE_SIZE = 10
"""About how many sums a curve is made of."""
MAX_COPIED = 4 * CURVE_SIZE
"""The largest operand that is copied for a product. A larger one goes by quarter squares."""


class StreamLowering:
    """Adds to `parts` whatever a node needs, once for each clock enable.

    `codes` has the binary word of each input, and `source` says what makes streams of them.
    """

    def __init__(
        self,
        formula: Formula,
        codes: Mapping[Input, Value],
        *,
        source: str,
        precision: int,
        decorrelate: bool,
    ) -> None:
        require_choice("source", source, SOURCES)
        self.ranges, self.parts, self.codes, self.source = formula.ranges, Parts(), codes, source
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

    def _stream(self, node: Node, enable: ClockEnable) -> tuple[Wire, float, float]:
        """A node as one stream, with the range that it spans."""
        form = self.form(node, enable)
        (low, high), (least, most) = self.ranges[node], form.reach
        # A sum that cannot overflow is a smaller block, which is worth up to twice the range.
        if len(form.weights) == 1 or most - least <= 2 * (high - low):
            low, high = least, most
        else:
            low, high = max(low, least), min(high, most)
        if high <= low:
            form, high = LinearForm(low), low + 1
        with self._at_line_of(node):
            return self.scaled(form, enable, low, high), low, high

    def _encoded(
        self, node: Input, enable: ClockEnable, kind: str, group: Hashable, mirrored: bool = False
    ) -> Wire:
        name = plain(node.argument) + "_".join(map(str, node.place))
        return self.parts.encode(name, self.codes[node], enable, kind, group, mirrored)

    def _own_stream(self, node: Input, enable: ClockEnable) -> Wire:
        """An input's stream that shares its generator with no other."""
        if self.source == "even":
            return self._encoded(node, enable, SIGMA_DELTA, None)
        return self._encoded(node, enable, self.source, object())

    def _within(self, node: Node, enable: ClockEnable, zeros: float, ones: float) -> Wire:
        """A node as one stream on a given scale, clipped to it."""
        return self.scaled(self.form(node, enable), enable, zeros, ones)

    def scaled(
        self, form: LinearForm, enable: ClockEnable, zeros: float, ones: float, finer: int = 0
    ) -> Wire:
        """The stream that is all 0 where `form` is `zeros`, and all 1 where it is `ones`."""
        unit = 1 / (ones - zeros) * (form + LinearForm(-zeros))
        wires, weights = list(unit.weights), list(unit.weights.values())
        if len(wires) == 1 and np.allclose(unit.reach, (0, 1), rtol=0, atol=1e-9):
            return wires[0] if weights[0] > 0 else ~wires[0]
        block = WeightedSum(
            weights,
            bias=unit.constant,
            precision=self.precision + finer,
            unevenness=discrepancy_of(*wires),
        )
        name = "constant" if not wires else "clip" if block.saturates else "sum"
        return self.parts.add(name, block, enable, wires, block.unevenness)

    @contextmanager
    def _at_line_of(self, node: Node) -> Iterator[None]:
        outer, self.parts.line = self.parts.line, node.where[1]
        with blaming(node.where):
            yield
        self.parts.line = outer

    def _form(self, node: Node, enable: ClockEnable) -> LinearForm:
        low, high = self.ranges[node]
        if low == high:
            return LinearForm(low)
        with self._at_line_of(node):
            return self._lower(node, enable, low, high)

    def _lower(self, node: Node, enable: ClockEnable, low: float, high: float) -> LinearForm:
        if argument := self.curves.get(node):
            wire = self.within(argument, enable, *self.ranges[argument])
            return self._curve(
                wire, enable, self.ranges[argument], lambda x: evaluate([node], {argument: x})[:, 0]
            )
        match node:
            case Input():
                return LinearForm.of(self._own_stream(node, enable), low, high)
            case Sum():
                terms = zip(node.weights, node.operands, strict=True)
                return sum((w * self.form(x, enable) for w, x in terms), LinearForm(node.constant))
            case Product():
                return self._product(enable, *node.operands)
            case Quotient():
                return self._quotient(enable, *node.operands, low=low, high=high)
            case Extreme():
                return self._extreme(node, enable)
            case Clip() | Absolute():
                return self._rectified(node, enable, low, high)
            case Output(operands=(call,)):
                return LinearForm.of(self.call(call, enable)[node.index], low, high)
        raise NotImplementedError(type(node).__name__)

    def _call(self, node: Call, enable: ClockEnable) -> list[Wire]:
        def stream(operand: Node) -> Wire:
            return self.within(operand, enable, *node.scale)

        def random(operand: Input, group: Hashable, mirrored: bool) -> Wire:
            return self._encoded(operand, enable, "lfsr", group, mirrored)

        return place_call(node, enable, self.parts, stream, random if self.decorrelate else None)

    def _curve(
        self, wire: Wire, enable: ClockEnable, scale: Range, function: Callable[[Floats], Floats]
    ) -> LinearForm:
        knots, values = fit(lambda p: function(np.interp(p, (0, 1), scale)), self.precision)
        low, high = float(values.min()), float(values.max())
        if low == high:
            return LinearForm(low)
        block = PiecewiseLinear(
            knots.tolist(),
            ((values - low) / (high - low)).tolist(),
            precision=self.precision,
            unevenness=discrepancy_of(wire),
        )
        made = self.parts.add("curve", block, enable, [wire], block.unevenness)
        return LinearForm.of(made, low, high)

    def _copy(self, enable: ClockEnable) -> ClockEnable:
        return ClockEnable(enable) if self.decorrelate else enable

    def _gated(self, copy: ClockEnable, gate: Wire, wire: Wire, enable: ClockEnable) -> Wire:
        """Let the `copy` that makes `wire` step on the ones of `gate`, from when that is ready."""
        if copy is enable:
            return wire
        copy.gate, copy.primed = gate, wire.ready
        return Wire(wire.name, wire.value, gate.ready, wire.discrepancy)

    def _factor(self, node: Node, enable: ClockEnable) -> tuple[Wire, float, float]:
        """A node as one stream whose zeros stand for the end of its range that is nearer to 0."""
        wire, low, high = self.stream(node, enable)
        return (~wire, high, low) if abs(high) < abs(low) else (wire, low, high)

    def _product(self, enable: ClockEnable, *factors: Node) -> LinearForm:
        b, a = sorted(factors, key=lambda x: (self.sizes[x], 0 in self.ranges[x]))
        if self.sizes[b] > MAX_COPIED:
            return self._quarter_squares(enable, a, b)
        gate, a0, a1 = self._factor(a, enable)
        copy = self._copy(enable)
        other, b0, b1 = self._factor(b, copy)
        aligned = self.parts.delayed(gate, enable, other.ready)
        block, wires = AndMultiplier(), [aligned, self._gated(copy, aligned, other, enable)]
        discrepancy = gate.discrepancy + other.discrepancy
        both = self.parts.add("product", block, enable, wires, discrepancy)
        both = self.parts.delayed(both, enable, both.ready + 1)
        product = (a1 - a0) * (LinearForm.of(gate, 0, b0) + LinearForm.of(both, 0, b1 - b0))
        return product + a0 * self.form(b, enable) if a0 else product

    def _quarter_squares(self, enable: ClockEnable, a: Node, b: Node) -> LinearForm:
        """a b = ((a + b)^2 - (a - b)^2) / 4, which copies nothing."""
        sizes = [max(map(abs, self.ranges[x])) for x in (a, b)]
        u, v = (1 / size * self.form(x, enable) for size, x in zip(sizes, (a, b), strict=True))
        (u0, u1), (v0, v1) = (
            np.divide(self.ranges[x], size).tolist() for size, x in zip(sizes, (a, b), strict=True)
        )
        squares = [(1, u + v, (u0 + v0, u1 + v1)), (-1, u + -1 * v, (u0 - v1, u1 - v0))]
        total = LinearForm(0)
        for sign, form, scale in squares[: 1 if a is b else 2]:
            total += sign * self._curve(self.scaled(form, enable, *scale), enable, scale, np.square)
        return sizes[0] * sizes[1] / 4 * total

    def _quotient(
        self, enable: ClockEnable, a: Node, b: Node, *, low: float, high: float
    ) -> LinearForm:
        """With q = `low` + z (`high` - `low`), the divider finds z = (a - `low` b) / b, scaled."""
        full = max(self.ranges[b], key=abs)
        least, copy = min(map(abs, self.ranges[b])), self._copy(enable)
        # A small divisor magnifies the rounding of weights.
        finer = min(ceil(log2(abs(full) / least)), MAX_FINER) if least else MAX_FINER
        excess = self.form(a, enable) + -low * self.form(b, enable) if low else self.form(a, enable)
        x = self.scaled(excess, enable, 0, (high - low) * full, finer)
        y = self.scaled(self.form(b, copy), copy, 0, full, finer)
        x = self.parts.delayed(x, enable, y.ready)
        block = CountingDivider(unevenness=discrepancy_of(x, y))
        wires = [x, self._gated(copy, Wire("its quotient", block.o, x.ready), y, enable)]
        discrepancy = (x.discrepancy + y.discrepancy + 1) * abs(full / least) if least else np.inf
        return LinearForm.of(
            self.parts.add("quotient", block, enable, wires, discrepancy), low, high
        )

    def _one_scale(self, node: Node) -> Range | None:
        """The scale of a node's two operands, if they can be shared streams of one scale."""
        scales = {self.levels.get(operand) for operand in node.operands}
        return scales.pop() if len(scales) == 1 and len(node.operands) == 2 else None

    def _shared(self, node: Node, enable: ClockEnable) -> Wire:
        """A stream whose SCC is 1 with every other shared stream of the same clock enable."""
        if isinstance(node, Input):
            kind = "van-der-corput" if self.source == "even" else self.source
            return self._encoded(node, enable, kind, enable)
        assert isinstance(node, Extreme)
        name, block = ("maximum", OrMaximum()) if node.larger else ("minimum", AndMinimum())
        wires = [self.shared(operand, enable) for operand in node.operands]
        return self.parts.add(name, block, enable, wires, discrepancy_of(*wires))

    def _extreme(self, node: Extreme, enable: ClockEnable) -> LinearForm:
        if node in self.levels:
            return LinearForm.of(self.shared(node, enable), *self.levels[node])
        low, high = node.value(*(np.array(self.ranges[x]) for x in node.operands)).tolist()
        wires = [self.within(operand, enable, low, high) for operand in node.operands]
        block = (Maximum if node.larger else Minimum)(unevenness=discrepancy_of(*wires))
        wire = self.parts.add(type(block).__name__.lower(), block, enable, wires, block.unevenness)
        return LinearForm.of(self.parts.delayed(wire, enable, wire.ready + 1), low, high)

    def _rectified(
        self, node: Clip | Absolute, enable: ClockEnable, low: float, high: float
    ) -> LinearForm:
        (a,), absolute = node.operands, isinstance(node, Absolute)
        least, most = self.ranges[a]
        if absolute and most <= 0:
            return -1 * self.form(a, enable)
        if low <= least and most <= high:
            return self.form(a, enable)
        scale, reaches_zero = self._one_scale(a), absolute or (low, high) == (0, most)
        if scale and reaches_zero and isinstance(a, Sum) and sum(a.weights) == a.constant == 0:
            wires = [self.shared(x, enable) for x in a.operands[:: 1 if a.weights[0] > 0 else -1]]
            block = XorDifference() if absolute else AndSubtractor()
            wire = self.parts.add("difference", block, enable, wires, 2 * discrepancy_of(*wires))
            return LinearForm.of(wire, 0, abs(a.weights[0]) * (scale[1] - scale[0]))
        if absolute:
            halves = (
                LinearForm.of(self.within(a, enable, 0, end), 0, abs(end)) for end in (most, least)
            )
            return sum(halves, LinearForm(0))
        return LinearForm.of(self.within(a, enable, low, high), low, high)
