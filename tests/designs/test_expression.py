import pytest

from bitneuron import BitneuronError
from bitneuron.designs.expression import formula


def test_an_ideal_takes_keywords_as_names_and_lists_element_by_element():
    ideal = formula("min(in / K, 1), w[1] * sum(w), max(w, 0.3)", ["in", "w"], {"K": 4})
    quotient, product, clipped = ideal(1, [0.25, 0.5])
    assert (quotient, product, clipped.tolist()) == (0.25, 0.375, [0.3, 0.5])


@pytest.mark.parametrize(
    "text", ["a +", "a ^ 2", "b", "a.real", "open(a)", "'a' * 2", "[a]", "a[a]"]
)
def test_an_ideal_is_arithmetic_alone(text):
    with pytest.raises(BitneuronError, match=r"^ideal"):
        formula(text, ["a"], {})


@pytest.mark.parametrize("text", ["sqrt(a - 1)", "(a - 1) ** 0.5", "a, (a - 1) ** 0.5", "1 / a"])
def test_an_ideal_allows_any_output_where_it_is_undefined(text):
    ideal = formula(text, ["a"], {})
    assert ideal(0.0) is None
    assert ideal(2.0) is not None
