"""The kinds of layer. Each knows its shape, its float meaning and how a back end builds it.

A tensor is channel-first, (channels, height, width). A signal has a height of 1, and a vector is
(n, 1, 1). A layer is called on a batch of them, with rows along a further first axis.

A back end implements the four primitives of `Lowering`, and a layer's `lower` expresses the layer
in those. So a new kind is a subclass of `Layer`, listed in `AnyLayer`, and a reader that makes it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from bitneuron.networks.graph.functions import Function
from bitneuron.support.aliases import Floats

Positive = Annotated[int, msgspec.Meta(ge=1, le=1 << 20)]
Natural = Annotated[int, msgspec.Meta(ge=0, le=1 << 20)]
Shape = tuple[Positive, Positive, Positive]


class Lowering[Tensor](ABC):
    """The primitives that a back end builds. `Tensor` is its own handle for a layer's result.

    One that it cannot build raises `ParameterError`.
    """

    layer_index = 0
    """The index in its graph of the layer that is being lowered, for messages."""

    @abstractmethod
    def shape(self, tensor: Tensor) -> Shape:
        """The shape in which the back end holds `tensor`."""

    @abstractmethod
    def convolve(self, conv: Conv, tensor: Tensor) -> Tensor:
        """A convolution. A dense layer comes as one whose window covers the whole tensor."""

    @abstractmethod
    def activate(self, function: Function, tensor: Tensor) -> Tensor:
        """`function` of each value."""

    @abstractmethod
    def max_pool(self, window: Window, tensor: Tensor) -> Tensor:
        """Each channel's highest value in the window."""

    @abstractmethod
    def add(self, first: Tensor, second: Tensor) -> Tensor:
        """The sum of two tensors of one shape."""


class Workload(NamedTuple):
    """What a layer counts towards the limits on a model's size.

    `operations` are a row's products or comparisons, and `padding` the values added to its input.
    """

    weights: int = 0
    operations: int = 0
    padding: int = 0


class Layer(msgspec.Struct, frozen=True, eq=False, kw_only=True, tag=str.lower, tag_field="kind"):
    """Reads the tensors numbered `inputs`. `name` says where it came from, for messages."""

    inputs: tuple[Natural, ...] = (0,)
    name: str = ""

    def __call__(self, *tensors: Any) -> Floats:
        raise NotImplementedError

    def shape(self, *shapes: Shape) -> Shape:
        """The shape that it gives. It raises ValueError for shapes that it cannot take."""
        (shape,) = shapes
        return shape

    def workload(self, read: Shape, written: Shape) -> Workload:
        """Its size, given the shapes of its first input and of its result."""
        return Workload()

    def lower[Tensor](self, backend: Lowering[Tensor], *tensors: Tensor) -> Tensor:
        """Build it from the back end's primitives, on the back end's `tensors`."""
        raise NotImplementedError

    @property
    def is_finite(self) -> bool:
        """Whether all its arrays, such as weights, are free of NaN and infinity."""
        arrays = (x for x in msgspec.structs.astuple(self) if isinstance(x, np.ndarray))
        return all(np.isfinite(array).all() for array in arrays)


class Dense(Layer, frozen=True):
    """`x @ weights + biases`, for the flattened tensor x."""

    weights: Floats
    biases: Floats

    def __call__(self, *tensors: Floats) -> Floats:
        return tensors[0].reshape(-1, len(self.weights)) @ self.weights + self.biases

    def shape(self, *shapes: Shape) -> Shape:
        inputs = prod(super().shape(*shapes))
        if self.biases.ndim != 1 or self.weights.shape != (inputs, self.biases.size):
            raise ValueError(
                f"it has {inputs} inputs, weights of shape {self.weights.shape} and biases of "
                f"shape {self.biases.shape}, not (inputs, outputs) and (outputs,)"
            )
        return (len(self.biases), 1, 1)

    def workload(self, read: Shape, written: Shape) -> Workload:
        return Workload(weights=self.weights.size, operations=self.weights.size)

    def lower[Tensor](self, backend: Lowering[Tensor], *tensors: Tensor) -> Tensor:
        shape = backend.shape(tensors[0])
        kernels = self.weights.T.reshape(-1, *shape)
        conv = Conv(kernels, self.biases, Window(shape[1:]), name=self.name)
        return backend.convolve(conv, tensors[0])


