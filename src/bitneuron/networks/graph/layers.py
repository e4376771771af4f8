"""The kinds of layer that a back end meets.

A tensor is channel-first, (channels, height, width). A signal has a height of 1, and a vector is
(n, 1, 1). A layer is called on a batch of them, with rows along a further first axis.
"""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Annotated, Any

import msgspec
import numpy as np

from bitneuron.networks.graph.functions import Function
from bitneuron.support.aliases import Floats

Positive = Annotated[int, msgspec.Meta(ge=1, le=1 << 20)]
Natural = Annotated[int, msgspec.Meta(ge=0, le=1 << 20)]
Shape = tuple[Positive, Positive, Positive]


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

    def places(self, height: int, width: int) -> tuple[int, int]:
        """How many places it takes, down and across."""
        room = (
            self.padded(height, width) - np.multiply(self.dilation, np.subtract(self.size, 1)) - 1
        )
        if room.min() < 0:
            raise ValueError(f"its window is larger than its input of {height} by {width}")
        down, across = (room // self.stride + 1).tolist()
        return down, across

    def taps(self, x: Floats, fill: float) -> Iterator[Floats]:
        """What each cell of the window sees at every place, as (channels, down, across, rows).

        With the rows last, every copy is of long runs, which is several times faster.
        """
        rows, channels, height, width = x.shape
        top, left = self.padding[:2]
        padded = np.full((channels, *self.padded(height, width), rows), fill)
        padded[:, top : top + height, left : left + width] = np.moveaxis(x, 0, -1)
        down, across = self.places(height, width)
        for i, j in product(*map(range, self.size)):
            start = padded[:, i * self.dilation[0] :, j * self.dilation[1] :]
            yield start[:, :: self.stride[0], :: self.stride[1]][:, :down, :across]


class Conv(Layer, frozen=True):
    """ONNX's convolution: `weights[output, input of its group, down, across]`, padded with 0."""

    weights: Floats
    biases: Floats
    window: Window = Window()
    groups: Positive = 1

    def __call__(self, *tensors: Floats) -> Floats:
        patches = np.stack(list(self.window.taps(tensors[0], 0.0)), axis=1)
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


class MaxPool(Layer, frozen=True):
    """Each channel's highest value in the window. The padding never wins."""

    window: Window

    def __call__(self, *tensors: Floats) -> Floats:
        taps = self.window.taps(tensors[0], -np.inf)
        highest = next(taps).copy()
        for tap in taps:
            np.maximum(highest, tap, out=highest)
        return np.moveaxis(highest, -1, 0)

    def shape(self, *shapes: Shape) -> Shape:
        channels, height, width = super().shape(*shapes)
        return (channels, *self.window.places(height, width))


class Add(Layer, frozen=True):
    """The sum of two tensors of one shape."""

    def __call__(self, *tensors: Floats) -> Floats:
        return tensors[0] + tensors[1]

    def shape(self, *shapes: Shape) -> Shape:
        if len(shapes) != 2 or shapes[0] != shapes[1]:
            raise ValueError("it does not have two inputs of one shape")
        return shapes[0]


class Activation(Layer, frozen=True):
    """`function` of each value."""

    function: Function

    def __call__(self, *tensors: Floats) -> Floats:
        return self.function(tensors[0])
