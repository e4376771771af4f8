"""Single gates that compute by correlation, after Alaghi and Hayes (2013). All are combinational.

With an SCC of 1, the ones of the smaller stream all fall on ones of the larger. With -1, the ones
of two streams meet as seldom as they can.
"""

from amaranth import Module, Value

from bitneuron.hdl.pair import PairBlock


class _Gate(PairBlock):
    correlation = 1

    def output(self) -> Value:
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.o.eq(self.output())
        return m


class AndMinimum(_Gate):
    """min(x, y), for an SCC of 1."""

    def ideal(self, x: float, y: float) -> float:
        return min(x, y)

    def output(self) -> Value:
        return self.x & self.y


class OrMaximum(_Gate):
    """max(x, y), for an SCC of 1."""

    def ideal(self, x: float, y: float) -> float:
        return max(x, y)

    def output(self) -> Value:
        return self.x | self.y


class XorDifference(_Gate):
    """|x - y|, for an SCC of 1."""

    def ideal(self, x: float, y: float) -> float:
        return abs(x - y)

    def output(self) -> Value:
        return self.x ^ self.y


class AndSubtractor(_Gate):
    """max(x - y, 0), for an SCC of 1."""

    def ideal(self, x: float, y: float) -> float:
        return max(x - y, 0)

    def output(self) -> Value:
        return self.x & ~self.y


class OrAdder(_Gate):
    """min(x + y, 1), for an SCC of -1."""

    correlation = -1

    def ideal(self, x: float, y: float) -> float:
        return min(x + y, 1)

    def output(self) -> Value:
        return self.x | self.y
