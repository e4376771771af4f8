from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitneuron.hdl.layer import Synapses, split
from bitneuron.hdl.rate import RateEncoder, RateNeuron
from bitneuron.hdl.rigs.network import RateLayer, RateNetworkRig
from bitneuron.hdl.weighted_counter import WeightedCounter
from bitneuron.sim.fast import FastRunner, Kernel, Machine
from bitneuron.support.errors import ParameterError


def stream(block, inputs, *outputs):
    """The outputs that answer `inputs`, which have a row per step and in it a value per lane."""
    machine = Machine(Kernel(block, streamed=["i"], recorded=outputs), inputs.shape[1])
    padded = np.concatenate([inputs, np.zeros_like(inputs[: block.latency])])
    records = machine.step(len(padded), {"i": padded})
    return [records[name][block.latency :] for name in outputs]


def test_the_encoder_rounds_to_the_nearest_count_at_each_power_of_two():
    encoder, values = RateEncoder(count=1, width=6), np.arange(64)
    machine = Machine(Kernel(encoder, recorded=["o"]), 64)
    machine.set("values", values[:, np.newaxis])
    counts = machine.step(encoder.latency + 256)["o"][encoder.latency :].cumsum(axis=0)
    for bits in 2 ** np.arange(9):
        assert counts[bits - 1].tolist() == np.floor(values * bits / 64 + 0.5).tolist()


@settings(max_examples=25)
@given(
    st.lists(st.integers(0, 10), min_size=1, max_size=6), st.integers(-99, 99), st.integers(1, 3)
)
def test_the_weighted_counter_is_exact(heights, offset, stages):
    worth = np.repeat(1 << np.arange(len(heights)), heights)
    bits = np.random.default_rng(0).random((8, 64, len(worth))) < np.linspace(0, 1, 64)[:, None]
    counter = WeightedCounter(heights=heights, offset=offset, stages=stages)
    (total,) = stream(counter, bits @ (1 << np.arange(len(worth))), "total")
    np.testing.assert_equal(total, bits @ worth + offset)


def weights(precision):
    mantissas = st.integers(-(2**precision), 2**precision)
    return st.builds(lambda mantissa, column: mantissa << column, mantissas, st.integers(0, 4))


@settings(max_examples=15)
@given(st.lists(weights(4), min_size=1, max_size=9), st.integers(-200, 200))
def test_products_stay_within_a_few_pulses_even_of_one_stream_on_every_input(row, bias):
    """Each of a mantissa's four bits, and the bias's, is off by at most half a pulse."""
    rng = np.random.default_rng(0)
    independent = rng.random((400, 32, len(row))) < rng.random((32, len(row)))
    bits = np.hstack([independent, independent[..., [0] * len(row)]])
    synapses = Synapses(weights=[row], biases=[bias], precision=4)
    (sums,) = stream(synapses, bits @ (1 << np.arange(len(row))), "sum0")
    error = np.cumsum(sums - (bits @ row + bias) / 16, axis=0)
    assert np.abs(error).max() <= 2 * (1 + sum(1 << split(w, 4)[0] for w in row if w))


def test_a_weight_with_too_many_significant_bits_is_refused():
    assert [split(w, 4) for w in (5, -16, 18, 32, -96)] == [
        (0, 5),
        (0, 16),
        (1, 9),
        (1, 16),
        (3, 12),
    ]
    with pytest.raises(ParameterError, match="17 has more than 4 significant bits"):
        split(17, 4)


def test_the_neuron_fires_at_its_clipped_mean_input():
    means, bits = np.linspace(-6, 12, 73), 4000
    ripple = np.resize([3, 3, -3, -3], bits)[:, np.newaxis]
    inputs = np.diff(np.floor(np.arange(bits + 1)[:, np.newaxis] * means), axis=0) + ripple
    (fired,) = stream(RateNeuron(reach=15, threshold=8), inputs.astype(int), "o")
    assert fired.sum(axis=0) == pytest.approx(np.clip(means / 8, 0, 1) * bits, abs=2)


