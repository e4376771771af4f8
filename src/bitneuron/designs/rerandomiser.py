"""A linear neuron that re-randomises a correlated stream."""

from dataclasses import dataclass

from bitneuron.designs.design import default
from bitneuron.designs.stream import Curve, Ideal, StreamDesign
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.rerandomiser import RerandomiserRig
from bitneuron.sim.theory import neuron
from bitneuron.support.errors import require_range


@dataclass(frozen=True, kw_only=True)
class Rerandomiser(StreamDesign):
    """Its input repeats its last bit with the chance `hold` / 128. See `RerandomiserRig`."""

    name = "rerandomiser"
    inputs: int = default(RerandomiserRig, "inputs")
    spacing: int = default(RerandomiserRig, "spacing")
    hold: int = 96

    def rig(self) -> RerandomiserRig:
        require_range("hold", self.hold, 0, 2**WIDTH - 1)
        return RerandomiserRig(inputs=self.inputs, spacing=self.spacing)

    def curves(self) -> list[Curve]:
        return [Curve("linear", {"hold": self.hold}, ideal=Ideal("p", neuron.linear))]

    @property
    def caveat(self) -> str:
        return "its input is correlated on purpose, so the count is not binomial"
