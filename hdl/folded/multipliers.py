"""The array of stream multipliers, and the two sources of its streams."""

import numpy as np
from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.program import Array, Program, delayed, look_up
from bitneuron.hdl.weighted_counter import WeightedCounter, stages_for

INVERTED = 3


class Pulses(Block):
    """A code of n as a pulse of n bits: its bit r is 1 if r is at most n, from r = 1 on.

    Both halves of a pulse go by at once. For each tap, `one` says that just one of the bits
    `ramp` and `ramp` + 2^(width - 1) is 1, and `two` that both are. The ramp ends at 2^(width - 1).
    `shift` gathers `code`, and `load` starts to use the last `taps` gathered. Latency: 1.
    """

    latency = 1

    def __init__(self, *, taps: int, width: int) -> None:
        numbers = {"code": In(width), "ramp": In(width)}
        pulses = {"one": Out(taps), "two": Out(taps)}
        super().__init__({**numbers, "shift": In(1), "load": In(1), **pulses})

    def elaborate(self, platform: object) -> Module:
        m, taps, width = Module(), len(self.one), len(self.code)
        gathered, held = (Signal(taps * width, name=n, reset_less=True) for n in ("next", "held"))
        with m.If(self.shift):
            m.d.sync += gathered.eq(Cat(gathered[width:], self.code))
        with m.If(self.load):
            m.d.sync += held.eq(gathered)
        codes = [held.word_select(k, width) for k in range(taps)]
        high, low = Cat(code[-1] for code in codes), Cat(code[:-1] >= self.ramp for code in codes)
        m.d.comb += [
            self.one.eq(delayed(m, "one", high ^ low, reset=False)),
            self.two.eq(delayed(m, "two", high & low, reset=False)),
        ]
        return m


class WeightStreams(Block):
    """`o` has a bit of each weight of the round at `base`: the signs when `ramp` is 0.

    Otherwise it is the magnitudes' top bit if the ramp is odd, the next if it is twice an odd
    number, and so on. So a magnitude of n is a stream of n ones, evenly spread, and the ROM is
    its only generator. The halves of that stream are alike, so only the first comes out. If the
    ramp's lowest `skipped` bits stay 0, the round's words start that far after `base`. Latency: 3,
    and 2 from `base`.
    """

    latency = 3

    def __init__(self, program: Program) -> None:
        self.words, width = program.weights, program.code_width
        ports = {"ramp": In(width), "base": In(range(len(self.words))), "skipped": In(range(width))}
        super().__init__({**ports, "o": Out(program.array.multipliers)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word = Signal(range(len(self.ramp) + 1), reset_less=True)
        m.d.sync += word.eq(self.skipped)
        for bit in reversed(range(len(self.ramp))):
            with m.If(self.ramp[bit]):
                m.d.sync += word.eq(bit + 1)
        address = delayed(m, "address", (self.base + word)[: len(self.base)], reset=False)
        packed = np.packbits(self.words.reshape(len(self.words), -1), axis=1, bitorder="little")
        rows = [int.from_bytes(row.tobytes(), "little") for row in packed]
        m.d.comb += self.o.eq(look_up(m, "words", rows, address, style="block"))
        return m


class Multipliers(Block):
    """Each lane counts the bits in which a tap's pulse and its weight's stream are both 1.

    That is their product, of which each clock has 0, 1 or 2 bits. A negative weight inverts that
    number, which is `INVERTED` less it, and leaves the bias to take the constant away. `signs`
    marks the clock on which `weights` holds the signs, and `count` those that are counted.
    `latency` clocks after `capture`, the lanes' sums come out on `o`, one a clock, and the lanes
    start again from 0. Never raise `count` with `capture`.
    """

    def __init__(self, array: Array, *, sum_width: int) -> None:
        self.array = array
        self.latency = self.latency_of(array)
        streams = {"one": In(array.taps), "two": In(array.taps), "weights": In(array.multipliers)}
        strobes = dict.fromkeys(("signs", "count", "capture"), In(1))
        super().__init__({**streams, **strobes, "o": Out(sum_width)})

    @staticmethod
    def latency_of(array: Array) -> int:
        """A clock to multiply, the counter's, and one to capture."""
        return stages_for(2 * array.taps) + 3

    def elaborate(self, platform: object) -> Module:
        m, taps, lanes, width = Module(), self.array.taps, self.array.lanes, len(self.o)
        count = delayed(m, "count", self.count, self.latency - 1)
        capture = delayed(m, "capture", self.capture, self.latency - 1)
        negative = Signal.like(self.weights, name="negative", reset_less=True)
        with m.If(self.signs):
            m.d.sync += negative.eq(self.weights)
        products = [
            delayed(m, name, self.weights & pulses.replicate(lanes) ^ negative, reset=False)
            for name, pulses in (("ones", self.one), ("twos", self.two))
        ]

        sums = []
        for lane in range(lanes):
            counter = WeightedCounter(heights=[taps, taps], stages=stages_for(2 * taps))
            m.submodules[f"counter{lane}"] = counter
            m.d.comb += counter.i.eq(Cat(column.word_select(lane, taps) for column in products))
            sums.append(total := Signal(width, name=f"sum{lane}", reset_less=True))
            with m.If(capture):
                m.d.sync += total.eq(0)
            with m.Elif(count):
                m.d.sync += total.eq(total + counter.total)
        captured = Signal(width * len(sums), reset_less=True)
        m.d.sync += captured.eq(Mux(capture, Cat(sums), captured[width:]))
        m.d.comb += self.o.eq(captured)
        return m
