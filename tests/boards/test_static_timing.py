"""The longest path in small SDF files, and in what nextpnr writes for each family."""

import re

import pytest
from amaranth import Module
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron import BitneuronError
from bitneuron.boards.board import find_board
from bitneuron.boards.flow import toolchain
from bitneuron.boards.flow.out_of_context import OutOfContext
from bitneuron.boards.ice40_delays import mac16_delays
from bitneuron.boards.netlist import ZERO, MappedCell
from bitneuron.boards.static_timing import DelayBound, TimingGraph
from bitneuron.hdl.block import Block
from bitneuron.support.progress import quiet


def delay(picoseconds):
    return f"(1:2:{picoseconds}) (1:2:{picoseconds})"


REGISTER = f"(IOPATH CLK Q {delay(400)})\n(SETUPHOLD (posedge D) (posedge CLK) {delay(300)})"


def graph(middle, clock_skew=0, pin="I"):
    """Register `a`, 100 ps of wire, the cell `middle`, 200 ps of wire, and register `b`."""
    wires = [("clk/O", "a/CLK", 50), ("clk/O", "b/CLK", 50 + clock_skew)]
    wires += [("a/Q", f"middle/{pin}", 100), ("middle/O", "b/D", 200), ("b/Q", "pad/I", 9000)]
    wires += [("clk/O", "middle/CLK", 50)] * ("CLK" in middle)
    cells = {
        "": ("top", "\n".join(f"(INTERCONNECT {a} {b} {delay(t)})" for a, b, t in wires)),
        "clk": ("BUFFER", ""),
        "pad": ("PAD", ""),
        "a": ("FF", REGISTER),
        "b": ("FF", REGISTER),
        "middle": ("LUT", middle),
    }
    texts = (f'(CELL\n(CELLTYPE "{t}")\n(INSTANCE {k})\n{x}\n)' for k, (t, x) in cells.items())
    return TimingGraph("\n".join(texts))


@pytest.mark.parametrize("skew", [0, 70])
def test_a_path_runs_from_one_clock_edge_to_the_setup_time_before_the_next(skew):
    timed = graph(f"(IOPATH I O {delay(1000)})", skew)
    assert timed.longest_path(["PAD"]) == 400 + 100 + 1000 + 200 + 300 - skew


def test_an_untimed_cell_takes_its_bound_or_is_refused():
    untimed = graph("")
    with pytest.raises(BitneuronError, match="no timing for the pin I of the LUT cell middle"):
        untimed.longest_path(["PAD"])
    untimed.apply({"LUT": DelayBound(through={"I": 700})})
    assert untimed.longest_path(["PAD"]) == 400 + 100 + 700 + 200 + 300


def mac16(output, *registers):
    names = [
        "A_REG",
        "B_REG",
        "C_REG",
        "D_REG",
        "PIPELINE_16x16_MULT_REG1",
        "PIPELINE_16x16_MULT_REG2",
    ]
    parameters = {name: str(int(name in registers)) for name in names}
    parameters |= dict.fromkeys(("TOPOUTPUT_SELECT", "BOTOUTPUT_SELECT"), output)
    return MappedCell("SB_MAC16", parameters, {"CLK": [7 if registers else ZERO]}, {})


@pytest.mark.parametrize(
    ("cell", "picoseconds"),
    [
        (mac16("11"), 400 + 100 + 9050 + 200 + 300),
        (mac16("11", "A_REG", "B_REG"), 2120 + 9050 + 200 + 300),
        (mac16("00", "A_REG", "PIPELINE_16x16_MULT_REG1"), 2120 + 2 * 5263 + 200 + 300),
        (mac16("01", "PIPELINE_16x16_MULT_REG1"), 400 + 100 + 6504),
        (mac16("01", "A_REG", "B_REG", "PIPELINE_16x16_MULT_REG1"), 2120 + 200 + 300),
    ],
)
def test_a_dsp_is_timed_by_the_registers_that_it_uses(cell, picoseconds):
    stand_ins = f"(IOPATH CLK O {delay(100)})\n(SETUPHOLD (posedge A_0) (posedge CLK) {delay(100)})"
    timed = graph(stand_ins, pin="A_0")
    assert timed.longest_path(["PAD"]) < 1000
    timed.correct({"middle": mac16_delays(cell)})
    assert timed.longest_path(["PAD"]) == picoseconds
    with pytest.raises(BitneuronError, match="no timing for absent"):
        timed.correct({"absent": mac16_delays(cell)})


class Memories(Block):
    """A product that is stored in a block RAM and in a small one, with sums after each."""

    def __init__(self):
        super().__init__({"a": In(9), "b": In(9), "large": Out(9), "small": Out(9)})

    def elaborate(self, platform):
        m = Module()
        for result, depth, domain in ((self.large, 512, "sync"), (self.small, 16, "comb")):
            m.submodules += (memory := Memory(shape=4, depth=depth, init=[]))
            read, write = memory.read_port(domain=domain), memory.write_port()
            m.d.comb += [read.addr.eq(self.a), write.addr.eq(self.b), write.en.eq(self.a[0])]
            m.d.comb += [write.data.eq(self.a[:3] * self.b[:3]), result.eq(read.data + self.b)]
        return m


def routed(name, folder):
    """The report, the Fmax in nextpnr's log, and its delays."""
    board = find_board(name)
    modules = toolchain.synthesise(OutOfContext.of(Memories(), board).files, folder, quiet)
    report = toolchain.place_and_route(board, modules, folder, quiet)
    reported = re.findall(r"Max frequency.*: ([\d.]+) MHz", (folder / "top.tim").read_text())
    return report, float(reported[-1]), TimingGraph((folder / "top.sdf").read_text())


@pytest.mark.parametrize(("board", "pad"), [("icestick", "SB_IO"), ("ulx3s-12f", "TRELLIS_IO")])
def test_where_nextpnr_times_every_cell_the_two_analyses_agree(board, pad, tmp_path):
    report, reported, delays = routed(board, tmp_path)
    assert 1e6 / delays.longest_path([pad]) == pytest.approx(reported, rel=0.01)
    assert report.fmax_mhz == pytest.approx(reported, rel=0.01)


def test_on_a_gowin_the_paths_that_nextpnr_leaves_out_are_timed(tmp_path):
    report, reported, delays = routed("tangnano9k", tmp_path)
    assert not {"LUT1", "LUT2", "LUT3"} & {*delays.cell_types.values()}
    assert report.fmax_mhz < 0.95 * reported / 1.2
    with pytest.raises(BitneuronError, match="nextpnr has no timing"):
        delays.longest_path(["TBUF"])
