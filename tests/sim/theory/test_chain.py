import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from bitneuron.sim.theory import fsm
from bitneuron.sim.theory.chain import Chain, _DenseLaw, _SparseLaw
from bitneuron.sim.theory.law import Binomial
from bitneuron.support.errors import ParameterError

MILLION = 10**6


@st.composite
def tables(draw):
    """Any small machine: periodic, reducible and redundant ones too."""
    states, columns = draw(st.integers(1, 6)), draw(st.sampled_from([1, 2, 4]))

    def table(high):
        row = st.lists(st.integers(0, high), min_size=columns, max_size=columns)
        return np.array(draw(st.lists(row, min_size=states, max_size=states)))

    return table(states - 1), table(1), draw(st.integers(0, states - 1))


def distribution(next_state, output, start, p, bits):
    """The chance of each count, one step at a time."""
    inputs = next_state.shape[1].bit_length() - 1
    joint = np.zeros((len(next_state), bits + 1))
    joint[start, 0] = 1
    for _ in range(bits):
        before, joint = joint, np.zeros_like(joint)
        for (state, pattern), target in np.ndenumerate(next_state):
            chance = p ** pattern.bit_count() * (1 - p) ** (inputs - pattern.bit_count())
            joint[target] += chance * np.roll(before[state], output[state, pattern])
    return joint.sum(axis=0)


def assert_bounds_the_tails(law, chances):
    counts = np.arange(len(chances))
    exact = np.where(counts < law.mean, np.cumsum(chances), np.cumsum(chances[::-1])[::-1])
    tails = law.tail(counts[:, np.newaxis])[:, 0]
    assert (tails >= exact * (1 - 1e-9)).all()
    return tails, exact


@settings(max_examples=150)
@given(tables(), st.integers(0, 128), st.integers(0, 70), st.floats(-2, 2))
def test_the_law_is_that_of_stepping_the_machine(table, value, bits, tilt):
    chances, counts = distribution(*table, value / 128, bits), np.arange(bits + 1)
    law = Chain.from_table(*table).law([value / 128], bits)
    mean = chances @ counts
    assert law.mean[0] == pytest.approx(mean, abs=1e-10)
    assert law.spread[0] ** 2 == pytest.approx(chances @ (counts - mean) ** 2, abs=1e-9)
    exact = logsumexp(tilt * (counts - mean), b=chances)
    assert law.log_mgf(np.array([tilt]))[0] == pytest.approx(exact, abs=1e-8)
    assert_bounds_the_tails(law, chances)


@pytest.mark.parametrize("p", [0.3, 0.45, 0.5, 0.8])
def test_tails_are_bounds_and_not_far_above_the_truth_even_on_the_flat(p):
    chain = fsm.mux_relu(16)
    chances = distribution(chain.next_state, chain.output, 0, p, 256)
    law = chain.law([p], 256)
    tails, exact = assert_bounds_the_tails(law, chances)
    far = np.abs(law.z(np.arange(257))) > 3
    assert tails[far & (exact < 1e-11)].max() < 1e-6


@pytest.mark.parametrize("p", [0, 0.4, 0.5, 0.9])
def test_a_large_machine_on_a_short_stream_has_the_same_law(p):
    chain, counts = fsm.mux_relu(64), np.arange(76)
    chances = distribution(chain.next_state, chain.output, 0, p, 75)
    law = chain.law([p], 75)
    mean = chances @ counts
    assert (law.mean[0], law.spread[0] ** 2) == pytest.approx(
        (mean, chances @ (counts - mean) ** 2)
    )
    exact = [logsumexp(tilt * (counts - mean), b=chances) for tilt in (-1.5, 0.01, 2)]
    assert law.log_mgf(np.array([[-1.5], [0.01], [2]])).ravel() == pytest.approx(exact, abs=1e-9)
    assert_bounds_the_tails(law, chances)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.8])
