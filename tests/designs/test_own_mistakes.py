"""Users' blocks and rigs that are unusual, or wrong in a way that counts alone would not show."""

import csv

import numpy as np
import pytest
from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

import bitneuron
from bitneuron import BitneuronError, exact_transfer, faults, load_design, run, sweep
from bitneuron.sim.export import write_csv


class Delayed(bitneuron.Rig):
    """A stream through `stages` registers that no start restores, but which the fill may flush."""

    def __init__(self, *, stages=2, fill=2, count=20):
        ports = {"p": In(8), "count": Out(count)}
        super().__init__(ports, fill=fill)
        self.stages, self.stream = stages, self.sources.stream(self.p)

    def datapath(self, m):
        past = Signal(self.stages)
        with m.If(self.sequencer.step):
            m.d.sync += past.eq(Cat(self.stream, past))
        self.add_integrator(m, "ones", past[-1], self.count)


class SlowLeak(Delayed):
    def datapath(self, m):
        total = Signal(16)
        m.d.sync += total.eq(total + self.stream)
        self.add_integrator(m, "ones", total[-1], self.count)


@pytest.mark.parametrize(("rig", "register"), [(Delayed, "past"), (SlowLeak, "total")])
def test_a_rig_that_remembers_the_run_before_is_refused(rig, register):
    with pytest.raises(BitneuronError, match=f"count depends on the run before.* {register}: "):
        run(rig, p=0.5, stages=8)


def test_state_that_the_fill_flushes_needs_no_restart():
    assert run(Delayed, p=0.25, bits=20_000) == pytest.approx(0.25, abs=0.015)


def test_a_narrow_count_limits_the_run():
    assert run(Delayed, p=1, count=8, bits=255) > 0.97
    with pytest.raises(BitneuronError, match="bits must be from 1 to 255"):
        run(Delayed, p=1, count=8, bits=300)


def test_an_input_that_is_named_as_a_parameter_can_be_given():
    class Both(wiring.Component):
        width: In(1)
        source: In(1)
        o: Out(1)

        def elaborate(self, platform):
            m = Module()
            m.d.comb += self.o.eq(self.width & self.source)
            return m

    assert run(Both, width=0.5, source=0.5, bits=20_000) == pytest.approx(0.25, abs=0.015)
    assert run("rerandomiser", value=0.25, hold=0, bits=20_000) == pytest.approx(0.25, abs=0.03)


def test_an_integrator_of_any_name_is_harness():
    assert list(faults(Delayed, bits=16, runs=2).registers) == ["past"]


def test_what_is_done_to_an_instances_rig_leaves_the_instance_alone():
    design = load_design(Delayed())
    design.rig().shorten(16)
    assert design.rig().max_bits == 2**20 - 1


class Namesakes(wiring.Component):
    """Ports with the names that the rig would give to others, and an ideal in another order."""

    i: In(1)
    value: In(1)
    o_count: In(1)
    o: Out(1)
    output: Out(1)
    pair: Out(1).array(2)

    def ideal(self, o_count, value, i, scale=1):
        return {"pair": [o_count, 1 - i], "output": value, "o": scale * i}

    def elaborate(self, platform):
        m = Module()
        outputs = Cat(self.o, self.output, *self.pair)
        m.d.comb += outputs.eq(Cat(self.i, self.value, self.o_count, ~self.i))
        return m


def test_ports_keep_their_meaning_under_any_names():
    assert sweep(Namesakes, bits=64).verdict.outcome == "pass"
    found = run(Namesakes, i=0.1, value=0.4, o_count=0.7, bits=20_000)
    assert list(found) == ["o", "output", "pair_0", "pair_1"]
    np.testing.assert_allclose(list(found.values()), [0.1, 0.4, 0.7, 0.9], atol=0.015)


@pytest.mark.parametrize("p", [0.5, [0.1, 0.4, 0.7], [[0.1, 0.4]]])
def test_theory_needs_a_value_for_each_input(p):
    with pytest.raises(BitneuronError, match="a row for each point, with 'i', 'value', 'o_count'"):
        exact_transfer(Namesakes, bits=8, p=p)


class Power(wiring.Component):
    def __init__(self, n, gain=1, port="i"):
        self.n, self.gain, self.port = n, gain, port
        super().__init__({port: In(n), "o": Out(1)})

    def ideal(self, p):
        return {"o": self.gain * p**self.n}

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.o.eq(getattr(self, self.port).all())
        return m


CUBE = Power(3)


def formula(x, y):
    return x * y


