"""Acceptance criteria: how closely a network must follow its float model, and on which inputs.

A `Criteria` object chooses *test points* once, from the calibration data. A back end runs a
candidate network on them and passes the outputs to `evaluate`. Each criterion divides an error by
its tolerance, and the candidate passes if no such ratio is above 1.

A model is more confident on its training rows than on new ones, so those rows alone would hide
errors. The test points therefore include *interpolations*: random points on the straight line
between two rows, as in mixup augmentation. These cross the model's decision boundaries.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from bitneuron.networks.data.features import Features, in_chunks, predicted_classes
from bitneuron.support.aliases import Floats, Integers

type FloatModel = Callable[[Floats], Floats]
"""Takes rows of features, and returns a row of outputs for each."""

SAMPLE_SIZE = 1024
"""How many rows are drawn from the data at random, and how many interpolations are made."""

ROW_DISAGREEMENT = 0.01
"""The fraction of rows on which a network may predict another class than the float model."""
INTERPOLATION_DISAGREEMENT = 0.015
"""The same for interpolations between any two rows."""
BOUNDARY_DISAGREEMENT = 0.04
"""The same for the interpolations across one class's decision boundary."""
ACCURACY_LOSS = 0.005
"""How far accuracy on the true labels may fall below the float model's."""
CLASS_CHURN = 0.05
"""The rows that a class may gain plus those that it may lose, as a fraction of its rows."""
RARE_CLASS_SIZE = 1 / 4
"""A class is rare if it has less than this fraction of the rows of an average class."""
RARE_CLASS_TOLERANCE = 1 / 3
"""Multiplies a rare class's churn and boundary tolerances. Its few rows predict new data less
well, so it needs a wider safety margin."""
MAX_RARE_ROWS = 4096
"""The most rows of rare classes that are added to the random sample."""

VALUE_ERROR = 0.02
"""The largest error of a regressor's output, as a fraction of its standard deviation."""
SCORE_ERROR = 0.1
"""The same for a classifier's score, where `ScoreCriteria` applies."""

_TINY = 1e-300
"""Added to a divisor that may be 0."""


@dataclass(frozen=True)
class Evaluation:
    """How a network's outputs compare with the float model's.

    `error_ratio` is the largest error over tolerance among the criteria. `metrics` holds the
    measurements that reports show, by name. `passes_relaxed` says that the outputs meet looser
    criteria, which `compile` accepts only if no stream length passes the strict ones.
    """

    error_ratio: float
    metrics: dict[str, float | None]
    passes_relaxed: bool = False

    @property
    def passes(self) -> bool:
        """Whether every error is within its tolerance, but for floating-point rounding."""
        return self.error_ratio <= 1 + 1e-9


class Criteria(ABC):
    """The test points for one model, and the evaluation of a network's outputs on them.

    `test_points` starts with the rows of the data whose indices are `row_indices`. Interpolations
    follow. The random generator has a fixed seed, so a compilation can be repeated exactly.
    """

    test_points: Floats
    row_indices: Integers

    def __init__(self, data: Floats, features: Features) -> None:
        self._data = data
        self._features = features
        self._rng = np.random.default_rng(0)
        self._sample_indices = self._rng.permutation(len(data))[:SAMPLE_SIZE]

    @abstractmethod
    def evaluate(self, outputs: Floats | Integers, budget: float = 1) -> Evaluation:
        """Compare `outputs`, a row for each test point, with the float model's.

        `budget` scales the tolerances. A back end that tests one source of error alone, such as
        the rounding of weights, passes less than 1 to leave the rest for the other sources.
        Limits on the final result, such as the loss of accuracy, are not scaled.
        """

    @cached_property
    def typical_points(self) -> Floats:
        """Evenly spaced test points, on which a quantiser minimises its mean error."""
        step = ceil(len(self.test_points) / (2 * SAMPLE_SIZE))
        return self._features.clipped(self.test_points[::step])

    @cached_property
    def extreme_points(self) -> Floats:
        """Inputs on which a quantiser measures each neuron's range, so that it seldom saturates.

        They are the tested rows, the rows furthest from the mean, and copies of those in which
        one feature has drifted towards an end of its range.
        """
        features = self._features
        sample = features.clipped(self._data[self._sample_indices])
        mean = sample.mean(axis=0)
        # The step of one input code is added, so that a nearly constant feature does not dominate.
        deviation = sample.std(axis=0) + features.resolution + _TINY

        def squared_distance(rows: Floats) -> Floats:
            return np.square((features.clipped(rows) - mean) / deviation).sum(axis=1)

        furthest = np.argsort(-in_chunks(squared_distance, self._data))[:SAMPLE_SIZE]
        rows = features.clipped(self._data[np.union1d(self.row_indices, furthest)])

        # A feature drifts by the gap between the end of its data and the end of its range.
        gaps = np.array([features.low - rows.min(axis=0), features.high - rows.max(axis=0)])
        drifted = rows[self._rng.integers(len(rows), size=SAMPLE_SIZE)]
        end = self._rng.integers(2, size=SAMPLE_SIZE)
        feature = self._rng.integers(len(features), size=SAMPLE_SIZE)
        drifted[np.arange(SAMPLE_SIZE), feature] += gaps[end, feature]
        return np.concatenate([rows, drifted])

    def _interpolations(self, starts: Integers, ends: Integers, count: int) -> Floats:
        """`count` random points, each between a row in `starts` and a row in `ends` (indices)."""
        start = self._features.clipped(self._data[self._rng.choice(starts, count)])
        end = self._features.clipped(self._data[self._rng.choice(ends, count)])
        points = start + self._rng.random((count, 1)) * (end - start)
        return np.rint(points) if self._features.integer_type else points


