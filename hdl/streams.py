"""Banks of independent streams, for use without a rig."""

from amaranth import Cat, Module
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.lfsr import LEAP
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.source import Source
from bitneuron.hdl.sources import Sources


class LfsrStreams(Source):
    """`count` streams from modulators, with P(`o[k]`) = `values[k]` / 2^`width`.

    They are independent of each other, and of every other bank in the design.
    Ports: those of `Source`; `values`, an array; `o`; and `spare`, a further uniform number of
    `spare_width` bits each step. The outputs are good from `latency` enabled clocks after `load`.
    """

    kind = "lfsr"

    def __init__(
        self, *, count: int, width: int = WIDTH, spare_width: int = 0, leap: int = LEAP
    ) -> None:
        values = In(data.ArrayLayout(width, count))
        super().__init__({"values": values, "o": Out(count), "spare": Out(spare_width)})
        self.sources = Sources(leap=leap)
        self._streams = Cat(self.sources.stream(value, kind=self.kind) for value in self.values)
        self._spare = self.sources.number(spare_width, kind=self.kind)
        self.latency = self.sources.latency

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self.add_source(m, "sources", self.sources)
        m.d.comb += [self.o.eq(self._streams), self.spare.eq(self._spare)]
        return m


class SobolStreams(LfsrStreams):
    """As `LfsrStreams`, but from comparators on Sobol points, starting with point 0."""

    kind = "sobol"
