"""Generated formulas, in which inputs are used again and again."""

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from tests.circuits.random_formulas import CONSTANTS, OPERATIONS, RANGES, errors

STEPS = st.lists(
    st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 11), st.sampled_from(CONSTANTS)),
    min_size=2,
    max_size=10,
)
INPUTS = st.tuples(*[st.sampled_from(RANGES)] * 3)


def check(steps, ranges, **parameters):
    assume(found := errors(steps, ranges, **parameters))
    short, long = found
    assert long < 0.015
    assert long < short / 2


@settings(max_examples=30)
@given(STEPS, INPUTS)
def test_a_generated_formula_is_followed_and_better_with_longer_streams(steps, ranges):
    check(steps, ranges)


def test_that_fails_without_the_handling_of_correlation():
    @settings(max_examples=30, phases=[Phase.generate], report_multiple_bugs=False)
    @given(STEPS, INPUTS)
    def careless(steps, ranges):
        check(steps, ranges, decorrelate=False)

    with pytest.raises(AssertionError, match=r"< 0\.015"):
        careless()
