"""How fast fault campaigns run on one core: on PicoRV32 beside Verilator, and in rigs.

`python -m benchmarks.faults [picorv32 | rigs]` runs one of the two.
"""

import os
import sys
import tempfile
from dataclasses import astuple
from functools import partial
from pathlib import Path

import numpy as np
import pythondata_cpu_picorv32
from amaranth.lib.wiring import Out

from benchmarks.timing import cpu_timed
from benchmarks.verilator import VerilatorRunner, version
from bitneuron import compile_network, load_design, replay
from bitneuron.analyses.faults.campaign import Options, PortCampaign, RigCampaign
from bitneuron.api.rows import sample_rows
from bitneuron.designs.plain import PlainPorts
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.fast import FastRunner
from bitneuron.support.text import TextTable
from tests.networks import trained
from tests.sim.fast import ordinary

RUNS, CLOCKS, REPEATS, VERILATOR_RUNS = 100, 1000, 3, 2000
PICORV32 = Path(pythondata_cpu_picorv32.data_location) / "picorv32.v"

# The core with 2 KB of RAM, which holds the sorting program. Its whole bus is an output.
_COMPUTER = """
module computer(input clk, resetn, output trap, mem_valid, output reg mem_ready = 0,
                output [31:0] mem_addr, mem_wdata, output [3:0] mem_wstrb,
                output reg [31:0] mem_rdata = 0);
  reg [31:0] ram [0:511];
  integer k;
  initial begin for (k = 0; k < 512; k = k + 1) ram[k] = 0; {program} end
  picorv32 cpu(.clk(clk), .resetn(resetn), .trap(trap), .mem_valid(mem_valid),
               .mem_ready(mem_ready), .mem_addr(mem_addr), .mem_wdata(mem_wdata),
               .mem_wstrb(mem_wstrb), .mem_rdata(mem_rdata), .pcpi_wr(1'b0), .pcpi_rd(32'd0),
               .pcpi_wait(1'b0), .pcpi_ready(1'b0), .irq(32'd0));
  always @(posedge clk) begin
    mem_ready <= resetn && mem_valid && !mem_ready;
    if (resetn && mem_valid && !mem_ready) begin
      mem_rdata <= ram[mem_addr[10:2]];
      if (|mem_wstrb) ram[mem_addr[10:2]] <= mem_wdata;
    end
  end
endmodule
"""
# What Verilator runs: a reset and the clocks of one run. It sums what the core writes.
_PEER = """
module bitneuron_rig(input clk, rst, start, input [31:0] seed, input [19:0] bits,
                     output done, output reg [31:0] total);
  reg [19:0] clocks;
  wire mem_valid, mem_ready;
  wire [31:0] mem_addr, mem_wdata;
  wire [3:0] mem_wstrb;
  computer dut(clk, !start, , mem_valid, mem_ready, mem_addr, mem_wdata, mem_wstrb, );
  assign done = clocks == bits;
  always @(posedge clk) begin
    clocks <= start ? 0 : clocks + 1;
    if (start) total <= 0;
    else if (mem_valid && mem_ready && |mem_wstrb) total <= total + mem_addr + mem_wdata;
  end
endmodule
"""


def _verilator_rate(source: str, bus: dict[str, np.ndarray]) -> float:
    """Its runs a second, in one process. It injects no fault and compares no output."""
    ports = Rig({"total": Out(32)})
    ports._MustUse__silence = True  # It only describes the ports of the Verilog.
    with VerilatorRunner(ports, source + _PEER) as runner:
        settings = {"seed": np.zeros(VERILATOR_RUNS, int), "bits": CLOCKS}
        seconds, results = cpu_timed(partial(runner.run, settings), REPEATS)
    writes = (bus["mem_valid"] & bus["mem_ready"] == 1) & (bus["mem_wstrb"] > 0)
    total = sum(int(bus[name][writes].sum(dtype=np.int64)) for name in ("mem_addr", "mem_wdata"))
    np.testing.assert_equal((results["total"][0], writes.any()), (total % 2**32, True))
    return VERILATOR_RUNS / seconds


