"""A formula's fixed-point baseline: the binary hardware that its streams are held against.

Sums with small whole weights, extremes, clips and magnitudes of the inputs are exact, and keep
every bit. Any other operation rounds its operands and its result, as `word_lengths` finds.
"""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from math import inf

import numpy as np
from amaranth import Module, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.circuits import ports
from bitneuron.circuits.curves import find_curves
from bitneuron.circuits.fixed_point import Datapath, Word, whole_multiples
from bitneuron.circuits.formula import (
    Absolute,
    Clip,
    Extreme,
    Formula,
    Node,
    NumpyFunction,
    Output,
    Product,
    Quotient,
    Sum,
    evaluate,
)
from bitneuron.circuits.word_lengths import find_resolutions
from bitneuron.designs.design import FIXED, Design, Quantity
from bitneuron.hdl.block import Block
from bitneuron.hdl.rigs.binary import BinaryRig
from bitneuron.sim.runners.runner import Table
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import require_range
from bitneuron.support.user_code import UserCodeError

MIN_WIDTH, MAX_WIDTH = 2, 20
SMALL_TABLE_BITS = 6
"""A square root of a word no longer than this is smaller as a table."""


class _Lowering:
    """Makes a word of each node that a result needs."""

    def __init__(
        self, formula: Formula, width: int, codes: list[Value], *, pipelined: bool
    ) -> None:
        self.ranges, self.curves = formula.ranges, find_curves(formula)
        self.path, self.resolutions = (
            Datapath(pipelined=pipelined),
            find_resolutions(formula, width),
        )
        self.exact: dict[Node, Word] = {
            x: Word(code, 0, 2**width - 1, (x.high - x.low) / 2**width, x.low)
            for x, code in zip(formula.inputs, codes, strict=True)
        }
        """The words that have lost no bit of the inputs."""
        self.word = cache(self._word)
        self.results = [self.word(x.node).rising().unsigned() for x in formula.results]

    def _word(self, node: Node) -> Word:
        low, high = self.ranges[node]
        if low == high:
            return Word.constant(low)
        if word := self.exact.get(node) or self._exactly(node):
            self.exact[node] = word
            return word
        return self._lower(node, self.resolutions[node]).rounded(self.resolutions[node])

    def _exactly(self, node: Node) -> Word | None:
        """The node's word, if it can be made from exact operands with no rounding."""
        if node in self.curves or not isinstance(node, Sum | Extreme | Clip | Absolute):
            return None
        words = [self.word(operand) for operand in node.operands]
        if not all(operand in self.exact for operand in node.operands):
            return None
        self.path.name = type(node).__name__.lower()
        if isinstance(node, Sum):
            terms = [word.scaled(w) for w, word in zip(node.weights, words, strict=True)]
            if not whole_multiples(terms):
                return None
            return self.path.exact_sum(terms).scaled(1, node.constant)
        return self._selected(node, words, min(abs(word.unit) for word in words))

    def _selected(self, node: Extreme | Clip | Absolute, words: list[Word], step: float) -> Word:
        if isinstance(node, Extreme):
            return self.path.extreme(words[0], words[1], step, larger=node.larger)
        if isinstance(node, Clip):
            return self.path.clip(words[0], node.low, node.high)
        return self.path.absolute(words[0])

    def _lower(self, node: Node, resolution: float) -> Word:
        path, (low, high), argument = self.path, self.ranges[node], self.curves.get(node)
        if isinstance(node, Output):
            argument, *others = set(node.operands[0].operands)
            if others:
                raise UserCodeError(
                    node.where, "a called block of several values has no fixed-point baseline"
                )
        operands = (argument,) if argument else node.operands
        words = [self.word(x).rounded(self.resolutions[x]) for x in operands]
        path.name = "curve" if argument else type(node).__name__.lower()
        is_root = (
            isinstance(node, NumpyFunction)
            and node.function is np.sqrt
            and argument in node.operands
        )
        if is_root and len(words[0].n) > SMALL_TABLE_BITS:
            return path.square_root(words[0], resolution)
        if argument:
            ends = self.ranges[argument]
            return path.function(
                words[0], lambda x: evaluate([node], {argument: x.clip(*ends)})[:, 0], resolution
            )
        match node:
            case Sum():
                terms = [word.scaled(w) for w, word in zip(node.weights, words, strict=True)]
                return path.sum(terms, resolution).scaled(1, node.constant)
            case Product():
                return path.multiply(words[0], words[1], resolution)
            case Quotient():
                sign, base = np.sign(sum(self.ranges[node.operands[1]])), min(low, 0)
                a, b = (word.scaled(sign) for word in words)
                a = path.sum([a, b.scaled(-base)], abs(a.unit)) if base else a
                quotient = path.divide(a, b, high - base, resolution).scaled(1, base)
                return path.clip(quotient, node.low if low > base else -inf, node.high)
            case Extreme() | Clip() | Absolute():
                return self._selected(node, words, resolution)
        raise NotImplementedError(type(node).__name__)


