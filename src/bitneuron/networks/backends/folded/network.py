"""A network that is folded onto one array of multipliers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from math import inf, prod
from typing import Any, Self, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from bitneuron.boards.board import Board, known_boards
from bitneuron.boards.family import Family
from bitneuron.designs.design import FIXED, Design, Estimate
from bitneuron.hdl.folded.machine import ActivationMemory, WeightMemory
from bitneuron.hdl.rigs.folded import FoldedRig
from bitneuron.networks.backends.folded.arithmetic import ARITHMETICS, ArithmeticName
from bitneuron.networks.backends.folded.quantised import QuantisedNetwork
from bitneuron.networks.backends.folded.schedule import Schedule
from bitneuron.networks.backends.folded.sizing import TAPS, best_machine, estimate, machine_for
from bitneuron.networks.backends.network import Network
from bitneuron.networks.board_fit import candidate_boards
from bitneuron.networks.graph.graph import Graph
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import ParameterError, require_choice, require_range
from bitneuron.support.schema import require

MAX_SIDE = 128
_GROWTH_SINCE_FORMAT_3 = 1.4
"""An array is twice as fast as when format 3 sized it, and up to this many times as large."""
_IN_ROM = {"weight_memory": "rom", "activation_memory": "ram"}
_MEMORIES = {"weight_memory": WeightMemory, "activation_memory": ActivationMemory}


@dataclass(frozen=True, kw_only=True, eq=False)
class FoldedNetwork(Network):
    """`model` as `quantised`, on an array of multipliers with `lanes` accumulators.

    The parameters change the area and the time, and never a count. With streams, each lane
    multiplies `taps` activations at once, and `bits` is the stream length of the layer that does
    most of the work. In binary each lane has one multiplier, `dsps` of them in DSP blocks, a
    depthwise layer reads `taps` activations at once, and `bits` is the width of an activation.
    """

    architecture = "folded"
    fixed_length = True  # The stream lengths are built in, so `--bits` cannot change them.

    # A user may set any field that is not marked `FIXED`.
    model: Graph = field(metadata=FIXED)
    quantised: QuantisedNetwork = field(metadata=FIXED)
    taps: int = 8
    lanes: int = 16
    dsps: int = 0
    weight_memory: WeightMemory = "rom"
    activation_memory: ActivationMemory = "ram"

    @property
    def arithmetic(self) -> ArithmeticName:
        return self.quantised.arithmetic

    @cached_property
    def schedule(self) -> Schedule:
        """How the machine works through the layers."""
        check_parameters(self.parameters, self.arithmetic)
        return Schedule(self.quantised, machine_for(self.quantised, **self.parameters))

    @property
    def description(self) -> str:
        array = f"{self.taps} by {self.lanes} stream"
        if self.arithmetic == "binary":
            array = f"{self.lanes} binary"
        loaded = "" if self.weight_memory == "rom" else ", with weights that are loaded"
        return f"Folded onto {array} multipliers{loaded}"

    def rig(self) -> FoldedRig:
        return FoldedRig(self.schedule.program(), bits=self.bits, signed=self.features.is_signed)

    def reference(self, rows: Floats) -> Floats:
        """The float model's outputs. A classifier's scores are each less the first one."""
        return self.relative(self.model(rows))

    def saturates(self, rows: Floats) -> NDArray[np.bool_]:
        return self.quantised(self.features.codes(rows)).saturated

    def modelled_counts(self, rows: Floats) -> Integers:
        return self.quantised(self.features.codes(rows)).levels

    def binary_baseline(self) -> Design | None:
        from bitneuron.networks.backends.folded.baseline import FoldedBaseline

        return FoldedBaseline(network=self, model=self.model, labels=self.labels)

    def in_other_arithmetic(self, board: Board) -> Self:
        other: ArithmeticName = "binary" if self.arithmetic == "streams" else "streams"
        precision = max(self.quantised.code_width, ARITHMETICS[other].min_precision)
        quantised = self.quantised.rescaled([precision] * len(self.quantised.layers), other)
        bits = precision if other == "binary" else 2**precision
        given = {"weight_memory": "ram"} if self.weight_memory == "ram" else {}
        return replace(self, quantised=quantised, bits=bits).sized_for(board, given)

    def estimate(self, family: Family) -> Estimate:
        return estimate(self.schedule.outline, family)

    def sized_for(self, board: Board | None, given: Mapping[str, Any] | None = None) -> Self:
        """With the best machine for the first of `candidate_boards(board)` that it fits.

        The `given` parameters are kept. If it fits none, it gets the machine that comes nearest on
        the last of them, whose estimate shows what is lacking.
        """
        for each in candidate_boards(board):
            if (choice := best_machine(self.quantised, each, given or {})).fits:
                break
        return self.with_parameters(**dict(choice.parameters))

    def refitted(self) -> Self:
        """The file names no board, so it is taken to be the smallest that the array nearly fits."""
        for board in sorted(
            known_boards().values(), key=lambda x: x.capacity.luts if x.capacity else inf
        ):
            choice = best_machine(self.quantised, board, self.parameters)
            if choice.overuse <= _GROWTH_SINCE_FORMAT_3:
                better = choice if choice.fits else best_machine(self.quantised, board, _IN_ROM)
                if better.fits:
                    return self.with_parameters(**dict(better.parameters))
        return self

    class Stored(msgspec.Struct):
        taps: int
        lanes: int
        quantised: QuantisedNetwork
        model: Graph
        dsps: int
        weight_memory: WeightMemory
        activation_memory: ActivationMemory

    def stored(self) -> Stored:
        return self.Stored(quantised=self.quantised, model=self.model, **self.parameters)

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
        network = cls(**msgspec.structs.asdict(stored), **shared)
        check_parameters(network.parameters, quantised.arithmetic)
        return network


PARAMETERS = {each.name: each.default for each in fields(FoldedNetwork) if each.metadata != FIXED}
"""The machine's parameters, with their defaults."""


def check_parameters(parameters: Mapping[str, Any], arithmetic: ArithmeticName) -> None:
    """Refuse any of a folded network's `parameters` that no machine has."""
    for name, value in parameters.items():
        if name in _MEMORIES:
            require_choice(name, value, get_args(_MEMORIES[name].__value__))
        else:
            require_range(name, value, int(name != "dsps"), MAX_SIDE)
    if arithmetic == "streams" and parameters.get("dsps"):
        raise ParameterError("streams use no DSP blocks: dsps is for --arithmetic binary")
    if arithmetic == "binary":
        choices = [each for each in TAPS["binary"] if each <= parameters.get("lanes", MAX_SIDE)]
        if (taps := parameters.get("taps", 1)) not in choices:
            raise ParameterError(
                f"in binary, taps must be a power of two up to {choices[-1]}, and not {taps}"
            )
