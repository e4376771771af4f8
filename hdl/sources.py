"""The allocator that hands out a rig's streams and random numbers."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate, cycle, islice, pairwise
from math import isqrt
from numbers import Real

from amaranth import Cat, Const, Elaboratable, EnableInserter, Module, ResetInserter, Signal, Value

from bitneuron.hdl.even import DeltaSigma, VanDerCorput
from bitneuron.hdl.halton import Halton, Ramp
from bitneuron.hdl.lfsr import LEAP, STAGES, Lfsr
from bitneuron.hdl.modulator import MAX_STREAM_WIDTH, Comparator, Modulator
from bitneuron.hdl.polynomials import maximal_taps
from bitneuron.hdl.saturating import MakeRegister, StateRegister
from bitneuron.hdl.sobol import DIMENSIONS, Sobol
from bitneuron.hdl.source import Source, claim
from bitneuron.hdl.upsets import Upsets
from bitneuron.support.errors import ParameterError, require_choice, require_range

MAX_DRAWS = 4096
SIGMA_DELTA = "sigma-delta"
"""The one kind of source that has no number: each stream is the output of its own modulator."""
EVEN = ("sobol", "halton", "ramp", "van-der-corput", SIGMA_DELTA)
"""The low-discrepancy kinds of source, whose streams do not look random at all."""


def require_suitable(kind: str, block: object, title: str) -> None:
    """Refuse a low-discrepancy `kind` of source for a block with state, unless it `takes_even`."""
    if kind in EVEN and not getattr(block, "takes_even", False):
        raise ParameterError(
            f"{title} cannot use source={kind}: its state machine needs bits that are "
            "independent from step to step"
        )


@dataclass(frozen=True, eq=False)
class Draw:
    """One request: `o` is a uniform number of `width` bits, or the stream that encodes `value`.

    A `value` with one bit more than `width` can be 2^`width`, which is a stream of all ones.
    """

    o: Value
    width: int
    kind: str
    group: Hashable
    value: Value | None = None
    mirrored: bool = False

    @property
    def plain(self) -> bool:
        """Whether it has LFSR bits of its own, which no other draw shares."""
        return self.kind == "lfsr" and self.group is None

    @property
    def key(self) -> Hashable:
        """Equal for the draws that share one number."""
        return self if self.group is None else self.group


class Sources(Source):
    """Gives streams and numbers that are independent of each other, unless they name one `group`.

    The members of a group take the top bits of one number each step, so its streams have an
    SCC of 1. `kind` names the random source, and only `"lfsr"` is independent from step to step
    too. The streams of `"sigma-delta"` depend on their values alone, and may be correlated.
    All outputs are valid from `latency` enabled clocks after `load`. `register` makes state
    registers, which are overwritten at random once in `upset_every` steps if that is given.
    """

    def __init__(self, *, leap: int = LEAP, upset_every: int | None = None) -> None:
        self.leap, self.closed = leap, False
        self.draws: list[Draw] = []
        self._kinds: dict[Hashable, str] = {}
        self.upsets = None if upset_every is None else Upsets(every=upset_every, shared=True)
        self.register: MakeRegister = self.upsets.register if self.upsets else StateRegister
        super().__init__({})

    def number(self, width: int, *, kind: str = "lfsr", group: Hashable = None) -> Signal:
        """A uniform number of `width` bits, new on each step."""
        return self.add(Draw(Signal(width, name="number"), width, kind, group))

    def stream(
        self,
        value: Value | float,
        *,
        kind: str = "lfsr",
        group: Hashable = None,
        mirrored: bool = False,
    ) -> Signal:
        """A stream whose bits are 1 with the chance `value` / 2^`len(value)`.

        A number is a constant chance, to 16 bits. A signed `value` is a fraction from -1 to 1, and
        gets its bipolar stream. A `mirrored` stream has an SCC of -1 with the others of its group.
        """
        if isinstance(value, float | Real):
            if not 0 <= float(value) <= 1:
                raise ParameterError(f"a stream's chance must be from 0 to 1, not {value}")
            value = Const(min(round(float(value) * 2**16), 2**16 - 1), 16)
        elif value.shape().signed:
            value = Cat(value[:-1], ~value[-1])
        return self.add(Draw(Signal(name="stream"), len(value), kind, group, value, mirrored))

    def add(self, draw: Draw) -> Value:
        """Serve a request."""
        require_choice("source", draw.kind, (*KINDS, SIGMA_DELTA))
        if draw.kind == SIGMA_DELTA and (draw.value is None or draw.group is not None):
            raise ParameterError("a sigma-delta source gives no numbers, and no shared streams")
        require_range("width", draw.width, 0 if draw.value is None else 1, MAX_STREAM_WIDTH)
        if self.closed:
            raise ParameterError("ask for streams and numbers in __init__, before the rig is used")
        if (kind := self._kinds.setdefault(draw.key, draw.kind)) != draw.kind:
            raise ParameterError(f"a group has one kind of source, not {kind} and {draw.kind}")
        self.draws += [draw] * bool(draw.width)
        require_range("the number of streams", len(self.draws), 0, MAX_DRAWS)
        if draw.kind == "van-der-corput" and len(self._widths(draw.kind)) > 1:
            raise ParameterError("a van der Corput sequence serves one group of streams: use sobol")
        if draw.kind == "sobol" and len(self._widths("sobol")) > DIMENSIONS:
            raise ParameterError(f"Sobol points serve at most {DIMENSIONS} streams and numbers")
        # A modulator takes a clock for each bit, an LFSR's own bits none, and all else one.
        self.latency = max(self.latency, draw.width * (draw.value is not None) if draw.plain else 1)
        return draw.o

    def _widths(self, kind: str) -> dict[Hashable, int]:
        widths: dict[Hashable, int] = {}
        for draw in self.draws:
            if draw.kind == kind:
                widths[draw.key] = max(widths.get(draw.key, 0), draw.width)
        return widths

    def restarted(self, block: Elaboratable) -> Elaboratable:
        """`block`, which has no seed, reset by `load` and stepped by `en`."""
        return ResetInserter(self.load)(EnableInserter(self.en)(block))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        numbers: dict[Hashable, Value] = {}
        for kind, generate in KINDS.items():
            if widths := self._widths(kind):
                numbers |= zip(widths, generate(self, m, list(widths.values())), strict=True)
        for k, draw in enumerate(self.draws):
            if draw.kind == SIGMA_DELTA:
                modulator = DeltaSigma(width=draw.width)
                m.submodules[f"encoder{k}"] = self.restarted(modulator)
                m.d.comb += [modulator.value.eq(draw.value), draw.o.eq(modulator.o)]
                continue
            number = numbers[draw.key][-draw.width :]
            if draw.value is not None:
                encoder = (Modulator if draw.plain else Comparator)(width=len(draw.value))
                m.submodules[f"encoder{k}"] = EnableInserter(self.en)(encoder)
                # A modulator's pipeline runs against the LFSR's shift. If it ran with the shift,
                # at a leap of 1 all its stages would see the same bit.
                random = number[::-1] if draw.plain else ~number if draw.mirrored else number
                m.d.comb += [encoder.value.eq(draw.value), encoder.random.eq(random)]
                m.d.comb += draw.o.eq(encoder.o)
            elif draw.plain:
                m.d.comb += draw.o.eq(number)
            else:
                # Delayed as a comparator's output is, so that both come from the same point.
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


def _short_lfsr(sources: Sources, m: Module, widths: Sequence[int]) -> list[Value]:
    """A register as long as each number, with its own polynomial until none is left unused."""
    numbers = []
    for k, width in enumerate(widths):
        stages = max(width, 2)
        *_, taps = islice(cycle(maximal_taps(stages)), claim(("taps", stages)) + 1)
        sources.add_source(m, f"short{k}", lfsr := Lfsr(stages=stages, taps=taps, leap=1))
        # Inverted, it runs from 0, so a period of 2^width - 1 steps has exactly `value` ones.
        numbers.append(~lfsr.state[-width:])
    return numbers


def _rotated_lfsr(sources: Sources, m: Module, widths: Sequence[int]) -> list[Value]:
    """One short register, whose wires each number takes in another rotation."""
    (shared,), count = _short_lfsr(sources, m, [max(widths)]), len(widths)
    require_range(f"the streams from one rotated LFSR of {len(shared)} bits", count, 1, len(shared))
    return [shared.rotate_left(k * len(shared) // count)[-w:] for k, w in enumerate(widths)]


def _ramp(sources: Sources, m: Module, widths: Sequence[int]) -> list[Value]:
    """Each ramp moves once in a period of the one before, so that every pair of values meets."""
    edges = list(accumulate(widths, initial=claim("ramp", sum(widths))))
    sources.add_source(m, "ramp", ramp := Ramp(width=edges[-1]))
    return [ramp.point[low:high] for low, high in pairwise(edges)]


def _halton(sources: Sources, m: Module, widths: Sequence[int]) -> list[Value]:
    primes = (n for n in range(2, 1 << 16) if all(n % k for k in range(2, isqrt(n) + 1)))
    bases = islice(primes, claim("halton", len(widths)), None)
    made = [Halton(base=base, width=width) for width, base in zip(widths, bases, strict=False)]
    for halton in made:
        sources.add_source(m, f"halton{halton.base}", halton)
    return [halton.point for halton in made]


def _van_der_corput(sources: Sources, m: Module, widths: Sequence[int]) -> list[Value]:
    """A counter with its bits reversed: Sobol's first dimension, with no scrambling to pay for."""
    sequence = VanDerCorput(width=widths[0])
    m.submodules.van_der_corput = sources.restarted(sequence)
    return [sequence.number]


KINDS: dict[str, Callable[[Sources, Module, Sequence[int]], list[Value]]] = {
    "lfsr": _lfsr,
    "short-lfsr": _short_lfsr,
    "rotated-lfsr": _rotated_lfsr,
    "sobol": _sobol,
    "halton": _halton,
    "ramp": _ramp,
    "van-der-corput": _van_der_corput,
}
"""For each kind of source, what adds generators for independent numbers of the given widths."""
