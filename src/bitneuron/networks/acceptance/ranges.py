"""Input range calibration: the lowest and highest value that each feature can have in the hardware.

A feature is quantised to an integer, its *code*, whose steps divide that range evenly. The hardware
clips a value outside the range, and a wider range makes the steps coarser. So:

1. Start from the data's minimum and maximum, leaving out far outliers.
2. For a classifier, widen the range until clipping the outliers no longer changes their classes.
3. Add *headroom* beyond each end, since new data will exceed the old. An end that is a natural
   bound, such as a pixel's 0, gets none.
4. Replace any range that the user gives.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from bitneuron.networks.data.features import MAX_FEATURES, MAX_MAGNITUDE, Features, in_chunks
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import BitneuronError, ParameterError
from bitneuron.support.text import listed, shown

type Ranges = Mapping[str, tuple[float, float]]
"""The lowest and highest value of features, by column heading or by number from 1. `*` is all."""

CLASSIFIER_HEADROOM = 1.5
"""In standard deviations of the feature."""
REGRESSOR_HEADROOM = 3.0
"""Clipping changes a value at once, and a class only near a decision boundary."""
INITIAL_WIDTH = 8
"""The bits of a feature's code, until a back end chooses its own."""

_OUTLIER_FENCE = 32
"""Tukey's fence, set very wide: a value is an outlier if it is this many interdecile ranges beyond
the first or last decile of the feature's distinct values."""
_BOUND_FRACTION = 0.05
"""If this fraction of the rows have exactly a feature's minimum, that is a natural bound. The same
goes for its maximum."""
_EXPENDABLE_FRACTION = 0.01
"""The fraction of a class's rows that may be lost as outliers, to keep a feature's resolution.
It is no more than the acceptance criteria let a network lose."""


class _Summary(NamedTuple):
    """Statistics without outliers. Each field holds a number for each feature."""

    low: Floats
    high: Floats
    deviation_below: Floats
    deviation_above: Floats
    rows_at_low: Floats
    rows_at_high: Floats
    distinct_values: Floats


def calibrate_ranges(
    rows: Floats,
    names: tuple[str, ...] | None,
    *,
    width: int = INITIAL_WIDTH,
    predict: Callable[[Floats], Integers] | None = None,
    given: Ranges | None = None,
    headroom: float = CLASSIFIER_HEADROOM,
) -> Features:
    """The features of `rows`, with codes of `width` bits. `predict` is a classifier's."""
    if rows.shape[1] > MAX_FEATURES:
        raise BitneuronError(
            f"a network takes at most {MAX_FEATURES:,} features, not {rows.shape[1]:,}"
        )
    minimum, maximum = rows.min(axis=0), rows.max(axis=0)
    if max(-minimum.min(), maximum.max()) > MAX_MAGNITUDE / 2:
        raise BitneuronError(f"the data holds a value beyond {MAX_MAGNITUDE / 2:g}")
    summary = _Summary(*np.transpose([_summarise(column) for column in rows.T]))
    low, high = summary.low, summary.high
    if predict is not None:
        low, high = _widen_for_outliers(rows, low, high, predict)

    enough_rows = max(_BOUND_FRACTION * len(rows), 2)
    # Data that starts at exactly 0 is a count or a magnitude, and is never negative.
    low_is_bound = ((summary.rows_at_low >= enough_rows) & (low == minimum)) | (low == 0)
    high_is_bound = (summary.rows_at_high >= enough_rows) & (high == maximum)
    low = np.where(low_is_bound, low, low - headroom * summary.deviation_below)
    high = np.where(high_is_bound, high, high + headroom * summary.deviation_above)
    if _share_a_full_scale(summary, maximum):
        high = np.minimum(high, maximum.max())
    return _with_given_ranges(Features(names, low, high, width), given or {})


