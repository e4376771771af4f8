import json

import numpy as np
import pytest

from bitneuron import BitneuronError, replay

FILTER = """
module top(input clk, rst_n, input signed [3:0] x, output reg signed [7:0] sum,
           output [69:0] wide, output [7:0] old);
  reg [7:0] ram [0:63]; reg [5:0] at;
  initial ram[0] = 9;
  always @(posedge clk or negedge rst_n)
    if (!rst_n) begin sum <= -5; at <= 0; end else begin sum <= sum + x; at <= at + 1; end
  always @(posedge clk) if (rst_n) ram[at] <= sum;
  assign wide = {x, 66'd1}, old = ram[at];
endmodule
"""


@pytest.fixture
def module(tmp_path):
    (path := tmp_path / "top.v").write_text(FILTER)
    return path


@pytest.mark.parametrize("on", ["fast", "amaranth"])
def test_the_first_row_follows_the_reset_and_outputs_come_before_each_edge(module, on):
    x = np.random.default_rng(0).integers(-8, 8, 70)
    seen = replay(module, {"x": x}, on=on)
    sums = np.cumsum([-5, *x[:-1]]).astype(np.int8)
    assert seen["sum"].dtype == np.int8 and seen["sum"].tolist() == sums.tolist()
    assert seen["wide"].tolist() == [(value % 16 << 66) + 1 for value in x.tolist()]
    assert seen["old"].tolist() == [9, *[0] * 63, *sums[:6].astype(np.uint8)]


def test_the_command_writes_tables_json_and_waveforms(module, cli, refused):
    (data := module.with_name("x.csv")).write_text("x\n3\n-1\n0\n")
    vcd = module.with_name("a.vcd")
    lines = cli("replay", module, data, "--clocks", 2, "--vcd", vcd)[1].splitlines()
    assert lines == ["sum,wide,old", f"-5,{(3 << 66) + 1},9", f"-2,{(15 << 66) + 1},0"]
    assert " at " in vcd.read_text()
    printed = json.loads(cli("replay", module, "--clocks", 2, "--json")[1])
    assert (printed["clocks"], printed["outputs"]["sum"]) == (2, [-5, -5])
    assert "wide is too wide" in refused("replay", module, data, "-o", data.with_suffix(".npz"))
    assert "also an input" in refused("replay", module, data, "-o", data)
    assert "--clocks" in refused("replay", module)


def test_a_built_in_block_is_replayed_bare():
    assert replay("and", {"i": [0, 1, 2, 3]})["o"].tolist() == [0, 0, 0, 1]
    with pytest.raises(BitneuronError, match="choose from fast, amaranth"):
        replay("and", clocks=1, on="virtual")
