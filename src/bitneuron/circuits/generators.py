"""Turns a circuit's binary inputs into streams, with the correlation that each use needs."""

from collections.abc import Mapping

from amaranth import Value

from bitneuron.circuits.formula import Input
from bitneuron.circuits.parts import Pace, Parts, Wire
from bitneuron.circuits.ports import plain
from bitneuron.hdl.even import RANDOM_UNEVENNESS, DeltaSigma, VanDerCorput
from bitneuron.hdl.modulator import Comparator
from bitneuron.hdl.sources import Sources
from bitneuron.support.errors import require_choice

SOURCES = ("even", "sobol", "lfsr")


class Generators:
    """Streams of the inputs' `codes`, in which 2^`width` stands for the top of a range."""

    def __init__(
        self, parts: Parts, codes: Mapping[Input, Value], sources: Sources, width: int, source: str
    ) -> None:
        require_choice("source", source, SOURCES)
        self.parts, self.sources, self.width, self.source = parts, sources, width, source
        self._codes = {node: Wire("", code, 0) for node, code in codes.items()}
        self._numbers: dict[Pace, Wire] = {}

    def own(self, node: Input, pace: Pace, phase: float = 0.5) -> Wire:
        """The evenest stream that `source` has."""
        if self.source != "even":
            return self.compared(node, pace, self.random(self.width, kind=self.source))
        block = DeltaSigma(width=self.width, phase=phase)
        feeds = [(block.value, self._codes[node])]
        part = self.parts.place(_name(node), block, pace, feeds, generator=True)
        return Wire(part.name, block.o, block.latency, block.unevenness)

    def shared(self, node: Input, pace: Pace) -> Wire:
        """A stream whose SCC is 1 with every other shared stream of the same pace."""
        if pace not in self._numbers and self.source != "even":
            self._numbers[pace] = self.random(self.width, kind=self.source)
        if pace not in self._numbers:
            block = VanDerCorput(width=self.width)
            name = self.parts.place("shared", block, pace, [], generator=True).name
            self._numbers[pace] = Wire(name, block.number, 0, block.unevenness)
        return self.compared(node, pace, self._numbers[pace])

    def random(self, width: int, *, kind: str = "lfsr") -> Wire:
        """A uniform number from the rig's sources."""
        number = self.sources.number(width, kind=kind)
        return Wire(kind, number, self.sources.latency, RANDOM_UNEVENNESS)

    def compared(self, node: Input, pace: Pace, number: Wire) -> Wire:
        """A stream that is 1 when the uniform `number`'s top bits are below the input's code."""
        block = Comparator(width=self.width + 1)
        feeds = [(block.value, self._codes[node]), (block.random, number.top(self.width))]
        part = self.parts.place(_name(node), block, pace, feeds, generator=True)
        return Wire(part.name, block.o, number.ready + block.latency, number.unevenness)


def _name(node: Input) -> str:
    return plain(node.argument) + "_".join(map(str, node.place))
