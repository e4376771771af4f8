"""Post-training quantisation of a perceptron into the integers of a rate network.

Every activation is a *rate* from 0 to 1: the share of ones in its stream. Layer by layer:

1. Calibration gives each hidden neuron its range. Rate 0 stands for its `floor`, and rate 1 for
   the floor plus its `scale`. The next layer's weights absorb both.
2. A neuron's weights are divided by its `unit`, the value of one pulse on the least significant
   input of its adder, and rounded.
3. The bias absorbs the mean error so far: bias correction.
4. The neuron's accumulator is sized from the discrepancy of its input streams, which is how far
   their running sum strays from its mean.

docs/internals/unrolled.md derives the formulas.
This only chooses numbers: every count comes from the RTL.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitneuron.hdl.rate import MAX_LIMIT
from bitneuron.hdl.rigs.network import RateLayer, RateNetworkRig
from bitneuron.networks.acceptance.criteria import VALUE_ERROR, Criteria
from bitneuron.networks.backends.network import Scale
from bitneuron.networks.backends.rate.area import RateArea, rate_area
from bitneuron.networks.backends.rate.wires import Wires, pulses
from bitneuron.networks.data.features import Features
from bitneuron.networks.graph.functions import Function, X
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Dense
from bitneuron.support.aliases import Floats, Integers

FEATURE_WIDTHS = (8, 10, 12, 16)
PRECISIONS = (5, 6, 8, 10, 12)
"""The significant bits that a weight may have."""
MAX_EXPONENT = 12
MAX_PORT_WIDTH = 65_000
"""Amaranth numbers the wires of a design's inputs with 16 bits."""
ROUNDING_BUDGET = 1 / 3
"""The share of the tolerances that rounding may use. The rest is for the streams' finite length."""
_TRACED_ROWS, _TRACED_STEPS = 64, 64
"""The streams' discrepancy is measured on so many rows, over their first steps."""
_ACCUMULATOR_DEVIATIONS = 8
"""The standard deviations of discrepancy that an accumulator holds, either way."""
_NEGLIGIBLE = 1 / 256
"""A neuron is pruned if it can move no later sum by this many of its standard deviations."""


