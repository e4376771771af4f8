"""A float ReLU classifier: what every reader makes, and the compiler takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.networks.data.features import MAX_FEATURES, Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.fields import Fields

MAX_WEIGHTS = 250_000
MAX_LAYERS = 16
MAX_CLASSES = 1024


def require_size(sizes: Sequence[int]) -> None:
    """Refuse a model whose features and layers have these widths, if it is past the limits."""
    weights = sum(a * b for a, b in pairwise(sizes))
    for count, limit, what in (
        (sizes[0], MAX_FEATURES, "features"),
        (weights, MAX_WEIGHTS, "weights"),
        (len(sizes) - 1, MAX_LAYERS, "layers"),
        (max(sizes), MAX_FEATURES, "neurons in one layer"),
    ):
        if count > limit:
            raise BitneuronError(f"the model has {count:,} {what}, and the limit is {limit:,}")


@dataclass(frozen=True, eq=False)
class Dense:
    """`rows @ weights + biases`. `name` says where it came from, for messages."""

    weights: Floats
    biases: Floats
    name: str = ""

    def __call__(self, rows: Floats) -> Floats:
        return rows @ self.weights + self.biases


@dataclass(frozen=True, eq=False)
class FloatModel:
    """`layers` with a ReLU after each but the last, which gives a score for each class.

    `labels` and the features' `names` are None unless the source knows them.
    """

    layers: Sequence[Dense]
    labels: tuple[str, ...] | None = None
    names: tuple[str, ...] | None = None

    @classmethod
    def checked(
        cls,
        layers: Sequence[Dense],
        labels: tuple[str, ...] | None = None,
        names: tuple[str, ...] | None = None,
    ) -> Self:
        """A model within the limits. A single logit z becomes the two scores 0 and z."""
        require_size([len(layers[0].weights), *(len(layer.biases) for layer in layers)])
        for k, layer in enumerate(layers):
            if not (np.isfinite(layer.weights).all() and np.isfinite(layer.biases).all()):
                raise BitneuronError(f"{layer_title(layers, k)} has NaN or infinite weights")
        last = layers[-1]
        if len(last.biases) == 1:
            last = Dense(np.pad(last.weights, [(0, 0), (1, 0)]), np.r_[0, last.biases], last.name)
        classes = len(last.biases)
        if classes > MAX_CLASSES:
            raise BitneuronError(f"the model has {classes:,} classes: the limit is {MAX_CLASSES:,}")
        if labels is not None and not classes == len(labels) == len(set(labels)):
            raise BitneuronError(f"the model has {classes} classes and {len(set(labels))} labels")
        return cls([*layers[:-1], last], labels, names)

    @classmethod
    def from_arrays(cls, pairs: Sequence[tuple[ArrayLike, ArrayLike]]) -> Self:
        """From a (weights, biases) pair for each layer, the weights having a row per input."""
        try:
            layers = [Dense(np.array(w, np.float64), np.array(b, np.float64)) for w, b in pairs]
        except (TypeError, ValueError):
            layers = []
        if not layers:
            raise BitneuronError(
                "a model is an ONNX file, a scikit-learn MLPClassifier or Pipeline, "
                "or a list of (weights, biases) arrays"
            )
        inputs = None
        for k, layer in enumerate(layers):
            shape = layer.weights.shape
            if len(shape) != 2 or 0 in shape or layer.biases.shape != shape[1:]:
                raise BitneuronError(
                    f"layer {k + 1} has weights of shape {shape} and biases of shape "
                    f"{layer.biases.shape}, not (inputs, outputs) and (outputs,)"
                )
            if inputs not in (None, shape[0]):
                raise BitneuronError(f"layer {k + 1} takes {shape[0]} inputs, not {inputs}")
            inputs = shape[1]
        return cls.checked(layers)

    @property
    def inputs(self) -> int:
        """The number of features."""
        return len(self.layers[0].weights)

    @property
    def classes(self) -> int:
        """The number of scores."""
        return len(self.layers[-1].biases)

    def scores(self, rows: Floats, first: int = 0) -> Floats:
        """Each row's score for each class. `rows` are the inputs of layer `first`."""
        for layer in self.layers[first:-1]:
            rows = np.maximum(layer(rows), 0)
        return self.layers[-1](rows)

    def body(self) -> list[dict[str, Any]]:
        """What is stored."""
        return [
            {"name": layer.name, "weights": layer.weights.tolist(), "biases": layer.biases.tolist()}
            for layer in self.layers
        ]

    @classmethod
    def from_fields(cls, parts: Sequence[Fields], inputs: int, classes: int) -> Self:
        """The inverse of `body`."""
        layers = []
        for part in parts:
            weights = part.floats("weights", [inputs, classes if part is parts[-1] else None])
            inputs = weights.shape[1]
            layers.append(Dense(weights, part.floats("biases", [inputs]), part.text("name")))
        return cls.checked(layers)


def layer_title(layers: Sequence[Dense], k: int) -> str:
    """Layer k as messages name it."""
    return f"layer {k + 1}" + (f" ({layers[k].name!r})" if layers[k].name else "")