class Window(msgspec.Struct, frozen=True):
    """Slides over height and width. `padding` is (top, left, bottom, right)."""

    size: tuple[Positive, Positive] = (1, 1)
    stride: tuple[Positive, Positive] = (1, 1)
    padding: tuple[Natural, Natural, Natural, Natural] = (0, 0, 0, 0)
    dilation: tuple[Positive, Positive] = (1, 1)

    def padded(self, height: int, width: int) -> tuple[int, int]:
        """The height and width with the padding."""
        top, left, bottom, right = self.padding
        return top + height + bottom, left + width + right

    def padding_size(self, shape: Shape) -> int:
        """How many values the padding adds to a tensor."""
        channels, height, width = shape
        return channels * (prod(self.padded(height, width)) - height * width)

    def places(self, height: int, width: int) -> tuple[int, int]:
        """How many places it takes, down and across."""
        gaps = np.array(self.size) - 1
        extent = gaps * np.array(self.dilation) + 1
        travel = self.padded(height, width) - extent
        if travel.min() < 0:
            raise ValueError(f"its window is larger than its input of {height} by {width}")
        down, across = (travel // self.stride + 1).tolist()
        return down, across

    def cells(self, x: NDArray[Any], fill: float) -> Iterator[NDArray[Any]]:
        """What each cell of the window sees at every place, as (channels, down, across, rows).

        With the rows last, every copy is of long runs, which is several times faster.
        """
        rows, channels, height, width = x.shape
        top, left = self.padding[:2]
        padded = np.moveaxis(x, 0, -1)
        if any(self.padding) or self.size != (1, 1):
            padded = np.full(
                (channels, *self.padded(height, width), rows), fill, np.result_type(x, fill)
            )
            padded[:, top : top + height, left : left + width] = np.moveaxis(x, 0, -1)
        down, across = self.places(height, width)
        for i, j in product(*map(range, self.size)):
            start = padded[:, i * self.dilation[0] :, j * self.dilation[1] :]
            yield start[:, :: self.stride[0], :: self.stride[1]][:, :down, :across]

    def patches(self, x: NDArray[Any], fill: float) -> NDArray[Any]:
        """All of `cells`, as (channels, cells, down, across, rows): the im2col matrix."""
        rows, channels, height, width = x.shape
        if self.size == (height, width) and not any(self.padding):
            return np.moveaxis(x, 0, -1).reshape(channels, -1, 1, 1, rows)
        return np.stack(list(self.cells(x, fill)), axis=1)


class Conv(Layer, frozen=True):
    """ONNX's convolution: `weights[output, input of its group, down, across]`, padded with 0."""

    weights: Floats
    biases: Floats
    window: Window = Window()
    groups: Positive = 1

    def __call__(self, *tensors: Floats) -> Floats:
        patches = self.window.patches(tensors[0], 0.0)
        weights = self.weights.reshape(self.groups, -1, self.weights[0].size)
        sums = weights @ patches.reshape(self.groups, weights.shape[2], -1)
        sums += self.biases.reshape(self.groups, -1, 1)
        return np.moveaxis(sums.reshape(-1, *patches.shape[2:]), -1, 0)

    def shape(self, *shapes: Shape) -> Shape:
        channels, height, width = super().shape(*shapes)
        outputs = self.biases.size
        wanted = (outputs, channels / self.groups, *self.window.size)
        if self.biases.ndim != 1 or self.weights.shape != wanted or outputs % self.groups:
            raise ValueError(f"weights of shape {self.weights.shape} do not fit its input")
        return (outputs, *self.window.places(height, width))

    def workload(self, read: Shape, written: Shape) -> Workload:
        products = self.weights.size * prod(written[1:])
        return Workload(self.weights.size, products, self.window.padding_size(read))

    def lower[Tensor](self, backend: Lowering[Tensor], *tensors: Tensor) -> Tensor:
        return backend.convolve(self, tensors[0])


class MaxPool(Layer, frozen=True):
    """Each channel's highest value in the window. The padding never wins."""

    window: Window

    def __call__(self, *tensors: Floats) -> Floats:
        if self.window == Window():
            return tensors[0]
        cells = self.window.cells(tensors[0], -np.inf)
        highest = next(cells).copy()
        for cell in cells:
            np.maximum(highest, cell, out=highest)
        return np.moveaxis(highest, -1, 0)

    def shape(self, *shapes: Shape) -> Shape:
        channels, height, width = super().shape(*shapes)
        return (channels, *self.window.places(height, width))

    def workload(self, read: Shape, written: Shape) -> Workload:
        comparisons = prod(self.window.size) * prod(written)
        return Workload(operations=comparisons, padding=self.window.padding_size(read))

    def lower[Tensor](self, backend: Lowering[Tensor], *tensors: Tensor) -> Tensor:
        return backend.max_pool(self.window, tensors[0])


class Add(Layer, frozen=True):
    """The sum of two tensors of one shape."""

    def __call__(self, *tensors: Floats) -> Floats:
        return tensors[0] + tensors[1]

    def shape(self, *shapes: Shape) -> Shape:
        if len(shapes) != 2 or shapes[0] != shapes[1]:
            raise ValueError("it does not have two inputs of one shape")
        return shapes[0]

    def lower[Tensor](self, backend: Lowering[Tensor], *tensors: Tensor) -> Tensor:
        return backend.add(*tensors)


class Activation(Layer, frozen=True):
    """`function` of each value."""

    function: Function

    def __call__(self, *tensors: Floats) -> Floats:
        return self.function(tensors[0])

    def lower[Tensor](self, backend: Lowering[Tensor], *tensors: Tensor) -> Tensor:
        return backend.activate(self.function, tensors[0])


AnyLayer = Dense | Conv | MaxPool | Add | Activation
"""Every kind that a back end meets, and that a stored network may hold."""
