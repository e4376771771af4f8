"""An unrolled network of binary rate multipliers and feedback ReLUs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from bitneuron.boards.family import Family
from bitneuron.designs.design import FIXED, Design, Estimate
from bitneuron.hdl.rate import MAX_LIMIT
from bitneuron.hdl.rigs.network import RateLayer, RateNetworkRig
from bitneuron.networks.acceptance.criteria import Criteria
from bitneuron.networks.backends.network import Network, Scale
from bitneuron.networks.backends.rate.quantiser import (
    MAX_EXPONENT,
    MAX_PORT_WIDTH,
    PRECISIONS,
    Quantised,
)
from bitneuron.networks.graph.graph import MAX_LAYERS, Graph
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.progress import Progress
from bitneuron.support.schema import require, require_array


class _StoredLayer(msgspec.Struct, omit_defaults=True):
    weights: Integers
    biases: Integers
    thresholds: list[int]
    coarse: list[list[int]] = []
    limits: list[int] = []
    offsets: list[int] = []
    floors: list[float] = []
    scales: list[float] = []

    def checked(self, at: str, shape: Sequence[int | None], precision: int) -> RateLayer:
        """The layer in the field `at`, whose weights must have this `shape`."""
        weights, most = self.weights, 1 << MAX_EXPONENT + precision
        require_array(at + "weights", weights, shape, -most, most)
        exact = (np.abs(weights) < (weights & -weights) << precision)[weights != 0].all()
        require(exact, at + "weights", f"numbers of {precision} significant bits")
        require_array(at + "biases", self.biases, [len(weights)], -most << 14, most << 14)
        if self.coarse:
            require_array(at + "coarse", self.coarse, weights.shape, -most, most)
            require((np.bitwise_count(self.coarse) <= 1).all(), at + "coarse", "powers of two")
        if any(sizes := (self.limits, self.offsets)):
            require_array(at + "limits and offsets", sizes, (2, len(weights)), 1, MAX_LIMIT)
            fitting = (np.bitwise_count(self.limits) == 1) & np.greater_equal(*sizes)
            require(fitting.all(), at + "limits", "powers of two, and at least the offsets")
        return RateLayer(
            weights.tolist(), self.biases.tolist(), self.thresholds, self.coarse, *sizes
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class RateNetwork(Network):
    """`model`, rounded to `quantised`. With `upset_every`, its neurons are upset that often."""

    architecture = "rate"

    model: Graph = field(metadata=FIXED)
    quantised: Quantised = field(metadata=FIXED)
    upset_every: int = 0

    @property
    def description(self) -> str:
        return "Unrolled"

    def lossiest_layer(self, criteria: Criteria, bits: int, progress: Progress) -> str:
        from bitneuron.networks.backends.rate.compiler import lossiest_layer

        return lossiest_layer(self, criteria, bits, progress)

    def rig(self) -> RateNetworkRig:
        return RateNetworkRig(
            layers=self.quantised.layers,
            width=self.features.width,
            precision=self.quantised.precision,
            signed=self.features.is_signed,
            upset_every=self.upset_every,
        )

    def saturates(self, rows: Floats) -> NDArray[np.bool_]:
        return self.quantised.saturates(rows)

    def binary_baseline(self) -> Design | None:
        from bitneuron.networks.baseline import baseline_of

        return baseline_of(self, self.model)

    def estimate(self, family: Family) -> Estimate:
        luts, cells = self.quantised.area.on(family)
        return Estimate(luts, 0, self.quantised.pipeline_clocks + self.bits, cells)

    def reference(self, rows: Floats) -> Floats:
        return self.relative(self.model(rows))

    class Stored(msgspec.Struct):
        precision: Annotated[int, msgspec.Meta(ge=1, le=PRECISIONS[-1])]
        layers: Annotated[list[_StoredLayer], msgspec.Meta(min_length=1, max_length=MAX_LAYERS)]
        model: Graph

    def stored(self) -> Stored:
        quantised = self.quantised
        layers = []
        for each in quantised.layers:
            # The floors and scales imply `always_on`.
            fields = {name: value for name, value in vars(each).items() if name != "always_on"}
            layers.append(_StoredLayer(**fields))
        for layer, floors, scales in zip(layers, quantised.floors, quantised.scales, strict=False):
            layer.floors, layer.scales = floors.tolist(), scales.tolist()
        return self.Stored(quantised.precision, layers, self.model)

    @classmethod
    def from_stored(cls, stored: Stored, **shared: Any) -> Self:
        features, model, precision = shared["features"], stored.model.checked(), stored.precision
        bits = len(features) * features.width
        require(bits <= MAX_PORT_WIDTH, "features", f"at most {MAX_PORT_WIDTH:,} bits in all")
        outputs = len(shared["scale"].gains if shared["scale"] else shared["labels"])
        sizes = (len(features), outputs)
        require((model.inputs, model.outputs) == sizes, "model", "from the features to the outputs")
        *hidden, last = stored.layers
        layers, inputs = [], len(features)
        for k, layer in enumerate(hidden):
            layers.append(layer.checked(at := f"layers[{k}].", [None, inputs], precision))
            inputs = len(layer.weights)
            require_array(at + "thresholds", layer.thresholds, [inputs], 1, 1 << MAX_EXPONENT)
            require_array(at + "floors and scales", [layer.floors, layer.scales], (2, inputs))
            always_on = np.greater(layer.floors, 0) & np.greater(layer.scales, 0)
            layers[k] = replace(layers[k], always_on=always_on.tolist())
        last.thresholds = []
        layers.append(last.checked(f"layers[{len(hidden)}].", [outputs, inputs], precision))
        floors, scales = [np.array(x.floors) for x in hidden], [np.array(x.scales) for x in hidden]
        quantised = Quantised(features, precision, layers, floors, scales)
        network = cls(model=model, quantised=quantised, **shared)
        return network if network.scale else network._with_implied_scale()

    def _with_implied_scale(self) -> Self:
        """A classifier that was stored without its scale, with the one that its weights imply."""
        chain, quantised = self.model.chain, self.quantised
        shapes = [np.shape(layer.weights)[::-1] for layer in quantised.layers]
        require([x.weights.shape for x in chain] == shapes, "layers", "shaped as the model's")
        worth = [self.features.resolution * 2**self.features.width, *quantised.scales][-1]
        scaled: Floats = chain[-1].weights * worth[:, np.newaxis]
        exact = np.diff(scaled).ravel()
        whole = np.diff(np.transpose(quantised.layers[-1].weights)).ravel() / 2**quantised.precision
        gains = np.full(len(self.labels), exact @ whole / (whole @ whole or 1))
        return replace(self, scale=Scale(0 * gains, gains))
