"""From a float model to the whole numbers of a rate network, with every scale taken from data.

This is arithmetic on weights and on mean rates. It predicts no count: the RTL gives those.
"""

from dataclasses import dataclass, replace

import numpy as np

from bitneuron.hdl.rigs.network import RateLayer
from bitneuron.networks.backends.network import Scale
from bitneuron.networks.data.features import Features, Floats, Integers
from bitneuron.networks.data.gates import Gates
from bitneuron.networks.graph.functions import Function, X
from bitneuron.networks.graph.graph import Graph
from bitneuron.support.errors import BitneuronError

WIDTHS = (8, 12, 16)
PRECISIONS = (5, 6, 8, 10, 12)
MAX_COLUMN = 12
MAX_PORT_WIDTH = 65_000
"""Amaranth numbers the wires of a design's inputs with 16 bits."""
SHARE = 1 / 3
"""How much of what the gates allow may go on rounding. The rest is for the streams."""


@dataclass(frozen=True, eq=False)
class Quantised:
    """The `layers` of a rig. A rate r in layer k stands for `floors[k]` + r `scales[k]`."""

    features: Features
    precision: int
    layers: list[RateLayer]
    floors: list[Floats]
    scales: list[Floats]

    def mean_sums(self, rows: Floats) -> Floats:
        """The rounded model: what the counts for each bit tend to on endless streams."""
        rates = self.features.codes(rows) / 2**self.features.width
        for layer in self.layers:
            rates = (rates @ np.array(layer.weights).T + layer.biases) / 2**self.precision
            if layer.thresholds:
                rates = np.clip(rates / layer.thresholds, 0, 1)
        return rates + self.layers[-1].lift(self.precision)


def quantise(
    model: Graph, features: Features, gates: Gates, ending: Function | None
) -> tuple[Quantised, Scale]:
    """The narrowest features and weights that pass the `gates`, on endless streams.

    `ending` is what the host applies to the outputs, or None if they are a classifier's scores.
    """
    finish = ending or X
    for width in (w for w in WIDTHS if w * model.inputs <= MAX_PORT_WIDTH):
        features = replace(features, width=width)
        if gates.judge(finish(model(features.rounded(gates.rows))), SHARE / 2).keeps:
            break
    for precision in PRECISIONS:
        quantised, gains = _rounded(model, features, gates, precision, scores=ending is None)
        offsets = (model(gates.usual) - gains * quantised.mean_sums(gates.usual)).mean(axis=0)
        scale = Scale(offsets * (ending is not None), gains, finish)
        if gates.judge(scale(quantised.mean_sums(gates.rows)), SHARE).keeps:
            break
    return quantised, scale


def _rounded(
    model: Graph, features: Features, gates: Gates, precision: int, *, scores: bool
) -> tuple[Quantised, Floats]:
    """The layers in whole numbers, and what a sum of 1 is worth at each output."""
    rates, exact = features.codes(gates.usual) / 2**features.width, gates.usual
    extreme = np.concatenate([gates.extreme, exact])
    scale = features.step * 2**features.width
    layers, floors, scales = [], [], []
    for k, layer in enumerate(model.chain):
        weights, hidden = layer.weights * scale[:, np.newaxis], layer is not model.chain[-1]
        sums, extreme = layer(exact if k else features.rounded(exact)), layer(extreme)
        if not np.abs(extreme).max() < 1e150:
            raise BitneuronError(f"{model.title(2 * k)} overflows on the data")
        if hidden:
            exact, extreme = np.maximum(sums, 0), np.maximum(extreme, 0)
            # A neuron that is always on spends no rate on the part that never changes.
            floors.append(np.maximum(extreme.min(axis=0) - np.ptp(extreme, axis=0) / 8, 0))
            scale = extreme.max(axis=0) - floors[-1]
            weights, sums = weights * (scale > 0), (sums - floors[-1]) * (scale > 0)
            thresholds, unit = _thresholds(scale, _unit(weights, rates))
            scale = np.where(scale > 0, thresholds * unit, 0)
        elif not scores:
            # The host adds the constant, so the bias only has to be near.
            thresholds, unit = np.empty(0, np.int64), _unit(weights, rates)
            sums = rates @ weights
        else:
            # What is added to every class's score changes nothing, so it need not be built.
            common = np.quantile(weights, 0.5, axis=1, method="lower")
            weights, sums = weights - common[:, np.newaxis], sums - (rates @ common)[:, np.newaxis]
            sums -= sums.mean(axis=0).max()
            thresholds, unit = np.empty(0, np.int64), _shared_unit(weights, rates)
        unit = np.where(unit > 0, unit, 1) / 2**precision
        whole = _significant(weights / unit, precision)
        # Each bias takes up the mean of what rounding has cost so far.
        products = rates @ whole
        reach = np.abs(whole).sum(axis=0).max() + (thresholds.max(initial=1) << precision)
        biases = np.rint(np.clip((sums / unit - products).mean(axis=0), -2 * reach, 2 * reach))
        layers.append(RateLayer(whole.T.tolist(), biases.astype(int).tolist(), thresholds.tolist()))
        if hidden:
            rates = np.clip((products + biases) / 2**precision / thresholds, 0, 1)
            scales.append(scale)
    return Quantised(features, precision, layers, floors, scales), np.resize(
        unit * 2**precision, model.outputs
    )


def _unit(weights: Floats, rates: Floats) -> Floats:
    """What a wire in column 0 is worth: half of a typical weight, of the inputs that vary.

    Smaller weights share column 0, where their streams' errors no longer matter.
    """
    variance = rates.var(axis=0) + 1e-12
    typical = np.sqrt(variance @ weights**2 / variance.sum())
    return np.maximum(typical / 2, np.abs(weights).max(axis=0) / 2 ** (MAX_COLUMN - 1))


def _shared_unit(weights: Floats, rates: Floats) -> Floats:
    """One unit for all classes, fine enough for the difference between the two most alike."""
    pairs = range(1, weights.shape[1])
    units = np.concatenate([_unit(weights[:, k:] - weights[:, :-k], rates) for k in pairs])
    finest = units[units > 0].min() if units.any() else 0
    return np.maximum(finest, np.abs(weights).max() / 2 ** (MAX_COLUMN - 1))


def _thresholds(highest: Floats, unit: Floats) -> tuple[Integers, Floats]:
    """Powers of two, and units near `unit` at which a rate of 1 is a neuron's `highest` output."""
    with np.errstate(all="ignore"):
        powers = np.clip(np.nan_to_num(np.rint(np.log2(highest / unit))), 0, MAX_COLUMN)
    thresholds = 2 ** powers.astype(np.int64)
    return thresholds, np.maximum(highest / thresholds, unit / np.sqrt(2))


def _significant(values: Floats, precision: int) -> Integers:
    """The nearest whole numbers with `precision` significant bits."""
    spacing = 2.0 ** np.maximum(np.frexp(values)[1] - precision, 0)
    return (np.rint(values / spacing) * spacing).astype(np.int64)
