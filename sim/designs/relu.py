"""The four ReLUs, as designs to sweep."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from bitneuron.hdl.feedback import FeedbackRelu
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.relu import AccumulatorRelu, ApcRelu, MuxRelu
from bitneuron.hdl.rigs.activation import ActivationRig
from bitneuron.hdl.saturating import Register, StateRegister
from bitneuron.sim.designs.arithmetic import WithCounter
from bitneuron.sim.designs.design import Ideal
from bitneuron.sim.designs.fsm import Activation, LawOf, StateMachine
from bitneuron.sim.theory import fsm as theory
from bitneuron.sim.theory.accumulator import MAX_SIZE, AccumulatorLaw
from bitneuron.sim.theory.chain import Chain
from bitneuron.support.errors import require_range

RELU = Ideal("max(x, 0)", theory.relu)


def clipped_sum(inputs: int) -> Ideal:
    """The ReLU of the sum of `inputs` equal inputs, as far as a stream can show it."""
    return Ideal(f"clip({inputs}x, 0, 1)", partial(theory.relu, slope=inputs))


@dataclass(frozen=True, kw_only=True)
class ReluMux(StateMachine):
    """The paper's ReLU for MUX, fed one stream directly as in its Figure 7."""

    name = "relu-mux"
    states: int = 16

    def block(self, register: Register = StateRegister) -> MuxRelu:
        return MuxRelu(states=self.states, register=register)

    def chain(self) -> Chain:
        return theory.mux_relu(self.states)

    def ideal(self) -> Ideal:
        return RELU


@dataclass(frozen=True, kw_only=True)
class ReluApc(StateMachine, WithCounter):
    """The paper's two-stage ReLU for APC."""

    name = "relu-apc"
    states: int = 16
    tanh_states: int = 4

    def block(self, register: Register = StateRegister) -> ApcRelu:
        return ApcRelu(
            **self.adder, states=self.states, tanh_states=self.tanh_states, register=register
        )

    def chain(self) -> Chain:
        return theory.apc_relu(self.states, self.tanh_states, self.ways)

    def ideal(self) -> Ideal:
        return RELU


@dataclass(frozen=True, kw_only=True)
class ReluAccumulator(Activation, WithCounter):
    """The conventional ReLU. Its accumulator and its rig take up to 2^`length_width` - 1 bits."""

    name = "relu-accumulator"
    states: int = 4
    length_width: int = LENGTH_WIDTH

    def block(self, register: Register = StateRegister) -> AccumulatorRelu:
        require_range("length_width", self.length_width, 1, 32)
        return AccumulatorRelu(
            **self.adder, states=self.states, max_bits=2**self.length_width - 1, register=register
        )

    def rig(self) -> ActivationRig:
        return self._rig(self.length_width)

    @property
    def law(self) -> LawOf | None:
        if self.states * self.inputs > MAX_SIZE:
            return None
        return partial(AccumulatorLaw, self.states, self.ways)

    def ideal(self) -> Ideal:
        return RELU


@dataclass(frozen=True, kw_only=True)
class ReluFeedback(StateMachine, WithCounter):
    """The feedback ReLU. `states`, `credit` and `lead` are chosen to suit the rest, unless given.

    A clipped sum has a large credit and a lead only with Sobol points: the few counts that they
    save are lost in the noise of random bits.
    """

    name = "relu-feedback"
    takes_sobol = True
    sum: str = "mean"
    states: int | None = None
    credit: int | None = None
    lead: int | None = None

    def block(self, register: Register = StateRegister) -> FeedbackRelu:
        credit = 2 if self.sum == "mean" else 6 if self.source == "sobol" else 0
        credit = credit if self.credit is None else self.credit
        lead = credit if self.sum == "clip" and self.source == "sobol" else 0
        if self.states is not None:
            lead = min(lead, self.states // 2 - 1)
        return FeedbackRelu(
            **self.adder,
            sum=self.sum,
            states=self.states,
            credit=credit,
            lead=lead if self.lead is None else self.lead,
            register=register,
        )

    @property
    def parameters(self) -> dict[str, Any]:
        loop = self.block().loop
        chosen = {"states": loop.states, "credit": loop.credit, "lead": loop.lead}
        return super().parameters | chosen

    def chain(self) -> Chain:
        chosen = {name: self.parameters[name] for name in ("states", "credit", "lead")}
        return theory.feedback_relu(self.ways, mean=self.sum == "mean", **chosen)

    def ideal(self) -> Ideal:
        return RELU if self.sum == "mean" else clipped_sum(self.inputs)
