"""What the folded machine asks of its multiply-accumulate array, in either arithmetic."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from math import ceil
from typing import ClassVar, NamedTuple

import numpy as np
from amaranth import Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from bitneuron.hdl.block import Block
from bitneuron.support.aliases import Integers

READ_LATENCY = 3
"""The clocks from a fetch to its activation."""
SLICE_WIDTH = 32
"""A word of weights is stored in SPRAM as slices of this many bits."""


class Area(NamedTuple):
    """What multipliers take. `lone_ffs` are the flip-flops with no LUT before them."""

    luts: int
    lone_ffs: int
    carry_chains: int
    dsp_blocks: int = 0


@dataclass(frozen=True, kw_only=True)
class Array(ABC):
    """The size, timing and weight layout of an array with an accumulator in each of `lanes`.

    `taps` is the most input activations that it takes in at once. An activation has `code_width`
    bits. In most layers every lane takes every activation. In a depthwise one, each of the first
    `depthwise_lanes` takes only those of its own channel, and the weights that those lanes then
    need are the first `depthwise_width` bits of a word. The rest of the word is not stored.
    """

    taps: int
    lanes: int
    code_width: int
    depthwise_lanes: int

    prefetches: ClassVar[bool]
    """Whether a round's activations are fetched during the round before."""

    @property
    def banks(self) -> int:
        """The activations that one fetch reads, each from its own bank of RAM."""
        return 1

    @property
    @abstractmethod
    def word_width(self) -> int:
        """The bits of weights that it takes on each clock."""

    @property
    @abstractmethod
    def depthwise_width(self) -> int:
        """How many of those a depthwise layer uses."""

    @property
    @abstractmethod
    def term_latency(self) -> int:
        """The clocks from a word of weights to the partial sums that it gives the lanes."""

    @property
    def latency(self) -> int:
        """The clocks from the end of a sum's last round until the accumulators hold it."""
        return READ_LATENCY + 2 + self.term_latency

    def slices(self, *, depthwise: bool) -> int:
        """How many slices of a word are stored."""
        return ceil((self.depthwise_width if depthwise else self.word_width) / SLICE_WIDTH)

    @abstractmethod
    def fetches_per_round(self, fetches: int) -> int:
        """For a sum of so many `fetches`."""

    @abstractmethod
    def multiply_clocks(self, precision: int) -> int:
        """The fewest clocks in which the multipliers finish a round."""

    @abstractmethod
    def words_per_round(self, precision: int, distinct_weights: int) -> int:
        """For a round in which each lane has so many `distinct_weights`."""

    @abstractmethod
    def words(self, weights: Integers, precision: int) -> NDArray[np.bool_]:
        """`weights[round, lane, fetch]` as the bits of words, by [round, word, bit]."""

    def offsets(self, weights: Integers, precision: int) -> Integers:
        """What a round adds to each lane beside its products, by [round, lane]."""
        return np.zeros(weights.shape[:2], np.int64)

    @abstractmethod
    def area(self, *, has_dsp: bool) -> Area:
        """An estimate for its multipliers, on a chip with or without DSP blocks."""

    @abstractmethod
    def multipliers(self, words: int) -> Multipliers:
        """The gateware, for rounds of at most so many `words`."""


class Multipliers(Block):
    """The ports of an array's multipliers. `terms` has a partial sum for each lane.

    `start` is high on a round's first clock. Each `fetch` brings the `codes` of all banks after
    `READ_LATENCY` clocks, with the one that was addressed as `code`. It is `needed` unless the sum
    already has all its inputs. Two clocks after `start`, `word` begins to say which of the round's
    words are wanted, from 0 to `last_word`, and each comes on `weights` after two more.
    """

    def __init__(self, array: Array, *, words: int, term: Shape) -> None:
        strobes = dict.fromkeys(("start", "fetch", "needed", "depthwise"), In(1))
        super().__init__(
            {
                **strobes,
                "code": In(array.code_width),
                "codes": In(ArrayLayout(array.code_width, array.banks)),
                "last_word": In(range(words)),
                "word": Out(range(words)),
                "weights": In(array.word_width),
                "terms": Out(ArrayLayout(term, array.lanes)),
                "terms_valid": Out(1),
            }
        )


class Accumulators(Block):
    """Each lane adds up its `terms`, modulo 2^`width`, on the clocks when they are `valid`.

    `capture` ends the sums, and the terms of that clock already start the next. The sums come out
    on `o` on the following clocks, lane 0 first.
    """

    def __init__(self, terms: ArrayLayout, width: int) -> None:
        strobes = dict.fromkeys(("valid", "capture"), In(1))
        super().__init__({"terms": In(terms), **strobes, "o": Out(width)})

    def elaborate(self, platform: object) -> Module:
        m, width = Module(), len(self.o)
        was_empty, empty = Signal(init=1), Signal()
        m.d.comb += empty.eq(was_empty | self.capture)
        m.d.sync += was_empty.eq(empty & ~self.valid)
        sums = [Signal(width, name=f"sum{k}", reset_less=True) for k in range(len(self.terms))]
        with m.If(self.valid):
            for total, term in zip(sums, self.terms, strict=True):
                m.d.sync += total.eq(Mux(empty, term, total + term))
        shift_register = Signal(width * len(sums), reset_less=True)
        m.d.sync += shift_register.eq(Mux(self.capture, Cat(sums), shift_register[width:]))
        m.d.comb += self.o.eq(shift_register[:width])
        return m


def tree_latency(inputs: int) -> int:
    """The clocks that `adder_tree` takes."""
    return (inputs - 1).bit_length()


def adder_tree(m: Module, name: str, terms: Sequence[Value]) -> Value:
    """The sum of `terms`. With a register after each adder, a bit of one is a single logic cell."""
    for level in range(tree_latency(len(terms))):
        sums = [sum(pair[1:], pair[0]) for pair in batched(terms, 2, strict=False)]
        terms = [delayed(m, f"{name}_{level}_{k}", x, reset=False) for k, x in enumerate(sums)]
    return terms[0]


def delayed(m: Module, name: str, value: Value, clocks: int = 1, *, reset: bool = True) -> Value:
    """`value` as it was `clocks` ago. Data, unlike control, needs no `reset`."""
    for k in range(1, clocks + 1):
        register = Signal(value.shape(), name=f"{name}_{k}", reset_less=not reset)
        m.d.sync += register.eq(value)
        value = register
    return value
