"""Polynomials in Bernstein's form, as in the ReSC architecture of Qian et al. (2011)."""

from collections.abc import Sequence
from math import comb

from amaranth import Module
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.arithmetic import ParallelCounter
from bitneuron.hdl.block import Block
from bitneuron.hdl.sources import Sources
from bitneuron.hdl.table import look_up
from bitneuron.support.errors import ParameterError, require_range

MAX_DEGREE = 32


class Bernstein(Block):
    """The sum of `coefficients[k]` C(n, k) x^k (1 - x)^(n - k), unipolar.

    `i` is n independent streams of x. When k of them are 1, `o` is 1 with the chance
    `coefficients[k]`, rounded to `precision` bits. The default is Qian's example,
    1/4 + 9/8 x - 15/8 x^2 + 5/4 x^3. Latency: 0.
    """

    def __init__(
        self,
        coefficients: Sequence[float] = (2 / 8, 5 / 8, 3 / 8, 6 / 8),
        *,
        sources: Sources,
        precision: int = 8,
    ) -> None:
        require_range("the degree", len(coefficients) - 1, 1, MAX_DEGREE)
        require_range("precision", precision, 1, 24)
        if not all(0 <= coefficient <= 1 for coefficient in coefficients):
            raise ParameterError("each coefficient must be from 0 to 1")
        self.coefficients = tuple(coefficients)
        self.ones = ParallelCounter(inputs=len(coefficients) - 1)
        self._number = sources.number(precision)
        super().__init__({"i": In(self.ones.inputs), "o": Out(1)})

    def ideal(self, x: float) -> float:
        n = self.ones.inputs
        return sum(
            b * comb(n, k) * x**k * (1 - x) ** (n - k) for k, b in enumerate(self.coefficients)
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ones = ones = self.ones
        levels = [round(b * 2 ** len(self._number)) for b in self.coefficients]
        m.d.comb += [ones.i.eq(self.i), self.o.eq(self._number < look_up(levels, ones.count))]
        return m
