"""The 1995 experiment."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bitneuron.hdl.lfsr import LEAP
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.neuron import preload_for
from bitneuron.hdl.rigs.neuron import NeuronRig
from bitneuron.sim.designs.design import Curve, Design
from bitneuron.sim.theory import neuron
from bitneuron.sim.theory.law import Binomial, Floats, Law
from bitneuron.support.errors import ParameterError

SOBOL_CAVEAT = "Sobol points are more even than the independent bits that the theory assumes"


def independent(function: Callable[[Floats], Floats]) -> Callable[[Floats, int], Law]:
    """The law of a block without memory, whose output is 1 with the chance `function(p)`."""
    return lambda p, bits: Binomial(function(p), bits)


@dataclass(frozen=True, kw_only=True)
class Neuron(Design):
    """A counter neuron: one sigmoid for each fixed threshold, and the line for a uniform one."""

    name = "neuron"
    inputs: int = 5
    width: int = WIDTH
    source: str = "lfsr"
    leap: int = LEAP

    def rig(self) -> NeuronRig:
        if self.source == "sobol" and self.leap != LEAP:
            raise ParameterError("leap is a parameter of the LFSR, not of source=sobol")
        return NeuronRig(**self.parameters)

    def curves(self) -> list[Curve]:
        sigmoids = [
            Curve(
                f"t={t}",
                {"preload": preload_for(t, inputs=self.inputs), "uniform": 0},
                independent(partial(neuron.sigmoid, threshold=t, inputs=self.inputs)),
            )
            for t in range(1, self.inputs + 1)
        ]
        line = Curve("linear", {"preload": 0, "uniform": 1}, independent(neuron.linear))
        return [*sigmoids, line]

    @property
    def caveat(self) -> str | None:
        if self.source == "sobol":
            return SOBOL_CAVEAT
        if self.leap < LEAP:
            return f"at leap={self.leap} the LFSR's bits are not independent, as the theory assumes"
        return None
