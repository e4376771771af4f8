from collections import defaultdict
from math import comb

import numpy as np
import pytest

from bitneuron import sweep
from bitneuron.sim.theory import accumulator
from bitneuron.sim.theory.accumulator import AccumulatorLaw
from bitneuron.sim.theory.arithmetic import counter_ways


def distribution(inputs, states, p, bits):
    """The chance of each count, following every total of the accumulator."""
    joint = {(0, states // 2): np.eye(bits + 1)[0]}
    for step in range(bits):
        before, joint = joint, defaultdict(float)
        for (total, state), chances in before.items():
            moved = np.roll(chances, 2 * state >= states if total >= 0 else step % 2)
            for ones in range(inputs + 1):
                net = 2 * ones - inputs
                chance = comb(inputs, ones) * p**ones * (1 - p) ** (inputs - ones)
                joint[total + net, min(max(state + net, 0), states - 1)] += chance * moved
    return sum(joint.values())


@pytest.mark.parametrize(("inputs", "states"), [(4, 4), (3, 6)])
@pytest.mark.parametrize("p", [0, 0.05, 0.4, 0.5, 0.55, 0.9])
def test_short_streams_are_exact_and_the_tails_are_bounds(inputs, states, p):
    chances, counts = distribution(inputs, states, p, 61), np.arange(62)
    law = AccumulatorLaw(states, counter_ways(inputs), np.array([p]), 61)
    mean = chances @ counts
    assert law.mean[0] == pytest.approx(mean, abs=1e-6)
    assert law.spread[0] ** 2 == pytest.approx(chances @ (counts - mean) ** 2, abs=1e-6)
    exact = np.minimum(np.cumsum(chances), np.cumsum(chances[::-1])[::-1])
    assert (law.tail(counts[:, np.newaxis])[:, 0] >= exact * (1 - 1e-9)).all()


def test_the_scaled_moments_are_close_to_exact_ones(monkeypatch):
    arguments = 4, counter_ways(4), np.arange(56, 73) / 128, 4096
    scaled = AccumulatorLaw(*arguments)
    monkeypatch.setattr(accumulator, "HORIZON", 4096)
    exact = AccumulatorLaw(*arguments)
    assert (np.abs(scaled.mean - exact.mean) < 0.01 * exact.spread).all()
    np.testing.assert_allclose(scaled.spread, exact.spread, rtol=0.03)


def test_long_streams_near_zero_have_the_moments_of_the_rtl():
    seeds = 1000
    result = sweep("relu-accumulator", bits=100_000, seed=0, seeds=seeds, values=range(62, 67))
    z = result["output"].law.z(result["output"].counts).reshape(seeds, -1)
    assert np.abs(z.mean(axis=0)).max() < 4 / seeds**0.5
    # Below zero the count is heavy-tailed, and the measured spread is itself that uncertain.
    error = np.std(z**2, axis=0) / seeds**0.5
    assert (np.abs(np.mean(z**2, axis=0) - 1) < 4 * error).all()
