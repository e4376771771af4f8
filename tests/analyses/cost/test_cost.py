"""The table of costs. Most rows here are of tiny designs, since each takes a synthesis."""

import csv
import json
from concurrent.futures import Executor, Future
from dataclasses import replace
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bitneuron
from bitneuron.analyses.cost.rows import Costs
from bitneuron.api.rows import trial_for
from tests.analyses.cost.rows import ROW

CIRCUIT = """
import bitneuron

@bitneuron.circuit
def mix(a, b):
    return 0.25 * a + 0.5 * b

product = bitneuron.circuit(lambda a, b: a * b)
"""
MULTIPLIER = """
module mult #(parameter W = 4) (input clk, input [W-1:0] a, b, output reg [2*W-1:0] p);
  reg [2*W-1:0] early;
  always @(posedge clk) begin early <= a * b; p <= early; end
endmodule
"""
BYTE = """(* role = "{ role = 'word', fraction = 8 }" *)"""


def declared(width, latency=2):
    """A TOML file for `MULTIPLIER`."""
    fractions = {"a": width, "b": width, "p": 2 * width}
    ports = (f'{name} = {{ role = "word", fraction = {n} }}' for name, n in fractions.items())
    head = 'verilog = "mult.v"', f"parameters = {{ W = {width} }}", f"latency = {latency}"
    return "\n".join([*head, "[ports]", *ports])


class NoTools(Executor):
    """Keeps the jobs, and answers each with its own timing and `ROW`'s cells."""

    def __init__(self):
        self.jobs = []

    def submit(self, run):
        self.jobs.append(job := run.__self__)
        fields = [
            "board",
            "cells",
            "cell_clocks",
            "luts",
            "ffs",
            "ram_bits",
            "parts",
            "fmax_mhz",
            "toggles",
            "clock_edges",
        ]
        timing = {"clocks": job.stimulus.clocks, "latency": job.stimulus.latency}
        (future := Future()).set_result({name: getattr(ROW, name) for name in fields} | timing)
        return future


