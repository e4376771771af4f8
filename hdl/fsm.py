"""The classic state machines of stochastic computing, as in Yoshioka et al. (2021).

Each starts in its middle state, and needs input bits that are independent from step to step.
`register` makes the state register, so that a rig can supply one that is upset.
"""

import numpy as np
from amaranth import Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out
from numpy.typing import ArrayLike

from bitneuron.hdl.arithmetic import ParallelCounter
from bitneuron.hdl.block import Block
from bitneuron.hdl.saturating import MakeRegister, SaturatingCounter, StateRegister, at_least
from bitneuron.support.errors import ParameterError, require_range

MAX_FSM_STATES = 1 << 16


def require_states(states: int, least: int, name: str = "states") -> None:
    """Refuse a number of states that has no two equal halves of at least `least` / 2."""
    require_range(name, states, least, MAX_FSM_STATES)
    if states % 2:
        raise ParameterError(f"{name} must be even, not {states}")


class LinearFsm(Block):
    """A row of `states` states: a 1 on `i` moves up and a 0 down. Subclasses say what `o` is."""

    latency = 1
    units = "bipolar"

    def __init__(self, *, states: int, least: int, register: MakeRegister) -> None:
        require_states(states, least)
        self.states = states
        self.counter = SaturatingCounter(states=states, register=register)
        super().__init__({"i": In(1), "o": Out(1)})

    def up(self, state: Value) -> Value:
        """Whether the next move is upwards."""
        return self.i

    def output(self, state: Value) -> Value:
        """The output bit."""
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.counter = counter = self.counter
        m.d.comb += [
            counter.step.eq(Mux(self.up(counter.state), 1, -1)),
            self.o.eq(self.output(counter.state)),
        ]
        return m


class Tanh(LinearFsm):
    """About tanh(N x / 2), bipolar, for N `states`: the 2021 paper's Figure 1.

    `o` is 1 in the upper half of the states. Latency: 1 clock.
    """

    def __init__(self, *, states: int = 8, register: MakeRegister = StateRegister) -> None:
        super().__init__(states=states, least=2, register=register)

    def ideal(self, x: ArrayLike) -> ArrayLike:
        return np.tanh(self.states / 2 * np.asarray(x))

    def output(self, state: Value) -> Value:
        return at_least(state, self.states // 2)


class Exp(LinearFsm):
    """About min(exp(-2 G x), 1), from bipolar to unipolar, where G is `gain`: Figure 2.

    `o` is 1 below state N - G. Its `ideal` is in probabilities. Latency: 1 clock.
    """

    units = "probability"

    def __init__(
        self, *, states: int = 16, gain: int = 2, register: MakeRegister = StateRegister
    ) -> None:
        super().__init__(states=states, least=2, register=register)
        require_range(f"gain (G, with {states} states)", gain, 1, states - 1)
        self.gain = gain
        self.tolerance = (gain + 1) / states  # At the corner, x = 0, it is G / N short.

    def ideal(self, p: ArrayLike) -> ArrayLike:
        return np.exp(-2 * self.gain * np.maximum(2 * np.asarray(p) - 1, 0))

    def output(self, state: Value) -> Value:
        return ~at_least(state, self.states - self.gain)


class Abs(LinearFsm):
    """About |x|, bipolar: the 2021 paper's Figure 3.

    `o` is 1 in the even states of the lower half and the odd ones of the upper. Latency: 1 clock.
    """

    def __init__(self, *, states: int = 16, register: MakeRegister = StateRegister) -> None:
        super().__init__(states=states, least=4, register=register)

    def ideal(self, x: ArrayLike) -> ArrayLike:
        return np.abs(np.asarray(x))

    def output(self, state: Value) -> Value:
        return state[0] == at_least(state, self.states // 2)


class ApcActivation(Block):
    """The base of activations that add the `inputs` streams `i` with a parallel counter."""

    units = "bipolar"

    def __init__(self, *, inputs: int, approximate: bool) -> None:
        self.inputs = inputs
        self.adder = ParallelCounter(inputs=inputs, approximate=approximate)
        super().__init__({"i": In(inputs), "o": Out(1)})

    def activation(self, m: Module, net: Signal) -> Value:
        """Add the logic that turns the bipolar sum 2 count - n into the output bit."""
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.adder = adder = self.adder
        net = Signal(range(-self.inputs, self.inputs + 1))
        m.d.comb += [adder.i.eq(self.i), net.eq((adder.count << 1) - self.inputs)]
        m.d.comb += self.o.eq(self.activation(m, net))
        return m


class ApcTanh(ApcActivation):
    """The tanh for APC input: S <- S + 2 count - n, saturating, and `o` is 1 in the upper half.

    A sigmoid of the inputs' bipolar sum, steeper with more `states`. Latency: 1 clock.
    """

    latency = 1

    def __init__(
        self,
        *,
        inputs: int = 4,
        states: int = 4,
        approximate: bool = False,
        register: MakeRegister = StateRegister,
    ) -> None:
        super().__init__(inputs=inputs, approximate=approximate)
        require_states(states, 2)
        self.counter = SaturatingCounter(states=states, reach=inputs, register=register)
        # A random walk whose moves have the spread s acts as if each end were 0.583 s further
        # away (D. Siegmund, Sequential Analysis, 1985). Here s is the root of the inputs.
        self.slope = round((states - 1) / 2 + 0.583 * inputs**0.5, 1)

    def ideal(self, x: ArrayLike) -> ArrayLike:
        return np.tanh(np.multiply(self.slope, x))

    def activation(self, m: Module, net: Signal) -> Value:
        m.submodules.counter = counter = self.counter
        m.d.comb += counter.step.eq(net)
        return at_least(counter.state, counter.states // 2)
