"""Reads a scikit-learn MLPClassifier or MLPRegressor, alone or at the end of a Pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from bitneuron.networks.data.encoding import Encoding, Feature
from bitneuron.networks.data.features import MAX_FEATURES
from bitneuron.networks.data.samples import Data, Label, Samples, label_text, one_hot, read_samples
from bitneuron.networks.graph.functions import RELU, SIGMOID, X, apply
from bitneuron.networks.graph.graph import Graph, require_limit
from bitneuron.networks.graph.layers import Activation, Dense
from bitneuron.networks.graph.model import Model
from bitneuron.networks.graph.simplify import fold_linear
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError

_FUNCTIONS = {"relu": RELU, "logistic": SIGMOID, "tanh": apply("tanh", X), "exp": apply("exp", X)}
_EMPTY_CELLS = ("nan", "None", "<NA>", "")


def read_sklearn(estimator: Any, data: Data, label: Label) -> tuple[Model, Samples]:
    """The model, and the rows of `data` that it takes.

    The host imputes and encodes categories. Other steps before the MLP may be anything affine,
    such as scalers and PCA. They are measured rather than read, and folded into the first layer.
    """
    *steps, (_, mlp) = _steps(getattr(estimator, "best_estimator_", estimator))
    if not isinstance(mlp, MLPClassifier | MLPRegressor):
        kind = type(mlp).__name__
        raise BitneuronError(f"the model is a {kind}, not an MLPClassifier or MLPRegressor")
    if not hasattr(mlp, "coefs_"):
        raise BitneuronError(f"the {type(mlp).__name__} has not been fitted")
    entry = steps[0][1] if steps else mlp
    require_limit(entry.n_features_in_, MAX_FEATURES, "features")
    names = tuple(entry.feature_names_in_) if hasattr(entry, "feature_names_in_") else None
    columns = _Columns(entry.n_features_in_, names)
    columns.follow([step for _, step in steps], list(map(Feature, range(entry.n_features_in_))))
    samples = read_samples(data, label, encoding=(encoding := columns.encoding()))

    layers: list[Dense | Activation] = [_measured(steps, columns, samples.rows)] if steps else []
    functions = [mlp.activation] * (len(mlp.coefs_) - 1) + [mlp.out_activation_]
    for weights, biases, function in zip(mlp.coefs_, mlp.intercepts_, functions, strict=True):
        layers.append(Dense(weights.astype(float), biases.astype(float)))
        layers += [Activation(_FUNCTIONS[function])] if function in _FUNCTIONS else []
    graph = fold_linear(Graph.chained((len(encoding.features), 1, 1), layers)).checked()
    one_class = mlp.out_activation_ == "softmax" or mlp.n_outputs_ == 1
    if isinstance(mlp, MLPClassifier) and one_class:
        return Model(graph, encoding, True, tuple(map(label_text, mlp.classes_))), samples
    return Model(graph, encoding, False), samples


def _steps(estimator: Any, name: str = "") -> list[tuple[str, Any]]:
    if not isinstance(estimator, Pipeline):
        return [] if estimator is None or isinstance(estimator, str) else [(name, estimator)]
    return [each for name, step in estimator.steps for each in _steps(step, name)]


class _Columns:
    """What a pipeline's imputers and one-hot encoders do to the data's columns."""

    def __init__(self, count: int, names: tuple[str, ...] | None) -> None:
        self.count, self.names = count, names
        self.features: list[Feature] = []
        self.known: dict[int, tuple[str, ...]] = {}
        self.categories: dict[int, dict[str, Any]] = {}

    def follow(self, steps: Sequence[Any], features: list[Feature]) -> None:
        """Record the features that `steps` make of these, up to the first step of arithmetic."""
        step = steps[0] if steps else None
        if getattr(step, "add_indicator", False):
            raise BitneuronError("an imputer's add_indicator is not supported")
        if isinstance(step, SimpleImputer) and str(step.missing_values) in _EMPTY_CELLS:
            fills = (x if isinstance(x, str) else float(x) for x in step.statistics_)
            filled = [replace(each, fill=x) for each, x in zip(features, fills, strict=True)]
            self.follow(steps[1:], [each for each in filled if each.fill == each.fill])
        elif isinstance(step, ColumnTransformer):
            names = {name: k for k, name in enumerate(getattr(step, "feature_names_in_", ()))}
            for _, part, chosen in step.transformers_:
                if not isinstance(chosen, slice):
                    chosen = [names.get(key, key) for key in np.ravel(chosen).tolist()]
                elif chosen.start in names or chosen.stop in names:
                    chosen = slice(names.get(chosen.start), names.get(chosen.stop, len(names)) + 1)
                taken = [features[k] for k in np.arange(len(features))[chosen]]
                if taken and part != "drop":
                    self.follow([each for _, each in _steps(part)], taken)
        elif isinstance(step, OneHotEncoder):
            for each, categories in zip(features, step.categories_, strict=True):
                texts = self.categories[each.column] = {label_text(x): x for x in categories}
                self.features += one_hot(each, texts)
                if step.handle_unknown == "error" or step.max_categories or step.min_frequency:
                    self.known[each.column] = tuple(texts)
        elif hasattr(step, "categories_"):
            raise BitneuronError(f"{type(step).__name__} is not supported: use OneHotEncoder")
        elif all(not isinstance(each.fill, str) for each in features):
            self.features += features
        else:
            raise BitneuronError(f"a {type(step).__name__} takes text, as only OneHotEncoder may")

    def encoding(self) -> Encoding:
        """The features found, in the order of their columns."""
        features = tuple(sorted(dict.fromkeys(self.features), key=lambda each: each.column))
        if all(each == Feature(each.column) for each in features) and not self.names:
            return Encoding.plain(self.count)
        require_limit(len(features), MAX_FEATURES, "features")
        return Encoding(self.count, features, self.names, self.known)

    def table(self, rows: Floats) -> Any:
        """Rows of features as the pipeline takes them."""
        cells = self.encoding().cells(rows)
        for column, values in self.categories.items():
            unknown = type(next(iter(values.values())))
            cells[:, column] = [values[x] if x in values else unknown(x) for x in cells[:, column]]
        if self.names:
            import pandas  # type: ignore[import-untyped]

            return pandas.DataFrame(cells, columns=self.names).infer_objects()
        return cells if self.categories else cells.astype(float)


def _measured(steps: list[tuple[str, Any]], columns: _Columns, rows: Floats) -> Dense:
    """`steps` as a layer, found by moving one feature at a time, and checked on `rows`."""
    features = columns.encoding().features
    hot = np.array([each.category is not None for each in features])
    column = np.array([each.column for each in features])
    centre, spread = rows.mean(axis=0), rows.std(axis=0)
    spread = np.where(spread > 1e-9 * np.abs(centre), spread, 1 + np.abs(centre))
    # Where no other is allowed, the other categories are measured against a column's first.
    firsts = [np.flatnonzero(hot & (column == k))[0] for k in columns.known]
    centre = np.where(hot, np.isin(np.arange(len(hot)), firsts), centre)
    # Small moves stay inside the range of a scaler that clips.
    moves = np.where(hot, 1, spread / 1024)
    probes = centre * ~(np.outer(hot, hot) & (column[:, None] == column)) + np.diag(moves)
    rows = rows[:: -(-len(rows) // 256)]
    values = columns.table(np.vstack([centre, probes, rows]))
    for name, step in steps:
        title = f"the step {name!r} ({type(step).__name__})"
        try:
            values = step.transform(values)
            if isinstance(step, SimpleImputer) and columns.categories:
                continue
            dense = np.asarray(values.toarray() if hasattr(values, "toarray") else values, float)
        except (ValueError, TypeError) as error:
            raise BitneuronError(f"{title} is not supported: {error}") from error
        origin, moved, reached = np.split(dense, [1, len(moves) + 1])
        slopes = (moved - origin) / moves[:, np.newaxis]
        distance = np.abs((rows - centre) @ slopes + origin - reached)
        if not (distance <= 1e-4 * np.abs(reached).max(axis=0) + 1e-9).all():
            raise BitneuronError(f"{title} is not supported: it is not an affine function")
    return Dense(slopes, origin[0] - centre @ slopes)
