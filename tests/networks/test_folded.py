"""The folded back end, on generated graphs and on trained models."""

from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace as rewired

from bitneuron.hdl.folded.program import Array
from bitneuron.hdl.rigs.folded import FoldedRig
from bitneuron.networks.data.features import Features
from bitneuron.networks.folded.quantiser import Quantiser
from bitneuron.networks.folded.schedule import Schedule
from bitneuron.networks.folded.stages import ones
from bitneuron.networks.graph.functions import RELU, X, apply
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation, Add, Conv, Dense, MaxPool, Window
from bitneuron.sim.fast.runner import FastRunner

FUNCTIONS = [RELU, RELU, apply("tanh", X), apply("leaky", X, 0.2), apply("abs", X)]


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
    """`graph` on normal rows, with `precisions` for its steps in turn. Also, those rows."""
    rows = np.random.default_rng(0).normal(size=(64, graph.inputs))
    features = Features(None, rows.min(axis=0), rows.max(axis=0), 8)
    quantiser = Quantiser(graph, features, rows, rows, classifier=False)
    return quantiser(np.resize(precisions, len(quantiser.steps)).tolist()), rows


def measured(stages, array, codes):
    runner = FastRunner(FoldedRig(Schedule(stages, array).program(), bits=16), threads=1)
    return runner.run({"features": codes, "seed": 0, "bits": 16})["counts"]


@pytest.mark.parametrize("precision", [4, 7])
def test_a_product_is_within_half_a_count_for_each_bit_of_the_weight(precision):
    codes, ramp = np.arange(2**precision)[:, None], np.arange(1, 2**precision)
    for bit in range(precision):
        met = (codes >= ramp[ramp & -ramp == 2 ** (precision - 1 - bit)]).sum(axis=1)
        assert (met == ones(codes[:, 0], bit, precision)).all()
        assert np.abs(met - (codes[:, 0] + 0.5) * 2.0 ** (bit - precision)).max() <= 0.5


@settings(max_examples=60, deadline=None, derandomize=True)
@given(graphs())
def test_long_streams_give_the_float_values(graph):
    made, rows = quantised(graph, [11])
    wanted = graph(rows).reshape(len(rows), graph.shapes[-1][0], -1)
    levels = made.stages(made.features.codes(rows)).reshape(wanted.shape)
    values = made.outputs.low[:, None] + made.outputs.step[:, None] * levels
    assert np.abs(values - wanted).max() <= 0.02 * max(np.ptp(wanted), 1)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(graphs(), st.lists(st.integers(4, 6), min_size=1), st.integers(1, 20), st.integers(1, 20))
def test_the_rtl_on_any_array_does_the_arithmetic(graph, precisions, taps, lanes):
    made, rows = quantised(graph, precisions)
    codes = made.features.codes(2 * rows)
    assert (measured(made.stages, Array(taps, lanes), codes) == made.stages(codes)).all()
