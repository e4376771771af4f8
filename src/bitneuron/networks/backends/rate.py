"""The architecture that `compile` makes: rate multipliers and feedback ReLUs."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from bitneuron.hdl.rate import MAX_ROOM
from bitneuron.hdl.rigs.network import RateLayer, RateNetworkRig
from bitneuron.networks.backends.network import Network, Scale
from bitneuron.networks.backends.quantise import MAX_COLUMN, MAX_PORT_WIDTH, PRECISIONS, Quantised
from bitneuron.networks.data.gates import Gates
from bitneuron.networks.graph.functions import Function, X
from bitneuron.networks.graph.graph import MAX_LAYERS, Graph
from bitneuron.networks.passes.unroll import unrolled
from bitneuron.sim.designs.design import FIXED, Estimate
from bitneuron.sim.runners.runner import RunnerFactory
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.progress import Progress
from bitneuron.support.schema import require, require_array


def as_chain(model: Graph, gates: Gates, *, classifier: bool) -> tuple[Graph | None, Function]:
    """Dense layers with ReLUs between them, if a few will do, and what the host applies after."""
    body, ending = (model, X) if classifier else model.without_ending()
    return unrolled(body, gates.usual, gates.extreme), ending


class _StoredLayer(msgspec.Struct, omit_defaults=True):
    weights: Integers
    biases: Integers
    thresholds: list[int]
    coarse: list[list[int]] = []
    rooms: list[int] = []
    debts: list[int] = []
    floors: list[float] = []
    scales: list[float] = []


@dataclass(frozen=True, kw_only=True, eq=False)
class RateNetwork(Network):
    """`model`, rounded to `quantised`. With `upset_every`, its neurons are upset that often."""

    architecture = "rate"

    model: Graph = field(metadata=FIXED)
    quantised: Quantised = field(metadata=FIXED)
    upset_every: int = 0

    def rig(self) -> RateNetworkRig:
        return RateNetworkRig(
            layers=self.quantised.layers,
            width=self.features.width,
            precision=self.quantised.precision,
            upset_every=self.upset_every,
        )

    def estimate(self, family: str) -> Estimate:
        luts, cells = self.quantised.area.on(family)
        return Estimate(luts, 0, self.quantised.fill + self.bits, cells)

    def reference(self, rows: Floats) -> Floats:
        return self.relative(self.model(rows))

    def weakest_stage(self, gates: Gates, open_runner: RunnerFactory, progress: Progress) -> str:
        """Run ever more layers in RTL and the rest in float, and see where the loss grows most."""
        rows, bits = gates.rows, self.bits
        model, ending = as_chain(self.model, gates, classifier=bool(self.labels))
        assert model is not None
        scores = [self.model(self.features.rounded(rows))]
        for depth in range(1, len(model.chain) + 1):
            cut = self._cut(depth)
            with open_runner(cut.rig()) as runner:
                counts = cut.counts(runner, rows, bits, DEFAULT_SEED, progress)
            if cut is self:
                scores.append(self.decode({"counts": counts}, bits))
            else:
                floors, scales = self.quantised.floors[depth - 1], self.quantised.scales[depth - 1]
                scores.append(ending(model(floors + counts / bits * scales, 2 * depth)))
        losses = np.diff([0, *(gates.judge(each).strain for each in scores)])
        if worst := int(losses.argmax()):
            return model.title(2 * (worst - 1))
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

    class Stored(msgspec.Struct):
        precision: Annotated[int, msgspec.Meta(ge=1, le=PRECISIONS[-1])]
        layers: list[_StoredLayer]
        model: Graph

    def stored(self) -> Stored:
        quantised = self.quantised
        layers = [_StoredLayer(**vars(layer)) for layer in quantised.layers]
        for layer, floors, scales in zip(layers, quantised.floors, quantised.scales, strict=False):
            layer.floors, layer.scales = floors.tolist(), scales.tolist()
        return self.Stored(quantised.precision, layers, self.model)

    @classmethod
    def from_stored(cls, stored: Stored, **shared: Any) -> Self:
        features, model, precision = shared["features"], stored.model.checked(), stored.precision
        bits, most = len(features) * features.width, 1 << MAX_COLUMN + precision
        require(bits <= MAX_PORT_WIDTH, "features", f"at most {MAX_PORT_WIDTH:,} bits in all")
        outputs = len(shared["scale"].gains if shared["scale"] else shared["labels"])
        sizes = (len(features), outputs)
        require((model.inputs, model.outputs) == sizes, "model", "from the features to the outputs")
        require(0 < len(stored.layers) <= MAX_LAYERS, "layers", f"from 1 to {MAX_LAYERS}")
        layers, floors, scales, inputs = [], [], [], len(features)
        for k, layer in enumerate(stored.layers):
            at, weights, thresholds = f"layers[{k}].", layer.weights, []
            neurons = outputs if layer is stored.layers[-1] else None
            require_array(at + "weights", weights, [neurons, inputs], -most, most)
            inputs, shape = len(weights), weights.shape[:1]
            exact = (np.abs(weights) < (weights & -weights) << precision)[weights != 0].all()
            require(exact, at + "weights", f"numbers of {precision} significant bits")
            require_array(at + "biases", layer.biases, shape, -most << 14, most << 14)
            if layer.coarse:
                require_array(
                    at + "coarse", coarse := np.array(layer.coarse), weights.shape, -most, most
                )
                powers = (np.bitwise_count(coarse) <= 1).all()
                require(powers, at + "coarse", "powers of two")
            if layer.rooms or layer.debts:
                require_array(
                    at + "rooms and debts", [layer.rooms, layer.debts], (2, *shape), 1, MAX_ROOM
                )
                fitting = (np.bitwise_count(layer.rooms) == 1) & np.less_equal(
                    layer.debts, layer.rooms
                )
                require(fitting.all(), at + "rooms", "powers of two, and at least the debts")
            if layer is not stored.layers[-1]:
                require_array(
                    at + "thresholds", thresholds := layer.thresholds, shape, 1, 1 << MAX_COLUMN
                )
                require_array(at + "floors and scales", [layer.floors, layer.scales], (2, *shape))
                floors.append(np.array(layer.floors))
                scales.append(np.array(layer.scales))
            layers.append(
                RateLayer(
                    weights.tolist(),
                    layer.biases.tolist(),
                    thresholds,
                    layer.coarse,
                    layer.rooms,
                    layer.debts,
                )
            )
        quantised = Quantised(features, precision, layers, floors, scales)
        network = cls(model=model, quantised=quantised, **shared)
        return network if network.scale else network._scaled()

    def _scaled(self) -> Self:
        """A classifier that was stored without its scale, with the one that its weights imply."""
        chain, quantised = self.model.chain, self.quantised
        shapes = [np.shape(layer.weights)[::-1] for layer in quantised.layers]
        require([x.weights.shape for x in chain] == shapes, "layers", "shaped as the model's")
        worth = [self.features.resolution * 2**self.features.width, *quantised.scales][-1]
        exact, whole = (
            np.diff(weights, axis=1).ravel()
            for weights in (
                chain[-1].weights * worth[:, np.newaxis],
                np.transpose(quantised.layers[-1].weights) / 2**quantised.precision,
            )
        )
        gains = np.full(len(self.labels), exact @ whole / (whole @ whole or 1))
        return replace(self, scale=Scale(0 * gains, gains))