def criteria_for(
    model: FloatModel,
    data: Floats,
    features: Features,
    true_classes: Integers | None = None,
    *,
    classifier: bool = True,
    unrounded: FloatModel | None = None,
) -> Criteria:
    """The criteria that suit `model`. `true_classes` are the data's labels, if it has any.

    An imported int8 model keeps its rounding steps, though it is evaluated in floating point.
    `unrounded` is that model without them: see `ClassCriteria`.
    """
    if not classifier:
        return ValueCriteria(model, data, features)
    if len(np.unique(predicted_classes(model, data))) == 1:
        return ScoreCriteria(model, data, features)
    return ClassCriteria(model, data, features, true_classes, unrounded or model)


class _Ranking(NamedTuple):
    """For each row, the class with the highest score, the next one, and their scores' gap."""

    winner: Integers
    runner_up: Integers
    margin: Floats


def _rank(model: FloatModel, rows: Floats) -> _Ranking:
    def rank_chunk(chunk: Floats) -> Floats:
        scores = model(chunk)
        winner = scores.argmax(axis=1)
        is_winner = np.arange(scores.shape[1]) == winner[:, np.newaxis]
        others = np.where(is_winner, -np.inf, scores)
        margin = scores.max(axis=1) - others.max(axis=1)
        return np.column_stack([winner, others.argmax(axis=1), margin])

    winner, runner_up, margin = in_chunks(rank_chunk, rows).T
    return _Ranking(winner.astype(np.int64), runner_up.astype(np.int64), margin)


