"""Square roots of a unipolar stream."""

from math import sqrt

from amaranth import Module
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.adaptive import AdaptiveElement
from bitneuron.hdl.block import Block
from bitneuron.hdl.even import RANDOM_UNEVENNESS
from bitneuron.hdl.piecewise import PiecewiseLinear
from bitneuron.hdl.saturating import MakeRegister, StateRegister
from bitneuron.hdl.sources import Sources
from bitneuron.support.errors import require_range


class GainesSquareRoot(Block):
    """sqrt(x), by Gaines's loop: a counter of `precision` bits holds the root.

    It counts up for `i`, and down for the AND of two independent streams of its own value. It
    starts at a half, and takes about 2^`precision` / sqrt(4 x) steps to settle. Latency: 1 clock.
    """

    latency = 1

    def __init__(self, *, sources: Sources, precision: int = 5) -> None:
        self.estimate = AdaptiveElement(sources=sources, precision=precision, outputs=2)
        super().__init__({"i": In(1), "o": Out(1)})

    def ideal(self, x: float) -> float:
        return sqrt(x)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.estimate = estimate = self.estimate
        m.d.comb += [
            self.o.eq(estimate.o[0]),
            estimate.up.eq(self.i),
            estimate.down.eq(estimate.o.all()),
        ]
        return m


class SquareRoot(PiecewiseLinear):
    """sqrt(x), by counting: straight between 1, 1/2, 1/4 and so on for `octaves`, and 0.

    The input's bits need not be independent. Latency: that of `PiecewiseLinear`.
    """

    def __init__(
        self,
        *,
        octaves: int = 7,
        unevenness: int = RANDOM_UNEVENNESS,
        register: MakeRegister = StateRegister,
    ) -> None:
        require_range("octaves", octaves, 1, 16)
        knots = [0, *(2.0**k for k in range(-octaves, 1))]
        super().__init__(knots, list(map(sqrt, knots)), unevenness=unevenness, register=register)

    def ideal(self, p: float) -> float:
        return sqrt(p)
