"""A network of stochastic neurons as a design, and as it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from bitneuron.boards.family import Family
from bitneuron.designs.design import FIXED, Design, Estimate
from bitneuron.hdl.arithmetic import MAX_ADDENDS
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.sources import KINDS
from bitneuron.hdl.stochastic import layers as hardware
from bitneuron.hdl.stochastic.network import StochasticRig
from bitneuron.networks.acceptance.criteria import VALUE_ERROR, Criteria
from bitneuron.networks.backends.network import Network
from bitneuron.networks.backends.stochastic.chain import Step, chain_of
from bitneuron.networks.backends.stochastic.neurons import BUILT_IN, Activation
from bitneuron.networks.data.features import Features
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import MaxPool
from bitneuron.sim.fast.layered import LayeredRunner
from bitneuron.sim.runners.runner import Runner
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.errors import require_range
from bitneuron.support.progress import Progress
from bitneuron.support.schema import require, require_array

MAX_PRECISION = 15
_TRACED_ROWS = 128
_CALIBRATION_PRODUCTS = 1 << 41
"""The most products, over all rows and steps, of the longest run: about a minute of one core."""


class Style(msgspec.Struct, frozen=True):
    """What all layers have in common. `hdl.stochastic.layers.Neurons` explains the choices."""

    encoding: Literal["signed", "bipolar"]
    adder: Literal["apc", "mux", "weighted"]
    source: str
    precision: Annotated[int, msgspec.Meta(ge=2, le=MAX_PRECISION)]


class Synapses(msgspec.Struct, frozen=True, eq=False):
    """The whole numbers of a layer of neurons, as `hdl.stochastic.layers.Neurons` takes them."""

    weights: Integers
    biases: Integers
    padding: Integers
    wires: Annotated[int, msgspec.Meta(ge=1, le=MAX_ADDENDS)]
    activation: Activation | None


class CompiledStep(msgspec.Struct, frozen=True, eq=False):
    """One step in hardware. In channel k, r ones a step stand for `offsets[k]` + `scales[k]` r.

    A pool has no `synapses`. For a layer of neurons, `seen` has two rows: each channel's lowest and
    highest float value on the calibration data.
    """

    offsets: Floats
    scales: Floats
    synapses: Synapses | None = None
    seen: Floats | None = None


def meaning_of(features: Features, first: Step) -> CompiledStep:
    """What the streams of `features` stand for, in each channel of the step that reads them."""
    each = slice(0, None, prod(first.reads[1:]))
    return CompiledStep(features.low[each], features.resolution[each] * 2**features.width)


@dataclass(frozen=True, kw_only=True, eq=False)
class StochasticNetwork(Network):
    """`graph`, with a layer of streams for each of its steps. It is `model` less any fine rounding.

    With `upset_every`, the state of every neuron is overwritten at random that often.
    """

    architecture = "stochastic"
    is_random = True

    model: Graph = field(metadata=FIXED)
    graph: Graph = field(metadata=FIXED)
    style: Style = field(metadata=FIXED)
    quantised: Sequence[CompiledStep] = field(metadata=FIXED)
    upset_every: int = 0

    @cached_property
    def steps(self) -> list[Step]:
        """The float model, less a last activation that the host applies."""
        return chain_of(self.graph.split_last_activation()[0])

    @property
    def meanings(self) -> list[CompiledStep]:
        """What the streams of the features stand for, and then those of each step."""
        return [meaning_of(self.features, self.steps[0]), *self.quantised]

    @property
    def parameters(self) -> dict[str, Any]:
        return super().parameters | {"layer": None}

    def with_parameters(self, **changes: Any) -> Any:
        """With `layer`, counted from 1, the design is that layer alone at one of its places."""
        from bitneuron.networks.backends.stochastic.one_layer import OneLayer

        layer = changes.pop("layer", None)
        network = super().with_parameters(**changes)
        if layer is None:
            return network
        require_range("layer", layer, 1, len(self.steps))
        return OneLayer(network=network, index=layer - 1)

    def longest_calibration(self, rows: int) -> int:
        return _CALIBRATION_PRODUCTS // (rows * self.rig().size)

    @property
    def description(self) -> str:
        names = (
            x.synapses.activation.name
            for x in self.quantised
            if x.synapses and x.synapses.activation
        )
        return f"Stochastic, {self.style.encoding}, with {next(names, 'no')} neurons"

    @cached_property
    def _wiring(self) -> tuple[list[Integers], list[Integers]]:
        """Each step's windows, and the flat index in its float tensor of each of its wires.

        A place whose outputs nothing reads is left out, as where a pool drops the last row.
        """
        windows: list[Integers] = []
        indices: list[Integers] = []
        for step, quantised in zip(self.steps[::-1], self.quantised[::-1], strict=True):
            every = step.windows(pooling=quantised.synapses is None)
            outputs = np.arange(np.prod(step.writes)).reshape(-1, len(every))
            kept = np.ones(len(every), bool)
            if windows:
                kept = np.isin(outputs, windows[0]).any(axis=0)
                renumbered = np.searchsorted(outputs[:, kept].ravel(), windows[0])
                windows[0] = np.where(windows[0] < 0, -1, renumbered)
            windows.insert(0, every[kept])
            indices.insert(0, outputs[:, kept].ravel())
        return windows, indices

    @cached_property
    def layers(self) -> list[hardware.Layer]:
        """The encoder, and then the hardware of each step."""
        width, first = self.features.width, self.steps[0]
        # Features get different random numbers if they are near enough to share a window.
        window = first.layer.window
        gaps = np.array(window.size) - 1
        extent = gaps * np.array(window.dilation) + 1
        channel, row, column = np.indices(first.reads).reshape(3, -1)
        groups = (channel * extent[0] + row % extent[0]) * extent[1] + column % extent[1]
        codes = np.arange(len(groups) * width)[np.newaxis]
        layers: list[hardware.Layer] = [
            hardware.Encoder(windows=codes, width=width, groups=groups.tolist())
        ]
        for step, quantised, windows in zip(
            self.steps, self.quantised, self._wiring[0], strict=True
        ):
            if synapses := quantised.synapses:
                layers.append(
                    hardware.Neurons(
                        windows=windows,
                        weights=synapses.weights.tolist(),
                        biases=synapses.biases.tolist(),
                        padding=synapses.padding.tolist(),
                        precision=self.style.precision,
                        encoding=self.style.encoding,
                        adder=self.style.adder,
                        wires=synapses.wires,
                        activation=synapses.activation,
                    )
                )
            elif isinstance(step.layer, MaxPool):
                layers.append(hardware.MaxPool(windows=windows))
            else:
                layers.append(hardware.AveragePool(windows=windows))
        return layers

    def rig(self) -> StochasticRig:
        return StochasticRig(self.layers, source=self.style.source, upset_every=self.upset_every)

    def estimate(self, family: Family) -> Estimate:
        """Counted from the structure: about two LUTs for each comparator, product and state bit."""
        luts: float = 3 * LENGTH_WIDTH + (LENGTH_WIDTH + 4) * len(self.gives)
        for layer in self.layers:
            luts += sum(2.5 * count * width for count, width in layer.requests)
            places, inputs = layer.windows.shape
            if isinstance(layer, hardware.Neurons):
                luts += layer.channels * (2.5 * inputs + places * (2.5 * inputs + 30))
            else:
                luts += places * inputs * (1.5 if layer is self.layers[0] else 20)
        return Estimate(int(luts), 0, self.rig().clocks(self.bits), int(luts))

    def binary_baseline(self) -> Design | None:
        from bitneuron.networks.baseline import baseline_of

        return baseline_of(self, self.model)

    def reference(self, rows: Floats) -> Floats:
        return self.relative(self.model(rows))

    def saturates(self, rows: Floats) -> NDArray[np.bool_]:
        """Whether clipping changes a row's answer, at values that calibration never met.

        Clipping within the calibrated values is part of the neuron's measured accuracy.
        """
        exact = clipped = self.features.clipped(rows)
        for step, meaning in zip(self.steps, self.quantised, strict=True):
            exact, clipped = step(exact), step(clipped)
            if meaning.seen is not None:
                ends = np.vstack([meaning.offsets, meaning.offsets + meaning.scales, meaning.seen])
                ends = np.array([ends.min(axis=0), ends.max(axis=0)])
                clipped = clipped.clip(*ends[:, :, np.newaxis, np.newaxis])
        exact, clipped = (x.reshape(len(rows), -1) for x in (exact, clipped))
        if self.labels:
            return exact.argmax(axis=1) != clipped.argmax(axis=1)
        return (np.abs(exact - clipped) > VALUE_ERROR * np.abs(exact).max(axis=0)).any(axis=1)

    def layer_errors(
        self, rows: Floats, bits: int, seed: int, progress: Progress, runner: Runner | None = None
    ) -> dict[str, float]:
        """The float model goes on from each layer's streams in turn, on a sample of `rows`.

        A `runner` of this network is used again if it goes layer by layer, to save elaborating.
        """
        rows = rows[:: -(-len(rows) // _TRACED_ROWS)]
        if not isinstance(runner, LayeredRunner):
            runner = LayeredRunner(self.rig())
        every = runner.ones(self.settings(rows, bits, seed), progress)
        shapes = [self.steps[0].reads, *(step.writes for step in self.steps)]
        wires = [np.arange(len(self.features)), *self._wiring[1]]
        tensors = []
        for ones, meaning, shape, indices in zip(every, self.meanings, shapes, wires, strict=True):
            rates = np.zeros((len(rows), prod(shape)))
            rates[:, indices] = ones / bits
            by_channel = rates.reshape(len(rows), shape[0], -1)
            tensors.append(meaning.offsets[:, None] + meaning.scales[:, None] * by_channel)

        def scores(tensor: Floats, first: int) -> Floats:
            for step in self.steps[first:]:
                tensor = step(tensor)
            flat = tensor.reshape(len(rows), -1)
            return flat - flat.mean(axis=1, keepdims=True) if self.labels else flat

        outputs = np.array([scores(rows, 0), *(scores(x, k) for k, x in enumerate(tensors))])
        added = np.sqrt(np.square(np.diff(outputs, axis=0)).mean(axis=(1, 2)))
        titles = ["the inputs' streams", *(step.title for step in self.steps)]
        return dict(zip(titles, (added / (outputs[0].std() or 1)).tolist(), strict=True))

    def lossiest_layer(self, criteria: Criteria, bits: int, progress: Progress) -> str:
        errors = self.layer_errors(criteria.test_points, bits, DEFAULT_SEED, progress)
        return max(errors, key=errors.__getitem__)

    class Stored(msgspec.Struct):
        style: Style
        steps: list[CompiledStep]
        model: Graph
        graph: Graph | None = None

    def stored(self) -> Stored:
        graph = None if self.graph is self.model else self.graph
        return self.Stored(self.style, list(self.quantised), self.model, graph)

    @classmethod
    def from_stored(cls, stored: Stored, **shared: Any) -> Self:
        model, style = stored.model.checked(), stored.style
        graph = model if stored.graph is None else stored.graph.checked()
        alike = (graph.input, graph.outputs) == (model.input, model.outputs)
        require(alike, "graph", "from the model's inputs to its outputs")
        network = cls(model=model, graph=graph, style=style, quantised=stored.steps, **shared)
        is_signed_mux = style.adder == "weighted" and style.encoding != "bipolar"
        require(not is_signed_mux, "style.encoding", "bipolar for the weighted adder")
        require(style.source in KINDS, "style.source", f"one of {', '.join(KINDS)}")
        sizes = len(network.features), network.scale and len(network.scale.gains)
        require((model.inputs, model.outputs) == sizes, "model", "from the features to the outputs")
        require(len(stored.steps) == len(network.steps), "steps", "one for each of the model's")
        for k, (step, quantised) in enumerate(zip(network.steps, stored.steps, strict=True)):
            _check(f"steps[{k}].", step, quantised, style, last=k == len(stored.steps) - 1)
        return network


def _check(at: str, step: Step, quantised: CompiledStep, style: Style, *, last: bool) -> None:
    """Raise ValueError unless a stored step can be built."""
    channels, one = step.writes[0], 1 << style.precision
    require_array(at + "offsets and scales", [quantised.offsets, quantised.scales], (2, channels))
    if quantised.seen is not None:
        require_array(at + "seen", quantised.seen, (2, channels))
    if (synapses := quantised.synapses) is None:
        require(isinstance(step.layer, MaxPool) or step.averages, at + "synapses", "given")
        return
    inputs = step.windows(pooling=False).shape[1]
    require_array(at + "weights", synapses.weights, (channels, inputs), -one, one)
    require_array(at + "padding", synapses.padding, [inputs], 0, one)
    products = np.count_nonzero(synapses.weights, axis=1) if style.encoding == "signed" else inputs
    if style.adder == "weighted":
        require_array(at + "biases", synapses.biases, [channels], -one, one)
    else:
        require_array(at + "biases", synapses.biases, [channels], 0)
        fits = (synapses.biases <= (synapses.wires - products) * one).all()
        require(fits, at + "wires", "enough for the products and the biases")
    activation = synapses.activation
    require((activation is None) == last, at + "activation", "given in every layer but the last")
    if activation and activation.verilog is None:
        require(activation.name in BUILT_IN, at + "activation", f"one of {', '.join(BUILT_IN)}")
        known = BUILT_IN[activation.name].keywords - {"register"}
        require(dict(activation.keywords).keys() <= known, at + "keywords", "the block's own")
