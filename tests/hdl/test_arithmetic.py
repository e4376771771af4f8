import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitneuron.hdl.arithmetic import AndMultiplier, MuxAdder, ParallelCounter, XnorMultiplier
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.theory.arithmetic import counter_ways
from bitneuron.support.errors import ParameterError


def evaluate(block, output, **inputs):
    machine = Machine(Kernel(block), max(map(np.size, inputs.values())))
    for name, values in inputs.items():
        machine.set(name, values)
    return machine.get(output)


def test_the_multipliers_multiply():
    assert evaluate(AndMultiplier(), "o", i=range(4)).tolist() == [0 * 0, 1 * 0, 0 * 1, 1 * 1]
    signs = 2 * evaluate(XnorMultiplier(), "o", i=range(4)) - 1
    assert signs.tolist() == [-1 * -1, 1 * -1, -1 * 1, 1 * 1]


@settings(max_examples=15)
@given(st.lists(st.integers(0, 9), min_size=2, max_size=6).filter(lambda w: sum(w) > max(w)))
def test_the_mux_chooses_each_input_in_proportion_to_its_weight(weights):
    adder = MuxAdder(inputs=len(weights), weights=weights)
    draws = 2 ** len(adder.random)
    hot, random = np.indices((len(weights), draws)).reshape(2, -1)
    chosen = evaluate(adder, "o", i=1 << hot, random=random).reshape(len(weights), draws)
    assert (chosen.sum(axis=0) == 1).all()
    assert tuple(chosen.sum(axis=1)) == adder.shares
    assert chosen.mean(axis=1) == pytest.approx(np.divide(weights, sum(weights)), abs=2**-16)


def test_the_mux_takes_no_more_random_bits_than_it_needs():
    assert len(MuxAdder(inputs=8).random) == 3
    assert MuxAdder(inputs=3, weights=[5, 10, 5]).shares == (1, 2, 1)


@pytest.mark.parametrize("weights", [[1], [0, 0], [2, -1]])
def test_impossible_weights_are_refused(weights):
    with pytest.raises(ParameterError, match="weights"):
        MuxAdder(inputs=2, weights=weights)


@pytest.mark.parametrize("inputs", [1, 2, 4, 7, 12])
def test_the_exact_counter_counts_every_pattern(inputs):
    patterns = np.arange(2**inputs)
    counts = evaluate(ParallelCounter(inputs=inputs), "count", i=patterns)
    assert (counts == np.bitwise_count(patterns)).all()


@pytest.mark.parametrize("inputs", [4, 7, 12])
def test_the_approximate_counter_is_right_on_average_for_each_number_of_ones(inputs):
    patterns = np.arange(2**inputs)
    ones = np.bitwise_count(patterns)
    counts = evaluate(ParallelCounter(inputs=inputs, approximate=True), "count", i=patterns)
    assert np.abs(counts - ones).max() == inputs // 4
    assert not np.bincount(ones, counts - ones).any()
    ways = np.zeros((inputs + 1, inputs + 1))
    np.add.at(ways, (counts, ones), 1)
    assert (ways == counter_ways(inputs, approximate=True)).all()
