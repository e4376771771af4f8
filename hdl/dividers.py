"""Dividers of unipolar streams."""

from math import ceil, pi, sqrt

from amaranth import Module, Mux

from bitneuron.hdl.adaptive import AdaptiveElement
from bitneuron.hdl.even import RANDOM_UNEVENNESS
from bitneuron.hdl.pair import PairBlock
from bitneuron.hdl.saturating import MakeRegister, SaturatingCounter, StateRegister
from bitneuron.hdl.sources import Sources


class _Divider(PairBlock):
    def ideal(self, x: float, y: float) -> float:
        return x / y if x < y else float(x > 0)


class GainesDivider(_Divider):
    """min(x / y, 1), by Gaines's loop: a counter of `precision` bits holds the quotient.

    `o` compares it with a random number. It counts up for `x`, and down for `o` AND `y`. The inputs
    must be independent of `o`, as any random stream is. It starts at a half, and takes about
    2^`precision` / y steps to settle. Latency: 1 clock.
    """

    latency = 1

    def __init__(self, *, sources: Sources, precision: int = 5) -> None:
        self.estimate = AdaptiveElement(sources=sources, precision=precision)
        # At x = y the counter's distance from its top is half-normal, and this is its mean.
        self.tolerance = sqrt(2 / pi / 2**precision)
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.estimate = estimate = self.estimate
        m.d.comb += [
            self.o.eq(estimate.o),
            estimate.up.eq(self.x),
            estimate.down.eq(self.o & self.y),
        ]
        return m


class JkDivider(PairBlock):
    """x / (x + y): a JK flip-flop with `x` on J and `y` on K.

    It reads only one input in a step, so they may have any correlation with each other. Their
    bits must be independent from step to step. Latency: 1 clock.
    """

    latency = 1
    correlation = None

    def __init__(self, *, register: MakeRegister = StateRegister) -> None:
        self.state = register(1, 0)
        super().__init__()

    def ideal(self, x: float, y: float) -> float:
        return x / (x + y) if x else 0

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.state = state = self.state
        m.d.comb += [state.d.eq(Mux(state.q, ~self.y, self.x)), self.o.eq(state.q)]
        return m


class CorrelatedDivider(_Divider):
    """min(x / y, 1), by Chen and Hayes's CORDIV: `x` while `y` is 1, and else the last such bit.

    The inputs need an SCC of 1, and must be independent from step to step. Latency: 0.
    """

    correlation = 1

    def __init__(self, *, register: MakeRegister = StateRegister) -> None:
        self.last = register(1, 0)
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.last = last = self.last
        m.d.comb += [self.o.eq(self.x | ~self.y & last.q), last.d.eq(self.o)]
        return m


class CountingDivider(_Divider):
    """min(x / y, 1): `o` is 1 until it has met as many ones of `y` as `x` has had.

    `y` must be independent of `o`. A random stream is. So is a low-discrepancy stream whose own
    circuit steps only while `o` is 1, and then the count is out by about 1 / y. Latency: 1 clock.
    """

    latency = 1

    def __init__(
        self, *, unevenness: float = RANDOM_UNEVENNESS, register: MakeRegister = StateRegister
    ) -> None:
        states = 1 << ceil(4 * unevenness + 1).bit_length()
        self.unmet = SaturatingCounter(states=states, start=0, register=register)
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.unmet = unmet = self.unmet
        m.d.comb += [self.o.eq(unmet.state.any()), unmet.step.eq(self.x - (self.o & self.y))]
        return m
