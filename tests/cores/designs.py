"""Small designs with each kind of port that a core must carry."""

from dataclasses import dataclass

from amaranth import Signal, signed
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.designs.design import Design, Quantity


class OffsetRig(Rig):
    """Each result is a loaded word less a held one, in turn. There are too many for one beat."""

    def __init__(self, results):
        ports = {"held": In(9).array(2), "differences": Out(signed(17)).array(results)}
        super().__init__(ports, loaded={"words": ArrayLayout(9, 5)})

    def datapath(self, m):
        words = Signal(ArrayLayout(9, 5))
        with m.If(self.words_valid):
            m.d.sync += [words[4].eq(self.words), *(words[k].eq(words[k + 1]) for k in range(4))]
        with m.If(self.sequencer.sample):
            m.d.sync += [
                d.eq(words[k % 5] - self.held[k % 2]) for k, d in enumerate(self.differences)
            ]


@dataclass(frozen=True, kw_only=True)
class Offsets(Design):
    name = "offsets"
    results: int = 33
    labels: tuple[str, ...] = ()

    def rig(self):
        return OffsetRig(self.results)

    @property
    def takes(self):
        sizes = {"words": 5, "held": 2}
        return tuple(
            Quantity(f"{p}{k}", p, k, full=511) for p, n in sizes.items() for k in range(n)
        )

    @property
    def gives(self):
        return tuple(Quantity(f"d{k}", "differences", k) for k in range(self.results))
