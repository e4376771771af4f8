"""From a float model to the whole numbers of a rate network, with every scale taken from data.

docs/quantiser.md derives it. It only chooses numbers: every count comes from the RTL.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bitneuron.hdl.rate import MAX_LIMIT
from bitneuron.hdl.rigs.network import RateLayer, RateNetworkRig
from bitneuron.networks.acceptance.criteria import Criteria
from bitneuron.networks.backends.network import Scale
from bitneuron.networks.backends.rate.area import RateArea, rate_area
from bitneuron.networks.backends.rate.wires import Wires, pulses
from bitneuron.networks.data.features import Features
from bitneuron.networks.graph.functions import Function, X
from bitneuron.networks.graph.graph import Graph
from bitneuron.support.aliases import Floats, Integers

FEATURE_WIDTHS = (8, 10, 12, 16)
PRECISIONS = (5, 6, 8, 10, 12)
MAX_COLUMN = 12
MAX_PORT_WIDTH = 65_000
"""Amaranth numbers the wires of a design's inputs with 16 bits."""
SHARE = 1 / 3
"""How much of what the criteria allow may go on rounding. The rest is for the streams."""
_WATCHED_ROWS = 64
_WATCHED_STEPS = 64
_SPREADS = 8
"""The standard deviations of unevenness that a neuron's counter has room for, either way."""


@dataclass(frozen=True, eq=False)
class Quantised:
    """The `layers` of a rig. A rate r in layer k stands for `floors[k]` + r `scales[k]`."""

    features: Features
    precision: int
    layers: list[RateLayer]
    floors: list[Floats]
    scales: list[Floats]

    @cached_property
    def lift(self) -> int:
        """What the rig adds to each of the last layer's sums."""
        return self.layers[-1].synapses(self.precision).lift

    @cached_property
    def area(self) -> RateArea:
        """The rig's logic."""
        return rate_area(self.layers, self.features.width, self.precision)

    @cached_property
    def fill(self) -> int:
        """The clocks of a run, besides one for each bit."""
        shape = {"width": self.features.width, "precision": self.precision}
        return RateNetworkRig(layers=self.layers, **shape).clocks(0)

    def mean_sums(self, rows: Floats) -> Floats:
        """The rounded model: what the counts for each bit tend to on endless streams."""
        rates = self.features.codes(rows) / 2**self.features.width
        for layer in self.layers:
            weights = np.add(layer.weights, layer.coarse or 0)
            rates = (rates @ weights.T + layer.biases) / 2**self.precision
            if layer.thresholds:
                rates = np.clip(rates / layer.thresholds, 0, 1)
        return rates + self.lift


def quantise(
    model: Graph, features: Features, criteria: Criteria, ending: Function | None
) -> tuple[Quantised, Scale]:
    """The narrowest features and weights that pass the `criteria`, on endless streams.

    `ending` is what the host applies to the outputs, or None if they are a classifier's scores.
    """
    finish = ending or X
    for width in (w for w in FEATURE_WIDTHS if w * model.inputs <= MAX_PORT_WIDTH):
        features = replace(features, width=width)
        if criteria.evaluate(
            finish(model(features.rounded(criteria.test_points))), SHARE / 2
        ).passes:
            break
    for precision in PRECISIONS:
        quantised, gains = _rounded(model, features, criteria, precision, scores=ending is None)
        offsets = (
            model(criteria.typical_points) - gains * quantised.mean_sums(criteria.typical_points)
        ).mean(axis=0)
        scale = Scale(offsets * (ending is not None), gains, finish)
        if criteria.evaluate(scale(quantised.mean_sums(criteria.test_points)), SHARE).passes:
            break
    return quantised, scale