def _on_ports(name, design, stimulus, at, theirs) -> list[str]:
    ports = PlainPorts(design)
    given = ports.stimulus(stimulus, CLOCKS)

    def timed(*, skip: bool) -> tuple[float, dict]:
        """The best of several campaigns, each with its fault-free run."""
        campaigns = [PortCampaign(ports, given, Options(seed=0, at=at)) for _ in range(REPEATS)]
        return cpu_timed(lambda: campaigns.pop().one_at_a_time(RUNS, skip=skip), REPEATS)

    (whole, expected), (seconds, harms) = timed(skip=False), timed(skip=True)
    np.testing.assert_equal(*({k: astuple(x) for k, x in h.items()} for h in (harms, expected)))
    runs, wrong = (sum(getattr(x, key) for x in harms.values()) for key in ("runs", "wrong"))
    ratios = (f"{runs / each / theirs:.1f}" for each in (seconds, whole))
    return [name, f"{runs:,}", f"{wrong / runs:.0%}", f"{runs / seconds:,.0f}", *ratios]


def picorv32() -> TextTable:
    """All the state of the core as it is published, while it sorts numbers."""
    words = ordinary.assemble(ordinary.PROGRAM)
    program = " ".join(f"ram[{k}] = 32'd{word};" for k, word in enumerate(words))
    source = PICORV32.read_text() + _COMPUTER.replace("{program}", program)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "computer.v").write_text(source)
        computer, core = load_design(f"{path}:computer"), load_design(f"{PICORV32}:picorv32")
        bus = replay(computer, clocks=CLOCKS)
        theirs = _verilator_rate(source, bus)
        inputs = PlainPorts(core).inputs
        stimulus = {name: bus.get(name, np.zeros(CLOCKS, int)) for name in inputs}
        rows = [
            _on_ports("under a recorded stimulus", core, stimulus, (), theirs),
            _on_ports("running free, with its RAM", computer, None, ["own.cpu.*"], theirs),
        ]
    caption = (
        f"PicoRV32, {CLOCKS:,} clocks a run, without either side's compiling. "
        f"Verilator {version()} does {theirs:,.0f} runs a second"
    )
    headers = ["how", "faults", "wrong", "a second", "times Verilator", "with nothing skipped"]
    return TextTable(caption, headers, rows)


def _in_rig(name, design, data, bits) -> list[str]:
    rows = sample_rows(design, data, RUNS, 0)
    campaign = RigCampaign(design, rows, Options(seed=0), bits=bits, harness=True)
    flops = sum(map(len, campaign.targets.values()))
    table = {port: np.concatenate([column] * flops) for port, column in campaign.settings.items()}
    rig = design.rig()
    rig.shorten(bits)
    calm, _ = cpu_timed(partial(FastRunner(rig).run, table), REPEATS)
    struck, _ = cpu_timed(partial(campaign.one_at_a_time, RUNS), REPEATS)
    return [name, f"{flops:,}", f"{struck:.3f}", f"{calm:.3f}"]


def rigs() -> TextTable:
    """Every flip-flop of a network and of a block."""
    model = trained.digits(0)
    network = compile_network(model.pipeline, model.train, architecture="rate").network
    rows = [
        _in_rig("digits, 64-32-10", network, model.test, network.bits),
        _in_rig("relu-accumulator, 100,000 bits", load_design("relu-accumulator"), None, 100_000),
    ]
    headers = ["design", "flip-flops", "CPU seconds", "without faults"]
    return TextTable(f"Each flip-flop, the harness's too, in {RUNS} runs", headers, rows)


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    for each in sys.argv[1:] or ("picorv32", "rigs"):
        print({"picorv32": picorv32, "rigs": rigs}[each](), end="\n\n")