def test_a_file_may_name_an_instance_and_a_whole_default_may_be_set_to_a_fraction(cli):
    assert cli("sweep", f"{__file__}:CUBE", "--bits", 16)[0] == 0
    assert cli("sweep", f"{__file__}:Power", "--set", "n=2", "--set", "gain=0.5")[0] == 1


def test_what_is_missing_is_named(refused):
    assert "Power needs 'n': add --set n=VALUE" in refused("sweep", f"{__file__}:Power")
    assert "@bitneuron.circuit" in refused("sweep", f"{__file__}:formula")
    with pytest.raises(BitneuronError, match=r"test_own_mistakes.py, line \d+: .* name drawn"):
        sweep(Power(1, port="drawn"))


def test_an_instance_is_built_once(monkeypatch):
    monkeypatch.setattr("bitneuron.api.boards.build_bitstream", lambda *_, copies, **__: copies)
    assert (bitneuron.build(Power, n=3), bitneuron.build(CUBE)) == (None, 1)
    with pytest.raises(BitneuronError, match="instance of Power cannot be copied"):
        bitneuron.build(CUBE, copies=2)


@pytest.mark.parametrize(
    ("design", "port", "column"),
    [(Namesakes, "value", "value"), (Power(2, port="z"), "z", "setting_z")],
)
def test_a_csv_keeps_an_input_that_is_named_as_one_of_its_columns(design, port, column, tmp_path):
    result = sweep(design, bits=8, values=[3, 90])
    write_csv(result, path := tmp_path / "a.csv")
    found = [int(row[column]) for row in csv.DictReader(path.read_text().splitlines())]
    assert found == [code for trace in result.traces for code in trace.settings[port]]


@pytest.mark.filterwarnings("error", "ignore::amaranth.hdl.UnusedElaboratable")
@pytest.mark.parametrize("points", [(f"{__file__}:Delayed",), ("neuron", "--values", 0)])
def test_lengths_are_plotted_when_no_error_is_known_or_all_are_0(points, cli, tmp_path):
    assert cli("sweep", *points, "--bits", 32, "--lengths", "--plot", tmp_path / "a.png")[0] == 0


@pytest.mark.parametrize(
    ("design", "name", "value"),
    [
        (Namesakes, "correlation", "positive"),
        (Namesakes, "tolerance", "0.1"),
        (Namesakes, "tolerance", float("nan")),
        (Namesakes, "ideal", 0.5),
        (Delayed, "whole", "pq"),
        (Delayed, "whole", ("q",)),
    ],
)
def test_an_attribute_that_cannot_be_meant_is_refused(design, name, value, monkeypatch):
    monkeypatch.setattr(design, name, value, raising=False)
    with pytest.raises(BitneuronError, match=rf"mistakes.py, line \d+: {name} must be"):
        _ = sweep(design, bits=8).verdict


@pytest.mark.parametrize("name", ["ideal", "tolerance", "units", "correlation"])
def test_an_attribute_of_none_is_left_out(name, monkeypatch):
    monkeypatch.setattr(Namesakes, name, None, raising=False)
    assert sweep(Namesakes, bits=64).verdict.outcome == "pass"


class Constant(bitneuron.Rig):
    def __init__(self, counted=True, table=0):
        ports = {"table": In(table)} if table else {}
        super().__init__(ports | ({"count": Out(20)} if counted else {}))
        self.stream = self.sources.stream(0.25)

    def ideal(self):
        return 0.25

    def datapath(self, m):
        if self.results:
            self.add_integrator(m, "ones", self.stream, self.count)


def test_a_rig_may_have_no_input_but_needs_an_output():
    assert faults(Constant, bits=8, runs=2, harness=True).registers
    with pytest.raises(BitneuronError, match="no input to sweep"):
        sweep(Constant)
    with pytest.raises(BitneuronError, match="the rig has no output"):
        sweep(Constant, counted=False)


def test_an_input_too_wide_for_a_code_is_not_swept():
    with pytest.raises(BitneuronError, match="the width of table must be from 0 to 62, not 64"):
        sweep(Constant, table=64)


@pytest.mark.parametrize("design", ["and", "neuron", "tanh"])
@pytest.mark.parametrize("p", [64, -0.5, np.nan, [], [[0.1, 0.2]]])
def test_theory_takes_only_a_list_of_probabilities(design, p):
    with pytest.raises(BitneuronError, match=r"from 0 to 1|one list of numbers"):
        exact_transfer(design, bits=8, p=p)
