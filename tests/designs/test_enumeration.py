import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out
from hypothesis import given, settings
from hypothesis import strategies as st

from bitneuron import OwnBlock, exact_transfer, load_design, sweep
from bitneuron.api.designs import BUILT_IN
from bitneuron.designs.enumeration import enumerate_chains
from bitneuron.designs.fsm import StateMachine
from bitneuron.support.errors import BitneuronError
from tests.sim.fast.random_designs import Circuit

P = np.arange(0, 129, 8) / 128
MACHINES = [name for name in BUILT_IN if isinstance(load_design(name), StateMachine)]


def enumerate_chain(block):
    return enumerate_chains(block)[0]


def largest_difference(a, b):
    laws = [(a.law(P, bits), b.law(P, bits), bits) for bits in (1, 7, 256, 100_000)]
    return max(np.abs([x.mean - y.mean, x.spread - y.spread]).max() / bits for x, y, bits in laws)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [*((name, {}) for name in MACHINES), ("relu-feedback", {"sum": "clip"}), ("exp", {"gain": 5})],
)
def test_the_chain_in_the_rtl_is_the_one_in_the_paper(name, parameters):
    design = load_design(name, **parameters)
    assert largest_difference(enumerate_chain(design.block()), design.chain()) < 1e-9


def test_every_bounded_fsm_is_compared():
    assert set(MACHINES) >= {"relu-mux", "relu-apc", "relu-feedback", "tanh", "exp", "abs"}


def test_a_different_chain_is_told_apart():
    rtl = enumerate_chain(load_design("exp", gain=3).block())
    assert largest_difference(rtl, load_design("exp").chain()) > 0.01


def test_the_accumulator_sized_for_a_short_stream_has_its_theorys_mean():
    design = load_design("relu-accumulator", length_width=3)
    rtl, theory = enumerate_chain(design.block()).law(P, 7), design.law(P, 7)
    np.testing.assert_allclose(rtl.mean, theory.mean, atol=1e-9)


def lookup(table, width):
    """A machine whose next state and output are the bits of `table[state, i]`."""

    def describe(self, m):
        state = Signal(width)
        with m.Switch(state * 4 + self.i):
            for case, entry in enumerate(table):
                with m.Case(case):
                    m.d.sync += state.eq(entry >> 1)
                    m.d.comb += self.o.eq(entry & 1)

    return OwnBlock(make=lambda: Circuit({"i": In(2), "o": Out(1)}, describe))


@settings(max_examples=15)
@given(st.lists(st.integers(0, 7), min_size=16, max_size=16))
def test_any_small_machine_matches_the_theory_read_off_it(table):
    assert sweep(lookup(table, 2), bits=300).verdict.outcome == "pass"


def counter(width):
    def make():
        def describe(self, m: Module):
            count = Signal(width)
            m.d.sync += count.eq(count + self.i)
            m.d.comb += self.o.eq(count[-1])

        return Circuit({"i": In(1), "o": Out(1)}, describe)

    return OwnBlock(make=make)


def test_the_exact_transfer_of_a_toggle():
    """It emits the parity of the t bits so far, which is 1 with chance (1 - (1 - 2p)^t) / 2."""
    exact = exact_transfer(counter(1), bits=10, p=[0.25, 0.5])["output"]
    mean = np.mean([(1 - 0.5**t) / 2 for t in range(10)])
    np.testing.assert_allclose(exact.mean, [mean, 0.45])
    np.testing.assert_allclose(exact.bias, exact.mean - 0.5, atol=1e-9)
    assert exact.spread[1] == pytest.approx(1.5 / 10)


@pytest.mark.parametrize(("width", "limit"), [(9, "256 states"), (12, "1,024 states")])
def test_past_the_limit_a_block_is_only_measured(width, limit):
    result = sweep(counter(width), bits=10_000)
    assert result.verdict.outcome == "none"
    assert limit in result.verdict.reason
    assert result["output"].counts.max() > 0
    with pytest.raises(BitneuronError, match=limit):
        exact_transfer(counter(width), bits=10)