def test_a_network_counts_exactly_its_bits_from_the_first():
    """One input through a neuron that passes it on, so any slip in the pipeline shows."""
    layers = [RateLayer([[16]], [0], [1]), RateLayer([[16], [0], [-16]], [0, 16, 16], [])]
    rig, lengths = RateNetworkRig(layers=layers, width=4, precision=4), np.arange(40)
    counts = FastRunner(rig).run({"features": [8], "bits": lengths, "seed": 0})["counts"]
    assert counts.tolist() == [[(n + 1) // 2, n, n // 2] for n in lengths]


def test_the_longest_stream_cannot_wrap_a_count():
    rig = RateNetworkRig(layers=[RateLayer([[0], [0]], [64, 0], [])], width=1, precision=4)
    counts = FastRunner(rig).run({"features": [0], "bits": rig.max_bits, "seed": 0})["counts"]
    assert counts.tolist() == [[4 * rig.max_bits, 0]]


@pytest.mark.parametrize(
    ("sizes", "bits"),
    [((2, 2), 1), ((3, 4, 2), 2), ((1, 2, 3, 2), 7), ((4, 3, 3), 16), ((2, 2, 2), 70)],
)
def test_overlapped_rows_count_as_they_do_alone(sizes, bits):
    """Lane 0 starts a row every `bits` clocks, and the others leave gaps."""
    rng, rows, lanes = np.random.default_rng(bits), 6, 4
    layers = [
        RateLayer(
            rng.integers(-8, 17, (b, a)).tolist(),
            rng.integers(-9, 20, b).tolist(),
            [2] * b * (k < len(sizes) - 2),
            coarse=rng.choice([0, 32], (b, a)).tolist(),
        )
        for k, (a, b) in enumerate(pairwise(sizes))
    ]
    rig = RateNetworkRig(layers=layers, width=6, precision=4)
    engine, codes = rig.at_length(bits), rng.integers(64, size=(rows, sizes[0]))
    alone = FastRunner(rig).run({"features": codes, "bits": bits, "seed": 0})["counts"]
    starts = np.cumsum(bits + rng.integers(1 + np.arange(lanes), size=(rows, lanes)), axis=0)
    clocks = int(starts.max()) + engine.clocks(bits) + 2
    start, features = (
        np.zeros((clocks, lanes), int),
        rng.integers(64, size=(clocks, lanes, sizes[0])),
    )
    for (row, lane), first in np.ndenumerate(starts):
        start[first, lane], features[first + 1 : first + 1 + bits, lane] = 1, codes[row]
    kernel = Kernel(engine, streamed=["start", "features"], recorded=["done", "counts"])
    seen = Machine(kernel, lanes).step(clocks, {"start": start, "features": features})
    assert engine.timing(bits).interval == bits
    on_a_runner = FastRunner(engine).run({"features": codes, "bits": bits, "seed": 0})
    np.testing.assert_equal(on_a_runner["counts"], alone)
    for lane in range(lanes):
        done = np.flatnonzero(seen["done"][:, lane])
        np.testing.assert_equal(done, starts[:, lane] + engine.clocks(bits))
        np.testing.assert_equal(seen["counts"][done, lane], alone)


def test_a_coarse_wire_adds_no_rounding():
    bits = np.random.default_rng(0).random((200, 64)) < 0.7
    synapses = Synapses(weights=[[0]], biases=[0], precision=4, coarse=[[-64]])
    (sums,) = stream(synapses, 1 * bits, "sum0")
    np.testing.assert_equal(sums, -4 * bits)


def test_an_idle_neuron_gives_no_pulse_for_a_flip_of_any_bit():
    neuron = RateNeuron(reach=7, threshold=2, limit=16, offset=3)
    machine = Machine(Kernel(neuron, recorded=["o"]), 8)
    machine.set("i", -1)
    machine.step(3)
    state = machine.state.copy()
    assert state.shape == (8, 8)  # Five bits of state, two copies, and the output.
    machine.state = state ^ np.eye(8, dtype=state.dtype)
    assert machine.step(40)["o"][1:].sum() == 0
