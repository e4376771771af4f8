"""A circuit's binary twin: the same formula in fixed point, to hold the streams against."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from math import inf

import numpy as np
from amaranth import EnableInserter, Module, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.circuits import ports
from bitneuron.circuits.curves import find_curves
from bitneuron.circuits.fixed_point import Datapath, Word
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
from bitneuron.hdl.rigs.rig import Rig, Timing
from bitneuron.sim.runners.runner import Table
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import require_range
from bitneuron.support.user_code import UserCodeError

MIN_TWIN_WIDTH, MAX_TWIN_WIDTH = 2, 20
SMALL_TABLE_BITS = 6


class _Lowering:
    """Makes a word of each node that a result needs."""

    def __init__(self, formula: Formula, width: int, codes: list[Value]) -> None:
        self.ranges, self.curves = formula.ranges, find_curves(formula)
        serial = any(
            isinstance(x, Product | Quotient | NumpyFunction | Output) for x in formula.nodes
        )
        self.path = Datapath(pipelined=not serial)
        self.resolutions, top = find_resolutions(formula, width), 2**width - 1
        self.inputs: dict[Node, Word] = {
            x: Word(code, 0, top, (x.high - x.low) / top, x.low)
            for x, code in zip(formula.inputs, codes, strict=True)
        }
        self.word = cache(self._word)

    def _word(self, node: Node) -> Word:
        low, high = self.ranges[node]
        if low == high:
            return Word.constant(low)
        word = self.inputs.get(node) or self._lower(node, self.resolutions[node])
        return word.rounded(self.resolutions[node])

    def _lower(self, node: Node, resolution: float) -> Word:
        path, (low, high), stem = self.path, self.ranges[node], self.curves.get(node)
        if isinstance(node, Output):
            stem, *others = set(node.operands[0].operands)
            if others:
                raise UserCodeError(node.where, "a called block of several values has no twin")
        words = [self.word(x) for x in ((stem,) if stem else node.operands)]
        path.name = "curve" if stem else type(node).__name__.lower()
        is_root = (
            isinstance(node, NumpyFunction) and node.function is np.sqrt and stem in node.operands
        )
        if is_root and len(words[0].n) > SMALL_TABLE_BITS:
            return path.square_root(words[0], resolution)
        if stem:
            ends = self.ranges[stem]
            return path.function(
                words[0], lambda x: evaluate([node], {stem: x.clip(*ends)})[:, 0], resolution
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
            case Extreme():
                return path.extreme(words[0], words[1], resolution, larger=node.larger)
            case Clip():
                return path.clip(words[0], node.low, node.high)
            case Absolute():
                return path.absolute(words[0])
        raise NotImplementedError(type(node).__name__)


class BinaryCore(Block):
    """Hold the inputs' codes from a reset on, and the results are good after `latency` clocks.

    A formula of sums, extremes and magnitudes alone is a pipeline, and takes a row on every clock.
    """

    def __init__(self, formula: Formula, width: int) -> None:
        require_range("width", width, MIN_TWIN_WIDTH, MAX_TWIN_WIDTH)
        self.takes = ports.inputs_of(formula, 2**width - 1)
        self._codes = [Signal(width, name="code") for _ in self.takes]
        lowering = _Lowering(formula, width, self._codes)
        words = (lowering.word(x.node).rising().unsigned() for x in formula.results)
        self._words = lowering.path.aligned(
            *(x if x.ready else lowering.path.held(x) for x in words)
        )
        self._datapath, self.latency = lowering.path.m, max(word.ready for word in self._words)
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


class BinaryRig(Rig):
    """Runs a `BinaryCore` once, whatever `bits` is. Its other ports are the core's."""

    def __init__(self, core: BinaryCore) -> None:
        self.core = core
        super().__init__(dict(core.signature.members), fill=core.latency)

    def timing(self, bits: int) -> Timing:
        return super().timing(0)

    def datapath(self, m: Module) -> None:
        # The core stops as soon as its results are good. Were it clocked again, it would overwrite
        # any upset in their registers, and a campaign of faults would miss those.
        m.submodules.core = self.stepped(EnableInserter(~self.sequencer.ended)(self.core))
        m.d.comb += self.sequencer.bits.eq(0)
        for name, member in self.core.signature.members.items():
            outer, inner = Value.cast(getattr(self, name)), Value.cast(getattr(self.core, name))
            m.d.comb += inner.eq(outer) if member.flow == In else outer.eq(inner)


@dataclass(frozen=True, kw_only=True)
class BinaryTwin(Design):
    """A circuit's formula, with inputs and results of about `width` bits.

    It has the circuit's inputs and results, under the same names. Every other word is as long as
    it must be for its rounding to move a result by no more than that result's last bit.
    """

    name = "binary"
    formula: Formula = field(metadata=FIXED, repr=False)
    width: int = 8

    def core(self) -> BinaryCore:
        """The arithmetic alone."""
        return BinaryCore(self.formula, self.width)

    def rig(self) -> BinaryRig:
        return BinaryRig(self.core())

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
