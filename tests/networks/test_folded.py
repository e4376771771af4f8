"""The folded back end, on generated graphs and on trained models."""

import re
from dataclasses import replace
from math import prod
from types import SimpleNamespace

import numpy as np
import pytest
from amaranth.back import rtlil
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace as rewired

from bitneuron import BitneuronError, classify, compile_network, faults
from bitneuron.boards.board import find_board
from bitneuron.boards.host.fingerprint import design_hash
from bitneuron.hdl.folded.engine import run_clocks
from bitneuron.hdl.rigs.folded import FoldedRig
from bitneuron.networks import calibration
from bitneuron.networks.acceptance.ranges import calibrate_ranges
from bitneuron.networks.backends.folded.arithmetic import Streams
from bitneuron.networks.backends.folded.compiler import Folder, compile_folded
from bitneuron.networks.backends.folded.network import FoldedNetwork
from bitneuron.networks.backends.folded.quantised import NumberRange
from bitneuron.networks.backends.folded.quantiser import Quantiser
from bitneuron.networks.backends.folded.rounding import round_weights
from bitneuron.networks.backends.folded.schedule import Schedule
from bitneuron.networks.backends.folded.sizing import best_machine, machine_for
from bitneuron.networks.compiler import CompileJob
from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.data.features import Features
from bitneuron.networks.graph.functions import RELU, SIGMOID, X, apply
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation, Add, Conv, Dense, MaxPool, Window
from bitneuron.networks.graph.model import Model
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.fast.runner import FastRunner, start_run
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


def quantised(graph, precisions, arithmetic="streams"):
    """`graph` on normal rows, with `precisions` for its layers in turn. Also, those rows."""
    rows = np.random.default_rng(0).normal(size=(64, graph.inputs))
    features = Features(None, rows.min(axis=0), rows.max(axis=0), 8)
    quantiser = Quantiser(graph, features, rows, rows, classifier=False)
    return quantiser(np.resize(precisions, len(quantiser.operations)).tolist(), arithmetic), rows


def measured(network, codes, dsps=0, **parameters):
    """The RTL's results, which must come on the very clock that was foretold."""
    program = Schedule(network, machine_for(network, dsps=dsps, **parameters)).program()
    rig = FoldedRig(program, bits=32)
    machine = Machine(Kernel(rig), len(codes), threads=1)
    start_run(machine, rig, {"features": codes})
    machine.step(rig.clocks(32) - 2)
    assert not machine.get("done").any()
    machine.step(1)
    assert machine.get("done").all()
    return {name: machine.get(name) for name in rig.results}


@pytest.mark.parametrize("precision", [5, 8])
def test_a_product_is_within_half_a_count_for_each_bit_of_the_weight(precision):
    codes, places = np.arange(2**precision), np.arange(1, 2**precision)
    # Each bit of the code fills a run as long as it is worth.
    stream = codes[:, None] >> np.log2(places).astype(int) & 1
    for bit in range(precision):
        met = stream[:, places & -places == 2 ** (precision - 1 - bit)].sum(axis=1)
        assert (met == Streams(precision).of_codes(codes, bit)).all()
        assert np.abs(met - (codes + 0.5) * 2.0 ** (bit - precision)).max() <= 0.5


@settings(max_examples=40)
@given(graphs(), st.sampled_from(["streams", "binary"]))
def test_a_high_precision_gives_the_float_values(graph, arithmetic):
    made, rows = quantised(graph, [11], arithmetic)
    wanted = graph(rows).reshape(len(rows), graph.shapes[-1][0], -1)
    levels = made.network(made.features.codes(rows)).levels.reshape(wanted.shape)
    values = made.outputs.low[:, None] + made.outputs.step[:, None] * levels
    assert np.abs(values - wanted).max() <= 0.02 * max(np.ptp(wanted), 1)


