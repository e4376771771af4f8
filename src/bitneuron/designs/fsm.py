"""State machines as designs to sweep: what they all share, and tanh, exp and abs."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from bitneuron.designs.design import Quantity, default
from bitneuron.designs.library_block import LibraryBlock, WithParallelCounter
from bitneuron.designs.stream import Curve, Ideal, LawOf, Units
from bitneuron.hdl import fsm
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.rigs.streams import StreamRig
from bitneuron.hdl.sources import Sources, require_suitable
from bitneuron.sim.theory import fsm as theory
from bitneuron.sim.theory.chain import Chain, TooLarge


@dataclass(frozen=True, kw_only=True)
class ActivationDesign(LibraryBlock):
    """A block with memory, all of whose inputs are swept together. Its one curve is `output`."""

    units: ClassVar[Units] = "bipolar"
    upset_every: int | None = None

    @property
    @abstractmethod
    def meaning(self) -> str:
        """The formula of the block's `ideal`."""

    @property
    @abstractmethod
    def law(self) -> LawOf | None:
        """Its theory, or None if it has too many states."""

    def rig(self) -> StreamRig:
        require_suitable(self.source, self.make, self.title)
        sources = Sources(upset_every=self.upset_every)
        length_width = self.parameters.get("length_width", LENGTH_WIDTH)
        block = self.block(sources.register)
        return self._rig(block, block.o, sources=sources, length_width=length_width)

    def curves(self) -> list[Curve]:
        function, bipolar = self.block().ideal, self.units == "bipolar"
        shares = (lambda p: (function(2 * p - 1) + 1) / 2) if bipolar else function
        return [Curve("output", {}, self.law, Ideal(self.meaning, shares))]

    @property
    def caveat(self) -> str | None:
        if self.upset_every is not None:
            return "the theory is that of a block without upsets"
        too_large = "the block has too many states for its theory to be worked out"
        return super().caveat or (None if self.law else too_large)


class StateMachine(ActivationDesign):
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


@dataclass(frozen=True, kw_only=True)
class TanhDesign(StateMachine):
    """The tanh of Figure 1."""

    name = "tanh"
    make = fsm.Tanh
    states: int = default(make, "states")

    def chain(self) -> Chain:
        return theory.tanh(self.states)

    @property
    def meaning(self) -> str:
        return f"tanh({self.states / 2:g}x)"


@dataclass(frozen=True, kw_only=True)
class TanhApc(StateMachine, WithParallelCounter):
    """The tanh for APC input: the first stage of Figure 6."""

    name = "tanh-apc"
    make = fsm.ApcTanh
    states: int = default(make, "states")

    def chain(self) -> Chain:
        return theory.apc_tanh(self.states, self.ways)

    @property
    def meaning(self) -> str:
        return f"tanh({self.block().slope:g}x)"


@dataclass(frozen=True, kw_only=True)
class ExpDesign(StateMachine):
    """The exponential of Figure 2, from a bipolar x to a probability. `gain` is the paper's G."""

    name = "exp"
    units = "probability"
    make = fsm.Exp
    states: int = default(make, "states")
    gain: int = default(make, "gain")

    @property
    def takes(self) -> tuple[Quantity, ...]:
        return (replace(super().takes[0], low=-1.0),)

    def chain(self) -> Chain:
        return theory.exp(self.states, self.gain)

    @property
    def meaning(self) -> str:
        return f"min(exp(-{2 * self.gain}x), 1)"


@dataclass(frozen=True, kw_only=True)
class AbsDesign(StateMachine):
    """The absolute value of Figure 3."""

    name = "abs"
    meaning = "|x|"
    make = fsm.Abs
    states: int = default(make, "states")

    def chain(self) -> Chain:
        return theory.absolute(self.states)
