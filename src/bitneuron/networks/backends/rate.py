"""The architecture that `compile` makes: rate multipliers and feedback ReLUs."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bitneuron.hdl.rigs.network import RateLayer, RateNetworkRig
from bitneuron.networks.backends.network import Network
from bitneuron.networks.backends.quantise import MAX_COLUMN, MAX_PORT_WIDTH, PRECISIONS, Quantised
from bitneuron.networks.data.features import Floats
from bitneuron.networks.graph.model import MAX_LAYERS, FloatModel, layer_title
from bitneuron.sim.designs.design import FIXED
from bitneuron.sim.experiments.sweep import DEFAULT_SEED
from bitneuron.sim.runners.runner import RunnerFactory
from bitneuron.support.fields import Fields
from bitneuron.support.progress import Progress


@dataclass(frozen=True, kw_only=True, eq=False)
class RateNetwork(Network):
    """`model`, rounded to `quantised`. With `upset_every`, its neurons are upset that often."""

    architecture = "rate"

    model: FloatModel = field(metadata=FIXED)
    quantised: Quantised = field(metadata=FIXED)
    upset_every: int = 0

    def rig(self) -> RateNetworkRig:
        return RateNetworkRig(
            layers=self.quantised.layers,
            width=self.features.width,
            precision=self.quantised.precision,
            upset_every=self.upset_every,
        )

    def reference(self, rows: Floats) -> Floats:
        return self.model.scores(rows)

    def weakest_stage(
        self, rows: Floats, bits: int, open_runner: RunnerFactory, progress: Progress
    ) -> str:
        """Run ever more layers in RTL and the rest in float, and see where agreement drops most."""
        model = self.model
        scores = [model.scores(self.features.rounded(rows))]
        for depth in range(1, len(model.layers) + 1):
            cut = self._cut(depth)
            with open_runner(cut.rig()) as runner:
                counts = cut.counts(runner, rows, bits, DEFAULT_SEED, progress)
            if cut is self:
                scores.append(counts.astype(np.float64))
            else:
                floors, scales = self.quantised.floors[depth - 1], self.quantised.scales[depth - 1]
                scores.append(model.scores(floors + counts / bits * scales, depth))
        expected = model.scores(rows).argmax(axis=1)
        losses = np.diff([0, *(np.mean(each.argmax(axis=1) != expected) for each in scores)])
        if worst := int(losses.argmax()):
            return layer_title(model.layers, worst - 1)
        return f"rounding the inputs of layer 1 to {self.features.width} bits within their ranges"

    def _cut(self, depth: int) -> Self:
        """The first `depth` layers, with counts of how often each neuron of the last one fires."""
        layers = self.quantised.layers
        if depth == len(layers):
            return self
        neurons = len(layers[depth - 1].weights)
        wires = np.eye(neurons, dtype=int) << self.quantised.precision
        cut = [*layers[:depth], RateLayer(wires.tolist(), [0] * neurons, [])]
        return replace(self, quantised=replace(self.quantised, layers=cut))

    def body(self) -> dict[str, Any]:
        quantised = self.quantised
        layers = [vars(layer).copy() for layer in quantised.layers]
        for layer, floors, scales in zip(layers, quantised.floors, quantised.scales, strict=False):
            layer.update(floors=floors.tolist(), scales=scales.tolist())
        return {"precision": quantised.precision, "layers": layers, "model": self.model.body()}

    @classmethod
    def from_fields(cls, fields: Fields, **shared: Any) -> Self:
        features = shared["features"]
        if len(features) * features.width > MAX_PORT_WIDTH:
            raise fields.damaged("features", f"at most {MAX_PORT_WIDTH:,} bits in all")
        parts = fields.parts("model", MAX_LAYERS)
        model = FloatModel.from_fields(parts, len(features), len(shared["labels"]))
        precision = fields.integer("precision", 1, PRECISIONS[-1])
        if len(parts := fields.parts("layers", MAX_LAYERS)) != len(model.layers):
            raise fields.damaged("layers", "as many as the model has")
        layers, floors, scales, most = [], [], [], 1 << MAX_COLUMN + precision
        for part, dense in zip(parts, model.layers, strict=True):
            shape, thresholds = dense.biases.shape, []
            weights = part.integers("weights", dense.weights.T.shape, -most, most)
            if (np.abs(weights) >= (weights & -weights) << precision)[weights != 0].any():
                raise part.damaged("weights", f"numbers of {precision} significant bits")
            biases = part.integers("biases", shape, -most << 14, most << 14)
            if part is not parts[-1]:
                thresholds = part.integers("thresholds", shape, 1, 1 << MAX_COLUMN).tolist()
                floors.append(part.floats("floors", shape))
                scales.append(part.floats("scales", shape))
            layers.append(RateLayer(weights.tolist(), biases.tolist(), thresholds))
        quantised = Quantised(features, precision, layers, floors, scales)
        return cls(model=model, quantised=quantised, **shared)
