"""The feedback ReLU: the linear first stage that the 2021 paper asks for, as a sigma-delta loop."""

from math import isqrt

import numpy as np
from amaranth import Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out
from numpy.typing import ArrayLike

from bitneuron.hdl.block import Block
from bitneuron.hdl.fsm import ApcActivation, require_states
from bitneuron.hdl.saturating import MakeRegister, SaturatingCounter, StateRegister, at_least
from bitneuron.support.errors import require_choice, require_range

SUMS = ("mean", "clip")
MAX_CREDIT = 254
CREDIT = 2
"""The default `credit`: the largest whose counter fits two flip-flops."""


class FeedbackLoop(Block):
    """`o` = clip(mean of `net` / `gain`, 0, 1), bipolar, for signed `net` within +-`reach`.

    A saturating counter of `states` states adds `net` and takes off `gain` times the bipolar
    output. `o` is 1 when the counter and `net` together reach the middle. It is also 1 whenever
    the output's zeros have got ahead of its ones, which makes it alternate for a negative mean.
    Up to `credit` surplus ones are remembered, and paid back before it alternates. With a `credit`
    of None it never alternates, and so follows a negative mean down to -1.

    An output that should be all ones can never make up for a 0. So until the first 0 the threshold
    is lower by `lead`, which should be no more than `credit` * `gain`.

    With `offset`, the port carries the net input plus that much, which saves an adder where it
    comes from an unsigned count. Nothing need be independent. Latency: 0.
    """

    def __init__(
        self,
        *,
        reach: int,
        gain: int,
        states: int,
        credit: int | None = CREDIT,
        lead: int = 0,
        offset: int = 0,
        register: MakeRegister = StateRegister,
    ) -> None:
        require_range("gain", gain, 1, 1 << 20)
        require_range("offset", offset, 0, reach)
        require_range("credit", credit or 0, 0, MAX_CREDIT)
        require_states(states, 4 * gain)
        require_range("lead", lead, 0, states // 2 - 1)
        self.gain, self.states, self.credit, self.lead = gain, states, credit, lead
        self.threshold = states // 2 + offset
        self.counter = SaturatingCounter(
            states=states,
            reach=reach + offset,
            feedback=(gain - offset, -gain - offset),
            register=register,
        )
        self.balance = None
        if credit is not None:
            self.balance = SaturatingCounter(states=credit + 2, start=1, register=register)
        self.all_ones = register(1, 1) if lead else None
        super().__init__({"net": In(range(offset - reach, offset + reach + 1)), "o": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.counter = counter = self.counter
        total = counter.total
        high = at_least(total[:-1], self.threshold)
        if (all_ones := self.all_ones) is not None:
            m.submodules.all_ones = all_ones
            m.d.comb += all_ones.d.eq(all_ones.q & self.o)
            high |= all_ones.q & at_least(total[:-1], self.threshold - self.lead)
        output = high & ~total[-1]
        if (balance := self.balance) is not None:
            m.submodules.balance = balance
            m.d.comb += balance.step.eq(Mux(self.o, 1, -1))
            output |= balance.state == 0
        m.d.comb += [counter.step.eq(self.net), self.o.eq(output), counter.back.eq(self.o)]
        return m


class FeedbackRelu(ApcActivation):
    """A parallel counter and a `FeedbackLoop`: a ReLU of the bipolar streams `i`.

    `sum="mean"` gives max(x, 0) of their mean, and `"clip"` gives clip(their sum, 0, 1). The mean
    of an even number of inputs moves the counter only by even amounts, so there one state stands
    for two (`unit`). By default `states` grows with the inputs: for four, 16 and 64.

    Nothing need be independent, so it suits Sobol points. Set `even` for such low-discrepancy
    streams, and a clipped sum gets a `credit` and a `lead` of 2 for each input: each stays within
    about one bit of its mean, which is 2 in a bipolar sum. Noise hides that on random bits.
    Latency: 0.
    """

    takes_even = True

    def __init__(
        self,
        *,
        inputs: int = 4,
        sum: str = "mean",
        states: int | None = None,
        credit: int | None = None,
        lead: int | None = None,
        even: bool = False,
        approximate: bool = False,
        register: MakeRegister = StateRegister,
    ) -> None:
        super().__init__(inputs=inputs, approximate=approximate)
        require_choice("sum", sum, SUMS)
        self.unit = 2 if sum == "mean" and inputs % 2 == 0 else 1
        self.slope = 1 if sum == "mean" else inputs
        reach = inputs // self.unit
        gain = reach if sum == "mean" else 1
        if states is None:
            largest_steps = 8 if sum == "mean" else 16  # How many of them span the counter.
            states = largest_steps << (reach - 1).bit_length()
        discrepancy = 2 * inputs if even and sum == "clip" else 0
        if credit is None:
            credit = CREDIT if sum == "mean" else min(discrepancy, MAX_CREDIT)
        self.loop = FeedbackLoop(
            reach=reach,
            gain=gain,
            states=states,
            credit=credit,
            lead=min(discrepancy, credit, states // 2 - 1) if lead is None else lead,
            offset=reach,
            register=register,
        )

    def ideal(self, x: ArrayLike) -> ArrayLike:
        return np.clip(self.slope * np.asarray(x), 0, 1)

    def activation(self, m: Module, net: Signal) -> Value:
        m.submodules.loop = loop = self.loop
        m.d.comb += loop.net.eq(self.adder.count << 2 - self.unit)
        return loop.o


class FeedbackNeuron(ApcActivation):
    """The feedback ReLU with a gain to suit a layer: `o` = clip(x / (2 `gain`), 0, 1).

    x is the bipolar sum of the streams `i`, so `o` is full when `gain` more than half of them are
    1. `o` is bipolar. If it is `unipolar`, 0 is a stream of zeros and not an alternating one, so an
    idle neuron adds no noise to the next layer. The counter must hold the noise of a sum that is
    near 0, so by default `states` grows with the root of the inputs. Latency: 0.
    """

    takes_even = True

    def __init__(
        self,
        *,
        inputs: int = 4,
        gain: int = 1,
        unipolar: bool = False,
        states: int | None = None,
        approximate: bool = False,
        register: MakeRegister = StateRegister,
    ) -> None:
        super().__init__(inputs=inputs, approximate=approximate)
        if states is None:
            states = 1 << max(32 * isqrt(inputs) - 1, 8 * gain).bit_length()
        # The loop takes +-g a step off its input. A unipolar output is a bipolar one at half the
        # gain, of an input that is lower by that half.
        self.loop = FeedbackLoop(
            reach=inputs + gain,
            gain=gain if unipolar else 2 * gain,
            states=states,
            credit=None if unipolar else CREDIT,
            offset=inputs + gain * unipolar,
            register=register,
        )

    def activation(self, m: Module, net: Signal) -> Value:
        m.submodules.loop = loop = self.loop
        m.d.comb += loop.net.eq(self.adder.count << 1)
        return loop.o
