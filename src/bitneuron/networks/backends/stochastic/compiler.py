"""Compiles a model into a network of stochastic neurons.

It goes through the layers in order, and keeps track of what each stream means: a share r of ones
stands for offset + scale * r, with one pair of numbers for each channel. Each layer's weights take
up the scales of its inputs, and its biases their offsets. So any block will do whose curve has the
shape of the model's activation, whatever its gain and whatever level it gives for 0.
"""

from dataclasses import dataclass
from math import ceil, prod

import msgspec
import numpy as np

from bitneuron.hdl.arithmetic import MAX_ADDENDS
from bitneuron.networks.backends.network import Scale
from bitneuron.networks.backends.stochastic import scaling
from bitneuron.networks.backends.stochastic.chain import Step, chain_of
from bitneuron.networks.backends.stochastic.network import (
    CompiledStep,
    StochasticNetwork,
    Synapses,
    meaning_of,
)
from bitneuron.networks.backends.stochastic.neurons import Activation, measure
from bitneuron.networks.backends.stochastic.options import NeuronChoice
from bitneuron.networks.compiler import CompileJob
from bitneuron.networks.data.features import MAX_NEURONS, Features
from bitneuron.networks.graph.functions import X
from bitneuron.networks.graph.graph import require_limit
from bitneuron.networks.graph.layers import Conv, MaxPool
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError, ParameterError

MAX_LAYER_WEIGHTS = 65_536
TYPICAL_BITS = 1024
"""The stream length that the scales are chosen for, unless a longer one is given."""
_LONGEST_MEASUREMENT = 8192
_TYPICAL_VALUES, _QUANTILES = 1 << 22, 1024


def compile_stochastic(job: CompileJob, neuron: NeuronChoice) -> StochasticNetwork:
    """The model with `neuron` in every hidden layer. Calibration then finds the stream length."""
    require_limit(len(job.features), MAX_NEURONS, "features to take at once")
    graph, last_activation = job.graph.split_last_activation()
    steps = chain_of(graph)
    if not isinstance(steps[-1].layer, Conv):
        raise BitneuronError("stochastic neurons need a model whose last layer has weights")
    features = _channel_ranges(job, steps[0], neuron.style.precision + 1)
    # The test points begin with rows of the data. Those that follow are interpolated.
    rows = job.criteria.test_points[: len(job.criteria.row_indices)]
    widest = max(prod(step.writes) for step in steps)
    tensor = features.clipped(rows[:: ceil(len(rows) * widest / _TYPICAL_VALUES)])

    previous = meaning_of(features, steps[0])
    quantised = []
    for k, step in enumerate(steps):
        job.progress("scaling", k / len(steps))
        tensor = tensor.reshape(-1, *step.reads)
        last = step is steps[-1]
        if isinstance(step.layer, MaxPool):
            if (previous.scales < 0).any():
                raise ParameterError(f"{step.title} is a max-pool of streams that are inverted")
            previous = CompiledStep(previous.offsets, previous.scales)
        elif step.averages and not last:
            total = step.layer.weights.sum(axis=(1, 2, 3))
            previous = CompiledStep(
                total * previous.offsets + step.layer.biases, total * previous.scales
            )
        else:
            # All of a classifier's scores may move together, unless something tells them apart.
            centred = (
                last and bool(job.labels) and last_activation == X and step.writes[1:] == (1, 1)
            )
            layer = _Layer.of(step, previous, tensor, neuron, centred)
            previous = layer.as_output(bool(job.labels)) if last else layer.as_hidden(job.bits)
        tensor = step(tensor)
        if step.function:
            # Each channel's range on the calibration data.
            seen = np.array([tensor.min(axis=(0, 2, 3)), tensor.max(axis=(0, 2, 3))])
            previous = msgspec.structs.replace(previous, seen=seen)
        quantised.append(previous)

    places = prod(steps[-1].writes[1:])
    scale = Scale(previous.offsets.repeat(places), previous.scales.repeat(places), last_activation)
    return StochasticNetwork(
        features=features,
        scale=scale,
        model=job.model.graph,
        graph=job.graph,
        style=neuron.style,
        quantised=quantised,
        **job.network_fields,
    )


