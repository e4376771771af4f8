from fractions import Fraction
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitneuron import load_design
from bitneuron.sim.theory import neuron
from bitneuron.sim.theory.law import Binomial
from bitneuron.sim.theory.verdict import FALSE_ALARM_RATE, Judge

VALUES = np.arange(128)


def judge(bits):
    return Judge({c.name: c.law(VALUES / 128, bits) for c in load_design("neuron").curves()})


def draw(laws, rng, shift=0.0):
    """Ideal counts, with each mean moved by `shift` spreads."""
    return {
        name: rng.binomial(law.bits, np.clip((law.mean + shift * law.spread) / law.bits, 0, 1))
        for name, law in laws.items()
    }


@given(st.integers(1, 63), st.floats(0, 1))
def test_equation_2_follows_from_equation_1(inputs, p):
    chances = np.array([0, *[1 / inputs] * inputs, 0])
    np.testing.assert_allclose(neuron.activation(np.array([p]), chances), p, atol=1e-12)


@given(st.integers(1, 40), st.integers(0, 128), st.data())
def test_binomial_tails_are_exact(bits, value, data):
    count, p = data.draw(st.integers(0, bits)), Fraction(value, 128)
    chances = [comb(bits, k) * p**k * (1 - p) ** (bits - k) for k in range(bits + 1)]
    exact = float(min(sum(chances[: count + 1]), sum(chances[count:])))
    law = Binomial(np.array([float(p)]), bits)
    assert law.tail(np.array([count]))[0] == pytest.approx(exact, rel=1e-9)


@pytest.mark.parametrize("bits", [16, 5000, 100_000])
def test_the_false_alarm_rate_on_ideal_draws(bits):
    fair, rng, sweeps = judge(bits), np.random.default_rng(0), 3000
    alarms = sum(
        fair.verdict(draw(fair.laws, rng), VALUES).outcome == "fail" for _ in range(sweeps)
    )
    print(f"{alarms} false alarms in {sweeps:,} sweeps of {bits:,} bits")
    assert alarms <= FALSE_ALARM_RATE * sweeps


def test_one_wild_point_fails():
    fair = judge(5000)
    counts = draw(fair.laws, np.random.default_rng(0))
    counts["t=3"][64] = 2500 + 6 * 35
    verdict = fair.verdict(counts, VALUES)
    assert verdict.outcome == "fail"
    assert "t=3 counts 2,710 at value 64" in verdict.reason


def test_a_rare_count_with_a_large_z_passes_and_an_impossible_one_fails():
    fair = judge(5000)
    counts = draw(fair.laws, np.random.default_rng(0))
    counts["t=5"][8] = 1
    assert fair.laws["t=5"].z(counts["t=5"])[8] > 14
    assert fair.verdict(counts, VALUES).outcome == "pass"
    counts["t=5"][0] = 1
    assert fair.verdict(counts, VALUES).outcome == "fail"


@pytest.mark.parametrize(
    ("shift", "way"), [(0.3, "high"), (-0.3, "low"), (0.8 * (-1) ** VALUES, "scattered")]
)
def test_a_small_error_everywhere_fails(shift, way):
    fair = judge(100_000)
    verdict = fair.verdict(draw(fair.laws, np.random.default_rng(0), shift), VALUES)
    assert verdict.outcome == "fail"
    assert verdict.reason.endswith(f"too {way}")
