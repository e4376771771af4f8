"""Generated formulas, in which inputs are used again and again."""

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from bitneuron import circuit
from tests.circuits.measure import outputs, rms

OPERATIONS = [
    lambda a, b, c: a * b,
    lambda a, b, c: a + b,
    lambda a, b, c: a - b,
    lambda a, b, c: a * a,
    lambda a, b, c: a / (1 + b * b),
    lambda a, b, c: a / (0.5 + abs(b)),
    lambda a, b, c: abs(a - b),
    lambda a, b, c: np.minimum(a, b),
    lambda a, b, c: np.maximum(a, b),
    lambda a, b, c: c * a + 0.3,
    lambda a, b, c: a**3,
    lambda a, b, c: np.clip(a, c - 0.4, c + 0.4),
    lambda a, b, c: np.tanh(a),
    lambda a, b, c: np.exp(-abs(a)),
    lambda a, b, c: np.sqrt(0.25 + abs(a)),
    lambda a, b, c: np.log(1 + a * a),
    lambda a, b, c: np.sin(2 * a),
]
MAX_SLOPE = 8
"""The most that a step may move, in the result's ranges, as an input crosses its own."""
STEPS = st.lists(
    st.tuples(
        st.sampled_from(OPERATIONS), st.integers(0, 11), st.sampled_from([-0.7, 0.3, 0.5, 1.25])
    ),
    min_size=2,
    max_size=10,
)
RANGES = st.tuples(*[st.sampled_from([(0, 1), (-1, 1), (0.5, 1.5)])] * 3)


def errors(steps, ranges, **parameters):
    """At 64 and 1,024 bits, in the result's range, or None if the formula is too steep.

    Each step takes the last value, and any input or earlier value.
    """

    def values(x, y, z):
        found = [z, y, x]
        for operation, other, constant in steps:
            found.append(operation(found[-1], found[-1 - other % len(found)], constant))
        return found

    design = circuit(lambda x, y, z: values(x, y, z)[-1], **dict(zip("xyz", ranges, strict=True)))
    design = design.with_parameters(**parameters)
    rows = np.random.default_rng(0).uniform(*np.transpose(ranges), (500, 3))
    exact = np.array(values(*rows.T))
    span, nudges = np.ptp(exact[-1]), 1e-6 * np.diag(np.ptp(ranges, axis=1))
    slopes = [np.abs(values(*(rows + nudge).T) - exact).max() / 1e-6 for nudge in nudges]
    if not 0 < max(slopes) <= MAX_SLOPE * span:
        return None
    return [rms(got[:, 0] - exact[-1]) / span for got in outputs(design, rows, 64, 1024)]


def check(steps, ranges, **parameters):
    assume(found := errors(steps, ranges, **parameters))
    short, long = found
    assert long < 0.015
    assert long < short / 2


@settings(max_examples=30)
@given(STEPS, RANGES)
def test_a_generated_formula_is_followed_and_better_with_longer_streams(steps, ranges):
    check(steps, ranges)


def test_that_fails_without_the_handling_of_correlation():
    @settings(max_examples=30, phases=[Phase.generate], report_multiple_bugs=False)
    @given(STEPS, RANGES)
    def careless(steps, ranges):
        check(steps, ranges, decorrelate=False)

    with pytest.raises(AssertionError, match=r"< 0\.015"):
        careless()
