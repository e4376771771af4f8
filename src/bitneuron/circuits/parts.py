"""The blocks of a compiled circuit, with the wires between them and the steps that they take."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from amaranth import Signal, Value

from bitneuron.hdl.delay import DelayLine
from bitneuron.hdl.even import RANDOM_UNEVENNESS, DeltaSigma, VanDerCorput
from bitneuron.hdl.pair import PairBlock
from bitneuron.hdl.sources import SIGMA_DELTA, Draw, Sources
from bitneuron.support.errors import BitneuronError

MAX_PARTS = 8192
MAX_DISCREPANCY = 256
"""The most that a counter is sized for. The bounds multiply, far beyond what occurs."""


@dataclass(frozen=True, eq=False)
class Wire:
    """A stream, or a number, whose first good step comes `ready` steps after the start.

    Its `discrepancy` is how far its count of ones can stray from the mean.
    """

    name: str
    value: Value
    ready: int
    discrepancy: float = 0

    def __invert__(self) -> Wire:
        name = self.name[1:] if self.name.startswith("~") else f"~{self.name}"
        return replace(self, name=name, value=~self.value)


def discrepancy_of(*wires: Wire) -> float:
    """What a block on these wires must allow for."""
    return min(max((wire.discrepancy for wire in wires), default=0), MAX_DISCREPANCY)


@dataclass(frozen=True)
class LinearForm:
    """A value: `constant`, and the chance of a 1 on each wire times that wire's weight."""

    constant: float
    weights: Mapping[Wire, float] = field(default_factory=dict)

    @classmethod
    def of(cls, wire: Wire, zeros: float, ones: float) -> LinearForm:
        """The value of a stream which stands for `zeros` if it is all 0, and `ones` if all 1."""
        return cls(zeros, {wire: ones - zeros})

    def __add__(self, other: LinearForm) -> LinearForm:
        wires = {**self.weights, **other.weights}
        totals = {w: self.weights.get(w, 0) + other.weights.get(w, 0) for w in wires}
        return LinearForm(self.constant + other.constant, {w: x for w, x in totals.items() if x})

    def __rmul__(self, factor: float) -> LinearForm:
        return LinearForm(factor * self.constant, {w: factor * x for w, x in self.weights.items()})

    @property
    def reach(self) -> tuple[float, float]:
        """The least and the most that it is in one step."""
        low = self.constant + sum(x for x in self.weights.values() if x < 0)
        return low, self.constant + sum(x for x in self.weights.values() if x > 0)


@dataclass(eq=False)
class ClockEnable:
    """When some blocks step: with the rig, or with `parent` and only while `gate` is 1.

    Gated blocks first take `primed` steps whatever `gate` is, to fill their pipeline.
    """

    parent: ClockEnable | None = None
    gate: Wire | None = None
    primed: int = 0
    sources: Sources = field(default_factory=lambda: Sources())
    """The allocator whose generators step with these blocks. The lambda puts its making in this
    file, so Amaranth does not warn if it is never used."""

    @property
    def root(self) -> ClockEnable:
        """The rig's own, which has no gate."""
        return self.parent.root if self.parent else self


@dataclass(frozen=True)
class Part:
    """A block that starts `start` steps into a run, with what drives each of its inputs.

    An input's stream has no `block`: it is a part only so that `explain` can list it.
    """

    name: str
    kind: str
    block: Any
    enable: ClockEnable
    start: int
    feeds: Sequence[tuple[Value, Wire]]
    line: int | None


@dataclass
class Parts:
    """A circuit as it is being built. `line` is the user's line that new parts come from."""

    parts: list[Part] = field(default_factory=list)
    line: int | None = None
    _names: Counter[str] = field(default_factory=Counter)
    _delays: dict[tuple[Wire, int], Wire] = field(default_factory=dict)

    def place(
        self,
        name: str,
        block: Any,
        enable: ClockEnable,
        feeds: Iterable[tuple[Value, Wire]],
        *,
        start: int = 0,
        kind: str | None = None,
    ) -> Part:
        """Add a block whose inputs need no aligning. A repeated name gets a number."""
        if len(self.parts) == MAX_PARTS:
            raise BitneuronError(f"the circuit needs more than {MAX_PARTS:,} blocks")
        unique = name
        while unique in self._names:
            self._names[name] += 1
            unique = f"{name}_{self._names[name]}"
        self._names[unique] = 1
        kind = kind or type(block).__name__
        self.parts.append(Part(unique, kind, block, enable, start, list(feeds), self.line))
        return self.parts[-1]

    def encode(
        self,
        name: str,
        code: Value,
        enable: ClockEnable,
        kind: str,
        group: Hashable,
        mirrored: bool = False,
    ) -> Wire:
        """The stream of an input's `code`, whose top bit stands for 1, from a `kind` of source."""
        width = len(code) - 1
        # A low-discrepancy stream must lose no bit, so its generator waits with its reader. Any
        # bits of a random one will do, so those all come from the rig's own allocator.
        if kind == SIGMA_DELTA:
            sources, discrepancy = enable.sources, DeltaSigma.unevenness
        elif kind == "van-der-corput":
            sources, discrepancy = enable.sources, VanDerCorput(width=width).unevenness
        else:
            sources, discrepancy = enable.root.sources, RANDOM_UNEVENNESS
        stream = sources.add(Draw(Signal(name=name), width, kind, group, code, mirrored))
        return Wire(self.place(name, None, enable, [], kind=kind).name, stream, 1, discrepancy)

    def add(
        self, name: str, block: Any, enable: ClockEnable, wires: list[Wire], discrepancy: float
    ) -> Wire:
        """The output of a block that starts when the last of its inputs is ready."""
        ports = (block.x, block.y) if isinstance(block, PairBlock) else block.i
        start = max((wire.ready for wire in wires), default=0)
        feeds = zip(ports, [self.delayed(wire, enable, start) for wire in wires], strict=True)
        part = self.place(name, block, enable, feeds, start=start)
        return Wire(part.name, block.o, start + block.latency, discrepancy)

    def delayed(self, wire: Wire, enable: ClockEnable, ready: int) -> Wire:
        """`wire`, held back until the step `ready`."""
        if ready > wire.ready and (wire, ready) not in self._delays:
            line = DelayLine([ready - wire.ready])
            name = self.place("delay", line, enable, [(line.i, wire)]).name
            self._delays[wire, ready] = Wire(name, line.o, ready, wire.discrepancy)
        return self._delays.get((wire, ready), wire)
