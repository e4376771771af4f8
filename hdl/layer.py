"""A fully connected layer over unipolar streams."""

from collections.abc import Sequence
from functools import cache

from amaranth import Module, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.rate import RateMultipliers, joined
from bitneuron.hdl.weighted_counter import WeightedCounter, stages_for
from bitneuron.support.errors import ParameterError


def split(weight: int, precision: int) -> tuple[int, int]:
    """The column and the mantissa, of at most 2^`precision`, with |`weight`| = m 2^column."""
    column = max((abs(weight) - 1).bit_length() - precision, 0)
    if weight % (1 << column):
        raise ParameterError(f"the weight {weight} has more than {precision} significant bits")
    return column, abs(weight) >> column


class Synapses(Block):
    """Weighted sums: the mean of `sums[j]` is (`weights[j]` . P(`i`) + `biases[j]`) / 2^p.

    A weight is a whole number with p = `precision` significant bits. Its mantissa picks a product
    from the input's rate multiplier, and its exponent the column in which neuron j counts that
    one wire. A negative weight's wire is inverted, and a constant makes up for it.

    A matrix `coarse` of the same kind adds to `weights`, on second wires. A power of two needs no
    rounding, so a large weight errs far less as such a wire and a small remainder.

    Raise `clear` on the step before the first input bits, which may be the last step of an earlier
    stream. The inputs need not be independent. Latency: `latency_for(inputs)` clocks.
    """

    def __init__(
        self,
        *,
        weights: Sequence[Sequence[int]],
        biases: Sequence[int],
        precision: int,
        coarse: Sequence[Sequence[int]] = (),
    ) -> None:
        inputs = len(weights[0])
        self.latency = self.latency_for(inputs)
        # A bias's fraction is the weight of one more input, which is always 1.
        self.multipliers = RateMultipliers(count=inputs + 1, width=precision)
        self._wires, self.counters = [], []
        for row, bias, seconds in zip(weights, biases, coarse or [()] * len(weights), strict=True):
            whole, fraction = divmod(bias, 1 << precision)
            wires = sorted(
                (*split(weight, precision), k, weight < 0)
                for k, weight in (*enumerate([*row, fraction]), *enumerate(seconds))
                if weight
            )
            heights = [0] * (wires[-1][0] + 1 if wires else 0)
            for column, _, _, negative in wires:
                heights[column] += 1
                whole -= negative << column
            self._wires.append(wires)
            self.counters.append(
                WeightedCounter(heights=heights, offset=whole, stages=stages_for(inputs + 1))
            )
        sums = {f"sum{j}": Out(counter.total.shape()) for j, counter in enumerate(self.counters)}
        super().__init__({"i": In(inputs), "clear": In(1), **sums})
        self.sums: list[Signal] = [getattr(self, name) for name in sums]

    @property
    def lift(self) -> int:
        """What must be added to the sums for the lowest that any can take to be 0."""
        return -min(counter.offset for counter in self.counters)

    @property
    def products(self) -> set[tuple[int, int]]:
        """Each input and mantissa whose product some neuron counts."""
        return {(k, mantissa) for wires in self._wires for _, mantissa, k, _ in wires}

    @staticmethod
    def latency_for(inputs: int) -> int:
        """The latency of a layer with `inputs` inputs, whatever its weights."""
        return RateMultipliers.latency + stages_for(inputs + 1) + 1

    def elaborate(self, platform: object) -> Module:
        m = Module()
        multipliers = self.multipliers
        m.submodules.multipliers = multipliers
        m.d.comb += [multipliers.i.eq(self.i | 1 << len(self.i)), multipliers.clear.eq(self.clear)]

        @cache
        def products(mantissa: int) -> Value:
            lowest = mantissa & -mantissa
            pulses = multipliers.pulses[lowest.bit_length() - 1]
            if mantissa == lowest:
                return pulses
            signal = Signal.like(pulses, name=f"times{mantissa}")
            m.d.comb += signal.eq(products(mantissa - lowest) | pulses)
            return signal

        @cache
        def product(mantissa: int, k: int) -> Value:
            return products(mantissa)[k]

        for j, (counter, wires) in enumerate(zip(self.counters, self._wires, strict=True)):
            m.submodules[f"counter{j}"] = counter
            signs = sum(negative << place for place, (*_, negative) in enumerate(wires))
            chosen = joined([product(mantissa, k) for _, mantissa, k, _ in wires])
            m.d.comb += [counter.i.eq(chosen ^ signs), self.sums[j].eq(counter.total)]
        return m
