"""The multiply-accumulate array, and the generators of its bit streams.

A product is the count of ones in the AND of two streams. The activation's stream is a thermometer
(unary) code, and the weight's is a low-discrepancy stream whose ones are evenly spread. So the
first x bits of the weight's stream are counted, and they hold close to x w / 2^p ones.

Stream bits are numbered from 1. The two halves of a weight's stream are alike, so each clock covers
two bits: number `position`, and the one half a stream later.
"""

import numpy as np
from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.program import ArraySize, Program, delayed, rom
from bitneuron.hdl.weighted_counter import WeightedCounter, stages_for

NEGATION_OFFSET = 3
"""Inverting both bits of a count n gives this less n."""


class ThermometerEncoder(Block):
    """For each tap, a code x as a stream whose first x bits are 1.

    Of the two stream bits at `position`, `one` says that exactly one is 1, and `two` that both
    are. `shift` takes in the next `code`, and `load` starts to use the last `taps` taken, so one
    round is fetched while another is streamed. Latency: 1 clock.
    """

    latency = 1

    def __init__(self, *, taps: int, width: int) -> None:
        inputs = {"code": In(width), "position": In(width), "shift": In(1), "load": In(1)}
        super().__init__({**inputs, "one": Out(taps), "two": Out(taps)})

    def elaborate(self, platform: object) -> Module:
        m, taps, width = Module(), len(self.one), len(self.code)
        fetched = Signal(taps * width, reset_less=True)
        held = Signal(taps * width, reset_less=True)
        with m.If(self.shift):
            m.d.sync += fetched.eq(Cat(fetched[width:], self.code))
        with m.If(self.load):
            m.d.sync += held.eq(fetched)
        codes = [held.word_select(k, width) for k in range(taps)]
        # The top bit fills one half of the stream, and the other bits are a thermometer code.
        full_half = Cat(code[-1] for code in codes)
        other_half = Cat(code[:-1] >= self.position for code in codes)
        m.d.comb += [
            self.one.eq(delayed(m, "one", full_half ^ other_half, reset=False)),
            self.two.eq(delayed(m, "two", full_half & other_half, reset=False)),
        ]
        return m


class WeightStreams(Block):
    """`o` has a bit of every weight of the round at `base`: the signs, when `position` is 0.

    Otherwise it is the magnitudes' top bit if the position is odd, the next bit if it is twice an
    odd number, and so on, as in a binary rate multiplier. So the ROM is the only stream generator.
    A layer of less than the full precision keeps the lowest `skipped_bits` of `position` at 0, and
    its words start that far after `base`. Latency: 3 clocks, and 2 from `base`.
    """

    latency = 3

    def __init__(self, program: Program) -> None:
        self.words, width = program.weights, program.code_width
        super().__init__(
            {
                "position": In(width),
                "base": In(range(len(self.words))),
                "skipped_bits": In(range(width)),
                "o": Out(program.array.multipliers),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word = Signal(range(len(self.position) + 1), reset_less=True)
        m.d.sync += word.eq(self.skipped_bits)
        # A priority encoder: the lowest set bit is assigned last.
        for bit in reversed(range(len(self.position))):
            with m.If(self.position[bit]):
                m.d.sync += word.eq(bit + 1)
        address = delayed(m, "address", (self.base + word)[: len(self.base)], reset=False)
        packed = np.packbits(self.words.reshape(len(self.words), -1), axis=1, bitorder="little")
        rows = [int.from_bytes(row.tobytes(), "little") for row in packed]
        m.d.comb += self.o.eq(rom(m, "words", rows, address, style="block"))
        return m


class StreamMacArray(Block):
    """Each lane counts the stream bits in which a tap's activation and its weight are both 1.

    A multiplier adds 0, 1 or 2 on each clock. A negative weight inverts that number, and leaves
    the bias to take `NEGATION_OFFSET` away. `signs` marks the clock on which `weights` holds the
    signs, and `count` the clocks that are counted. `latency` clocks after `capture`, the lanes'
    sums come out on `o`, one a clock, and the lanes start again from 0. Never raise `count`
    together with `capture`.
    """

    def __init__(self, array: ArraySize, *, sum_width: int) -> None:
        self.array = array
        self.latency = self.latency_of(array)
        streams = {"one": In(array.taps), "two": In(array.taps), "weights": In(array.multipliers)}
        strobes = dict.fromkeys(("signs", "count", "capture"), In(1))
        super().__init__({**streams, **strobes, "o": Out(sum_width)})

    @staticmethod
    def latency_of(array: ArraySize) -> int:
        """The parallel counter's stages, and a clock each to multiply, accumulate and capture."""
        return stages_for(2 * array.taps) + 3

    def elaborate(self, platform: object) -> Module:
        m, taps, lanes, width = Module(), self.array.taps, self.array.lanes, len(self.o)
        count = delayed(m, "count", self.count, self.latency - 1)
        capture = delayed(m, "capture", self.capture, self.latency - 1)
        negative = Signal.like(self.weights, name="negative", reset_less=True)
        with m.If(self.signs):
            m.d.sync += negative.eq(self.weights)
        products = [
            delayed(m, name, (self.weights & activations.replicate(lanes)) ^ negative, reset=False)
            for name, activations in (("ones", self.one), ("twos", self.two))
        ]

        sums = [Signal(width, name=f"sum{lane}", reset_less=True) for lane in range(lanes)]
        for lane, total in enumerate(sums):
            counter = WeightedCounter(heights=[taps, taps], stages=stages_for(2 * taps))
            m.submodules[f"counter{lane}"] = counter
            m.d.comb += counter.i.eq(Cat(column.word_select(lane, taps) for column in products))
            with m.If(capture):
                m.d.sync += total.eq(0)
            with m.Elif(count):
                m.d.sync += total.eq(total + counter.total)
        shift_register = Signal(width * lanes, reset_less=True)
        m.d.sync += shift_register.eq(Mux(capture, Cat(sums), shift_register[width:]))
        m.d.comb += self.o.eq(shift_register[:width])
        return m