@st.composite
def machines(draw):
    """An arithmetic, precisions for it, and a machine's parameters."""
    parameters = {
        "lanes": draw(st.integers(1, 10)),
        "weight_memory": draw(st.sampled_from(["rom", "ram", "spram"])),
        "activation_memory": draw(st.sampled_from(["ram", "spram"])),
    }
    if draw(st.booleans()):
        parameters["taps"] = draw(st.integers(1, 14))
        return "streams", draw(st.lists(st.integers(5, 7), min_size=1)), parameters
    parameters["taps"] = draw(st.sampled_from([n for n in (1, 2, 4) if n <= parameters["lanes"]]))
    parameters["dsps"] = draw(st.integers(0, 4))
    return "binary", [draw(st.integers(2, 8))], parameters


@settings(max_examples=8)
@given(graphs(), machines())
def test_the_rtl_on_any_machine_does_the_arithmetic(graph, machine):
    arithmetic, precisions, parameters = machine
    made, rows = quantised(graph, precisions, arithmetic)
    codes = made.features.codes(2 * rows)
    results, expected = measured(made.network, codes, **parameters), made.network(codes)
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
    assert measured(made.network, codes, taps=4, lanes=2)["saturated"].tolist() == [1, 0]


@pytest.mark.parametrize("arithmetic", ["streams", "binary"])
def test_a_start_abandons_a_run(arithmetic):
    network = small_network(arithmetic).with_parameters(weight_memory="spram")
    codes = network.features.codes(IMAGES[:1])
    rig, found = network.rig(), []

    async def bench(ctx):
        # The features stay in their buffer while the first layer runs.
        for wait in (30, 41, 52, rig.clocks(0) - 1):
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


@pytest.mark.parametrize(("arithmetic", "dsps"), [("streams", 0), ("binary", 0), ("binary", 1)])
def test_only_the_lanes_for_dsp_blocks_have_a_multiplier_cell(arithmetic, dsps):
    rig = small_network(arithmetic).with_parameters(dsps=dsps).rig()
    cells = re.findall(r"cell (\$\w+)", rtlil.convert(rig))
    assert "$add" in cells
    assert sum(cell in ("$mul", "$macc", "$pow", "$div") for cell in cells) == dsps


@pytest.mark.parametrize("arithmetic", ["streams", "binary"])
def test_a_depthwise_layer_stores_and_fetches_no_more_than_its_own(arithmetic):
    random = np.random.default_rng(0)
    first = Conv(random.normal(size=(16, 1, 1, 1)), np.zeros(16))
    depthwise = Conv(random.normal(size=(16, 1, 2, 2)), np.zeros(16), Window((2, 2)), groups=16)
    made, rows = quantised(Graph.chained((1, 3, 3), [first, depthwise]), [7], arithmetic)
    size = {"taps": 32, "lanes": 8} if arithmetic == "streams" else {"taps": 4, "lanes": 8}
    machine = machine_for(made.network, **size, dsps=0, weight_memory="spram")
    outline = Schedule(made.network, machine).outline
    stored_bits = outline.depthwise_words * machine.array.slices(depthwise=True) * 32
    assert stored_bits == depthwise.weights.size * 8
    activations = prod(outline.layers[1].trip_counts) * machine.array.banks
    assert activations == depthwise.weights.size * 4
    codes = made.features.codes(rows)
    results = measured(made.network, codes, **size, weight_memory="spram")
    assert (results["counts"] == made.network(codes).levels).all()


