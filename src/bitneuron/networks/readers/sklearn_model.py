"""Reads a scikit-learn MLP or linear model, alone or at the end of a Pipeline.

skl2onnx would lose pipelines that this takes: imputed text, empty cells as a category, infrequent
categories, and affine steps of the user's own.
"""

from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.utils.validation import check_is_fitted

from bitneuron.networks.data.encoding import Encoding, Feature
from bitneuron.networks.data.features import MAX_NEURONS, predicted_classes
from bitneuron.networks.data.samples import Data, Label, Samples, label_text, one_hot, read_samples
from bitneuron.networks.graph.functions import RELU, SIGMOID, X, apply
from bitneuron.networks.graph.graph import Graph, require_limit
from bitneuron.networks.graph.layers import Activation, Dense
from bitneuron.networks.graph.model import Model
from bitneuron.networks.graph.simplify import fold_linear
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError

_FUNCTIONS = {"relu": RELU, "logistic": SIGMOID, "tanh": apply("tanh", X), "exp": apply("exp", X)}
_CHECKED_ROWS = 256
_EMPTY_CELLS = ("nan", "None", "<NA>", "")


def read_sklearn(estimator: Any, data: Data, label: Label) -> tuple[Model, Samples]:
    """The model, and the rows of `data` that it takes.

    The host imputes and encodes categories. Other steps before the estimator may be anything
    affine, such as scalers and PCA. They are measured, not read, and folded into the first layer.
    """
    pipeline = getattr(estimator, "best_estimator_", estimator)
    *steps, (_, last) = _steps(pipeline)
    layers = _layers(last)
    entry = steps[0][1] if steps else last
    require_limit(entry.n_features_in_, MAX_NEURONS, "features")
    names = tuple(entry.feature_names_in_) if hasattr(entry, "feature_names_in_") else None
    columns = _Columns(entry.n_features_in_, names, [step for _, step in steps])
    samples = read_samples(data, label, encoding=(encoding := columns.encoding()))

    if steps:
        layers.insert(0, _measured(steps, columns, samples.rows))
    graph = fold_linear(Graph.chained((len(encoding.features), 1, 1), layers)).checked()
    rows = samples.rows[:: ceil(len(samples.rows) / _CHECKED_ROWS)]
    predicted = np.asarray(pipeline.predict(columns.table(rows)))
    # A classifier that predicts a row of flags is a multi-label one, whose outputs stay values.
    if is_classifier(last) and predicted.ndim == 1:
        model = Model(graph, encoding, True, tuple(map(label_text, last.classes_)))
    else:
        model = Model(graph, encoding, False)
    if not isinstance(last, MLPClassifier | MLPRegressor):
        _check_linear(model, rows, predicted, type(last).__name__)
    return model, samples


def _layers(estimator: Any) -> list[Dense | Activation]:
    """The layers of a pipeline's last step."""
    kind = type(estimator).__name__
    try:
        check_is_fitted(estimator)
    except NotFittedError, TypeError:
        raise BitneuronError(f"the {kind} has not been fitted") from None
    if isinstance(estimator, MLPClassifier | MLPRegressor):
        layers: list[Dense | Activation] = []
        functions = [estimator.activation] * (len(estimator.coefs_) - 1)
        functions.append(estimator.out_activation_)
        for k, function in enumerate(functions):
            weights, biases = estimator.coefs_[k], estimator.intercepts_[k]
            layers.append(Dense(weights.astype(float), biases.astype(float)))
            if function in _FUNCTIONS:
                layers.append(Activation(_FUNCTIONS[function]))
        return layers
    if not (hasattr(estimator, "coef_") and hasattr(estimator, "intercept_")):
        raise BitneuronError(f"the model is a {kind}, not an MLP or a linear model")
    weights = np.atleast_2d(_dense(estimator.coef_)).T
    return [Dense(weights, np.zeros(weights.shape[1]) + np.ravel(estimator.intercept_))]


def _check_linear(model: Model, rows: Floats, predicted: Any, kind: str) -> None:
    """Refuse an estimator whose coefficients are not all there is to its predictions."""
    if model.labels:
        scores = 1 if len(model.labels) == 2 else len(model.labels)
        is_linear = model.graph.outputs == scores
        if is_linear:
            classes = predicted_classes(model.as_classifier().graph, rows)
            is_linear = [model.labels[k] for k in classes] == list(map(label_text, predicted))
    else:
        outputs, expected = model.graph(rows), predicted.reshape(len(rows), -1)
        is_linear = np.allclose(outputs, expected, atol=1e-4 * np.abs(outputs).max())
    if not is_linear:
        raise BitneuronError(f"the {kind} is not supported: it is not a linear function")


def _dense(matrix: Any) -> Floats:
    """An array, a data frame or a sparse matrix, as an array of floats."""
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, float)


def _steps(estimator: Any, name: str = "") -> list[tuple[str, Any]]:
    if not isinstance(estimator, Pipeline):
        return [] if estimator is None or isinstance(estimator, str) else [(name, estimator)]
    return [each for name, step in estimator.steps for each in _steps(step, name)]


class _Column(NamedTuple):
    """A column within a pipeline that is still one feature: feature = `offset` + `gain` * it."""

    feature: Feature
    gain: float = 1.0
    offset: float = 0.0


type _Table = list[_Column | None]
"""The columns between two steps. None is one that mixes features, or that a category made."""


