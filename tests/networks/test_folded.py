"""The folded back end, on generated graphs and on trained models."""

import re
from math import prod

import numpy as np
import pytest
from amaranth.back import rtlil
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace as rewired

from bitneuron import BitneuronError, classify, compile_network
from bitneuron.boards.board import find_board
from bitneuron.hdl.folded.program import ArraySize
from bitneuron.hdl.rigs.folded import FoldedRig
from bitneuron.networks.acceptance.criteria import criteria_for
from bitneuron.networks.acceptance.ranges import calibrate_ranges
from bitneuron.networks.backends.folded.compiler import fold
from bitneuron.networks.backends.folded.quantised import bit_product, signed_bit
from bitneuron.networks.backends.folded.quantiser import Quantiser
from bitneuron.networks.backends.folded.rounding import round_weights
from bitneuron.networks.backends.folded.schedule import Schedule
from bitneuron.networks.backends.folded.sizing import best_array
from bitneuron.networks.data.features import Features
from bitneuron.networks.graph.functions import RELU, SIGMOID, X, apply
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation, Add, Conv, Dense, MaxPool, Window
from bitneuron.sim.fast.runner import FastRunner
from bitneuron.support.progress import quiet
from tests.networks.folded import IMAGES, TANH, small_network

FUNCTIONS = [RELU, RELU, TANH, apply("leaky", X, 0.2), apply("abs", X)]


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def windows(draw, shape):
    size = tuple(min(side, room) for side, room in zip(draw(pairs(1, 3)), shape[1:], strict=True))
    padding = [draw(st.integers(0, side - 1)) for side in 2 * size] if draw(st.booleans()) else None
    dilation = [
        2 if 2 * n <= room and not padding and draw(st.booleans()) else 1
        for n, room in zip(size, shape[1:], strict=True)
    ]
    stride = draw(st.just(size) | pairs(1, 2))
    return Window(size, stride, tuple(padding or 4 * [0]), tuple(dilation))


