"""Folded networks, and the search for the shortest streams that keep a model's answers."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, Self

import msgspec

from bitneuron.boards.board import Board
from bitneuron.designs.design import FIXED, Estimate
from bitneuron.hdl.folded.program import LEVEL_WIDTH, MIN_PRECISION, USUAL_ARRAY, Array
from bitneuron.hdl.rigs.folded import FoldedRig
from bitneuron.networks.backends.network import Network, Scale
from bitneuron.networks.data.features import Features
from bitneuron.networks.data.gates import Gates
from bitneuron.networks.folded.quantiser import Quantiser
from bitneuron.networks.folded.schedule import Schedule
from bitneuron.networks.folded.sizing import best_array, choices, estimate
from bitneuron.networks.folded.stages import Stages
from bitneuron.networks.graph.functions import X
from bitneuron.networks.graph.graph import Graph
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import ParameterError, require_range
from bitneuron.support.progress import Progress
from bitneuron.support.schema import require

MAX_SIDE = 128
_FEWEST_CLOCKS = 512
"""A row that takes fewer is not worth the precision that it saves."""
_ALL_BUT_FREE = 1.1
"""More precision is always taken, if the time grows by no more than this factor."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FoldedNetwork(Network):
    """`model` as `stages`, on an array of `taps` by `lanes` stream multipliers.

    The array changes the area and the time, and never a count. `bits` is the stream length of the
    layer that does most of the work.
    """

    architecture = "folded"
    fixed_length = True

    model: Graph = field(metadata=FIXED)
    stages: Stages = field(metadata=FIXED)
    taps: int = USUAL_ARRAY.taps
    lanes: int = USUAL_ARRAY.lanes

    @cached_property
    def schedule(self) -> Schedule:
        """How the array works through the stages."""
        require_range("taps", self.taps, 1, MAX_SIDE)
        require_range("lanes", self.lanes, 1, MAX_SIDE)
        return Schedule(self.stages, Array(self.taps, self.lanes))

    def rig(self) -> FoldedRig:
        return FoldedRig(self.schedule.program(), bits=self.bits)

    def reference(self, rows: Floats) -> Floats:
        return self.relative(self.model(rows))

    def estimate(self, family: str) -> Estimate:
        return estimate(self.schedule, family)

    def sized_for(self, board: Board | None) -> Self:
        """With the best array for the first of `choices(board)` that it fits, if it fits one."""
        arrays = (best_array(self.stages, each) for each in choices(board))
        array = next(filter(None, arrays), self.schedule.array)
        return self.with_parameters(taps=array.taps, lanes=array.lanes)

    class Stored(msgspec.Struct):
        taps: int
        lanes: int
        stages: Stages
        model: Graph

    def stored(self) -> Stored:
        return self.Stored(self.taps, self.lanes, self.stages, self.model)

    @classmethod
    def from_stored(cls, stored: Stored, **shared: Any) -> Self:
        features, stages, model = shared["features"], stored.stages, stored.model.checked()
        require(shared["scale"], "scale", "given")
        sizes = (len(features), len(shared["scale"].gains))
        whole = "from the features to the outputs"
        require((model.inputs, model.outputs) == sizes, "model", whole)
        require((prod(stages.input), prod(stages.shapes[-1])) == sizes, "stages", whole)
        require(features.width == stages.feature_width, "features.width", "that of the stages")
        sides = (stored.taps, stored.lanes)
        require(1 <= min(sides) <= max(sides) <= MAX_SIDE, "taps and lanes", f"1 to {MAX_SIDE}")
        return cls(**msgspec.structs.asdict(stored), **shared)


def fold(
    model: Graph,
    features: Features,
    gates: Gates,
    *,
    bits: int | None = None,
    progress: Progress,
    **shared: Any,
) -> FoldedNetwork:
    """`model` with the shortest streams that pass the `gates`, or with streams of `bits`.

    The search runs the machine's arithmetic in NumPy, which spares it a kernel for each try.
    `shared` are fields of `Network`.
    """
    body, ending = (model, X) if shared["labels"] else model.without_ending()
    quantiser = Quantiser(body, features, gates.usual, gates.extreme, bool(shared["labels"]))

    def network(precisions: tuple[int, ...]) -> FoldedNetwork:
        length = quantiser.bits(precisions)
        progress(f"quantising for {length:,} bits", 0)
        taken, stages, grid = quantiser(precisions)
        low, resolution = (x.repeat(body.outputs // len(x)) for x in (grid.low, grid.resolution))
        scale = Scale(low, resolution * length, ending)
        return FoldedNetwork(
            features=taken, scale=scale, bits=length, model=model, stages=stages, **shared
        )

    ladder = list(quantiser.ladder())
    if bits is not None:
        lengths = {quantiser.bits(precisions): precisions for precisions in ladder}
        if bits not in lengths:
            raise ParameterError(
                f"a folded network's bits must be a power of two from {2**MIN_PRECISION} to "
                f"{2**LEVEL_WIDTH:,}, not {bits:,}"
            )
        return network(lengths[bits])

    clocks = [quantiser.clocks(precisions) for precisions in ladder]
    wanted: float = _FEWEST_CLOCKS
    while True:
        rung = min(bisect_left(clocks, wanted), len(ladder) - 1)
        rung = bisect_right(clocks, _ALL_BUT_FREE * clocks[rung]) - 1
        tried = network(ladder[rung])
        counts = tried.stages(tried.features.codes(gates.rows))
        figures = gates.judge(tried.decode({"counts": counts}, tried.bits))
        if figures.keeps or rung == len(ladder) - 1:
            return tried
        # Errors fall as one over the time. Aim short, since to go too far costs speed for good.
        wanted = clocks[rung] * min(max(_ALL_BUT_FREE, 0.7 * figures.strain), 8)
