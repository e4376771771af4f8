import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitneuron import load_design
from bitneuron.hdl.feedback import FeedbackLoop
from bitneuron.hdl.relu import AccumulatorRelu
from bitneuron.hdl.saturating import SaturatingCounter
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.theory.chain import Chain


def outputs(block, port, streams):
    """`o` on each clock, for `streams` with a row per clock."""
    machine = Machine(Kernel(block, streamed=[port], recorded=["o"]), np.shape(streams)[1])
    return machine.step(len(streams), {port: streams})["o"].astype(int)


def chain_of(block):
    """The block's tables, from every pattern of its flip-flops and inputs."""
    kernel = Kernel(block)
    start = Machine(kernel).state[0]
    places = np.arange(len(start))
    shape = 2 ** len(start), 2 ** len(block.i)
    state, pattern = np.indices(shape).reshape(2, -1)
    machine = Machine(kernel, len(state))
    machine.state = (state[:, np.newaxis] >> places & 1).astype(np.uint8)
    machine.set("i", pattern)
    output = machine.get("o").reshape(shape)
    machine.step()
    return Chain.from_table((machine.state @ 2**places).reshape(shape), output, start @ 2**places)


@settings(max_examples=20)
@given(st.integers(2, 40), st.integers(1, 50))
def test_the_counter_saturates_from_every_pattern_for_every_step(states, reach):
    counter = SaturatingCounter(states=states, reach=reach)
    width = len(counter.state)
    pattern, step = np.indices((2**width, 2 ** len(counter.step))).reshape(2, -1)
    step -= 2 ** (len(counter.step) - 1)
    machine = Machine(Kernel(counter), len(step))
    assert (machine.get("state") == states // 2).all()
    machine.state = (pattern[:, np.newaxis] >> np.arange(width) & 1).astype(np.uint8)
    before = machine.get("state")
    machine.set("step", step)
    machine.step()
    assert (machine.get("state") == np.clip(before + step, 0, states - 1)).all()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("tanh", {"states": 2}),
        ("tanh", {"states": 22}),
        ("exp", {"states": 10, "gain": 9}),
        ("abs", {"states": 6}),
        ("relu-mux", {"states": 6}),
        ("relu-mux", {"states": 20}),
        ("tanh-apc", {"inputs": 7, "states": 10, "counter": "approximate"}),
        ("relu-apc", {"inputs": 3, "states": 12, "tanh_states": 6}),
        ("relu-feedback", {"inputs": 1}),
        ("relu-feedback", {"inputs": 3, "states": 14, "credit": 1}),
        ("relu-feedback", {"inputs": 6, "counter": "approximate"}),
        ("relu-feedback", {"sum": "clip", "source": "sobol", "states": 16}),
    ],
)
def test_the_gateware_is_the_machine_that_theory_describes(name, parameters):
    design, p = load_design(name, **parameters), [0.1, 0.47, 0.5, 0.56, 0.9]
    built, described = (chain.law(p, 333) for chain in (chain_of(design.block()), design.chain()))
    np.testing.assert_allclose(built.mean, described.mean, atol=1e-9, rtol=0)
    np.testing.assert_allclose(built.spread, described.spread, atol=1e-7, rtol=0)


@settings(max_examples=15)
@given(st.integers(1, 40), st.integers(1, 40))
def test_the_loop_turns_any_steady_net_input_into_its_clipped_ratio(reach, gain):
    net, bits = np.arange(-reach, reach + 1), 2000
    loop = FeedbackLoop(reach=reach, gain=gain, states=4 * (reach + gain))
    ones = outputs(loop, "net", np.tile(net, (bits, 1))).sum(axis=0)
    assert np.abs(ones - bits * (np.clip(net / gain, 0, 1) + 1) / 2).max() <= 1


def test_the_loops_zeros_never_get_more_than_one_ahead():
    net = np.random.default_rng(0).integers(-9, 8, (500, 200))
    bits = outputs(FeedbackLoop(reach=9, gain=3, states=32), "net", net)
    assert np.cumsum(2 * bits - 1, axis=0).min() == -1


@pytest.mark.parametrize("inputs", [1, 4, 5])
def test_the_accumulator_holds_the_extremes_for_its_whole_length(inputs):
    streams = np.tile([0, 2**inputs - 1], (65, 1))
    low, high = outputs(AccumulatorRelu(inputs=inputs, max_bits=64), "i", streams).T
    assert low[1:].tolist() == [1, 0] * 32
    assert high.all()
