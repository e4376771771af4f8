import json

import numpy as np
import pytest

from bitneuron import load_design, record
from tests.agreement import assert_simulators_agree

VERILOG = """
(* ideal = "min(a / b, 1)", correlation = "shared" *)
module divider #(parameter DEPTH = 2) (input clk, rst_n, a, b, output q);
  reg [DEPTH-1:0] past;
  always @(posedge clk or negedge rst_n)
    if (!rst_n) past <= 1;
    else if (b) past <= {past, a};
  assign q = b ? a : past[DEPTH-1];
endmodule
"""
AMARANTH = """
from amaranth import Cat, ClockSignal, Instance, Module, Mux, ResetSignal, Signal
from amaranth.lib.wiring import Component, In, Out

class Divider(Component):
    a: In(1)
    b: In(1)
    q: Out(1)
    correlation = "shared"

    def __init__(self, DEPTH=2):
        self.depth = DEPTH
        super().__init__()

    def ideal(self, a, b):
        return min(a / b, 1) if b else None

    def elaborate(self, platform):
        m, past = Module(), Signal(self.depth, init=1)
        with m.If(self.b):
            m.d.sync += past.eq(Cat(self.a, past))
        m.d.comb += self.q.eq(Mux(self.b, self.a, past[-1]))
        return m

class Wrapped(Divider):
    verilog = "divider.v"

    def elaborate(self, platform):
        ports = {"i_a": self.a, "i_b": self.b, "o_q": self.q, "p_DEPTH": self.depth}
        return Instance("divider", i_clk=ClockSignal(), i_rst_n=~ResetSignal(), **ports)
"""
DIVIDERS = ["divider.py:Divider", "divider.v:divider", "divider.py:Wrapped"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "divider.v").write_text(VERILOG)
    (tmp_path / "divider.py").write_text(AMARANTH)
    return tmp_path


def swept(cli, design, *options):
    status, output, _ = cli("sweep", design, "--bits", 256, "--json", *options)
    return status, json.loads(output)


def test_a_divider_counts_the_same_in_amaranth_and_in_verilog(cli, folder):
    tables = []
    for k, design in enumerate(DIVIDERS):
        files = "--csv", folder / f"{k}.csv", "--plot", folder / f"{k}.png"
        status, result = swept(
            cli, folder / design, "--set", "DEPTH=3", *files[: 4 if k == 1 else 2]
        )
        assert (status, result["verdict"]) == (0, "pass")
        tables.append((folder / f"{k}.csv").read_text())
    assert tables[0] == tables[1] == tables[2]
    assert (folder / "1.png").read_bytes().startswith(b"\x89PNG")
    swept(cli, folder / "divider.v", "--csv", folder / "default.csv")
    assert (folder / "default.csv").read_text() != tables[1]


@pytest.mark.parametrize("design", DIVIDERS)
def test_a_planted_fault_fails_it(design, cli, folder):
    (folder / "divider.v").write_text(VERILOG.replace("else if (b)", "else"))
    (folder / "divider.py").write_text(AMARANTH.replace("m.If(self.b)", "m.If(1)"))
    status, result = swept(cli, folder / design)
    assert (status, result["verdict"]) == (1, "fail")


def test_a_title_shows_only_the_parameters_that_were_changed(folder):
    design = f"{folder}/divider.v"
    assert load_design(design).full_title == "divider"
    assert load_design(design, DEPTH=3).full_title == "divider DEPTH=3"


def test_every_simulator_counts_the_same(folder):
    assert_simulators_agree(load_design(folder / "divider.v").rig(), folder)


def test_its_registers_are_recorded_by_name(folder):
    design, names = load_design(folder / "divider.v"), ["block.a", "block.b", "block.own.past[0]"]
    a, b, past = record(design, names, bits=200, a=20_000, b=40_000).values()
    assert past[0] == 1
    np.testing.assert_array_equal(past[1:], np.where(b, a, past)[:-1])


def test_mistakes_get_one_line(refused, folder):
    path = folder / "divider.v"
    assert "no module 'other': its top modules are divider" in refused("sweep", f"{path}:other")
    assert "DEPTH" in refused("sweep", path, "--set", "depth=3")
    assert "an input" in refused("verilog", path, "-o", path)
    (folder / "top.v").write_text(
        "module top(input c, a, output q); divider d(c, 1, a, a, q); endmodule"
    )
    assert "an input" in refused("verilog", folder / "top.v", "-o", path)
    path.write_text(VERILOG.replace("past <= 1;", "past <= 1"))
    assert f"{path}, line 6: syntax error" in refused("sweep", folder / "divider.py:Wrapped")
