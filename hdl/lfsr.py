"""The linear feedback shift register."""

from collections.abc import Iterable
from functools import reduce
from math import gcd
from operator import xor

from amaranth import Cat, Module, Signal
from amaranth.lib.wiring import Out

from bitneuron.hdl.polynomials import MAX_LFSR_STAGES, is_maximal, maximal_taps
from bitneuron.hdl.source import SEED_WIDTH, Source, claim, scramble, shuffled
from bitneuron.support.errors import ParameterError, require_range

STAGES = 39
LEAP = 211


class Lfsr(Source):
    """A Fibonacci LFSR of 2 to 64 `stages`, whose polynomial is 1 + the sum of x^tap over `taps`.

    Taps are numbered from 1, and the last stage is always one of them. By default they are the
    fewest that give the full period, such as 39 and 35, and taps that do not give it are refused.

    One shift moves each stage up by one and feeds the first with the XOR of the taps.
    A step makes `leap` shifts at once. With `leap` = 1, neighbouring stages
    are delayed copies of one another; at 211, for about four XOR inputs a stage, every stage
    passes as a fair and independent bit, even before a state machine.

    Ports: those of `Source`, and `state`. The seed is mixed into a dense constant that keeps one
    stage outside the seed's reach at 1, so no seed stops the register. Each register in a design
    has its own constant, so no two make the same sequence from one seed.
    """

    latency = 1

    def __init__(
        self, *, stages: int = STAGES, taps: Iterable[int] | None = None, leap: int = LEAP
    ) -> None:
        require_range("stages", stages, 2, MAX_LFSR_STAGES)
        self.taps = next(maximal_taps(stages)) if taps is None else tuple({stages, *taps})
        for tap in self.taps:
            require_range("a tap", tap, 1, stages)
        if not is_maximal(self.taps):
            raise ParameterError(
                f"the taps {sorted(self.taps, reverse=True)} do not give {stages} stages "
                f"their full period, as {list(next(maximal_taps(stages)))} do"
            )
        require_range("leap", leap, 1, 100_000)
        if (factor := gcd(leap, 2**stages - 1)) > 1:
            raise ParameterError(f"leap {leap} would divide the LFSR's period by {factor}")
        self.stages, self.leap = stages, leap
        super().__init__({"state": Out(stages)})

    def _terms(self) -> list[set[int]]:
        """For each stage, the stages whose XOR it holds one step later."""
        terms = [{stage} for stage in range(self.stages)]
        for _ in range(self.leap):
            terms = [reduce(xor, (terms[tap - 1] for tap in self.taps)), *terms[:-1]]
        return terms

    def elaborate(self, platform: object) -> Module:
        m = Module()
        channel = claim("lfsr")
        constant = scramble("lfsr", channel) % 2**self.stages | 1 << (self.stages - 1)
        seed = shuffled(self.seed, "lfsr", channel)[: min(SEED_WIDTH, self.stages - 1)]
        register = Signal(self.stages, init=constant)
        stages = list(register)
        m.d.comb += self.state.eq(register)
        with m.If(self.load):
            m.d.sync += register.eq(seed ^ constant)
        with m.Elif(self.en):
            m.d.sync += register.eq(
                Cat(reduce(xor, (stages[k] for k in sorted(terms))) for terms in self._terms())
            )
        return m