@pytest.mark.parametrize(("groups", "stays"), [(1, False), (36, True)])
def test_a_layer_too_large_for_the_weight_buffer_is_copied_at_every_position(groups, stays):
    weights = np.random.default_rng(0).normal(size=(max(groups, 2), 36 // groups, 3, 3))
    conv = Conv(weights, np.zeros(len(weights)), Window((3, 3)), groups)
    made, rows = quantised(Graph.chained((36, 3, 4), [conv]), [4], "binary")
    machine = {"taps": 1, "lanes": 8, "weight_memory": "spram", "activation_memory": "spram"}
    (layer,) = Schedule(made.network, machine_for(made.network, dsps=0, **machine)).outline.layers
    assert layer.weights_stay == stays
    codes = made.features.codes(rows)
    assert (measured(made.network, codes, **machine)["counts"] == made.network(codes).levels).all()


def test_fitted_weights_err_less_than_the_nearest():
    random = np.random.default_rng(0)
    ideal = random.normal(0, 8, (1, 4, 30))
    codes = (31 * random.random((1, 3, 4000)) ** 2).astype(np.int16).repeat(10, axis=1)
    sums, errors, product = ideal @ codes / 31, [], Streams(5)
    for sweeps in (0, 2):
        weights, _ = round_weights(ideal, codes[..., :2000], sums[..., :2000], product, sweeps)
        counted = sum(product.of_weights(weights, k) @ product.of_codes(codes, k) for k in range(5))
        errors.append((counted - sums)[..., 2000:].std(axis=2).mean())
    assert errors[1] < errors[0] / 2


def test_a_model_of_values_keeps_them_and_its_last_activation():
    random = np.random.default_rng(0)
    first, second = (Dense(random.normal(size=(5, n)) / 2, random.normal(size=n)) for n in (5, 2))
    graph = Graph.chained((5, 1, 1), [first, Activation(TANH), second, Activation(SIGMOID)])
    rows, new_rows = random.normal(size=(2, 300, 5))
    network = Folder(graph, calibrate_ranges(rows, None, width=8), rows, 2 * rows, labels=())
    network = network.network([11] * 2, "binary", 11).with_parameters(taps=1, lanes=2)
    counts = FastRunner(network.rig()).run(network.settings(new_rows, network.bits, 0))["counts"]
    errors = network.decode({"counts": counts}, network.bits) - graph(new_rows)
    assert (np.sqrt(np.square(errors).mean(axis=0)) < 0.02 * graph(new_rows).std(axis=0)).all()


def test_a_neuron_that_cannot_fire_does_not_widen_the_sums():
    weights = np.random.default_rng(0).normal(size=(3, 3))
    dead = Dense(weights * [1, 1e-12, 1], np.array([0, 5.0, -1e12]))
    made, _ = quantised(Graph.perceptron([dead, Dense(weights, np.zeros(3))]), [6])
    assert made.network.needed_range.sum_width <= 12


def test_a_larger_chip_gets_a_faster_array():
    random = np.random.default_rng(0)
    conv = Conv(random.normal(size=(16, 4, 3, 3)), np.zeros(16), Window((3, 3)))
    layers = [conv, Activation(RELU), MaxPool(Window((14, 14), (14, 14)))]
    made, _ = quantised(Graph.chained((4, 16, 16), layers), [7])
    chosen = (
        dict(best_machine(made.network, find_board(x), {}).parameters)
        for x in ("icebreaker", "ulx3s")
    )
    small, large = (Schedule(made.network, machine_for(made.network, **x)) for x in chosen)
    assert run_clocks(small.outline) > 1.5 * run_clocks(large.outline)


def layers_and_rows(seed):
    random = np.random.default_rng(seed)
    layers = [(random.normal(size=size), random.normal(size=size[1])) for size in ((6, 9), (9, 3))]
    return layers, np.random.default_rng(0).normal(size=(100, 6))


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

    @pytest.mark.parametrize(
        ("outputs", "cause"), [(50, "even at 5 bits"), (34, r"of its 16 blocks of RAM")]
    )
    def test_what_cannot_fit_is_refused(self, tmp_path, outputs, cause):
        layers = [(np.random.default_rng(0).normal(size=(300, outputs)), np.zeros(outputs))]
        rows, path = np.random.default_rng(1).random((100, 300)), tmp_path / "net"
        with pytest.raises(BitneuronError, match=f"not fit icestick.*{cause}"):
            compile_network(layers, rows, board="icestick", output=path)
        assert not path.exists()

    def test_weights_that_block_ram_cannot_hold_are_loaded_into_spram(self):
        layers = [(np.random.default_rng(0).normal(size=(400, 60)), np.zeros(60))]
        rows = np.random.default_rng(1).random((100, 400))
        network = Folder(
            Graph.perceptron([Dense(*layers[0])]),
            calibrate_ranges(rows, None),
            rows,
            rows,
            labels=(),
        ).network([6], "binary", 6)
        sized = {name: network.sized_for(find_board(name)) for name in ("icebreaker", "ulx3s")}
        assert [each.weight_memory for each in sized.values()] == ["spram", "rom"]

    def test_a_retrained_model_keeps_the_gateware(self, tmp_path):
        options = {"classes": list("abc"), "output": tmp_path / "first.net"}
        machine = {"weight_memory": "ram", "lanes": "2"}
        first = compile_network(
            *layers_and_rows(1), arithmetic="binary", parameters=machine, **options
        )
        assert (first.as_json()["arithmetic"], first.warning) == ("binary", None)
        assert first.alternative[0].arithmetic == "streams"
        second = compile_network(*layers_and_rows(2), like=options["output"], classes=list("abc"))
        rigs = first.network.rig(), second.network.rig()
        assert design_hash(rigs[0]) == design_hash(rigs[1])
        assert rigs[0].image.sections != rigs[1].image.sections

        layers, rows = layers_and_rows(2)
        with pytest.raises(BitneuronError, match="its layers differ"):
            compile_network(layers[:1], rows, like=first.network)
        with pytest.raises(BitneuronError, match="part of its bitstream"):
            compile_network(layers, rows, like=small_network())

    def test_a_retrained_model_inherits_a_range_that_it_does_not_need(self):
        layers = [(np.eye(8, 3), np.zeros(3))]
        options = {"classes": list("abc"), "parameters": {"weight_memory": "ram"}}
        first = compile_network(layers, IMAGES, **options, bits=32).network
        first = replace(
            first, quantised=rewired(first.quantised, inherited=NumberRange(20, -9, 14))
        )
        second = compile_network(layers, IMAGES, **options, like=first).network
        assert design_hash(second.rig()) == design_hash(first.rig())

    def test_other_layers_get_no_more_bits_than_fit(self):
        random = np.random.default_rng(0)
        conv = Conv(random.normal(size=(1, 1, 3, 3)), np.zeros(1), Window((3, 3)))
        dense = Dense(random.normal(size=(484, 13)), np.zeros(13))
        graph, rows = Graph.chained((1, 24, 24), [conv, dense]), random.normal(size=(30, 576))
        features = calibrate_ranges(rows, None)
        criteria = SimpleNamespace(typical_points=rows, extreme_points=rows)
        job = CompileJob(
            Model(graph, Encoding.plain(576)), graph, None, (), features, criteria, bits=32
        )
        roomy, tight = (
            compile_folded(replace(job, board=find_board(x))) for x in ("ulx3s", "icestick")
        )
        assert tight.quantised.code_width < roomy.quantised.code_width

    def test_the_rtl_confirms_the_rows_that_the_budget_allows(self, monkeypatch):
        options = {"classes": list("abc"), "arithmetic": "binary", "bits": 4}
        monkeypatch.setattr(calibration, "_SIMULATION_BUDGET", 40_000)
        made = compile_network(*layers_and_rows(1), **options)
        assert 0 < made.simulated < made.test_points
        assert made.table().caption.startswith("A bit-exact model")
        right = FoldedNetwork.modelled_counts
        monkeypatch.setattr(FoldedNetwork, "modelled_counts", lambda *given: right(*given) ^ 1)
        with pytest.raises(BitneuronError, match="disagree"):
            compile_network(*layers_and_rows(1), **options)

    def test_a_convolution_has_a_binary_baseline(self):
        report = faults(small_network(), data=IMAGES, binary=True, at="*sum0", runs=16)
        assert report.title.startswith("binary")
        assert sum(report.widths.values()) > 8

    def test_another_length_is_refused(self):
        with pytest.raises(BitneuronError, match="streams of 32 bits built in"):
            classify(small_network(), IMAGES, bits=64)
        with pytest.raises(BitneuronError, match="power of two"):
            compile_network(
                [(np.eye(2), np.zeros(2))], IMAGES[:, :2], architecture="folded", bits=48
            )
        with pytest.raises(BitneuronError, match="as in --bits 8"):
            compile_network(*layers_and_rows(1), arithmetic="binary", bits=256)
