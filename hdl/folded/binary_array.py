"""An array of fixed-point multipliers: the baseline that streams are held against."""

from dataclasses import dataclass
from itertools import batched
from math import ceil

import numpy as np
from amaranth import Module, Mux, Signal, Value, signed
from numpy.typing import NDArray

from bitneuron.hdl.folded.array import (
    READ_LATENCY,
    Area,
    Array,
    Multipliers,
    adder_tree,
    delayed,
    tree_latency,
)
from bitneuron.support.aliases import Integers

MAX_ROUND_WORDS = 256
"""A longer sum takes several rounds, so that a round's weights fit one block of RAM."""
_ADDITIONS_PER_CLOCK = 3
"""How many partial products a multiplier in LUTs adds between two registers."""


@dataclass(frozen=True, kw_only=True)
class BinaryArray(Array):
    """Each lane has one multiplier, which takes an activation as it is fetched.

    The first `dsps` lanes are written so that synthesis infers a DSP block, and the others shift
    and add. In a depthwise layer one fetch feeds `taps` lanes, which is a power of two. A word
    holds a weight for each lane, in two's complement.
    """

    dsps: int
    prefetches = False

    @property
    def banks(self) -> int:
        return self.taps

    @property
    def word_width(self) -> int:
        return self.lanes * (self.code_width + 1)

    @property
    def depthwise_width(self) -> int:
        return self.depthwise_lanes * (self.code_width + 1)

    @property
    def term_latency(self) -> int:
        return 1 + tree_latency(ceil(self.code_width / _ADDITIONS_PER_CLOCK)) + 1

    def fetches_per_round(self, fetches: int) -> int:
        return ceil(fetches / ceil(fetches / MAX_ROUND_WORDS))

    def multiply_clocks(self, precision: int) -> int:
        return 1

    def words_per_round(self, precision: int, distinct_weights: int) -> int:
        return distinct_weights

    def words(self, weights: Integers, precision: int) -> NDArray[np.bool_]:
        bits = (weights.mT[..., None] >> np.arange(self.code_width + 1)) & 1 == 1
        return bits.reshape(len(weights), -1, self.word_width)

    def area(self, *, has_dsp: bool) -> Area:
        hard, width = min(self.dsps, self.lanes) * has_dsp, self.code_width
        soft = self.lanes - hard
        # Each bit of the code takes an adder as wide as the weight, and so does each join of parts.
        adders = width + ceil(width / _ADDITIONS_PER_CLOCK)
        lone_ffs = (width + 1) * (soft + hard * max(self.term_latency - 3, 0))
        lone_ffs += 3 * width * self.depthwise_lanes  # The codes wait for the weights.
        return Area(soft * adders * (width + 3), lone_ffs, soft * width, hard)

    def multipliers(self, words: int) -> Multipliers:
        return BinaryMultipliers(self, words)


class BinaryMultipliers(Multipliers):
    """A lane's term is the exact product of an activation and its weight."""

    def __init__(self, array: BinaryArray, words: int) -> None:
        self.array = array
        super().__init__(array, words=words, term=signed(2 * array.code_width + 1))

    def elaborate(self, platform: object) -> Module:
        m, array = Module(), self.array
        word = Signal.like(self.word, name="word", reset_less=True)
        fetched = delayed(m, "fetch", self.fetch, READ_LATENCY - 1)
        with m.If(delayed(m, "start", self.start)):
            m.d.sync += word.eq(0)
        with m.Elif(fetched & (word != self.last_word)):
            m.d.sync += word.eq(word + 1)
        m.d.comb += self.word.eq(word)

        nearly_valid = delayed(m, "needed", self.needed, READ_LATENCY + array.term_latency)

        # A depthwise fetch addresses bank 0, so lane 0 always takes the shared code.
        shared = delayed(m, "code", self.code, 2, reset=False)
        for lane, term in enumerate(self.terms):
            code = shared
            if 0 < lane < array.depthwise_lanes:
                own = Mux(self.depthwise, self.codes[lane], self.code)
                code = delayed(m, f"code{lane}", own, 2, reset=False)
            weight = self.weights.word_select(lane, array.code_width + 1).as_signed()
            weight = delayed(m, f"weight{lane}", weight, reset=False)
            if lane < array.dsps:
                latency = array.term_latency - 1
                product = _inferred(m, f"product{lane}", code, weight, latency, nearly_valid)
            else:
                product = _shift_and_add(m, f"product{lane}", code, weight)
            m.d.comb += term.eq(product)
        m.d.comb += self.terms_valid.eq(delayed(m, "valid", nearly_valid))
        return m


def _inferred(
    m: Module, name: str, code: Value, weight: Value, latency: int, enable: Value
) -> Value:
    """A multiplier with the registers that a DSP block has: up to two after it.

    The last one has an `enable`. Yosys gives a second register that has none two drivers.
    """
    after = min(latency, 2)
    code = delayed(m, f"{name}_code", code, latency - after, reset=False)
    weight = delayed(m, f"{name}_weight", weight, latency - after, reset=False)
    product = delayed(m, name, code * weight, after - 1, reset=False)
    result = Signal(product.shape(), name=name, reset_less=True)
    with m.If(enable):
        m.d.sync += result.eq(product)
    return result


def _shift_and_add(m: Module, name: str, code: Value, weight: Value) -> Value:
    """A pipelined multiplier. A choice between a sum and its operand fits in the adder's LUT."""
    parts = []
    for first, *others in batched(range(len(code)), _ADDITIONS_PER_CLOCK, strict=False):
        part = Mux(code[first], weight, 0)
        for bit in others:
            part = Mux(code[bit], part + weight.shift_left(bit - first), part)
        part = part[: len(weight) + 1 + len(others)].as_signed() if others else part
        parts.append(delayed(m, f"{name}_from{first}", part, reset=False).shift_left(first))
    return adder_tree(m, name, parts)
