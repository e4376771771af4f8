"""The 1995 experiment."""

from dataclasses import dataclass
from functools import partial

from bitneuron.designs.design import default
from bitneuron.designs.stream import Curve, StreamDesign, independent
from bitneuron.hdl.lfsr import LEAP
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.neuron import preload_for
from bitneuron.hdl.rigs.neuron import NeuronRig
from bitneuron.sim.theory import neuron
from bitneuron.support.errors import ParameterError


@dataclass(frozen=True, kw_only=True)
class Neuron(StreamDesign):
    """A counter neuron: one sigmoid for each fixed threshold, and the line for a uniform one."""

    name = "neuron"
    whole = ("preload", "uniform")
    inputs: int = default(NeuronRig, "inputs")
    width: int = WIDTH
    source: str = "lfsr"
    leap: int = LEAP

    def rig(self) -> NeuronRig:
        if self.source != "lfsr" and self.leap != LEAP:
            raise ParameterError(f"leap is a parameter of source=lfsr, not of {self.source}")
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
        if self.leap < LEAP:
            return f"at leap={self.leap} the LFSR's bits are not independent, as the theory assumes"
        return super().caveat