@pytest.fixture
def quickly(tmp_path, monkeypatch):
    """`cost` without synthesis, in a folder and with a cache of its own. It keeps its `jobs`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BITNEURON_CACHE", str(tmp_path / "cache"))

    def run(*designs, **options):
        rows = bitneuron.cost(*designs, executor=(executor := NoTools()), **options).rows
        run.jobs = executor.jobs
        return rows

    return run


@pytest.fixture
def files(tmp_path):
    texts = {"mix.py": CIRCUIT, "mult.v": MULTIPLIER, "early.toml": declared(6, latency=1)}
    texts |= {f"mult{width}.toml": declared(width) for width in (6, 10)}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_a_search_in_one_command_and_again_with_no_synthesis(cli, tmp_path, monkeypatch):
    arguments = ["cost", "and", "--vary", "bits=16,1024", "--board", "icestick", "--json"]
    outputs = {"csv": "t.csv", "markdown": "t.md", "latex": "t.tex", "plot": "t.svg"}
    status, text, _ = cli(*arguments, *(f"--{k}={tmp_path / x}" for k, x in outputs.items()))
    short, long = rows = json.loads(text)["rows"]
    assert status == 0
    for row in rows:
        # The product of two uniform numbers has E[p (1 - p)] = 1/4 - 1/9.
        assert row["error"] == pytest.approx((5 / 36 / row["bits"]) ** 0.5, rel=0.1)
        assert row["clocks"] == bitneuron.load_design("and").rig().clocks(row["bits"])
        assert row["luts"] == sum(part["luts"] for part in row["parts"].values())
        assert (row["parts"]["core"]["luts"], row["parts"]["core"]["ffs"]) == (1, 0)
        assert row["clock_edges"] == row["ffs"] * row["clocks"]
        assert max(row["luts"], row["ffs"]) < row["cells"] < row["luts"] + row["ffs"]
        assert row["cell_clocks"] == row["cells"] * row["clocks"]
        assert row["pareto"] and row["fmax_mhz"] > 50
    # The count and the sequencer's each take six more bits.
    assert long["parts"]["counters"]["ffs"] - short["parts"]["counters"]["ffs"] == 12
    assert long["parts"]["generators"]["ffs"] == short["parts"]["generators"]["ffs"]
    # ABC's mapping of the same logic varies a little with what stands beside it.
    assert long["parts"]["generators"] == pytest.approx(short["parts"]["generators"], rel=0.05)
    assert long["toggles"] / short["toggles"] > 20

    with (tmp_path / "t.csv").open() as file:
        assert [float(row["toggles"]) for row in csv.DictReader(file)] == [
            x["toggles"] for x in rows
        ]
    assert (tmp_path / "t.md").read_text().count("| and |") == 2
    assert (tmp_path / "t.tex").read_text().count("\nand & ") == 2
    assert ElementTree.parse(tmp_path / "t.svg").getroot().tag.endswith("svg")

    monkeypatch.delattr("bitneuron.boards.flow.toolchain.run_tool")
    assert cli(*arguments)[:2] == (0, text)


@pytest.mark.parametrize("dask", ["process"], indirect=True)
def test_a_users_files_need_not_be_on_the_workers_of_a_dask_cluster(files, dask):
    class Elsewhere(Executor):
        """Holds the jobs back until the files are gone."""

        def __init__(self):
            self.held = []

        def submit(self, run):
            self.held.append((run, future := Future()))
            if len(self.held) == 3:
                for name in ("mix.py", "mult.v"):
                    (files / name).unlink()
                for job, waiting in self.held:
                    waiting.set_result(dask.submit(job).result())
            return future

    options = {"baseline": f"{files}/mult6.toml", "binary": True, "bits": 16, "route": False}
    rows = bitneuron.cost(f"{files}/mix.py:product", executor=Elsewhere(), **options).rows
    assert [row.design for row in rows] == ["<lambda>", "binary", "mult"]
    assert all(row.luts and row.toggles and row.fmax_mhz is None for row in rows)
    assert [row.luts == row.parts["core"]["luts"] for row in rows] == [False, True, True]


def test_a_row_is_that_of_the_gateware_and_the_data_as_they_are_now(quickly):
    gain, data = [0.25], {"x": np.array([0.1, 0.9])}
    design = bitneuron.circuit(lambda x: np.minimum(gain[0] * x, 0.5))

    def measure():
        (row,) = quickly(design, data=data, bits=16)
        return row.error, quickly.jobs[0].synthesis.files

    first = measure()
    assert measure() == first
    data["x"][0] = 0.3
    assert measure()[0] != first[0]
    gain[0] = 4
    assert measure()[1] != first[1]


def test_a_baseline_of_wires_alone_has_no_cells(tmp_path):
    (file := tmp_path / "half.v").write_text(
        f"(* latency = 0 *) module half({BYTE} input [7:0] x, {BYTE} output [7:0] o); "
        "assign o = x >> 1; endmodule"
    )
    design = bitneuron.circuit(lambda x: x / 2)
    _, row = bitneuron.cost(design, baseline=file, route=False, bits=4).rows
    assert (row.cells, row.luts, row.clocks) == (0, 0, 1)


def test_a_parameter_goes_to_the_designs_that_have_it(quickly):
    rows = quickly("tanh", "and", vary={"states": [4, 8]}, bits=32)
    assert [row.title for row in rows] == ["tanh states=4", "tanh states=8", "and"]


def test_a_design_without_a_reference_takes_its_sweeps_error(quickly):
    (row,) = quickly("neuron", bits=64)
    distances = [trace.distance for trace in bitneuron.sweep("neuron", bits=64).traces]
    assert row.error == pytest.approx(np.sqrt(np.mean(np.square(distances))))


@pytest.mark.parametrize("bits", [4, 1024])
def test_the_baseline_is_the_narrowest_that_is_as_accurate(quickly, files, cli, bits):
    stochastic, binary = quickly("mix.py:mix", binary=True, bits=bits)
    design, width = bitneuron.load_design("mix.py:mix"), binary.parameters["width"]
    trial = trial_for(design, None, None, 1995)
    assert binary.error <= stochastic.error
    assert all(trial.score(design.twin(k), 1).error > stochastic.error for k in range(2, width))
    assert binary.clocks <= binary.latency < 8
    status, text, _ = cli("faults", "mix.py:mix", "--binary", "--bits", bits, "--json")
    assert (status, json.loads(text)["design"]) == (0, design.twin(width).full_title)


def test_a_baseline_is_read_as_declared_and_its_rate_is_measured(quickly, files):
    _, *rows = quickly(
        bitneuron.circuit(lambda a, b: a * b), baseline=["mult6.toml", "mult10.toml"]
    )
    for row, width in zip(rows, (6, 10), strict=True):
        # Each input is rounded to a step of 2^-W, and times the other, whose mean square is 1/3.
        assert row.error == pytest.approx(2**-width * (2 / 3 / 12) ** 0.5, rel=0.15)
        assert (row.parameters["W"], row.latency, row.clocks) == (width, 2, 1)


def test_a_combinational_baseline_gives_a_result_a_clock(quickly, files):
    (files / "square.toml").write_text(
        'verilog = "square.v"\nlatency = 0\nports = { i = "word", o = "word" }'
    )
    (files / "square.v").write_text(
        "module square(input [7:0] i, output [15:0] o); assign o = i * i; endmodule"
    )
    design = bitneuron.circuit(lambda x: x * x, x=(0, 255))
    _, row = quickly(design, baseline="square.toml", data={"x": [3, 200]})
    assert (row.error, row.latency, row.clocks) == (0, 0, 1)


def test_a_signed_sequential_baseline_in_amaranth_is_reset_for_each_result(quickly, files):
    (files / "serial.py").write_text(
        "from amaranth import *\nfrom amaranth.lib.wiring import *\n"
        "class Serial(Component):\n"
        "    x: In(signed(8)).array(2)\n    y: Out(signed(16))\n"
        "    latency = 8\n"
        "    ports = {k: {'role': 'word', 'fraction': n} for k, n in (('x', 7), ('y', 14))}\n"
        "    def elaborate(self, platform):\n"
        "        m, k = Module(), Signal(4)\n"
        "        part = self.x[0] * self.x[1].bit_select(k, 1) << k\n"
        "        with m.If(k < 8):\n"
        "            m.d.sync += [k.eq(k + 1), self.y.eq(self.y + Mux(k == 7, -part, part))]\n"
        "        return m\n"
    )
    _, row = quickly(
        bitneuron.circuit(lambda x: x[0] * x[1], x=[(-1, 1)] * 2), baseline="serial.py:Serial"
    )
    assert (row.latency, row.clocks) == (8, 9)
    assert row.error == pytest.approx(2**-7 * (2 / 3 / 12) ** 0.5, rel=0.15)


def test_a_classifier_overlaps_rows_and_has_a_baseline(quickly, tmp_path):
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=(3, 4)), rng.normal(size=4)), (rng.normal(size=(4, 2)), np.zeros(2))]
    rows = rng.normal(size=(300, 3))
    scores = np.maximum(rows @ layers[0][0] + layers[0][1], 0) @ layers[1][0]
    layers[1][1][1] = np.median(scores[:, 0] - scores[:, 1])
    labels = (scores + layers[1][1]).argmax(axis=1) ^ (np.arange(300) < 30)
    network = bitneuron.compile_network(layers, rows, labels).network
    ours, binary = quickly(network, data=rows, label=labels, binary=True, bits=32)
    found = bitneuron.classify(network, rows, labels, bits=32)
    assert (ours.accuracy, ours.error) == pytest.approx((found.accuracy, 1 - found.agreement))
    assert (ours.clocks, binary.clocks) == (32, 1)
    assert 0 < binary.error <= ours.error


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("and --vary states=4,8", "no design has a parameter 'states'"),
        ("tanh --vary states=4 --set states=8", "states is given twice"),
        ("tanh --vary bits=4 --bits 8", "bits is both set and varied"),
        ("tanh --vary bits=4,0", "bits must be from 1"),
        ("tanh --vary states=4,x", "states must be a whole number"),
        ("tanh --binary", "tanh has no fixed-point baseline"),
        ("tanh --baseline and", "a baseline is an Amaranth or Verilog module"),
        ("tanh --baseline mult6.toml", "each value of 'value', 1 in all, and have 2"),
        ("xnor --baseline mult6.toml", "a holds 0 to 0.984375, and xnor takes -1 to 1"),
        ("and --baseline early.toml", "a constant would beat: check its latency"),
        ("neuron --baseline mult.v", "neuron has no ideal"),
        ("and --baseline mult.v --csv mult.v", "it is also an input"),
        ("and --label y", "labels need a classifier"),
        ("and --plot t.gif", "unknown plot format"),
        (f"tanh --vary bits={'1,' * 200}1 --vary states={'4,' * 200}4", "the number of rows"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(refused, files, monkeypatch, arguments, cause):
    monkeypatch.chdir(files)
    monkeypatch.setattr("bitneuron.analyses.cost.job.CostJob.run", None)
    assert cause in refused("cost", *arguments.split())


def test_an_undeclared_baseline_is_refused_with_the_lines_to_write(quickly, files):
    with pytest.raises(bitneuron.BitneuronError, match="must declare its latency") as refusal:
        quickly("and", baseline="mult.v")
    assert 'p = { role = "word", fraction = "?" }  # of its 8 bits' in refusal.value.__notes__[0]


@given(st.lists(st.tuples(*[st.integers(1, 3)] * 3), min_size=1, max_size=8))
def test_the_front_is_the_rows_with_nothing_else_in_their_corner(points):
    rows = Costs([replace(ROW, error=e, cells=n, clocks=c) for e, n, c in points]).rows
    for row in rows:
        corner = product(*(range(1, x + 1) for x in (row.error, row.cells, row.clocks)))
        assert row.pareto == (len({*corner} & {*points}) == 1)


def test_a_users_title_stays_text():
    costs = Costs([replace(ROW, title=r"=a_b|<i>\x & 5%")])
    assert r"| =a\_b\|\<i\>\\x \& 5% |" in costs.as_markdown()
    assert (
        r"=a\_b\textbar{}\textless{}i\textgreater{}\textbackslash{}x \& 5\% &" in costs.as_latex()
    )
    assert ",'=a_b" in costs.as_csv()
