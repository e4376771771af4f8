"""Reads a scikit-learn MLPClassifier, alone or at the end of a Pipeline."""

from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline

from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.data.features import MAX_FEATURES, Floats
from bitneuron.networks.data.samples import Data, Label, Samples, label_text, read_samples
from bitneuron.networks.graph.graph import Graph, require_limit
from bitneuron.networks.graph.layers import Dense
from bitneuron.networks.graph.model import Model
from bitneuron.support.errors import BitneuronError


def read_sklearn(estimator: Any, data: Data, label: Label) -> tuple[Model, Samples]:
    """The model, and the rows of `data` that it takes.

    Steps before the classifier may be anything affine, such as scalers and PCA. They are measured
    rather than read, and folded into the first layer.
    """
    estimator = getattr(estimator, "best_estimator_", estimator)
    *steps, (_, mlp) = _steps(estimator)
    if not isinstance(mlp, MLPClassifier):
        raise BitneuronError(f"the model is a {type(mlp).__name__}, not an MLPClassifier")
    if not hasattr(mlp, "coefs_"):
        raise BitneuronError("the MLPClassifier has not been fitted")
    if mlp.activation != "relu" and len(mlp.coefs_) > 1:
        raise BitneuronError(f"the MLPClassifier's activation is {mlp.activation!r}, not 'relu'")
    if mlp.out_activation_ != "softmax" and mlp.n_outputs_ > 1:
        raise BitneuronError("the MLPClassifier gives several labels to a row, not one class")
    first, *rest = map(Dense, mlp.coefs_, mlp.intercepts_)

    entry = steps[0][1] if steps else mlp
    require_limit(entry.n_features_in_, MAX_FEATURES, "features")
    names = tuple(entry.feature_names_in_) if hasattr(entry, "feature_names_in_") else None
    samples = read_samples(data, label, names=names, count=entry.n_features_in_)
    if steps:
        first = _folded(steps, names, samples.rows, first)
    graph, labels = Graph.perceptron([first, *rest]).checked(), tuple(map(label_text, mlp.classes_))
    return Model(graph, Encoding.plain(graph.inputs, names), True, labels).as_classifier(), samples


def _steps(estimator: Any, name: str = "") -> list[tuple[str, Any]]:
    if not isinstance(estimator, Pipeline):
        return [] if estimator is None or isinstance(estimator, str) else [(name, estimator)]
    return [each for name, step in estimator.steps for each in _steps(step, name)]


def _folded(
    steps: list[tuple[str, Any]], names: tuple[str, ...] | None, rows: Floats, layer: Dense
) -> Dense:
    """`layer` after `steps`, found by moving one feature at a time and checked on `rows`."""
    centre, spread = rows.mean(axis=0), rows.std(axis=0)
    spread = np.where(spread > 1e-9 * np.abs(centre), spread, 1 + np.abs(centre))
    # Small moves stay inside the range of a scaler that clips.
    moves = spread / 1024
    rows = rows[:: -(-len(rows) // 256)]
    values: Any = np.vstack([centre, centre + np.diag(moves), rows])
    if names:
        import pandas  # type: ignore[import-untyped]

        values = pandas.DataFrame(values, columns=names)
    for name, step in steps:
        title = f"the step {name!r} ({type(step).__name__})"
        try:
            values = step.transform(values)
            origin, moved, reached = np.split(np.asarray(values, np.float64), [1, len(moves) + 1])
        except (ValueError, TypeError) as error:
            raise BitneuronError(f"{title} is not supported: {error}") from error
        slopes = (moved - origin) / moves[:, np.newaxis]
        distance = np.abs((rows - centre) @ slopes + origin - reached)
        if not (distance <= 1e-4 * np.abs(reached).max(axis=0) + 1e-9).all():
            raise BitneuronError(f"{title} is not supported: it is not an affine function")
    return Dense(slopes @ layer.weights, layer(origin[0] - centre @ slopes)[0])
