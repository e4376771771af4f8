"""What a network must do to count as its float model: on which points, and how closely.

docs/networks.md gives the reasons. Nothing here knows a back end.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bitneuron.networks.data.features import Features, answers_of, in_chunks
from bitneuron.support.aliases import Floats, Integers

ROWS = 1024
RARE_ROWS = 4096
AGREEMENT = 0.99
BLEND_AGREEMENT = 0.985
ACCURACY_LOSS = 0.005
CLASS_CHANGE = 0.05
"""The rows that a class may gain or lose, as a share of those that it has."""
BORDER_CHANGE = 0.04
RARE_SHARE = 1 / 3
"""A rare class gets this much of those two, since a few rows of it are a large share."""
VALUE_ERROR = 0.02
"""The error of a value, as a share of its spread."""
_SCORE_ERROR = 5
"""How many times that the largest error of a score may be."""

Reference = Callable[[Floats], Floats]
"""The float model: rows of features in, a row of outputs for each out."""


@dataclass(frozen=True)
class Figures:
    """How near some outputs are to the float model's.

    `strain` is the largest of the losses, each as a share of what its gate allows. `shares` holds
    the measurements by name. Outputs that do not keep may yet be `tolerable`, if none do better.
    """

    strain: float
    shares: dict[str, float | None]
    tolerable: bool = False

    @property
    def keeps(self) -> bool:
        """Whether the outputs are as good as the float model's."""
        return self.strain <= 1 + 1e-9


