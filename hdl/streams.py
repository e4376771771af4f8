"""Banks of independent streams: a source and the modulators that it feeds."""

from amaranth import Cat, EnableInserter, Module, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.lfsr import LEAP, STAGES, Lfsr
from bitneuron.hdl.modulator import WIDTH, Comparator, Modulator
from bitneuron.hdl.sobol import Sobol
from bitneuron.hdl.source import Source
from bitneuron.support.errors import require_choice, require_range

SOURCES = ("lfsr", "sobol")
MAX_STREAMS = 1024


class Streams(Source):
    """`count` streams, independent of each other, with P(`o[k]`) = `values[k]` / 2^`width`.

    Ports: those of `Source`; `values`, an array; `o`; and `spare`, a further uniform number of
    `spare_width` bits each step. The outputs are good from `latency` steps after `load`.
    """

    values: data.View
    o: Signal
    spare: Signal
    encoders: list[Modulator] | list[Comparator]

    def __init__(self, *, count: int, width: int, spare_width: int) -> None:
        require_range("the number of streams", count, 1, MAX_STREAMS)
        require_range("width", width, 1, 24)
        self.count, self.width = count, width
        super().__init__(
            {
                "values": In(data.ArrayLayout(width, count)),
                "o": Out(count),
                "spare": Out(spare_width),
            }
        )

    def _encode(self, m: Module, numbers: list[Value]) -> None:
        for k, (encoder, number) in enumerate(zip(self.encoders, numbers, strict=True)):
            m.submodules[f"encoder{k}"] = EnableInserter(self.en)(encoder)
            m.d.comb += [encoder.value.eq(self.values[k]), encoder.random.eq(number)]
        m.d.comb += self.o.eq(Cat(encoder.o for encoder in self.encoders))


class LfsrStreams(Streams):
    """Streams from modulators on as many LFSRs as it takes to give each tap its own stage.

    `taps[k]` lists the stages that feed modulator k, least significant first, and `spare_taps`
    those of `spare`. Stages are numbered on through the registers. Banks with different
    `channel`s are independent.
    """

    def __init__(
        self,
        *,
        count: int,
        width: int = WIDTH,
        spare_width: int = 0,
        leap: int = LEAP,
        channel: int = 0,
    ) -> None:
        super().__init__(count=count, width=width, spare_width=spare_width)
        self.encoders = [Modulator(width=width) for _ in range(count)]
        self.latency = self.encoders[0].latency
        # A pipeline runs against the shift: with it, at leap 1, all its stages would see one bit.
        self.taps = [list(range(k * width, (k + 1) * width))[::-1] for k in range(count)]
        used = count * width + spare_width
        self.spare_taps = list(range(count * width, used))
        self.registers = [
            Lfsr(leap=leap, channel=channel * MAX_STREAMS + k) for k in range(-(-used // STAGES))
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stages: list[Value] = []
        for k, register in enumerate(self.registers):
            m.submodules[f"lfsr{k}"] = register
            m.d.comb += register.driven_by(seed=self.seed, load=self.load, en=self.en)
            stages.extend(register.state)
        self._encode(m, [Cat(stages[tap] for tap in taps) for taps in self.taps])
        m.d.comb += self.spare.eq(Cat(stages[tap] for tap in self.spare_taps))
        return m


class SobolStreams(Streams):
    """Streams from comparators on the first Sobol dimensions, with `spare` on a later one.

    The first good outputs, `spare` included, all come from point 0.
    """

    def __init__(self, *, count: int, width: int = WIDTH, spare_width: int = 0) -> None:
        super().__init__(count=count, width=width, spare_width=spare_width)
        self.encoders = [Comparator(width=width) for _ in range(count)]
        self.latency = self.encoders[0].latency
        # Beside five streams, dimension 6 is more even than 5, from 1,000 to 250,000 points.
        dimensions = [*range(count), *([count + 1] if spare_width else [])]
        self.sobol = Sobol(dimensions=dimensions, width=max(width, spare_width))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sobol = sobol = self.sobol
        m.d.comb += sobol.driven_by(seed=self.seed, load=self.load, en=self.en)
        self._encode(m, [sobol.point[k][-self.width :] for k in range(self.count)])
        if len(self.spare):
            with m.If(self.en):
                m.d.sync += self.spare.eq(sobol.point[self.count][-len(self.spare) :])
        return m


def streams(
    source: str, *, count: int, width: int = WIDTH, spare_width: int = 0, leap: int = LEAP
) -> Streams:
    """The bank of streams for `source`, `"lfsr"` or `"sobol"`. `leap` applies to the first."""
    require_choice("source", source, SOURCES)
    if source == "sobol":
        return SobolStreams(count=count, width=width, spare_width=spare_width)
    return LfsrStreams(count=count, width=width, spare_width=spare_width, leap=leap)