def _rounded(
    model: Graph, features: Features, criteria: Criteria, precision: int, *, scores: bool
) -> tuple[Quantised, Floats]:
    """The layers in whole numbers, and what a sum of 1 is worth at each output."""
    rates, exact = (
        features.codes(criteria.typical_points) / 2**features.width,
        criteria.typical_points,
    )
    extreme = np.concatenate([criteria.extreme_points, exact])
    scale = features.resolution * 2**features.width
    # Some rows are watched for their first steps, to see how unevenly the sums arrive.
    watched = slice(None, None, -(-len(rates) // _WATCHED_ROWS))
    steps = np.arange(1.0, _WATCHED_STEPS + 1)[:, np.newaxis, np.newaxis]
    bits = np.arange(features.width)
    digits = features.codes(exact[watched]) >> bits[:, np.newaxis, np.newaxis] & 1
    ones = np.tensordot(pulses(steps[:, 0], features.width - bits), digits, 1)
    layers, floors, scales = [], [], []
    for k, layer in enumerate(model.chain):
        weights, hidden = layer.weights * scale[:, np.newaxis], layer is not model.chain[-1]
        sums, extreme = layer(exact if k else features.rounded(exact)), layer(extreme)
        if not np.abs(extreme).max() < 1e150:
            raise model.not_finite(2 * k)
        thresholds = np.empty(0, np.int64)
        if hidden:
            exact, extreme = np.maximum(sums, 0), np.maximum(extreme, 0)
            # A neuron that is always on spends no rate on the part that never changes.
            floors.append(np.maximum(extreme.min(axis=0) - np.ptp(extreme, axis=0) / 8, 0))
            scale = extreme.max(axis=0) - floors[-1]
            weights, sums = weights * (scale > 0), (sums - floors[-1]) * (scale > 0)
            thresholds, unit = _thresholds(scale, _unit(weights, rates))
            scale = np.where(scale > 0, thresholds * unit, 0)
        elif scores:
            # What is added to every class's score changes nothing, so it need not be built.
            common = np.quantile(weights, 0.5, axis=1, method="lower")
            weights, sums = weights - common[:, np.newaxis], sums - (rates @ common)[:, np.newaxis]
            sums -= sums.mean(axis=0).max()
            unit = _shared_unit(weights, rates)
        else:
            # The host adds the constant, so the hardware needs no bias.
            unit, sums = _unit(weights, rates), rates @ weights
        unit = np.where(unit > 0, unit, 1)
        wires = Wires.nearest(weights / unit, precision, (rates > 0).mean(axis=0))
        # Each bias takes up the mean of what rounding has cost so far.
        products = rates @ wires.weights
        reach = np.abs(wires.weights).sum(axis=0).max() + thresholds.max(initial=1)
        biases = np.clip((sums / unit - products).mean(axis=0), -2 * reach, 2 * reach)
        biases = np.rint(biases * 2**precision).astype(np.int64)
        coarse = wires.coarse.T.tolist() if wires.coarse.any() else []
        layers.append(
            RateLayer(wires.fine.T.tolist(), biases.tolist(), thresholds.tolist(), coarse)
        )
        if hidden:
            means = products + biases / 2**precision
            lead = wires.delivered(ones) - steps * products[watched]
            limits, offsets, ones = _counters(steps, means[watched], lead, thresholds, wires)
            layers[-1] = replace(layers[-1], limits=limits.tolist(), offsets=offsets.tolist())
            rates = np.clip(means / thresholds, 0, 1)
            scales.append(scale)
    return Quantised(features, precision, layers, floors, scales), np.resize(unit, model.outputs)


def _counters(
    steps: Floats, means: Floats, lead: Floats, thresholds: Integers, wires: Wires
) -> tuple[Integers, Integers, Floats]:
    """Each neuron's limit and offset, and its ones after `steps`, when its sum is `lead` ahead."""
    # A pulse is never taken back, so the output follows the highest that the sum has been.
    highest, firing = np.maximum.accumulate(steps * means + lead), means > 0
    ahead = ((highest[-1] - steps[-1] * means) * firing).sum(axis=0) / (firing.sum(axis=0) + 1)
    # A bias's own fraction is rounded too, by up to a pulse.
    spread = np.sqrt(np.square(lead).mean(axis=(0, 1)) + 1 / 4)
    offsets = np.maximum(np.rint((thresholds + 1) / 2 + ahead), 1)
    # An input that was never seen to fire may yet bring its whole weight at once.
    needed = thresholds + _SPREADS * spread + np.abs(wires.weights).max(axis=0)
    limits = np.minimum(2 ** np.ceil(np.log2(np.maximum(needed, offsets))), MAX_LIMIT).astype(
        np.int64
    )
    offsets = np.minimum(offsets, limits).astype(np.int64)
    return limits, offsets, np.clip((highest - offsets) // thresholds + 1, 0, steps)


def _unit(weights: Floats, rates: Floats) -> Floats:
    """What a wire in column 0 is worth: a quarter of a typical weight, of the inputs that vary.

    Smaller weights share column 0, where their streams' errors no longer matter.
    """
    variance = rates.var(axis=0) + 1e-12
    typical = np.sqrt(variance @ weights**2 / variance.sum())
    return np.maximum(typical / 4, np.abs(weights).max(axis=0) / 2 ** (MAX_COLUMN - 1))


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
