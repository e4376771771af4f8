"""A model on the folded machine in binary, as the baseline that its streams are held against."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from bitneuron.designs.design import FIXED, Design, Quantity
from bitneuron.hdl.folded.machine import LEVEL_WIDTH
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.networks.backends.folded.compiler import Folder
from bitneuron.networks.backends.folded.network import FoldedNetwork
from bitneuron.networks.backends.network import Network
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.quantisers import without_fine_rounding
from bitneuron.sim.runners.runner import Table
from bitneuron.support.aliases import Floats

_MAX_ROWS = 2048


@dataclass(frozen=True, kw_only=True, eq=False)
class FoldedBaseline(Design):
    """`model` with operands of `width` bits, or the widest that the machine has.

    It takes and gives what `network` does. A stored network holds no data, so the baseline is
    quantised on the rows on which the two are compared.
    """

    name = "baseline"
    network: Network = field(metadata=FIXED, repr=False)
    model: Graph = field(metadata=FIXED, repr=False)
    labels: tuple[str, ...] = field(metadata=FIXED)
    folder: Folder | None = field(default=None, metadata=FIXED, repr=False)
    width: int = 8

    def calibrated_on(self, rows: Floats) -> Self:
        features = self.network.features
        rows = features.clipped(rows[:_MAX_ROWS])
        graph = without_fine_rounding(self.model, rows)
        return replace(self, folder=Folder(graph, features, rows, rows, labels=self.labels))

    @cached_property
    def _compiled(self) -> FoldedNetwork:
        assert self.folder, "a baseline is calibrated before it is used"
        width = min(self.width, LEVEL_WIDTH)
        return self.folder.network([width] * len(self.folder), "binary", width).sized_for(None)

    @property
    def title(self) -> str:
        return f"binary {self.network.title}"

    @property
    def takes(self) -> tuple[Quantity, ...]:
        return self._compiled.takes

    @property
    def gives(self) -> tuple[Quantity, ...]:
        return self._compiled.gives

    def rig(self) -> Rig:
        return self._compiled.rig()

    def encode(self, rows: Floats) -> Table:
        return self._compiled.encode(rows)

    def decode(self, results: Table, bits: int) -> Floats:
        return self._compiled.decode(results, self._compiled.bits)

    def reference(self, rows: Floats) -> Floats:
        return self.network.reference(rows)