class _Columns:
    """What a pipeline's imputers and one-hot encoders do to the data's `count` columns."""

    def __init__(self, count: int, names: tuple[str, ...] | None, steps: Sequence[Any]) -> None:
        self.count, self.names = count, names
        self.features: list[Feature] = []
        self.known: dict[int, tuple[str, ...]] = {}
        self.categories: dict[int, dict[str, Any]] = {}
        table = self._follow(steps, [_Column(Feature(k)) for k in range(count)])
        self._use(table, "the estimator")

    def _follow(self, steps: Sequence[Any], table: _Table) -> _Table:
        """What `steps` make of `table`. It is empty once no column is a single feature."""
        for step in steps:
            if getattr(step, "add_indicator", False):
                raise BitneuronError("an imputer's add_indicator is not supported")
            if not any(table):
                return []
            table = self._follow_step(step, table)
        return table

    def _follow_step(self, step: Any, table: _Table) -> _Table:
        kind = type(step).__name__
        if isinstance(step, SimpleImputer):
            return _imputed(step, table)
        if isinstance(step, StandardScaler | MinMaxScaler | MaxAbsScaler | RobustScaler):
            return _scaled(step, table)
        if isinstance(step, ColumnTransformer):
            return self._follow_branches(step, table)
        if isinstance(step, FunctionTransformer) and step.func is None:
            return table
        if isinstance(step, OneHotEncoder):
            self._encode(step, table)
        elif hasattr(step, "categories_"):
            raise BitneuronError(f"{kind} is not supported: use OneHotEncoder")
        else:
            self._use(table, f"a {kind}")
        return []

    def _follow_branches(self, step: ColumnTransformer, table: _Table) -> _Table:
        names = {name: k for k, name in enumerate(getattr(step, "feature_names_in_", ()))}
        joined: _Table = []
        for name, branch, chosen in step.transformers_:
            if not isinstance(chosen, slice):
                chosen = [names.get(key, key) for key in np.ravel(chosen).tolist()]
            elif chosen.start in names or chosen.stop in names:
                chosen = slice(names.get(chosen.start), names.get(chosen.stop, len(names)) + 1)
            taken = [table[k] for k in np.arange(len(table))[chosen]]
            if taken and branch != "drop":
                made = self._follow([each for _, each in _steps(branch)], taken)
                place = step.output_indices_[name]
                joined += made or [None] * (place.stop - place.start)
        return joined

    def _encode(self, step: OneHotEncoder, table: _Table) -> None:
        for column, categories in zip(table, step.categories_, strict=True):
            if column is None or (column.gain, column.offset) != (1, 0):
                raise BitneuronError("a OneHotEncoder must take columns of the data as they are")
            feature = column.feature
            texts = self.categories[feature.column] = {label_text(x): x for x in categories}
            self.features += one_hot(feature, texts)
            if step.handle_unknown == "error" or step.max_categories or step.min_frequency:
                self.known[feature.column] = tuple(texts)

    def _use(self, table: _Table, reader: str) -> None:
        """Record the features of `table`, which `reader` takes as numbers."""
        features = [column.feature for column in table if column]
        if any(isinstance(feature.fill, str) for feature in features):
            raise BitneuronError(f"{reader} takes text, as only OneHotEncoder may")
        self.features += features

    def encoding(self) -> Encoding:
        """The features found, in the order of their columns."""
        features = tuple(sorted(dict.fromkeys(self.features), key=lambda each: each.column))
        if all(each == Feature(each.column) for each in features) and not self.names:
            return Encoding.plain(self.count)
        require_limit(len(features), MAX_NEURONS, "features")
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


def _imputed(imputer: SimpleImputer, table: _Table) -> _Table:
    """`table` with each fill taken back through the scalers before it, to the data's own units."""
    if str(imputer.missing_values) not in _EMPTY_CELLS:
        raise BitneuronError(
            f"an imputer that replaces {imputer.missing_values!r} is not supported: "
            "only empty cells may be filled"
        )
    imputed: _Table = []
    for column, fill in zip(table, imputer.statistics_, strict=True):
        if fill != fill:  # NaN: the column was always empty, so the imputer drops it.
            continue
        if column and column.feature.fill is None:
            unscaled = fill if isinstance(fill, str) else column.offset + column.gain * float(fill)
            imputed.append(column._replace(feature=replace(column.feature, fill=unscaled)))
        else:
            imputed.append(column)
    return imputed


def _scaled(scaler: Any, table: _Table) -> _Table:
    """`table` after a step that scales and shifts each column alone, and lets NaN through."""
    at_zero, at_one = scaler.inverse_transform(np.outer([0.0, 1.0], np.ones(len(table)))).tolist()
    return [
        each and _Column(each.feature, each.gain * (one - zero), each.offset + each.gain * zero)
        for each, zero, one in zip(table, at_zero, at_one, strict=True)
    ]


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
    rows = rows[:: ceil(len(rows) / _CHECKED_ROWS)]
    values = columns.table(np.vstack([centre, probes, rows]))
    for name, step in steps:
        title = f"the step {name!r} ({type(step).__name__})"
        try:
            values = step.transform(values)
            if isinstance(step, SimpleImputer) and columns.categories:
                continue
            dense = _dense(values)
        except (ValueError, TypeError) as error:
            raise BitneuronError(f"{title} is not supported: {error}") from error
        if np.isnan(dense).any() and step is not steps[-1][1]:
            continue  # An imputer is still to come.
        origin, moved, reached = np.split(dense, [1, len(moves) + 1])
        slopes = (moved - origin) / moves[:, np.newaxis]
        distance = np.abs((rows - centre) @ slopes + origin - reached)
        if not (distance <= 1e-4 * np.abs(reached).max(axis=0) + 1e-9).all():
            raise BitneuronError(f"{title} is not supported: it is not an affine function")
    return Dense(slopes, origin[0] - centre @ slopes)
