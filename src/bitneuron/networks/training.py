"""Trains counter neurons by back-propagation through their exact firing probabilities.

It is quantisation-aware: each forward pass uses the weights as the modulators round them, and the
gradients update the unrounded ones (the straight-through estimator). The optimiser is Adam, with
a cosine schedule, on the softmax cross-entropy of the last layer's rates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bitneuron.hdl.counter_layer import MAX_SLOTS
from bitneuron.hdl.delay import MAX_DELAY
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.counter_network import MAX_COUNTER_LAYERS, longest_delay, slot_inputs
from bitneuron.networks.acceptance.ranges import Ranges, calibrate_ranges
from bitneuron.networks.backends.counter import LEVELS, CounterNetwork, layer_laws
from bitneuron.networks.data.samples import Samples
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.errors import BitneuronError, ParameterError, require_range
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import shown

STEPS = 800
SLOTS = 31
MAX_TRAINED_CLASSES = 64
_BATCH = 32
_ATTEMPTS = 4
_VALIDATION_ROWS = 1024
_HEADROOM = 0.5
"""Less headroom than `compile` gives, since a modulator has only 128 levels."""
_LOGIT_SCALE = 14
"""Scales rates to logits, so that the loss wants margins that a few hundred bits can resolve."""
_WEIGHT_LEARNING_RATE = 0.3
"""One update moves a neuron's count by at most about four times this many standard deviations."""
_THRESHOLD_LEARNING_RATE = 0.1
_FREEZE_THRESHOLDS = 0.6
"""The share of the steps after which thresholds are whole, and only weights move."""


class _Adam:
    """An array of parameters that Kingma and Ba's optimiser updates, within bounds."""

    def __init__(self, values: Floats, low: float, high: float) -> None:
        self.values, self._bounds = values.clip(low, high), (low, high)
        self._mean, self._square = np.zeros((2, *values.shape))

    def descend(self, gradient: Floats, step: int, rate: float) -> None:
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient**2 - self._square)
        mean, square = self._mean / (1 - 0.9**step), self._square / (1 - 0.99**step)
        self.values = (self.values - rate * mean / (np.sqrt(square) + 1e-9)).clip(*self._bounds)


@dataclass
class _Layer:
    weights: _Adam
    thresholds: _Adam
    carried: list[int]
    """The input that each slot carries."""

    @property
    def codes(self) -> Integers:
        """The nearest weights that a modulator can give."""
        return np.rint(self.weights.values * LEVELS).astype(np.int64)


