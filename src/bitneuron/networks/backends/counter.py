"""Networks of 1995 counter neurons."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from bitneuron.hdl.counter_layer import MAX_SLOTS
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.counter_network import MAX_LAYERS, CounterNetworkRig, slot_inputs
from bitneuron.networks.backends.network import Network
from bitneuron.networks.data.features import Floats, Integers
from bitneuron.sim.designs.design import FIXED
from bitneuron.sim.theory.counter_layer import LayerLaw
from bitneuron.support.fields import Fields

LEVELS = 2**WIDTH
_FACTORS_AT_ONCE = 1 << 17


def layer_laws(rates: Floats, layers: Iterable[tuple[Floats, Floats]]) -> Iterator[LayerLaw]:
    """The law of each layer of weight probabilities and thresholds, from the features' `rates`."""
    for weights, thresholds in layers:
        carried = slot_inputs(rates.shape[1], weights.shape[1])
        law = LayerLaw(np.pad(rates, [(0, 0), (0, 1)])[:, carried], weights, thresholds)
        rates = law.rates
        yield law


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

    def rates(self, rows: Floats) -> list[Floats]:
        """For each layer, the exact chance that each neuron fires, at each of `rows`."""
        layers = [
            (w / LEVELS, t.astype(float))
            for w, t in zip(self.weights, self.thresholds, strict=True)
        ]
        size = max(1, _FACTORS_AT_ONCE // max(w.size * w.shape[1] for w in self.weights))
        batches = np.split(self.features.codes(rows) / LEVELS, range(size, len(rows), size))
        rates = [[law.rates for law in layer_laws(batch, layers)] for batch in batches]
        return [np.concatenate(layer) for layer in zip(*rates, strict=True)]

    def reference(self, rows: Floats) -> Floats:
        return self.rates(rows)[-1]

    def body(self) -> dict[str, Any]:
        layers = zip(self.weights, self.thresholds, strict=True)
        return {"layers": [{"weights": w.tolist(), "thresholds": t.tolist()} for w, t in layers]}

    @classmethod
    def from_fields(cls, fields: Fields, **shared: Any) -> Self:
        if shared["features"].width != WIDTH:
            raise fields.damaged("features.width", str(WIDTH))
        parts, inputs = fields.parts("layers", MAX_LAYERS), len(shared["features"])
        weights: list[Integers] = []
        thresholds = []
        for part in parts:
            neurons = len(shared["labels"]) if part is parts[-1] else None
            slots = weights[0].shape[1] if weights else None
            weights.append(part.integers("weights", [neurons, slots], 0, LEVELS - 1))
            neurons, slots = weights[-1].shape
            if not inputs < slots <= MAX_SLOTS:
                raise part.damaged("weights", f"rows of {inputs + 1} to {MAX_SLOTS} slots")
            thresholds.append(part.integers("thresholds", [neurons], 1, slots))
            inputs = neurons
        return cls(**shared, weights=tuple(weights), thresholds=tuple(thresholds))