def _summarise(column: Floats) -> tuple[float, ...]:
    """One feature's entry in each field of `_Summary`."""
    values, counts = np.unique(column, return_counts=True)
    first_decile, last_decile = np.quantile(values, (0.1, 0.9))
    distance = np.abs(values - np.clip(values, first_decile, last_decile))
    is_inlier = distance <= _OUTLIER_FENCE * (last_decile - first_decile)
    values, counts = values[is_inlier], counts[is_inlier]

    cumulative = counts.cumsum() / counts.sum()
    percentile_1, median, percentile_99 = values[np.searchsorted(cumulative, (0.01, 0.5, 0.99))]

    def semideviation(side: np.ndarray) -> float:
        return np.sqrt(np.average(np.square(values[side] - median), weights=counts[side]))

    # A standard deviation understates a long tail, so half the tail's length counts if it is more.
    below = max(semideviation(values <= median), (percentile_1 - values[0]) / 2)
    above = max(semideviation(values >= median), (values[-1] - percentile_99) / 2)
    return values[0], values[-1], below, above, counts[0], counts[-1], len(values)


def _share_a_full_scale(summary: _Summary, maximum: Floats) -> bool:
    """Whether the data's largest value bounds every feature, as white does an image's pixels.

    It does if a quarter of the features, and at least four, reach it more than once. Features of
    only two values are left out, since they all reach 1 without bounding the others.
    """
    is_multivalued = summary.distinct_values > 2
    reaches_it = is_multivalued & (maximum == maximum.max()) & (summary.rows_at_high > 1)
    return bool(reaches_it.sum() >= max(is_multivalued.sum() / 4, 4))


def _widen_for_outliers(
    rows: Floats, low: Floats, high: Floats, predict: Callable[[Floats], Integers]
) -> tuple[Floats, Floats]:
    """Double the ranges towards the rows that clipping misclassifies, and return the best tried.

    It stops when none is misclassified, or after two doublings if their classes can spare them.
    """
    has_outlier = in_chunks(lambda chunk: (chunk != chunk.clip(low, high)).any(axis=1), rows)
    outliers = rows[has_outlier]
    if not len(outliers):
        return low, high
    expected = predict(outliers)
    class_sizes = np.bincount(predict(rows))
    best, fewest_changed, doublings = (low, high), len(outliers) + 1, 0
    while True:
        is_changed = predict(outliers.clip(low, high)) != expected
        if is_changed.sum() < fewest_changed:
            best, fewest_changed = (low, high), int(is_changed.sum())
        lost = np.bincount(expected[is_changed], minlength=len(class_sizes))
        expendable = (lost <= _EXPENDABLE_FRACTION * class_sizes).all()
        too_low = (outliers[is_changed] < low).any(axis=0)
        too_high = (outliers[is_changed] > high).any(axis=0)
        if not (too_low.any() or too_high.any()) or (expendable and doublings >= 2):
            return best
        span = high - low
        least, greatest = outliers.min(axis=0), outliers.max(axis=0)
        lowered = np.maximum(low - span, least)
        raised = np.minimum(high + span, greatest)
        low, high = np.where(too_low, lowered, low), np.where(too_high, raised, high)
        doublings += 1


def _with_given_ranges(features: Features, given: Ranges) -> Features:
    """`features` with the user's ranges in place of the calibrated ones."""
    if not isinstance(given, Mapping):
        raise ParameterError(
            f'ranges must map each feature to its (low, high), as in {{"*": (0, 1)}} for all of '
            f"them, not {given!r}"
        )
    indices = {str(k + 1): [k] for k in range(len(features))}
    indices["*"] = list(range(len(features)))
    indices |= {name: [k] for k, name in enumerate(features.names or ())}
    # `*` goes first, so that a feature's own range replaces it.
    for key in sorted(given, key=lambda key: key != "*"):
        name = str(key)
        if name not in indices:
            raise ParameterError(
                f"there is a range for {shown(name)}, which is not a feature: "
                f"choose from {listed(features.names or list(indices))}"
            )
        try:
            low, high = map(float, given[key])
        except TypeError, ValueError:
            raise ParameterError(
                f"the range of {shown(name)} must be two numbers, not {given[key]!r}"
            ) from None
        if not -MAX_MAGNITUDE <= low < high <= MAX_MAGNITUDE:
            raise ParameterError(
                f"the range of {shown(name)} must rise between finite ends, not {low}:{high}"
            )
        features.low[indices[name]] = low
        features.high[indices[name]] = high
    return features