@dataclass(frozen=True, eq=False)
class Quantised:
    """The whole numbers of the hardware's `layers`.

    A rate r in hidden layer k stands for `floors[k]` + r `scales[k]`.
    """

    features: Features
    precision: int
    layers: list[RateLayer]
    floors: list[Floats]
    scales: list[Floats]

    @cached_property
    def area(self) -> RateArea:
        """The rig's logic."""
        return rate_area(self.layers, self.features.width, self.precision)

    @cached_property
    def pipeline_clocks(self) -> int:
        """The clocks of a run, besides one for each bit."""
        rig = RateNetworkRig(
            layers=self.layers, width=self.features.width, precision=self.precision
        )
        return rig.clocks(0)

    @cached_property
    def _output_offset(self) -> int:
        """What the last layer adds to every sum, so that none is negative."""
        return self.layers[-1].synapses(self.precision).lift

    def mean_sums(self, rows: Floats) -> Floats:
        """The rounded model: what the counts for each bit tend to on endless streams."""
        return self._on_endless_streams(rows)[0] + self._output_offset

    def saturates(self, rows: Floats) -> NDArray[np.bool_]:
        """For each row, whether a hidden neuron is driven beyond its range."""
        return self._on_endless_streams(rows)[1]

    def _on_endless_streams(self, rows: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        rates = self.features.codes(rows) / 2**self.features.width
        saturated = np.zeros(len(rows), bool)
        for layer in self.layers:
            # A weight is the sum of a fine part and, if it has one, a coarse power of two.
            weights = np.add(layer.weights, layer.coarse or 0)
            rates = (rates @ weights.T + layer.biases) / 2**self.precision
            if layer.thresholds:
                wanted = rates / layer.thresholds
                rates = np.clip(wanted, 0, 1)
                # Below rate 0, a neuron is simply off, unless its floor is above 0.
                is_error = (wanted > 1) | np.array(layer.always_on or False)
                saturated |= (is_error & (np.abs(wanted - rates) > VALUE_ERROR / 2)).any(axis=1)
        return rates, saturated


def quantise(
    model: Graph, features: Features, criteria: Criteria, host_activation: Function | None
) -> tuple[Quantised, Scale]:
    """The narrowest features and weights that meet `criteria`, on endless streams.

    The host applies `host_activation` to the outputs. It is None if they are a classifier's scores.
    """
    classifier, activation = host_activation is None, host_activation or X
    points, typical = criteria.test_points, criteria.typical_points
    widths = [features.width] if features.integer_type else FEATURE_WIDTHS
    for width in (each for each in widths if each * model.inputs <= MAX_PORT_WIDTH):
        features = replace(features, width=width)
        outputs = activation(model(features.rounded(points)))
        if criteria.evaluate(outputs, ROUNDING_BUDGET / 2).passes:
            break
    for precision in PRECISIONS:
        quantiser = _LayerQuantiser(model, features, criteria, precision)
        quantised, gains = quantiser.run(classifier=classifier)
        offsets = (model(typical) - gains * quantised.mean_sums(typical)).mean(axis=0)
        scale = Scale(np.zeros_like(gains) if classifier else offsets, gains, activation)
        if criteria.evaluate(scale(quantised.mean_sums(points)), ROUNDING_BUDGET).passes:
            break
    return quantised, scale


class _Rounded(NamedTuple):
    """A layer's `wires`, and its integer `biases`, which are in units of 2^-precision."""

    wires: Wires
    biases: Integers

    def layer(self, thresholds: list[int]) -> RateLayer:
        coarse = self.wires.coarse.T.tolist() if self.wires.coarse.any() else []
        return RateLayer(self.wires.fine.T.tolist(), self.biases.tolist(), thresholds, coarse)


class _LayerQuantiser:
    """Quantises a perceptron's layers in order. Its fields describe the next layer's inputs."""

    def __init__(
        self, model: Graph, features: Features, criteria: Criteria, precision: int
    ) -> None:
        self.model, self.features, self.precision = model, features, precision
        typical = criteria.typical_points
        self.floor = features.low
        self.scale = features.resolution * 2**features.width
        self.rates = features.codes(typical) / 2**features.width
        """In the quantised network, on the typical points."""
        self.typical = features.rounded(typical)
        self.extreme = np.concatenate([criteria.extreme_points, typical])
        """This and `typical` are values in the float model."""

        self.traced = slice(None, None, ceil(len(typical) / _TRACED_ROWS))
        self.steps = np.arange(1.0, _TRACED_STEPS + 1)[:, np.newaxis, np.newaxis]
        bits = np.arange(features.width)
        digits = (features.codes(typical[self.traced]) >> bits[:, np.newaxis, np.newaxis]) & 1
        self.ones = np.tensordot(pulses(self.steps[:, 0], features.width - bits), digits, 1)
        """The ones in each input's stream so far, by [step, traced row, input]."""

    def run(self, *, classifier: bool) -> tuple[Quantised, Floats]:
        """The network, and what a sum of 1 is worth at each output."""
        chain, layers, floors, scales = self.model.chain, [], [], []
        for k, layer in enumerate(chain):
            if not np.abs(layer(self.extreme)).max() < 1e150:
                raise self.model.not_finite(2 * k)
            if layer is not chain[-1]:
                layers.append(self._hidden(layer, chain[k + 1]))
                floors.append(self.floor)
                scales.append(self.scale)
        last, unit = self._output(chain[-1], classifier)
        quantised = Quantised(self.features, self.precision, [*layers, last], floors, scales)
        return quantised, np.resize(unit, self.model.outputs)

    def _hidden(self, layer: Dense, following: Dense) -> RateLayer:
        weights = layer.weights * self.scale[:, np.newaxis]
        sums, extreme_sums = layer(self.typical), layer(self.extreme)
        self.typical, self.extreme = np.maximum(sums, 0), np.maximum(extreme_sums, 0)
        # A neuron that is always on spends no rate on the part that never changes.
        floor = np.maximum(self.extreme.min(axis=0) - np.ptp(self.extreme, axis=0) / 8, 0)
        scale = self.extreme.max(axis=0) - floor

        # One that never fired may yet do so. Interval arithmetic bounds it over all inputs.
        bound = np.maximum(layer(self.floor)[0] + np.maximum(weights, 0).sum(axis=0), 0)
        effect = bound[:, np.newaxis] * np.abs(following.weights)
        matters = (effect > _NEGLIGIBLE * following(self.typical).std(axis=0)).any(axis=1)
        reserve = np.minimum(bound, np.ptp(extreme_sums, axis=0) / 8)
        scale = np.where(matters & ~self.extreme.any(axis=0), reserve, scale)

        is_built = scale > 0
        weights, sums = weights * is_built, (sums - floor) * is_built
        thresholds, unit = _thresholds(scale, _unit(weights, self.rates))
        rounded = self._round(weights, sums, unit, int(thresholds.max()))
        products = self.rates @ rounded.wires.weights
        means = products + rounded.biases / 2**self.precision
        # The weighted pulses that have arrived by each step, less their mean.
        discrepancy = rounded.wires.delivered(self.ones) - self.steps * products[self.traced]
        limits, offsets = self._size_accumulators(
            means[self.traced], discrepancy, thresholds, rounded.wires
        )
        self.floor, self.scale = floor, np.where(is_built, thresholds * unit, 0)
        self.rates = np.clip(means / thresholds, 0, 1)
        return replace(
            rounded.layer(thresholds.tolist()),
            limits=limits.tolist(),
            offsets=offsets.tolist(),
            always_on=(is_built & (floor > 0)).tolist(),
        )

    def _output(self, layer: Dense, classifier: bool) -> tuple[RateLayer, Floats]:
        weights = layer.weights * self.scale[:, np.newaxis]
        if classifier:
            # What is added to every class's score changes nothing, so it need not be built.
            common = np.quantile(weights, 0.5, axis=1, method="lower")
            weights = weights - common[:, np.newaxis]
            sums = layer(self.typical) - (self.rates @ common)[:, np.newaxis]
            sums -= sums.mean(axis=0).max()
            unit = _shared_unit(weights, self.rates)
        else:
            # The host adds the constant, so the hardware needs no bias.
            unit, sums = _unit(weights, self.rates), self.rates @ weights
        unit = np.where(unit > 0, unit, 1)
        return self._round(weights, sums, unit, threshold=1).layer([]), unit

    def _round(self, weights: Floats, sums: Floats, unit: Floats, threshold: int) -> _Rounded:
        """`weights` in units, with the biases that make their sums right on average."""
        unit = np.where(unit > 0, unit, 1)
        wires = Wires.nearest(weights / unit, self.precision, (self.rates > 0).mean(axis=0))
        biases = (sums / unit - self.rates @ wires.weights).mean(axis=0)
        # A larger bias than this would decide the neuron's output whatever its inputs.
        bound = 2 * (np.abs(wires.weights).sum(axis=0).max() + threshold)
        biases = np.rint(np.clip(biases, -bound, bound) * 2**self.precision)
        return _Rounded(wires, biases.astype(np.int64))

    def _size_accumulators(
        self, means: Floats, discrepancy: Floats, thresholds: Integers, wires: Wires
    ) -> tuple[Integers, Integers]:
        """Where each accumulator saturates, and how far below its threshold it starts.

        It also sets `self.ones` to the counts of the neurons' outputs, for the next layer.
        """
        # A pulse is never taken back, so the output follows the highest that the sum has been.
        peak = np.maximum.accumulate(self.steps * means + discrepancy)
        firing = means > 0
        overshoot = (peak[-1] - self.steps[-1] * means) * firing
        mean_overshoot = overshoot.sum(axis=0) / (firing.sum(axis=0) + 1)
        # Starting half a threshold down rounds the count of pulses to the nearest.
        offsets = np.maximum(np.rint((thresholds + 1) / 2 + mean_overshoot), 1)
        # A bias's own fraction is rounded too, by up to a pulse.
        deviation = np.sqrt(np.square(discrepancy).mean(axis=(0, 1)) + 1 / 4)
        # An input that was never seen to fire may yet bring its whole weight at once.
        needed = (
            thresholds + _ACCUMULATOR_DEVIATIONS * deviation + np.abs(wires.weights).max(axis=0)
        )
        largest = np.maximum(needed, offsets)
        exponents = np.log2(largest)
        limits = 2 ** np.ceil(exponents)
        limits = np.minimum(limits, MAX_LIMIT).astype(np.int64)
        offsets = np.minimum(offsets, limits).astype(np.int64)
        self.ones = np.clip((peak - offsets) // thresholds + 1, 0, self.steps)
        return limits, offsets


def _unit(weights: Floats, rates: Floats) -> Floats:
    """For each neuron, a quarter of a typical weight, among the inputs that vary.

    Smaller weights share the exponent 0, where their streams' errors no longer matter.
    """
    variance = rates.var(axis=0) + 1e-12
    typical = np.sqrt(variance @ weights**2 / variance.sum())
    return np.maximum(typical / 4, np.abs(weights).max(axis=0) / 2 ** (MAX_EXPONENT - 1))


def _shared_unit(weights: Floats, rates: Floats) -> Floats:
    """One unit for all classes, fine enough for the difference between the two most alike."""
    distances = range(1, weights.shape[1])
    units = np.concatenate([_unit(weights[:, k:] - weights[:, :-k], rates) for k in distances])
    finest = units[units > 0].min() if units.any() else 0
    return np.maximum(finest, np.abs(weights).max() / 2 ** (MAX_EXPONENT - 1))


def _thresholds(scale: Floats, unit: Floats) -> tuple[Integers, Floats]:
    """Thresholds that are powers of two, and units near `unit` that make their product `scale`."""
    with np.errstate(all="ignore"):
        exponents = np.clip(np.nan_to_num(np.rint(np.log2(scale / unit))), 0, MAX_EXPONENT)
    thresholds = 2 ** exponents.astype(np.int64)
    return thresholds, np.maximum(scale / thresholds, unit / np.sqrt(2))
