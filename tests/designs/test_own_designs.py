"""Users' blocks with several inputs and outputs, their sources, and their rigs."""

import json

import numpy as np
import pytest
from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from hypothesis import given, settings
from hypothesis import strategies as st

import bitneuron
from bitneuron import BitneuronError, exact_transfer, load_design, record, run, scc, sweep
from tests.agreement import assert_simulators_agree
from tests.cores.designs import SignedProduct


class Inverter(wiring.Component):
    i: In(1)
    o: Out(1)

    def __init__(self, *, tolerance=0.05, padding=0):
        self.tolerance, self.padding = tolerance, padding
        super().__init__()

    def ideal(self, p):
        return p

    def elaborate(self, platform):
        m = Module()
        past = Signal(self.padding)
        m.d.sync += past.eq(Cat(self.i, past))
        m.d.comb += self.o.eq(~Cat(self.i, past)[-1])
        return m


class Gates(wiring.Component):
    x: In(1)
    y: In(1)
    both: Out(1)
    either: Out(1)

    def ideal(self, y, x):
        return {"both": x * y, "either": x + y - x * y}

    def elaborate(self, platform):
        m = Module()
        m.d.comb += [self.both.eq(self.x & self.y), self.either.eq(self.x | self.y)]
        return m


class Difference(wiring.Component):
    x: In(1).array(2)
    o: Out(1)
    correlation = "shared"

    def ideal(self, x):
        return None if x[0] < x[1] else x[0] - x[1]

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.o.eq(self.x[0] ^ self.x[1])
        return m


class Blend(wiring.Component):
    """Takes x on a quarter of the steps, and otherwise y times 3/4 with its own random number."""

    x: In(1)
    y: In(1)
    o: Out(1)

    def __init__(self, sources):
        self.first, self.number = sources.stream(0.25), sources.number(2)
        super().__init__()

    def ideal(self, x, y):
        return x / 4 + y * 9 / 16

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.o.eq(Mux(self.first, self.x, self.y & self.number.any()))
        return m


class Square(bitneuron.Rig):
    def __init__(self, *, width=7):
        super().__init__({"p": In(width), "count": Out(20)})
        self.pair = self.sources.stream(self.p), self.sources.stream(self.p)

    def ideal(self, p):
        return p * p

    def datapath(self, m):
        self.add_integrator(m, "integrator", Cat(self.pair).all(), self.count)


@pytest.mark.parametrize("parameters", [{}, {"padding": 12}, {"source": "sobol"}])
def test_a_block_that_is_not_its_ideal_fails_with_or_without_a_theory(parameters):
    verdict = sweep(Inverter, bits=64, values=[64], **parameters).verdict
    assert verdict.outcome == "fail"
    assert "output is 1 at value = 0, where ideal is 0, and the tolerance is 0.05" in verdict.reason
    lenient = sweep(Inverter, bits=64, tolerance=1.0, **parameters).verdict
    assert lenient.outcome == ("none" if parameters else "pass")


