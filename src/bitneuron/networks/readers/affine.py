"""Tensors that are affine functions of one layer's inputs, for tracing a model's graph."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bitneuron.networks.data.features import Floats, Integers
from bitneuron.networks.graph.graph import MAX_WEIGHTS, require_limit
from bitneuron.networks.graph.layers import Dense


@dataclass(frozen=True, eq=False)
class Affine:
    """Element e is `gain[e]` * (x @ `matrix`)[`pick[e]`] + `offset[e]`, for a layer's inputs x.

    `matrix` is None for the identity, so scaling and reshaping cost no more than the tensor's
    size. `before` are the layers that make x, and `name` is the node that made `matrix`.
    """

    before: tuple[Dense, ...]
    inputs: int
    matrix: Floats | None
    pick: Integers
    gain: Floats
    offset: Floats
    name: str = ""

    @classmethod
    def of(cls, before: tuple[Dense, ...], inputs: int, pick: Integers) -> Self:
        """The inputs themselves, arranged as in `pick`."""
        return cls(before, inputs, None, pick, np.ones(pick.shape), np.zeros(pick.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        """The tensor's shape."""
        return self.pick.shape

    def scaled(self, gain: Floats | float, offset: Floats | float) -> Self:
        """`self` * `gain` + `offset`, broadcast."""
        pick, gain, offset = np.broadcast_arrays(
            self.pick, self.gain * gain, self.offset * gain + offset
        )
        return replace(self, pick=pick, gain=gain, offset=offset)

    def times(self, weights: Floats, name: str) -> Self:
        """`self` @ `weights`. Every sample of a batch is alike, so the first stands for all."""
        self._require_size(weights.shape[1])
        first = (0,) * (len(self.shape) - 1)
        pick, scaled = self.pick[first], self.gain[first][:, np.newaxis] * weights
        if self.matrix is None:
            matrix = np.zeros((self.inputs, weights.shape[1]))
            np.add.at(matrix, pick, scaled)
        else:
            matrix = self.matrix[:, pick] @ scaled
        pick, gain, offset = np.broadcast_arrays(
            np.arange(weights.shape[1]), 1.0, self.offset @ weights
        )
        return replace(self, matrix=matrix, pick=pick, gain=gain, offset=offset, name=name)

    def layer(self, batch: int) -> Dense:
        """One sample of the tensor as a layer."""
        pick, gain, offset = (a.reshape(batch, -1)[0] for a in (self.pick, self.gain, self.offset))
        self._require_size(len(pick))
        if self.matrix is None:
            columns = np.arange(self.inputs)[:, np.newaxis] == pick
            return Dense(columns * gain, offset, name=self.name)
        return Dense(self.matrix[:, pick] * gain, offset, name=self.name)

    def rectified(self, batch: int) -> Self:
        """ReLU of the tensor: the inputs of the next layer."""
        layer = self.layer(batch)
        pick = np.tile(np.arange(len(layer.biases)), batch).reshape(self.shape)
        return self.of((*self.before, layer), len(layer.biases), pick)

    def _require_size(self, outputs: int) -> None:
        require_limit(self.inputs * outputs, MAX_WEIGHTS, "weights")