def test_stepping_and_squaring_agree_on_a_long_stream(p):
    machine, tilts = fsm.mux_relu(64), np.array([[-0.3], [0.01], [0.1]])
    stepped, squared = (
        kind(machine, machine.symbol_chances([p]), 1501) for kind in (_SparseLaw, _DenseLaw)
    )
    np.testing.assert_allclose([stepped.mean, stepped.spread], [squared.mean, squared.spread])
    np.testing.assert_allclose(stepped.log_mgf(tilts), squared.log_mgf(tilts), atol=1e-8)


def test_a_long_counter_settles_to_its_geometric_distribution():
    p = np.array([0.3, 0.49, 0.5, 0.505, 0.9])
    odds = (p / (1 - p)) ** 64
    np.testing.assert_allclose(fsm.tanh(128).long_run(p), odds / (1 + odds), atol=1e-6)
    assert fsm.tanh(128).long_run([0, 1]) == pytest.approx([0, 1], abs=1e-6)


def test_a_wire_is_binomial_at_a_million_bits():
    p = np.arange(129) / 128
    law, exact = Chain.from_table([[0, 0]], [[0, 1]], 0).law(p, MILLION), Binomial(p, MILLION)
    np.testing.assert_allclose(law.mean, exact.mean, rtol=1e-13)
    np.testing.assert_allclose(law.spread, exact.spread, rtol=1e-12)
    np.testing.assert_allclose(law.log_mgf(1e-3 * p), exact.log_mgf(1e-3 * p), atol=1e-8)


def test_a_reducible_and_a_periodic_machine_are_exact_at_a_million_bits():
    latch = Chain.from_table([[1, 2], [1, 1], [2, 2]], [[0, 1], [0, 0], [1, 1]], 0)
    law = latch.law([0.25], MILLION)
    assert (law.mean[0], law.spread[0]) == pytest.approx((MILLION / 4, MILLION * 3**0.5 / 4))
    assert law.tail(np.array([[0], [MILLION]])).min() >= 0.25

    every_third = Chain.from_table([[1, 1], [2, 2], [0, 0]], [[1, 1], [0, 0], [0, 0]], 0)
    law = every_third.law([0.3], MILLION)
    assert (law.mean[0], law.spread[0]) == (pytest.approx(333_334, abs=1e-7), 0)
    assert law.tail(np.array([[333_334], [333_335]])).ravel() == pytest.approx([1, 0], abs=1e-12)


def test_a_tiny_spread_survives_a_million_bits():
    """Half the bits are ones for certain, and the first is the only one left to chance."""
    chain = Chain.from_table([[1, 1], [2, 2], [1, 1]], [[0, 1], [1, 1], [0, 0]], 0)
    assert chain.law([1e-6], MILLION).spread[0] ** 2 == pytest.approx(1e-6, abs=MILLION * 2**-52)


def test_states_that_nothing_tells_apart_are_merged():
    counter = (np.arange(256)[:, np.newaxis] + [0, 1]) % 256
    assert Chain.from_table(counter, counter % 4 == 0, 7).states == 4


@pytest.mark.parametrize(
    ("chain", "tabled"),
    [
        (fsm.mux_relu(16), [0.500000, 0.501308, 0.516129, 0.563787, 0.750000]),
        (fsm.tanh(8), [0.012195, 0.267909, 0.500000, 0.732091, 0.987805]),
        (fsm.exp(16, 2), [1.000000, 0.988074, 0.875000, 0.597724, 0.111111]),
        (fsm.absolute(16), [0.749924, 0.547737, 0.500000, 0.547737, 0.749924]),
    ],
)
def test_long_run_values(chain, tabled):
    assert chain.long_run([0.25, 0.4375, 0.5, 0.5625, 0.75]) == pytest.approx(tabled, abs=5e-7)


@pytest.mark.parametrize(
    "table",
    [
        ([[0, 1]], [[0, 0]], 0),
        ([[0, 0]], [[0, 2]], 0),
        ([[0, 0]], [[0]], 0),
        ([[0, 0, 0]], [[0, 0, 0]], 0),
        ([[0, 0]], [[0, 0]], 1),
    ],
)
def test_impossible_tables_are_refused(table):
    with pytest.raises(ParameterError):
        Chain.from_table(*table)