@st.composite
def graphs(draw):
    """Up to six layers of every kind, with random weights."""
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    graph = Graph((draw(st.integers(1, 4)), *draw(pairs(1, 8))), ())
    for last in range(draw(st.integers(1, 6))):
        shape, kind = graph.shapes[last], draw(st.sampled_from("ccgafffmmsd"))
        channels, outputs, window = shape[0], draw(st.integers(1, 5)), draw(windows(shape))
        if kind in "cg":
            groups = draw(st.sampled_from([n for n in range(1, 6) if channels % n == 0]))
            groups, outputs = (1, outputs) if kind == "c" else (groups, groups * (outputs % 2 + 1))
            weights = random.normal(size=(outputs, channels // groups, *window.size))
            layer = Conv(
                weights / weights[0].size ** 0.5, random.normal(size=outputs), window, groups
            )
        elif kind == "a":
            weights = np.full((channels, 1, *window.size), 1 / prod(window.size))
            layer = Conv(weights, np.zeros(channels), window, channels)
        elif kind == "d":
            weights = random.normal(size=(prod(shape), outputs)) / prod(shape) ** 0.5
            layer = Dense(weights, random.normal(size=outputs))
        else:
            function = Activation(draw(st.sampled_from(FUNCTIONS)))
            layer = {"f": function, "m": MaxPool(window), "s": Add()}[kind]
        alike = [k for k, other in enumerate(graph.shapes) if other == shape]
        inputs = (last, draw(st.sampled_from(alike))) if kind == "s" else (last,)
        graph = Graph(graph.input, (*graph.layers, rewired(layer, inputs=inputs)))
    return graph


def quantised(graph, precisions):
    """`graph` on normal rows, with `precisions` for its layers in turn. Also, those rows."""
    rows = np.random.default_rng(0).normal(size=(64, graph.inputs))
    features = Features(None, rows.min(axis=0), rows.max(axis=0), 8)
    quantiser = Quantiser(graph, features, rows, rows, classifier=False)
    return quantiser(np.resize(precisions, len(quantiser.operations)).tolist()), rows


def measured(network, array, codes):
    runner = FastRunner(FoldedRig(Schedule(network, array).program(), bits=32), threads=1)
    return runner.run({"features": codes, "seed": 0, "bits": 32})


@pytest.mark.parametrize("precision", [5, 8])
def test_a_product_is_within_half_a_count_for_each_bit_of_the_weight(precision):
    codes, ramp = np.arange(2**precision)[:, None], np.arange(1, 2**precision)
    for bit in range(precision):
        met = (codes >= ramp[ramp & -ramp == 2 ** (precision - 1 - bit)]).sum(axis=1)
        assert (met == bit_product(codes[:, 0], bit, precision)).all()
        assert np.abs(met - (codes[:, 0] + 0.5) * 2.0 ** (bit - precision)).max() <= 0.5


@settings(max_examples=40)
@given(graphs())
def test_long_streams_give_the_float_values(graph):
    made, rows = quantised(graph, [11])
    wanted = graph(rows).reshape(len(rows), graph.shapes[-1][0], -1)
    levels = made.network(made.features.codes(rows)).levels.reshape(wanted.shape)
    values = made.outputs.low[:, None] + made.outputs.step[:, None] * levels
    assert np.abs(values - wanted).max() <= 0.02 * max(np.ptp(wanted), 1)


@settings(max_examples=6)
@given(graphs(), st.lists(st.integers(5, 7), min_size=1), st.integers(1, 20), st.integers(1, 20))
def test_the_rtl_on_any_array_does_the_arithmetic(graph, precisions, taps, lanes):
    made, rows = quantised(graph, precisions)
    codes = made.features.codes(2 * rows)
    results, expected = measured(made.network, ArraySize(taps, lanes), codes), made.network(codes)
    assert (results["counts"] == expected.levels).all()
    assert (results["saturated"] >= expected.saturated).all()
    if not any(prod(layer.pool.size) > 1 for layer in made.network.layers):
        assert (results["saturated"] == expected.saturated).all()


def test_an_underflow_that_wins_its_pool_through_a_table_is_flagged():
    mean = Conv(np.ones((1, 1, 1, 16)), np.zeros(1), Window((1, 16), (1, 16)))
    layers = [mean, Activation(apply("abs", X)), MaxPool(Window((1, 2), (1, 2)))]
    made, _ = quantised(Graph.chained((1, 1, 32), layers), [6])
    codes = made.features.codes(np.repeat([[-2.0, 0], [0, 0]], 16, axis=1))
    assert made.network(codes).saturated.tolist() == [True, False]
    assert measured(made.network, ArraySize(4, 2), codes)["saturated"].tolist() == [1, 0]


def test_a_start_abandons_a_run():
    network, run = small_network(), small_network().rig().clocks(0)
    codes = network.features.codes(IMAGES[:1])
    rig, found = network.rig(), []

    async def bench(ctx):
        # The features are in a buffer that only the second layer overwrites.
        for wait in (30, 55, 71, run - 1):
            for code in codes[0].tolist() if wait == 30 else ():
                ctx.set(rig.features, code)
                ctx.set(rig.features_valid, 1)
                await ctx.tick()
            ctx.set(rig.features_valid, 0)
            ctx.set(rig.start, 1)
            await ctx.tick()
            ctx.set(rig.start, 0)
            await ctx.tick().repeat(wait - 1)
            assert not ctx.get(rig.done)
        await ctx.tick()
        assert ctx.get(rig.done)
        found.extend(ctx.get(count) for count in rig.counts)

    simulator = Simulator(rig)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    assert found == network.quantised(codes).levels[0].tolist()


def test_the_netlist_has_no_multiplier():
    cells = set(re.findall(r"cell (\$\w+)", rtlil.convert(small_network().rig())))
    assert "$add" in cells
    assert not cells & {"$mul", "$macc", "$pow", "$div"}


def test_fitted_weights_err_less_than_the_nearest():
    random = np.random.default_rng(0)
    ideal = random.normal(0, 8, (1, 4, 30))
    codes = (31 * random.random((1, 3, 4000)) ** 2).astype(np.int16).repeat(10, axis=1)
    sums, errors = ideal @ codes / 31, []
    for sweeps in (0, 2):
        weights, _ = round_weights(ideal, codes[..., :2000], sums[..., :2000], 5, sweeps)
        counted = sum(signed_bit(weights, bit) @ bit_product(codes, bit, 5) for bit in range(5))
        errors.append((counted - sums)[..., 2000:].std(axis=2).mean())
    assert errors[1] < errors[0] / 2


def test_a_model_of_values_keeps_them_and_its_last_activation():
    random = np.random.default_rng(0)
    first, second = (Dense(random.normal(size=(5, n)) / 2, random.normal(size=n)) for n in (5, 2))
    graph = Graph.chained((5, 1, 1), [first, Activation(TANH), second, Activation(SIGMOID)])
    rows, new_rows = random.normal(size=(2, 300, 5))
    features = calibrate_ranges(rows, None, width=8)
    criteria = criteria_for(graph, rows, features, classifier=False)
    network = fold(graph, features, criteria, progress=quiet, labels=())
    counts = FastRunner(network.rig()).run(network.settings(new_rows, network.bits, 0))["counts"]
    errors = network.decode({"counts": counts}, network.bits) - graph(new_rows)
    assert (np.sqrt(np.square(errors).mean(axis=0)) < 0.02 * graph(new_rows).std(axis=0)).all()


def test_a_neuron_that_cannot_fire_does_not_widen_the_sums():
    weights = np.random.default_rng(0).normal(size=(3, 3))
    dead = Dense(weights * [1, 1e-12, 1], np.array([0, 5.0, -1e12]))
    made, _ = quantised(Graph.perceptron([dead, Dense(weights, np.zeros(3))]), [6])
    assert made.network.sum_width <= 12


def test_a_larger_chip_gets_a_faster_array():
    random = np.random.default_rng(0)
    conv = Conv(random.normal(size=(16, 4, 3, 3)), np.zeros(16), Window((3, 3)))
    layers = [conv, Activation(RELU), MaxPool(Window((14, 14), (14, 14)))]
    made, _ = quantised(Graph.chained((4, 16, 16), layers), [7])
    small, large = (best_array(made.network, find_board(name)) for name in ("icebreaker", "ulx3s"))
    assert Schedule(made.network, small).clocks > 1.5 * Schedule(made.network, large).clocks


class TestCompile:
    def test_what_is_too_large_to_unroll_is_folded(self):
        random = np.random.default_rng(0)
        layers = [(random.normal(size=size), np.zeros(size[1])) for size in ((60, 40), (40, 3))]
        rows = random.normal(size=(100, 60))
        made = compile_network(
            layers, rows, classes=list("abc"), board="icebreaker", bits=32
        ).as_json()
        assert (made["architecture"], made["boards"]) == ("folded", ["icebreaker"])
        assert made["estimate"]["cells"] < 5280

    def test_what_cannot_fit_is_refused(self, tmp_path):
        layers = [(np.random.default_rng(0).normal(size=(300, 50)), np.zeros(50))]
        rows, path = np.random.default_rng(1).random((100, 300)), tmp_path / "net"
        with pytest.raises(BitneuronError, match=r"not fit icestick.* of its 16 blocks of RAM"):
            compile_network(layers, rows, board="icestick", bits=32, output=path)
        assert not path.exists()

    def test_another_length_is_refused(self):
        with pytest.raises(BitneuronError, match="32 bits built in"):
            classify(small_network(), IMAGES, bits=64)
        with pytest.raises(BitneuronError, match="power of two"):
            compile_network(
                [(np.eye(2), np.zeros(2))], IMAGES[:, :2], architecture="folded", bits=48
            )