class ClassCriteria(Criteria):
    """A classifier must keep its predictions overall, and for each class on its own.

    Overall agreement is not enough: a class that holds 1% of the rows can vanish at 99% agreement.
    Here a row belongs to the class that the float model predicts for it. A class's *hard
    negatives* are the other rows that come closest to being predicted as that class.

    The test points are, in order:

    1. Rows: a random sample, plus every rare class's rows and hard negatives.
    2. Interpolations between any two rows.
    3. For each class, interpolations between its rows and its hard negatives. These cross its
       decision boundary.

    Rows are compared with `model` as it is. Interpolations are compared with `unrounded`: so close
    to a boundary, an int8 model's own rounding picks the class, and no hardware can follow that.
    """

    def __init__(
        self,
        model: FloatModel,
        data: Floats,
        features: Features,
        true_classes: Integers | None,
        unrounded: FloatModel,
    ) -> None:
        super().__init__(data, features)
        ranking = _rank(model, data)
        classes = model(data[:1]).shape[1]
        members = [np.flatnonzero(ranking.winner == k) for k in range(classes)]
        negatives = self._hard_negatives(ranking, members)
        self._class_sizes = sizes = np.array([len(rows) for rows in members])
        is_rare = (sizes > 0) & (sizes < RARE_CLASS_SIZE * len(data) / classes)
        self._class_tolerance = np.where(is_rare, RARE_CLASS_TOLERANCE, 1)

        # If there are too many rare rows, take the smallest margins: those are lost first.
        quota = max(MAX_RARE_ROWS // max(is_rare.sum(), 1), 1)
        is_added = np.zeros(len(data), bool)
        for k in np.flatnonzero(is_rare):
            by_margin = members[k][np.argsort(ranking.margin[members[k]])]
            is_added[by_margin[:quota]] = True
            is_added[negatives[k][:quota]] = True
        self.row_indices = np.union1d(self._sample_indices, np.flatnonzero(is_added))
        # Importance weights: a sampled row stands for many rows, and an added one for itself.
        rows_per_sample = len(data) / len(self._sample_indices)
        self._row_weights = np.where(is_added[self.row_indices], 1, rows_per_sample)
        self._weight_of_one_row = np.where(is_rare | (sizes == 0), 1, rows_per_sample)
        self._true_classes = None if true_classes is None else true_classes[self.row_indices]

        # The boundaries share one sample's worth of points, or up to four so that each has 128.
        present = np.flatnonzero(sizes)
        even_share, most = SAMPLE_SIZE // len(present), 4 * SAMPLE_SIZE // len(present)
        self._points_per_boundary = min(max(even_share, 128), most)
        every_row = np.arange(len(data))
        between_rows = self._interpolations(every_row, every_row, SAMPLE_SIZE)
        across_boundaries = [
            self._interpolations(members[k], negatives[k], self._points_per_boundary)
            for k in present
        ]
        interpolations = np.concatenate([between_rows, *across_boundaries])
        self.test_points = np.concatenate([data[self.row_indices], interpolations])
        self._expected = np.concatenate(
            [ranking.winner[self.row_indices], predicted_classes(unrounded, interpolations)]
        )

    def _hard_negatives(self, ranking: _Ranking, members: list[Integers]) -> list[Integers]:
        """For each class, as many rows as it has in which it is the runner-up, closest first.

        A class that is never the runner-up gets the random sample instead.
        """
        by_margin = np.argsort(ranking.margin, kind="stable")
        runner_up = ranking.runner_up[by_margin]
        closest = [by_margin[runner_up == k][: len(rows)] for k, rows in enumerate(members)]
        return [rows if len(rows) else self._sample_indices for rows in closest]

    def evaluate(self, outputs: Floats | Integers, budget: float = 1) -> Evaluation:
        predicted = outputs.argmax(axis=1)
        rows = len(self.row_indices)
        differs = predicted != self._expected
        on_rows, between_rows, on_boundaries = np.split(differs, [rows, rows + SAMPLE_SIZE])

        # A row may lie exactly on a boundary, so a reduced budget allows one row more. The full
        # tolerance is never exceeded, so in a table of under 100 rows none may change.
        row_tolerance = min(ROW_DISAGREEMENT * budget + 1 / rows, ROW_DISAGREEMENT)
        # Two points of each boundary may change besides, since a small count is noisy.
        boundary_changes = on_boundaries.reshape(-1, self._points_per_boundary).sum(axis=1)
        boundary_fraction = BOUNDARY_DISAGREEMENT * self._class_tolerance[self._class_sizes > 0]
        boundary_tolerance = boundary_fraction * budget * self._points_per_boundary + 2
        ratios = [
            self._fraction_of_data(on_rows) / row_tolerance,
            self._churn_ratio(predicted[:rows], budget),
            between_rows.mean() / (INTERPOLATION_DISAGREEMENT * budget),
            (boundary_changes / boundary_tolerance).max(),
        ]

        accuracy = float_accuracy = None
        if self._true_classes is not None:
            accuracy = self._fraction_of_data(predicted[:rows] == self._true_classes)
            float_accuracy = self._fraction_of_data(self._expected[:rows] == self._true_classes)
            ratios.append((float_accuracy - accuracy) / ACCURACY_LOSS)
        metrics = {
            "accuracy": accuracy,
            "float_accuracy": float_accuracy,
            "agreement": 1 - self._fraction_of_data(on_rows),
            # These keys are public, in the output of `compile --json`. There a blend is a point
            # between two rows, and a border is a decision boundary.
            "blend_agreement": 1 - float(between_rows.mean()),
            "border_agreement": 1 - int(boundary_changes.max()) / self._points_per_boundary,
        }
        return Evaluation(float(max(ratios)), metrics)

    def _churn_ratio(self, predicted: Integers, budget: float) -> float:
        """The rows that a class gains plus those it loses, over its tolerance: the worst ratio."""
        expected, sizes = self._expected[: len(predicted)], self._class_sizes
        changed = self._row_weights * (predicted != expected)
        gained = np.bincount(predicted, changed, minlength=len(sizes))
        lost = np.bincount(expected, changed, minlength=len(sizes))
        # One tested row may change, unless it is its class's only row: half a row forbids that.
        least_tolerance = np.where(sizes == 1, 0.5, self._weight_of_one_row)
        tolerance = CLASS_CHURN * self._class_tolerance * sizes * budget
        return float(((gained + lost) / np.maximum(tolerance, least_tolerance)).max())

    def _fraction_of_data(self, holds: np.ndarray) -> float:
        """An estimate of the fraction of all rows with a property, from the tested rows."""
        return float(np.average(holds, weights=self._row_weights))


class ValueCriteria(Criteria):
    """A regressor must keep every output, on a random sample of rows and on interpolations.

    The strict criterion holds each output's largest error to `VALUE_ERROR` of its standard
    deviation. The relaxed one holds its root-mean-square error to that, and its largest error to
    `VALUE_ERROR` of its range.

    A *binary* output takes only two values, like a score compared with a threshold. A small error
    near the threshold flips it completely, so its flips are counted, as for a classifier.
    """

    def __init__(self, model: FloatModel, data: Floats, features: Features) -> None:
        super().__init__(data, features)
        self.row_indices = np.sort(self._sample_indices)
        every_row = np.arange(len(data))
        interpolations = self._interpolations(every_row, every_row, SAMPLE_SIZE)
        rows = features.clipped(data[self.row_indices])
        self.test_points = np.concatenate([rows, interpolations])
        self._expected = expected = in_chunks(model, self.test_points)

        at_lowest, at_highest = expected == expected.min(axis=0), expected == expected.max(axis=0)
        self._is_binary = (at_lowest ^ at_highest).all(axis=0)
        self._minority_size = np.minimum(at_lowest.sum(axis=0), at_highest.sum(axis=0))

        # An output that is constant on the data takes the largest deviation of any output.
        on_rows = expected[: len(rows)]
        self._range = np.ptp(on_rows, axis=0)
        deviation = np.where(self._range > 0, on_rows.std(axis=0), 0)
        self._deviation = np.where(deviation > 0, deviation, deviation.max() or 1)

    @cached_property
    def extreme_points(self) -> Floats:
        """With Gaussian noise on rows too: saturation harms a value more than it does a class."""
        rows = self.test_points[: len(self.row_indices)]
        noise = self._rng.normal(0, rows.std(axis=0), (2 * SAMPLE_SIZE, rows.shape[1]))
        noisy = rows[self._rng.integers(len(rows), size=len(noise))] + noise
        return np.concatenate([super().extreme_points, self._features.clipped(noisy)])

    def evaluate(self, outputs: Floats | Integers, budget: float = 1) -> Evaluation:
        errors = np.abs(outputs - self._expected)

        is_flip = self._is_binary & (errors > np.ptp(self._expected, axis=0) / 2)
        flips_allowed = np.minimum(
            CLASS_CHURN * self._minority_size, ROW_DISAGREEMENT * len(errors)
        )
        # One point may always flip: it may lie exactly on the threshold.
        flip_ratio = float((is_flip.sum(axis=0) / (flips_allowed * budget + 1)).max())
        errors[:, self._is_binary] = 0

        rms_error, largest_error = _relative_errors(errors, self._deviation)
        relaxed_tolerance = VALUE_ERROR * np.maximum(self._range, self._deviation)
        within_range = bool((errors <= relaxed_tolerance).all())
        return Evaluation(
            error_ratio=max(largest_error / (VALUE_ERROR * budget), flip_ratio),
            metrics={"typical_error": rms_error, "worst_error": largest_error},
            passes_relaxed=rms_error <= VALUE_ERROR and within_range and flip_ratio <= 1,
        )


class ScoreCriteria(ValueCriteria):
    """For a classifier that predicts one class for every row, such as a detector on normal data.

    No test point crosses a decision boundary, so even constant outputs would agree with the float
    model. Its scores are therefore compared as values, each less its row's mean. The relaxed
    criterion asks only that the predictions agree.
    """

    def __init__(self, model: FloatModel, data: Floats, features: Features) -> None:
        super().__init__(model, data, features)
        self._expected_classes = self._expected.argmax(axis=1)
        self._expected = _centred(self._expected)
        # Variation under a tenth of the smallest margin is too small to decide a class.
        smallest_margin = _rank(model, self.test_points).margin.min()
        self._deviation = np.maximum(self._expected.std(axis=0), smallest_margin / 10) + _TINY

    def evaluate(self, outputs: Floats | Integers, budget: float = 1) -> Evaluation:
        errors = np.abs(_centred(outputs) - self._expected)
        rms_error, largest_error = _relative_errors(errors, self._deviation)
        agreement = float(np.mean(outputs.argmax(axis=1) == self._expected_classes))
        disagreement_ratio = (1 - agreement) / ROW_DISAGREEMENT
        return Evaluation(
            error_ratio=max(largest_error / (SCORE_ERROR * budget), disagreement_ratio),
            metrics={
                "agreement": agreement,
                "typical_error": rms_error,
                "worst_error": largest_error,
            },
            passes_relaxed=disagreement_ratio <= 1,
        )


def _relative_errors(errors: Floats, deviation: Floats) -> tuple[float, float]:
    """The worst output's root-mean-square error, and the largest error, over `deviation`."""
    relative = errors / deviation
    return float(np.sqrt(np.square(relative).mean(axis=0)).max()), float(relative.max())


def _centred(scores: Floats | Integers) -> Floats:
    """Scores less each row's mean, since only their differences decide a class."""
    return scores - scores.mean(axis=1, keepdims=True)
