"""A graph of layers, which evaluates itself in floating point."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod
from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace

from bitneuron.networks.data.features import MAX_FEATURES, MAX_NEURONS
from bitneuron.networks.graph.functions import RELU, Function, X
from bitneuron.networks.graph.layers import Activation, AnyLayer, Dense, Layer, Lowering, Shape
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError, ParameterError

MAX_WEIGHTS = 640_000
"""What the RAM of the largest board holds, at 6 bits each."""
MAX_LAYERS = 32
"""The most layers with weights."""
MAX_VALUES = 1 << 20
"""The most values in all of a row's tensors, with their padding."""
MAX_PRODUCTS = 20_000_000
_VALUES_AT_ONCE = 1 << 21


def require_limit(count: int, limit: int, what: str) -> None:
    """Refuse a model with more than `limit` of `what`."""
    if count > limit:
        raise ParameterError(f"the model has {count:,} {what}, and the limit is {limit:,}")


class Graph(msgspec.Struct, frozen=True, eq=False, dict=True):
    """Tensor 0 is the input, of shape `input`. Layer k makes tensor k + 1 from earlier ones.

    The last tensor is the output. A row holds a tensor's values in C order.
    """

    input: Shape
    layers: tuple[AnyLayer, ...]

    def __post_init__(self) -> None:
        require_limit(prod(self.shapes[0]), MAX_FEATURES, "features")

    @classmethod
    def chained(cls, shape: Shape, layers: Sequence[Layer]) -> Self:
        """Each of `layers` after the one before."""
        wired = tuple(replace(layer, inputs=(k,)) for k, layer in enumerate(layers))
        return cls(shape, wired)  # type: ignore[arg-type]

    @classmethod
    def perceptron(cls, layers: Sequence[Dense]) -> Self:
        """Dense `layers`, with a ReLU after each but the last."""
        paired = [each for layer in layers for each in (layer, Activation(RELU))]
        return cls.chained((len(layers[0].weights), 1, 1), paired[:-1])

    @cached_property
    def shapes(self) -> tuple[Shape, ...]:
        """The shape of each tensor."""
        shapes = [self.input]
        for k, layer in enumerate(self.layers):
            try:
                shapes.append(layer.shape(*(shapes[tensor] for tensor in layer.inputs)))
            except (ValueError, IndexError) as error:
                raise ParameterError(f"{self.title(k)} is malformed: {error}") from None
        return tuple(shapes)

    @property
    def inputs(self) -> int:
        """The number of features."""
        return prod(self.input)

    @property
    def outputs(self) -> int:
        """The number of scores or values."""
        return prod(self.shapes[-1])

    @cached_property
    def chain(self) -> tuple[Dense, ...]:
        """The dense layers, if the graph is only those, with a ReLU after each but the last."""
        dense = tuple(layer for layer in self.layers[::2] if isinstance(layer, Dense))
        relus = [x for x in self.layers[1::2] if isinstance(x, Activation) and x.function == RELU]
        in_line = all(layer.inputs == (k,) for k, layer in enumerate(self.layers))
        return dense if in_line and 2 * len(dense) - 1 == 2 * len(relus) + 1 == len(self) else ()

    def __len__(self) -> int:
        return len(self.layers)

    def title(self, k: int) -> str:
        """Layer k as messages name it. An activation has the number of the layer before it."""
        number = sum(not isinstance(layer, Activation) for layer in self.layers[: k + 1])
        return f"layer {number}" + (f" ({self.layers[k].name!r})" if self.layers[k].name else "")

    def not_finite(self, k: int) -> BitneuronError:
        """The error for layer k, whose ranges cannot be measured."""
        return BitneuronError(
            f"{self.title(k)} overflows, or is undefined, on the data or in the headroom around "
            "it: if the features have limits, give them with --range"
        )

    def split_last_activation(self) -> tuple[Graph, Function]:
        """The graph less its last activations, and their function, which a host may apply."""
        layers, function = list(self.layers), X
        while layers and isinstance(last := layers[-1], Activation):
            if last.inputs != (len(layers) - 1,):
                break
            layers, function = layers[:-1], function.after(last.function)
        return Graph(self.input, tuple(layers)), function

    def checked(self) -> Self:
        """This graph, if its weights are finite and it is within the limits."""
        weights = products = layers = 0
        values = sum(map(prod, self.shapes))
        for k, layer in enumerate(self.layers):
            if not layer.is_finite:
                raise ParameterError(f"{self.title(k)} has NaN or infinite weights")
            written = self.shapes[k + 1]
            workload = layer.workload(self.shapes[layer.inputs[0]], written)
            if workload.weights:
                require_limit(written[0], MAX_NEURONS, "neurons in one layer")
                layers += 1
            weights += workload.weights
            products += workload.operations
            values += workload.padding
        if not layers:
            raise ParameterError("the model has no layer with weights")
        require_limit(weights, MAX_WEIGHTS, "weights")
        require_limit(layers, MAX_LAYERS, "layers")
        require_limit(len(self), 4 * MAX_LAYERS, "layers of all kinds")
        require_limit(values, MAX_VALUES, "activations a row")
        require_limit(products, MAX_PRODUCTS, "products a row")
        return self

    def lower[Tensor](self, backend: Lowering[Tensor], features: Tensor) -> Tensor:
        """Build every layer in `backend`, from its tensor of `features`. Returns the output."""
        tensors = [features]
        for index, layer in enumerate(self.layers):
            backend.layer_index = index
            tensors.append(layer.lower(backend, *(tensors[k] for k in layer.inputs)))
        return tensors[-1]

    def batches(self, rows: Floats, first: int = 0) -> Iterator[dict[int, Floats]]:
        """Every tensor by its number, for a few rows at a time. `rows` are those of `first`."""
        size = max(1, _VALUES_AT_ONCE // sum(map(prod, self.shapes)))
        for start in range(0, max(len(rows), 1), size):
            tensors = {first: rows[start : start + size].reshape(-1, *self.shapes[first])}
            for k, layer in enumerate(self.layers[first:], first + 1):
                made = layer(*(tensors[tensor] for tensor in layer.inputs))
                tensors[k] = made.reshape(-1, *self.shapes[k])
            yield tensors

    def __call__(self, rows: Floats, first: int = 0) -> Floats:
        """The outputs for each of `rows`, which are those of the tensor `first`."""
        outputs = [tensors[len(self)] for tensors in self.batches(rows, first)]
        return np.concatenate(outputs).reshape(-1, self.outputs)
