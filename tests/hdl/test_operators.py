"""The operator blocks: counting ones against exact identities, random ones against their laws."""

import numpy as np
import pytest
from amaranth import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from hypothesis import given, settings
from hypothesis import strategies as st

from bitneuron import BitneuronError, OwnBlock, scc
from bitneuron.hdl import correlation, dividers, extremes, gates, weighted_sum
from bitneuron.hdl.bernstein import Bernstein
from bitneuron.hdl.even import DeltaSigma, VanDerCorput
from bitneuron.hdl.piecewise import PiecewiseLinear
from bitneuron.hdl.sources import Sources
from bitneuron.hdl.square_root import GainesSquareRoot, SquareRoot
from bitneuron.hdl.weighted_sum import WeightedSum, whole_numbers
from bitneuron.sim.fast import Kernel, Machine

X, Y = (axis.ravel() for axis in np.meshgrid(*[[0, 0.13, 0.37, 0.5, 0.81, 1]] * 2))
SIGMAS = 4.5
"""Over the few hundred comparisons here, a false alarm has a chance of about 0.003."""


class WithSources(wiring.Component):
    def __init__(self, make):
        self.sources = Sources()
        self.block = make(sources=self.sources)
        super().__init__(self.block.signature)

    def elaborate(self, platform):
        m = Module()
        m.submodules += [self.sources, self.block]
        wiring.connect(m, wiring.flipped(self), self.block)
        return m


