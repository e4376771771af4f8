"""State machines as designs to sweep: what they all share, and tanh, exp and abs."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from bitneuron.hdl import fsm
from bitneuron.hdl.block import Block
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.activation import ActivationRig
from bitneuron.hdl.saturating import Register, StateRegister
from bitneuron.hdl.upsets import Upsets
from bitneuron.sim.designs.arithmetic import WithCounter
from bitneuron.sim.designs.design import Curve, Design, Ideal, Units
from bitneuron.sim.designs.neuron import SOBOL_CAVEAT
from bitneuron.sim.theory import fsm as theory
from bitneuron.sim.theory.chain import Chain, TooLarge
from bitneuron.sim.theory.law import Floats, Law
from bitneuron.support.errors import ParameterError

LawOf = Callable[[Floats, int], Law]


@dataclass(frozen=True, kw_only=True)
class Activation(Design):
    """A block with memory, all of whose inputs are swept together. Its one curve is `output`."""

    units: ClassVar[Units] = "bipolar"
    takes_sobol = False
    width: int = WIDTH
    source: str = "lfsr"
    upset_every: int | None = None

    @abstractmethod
    def block(self, register: Register = StateRegister) -> Block:
        """The bare block, with the ports `i` and `o`."""

    @abstractmethod
    def ideal(self) -> Ideal:
        """The function that it is meant to compute."""

    @property
    @abstractmethod
    def law(self) -> LawOf | None:
        """Its theory, or None if it has too many states."""

    def rig(self) -> ActivationRig:
        return self._rig(LENGTH_WIDTH)

    def _rig(self, length_width: int) -> ActivationRig:
        if self.source == "sobol" and not self.takes_sobol:
            raise ParameterError(
                f"{self.title} cannot use source=sobol: its state machine needs bits that are "
                "independent from step to step, and Sobol points are not"
            )
        upsets = None if self.upset_every is None else Upsets(every=self.upset_every)
        return ActivationRig(
            self.block(StateRegister if upsets is None else upsets.register),
            width=self.width,
            source=self.source,
            upsets=upsets,
            length_width=length_width,
        )

    def curves(self) -> list[Curve]:
        return [Curve("output", {}, self.law, self.ideal())]

    @property
    def caveat(self) -> str | None:
        if self.upset_every is not None:
            return "the theory is that of a block without upsets"
        if self.source == "sobol":
            return SOBOL_CAVEAT
        return None if self.law else "the block has too many states for its theory to be worked out"


class StateMachine(Activation):
    """An activation with a bounded state, whose theory is a Markov chain."""

    @abstractmethod
    def chain(self) -> Chain:
        """The machine as its description gives it, without reference to the gateware."""

    @cached_property
    def law(self) -> LawOf | None:
        try:
            return self.chain().tractable().law
        except TooLarge:
            return None


def _tanh(slope: float) -> Ideal:
    return Ideal(f"tanh({slope:g}x)", lambda p: (np.tanh(slope * (2 * p - 1)) + 1) / 2)


@dataclass(frozen=True, kw_only=True)
class Tanh(StateMachine):
    """The tanh of Figure 1."""

    name = "tanh"
    states: int = 8

    def block(self, register: Register = StateRegister) -> fsm.Tanh:
        return fsm.Tanh(states=self.states, register=register)

    def chain(self) -> Chain:
        return theory.tanh(self.states)

    def ideal(self) -> Ideal:
        return _tanh(self.states / 2)


@dataclass(frozen=True, kw_only=True)
class TanhApc(StateMachine, WithCounter):
    """The tanh for APC input: the first stage of Figure 6."""

    name = "tanh-apc"
    states: int = 4

    def block(self, register: Register = StateRegister) -> fsm.ApcTanh:
        return fsm.ApcTanh(**self.adder, states=self.states, register=register)

    def chain(self) -> Chain:
        return theory.apc_tanh(self.states, self.ways)

    def ideal(self) -> Ideal:
        # Siegmund's correction: a walk whose steps have the spread s overshoots each end by 0.58 s.
        return _tanh(round((self.states - 1) / 2 + 0.583 * self.inputs**0.5, 1))


@dataclass(frozen=True, kw_only=True)
class Exp(StateMachine):
    """The exponential of Figure 2, from a bipolar x to a probability. `gain` is the paper's G."""

    name = "exp"
    units = "probability"
    states: int = 16
    gain: int = 2

    def block(self, register: Register = StateRegister) -> fsm.Exp:
        return fsm.Exp(states=self.states, gain=self.gain, register=register)

    def chain(self) -> Chain:
        return theory.exp(self.states, self.gain)

    def ideal(self) -> Ideal:
        rate = 2 * self.gain
        return Ideal(f"min(exp(-{rate}x), 1)", lambda p: np.exp(-rate * np.maximum(2 * p - 1, 0)))


@dataclass(frozen=True, kw_only=True)
class Abs(StateMachine):
    """The absolute value of Figure 3."""

    name = "abs"
    states: int = 16

    def block(self, register: Register = StateRegister) -> fsm.Abs:
        return fsm.Abs(states=self.states, register=register)

    def chain(self) -> Chain:
        return theory.absolute(self.states)

    def ideal(self) -> Ideal:
        return Ideal("|x|", lambda p: np.maximum(p, 1 - p))
