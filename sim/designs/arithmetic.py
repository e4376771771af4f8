"""The multipliers and adders, as designs to sweep."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bitneuron.hdl.arithmetic import AndMultiplier, MuxAdder, ParallelCounter, XnorMultiplier
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.arithmetic import OperandRig, ParallelCounterRig
from bitneuron.sim.designs.design import Curve, Design, Ideal
from bitneuron.sim.designs.neuron import SOBOL_CAVEAT, independent
from bitneuron.sim.theory.arithmetic import count_chances, counter_ways
from bitneuron.sim.theory.law import Floats
from bitneuron.support.errors import ParameterError, require_choice, require_range

MAX_INPUTS = 64


@dataclass(frozen=True, kw_only=True)
class WithCounter:
    """The parameters of a design that starts with a parallel counter."""

    inputs: int = 4
    counter: str = "exact"

    @property
    def adder(self) -> dict[str, Any]:
        """The keywords for a `ParallelCounter`, or for a block that holds one."""
        require_range("inputs", self.inputs, 1, MAX_INPUTS)
        require_choice("counter", self.counter, ("exact", "approximate"))
        if self.counter == "approximate" and self.inputs < 4:
            raise ParameterError(f"counter=approximate needs at least 4 inputs, not {self.inputs}")
        return {"inputs": self.inputs, "approximate": self.counter == "approximate"}

    @property
    def ways(self) -> Floats:
        """What theory says that the counter makes of its inputs."""
        return counter_ways(**self.adder)


@dataclass(frozen=True, kw_only=True)
class _Arithmetic(Design):
    width: int = WIDTH
    source: str = "lfsr"

    @property
    def caveat(self) -> str | None:
        return SOBOL_CAVEAT if self.source == "sobol" else None


@dataclass(frozen=True, kw_only=True)
class _TwoOperands(_Arithmetic):
    """Input 0 is swept, with the other inputs at about 1/8, 3/8, 5/8 and 7/8 in turn."""

    @abstractmethod
    def block(self) -> AndMultiplier | XnorMultiplier | MuxAdder:
        """The bare block."""

    @abstractmethod
    def _curve(self, q: float) -> tuple[Callable[[Floats], Floats], Ideal]:
        """The chance of a 1 with the other inputs at `q`, and what it is meant to be."""

    def rig(self) -> OperandRig:
        require_range("width", self.width, 3, 24)
        return OperandRig(self.block(), width=self.width, source=self.source)

    def curves(self) -> list[Curve]:
        levels, curves = 1 << self.width, []
        for eighths in (1, 3, 5, 7):
            other = eighths * levels // 8
            chance, ideal = self._curve(other / levels)
            curves.append(Curve(f"other={other}", {"other": other}, independent(chance), ideal))
        return curves


class And(_TwoOperands):
    """The unipolar multiplier."""

    name = "and"

    def block(self) -> AndMultiplier:
        return AndMultiplier()

    def _curve(self, q: float) -> tuple[Callable[[Floats], Floats], Ideal]:
        ideal = Ideal("the product", lambda p: p * q)
        return ideal.function, ideal


class Xnor(_TwoOperands):
    """The bipolar multiplier."""

    name = "xnor"
    units = "bipolar"

    def block(self) -> XnorMultiplier:
        return XnorMultiplier()

    def _curve(self, q: float) -> tuple[Callable[[Floats], Floats], Ideal]:
        ideal = Ideal("the product", lambda p: ((2 * p - 1) * (2 * q - 1) + 1) / 2)
        return lambda p: p * q + (1 - p) * (1 - q), ideal


@dataclass(frozen=True, kw_only=True)
class Mux(_TwoOperands):
    """The MUX adder. `weights` are whole numbers such as `"1,2,1"`, and set `inputs` if given."""

    name = "mux"
    inputs: int | None = None
    weights: str = ""

    @property
    def _weights(self) -> list[int]:
        if not self.weights:
            inputs = 2 if self.inputs is None else self.inputs
            require_range("inputs", inputs, 1, MAX_INPUTS)
            return [1] * inputs
        try:
            return [int(weight) for weight in str(self.weights).split(",")]
        except ValueError:
            raise ParameterError(
                f"weights must be whole numbers like 1,2,1, not {self.weights!r}"
            ) from None

    def block(self) -> MuxAdder:
        weights = self._weights
        require_range("the number of weights", len(weights), 1, MAX_INPUTS)
        return MuxAdder(
            inputs=len(weights) if self.inputs is None else self.inputs, weights=weights
        )

    def _curve(self, q: float) -> tuple[Callable[[Floats], Floats], Ideal]:
        def mean(weights: list[int]) -> Callable[[Floats], Floats]:
            return lambda p: q + (p - q) * (weights[0] / sum(weights))

        return mean(list(self.block().shares)), Ideal("the mean", mean(self._weights))


@dataclass(frozen=True, kw_only=True)
class Apc(_Arithmetic, WithCounter):
    """The parallel counter: how often it reads at least 1, 2, ... with all its inputs swept."""

    name = "apc"

    def block(self) -> ParallelCounter:
        """The bare block."""
        return ParallelCounter(**self.adder)

    def rig(self) -> ParallelCounterRig:
        return ParallelCounterRig(self.block(), width=self.width, source=self.source)

    def curves(self) -> list[Curve]:
        def at_least(p: Floats, *, level: int, ways: Floats) -> Floats:
            return np.sum(count_chances(p, ways)[:, level:], axis=1)

        ways, exact = self.ways, counter_ways(self.inputs)
        return [
            Curve(
                f"count>={level}",
                {"level": level},
                independent(partial(at_least, level=level, ways=ways)),
                Ideal("an exact count", partial(at_least, level=level, ways=exact)),
            )
            for level in range(1, self.inputs + 1)
        ]
