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