class Packed(wiring.Component):
    def __init__(self, block):
        self.block = block
        super().__init__({"i": In(len(block.i)), "o": Out(1)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.block = self.block
        m.d.comb += [Cat(self.block.i).eq(self.i), self.o.eq(self.block.o)]
        return m


def simulate(block, **inputs):
    """Each output's bits, with a row for each step and a column for each lane."""
    if isinstance(getattr(block, "i", None), list):
        block = Packed(block)
    outputs = [name for name, port in block.signature.members.items() if port.flow != In]
    steps, lanes = next(iter(inputs.values())).shape
    machine = Machine(Kernel(block, streamed=list(inputs), recorded=outputs), lanes)
    recorded = machine.step(steps, {name: bits.astype(int) for name, bits in inputs.items()})
    return [recorded[name].astype(int) for name in outputs]


def even(p, steps):
    return np.diff(np.floor(np.arange(steps + 1)[:, None] * p + 0.5), axis=0).astype(int)


def random_pair(steps, wanted_scc, x=X, y=Y):
    u, v = np.random.default_rng(1).random((2, steps, len(x)))
    return {"x": u < x, "y": {0: v, 1: u, -1: 1 - u}[wanted_scc] < y}


def side_by_side(*streams):
    return sum(bits.astype(int) << k for k, bits in enumerate(streams))


def follows(bits, expected, batches=64):
    """Whether each lane's mean is as expected, by the spread of its batches after the first."""
    means = bits.reshape(batches, -1, bits.shape[1]).mean(axis=1)[1:]
    allowed = SIGMAS * means.std(axis=0, ddof=1) / np.sqrt(len(means)) + 1e-12
    return (np.abs(means.mean(axis=0) - expected) <= allowed).all()


def test_a_delta_sigma_count_is_the_nearest_whole_number_at_every_length():
    codes = np.arange(32)
    (o,) = simulate(DeltaSigma(width=4), value=np.tile(codes, (50, 1)))
    np.testing.assert_equal(o[1:], even(np.minimum(codes / 16, 1), 49))


def test_van_der_corputs_numbers_fill_every_interval_once_and_stay_even():
    block = VanDerCorput(width=8)
    numbers = Machine(Kernel(block, recorded=["number"]), 1).step(256)["number"][:, 0]
    for bits in range(9):
        assert sorted(numbers[: 1 << bits] >> 8 - bits) == list(range(1 << bits))
    levels = np.arange(257)
    strays = np.cumsum((numbers[:, None] < levels) - levels / 256, axis=0)
    assert np.abs(strays).max() <= block.unevenness


@settings(max_examples=200)
@given(st.lists(st.floats(-4, 4), max_size=12), st.floats(-2, 2), st.integers(2, 14))
def test_rounded_weights_keep_their_promise_at_every_corner(weights, bias, precision):
    whole, offset, gain = whole_numbers(weights, bias, 2.0**-precision)
    corners = np.arange(1 << len(weights))[:, None] >> np.arange(len(weights)) & 1
    errors = corners @ (np.array(whole) / gain - weights) + offset / gain - bias
    assert np.abs(errors).max() <= 2.0**-precision + 1e-12


@pytest.mark.parametrize("weights", [[1 / 3] * 3, [0.25, -0.5], [1 / 16] * 9, [0.125, -0.0625] * 3])
def test_a_sum_that_cannot_overflow_is_its_inputs_counts_rounded(weights):
    bias = -sum(w for w in weights if w < 0)
    block = WeightedSum(weights, bias=bias)
    streams = np.random.default_rng(0).random((len(weights), 300, len(X))) < X
    (o,) = simulate(block, i=side_by_side(*streams))
    exact = np.cumsum(np.tensordot(weights, streams, 1) + bias, axis=0)[: -block.latency]
    assert not block.saturates
    np.testing.assert_equal(o[block.latency :].cumsum(axis=0), np.floor(exact + 0.5 + 1e-9))


@pytest.mark.parametrize(
    ("block", "formula", "counts"),
    [
        (weighted_sum.SaturatingAdder(), np.minimum(X + Y, 1), 4),
        (weighted_sum.SaturatingSubtractor(), np.maximum(X - Y, 0), 2),
        (weighted_sum.ToBipolar(), (X + 1) / 2, 1),
        (weighted_sum.ToUnipolar(), np.maximum(2 * X - 1, 0), 2),
        (WeightedSum([3, -2], bias=-0.25, unevenness=0.5), np.clip(3 * X - 2 * Y - 0.25, 0, 1), 4),
        (PiecewiseLinear([0, 0.25, 1], [1, 0, 0.5]), np.interp(X, [0, 0.25, 1], [1, 0, 0.5]), 4),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_counting_block_is_out_by_the_same_few_counts_at_any_length(block, formula, counts):
    wires = len(block.i)
    (o,) = simulate(block, i=side_by_side(*(even(p, 5000) for p in (X, Y)[:wires])))
    assert np.abs(np.cumsum(o[block.latency :] - formula, axis=0)).max() <= counts
    ideal = OwnBlock(make=lambda: block).reference(np.column_stack([X, Y][:wires]))
    np.testing.assert_allclose(ideal[:, 0], formula)


def test_the_counting_square_root_is_within_its_chords():
    p, block = np.linspace(0, 1, 257), SquareRoot()
    (o,) = simulate(block, i=even(p, 20_000))
    below = np.sqrt(p) - o[block.latency :].mean(axis=0)
    assert below.min() > -0.001
    assert below.max() < 2**-3.5 / 4 + 0.001  # The chord from 0 to 1/128 is the furthest off.


@pytest.mark.parametrize("wanted_scc", [-1, 0, 1])
def test_the_extremes_follow_their_inputs_counts_whatever_the_correlation(wanted_scc):
    pair = random_pair(200, wanted_scc)
    x, y = (bits.cumsum(axis=0) for bits in pair.values())
    for block, expected in [
        (extremes.Maximum, np.maximum(x, y)),
        (extremes.Minimum, np.minimum(x, y)),
        (extremes.AbsoluteDifference, np.maximum.accumulate(abs(x - y))),
    ]:
        np.testing.assert_equal(simulate(block(), **pair)[0].cumsum(axis=0), expected)


PAIRS = [
    (gates.AndMinimum, np.minimum(X, Y)),
    (gates.OrMaximum, np.maximum(X, Y)),
    (gates.XorDifference, abs(X - Y)),
    (gates.AndSubtractor, np.maximum(X - Y, 0)),
    (gates.OrAdder, np.minimum(X + Y, 1)),
    (dividers.JkDivider, X / np.maximum(X + Y, 1e-9)),
    (dividers.CorrelatedDivider, np.minimum(X / np.maximum(Y, 1e-9), 1)),
]


@pytest.mark.parametrize(("make", "formula"), PAIRS, ids=[make.__name__ for make, _ in PAIRS])
def test_a_block_follows_its_formula_at_the_correlation_that_it_states_and_no_other(make, formula):
    block = make()
    np.testing.assert_allclose(list(map(block.ideal, X, Y, strict=False)), formula)
    for wanted in (-1, 0, 1):
        (o,) = simulate(block, **random_pair(1 << 14, wanted))
        assert follows(o, formula) == (block.correlation in (wanted, None))


def at_rest(up, down):
    """The chance of each state of a chain that moves by one, from its detailed balance."""
    logs = np.cumsum(np.log(up[:-1] / down[1:]), axis=0)
    weights = np.exp(np.vstack([np.zeros(logs.shape[1]), logs]) - logs.max(axis=0))
    return weights / weights.sum(axis=0)


def test_the_dividers_with_counters_follow_their_chains():
    x, y = np.array([[0.2, 0.3, 0.45, 0.5], [0.8, 0.5, 0.5, 0.5]])
    pair = random_pair(1 << 17, 0, x, y)
    counting = dividers.CountingDivider(unevenness=1)
    for block, o in [
        (WithSources(dividers.GainesDivider), np.linspace(0, 1, 33)[:, None]),
        (counting, (np.arange(counting.unmet.states) > 0)[:, None]),
    ]:
        law = (at_rest(x * (1 - o * y), (1 - x) * o * y) * o).sum(axis=0)
        assert follows(simulate(block, **pair)[0], law)
        np.testing.assert_allclose(law[:2], (x / y)[:2], atol=0.001)  # Far from the counter's ends.


def test_gainess_square_root_follows_its_chain():
    x, o = np.array([0.02, 0.25, 0.6, 0.9]), np.linspace(0, 1, 33)[:, None]
    chances = at_rest(x * (1 - o * o), (1 - x) * o * o)
    (bits,) = simulate(WithSources(GainesSquareRoot), i=random_pair(1 << 16, 0, x, x)["x"])
    assert follows(bits, (chances * o).sum(axis=0))
    np.testing.assert_allclose((chances * o).sum(axis=0), np.sqrt(x), atol=0.03)


def test_the_bernstein_block_gives_qians_polynomial():
    block, polynomial = WithSources(Bernstein), 1 / 4 + 9 / 8 * X - 15 / 8 * X**2 + 5 / 4 * X**3
    streams = np.random.default_rng(2).random((3, 1 << 15, len(X))) < X
    assert follows(simulate(block, i=side_by_side(*streams))[0], polynomial)
    assert not follows(simulate(block, i=7 * streams[0])[0], polynomial)
    np.testing.assert_allclose(block.block.ideal(X), polynomial)


@pytest.mark.parametrize(
    ("block", "before", "after", "counts"),
    [
        (correlation.Synchroniser(), 0, 1, 4),
        (correlation.Desynchroniser(), 0, -1, 4),
        (
            WithSources(lambda sources: correlation.Decorrelator(sources=sources, depth=32)),
            1,
            0,
            16,
        ),
    ],
    ids=["synchroniser", "desynchroniser", "decorrelator"],
)
def test_correlation_is_changed_and_values_are_kept(block, before, after, counts):
    pair = random_pair(20_000, before, np.array([0.2, 0.6]), np.array([0.5, 0.8]))
    x, y = simulate(block, **pair)
    for new, old in zip((x, y), pair.values(), strict=True):
        assert np.abs(np.cumsum(new - old, axis=0)).max() <= counts
    assert [scc(x[:, k], y[:, k]) for k in (0, 1)] == pytest.approx([after] * 2, abs=0.06)


def test_a_regenerated_stream_keeps_its_value_and_forgets_its_pattern():
    block, steps = correlation.Regenerator(), 1 << 15
    bits = even(X[:6], steps + block.latency)
    numbers = np.random.default_rng(3).integers(0, block.depth, bits.shape)
    o = simulate(block, i=bits, random=numbers)[0][block.latency :]
    assert follows(o, X[:6])
    assert follows(o & bits[block.latency :], X[:6] ** 2)


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: WeightedSum([float("nan")]), "a weight"),
        (lambda: PiecewiseLinear([0, 0.5, 0.5], [0, 1, 0]), "rising knots"),
        (lambda: Bernstein([0, 1.5], sources=Sources()), "from 0 to 1"),
        (lambda: correlation.Regenerator(depth=48), "power of two"),
    ],
)
def test_impossible_parameters_are_refused(make, says):
    with pytest.raises(BitneuronError, match=says):
        make()