class BinaryCore(Block):
    """Hold the inputs' codes from a reset on, and the results are good after `latency` clocks.

    A formula with no bit-serial operation needs no reset, and its `interval` is 1: it takes
    a row on every clock.
    """

    def __init__(self, formula: Formula, width: int) -> None:
        require_range("width", width, MIN_WIDTH, MAX_WIDTH)
        self.takes = tuple(replace(x, top=2**width - 1) for x in ports.inputs_of(formula, 2**width))
        self._codes = [Signal(width, name="code") for _ in self.takes]
        lowering = _Lowering(formula, width, self._codes, pipelined=True)
        self.interval = None if lowering.path.has_serial_unit else 1
        if self.interval is None:
            lowering = _Lowering(formula, width, self._codes, pipelined=False)
        path = lowering.path
        path.name = "result"
        self._words = path.aligned(
            *(x if x.ready else path.registered(x) for x in lowering.results)
        )
        self._datapath, self.latency = path.m, max(word.ready for word in self._words)
        self.gives = ports.quantities(
            [
                (x.name, x.place, w.offset, w.offset + w.unit * max(w.most, 1), max(w.most, 1))
                for x, w in zip(formula.results, self._words, strict=True)
            ],
            "word",
        )
        members, widths = ports.members(self.takes, In, width), dict[str, int]()
        for each, word in zip(self.gives, self._words, strict=True):
            # An array's elements are as wide as its widest, which is known by its last.
            widths[each.port] = max(widths.get(each.port, 1), len(word.n))
            members |= ports.members([each], Out, widths[each.port])
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.datapath = self._datapath
        for each, code in zip(self.takes, self._codes, strict=True):
            m.d.comb += code.eq(each.wires(self))
        for each, word in zip(self.gives, self._words, strict=True):
            m.d.comb += each.wires(self).eq(word.n)
        return m


@dataclass(frozen=True, kw_only=True)
class FixedPointBaseline(Design):
    """A circuit's formula, with inputs and results of about `width` bits.

    It has the circuit's inputs and results, under the same names. An input's range is cut into
    2^`width` steps, so the top of it is one step short.
    """

    name = "binary"
    formula: Formula = field(metadata=FIXED, repr=False)
    width: int = 8

    def core(self) -> BinaryCore:
        """The arithmetic alone."""
        return BinaryCore(self.formula, self.width)

    def rig(self) -> BinaryRig:
        core = self.core()
        return BinaryRig(core, core.interval)

    @cached_property
    def _sample(self) -> BinaryCore:
        return self.core()

    @property
    def takes(self) -> tuple[Quantity, ...]:
        return self._sample.takes

    @property
    def gives(self) -> tuple[Quantity, ...]:
        return self._sample.gives

    def decode(self, results: Table, bits: int) -> Floats:
        return super().decode(results, 1)

    def reference(self, rows: Floats) -> Floats | None:
        return self.formula.reference(rows)