def fit(
    samples: Samples,
    *,
    labels: tuple[str, ...] | None = None,
    ranges: Ranges | None = None,
    hidden: int | Sequence[int] | None = None,
    slots: int | None = None,
    steps: int = STEPS,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
) -> CounterNetwork:
    """A network with `hidden` neurons in each hidden layer and `slots` logical inputs to each.

    Its classes are `labels`, or all that there are. Rows with any other label are left out.
    """
    labels, inputs = labels or samples.distinct_labels(), samples.rows.shape[1]
    classes = samples.classes(labels)
    if classes is None:
        raise BitneuronError("training needs labels")
    require_range("the number of different labels", len(labels), 2, MAX_TRAINED_CLASSES)
    require_range("the number of features", inputs, 1, MAX_SLOTS - 1)
    hidden = np.ravel(min(max(6, 2 * len(labels)), 30) if hidden is None else hidden).tolist()
    require_range("the number of hidden layers", len(hidden), 0, MAX_COUNTER_LAYERS - 1)
    for neurons in hidden:
        require_range("hidden", neurons, 1, MAX_SLOTS - 1)
    fewest = max(inputs, *hidden, 1) + 1
    slots = max(SLOTS, fewest) if slots is None else slots
    require_range("slots", slots, fewest, MAX_SLOTS)
    require_range("steps", steps, 1, 1_000_000)
    _require_delays(hidden, slots, fewest)
    members = [np.flatnonzero(classes == k) for k in range(len(labels))]
    sizes = np.array([len(own) for own in members])
    if not sizes.all():
        raise BitneuronError(f"no row has the label {shown(labels[int(sizes.argmin())])}")

    rng = np.random.default_rng(point_seed(seed, "training"))
    features = calibrate_ranges(
        samples.rows, samples.names, width=WIDTH, given=ranges, headroom=_HEADROOM
    )
    checked = np.concatenate(
        [rng.permutation(own)[: _VALIDATION_ROWS // len(labels)] for own in members]
    )
    in_order, firsts = np.concatenate(members), np.cumsum(sizes) - sizes

    def network(layers: list[_Layer]) -> CounterNetwork:
        return CounterNetwork(
            features=features,
            labels=labels,
            label_column=samples.label_column,
            weights=tuple(layer.codes for layer in layers),
            thresholds=tuple(np.rint(x.thresholds.values).astype(np.int64) for x in layers),
        )

    scores: dict[CounterNetwork, float] = {}
    for attempt in range(_ATTEMPTS):
        layers = [
            _initial_layer(a, b, slots, rng) for a, b in pairwise([inputs, *hidden, len(labels)])
        ]
        # Rare classes are drawn more often than their share, and on a retry as often as any.
        odds = sizes ** (0.0 if attempt else 0.5)
        for step in range(1, steps + 1):
            drawn = rng.choice(len(labels), _BATCH, p=odds / odds.sum())
            rows = samples.rows[in_order[firsts[drawn] + rng.integers(sizes[drawn])]]
            _descend(layers, features.codes(rows) / LEVELS, drawn, step, step / steps)
            progress("training" + " again" * bool(attempt), step / steps)
        trained = network(layers)
        won = _wins_clearly(trained.reference(samples.rows[checked]), classes[checked])
        recalls = np.bincount(classes[checked], won) / np.bincount(classes[checked])
        scores[trained] = recalls.mean() - (recalls.min() == 0)
        # Saturated neurons have no gradient, so a class that is lost stays lost: start again.
        if recalls.min() > 2 / 3:
            break
    return max(scores, key=scores.__getitem__)


def _require_delays(hidden: Sequence[int], slots: int, fewest: int) -> None:
    if longest_delay(hidden, slots) > MAX_DELAY:
        fitting = [n for n in range(fewest, slots) if longest_delay(hidden, n) <= MAX_DELAY]
        raise ParameterError(
            f"two hidden layers of {slots} slots need delay lines of more than {MAX_DELAY:,} bits: "
            + (f"use at most {fitting[-1]} slots" if fitting else "use fewer neurons or features")
            + ", or one hidden layer"
        )


def _wins_clearly(rates: Floats, classes: Integers) -> NDArray[np.bool_]:
    """Whether each row's own class beats every other by a logit of at least 1."""
    own = np.take_along_axis(rates, classes[:, np.newaxis], axis=1)
    return (rates > own - 1 / _LOGIT_SCALE).sum(axis=1) == 1


def _initial_layer(inputs: int, neurons: int, slots: int, rng: np.random.Generator) -> _Layer:
    """Random weights that are alike in all of an input's slots, and majority thresholds."""
    carried = slot_inputs(inputs, slots)
    weights = rng.uniform(0.15, 0.85, (neurons, inputs + 1))[:, carried]
    thresholds = np.full(neurons, (slots + 1) / 2)
    return _Layer(_Adam(weights, 0, 1 - 1 / LEVELS), _Adam(thresholds, 1, slots), carried)


def _descend(
    layers: list[_Layer], rates: Floats, classes: Integers, step: int, elapsed: float
) -> None:
    """One step against the cross-entropy, measured with the weights as the hardware has them."""
    if elapsed > _FREEZE_THRESHOLDS:
        for layer in layers:
            layer.thresholds.values = np.rint(layer.thresholds.values)
    laws = list(layer_laws(rates, [(x.codes / LEVELS, x.thresholds.values) for x in layers]))
    odds = np.exp(_LOGIT_SCALE * laws[-1].rates)
    rate_gradient = odds / odds.sum(axis=1, keepdims=True) - np.eye(odds.shape[1])[classes]
    decay = np.cos(elapsed * np.pi / 2) ** 2
    for layer, law in zip(reversed(layers), reversed(laws), strict=True):
        gradients = law.slopes(rate_gradient)
        layer.weights.descend(
            gradients.weights, step, _WEIGHT_LEARNING_RATE * decay / len(layer.carried) ** 0.5
        )
        if elapsed <= _FREEZE_THRESHOLDS:
            layer.thresholds.descend(gradients.thresholds, step, _THRESHOLD_LEARNING_RATE * decay)
        rate_gradient = gradients.inputs @ np.eye(max(layer.carried) + 1)[layer.carried, :-1]