def test_default_values_are_off_the_grid_so_sobol_points_show_their_error():
    trace = sweep("relu-feedback", bits=1024, width=16, source="sobol")["output"]
    assert len(np.unique(trace.values // 512)) == 128
    assert np.count_nonzero(trace.values % 512) > 120
    assert trace.distance_from_ideal > 0.1 / 1024


def test_each_output_is_swept_over_both_inputs_against_its_own_law():
    result = sweep(Gates, bits=2000)
    assert result.verdict.outcome == "pass"
    x, y = result["both"].probabilities.T
    np.testing.assert_allclose(result["both"].law.mean, 2000 * x * y)
    np.testing.assert_allclose(result["either"].law.mean, 2000 * (1 - (1 - x) * (1 - y)))
    assert np.histogram2d(x, y, 8, [(0, 1), (0, 1)])[0].min() > 0


@settings(max_examples=8)
@given(st.integers(-4, 4), st.integers(20, 108), st.integers(20, 108))
def test_the_inputs_have_the_stated_correlation_in_the_rtl_and_in_theory(quarters, x, y):
    design, c = load_design(Gates, correlation=quarters / 4, width=7), quarters / 4
    streams = record(design, ["block.x", "block.y"], bits=400_000, x=x, y=y)
    assert scc(*streams.values()) == pytest.approx(c, abs=0.05)
    p, q = x / 128, y / 128
    extreme = min(p, q) if c > 0 else max(p + q - 1, 0)
    (mean,) = exact_transfer(design, bits=10, p=[[p, q]])["both"].mean
    assert mean == pytest.approx(p * q + abs(c) * (extreme - p * q))


def test_a_block_gets_the_correlation_that_it_states_and_fails_without_it():
    result = sweep(Difference, bits=1000)
    assert result.verdict.outcome == "pass"
    assert result["output"].bias == pytest.approx(0, abs=1e-9)
    assert sweep(Difference, bits=1000, correlation="independent").verdict.outcome == "fail"


def test_a_blocks_own_sources_are_seeded_and_part_of_its_theory(tmp_path):
    result = sweep(Blend, bits=50_000)
    assert result.verdict.outcome == "pass"
    assert result["output"].bias == pytest.approx(0, abs=1e-9)
    assert len(set(run(Blend, x=np.ones(20), y=0, bits=1000))) > 5
    assert_simulators_agree(load_design(Blend).rig(), tmp_path)


@pytest.mark.parametrize("design", [Square, Square()], ids=["class", "instance"])
def test_a_users_rig_is_a_design(design):
    result = sweep(design, bits=10_000)
    assert result.verdict.outcome == "none"
    assert result["output"].distance_from_ideal < 0.5 / 10_000**0.5
    assert run(design, p=0.5, bits=99, on="virtual") == run(design, p=0.5, bits=99)


def test_pooled_seeds_are_the_single_sweeps_and_their_intervals_hold_the_theory():
    pooled = sweep("relu-mux", bits=500, seed=3, seeds=20, lengths=True)
    trace = pooled["output"]
    np.testing.assert_equal(
        trace.counts[128:256], sweep("relu-mux", bits=500, seed=4)["output"].counts
    )
    assert pooled.verdict.outcome == "pass"
    low, high = trace.interval
    assert low < np.hypot(trace.bias, trace.expected_distance) < high < 1.2 * low
    mean, margin = (each[80:] for each in trace.pooled)
    assert np.mean(np.abs(mean - trace.law.mean[80:128] / 500) <= margin) > 0.85
    parts = pooled.by_length("output")
    assert [part.bits for part in parts] == [8, 16, 32, 64, 128, 256, 500]
    assert (np.diff([part.counts for part in parts], axis=0) >= 0).all()
    assert (np.diff([part.distance for part in parts]) < 0).all()


def test_run_broadcasts_arrays_and_gives_the_designs_own_units():
    a, b = np.linspace(-1, 0.9, 6)[:, np.newaxis], np.linspace(-1, 0.9, 5)
    products = run("xnor", value=a, other=b, bits=4096, source="sobol", width=12)
    np.testing.assert_allclose(products, a * b, atol=0.004)
    both = run(Gates, x=0.5, y=[0, 1], bits=10_000)["both"]
    assert both == pytest.approx([0, 0.5], abs=0.02)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": 0.5}, "also needs 'y'"),
        ({"x": 0.5, "y": 255}, "y must be from 0 to 1, not 255"),
        ({"x": 0.5, "y": np.nan}, "y must be from 0 to 1, not nan"),
        ({"x": [0, 1], "y": [0, 1, 0]}, "shapes do not fit"),
        ({"x": 0, "y": 0, "z": 0}, "no parameter 'z'"),
    ],
)
def test_run_refuses_what_it_cannot_place(inputs, message):
    with pytest.raises(BitneuronError, match=message):
        run(Gates, **inputs)


def test_the_commands_take_named_inputs(cli, refused, tmp_path):
    design, data = f"{__file__}:Gates", tmp_path / "rows.csv"
    data.write_text("Y;note;x\n1;a;0\n0,5;b;0\n")
    assert cli("run", design, data, "--bits", 8, "--set", "source=ramp", "--set", "width=1")[1] == (
        "both,either\n0.0,0.5\n0.0,0.5\n"
    )
    outputs = json.loads(cli("run", design, data, "--json", "-o", tmp_path / "o.npz")[1])["outputs"]
    assert np.load(tmp_path / "o.npz")["either"].tolist() == outputs["either"]
    assert "takes 'x', 'y'" in refused("run", design, write(data, "a,b\n0,1\n"))
    assert "also an input" in refused("run", design, data, "-o", data)

    files = "--plot", tmp_path / "a.png", "--csv", tmp_path / "a.csv"
    assert cli("sweep", design, "--bits", 64, "--seeds", 2, "--lengths", *files)[0] == 0
    assert (tmp_path / "a.csv").read_text().startswith("curve,seed,bits,x,y,count,expected")
    assert cli("compare", design, "--bits", 20, "--values", "9,40000", "--on", "virtual")[0] == 0
    assert cli("live", design)[0] == 0


def write(path, text):
    path.write_text(text)
    return path


@pytest.mark.parametrize(("on", "bits"), [("fast", 20_000), ("amaranth", 30), ("virtual", 30)])
def test_a_rig_takes_signed_fractions_and_whole_numbers(on, bits):
    inputs = {"x": [[-1, 0.5], [-0.5, -0.75], [0, 1]], "sign": [3, -4, -1], "bits": bits}
    found = run(SignedProduct, **inputs, on=on)
    assert found == pytest.approx([-0.5, -0.375, 0], abs=4 / bits**0.5)
    assert found.tolist() == run(SignedProduct, **inputs).tolist()


def test_a_signed_input_has_its_range_and_is_swept_over_it():
    result = sweep(SignedProduct, bits=1024)
    assert result.design.tolerance_failure is None
    assert result["output"].distance_from_ideal < 1 / 32
    assert set(result["output"].settings["sign"].tolist()) == set(range(-4, 4))
    with pytest.raises(BitneuronError, match="sign must be from -4 to 3, not 4"):
        run(SignedProduct, x=[0, 0], sign=4)


def test_the_ideal_gets_the_whole_number_that_the_rig_gets():
    design, rows = load_design(SignedProduct), np.array([[0.5, 0.5, -0.3], [0.5, 0.5, -0.7]])
    assert design.encode(rows)["sign"].tolist() == [0, -1]
    assert design.reference(rows).tolist() == [[0.25], [-0.25]]
