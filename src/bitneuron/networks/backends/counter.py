"""Networks of 1995 counter neurons."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from bitneuron.designs.design import FIXED
from bitneuron.hdl.counter_layer import MAX_SLOTS
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.counter_network import MAX_COUNTER_LAYERS, CounterNetworkRig, slot_inputs
from bitneuron.networks.backends.network import Network
from bitneuron.networks.data.features import in_chunks
from bitneuron.sim.theory.counter_layer import LayerLaw
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.schema import require, require_array

LEVELS = 2**WIDTH
_FACTORS_AT_ONCE = 1 << 17


def layer_laws(rates: Floats, layers: Iterable[tuple[Floats, Floats]]) -> Iterator[LayerLaw]:
    """The law of each layer of weight probabilities and thresholds, from the features' `rates`."""
    for weights, thresholds in layers:
        carried = slot_inputs(rates.shape[1], weights.shape[1])
        law = LayerLaw(np.pad(rates, [(0, 0), (0, 1)])[:, carried], weights, thresholds)
        rates = law.rates
        yield law


class _StoredLayer(msgspec.Struct):
    weights: Integers
    thresholds: Integers


@dataclass(frozen=True, kw_only=True, eq=False)
class CounterNetwork(Network):
    """For each layer, the modulators' `weights[neuron, slot]` and the neurons' `thresholds`."""

    architecture = "counter"
    weights: tuple[Integers, ...] = field(metadata=FIXED)
    thresholds: tuple[Integers, ...] = field(metadata=FIXED)

    def rig(self) -> CounterNetworkRig:
        return CounterNetworkRig(
            features=len(self.features),
            weights=[layer.tolist() for layer in self.weights],
            thresholds=[layer.tolist() for layer in self.thresholds],
        )

    def reference(self, rows: Floats) -> Floats:
        """The exact chance that each neuron of the last layer fires."""
        pairs = zip(self.weights, self.thresholds, strict=True)
        layers = [(weights / LEVELS, thresholds.astype(float)) for weights, thresholds in pairs]
        size = _FACTORS_AT_ONCE // max(w.size * w.shape[1] for w in self.weights)
        rates = self.features.codes(rows) / LEVELS
        return in_chunks(lambda part: [*layer_laws(part, layers)][-1].rates, rates, size)

    class Stored(msgspec.Struct):
        layers: Annotated[
            list[_StoredLayer], msgspec.Meta(min_length=1, max_length=MAX_COUNTER_LAYERS)
        ]

    def stored(self) -> Stored:
        return self.Stored(list(map(_StoredLayer, self.weights, self.thresholds, strict=False)))

    @classmethod
    def from_stored(cls, stored: Stored, **shared: Any) -> Self:
        require(shared["features"].width == WIDTH, "features.width", str(WIDTH))
        inputs, slots = len(shared["features"]), None
        for k, layer in enumerate(stored.layers):
            at = f"layers[{k}]."
            neurons = len(shared["labels"]) if layer is stored.layers[-1] else None
            require_array(at + "weights", layer.weights, [neurons, slots], 0, LEVELS - 1)
            neurons, slots = layer.weights.shape
            wide = f"{inputs + 1} to {MAX_SLOTS} wide"
            require(inputs < slots <= MAX_SLOTS, at + "weights", wide)
            require_array(at + "thresholds", layer.thresholds, [neurons], 1, slots)
            inputs = neurons
        weights, thresholds = zip(*map(msgspec.structs.astuple, stored.layers), strict=True)
        return cls(**shared, weights=weights, thresholds=thresholds)
