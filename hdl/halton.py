"""Sources that count: a ramp, and a Halton sequence."""

from itertools import count

from amaranth import Module, Signal
from amaranth.lib.wiring import Out

from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.source import SEED_WIDTH, Source, shuffled
from bitneuron.support.errors import require_range

_GUARD = 6
"""Extra low bits of a Halton point, so that rounding errors do not reach the bits in use."""


class Ramp(Source):
    """`point` = the steps since `load`, modulo 2^`width`. It takes no notice of `seed`.

    Before a comparator it gives a thermometer code: all of a period's ones, then its zeros.
    """

    latency = 1

    def __init__(self, *, width: int = WIDTH) -> None:
        require_range("width", width, 1, 1024)
        super().__init__({"point": Out(width)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        with m.If(self.load):
            m.d.sync += self.point.eq(0)
        with m.Elif(self.en):
            m.d.sync += self.point.eq(self.point + 1)
        return m


class Halton(Source):
    """`point` = the step's number in `base`, mirrored about the point, times 2^`width`.

    `seed` turns the whole sequence round the unit circle, and 0 leaves it as it is. Sequences in
    different prime bases are as good as independent within a step, but not from step to step.
    """

    latency = 1

    def __init__(self, *, base: int = 3, width: int = WIDTH) -> None:
        require_range("base", base, 2, 1 << 16)
        require_range("width", width, 1, SEED_WIDTH - _GUARD)
        self.base = base
        super().__init__({"point": Out(width)})

    def elaborate(self, platform: object) -> Module:
        m, base = Module(), self.base
        point = Signal(len(self.point) + _GUARD, name="fine")
        places = next(k for k in count(1) if base**k >= 2 ** len(self.point))
        digits = [Signal(range(base), name=f"digit{k}") for k in range(places)]
        m.d.comb += self.point.eq(point[_GUARD:])
        with m.If(self.load):
            m.d.sync += point.eq(shuffled(self.seed, "halton", base))
            m.d.sync += [digit.eq(0) for digit in digits]
        with m.Elif(self.en):
            # The lowest digit that is not full goes up by one, and those below it go back to 0.
            # Moves are differences of rounded points, so that no error builds up.
            move, carry, lost = Signal.like(point, name="move"), 1, 0
            m.d.sync += point.eq(point + move)
            for k, digit in enumerate(digits):
                worth = round(2 ** len(point) / base ** (k + 1))
                with m.If(carry):
                    m.d.sync += digit.eq(digit + 1)
                    m.d.comb += move.eq(worth - lost)
                carry, lost = carry & (digit == base - 1), lost + worth * (base - 1)
                with m.If(carry):
                    m.d.sync += digit.eq(0)
            with m.If(carry):
                m.d.comb += move.eq(-lost)
        return m
