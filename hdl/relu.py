"""The ReLUs of Yoshioka, Kawashima and Tamukoh (2021), and the one that they compare with."""

import numpy as np
from amaranth import Module, Mux, Signal, Value
from numpy.typing import ArrayLike

from bitneuron.hdl.fsm import ApcTanh, LinearFsm, require_states
from bitneuron.hdl.saturating import MakeRegister, StateRegister, at_least
from bitneuron.support.errors import require_range


class _Relu:
    def ideal(self, x: ArrayLike) -> ArrayLike:
        return np.maximum(x, 0)


class MuxRelu(_Relu, LinearFsm):
    """The ReLU for MUX (Figure 5): about max(x, 0), bipolar.

    Up to state N/2 + 1, `o` is the state's parity, which alternates because either input leads
    from state 0 to 1. Above that, `o` is `i`. Input bits must be independent from step to step.
    Latency: 0.
    """

    latency = 0

    def __init__(self, *, states: int = 16, register: MakeRegister = StateRegister) -> None:
        super().__init__(states=states, least=6, register=register)

    def up(self, state: Value) -> Value:
        return self.i | (state == 0)

    def output(self, state: Value) -> Value:
        return Mux(at_least(state, self.states // 2 + 2), self.i, state[0])


class ApcRelu(_Relu, ApcTanh):
    """The ReLU for APC (Figure 6): an `ApcTanh` of `tanh_states`, then a `MuxRelu` of `states`.

    It is meant to give max(x, 0) of the inputs' bipolar mean x, and gives the positive half of a
    sigmoid. Input bits must be independent of each other and from step to step. Latency: 1 clock.
    """

    def __init__(
        self,
        *,
        inputs: int = 4,
        states: int = 16,
        tanh_states: int = 4,
        approximate: bool = False,
        register: MakeRegister = StateRegister,
    ) -> None:
        require_states(tanh_states, 2, "tanh_states")
        super().__init__(
            inputs=inputs, states=tanh_states, approximate=approximate, register=register
        )
        self.relu = MuxRelu(states=states, register=register)

    def activation(self, m: Module, net: Signal) -> Value:
        m.submodules.relu = relu = self.relu
        m.d.comb += relu.i.eq(super().activation(m, net))
        return relu.o


class AccumulatorRelu(_Relu, ApcTanh):
    """The conventional ReLU (Figure 4): an `ApcTanh`, and an accumulator that decides the sign.

    The accumulator adds up 2 count - n. While its total is at least 0, `o` is the tanh's output;
    otherwise `o` alternates. It has room for `max_bits` steps after reset, and wraps after that.
    Input bits must be independent of each other and from step to step. Latency: 1 clock.
    """

    def __init__(
        self,
        *,
        inputs: int = 4,
        states: int = 4,
        max_bits: int = 1024,
        approximate: bool = False,
        register: MakeRegister = StateRegister,
    ) -> None:
        super().__init__(inputs=inputs, states=states, approximate=approximate, register=register)
        require_range("max_bits", max_bits, 1, 1 << 32)
        # With an even number of inputs the total is always even, so its lowest bit is left out.
        self.dropped = 1 - inputs % 2
        self.accumulator = register((inputs * max_bits >> self.dropped).bit_length() + 1, 0)
        self.phase = register(1, 0)

    def activation(self, m: Module, net: Signal) -> Value:
        m.submodules.accumulator = total = self.accumulator
        m.submodules.phase = phase = self.phase
        m.d.comb += [total.d.eq(total.q + (net >> self.dropped)), phase.d.eq(~phase.q)]
        return Mux(total.q[-1], phase.q, super().activation(m, net))
