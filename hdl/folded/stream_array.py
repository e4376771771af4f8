"""An array of stream multipliers, and the generators of its bit streams.

A product is the count of ones in the AND of two streams of 2^p bits. In the activation's stream,
each bit of the code fills one run, as long as that bit is worth. The weight's is a low-discrepancy
stream, as from a binary rate multiplier: its top bit comes every second time, its next bit every
fourth, and so on. Each run therefore meets its share of the weight's ones, to the nearest whole
number.

The four quarters of a weight's stream are alike but for their last bits, so a multiplier takes
them together, on one clock. Two quarters meet the code's top bit, one its next bit, and one all the
runs of its lower bits. docs/models/folded.md has an example.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value, signed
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

_OPENING_WORDS = 3
"""A round's first words are read once each: the signs, and the magnitudes' two lowest bits. Those
two are the last bits of the quarters. The other bits follow, from the highest."""
_COUNT_WIDTH = 3
"""A multiplier counts 0 to 4 ones on a clock. A negative weight inverts these bits, which gives 7
less the count. The bias takes the 7 away, and makes up for `_COUNT_OFFSET`."""
_COUNT_OFFSET = -4
"""Counts are added as signed numbers, since on an iCE40 a carry out takes a logic cell more."""


@dataclass(frozen=True, kw_only=True)
class StreamArray(Array):
    """In a round, each lane multiplies `taps` activations at once.

    In a depthwise layer the channels take the taps in turn, so `depthwise_lanes` must divide them.
    A word holds one bit of every multiplier's weight.
    """

    prefetches = True

    @cached_property
    def order(self) -> list[tuple[int, int]]:
        """The lane and the tap of each bit of a word. Those of a depthwise layer come first."""
        places = product(range(self.lanes), range(self.taps))
        return sorted(places, key=lambda place: place[0] != place[1] % self.depthwise_lanes)

    @property
    def word_width(self) -> int:
        return self.taps * self.lanes

    @property
    def depthwise_width(self) -> int:
        return self.taps

    @property
    def term_latency(self) -> int:
        return 1 + tree_latency(self.taps)

    def fetches_per_round(self, fetches: int) -> int:
        return self.taps

    def multiply_clocks(self, precision: int) -> int:
        return _OPENING_WORDS + 2**precision // 4 - 1

    def words_per_round(self, precision: int, distinct_weights: int) -> int:
        return 1 + precision

    def words(self, weights: Integers, precision: int) -> NDArray[np.bool_]:
        lanes, taps = np.transpose(self.order)
        weights = weights[:, lanes, taps]
        bits = [0, 1, *reversed(range(2, precision))]
        return np.stack([weights < 0, *((np.abs(weights) >> bit) & 1 == 1 for bit in bits)], axis=1)

    def offsets(self, weights: Integers, precision: int) -> Integers:
        counted_clocks = self.multiply_clocks(precision) - 1
        negations = (2**_COUNT_WIDTH - 1) * (weights < 0).sum(axis=2)
        return counted_clocks * (negations + _COUNT_OFFSET * self.taps)

    def area(self, *, has_dsp: bool) -> Area:
        tree_luts, inputs, width = 0, self.taps, _COUNT_WIDTH
        while inputs > 1:
            tree_luts += inputs // 2 * (width + 1) + inputs % 2 * width
            inputs, width = (inputs + 1) // 2, width + 1
        encoder_luts = self.code_width + 2 * _COUNT_WIDTH
        luts = _COUNT_WIDTH * self.word_width + self.lanes * tree_luts + self.taps * encoder_luts
        # A multiplier keeps its sign, and a tap the code that it has fetched.
        lone_ffs = self.word_width + self.taps * self.code_width
        return Area(luts, lone_ffs, carry_chains=self.word_width - self.lanes)

    def multipliers(self, words: int) -> Multipliers:
        return StreamMultipliers(self, words)


class StreamMultipliers(Multipliers):
    """A lane's term counts the stream bits in which a tap's activation and its weight are both 1.

    The weights need no generator: `word` picks the bit of all of them that the stream calls for.
    """

    def __init__(self, array: StreamArray, words: int) -> None:
        self.array = array
        super().__init__(array, words=words, term=signed(_COUNT_WIDTH + tree_latency(array.taps)))

    def elaborate(self, platform: object) -> Module:
        m, array = Module(), self.array
        # Bit k is high k clocks after `start`.
        started = Signal(6)
        m.d.comb += started.eq(Cat(self.start, delayed(m, "started", started[:-1])))
        counting, run_ends = self._step_through_stream(m, started[:_OPENING_WORDS])
        ones = self._encode(m, load=started[3], shift=run_ends, lowest_bits=started[4:6])

        in_use = Mux(self.depthwise, self.weights[: array.taps], self.weights)
        weights = Signal.like(self.weights, name="in_use")
        negative = Signal.like(self.weights, name="negative", reset_less=True)
        m.d.comb += weights.eq(in_use)
        with m.If(started[4]):
            m.d.sync += negative.eq(weights)

        counts: list[list[Value]] = [[] for _ in range(array.lanes)]
        for bit, (lane, tap) in enumerate(array.order):
            count = Mux(weights[bit], ones[tap], 0) ^ negative[bit].replicate(_COUNT_WIDTH)
            count = (count ^ -_COUNT_OFFSET).as_signed()
            counts[lane].append(delayed(m, f"count_{lane}_{tap}", count, reset=False))
        for lane, term in enumerate(self.terms):
            m.d.comb += term.eq(adder_tree(m, f"lane{lane}", counts[lane]))
        m.d.comb += self.terms_valid.eq(delayed(m, "counting", counting, 2 + array.term_latency))
        return m

    def _step_through_stream(self, m: Module, opening: Value) -> tuple[Value, Value]:
        """Drive `word`. Return whether it is counted, and a clock later, whether a run ends.

        After the opening, the position in a quarter counts down to 1. Its lowest set bit picks the
        weights' bit, and its highest the activations'.
        """
        width = self.array.code_width - 2
        first = Cat(self.last_word >= _OPENING_WORDS + k for k in range(width))
        # The counter goes up: loading it would break an iCE40's carry chain in pieces.
        elapsed, position = Signal(width, reset_less=True), Signal(width)
        streaming = Signal()
        m.d.comb += position.eq(Mux(streaming, delayed(m, "first", first) & ~elapsed, 0))
        m.d.sync += [
            elapsed.eq(Mux(streaming, elapsed + 1, 0)),
            streaming.eq(opening[-1] | position[1:].any()),
        ]

        wanted = delayed(m, "wanted", Cat(opening, position))
        word = Signal.like(self.word, name="word", reset_less=True)
        # A priority encoder: the lowest set bit is assigned last.
        for bit in reversed(range(len(wanted))):
            with m.If(wanted[bit]):
                m.d.sync += word.eq(bit)
        m.d.comb += self.word.eq(word)

        # A power of two has no bit in common with the number below it.
        previous = wanted[_OPENING_WORDS:]
        run_ends = delayed(m, "streamed", streaming) & ~(previous & position).any()
        return delayed(m, "counted", wanted[1:].any()), delayed(m, "run_ends", run_ends, 2)

    def _encode(self, m: Module, load: Value, shift: Value, lowest_bits: Value) -> list[Value]:
        """For each tap, how many of its four stream bits are 1, a clock later.

        One round's codes are fetched while another's are streamed, and `load` takes them over.
        `shift` moves on to their next run. `lowest_bits` says that the weights' bit 0, or bit 1,
        is next: the first meets the code's top bit alone, and the second its top two.
        """
        taps, width = self.array.taps, self.array.code_width
        code = Mux(delayed(m, "needed", self.needed, READ_LATENCY), self.code, 0)
        fetched = Signal(taps * width, reset_less=True)
        with m.If(delayed(m, "fetch", self.fetch, READ_LATENCY)):
            m.d.sync += fetched.eq(Cat(fetched[width:], code))

        ones = []
        is_opening = lowest_bits.any()
        for tap in range(taps):
            held = Signal(width, name=f"held{tap}", reset_less=True)
            with m.If(load):
                m.d.sync += held.eq(fetched.word_select(tap, width))
            with m.Elif(shift):
                m.d.sync += held[1:-2].eq(held[:-3])
            run, second, top = held[-3:]
            # Two half adders make 2 a + b + c.
            a = top & ~is_opening
            b = Mux(is_opening, top, second)
            c = Mux(is_opening, second & lowest_bits[1], run)
            total = Cat(b ^ c, a ^ (b & c), a & b & c)
            ones.append(delayed(m, f"ones{tap}", total, reset=False))
        return ones