def _channel_ranges(job: CompileJob, first: Step, width: int) -> Features:
    """One range for each channel, as its places share their weights. Padding adds 0 to it."""
    low = job.features.low.reshape(first.reads[0], -1).min(axis=1)
    high = job.features.high.reshape(first.reads[0], -1).max(axis=1)
    if any(first.layer.window.padding):
        low, high = np.minimum(low, 0), np.maximum(high, 0)
    places = prod(first.reads[1:])
    return Features(job.features.names, low.repeat(places), high.repeat(places), width)


@dataclass(frozen=True, eq=False)
class _Layer:
    """A layer's float sums in terms of its input streams: `weights` @ u + `biases`.

    u is a stream's share of ones in the signed encoding, and its bipolar value in the other. `mean`
    is the typical u of each input, and `zero` the share of ones that stands for 0. `sums` has
    typical sums, with a column for each channel.
    """

    step: Step
    choice: NeuronChoice
    weights: Floats
    biases: Floats
    mean: Floats
    zero: Floats
    sums: Floats

    @classmethod
    def of(
        cls, step: Step, inputs: CompiledStep, tensor: Floats, choice: NeuronChoice, centred: bool
    ) -> _Layer:
        conv = step.layer
        assert isinstance(conv, Conv)
        # A grouped convolution is a full one whose other weights are 0.
        groups = conv.weights.reshape(conv.groups, -1, conv.weights[0].size)
        weights = np.einsum("gh,gow->gohw", np.eye(conv.groups), groups).reshape(
            len(conv.biases), -1
        )
        require_limit(weights.size, MAX_LAYER_WEIGHTS, f"weights in {step.title}")
        cells = prod(conv.window.size)
        offsets, scales = inputs.offsets.repeat(cells), inputs.scales.repeat(cells)
        divisor = np.where(scales == 0, np.inf, scales)
        mean = ((tensor.mean(axis=(0, 2, 3)).repeat(cells) - offsets) / divisor).clip(0, 1)
        zero = (-offsets / divisor).clip(0, 1) * any(conv.window.padding)
        if choice.bipolar:
            offsets, scales, mean = offsets + scales / 2, scales / 2, 2 * mean - 1
        table = np.column_stack([weights * scales, conv.biases + weights @ offsets])
        if centred:
            # Only the differences between scores count, so the weights can be centred.
            table -= (table.max(axis=0) + table.min(axis=0)) / 2
        every = np.sort(np.moveaxis(conv(tensor), 1, -1).reshape(-1, len(weights)), axis=0)
        sums = every[((np.arange(_QUANTILES) + 0.5) * len(every) / _QUANTILES).astype(int)]
        return cls(step, choice, table[:, :-1], table[:, -1], mean, zero, sums)

    @property
    def _ones_per_unit(self) -> float:
        """How many more of the adder's wires are 1 when the scaled sum grows by 1."""
        return 0.5 if self.choice.bipolar else 1

    def _largest_gains(self) -> Floats:
        """The most that each channel's weights can be multiplied by."""
        sizes, bias = np.abs(self.weights), np.abs(self.biases)
        if self.choice.style.adder == "weighted":
            limit = sizes.sum(axis=1) + bias
        else:
            limit = np.maximum(
                sizes.max(axis=1), bias / (self.choice.bias_inputs or sizes.shape[1])
            )
        return 1 / np.where(limit > 0, limit, 1)

    def _wires(self, gains: Floats) -> int:
        """The adder's inputs: enough that half of them are 1 for a sum of 0, up to `gains`."""
        if self.choice.style.adder == "weighted":
            return 1
        bias = gains * self.biases
        if self.choice.bipolar:
            extra = self.choice.bias_inputs or max(ceil(np.abs(bias).max()), 1)
            wires = self.weights.shape[1] + extra
        else:
            adding, subtracting = (self.weights > 0).sum(axis=1), (self.weights < 0).sum(axis=1)
            half = np.maximum(adding + bias.clip(0), subtracting - bias.clip(max=0))
            wires = 2 * max(ceil(half.max()), 1)
        require_limit(wires, MAX_ADDENDS, f"inputs of one adder in {self.step.title}")
        return wires

    def _synapses(self, gains: Floats, wires: int, activation: Activation | None) -> Synapses:
        """The weights times `gains`, rounded. The biases make up for the mean rounding error."""
        one, exact = 1 << self.choice.style.precision, self.weights * gains[:, np.newaxis]
        weighted = self.choice.style.adder == "weighted"
        weights = np.trunc(exact * one) if weighted else np.rint(exact * one)
        bias = gains * self.biases + (exact - weights / one) @ self.mean
        if weighted:
            left = one - np.abs(weights).sum(axis=1)
            biases = np.rint(bias * one).clip(-left, left)
        else:
            if self.choice.bipolar:
                free = np.full(len(bias), wires - weights.shape[1])
                ones = (free + bias) / 2
            else:
                # The wire of a negative product is inverted, and so is 1 while the product is 0.
                free = wires - np.count_nonzero(weights, axis=1)
                ones = wires / 2 - (weights < 0).sum(axis=1) + bias
            biases = np.rint(ones * one).clip(0, free * one)
        padding = np.rint(self.zero * one).astype(np.int64)
        return Synapses(
            weights.astype(np.int64), biases.astype(np.int64), padding, wires, activation
        )

    def as_output(self, is_classifier: bool) -> CompiledStep:
        """The last layer, whose adders are counted. Scores must all have one scale."""
        gains = self._largest_gains()
        if is_classifier:
            gains = np.full_like(gains, gains.min())
        wires = self._wires(gains)
        counted = wires if self.choice.style.adder == "apc" else 1
        scales = wires / counted / (gains * self._ones_per_unit)
        return CompiledStep(-counted / 2 * scales, scales, self._synapses(gains, wires, None))

    def as_hidden(self, bits: int | None) -> CompiledStep:
        """A layer of neurons, with the size of block and the scales that fit best."""
        function, bits = self.step.function, max(bits or 0, TYPICAL_BITS)
        if function is None:
            raise ParameterError(f"{self.step.title} has no activation for a neuron to stand for")
        largest = self._largest_gains()
        wires = self._wires(largest)
        inputs, noisy = 1, 1
        if self.choice.style.adder == "apc":
            products = self.weights * largest[:, np.newaxis] * self.mean
            chances = (1 + products) / 2 if self.choice.bipolar else np.abs(products)
            # A fair bit has a variance of 1/4.
            variance = (chances * (1 - chances)).sum(axis=1).mean()
            inputs, noisy = wires, min(ceil(4 * variance + 1), wires)
        candidates = self.choice.candidates(inputs)
        measured = min(bits, _LONGEST_MEASUREMENT)
        per_gain = self._ones_per_unit * inputs / wires  # A MUX divides by its wires.
        fits = {}
        for block, curve in zip(
            candidates, measure(candidates, inputs, noisy, measured), strict=True
        ):
            if scaling.suits(curve, function, self.sums):
                curve = curve._replace(variance=curve.variance * measured / bits)
                fits[block] = scaling.fit(curve, function, self.sums, largest * per_gain, bits)
        if not fits:
            raise BitneuronError(
                f"the curve of {self.choice.name} does not have the shape of the activation of "
                f"{self.step.title}: a ReLU needs a neuron that is flat below 0, and a tanh or a "
                "sigmoid one that is symmetric about 0"
            )
        block = min(fits, key=lambda each: fits[each].errors.sum())
        gains, offsets, scales, _ = fits[block]
        return CompiledStep(offsets, scales, self._synapses(gains / per_gain, wires, block))
