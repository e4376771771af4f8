"""Small designs with each kind of port that a core must carry."""

from dataclasses import dataclass

from amaranth import Cat, Module, Signal, signed, unsigned
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from bitneuron.designs.design import Design, Quantity
from bitneuron.hdl.rigs.rig import Rig, Timing
from tests.hdl.image_rig import WORDS, ImageRig


class OffsetRig(Rig):
    """Each result is a loaded word less a held one, in turn. There are too many for one beat."""

    def __init__(self, results):
        ports = {"held": In(9).array(2), "differences": Out(signed(17)).array(results)}
        super().__init__(ports, loaded={"words": ArrayLayout(9, 5)})

    def datapath(self, m):
        words = Signal(ArrayLayout(9, 5))
        with m.If(self.words_valid):
            m.d.sync += [words[4].eq(self.words), *(words[k].eq(words[k + 1]) for k in range(4))]
        with m.If(self.sequencer.sample):
            m.d.sync += [
                d.eq(words[k % 5] - self.held[k % 2]) for k, d in enumerate(self.differences)
            ]


@dataclass(frozen=True, kw_only=True)
class Offsets(Design):
    name = "offsets"
    results: int = 33
    labels: tuple[str, ...] = ()

    def rig(self):
        return OffsetRig(self.results)

    @property
    def takes(self):
        sizes = {"words": 5, "held": 2}
        return tuple(
            Quantity(f"{p}{k}", p, k, full=511) for p, n in sizes.items() for k in range(n)
        )

    @property
    def gives(self):
        return tuple(Quantity(f"d{k}", "differences", k) for k in range(self.results))


class Pipeline(Rig):
    """Adds each number up over the clocks on which it is held, and delays the sums."""

    DELAY = 7
    pipelined = True

    def __init__(self, count, bits):
        ports = {"numbers": In(ArrayLayout(9, count)), "sums": Out(ArrayLayout(14, count))}
        self.latency = 1 + bits + self.DELAY
        super().__init__(ports)

    def timing(self, bits):
        return Timing(self.latency, interval=bits)

    def elaborate(self, platform):
        m, starts, sums = Module(), Signal(self.latency), Signal.like(self.sums)
        m.d.sync += starts.eq(Cat(self.start, starts))
        for total, number in zip(sums, self.numbers, strict=True):
            m.d.sync += total.eq(number + total * ~starts[0])
        for _ in range(self.DELAY):
            earlier, sums = sums, Signal.like(sums)
            m.d.sync += sums.eq(earlier)
        m.d.comb += [self.done.eq(starts[-1]), self.sums.eq(sums)]
        return m


class SumRig(Rig):
    def __init__(self, count):
        super().__init__({"numbers": In(9).array(count), "sums": Out(14).array(count)})

    def datapath(self, m):
        for k, number in enumerate(self.numbers):
            self.add_integrator(m, f"sum{k}", number, self.sums[k])

    def at_length(self, bits):
        return Pipeline(len(self.numbers), bits)


@dataclass(frozen=True, kw_only=True)
class Sums(Design):
    name = "sums"
    count: int = 3
    labels: tuple[str, ...] = ()

    def rig(self):
        return SumRig(self.count)

    @property
    def takes(self):
        return tuple(Quantity(f"x{k}", "numbers", k, full=511) for k in range(self.count))

    @property
    def gives(self):
        return tuple(Quantity(f"y{k}", "sums", k) for k in range(self.count))


class SignedProduct(Rig):
    """The bipolar product of `x[0]` and `x[1]`, negated if the whole number `sign` is negative."""

    units = "bipolar"
    whole = ("sign",)

    def __init__(self):
        super().__init__({"x": In(signed(7)).array(2), "sign": In(signed(3)), "count": Out(20)})
        a, b = map(self.sources.stream, self.x)
        self.product = a ^ b ^ (self.sign >= 0)

    def ideal(self, x, sign):
        return x[0] * x[1] * (1 if sign >= 0 else -1)

    def datapath(self, m):
        self.add_integrator(m, "integrator", self.product, self.count)


@dataclass(frozen=True, kw_only=True)
class Lookup(Design):
    """Reads a row of a memory image, whose contents follow from `contents`."""

    name = "lookup"
    results_are_counts = False
    contents: int = 1

    def rig(self):
        return ImageRig(self.contents)

    @property
    def takes(self):
        return (Quantity("address", "address", high=WORDS - 1, full=WORDS - 1),)

    @property
    def gives(self):
        return (Quantity("row", "row").as_word(unsigned(58)),)


@dataclass(frozen=True, kw_only=True)
class SerialLookup(Lookup):
    """The same with a second beat in each row, which is loaded and not used."""

    def rig(self):
        return ImageRig(self.contents, loaded={"spare": ArrayLayout(1, 1)})

    @property
    def takes(self):
        return (*super().takes, Quantity("spare", "spare", 0))
