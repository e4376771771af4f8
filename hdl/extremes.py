"""The larger and the smaller of two streams, and their distance, for any correlation."""

from math import ceil

from amaranth import Module, Signal, Value

from bitneuron.hdl.even import RANDOM_UNEVENNESS
from bitneuron.hdl.pair import PairBlock
from bitneuron.hdl.saturating import MakeRegister, SaturatingCounter, StateRegister


class _Comparing(PairBlock):
    """Compares two streams with an up/down counter: the ones of `x` less those of `y`.

    The counter is sized for streams whose discrepancy is `unevenness`.
    """

    correlation = None
    takes_even = True

    def __init__(
        self, *, unevenness: float = RANDOM_UNEVENNESS, register: MakeRegister = StateRegister
    ) -> None:
        self.unevenness = unevenness
        self.difference = SaturatingCounter(
            states=2 << ceil(4 * unevenness).bit_length(), register=register
        )
        super().__init__()

    def output(self, m: Module, x_leads: Value, y_leads: Value) -> Value:
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.difference = difference = self.difference
        # The counter starts at its middle, where only its top bit is set. That is a tie.
        upper = difference.state[-1]
        m.d.comb += [
            difference.step.eq(self.x - self.y),
            self.o.eq(self.output(m, upper & difference.state[:-1].any(), ~upper)),
        ]
        return m


class Maximum(_Comparing):
    """max(x, y): `o` has had as many ones as whichever input has had more. Latency: 0."""

    def ideal(self, x: float, y: float) -> float:
        return max(x, y)

    def output(self, m: Module, x_leads: Value, y_leads: Value) -> Value:
        return self.x & ~y_leads | self.y & ~x_leads


class Minimum(_Comparing):
    """min(x, y): `o` has had as many ones as whichever input has had fewer. Latency: 0."""

    def ideal(self, x: float, y: float) -> float:
        return min(x, y)

    def output(self, m: Module, x_leads: Value, y_leads: Value) -> Value:
        return self.x & (self.y | y_leads) | self.y & x_leads


class AbsoluteDifference(_Comparing):
    """|x - y|: a 1 whenever the counts of ones move apart.

    When they move together again, a 1 that was sent cannot be taken back, so a later 1 is left out
    instead. Latency: 0.
    """

    def __init__(
        self, *, unevenness: float = RANDOM_UNEVENNESS, register: MakeRegister = StateRegister
    ) -> None:
        super().__init__(unevenness=unevenness, register=register)
        self.owed = SaturatingCounter(
            states=self.difference.states // 2 + 1, start=0, register=register
        )

    def ideal(self, x: float, y: float) -> float:
        return abs(x - y)

    def output(self, m: Module, x_leads: Value, y_leads: Value) -> Value:
        m.submodules.owed = owed = self.owed
        apart = Signal()
        together = Signal()
        m.d.comb += [
            together.eq(self.x & ~self.y & y_leads | self.y & ~self.x & x_leads),
            apart.eq((self.x ^ self.y) & ~together),
            owed.step.eq(together - apart),
        ]
        return apart & (owed.state == 0)