class Gates(ABC):
    """Points at which to run a network, `rows`, and the judge of what it gives there.

    The first of them are the data's rows numbered `chosen`, and the rest are made up.
    """

    rows: Floats
    chosen: Integers

    def __init__(self, reference: Reference, data: Floats, features: Features) -> None:
        self.reference, self._data, self._features = reference, data, features
        self._rng = np.random.default_rng(0)
        self._sample = self._rng.permutation(len(data))[:ROWS]

    @staticmethod
    def of(
        reference: Reference,
        rows: Floats,
        features: Features,
        truth: Integers | None = None,
        classifier: bool = True,
    ) -> Gates:
        """The gates for a model on its calibration `rows`, whose classes may be known."""
        if not classifier:
            return ValueGates(reference, rows, features)
        gates = ClassGates(reference, rows, features, truth)
        return gates if gates.borders else ScoreGates(reference, rows, features)

    @abstractmethod
    def judge(self, outputs: Floats | Integers, share: float = 1) -> Figures:
        """`outputs` at `rows`. One cause of error among several may take only its `share`."""

    @cached_property
    def usual(self) -> Floats:
        """Rows within range over which to take means: where errors count."""
        return self._features.clipped(self.rows[:: -(-len(self.rows) // (2 * ROWS))])

    @cached_property
    def extreme(self) -> Floats:
        """Rows within range over which to take maxima: those that reach furthest, and further."""
        features, typical = self._features, self._features.clipped(self._data[self._sample])
        centre, spread = typical.mean(axis=0), typical.std(axis=0) + features.resolution + 1e-300
        distance = in_chunks(
            lambda part: np.square((features.clipped(part) - centre) / spread).sum(axis=1),
            self._data,
        )
        far = np.union1d(self.chosen, np.argsort(-distance)[:ROWS])
        rows = features.clipped(self._data[far])
        # New data may drift: move one feature of each row by as much as its headroom.
        drifted = rows[self._rng.integers(len(rows), size=ROWS)]
        room = np.array([features.low - rows.min(axis=0), features.high - rows.max(axis=0)])
        end, moved = self._rng.integers([[2], [len(features)]], size=(2, ROWS))
        drifted[np.arange(ROWS), moved] += room[end, moved]
        return np.concatenate([rows, drifted])

    def _blends(self, first: Integers, second: Integers, count: int) -> Floats:
        """Random points on lines from the rows numbered `first` to those numbered `second`.

        A model is surer of its training rows than of new ones. Blends cross its class
        boundaries, so they show the errors that new rows will meet.
        """
        start, end = (
            self._features.clipped(self._data[self._rng.choice(ends, count)])
            for ends in (first, second)
        )
        return start + self._rng.random((count, 1)) * (end - start)


class ClassGates(Gates):
    """A classifier must keep its answers over all rows, and for each class on its own.

    The points are a sample of the rows, all those of a rare class with their nearest rivals,
    blends of any two rows, and for each class, blends of its rows with those rivals: its border.
    """

    def __init__(
        self, reference: Reference, data: Floats, features: Features, truth: Integers | None
    ) -> None:
        super().__init__(reference, data, features)
        best, second, margin = in_chunks(lambda part: _ranked(reference(part)), data).T
        self._classes = classes = reference(data[:1]).shape[1]
        members = [np.flatnonzero(best == k) for k in range(classes)]
        nearest, rivals = np.argsort(margin, kind="stable"), []
        runners_up = second[nearest]
        for k, own in enumerate(members):
            near = nearest[runners_up == k][: len(own)]
            rivals.append(near if len(near) else self._sample)

        rare = [k for k, own in enumerate(members) if 0 < len(own) < len(data) / classes / 4]
        most = max(RARE_ROWS // max(len(rare), 1), 1)
        certain = np.zeros(len(data), bool)
        for k in rare:
            # Past the limit, the rows nearest the boundary are the ones that can be lost.
            certain[members[k][np.argsort(margin[members[k]])[:most]]] = True
            certain[rivals[k][:most]] = True
        self.chosen = np.union1d(self._sample, np.flatnonzero(certain))
        self._weights = np.where(certain[self.chosen], 1, len(data) / len(self._sample))
        self._sizes = np.array([len(own) for own in members])
        self._care = np.where(np.isin(np.arange(classes), rare), RARE_SHARE, 1)
        self._truth = None if truth is None else truth[self.chosen]

        present = np.flatnonzero(self._sizes)
        self.borders = len(present) > 1
        self._each = min(max(ROWS // len(present), 128), 4 * ROWS // len(present))
        everything = np.arange(len(data))
        self.rows = np.concatenate(
            [
                data[self.chosen],
                self._blends(everything, everything, ROWS),
                *(self._blends(members[k], rivals[k], self._each) for k in present),
            ]
        )
        self._expected = answers_of(reference, self.rows)

    def judge(self, outputs: Floats | Integers, share: float = 1) -> Figures:
        found, real = outputs.argmax(axis=1), len(self.chosen)
        rows, blends, borders = np.split(found != self._expected, [real, real + ROWS])
        found, expected = found[:real], self._expected[:real]
        changed = sum(
            np.bincount(classes, self._weights * rows, self._classes)
            for classes in (found, expected)
        )
        # One row may lie on the boundary itself, unless it is all that its class has.
        stray = np.where(self._sizes == 1, 0.5, 1)
        allowed = np.maximum(CLASS_CHANGE * self._sizes * self._care * share, stray)
        # Whatever its share, one cause of error may change one row.
        real_share = min(share + 1 / (1 - AGREEMENT) / real, 1)
        borders, care = borders.reshape(-1, self._each).sum(axis=1), self._care[self._sizes > 0]
        accuracy = float_accuracy = None
        if self._truth is not None:
            accuracy, float_accuracy = (self._mean(x == self._truth) for x in (found, expected))
        strains = (
            self._mean(rows) / (1 - AGREEMENT) / real_share,
            ((float_accuracy or 0) - (accuracy or 0)) / ACCURACY_LOSS,
            (changed / allowed).max(),
            blends.mean() / (1 - BLEND_AGREEMENT) / share,
            (borders / (BORDER_CHANGE * self._each * care * share + 2)).max(),
        )
        shares = {
            "accuracy": accuracy,
            "float_accuracy": float_accuracy,
            "agreement": 1 - self._mean(rows),
            "blend_agreement": 1 - float(blends.mean()),
            "border_agreement": 1 - int(borders.max()) / self._each,
        }
        return Figures(float(max(strains)), shares)

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self._weights))


def _ranked(scores: Floats) -> Floats:
    """For each row, the best class, the next best, and the margin between them."""
    best = scores.argmax(axis=1)
    others = np.where(np.arange(scores.shape[1]) == best[:, np.newaxis], -np.inf, scores)
    return np.c_[best, others.argmax(axis=1), scores.max(axis=1) - others.max(axis=1)]


class ValueGates(Gates):
    """Any other model must keep each of its outputs, on a sample of the rows and on blends."""

    def __init__(self, reference: Reference, data: Floats, features: Features) -> None:
        super().__init__(reference, data, features)
        self.chosen = np.sort(self._sample)
        everything = np.arange(len(data))
        self.rows = np.concatenate(
            [features.clipped(data[self.chosen]), self._blends(everything, everything, ROWS)]
        )
        self._expected = expected = in_chunks(reference, self.rows)
        lowest, highest = expected == expected.min(axis=0), expected == expected.max(axis=0)
        self._flags = (lowest ^ highest).all(axis=0)
        self._rarer = np.minimum(lowest.sum(axis=0), highest.sum(axis=0))
        # An output that never varies on the data borrows the widest spread.
        real = expected[: len(self.chosen)]
        spread = real.std(axis=0) * (np.ptp(real, axis=0) > 0)
        self._spread = np.where(spread > 0, spread, spread.max() or 1)

    @cached_property
    def extreme(self) -> Floats:
        """With noisy rows too, since a saturated neuron harms a value more than it does a class."""
        real = self.rows[: len(self.chosen)]
        noise = self._rng.normal(0, real.std(axis=0), (2 * ROWS, real.shape[1]))
        shaken = real[self._rng.integers(len(real), size=len(noise))] + noise
        return np.concatenate([super().extreme, self._features.clipped(shaken)])

    def judge(self, outputs: Floats | Integers, share: float = 1) -> Figures:
        real, errors = self._expected[: len(self.chosen)], np.abs(outputs - self._expected)
        # An output of two values, such as a score above a threshold, is held as a class is.
        allowed = np.minimum(CLASS_CHANGE * self._rarer, (1 - AGREEMENT) * len(errors)) * share + 1
        flipped = self._flags * (errors > np.ptp(self._expected, axis=0) / 2).sum(axis=0) / allowed
        errors[:, self._flags] = 0
        spread = self._spread
        typical = float((np.sqrt(np.square(errors).mean(axis=0)) / spread).max())
        worst = float((errors.max(axis=0) / spread).max())
        near = (errors.max(axis=0) <= VALUE_ERROR * np.maximum(np.ptp(real, axis=0), spread)).all()
        return Figures(
            float(max(worst / VALUE_ERROR / share, flipped.max())),
            {"typical_error": typical, "worst_error": worst},
            bool(typical <= VALUE_ERROR and near and flipped.max() <= 1),
        )


class ScoreGates(ValueGates):
    """A classifier that gives all the rows one class shows no border, so its scores are held.

    They count only against each other, and by how they move from row to row. Moves far smaller
    than the margin to the next class do not matter.
    """

    def __init__(self, reference: Reference, data: Floats, features: Features) -> None:
        super().__init__(reference, data, features)
        self._answers = self._expected.argmax(axis=1)
        margin = _ranked(self._expected)[:, 2].min()
        self._expected, self._flags = _moves(self._expected), np.zeros_like(self._flags)
        self._spread = np.maximum(self._expected.std(axis=0), margin / 10) + 1e-300

    def judge(self, outputs: Floats | Integers, share: float = 1) -> Figures:
        figures = super().judge(_moves(outputs), share * _SCORE_ERROR)
        agreement = float(np.mean(outputs.argmax(axis=1) == self._answers))
        strain = max(figures.strain, (1 - agreement) / (1 - AGREEMENT))
        return Figures(strain, {"agreement": agreement} | figures.shares, agreement >= AGREEMENT)


def _moves(scores: Floats | Integers) -> Floats:
    relative = scores - scores.mean(axis=1, keepdims=True)
    return relative - relative.mean(axis=0)
