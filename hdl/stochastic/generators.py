"""The random numbers of one layer, which are the same whether it stands alone or in a network."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Fragment, Module, Value

from bitneuron.hdl.source import Source, claim, one_design
from bitneuron.hdl.sources import Sources

LFSRS_PER_REQUEST = 1 << 16
"""More than any request needs, so that each can number its LFSRs from a multiple of this."""


class Request(NamedTuple):
    """So many `numbers` of `width` bits, for streams that meet in one adder."""

    numbers: int
    width: int


class Generators(Source):
    """Serves the requests numbered `mine`, among the `requests` of a whole network.

    `numbers` has a list for each. Different requests are always independent. With LFSRs, so are the
    numbers of one request, since the noise of correlated streams would add up in their adder. The
    other kinds of source have few independent sequences, and give one to each request. That leaves
    the mean of every product as it is. The numbers are valid from the second step after `load`.
    """

    def __init__(self, requests: Sequence[Request], mine: range, kind: str) -> None:
        self._sources, self._first = Sources(), mine.start
        draw = self._sources.number
        self.numbers: list[list[Value]]
        if kind == "lfsr":
            own = (requests[k] for k in mine)
            self.numbers = [[draw(width) for _ in range(count)] for count, width in own]
        else:
            # Drawing the other layers' numbers too gives each its own dimension. Synthesis drops
            # the logic that nothing reads.
            every = [draw(width * bool(count), kind=kind) for count, width in requests]
            self.numbers = [[every[k]] * requests[k].numbers for k in mine]
        super().__init__({})

    def elaborate(self, platform: object) -> Fragment:
        m = Module()
        self.add_source(m, "sources", self._sources)
        # LFSRs are told apart by number. Each layer counts afresh, from a start of its own.
        with one_design():
            claim("lfsr", self._first * LFSRS_PER_REQUEST)
            return Fragment.get(m, platform)
