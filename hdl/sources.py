"""The allocator that hands out a rig's streams and random numbers."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from amaranth import Cat, EnableInserter, Module, Signal, Value

from bitneuron.hdl.lfsr import LEAP, STAGES, Lfsr
from bitneuron.hdl.modulator import Comparator, Modulator
from bitneuron.hdl.saturating import Register, StateRegister
from bitneuron.hdl.sobol import DIMENSIONS, Sobol
from bitneuron.hdl.source import Source, claim
from bitneuron.hdl.upsets import Upsets
from bitneuron.support.errors import ParameterError, require_choice, require_range

MAX_DRAWS = 4096


@dataclass(frozen=True, eq=False)
class Draw:
    """One request: `o` is a uniform number of `width` bits, or the stream that encodes `value`."""

    o: Signal
    width: int
    kind: str
    group: Hashable
    value: Value | None = None
    mirrored: bool = False

    @property
    def plain(self) -> bool:
        """Whether its bits are fair, and no other draw sees them."""
        return self.kind == "lfsr" and self.group is None

    @property
    def key(self) -> Hashable:
        """What all the draws that share one number have in common."""
        return self if self.group is None else (self.group, self.width)


class Sources(Source):
    """Gives streams and numbers that are independent of each other, unless they name one `group`.

    The members of a group have one width and share one number each step, so its streams have an
    SCC of 1. `kind` is one of `KINDS`, and only `"lfsr"` is independent from step to step too.
    Everything is good from `latency` steps after `load`. `register` makes state registers, which
    are overwritten at random once in `upset_every` steps if that is given.
    """

    def __init__(self, *, leap: int = LEAP, upset_every: int | None = None) -> None:
        self.leap, self.closed = leap, False
        self.draws: list[Draw] = []
        self.upsets = None if upset_every is None else Upsets(every=upset_every)
        self.register: Register = self.upsets.register if self.upsets else StateRegister
        super().__init__({})

    def number(self, width: int, *, kind: str = "lfsr", group: Hashable = None) -> Signal:
        """A uniform number of `width` bits, new on each step."""
        return self.add(Draw(Signal(width, name="number"), width, kind, group))

    def stream(
        self, value: Value, *, kind: str = "lfsr", group: Hashable = None, mirrored: bool = False
    ) -> Signal:
        """A stream whose bits are 1 with the chance `value` / 2^`len(value)`.

        A `mirrored` stream has an SCC of -1 with the other streams of its group.
        """
        return self.add(Draw(Signal(name="stream"), len(value), kind, group, value, mirrored))

    def add(self, draw: Draw) -> Signal:
        """Serve a request."""
        require_choice("source", draw.kind, KINDS)
        require_range("width", draw.width, 0 if draw.value is None else 1, 24)
        if self.closed:
            raise ParameterError("ask for streams and numbers in __init__, before the rig is used")
        self.draws += [draw] * bool(draw.width)
        require_range("the number of streams", len(self.draws), 0, MAX_DRAWS)
        if draw.kind == "sobol" and len(self._widths("sobol")) > DIMENSIONS:
            raise ParameterError(f"Sobol points serve at most {DIMENSIONS} streams and numbers")
        self.latency = max(self.latency, draw.width * (draw.value is not None) if draw.plain else 1)
        return draw.o

    def _widths(self, kind: str) -> dict[Hashable, int]:
        return {draw.key: draw.width for draw in self.draws if draw.kind == kind}

    def elaborate(self, platform: object) -> Module:
        m = Module()
        numbers: dict[tuple[str, Hashable], Value] = {}
        for kind, generate in KINDS.items():
            if widths := self._widths(kind):
                made = generate(self, m, list(widths.values()))
                numbers |= {(kind, key): number for key, number in zip(widths, made, strict=True)}
        for k, draw in enumerate(self.draws):
            number = numbers[draw.kind, draw.key]
            if draw.value is not None:
                encoder = (Modulator if draw.plain else Comparator)(width=draw.width)
                m.submodules[f"encoder{k}"] = EnableInserter(self.en)(encoder)
                # A modulator's pipeline runs against the LFSR's shift. If it ran with the shift,
                # at a leap of 1 all its stages would see the same bit.
                random = number[::-1] if draw.plain else ~number if draw.mirrored else number
                m.d.comb += [encoder.value.eq(draw.value), encoder.random.eq(random)]
                m.d.comb += draw.o.eq(encoder.o)
            elif draw.plain:
                m.d.comb += draw.o.eq(number)
            else:
                # As late as a comparator's output, so that both come from the same point.
                with m.If(self.en):
                    m.d.sync += draw.o.eq(number)
        return m


def _lfsr(sources: Sources, m: Module, widths: Sequence[int]) -> list[Value]:
    """As many long registers as it takes to give every bit its own stage."""
    registers = [Lfsr(leap=sources.leap) for _ in range(0, sum(widths), STAGES)]
    for k, register in enumerate(registers):
        sources.add_source(m, f"lfsr{k}", register)
    stages = (stage for register in registers for stage in register.state)
    return [Cat(next(stages) for _ in range(width)) for width in widths]


def _sobol(sources: Sources, m: Module, widths: Sequence[int]) -> list[Value]:
    first = claim("sobol", len(widths))
    sobol = Sobol(dimensions=range(first, first + len(widths)), width=max(widths))
    sources.add_source(m, "sobol", sobol)
    return [sobol.point[k][-width:] for k, width in enumerate(widths)]


KINDS: dict[str, Callable[[Sources, Module, Sequence[int]], list[Value]]] = {
    "lfsr": _lfsr,
    "sobol": _sobol,
}
"""For each kind of source, what adds generators for independent numbers of the given widths."""
