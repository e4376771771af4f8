"""Any function of one stream, as a sum of clipped ramps."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from amaranth import Cat, EnableInserter, Module, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.even import RANDOM_UNEVENNESS
from bitneuron.hdl.saturating import MakeRegister, StateRegister
from bitneuron.hdl.weighted_sum import PRECISION, WeightedSum
from bitneuron.support.errors import ParameterError


class PiecewiseLinear(Block):
    """P(`o`) is the line through the points (`knots[k]`, `values[k]`), at P(`i`).

    Each piece has a ramp: a stream that is all zeros while P(`i`) is below the piece, and all ones
    while it is above. Their sum, weighted by each piece's rise, is the output. Only the ramp that
    P(`i`) lies on carries any error, so a steep piece does no harm elsewhere. The input's bits
    need not be independent. Latency: 1 clock more than the sum's.
    """

    takes_even = True

    def __init__(
        self,
        knots: Sequence[float] = (0, 0.25, 1),
        values: Sequence[float] = (0, 0.5, 1),
        *,
        precision: int = PRECISION,
        unevenness: float = RANDOM_UNEVENNESS,
        register: MakeRegister = StateRegister,
    ) -> None:
        if len(knots) != len(values) or len(knots) < 2 or min(np.diff(knots)) <= 0:
            raise ParameterError("there must be two or more rising knots, and a value for each")
        self.knots, self.values = tuple(knots), tuple(values)
        self.ramps = [
            WeightedSum(
                [1 / (right - left)],
                bias=-left / (right - left),
                precision=precision,
                unevenness=unevenness,
                register=register,
            )
            for left, right in pairwise(knots)
        ]
        rises = np.diff(values)
        discrepancy = float(np.max(np.abs(rises) / np.diff(knots))) * unevenness + 1
        self.sum = WeightedSum(
            rises.tolist(),
            bias=values[0],
            precision=precision,
            unevenness=discrepancy,
            register=register,
        )
        self.latency, self.unevenness = 1 + self.sum.latency, self.sum.unevenness
        super().__init__({"i": In(1), "o": Out(1)})

    def ideal(self, p: float) -> float:
        return float(np.clip(np.interp(p, self.knots, self.values), 0, 1))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for k, ramp in enumerate(self.ramps):
            m.submodules[f"ramp{k}"] = ramp
            m.d.comb += ramp.i[0].eq(self.i)
        begun = Signal()
        m.submodules.sum = EnableInserter(begun)(self.sum)
        m.d.sync += begun.eq(1)
        m.d.comb += [Cat(self.sum.i).eq(Cat(ramp.o for ramp in self.ramps)), self.o.eq(self.sum.o)]
        return m
