"""A network that is folded onto one array of stream multipliers."""

from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from bitneuron.boards.board import Board
from bitneuron.boards.family import Family
from bitneuron.designs.design import FIXED, Design, Estimate
from bitneuron.hdl.folded.program import DEFAULT_ARRAY, ArraySize
from bitneuron.hdl.rigs.folded import FoldedRig
from bitneuron.networks.backends.folded.quantised import QuantisedNetwork
from bitneuron.networks.backends.folded.schedule import Schedule
from bitneuron.networks.backends.folded.sizing import best_array, estimate
from bitneuron.networks.backends.network import Network
from bitneuron.networks.board_fit import candidate_boards
from bitneuron.networks.graph.graph import Graph
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import require_range
from bitneuron.support.schema import require

MAX_SIDE = 128


@dataclass(frozen=True, kw_only=True, eq=False)
class FoldedNetwork(Network):
    """`model` as `quantised`, on an array of `taps` by `lanes` stream multipliers.

    The array changes the area and the time, and never a count. `bits` is the stream length of the
    layer that does most of the work.
    """

    architecture = "folded"
    fixed_length = True  # The stream lengths are built in, so `--bits` cannot change them.

    # A user may set any field that is not marked `FIXED`.
    model: Graph = field(metadata=FIXED)
    quantised: QuantisedNetwork = field(metadata=FIXED)
    taps: int = DEFAULT_ARRAY.taps
    lanes: int = DEFAULT_ARRAY.lanes

    @cached_property
    def schedule(self) -> Schedule:
        """How the array works through the layers."""
        require_range("taps", self.taps, 1, MAX_SIDE)
        require_range("lanes", self.lanes, 1, MAX_SIDE)
        return Schedule(self.quantised, ArraySize(self.taps, self.lanes))

    @property
    def description(self) -> str:
        return f"Folded onto {self.taps} by {self.lanes} stream multipliers"

    def rig(self) -> FoldedRig:
        return FoldedRig(self.schedule.program(), bits=self.bits, signed=self.features.is_signed)

    def reference(self, rows: Floats) -> Floats:
        """The float model's outputs. A classifier's scores are each less the first one."""
        return self.relative(self.model(rows))

    def saturates(self, rows: Floats) -> NDArray[np.bool_]:
        return self.quantised(self.features.codes(rows)).saturated

    def binary_baseline(self) -> Design | None:
        from bitneuron.networks.baseline import baseline_of

        return baseline_of(self, self.model)

    def estimate(self, family: Family) -> Estimate:
        return estimate(self.schedule, family)

    def sized_for(self, board: Board | None) -> Self:
        """With the best array for the first of `candidate_boards(board)` that it fits, if any."""
        arrays = (best_array(self.quantised, each) for each in candidate_boards(board))
        array = next(filter(None, arrays), self.schedule.array)
        return self.with_parameters(taps=array.taps, lanes=array.lanes)

    class Stored(msgspec.Struct):
        taps: int
        lanes: int
        quantised: QuantisedNetwork
        model: Graph

    def stored(self) -> Stored:
        return self.Stored(self.taps, self.lanes, self.quantised, self.model)

    @classmethod
    def from_stored(cls, stored: Stored, **shared: Any) -> Self:
        features, quantised, model = shared["features"], stored.quantised, stored.model.checked()
        require(shared["scale"], "scale", "given")
        sizes = (len(features), len(shared["scale"].gains))
        whole = "from the features to the outputs"
        require((model.inputs, model.outputs) == sizes, "model", whole)
        require((prod(quantised.input), prod(quantised.shapes[-1])) == sizes, "quantised", whole)
        require(
            features.width == quantised.feature_width, "features.width", "quantised.feature_width"
        )
        sides = (stored.taps, stored.lanes)
        require(1 <= min(sides) <= max(sides) <= MAX_SIDE, "taps and lanes", f"1 to {MAX_SIDE}")
        return cls(**msgspec.structs.asdict(stored), **shared)
