"""Choosing each feature's range: all that matters of the data, and room for what is to come."""

from collections.abc import Callable, Mapping

import numpy as np

from bitneuron.networks.data.features import MAX_FEATURES, MAX_MAGNITUDE, Features, in_chunks
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import BitneuronError, ParameterError
from bitneuron.support.text import listed, shown

type Ranges = Mapping[str, tuple[float, float]]
"""The lowest and highest value of features, by heading or by number from 1. `*` means all."""

DRIFT = 1.5
"""How far new data may drift beyond each open end, in standard deviations."""
_FENCE = 32
_PILE = 0.05
_SPARED = 0.02


def calibrated_features(
    rows: Floats,
    names: tuple[str, ...] | None,
    *,
    width: int,
    answers: Callable[[Floats], Integers] | None = None,
    given: Ranges | None = None,
    headroom: float = DRIFT,
) -> Features:
    """The ranges that `rows` span, less outliers and with `headroom`, unless they are `given`.

    `answers` gives the class of rows. A range reaches as far towards its outliers as it must for
    them to keep their classes.
    """
    if rows.shape[1] > MAX_FEATURES:
        raise BitneuronError(
            f"a network takes at most {MAX_FEATURES:,} features, not {rows.shape[1]:,}"
        )
    least, most = rows.min(axis=0), rows.max(axis=0)
    if max(-least.min(), most.max()) > MAX_MAGNITUDE / 2:
        raise BitneuronError(f"the data holds a value beyond {MAX_MAGNITUDE / 2:g}")
    surveys = np.transpose([_survey(column) for column in rows.T])
    low, high, below, above, at_low, at_high, distinct = surveys
    if answers is not None:
        low, high = _widened(rows, low, high, answers)

    # Values pile up at a bound, such as a pixel's 0 or a flag's 1, and nothing lies beyond it.
    pile = max(_PILE * len(rows), 2)
    low = np.where((at_low >= pile) & (low == least) | (low == 0), low, low - headroom * below)
    high = np.where((at_high >= pile) & (high == most), high, high + headroom * above)
    # Nor does anything lie beyond a top value that many features share, such as an image's white.
    graded = distinct > 2
    shared = graded & (most == most.max()) & (at_high > 1)
    if shared.sum() >= max(graded.sum() / 4, 4):
        high = np.minimum(high, most.max())
    return _overridden(Features(names, low, high, width), given or {})


def _survey(column: Floats) -> tuple[float, ...]:
    """A feature's ends, its spread towards each, how often each is met, and its distinct values.

    An outlier, which is no end, is over `_FENCE` times as far out as the middle 80% of the distinct
    values span. A spread is one side's standard deviation, or more if its tail is long.
    """
    values, counts = np.unique(column, return_counts=True)
    low, high = np.quantile(values, (0.1, 0.9))
    kept = np.abs(values - np.clip(values, low, high)) <= _FENCE * (high - low)
    values, counts = values[kept], counts[kept]
    first, middle, last = values[np.searchsorted(counts.cumsum() / counts.sum(), (0.01, 0.5, 0.99))]
    below, above = (
        np.sqrt(np.average(np.square(values[side] - middle), weights=counts[side]))
        for side in (values <= middle, values >= middle)
    )
    spreads = max(below, (first - values[0]) / 2), max(above, (values[-1] - last) / 2)
    return values[0], values[-1], *spreads, counts[0], counts[-1], len(values)


def _widened(
    rows: Floats, low: Floats, high: Floats, answers: Callable[[Floats], Integers]
) -> tuple[Floats, Floats]:
    """The ends, doubled outwards until the outliers that are clipped to them keep their classes."""
    outliers = rows[in_chunks(lambda part: (part != part.clip(low, high)).sum(axis=1) > 0, rows)]
    if not len(outliers):
        return low, high
    expected, sizes = answers(outliers), np.bincount(answers(rows))
    least, most, best = outliers.min(axis=0), outliers.max(axis=0), (low, high)
    fewest, reach = len(outliers) + 1, 1
    while True:
        changed = answers(outliers.clip(low, high)) != expected
        if changed.sum() < fewest:
            fewest, best = int(changed.sum()), (low, high)
        # A stray cell is not worth the resolution of a feature, if its class has rows to spare.
        spared = (np.bincount(expected[changed], minlength=len(sizes)) <= _SPARED * sizes).all()
        below, above = (outliers[changed] < low).any(axis=0), (outliers[changed] > high).any(axis=0)
        if not (below.any() or above.any()) or (spared and reach >= 4):
            return best
        span, reach = high - low, 2 * reach
        low = np.where(below, np.maximum(low - span, least), low)
        high = np.where(above, np.minimum(high + span, most), high)


def _overridden(features: Features, given: Ranges) -> Features:
    places = {str(k + 1): [k] for k in range(len(features))} | {"*": list(range(len(features)))}
    places |= {name: [k] for k, name in enumerate(features.names or ())}
    for name in sorted(given, key=lambda name: name != "*"):
        if str(name) not in places:
            raise ParameterError(
                f"there is a range for {shown(str(name))}, which is not a feature: "
                f"choose from {listed(features.names or list(places))}"
            )
        low, high = given[name]
        if not -MAX_MAGNITUDE <= low < high <= MAX_MAGNITUDE:
            raise ParameterError(
                f"the range of {shown(str(name))} must rise between finite ends, not {low}:{high}"
            )
        features.low[places[str(name)]], features.high[places[str(name)]] = low, high
    return features
