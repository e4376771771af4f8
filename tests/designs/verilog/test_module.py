import pytest
from amaranth import ClockSignal, Fragment, Instance, Module, ResetSignal, Signal
from amaranth.back import rtlil
from amaranth.lib.wiring import In, Out

from bitneuron import replay
from bitneuron.designs.verilog.instances import with_sources
from bitneuron.designs.verilog.module import Verilog
from bitneuron.hdl.block import Block
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.support.errors import BitneuronError

COUNTER = """
module counter #(parameter WIDTH = 3, START = 5) (input clk, rst, up, output reg [WIDTH-1:0] q);
  always @(posedge clk) if (rst) q <= START; else if (up) q <= q + 1;
endmodule
"""


@pytest.fixture
def written(tmp_path):
    def write(text, name="top.v"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def trace(block, output, clocks=4, probes=None, **inputs):
    machine = Machine(Kernel(block, probes=probes or {}, recorded=[output]))
    for name, value in inputs.items():
        machine.set(name, value)
    return machine.step(clocks)[output][:, 0].tolist()


@pytest.mark.parametrize(
    ("clock", "reset", "events", "condition"),
    [
        ("clk", "rst", "posedge clk", "rst"),
        ("CLK", "RESETB", "negedge CLK", "RESETB == 0"),
        ("aclk", "aresetn", "posedge aclk", "~aresetn"),
        ("i_Clock", "i_Rst_L", "posedge i_Clock or negedge i_Rst_L", "!i_Rst_L"),
        ("tick", "clr", "posedge tick or posedge clr", "clr"),
        ("clk_i", "rst_ni", "posedge clk_i", "!rst_ni || q == 7"),
    ],
)
def test_clock_and_reset_become_the_domains(written, clock, reset, events, condition):
    block = Verilog(
        written(f"""module top(input {clock}, {reset}, output reg [2:0] q = 1);
        always @({events}) if ({condition}) q <= 3; else q <= q + 1; endmodule""")
    )
    assert list(block.signature.members) == ["q"]
    assert trace(block, "q") == [3, 4, 5, 6]


def test_a_restart_restores_every_register_and_memory(written):
    path = written("""module top(input clk, rst, output [3:0] o);
      reg [3:0] kept = 9, bare, cleared [0:1], ram [0:3]; reg [1:0] at = 0;
      initial ram[1] = 7;
      always @(posedge clk) begin
        kept <= kept + 1; bare <= kept; at <= at + 1; ram[at] <= kept;
        if (rst) begin cleared[0] <= 2; cleared[1] <= 3; end else cleared[at[0]] <= bare;
      end
      assign o = kept + bare + ram[at] + cleared[at[0]];
    endmodule""")
    machine = Machine(Kernel(Verilog(path), recorded=["o"], reset=True))
    first = machine.step(9)["o"][:, 0]
    assert first[:2].tolist() == [(10 + 9 + 7 + 3) % 16, (11 + 10 + 0 + 2) % 16]
    machine.set("rst", 1)
    machine.step()
    machine.set("rst", 0)
    assert (machine.step(9)["o"][:, 0] == first).all()


def test_registers_keep_their_names_and_hierarchy(written):
    written(COUNTER, "body.vh")
    written('`include "body.vh"', "counter.v")
    path = written("""module top(input clk, rst, output o);
      reg [1:0] q [0:1]; wire [3:0] rand;
      genvar k; for (k = 0; k < 2; k = k + 1) begin : lane
        counter #(2, k + 1) c(clk, rst, 1'b1, rand[2 * k +: 2]);
      end
      always @(posedge clk) q[rand[0]] <= rand[3:2];
      assign o = ^q[rand[1]];
    endmodule""")
    for name, expected in {"lane[1].c.q": [2, 3, 0, 1], "q[1]": [0, 2, 2, 0]}.items():
        assert trace(Verilog(path), "seen", probes={"seen": name}) == expected


def test_systemverilog_with_a_package_an_include_and_a_table(written):
    written("package kinds; typedef enum logic [1:0] {A, B, C} state_t; endpackage", "kinds.sv")
    written("`define TWICE(x) ((x) << 1)", "inc/macros.svh")
    table = written("1 2 3", "table.hex")
    path = written(
        """`include "inc/macros.svh"
        module top import kinds::*; (input logic clk, rst_n, output logic [3:0] o);
          state_t state; logic [3:0] rom [3];
          initial $readmemh("table.hex", rom);
          always_ff @(posedge clk, negedge rst_n)
            if (!rst_n) state <= B; else state <= state == C ? A : state_t'(state + 1);
          always_comb o = `TWICE(rom[state]);
        endmodule
        module bench; initial forever #5 $display("%d", $random); endmodule""",
        "top.sv",
    )
    assert trace(Verilog(path, "top"), "o") == [4, 6, 2, 4]
    table.write_text("1 2 7")
    assert trace(Verilog(path, "top"), "o") == [4, 14, 2, 4]


def test_parameters_and_paths_stay_text(written):
    path = written(
        """module top #(parameter MODE = "a", parameter real GAIN = 1, parameter [3:0] N = 0,
          parameter LOW = 0) (output signed [7:0] o);
          localparam integer G = GAIN * 4;
          assign o = (MODE == "b; help \\"") + G + N + LOW;
        endmodule""",
        'my "files"; help/-top #1.v',
    )
    assert trace(Verilog(path, MODE='b; help "', GAIN=2.5, N=3, LOW=-20), "o", 1) == [-6]
    with pytest.raises(BitneuronError, match="N of top cannot hold 16"):
        Verilog(path, N=16)
    with pytest.raises(BitneuronError, match="its parameters are MODE, GAIN, N, LOW"):
        Verilog(path, **{"G; help": 1})
    with pytest.raises(BitneuronError, match="no module 'top; help': its top modules are top"):
        Verilog(path, "top; help")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("assign o = a &;", "syntax error"),
        ("always @* if (a) o = b;", "o is a latch"),
        (
            "always @(posedge clk) p <= a; always @(posedge b) o <= p;",
            "is a second clock",
        ),
        ("always @(posedge clk) p <= a; always @(posedge p) o <= a;", "p is a second"),
        ("always @(posedge clk) p <= a; always @(negedge clk) o <= p;", "both edges"),
        ("assign o = a ? b : 1'bz;", "o is a tri-state"),
        ("assign o = 1'bz;", "tri-state"),
        ("wire w = a & ~w; assign o = w;", "combinational loop through w"),
        ("missing u(a, o);", "unknown module 'missing'"),
        ("wire w; assign w = a; assign w = b; assign o = w;", "w has two drivers"),
        ("and g(o, a, typo);", "typo is used, and nothing drives it"),
        ("always @(posedge clk, posedge a) if (a) o <= 0; else o <= b;", "a reset port alone"),
        ("always @(a) o = a & b;", "reads b, which its sensitivity list lacks"),
        ("initial #5 p = 1; assign o = p;", "this initial block waits"),
        ("supply0 low; assign o = a | low;", "a supply0 net"),
        ("assign o = {a, b} < 0.3 * 4;", "round any real number"),
        ("always @(posedge clk) p <= a; assign o = p === 1'bx;", "p is compared with x"),
        ("wire g = clk & a; always @(posedge g) o <= b;", "g is a second clock"),
        ("wire [69999:0] w = a; assign o = w[0];", "w has 70,000 bits"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(written, body, cause):
    path = written(
        f"module top(input clk, rst, a, b, output logic o);\nreg p;\n{body}\nendmodule", "top.sv"
    )
    with pytest.raises(BitneuronError) as caught:
        Verilog(path)
    assert str(caught.value).startswith(f"{path}, line 3: ")
    assert cause in str(caught.value)


def test_a_loop_may_reset_a_memory(written):
    path = written("""module top(input clk, rst, output [7:0] o);
      reg [7:0] ram [0:63]; reg [5:0] at; integer k;
      always @(posedge clk)
        if (rst) begin at <= 62; for (k = 0; k < 64; k = k + 1) ram[k] <= ~k; end
        else begin at <= at + 1; ram[at + 6'd2] <= 9; end
      assign o = ram[at];
    endmodule""")
    assert trace(Verilog(path), "o") == [193, 192, 9, 9]


def test_a_long_expression_is_read(written):
    total = " + ".join(f"i[{k}]" for k in range(600))
    path = written(f"""module top #(parameter N = 0) (output [9:0] o);
      wire [599:0] i = N; assign o = {total}; endmodule""")
    assert trace(Verilog(path, N=7), "o", 1) == [3]


class Instantiating(Block):
    def __init__(self, path, **ports):
        self.verilog, self.ports = path, {"i_clk": ClockSignal(), "i_up": 1, **ports}
        super().__init__({"clear": In(1), "o": Out(4)})

    def elaborate(self, platform):
        m = Module()
        ports = {"i_rst": self.clear, "o_q": self.o, **self.ports}
        m.submodules.inner = Instance("counter", p_WIDTH=4, p_START=9, **ports)
        return with_sources(Fragment.get(m, platform), [self.verilog])


def test_an_instance_becomes_its_module(written):
    path = written(COUNTER)
    assert trace(Instantiating(path, i_rst=ResetSignal()), "o", clear=1) == [9, 10, 11, 12]
    assert trace(Instantiating(path), "o", clear=1) == [9, 9, 9, 9]
    assert trace(Instantiating(path), "q", probes={"q": "inner.q"}) == [9, 10, 11, 12]
    for ports, cause in [({"i_clk": Signal()}, "must be ClockSignal"), ({"i_dn": 0}, "no input")]:
        with pytest.raises(BitneuronError, match=rf"test_module.py, line \d+: .*{cause}"):
            trace(Instantiating(path, **ports), "o")


@pytest.mark.parametrize("events", ["posedge clk", "posedge clk, negedge reset"])
def test_a_reset_whose_name_belies_it_must_be_declared(written, events):
    text = f"""module top(input clk, ROLE input reset, output reg [2:0] q);
        always @({events}) if (!reset) q <= 3; else q <= q + 1; endmodule"""
    with pytest.raises(BitneuronError, match=r'line 1: reset is active high .* role = "reset_n"'):
        Verilog(written(text.replace("ROLE", "")))
    assert trace(Verilog(written(text.replace("ROLE", '(* role = "reset_n" *)'))), "q", 2) == [3, 4]


def test_the_modules_own_reset_runs_once_after_power_on(written):
    block = Verilog(
        written("""module top(input clk, rst_n, input [3:0] seed, output reg [3:0] held = 7, loaded,
          output reg [3:0] free = 5, output reg ready, output reg [3:0] late);
        `ifndef SYNTHESIS
          initial late = 9;
        `endif
          always @(posedge clk) if (rst_n) begin held <= held + 1; late <= 2; ready <= 1; end
          always @(posedge clk) free <= free + 1;
          always @(posedge clk) loaded <= rst_n ? loaded + 1 : ~seed;
        endmodule""")
    )
    machine = Machine(Kernel(block, recorded=["held", "loaded", "free", "ready", "late"]))
    seen = machine.step(2, {"seed": [[3], [8]]})
    expected = {"held": [7, 8], "loaded": [12, 13], "free": [6, 7], "ready": [0, 1], "late": [9, 2]}
    assert {name: values[:, 0].tolist() for name, values in seen.items()} == expected


def test_what_only_looks_like_a_latch_or_a_second_driver_is_logic(written):
    block = Verilog(
        written(
            """module top(input clk, clr, input [3:0] a, output logic [3:0] p, q, r, s, t, gated);
              integer i; logic [1:0] n = 0; logic held;
              always @(posedge clk) if (clr) n <= 0; else n <= n == 2 ? 0 : n + 1;
              always @(posedge clk) for (i = 0; i < 4; i++) p[i] <= a[3 - i];
              always @* if (a[0]) for (i = 0; i < 4; i++) q[i] = ~a[i]; else q = 0;
              always @* if (n < a) r = 1; else if (n >= a) r = 2;
              always @* (* full_case *) case (n) 0: s = 4; 1: s = 5; 2: s = 6; endcase
              always_comb unique case (n) 0: t = 7; 1: t = 8; 2: t = 9; endcase
              always_latch if (!clk) held = n != 1;
              wire gate = clk & held;
              always_ff @(posedge gate) gated <= gated + 1;
            endmodule""",
            "top.sv",
        )
    )
    seen = Machine(Kernel(block, recorded=[*"pqrst", "gated"])).step(4, {"a": 1})
    assert [values[:, 0].tolist() for values in seen.values()] == [
        [0, 8, 8, 8],
        [14] * 4,
        [1, 2, 2, 1],
        [4, 5, 6, 4],
        [7, 8, 9, 7],
        [1, 2, 2, 3],  # It has counted the clock of the reset.
    ]


def test_a_case_takes_its_first_match_and_a_full_sensitivity_list_is_taken(written):
    path = written(
        """module top #(parameter K = 1) (input [1:0] a, output logic [3:0] o);
          logic [1:0] rom [4]; logic t; integer i; initial for (i = 0; i < 4; i++) rom[i] = i;
          always @(a) begin
            t = K;
            for (int k = 0; k < 1; k++) t &= a[k];
            (* parallel_case *) case (1'b1) t: o[1:0] = 1; a[1]: o[1:0] = 2; default o[1:0] = 0;
            endcase
            unique casez (rom[a]) 2'b1?: o[3:2] = 1; 2'b?1: o[3:2] = 2; default o[3:2] = 0; endcase
          end
        endmodule""",
        "top.sv",
    )
    assert trace(Verilog(path), "o", 1, a=3) == [0b0101]


def test_a_clear_is_an_input_where_there_is_nothing_to_clear(written):
    block = Verilog(written("module top(input a, clr, output y); assign y = a & clr; endmodule"))
    assert list(block.signature.members) == ["a", "clr", "y"]


def test_a_ram_stays_a_memory_and_a_reset_may_fill_it(written):
    block = Verilog(
        written("""module top(input clk, rst, output reg [7:0] q);
          reg [7:0] ram [0:4095]; reg [11:0] n = 0; integer k;
          always @(posedge clk)
            if (rst) for (k = 0; k < 8; k = k + 1) ram[k] <= k + 20;
            else begin ram[n + 12'd2] <= n; q <= ram[n]; n <= n + 1; end
        endmodule""")
    )
    assert trace(block, "q", 5) == [0, 20, 21, 0, 1]
    text = rtlil.convert(block)
    assert "memory width 8 size 4096" in text and text.count("cell $memwr") == 1


def test_registers_that_are_marked_to_keep_arrive_marked(written):
    block = Verilog(
        written("""(* keep_hierarchy *) module whole(input clk, d, output reg q);
          always @(posedge clk) q <= d; endmodule
        module plain(input clk, d, output reg q); always @(posedge clk) q <= d; endmodule
        module top(input clk, d, output o);
          (* keep *) reg a; (* DONT_TOUCH = "yes" *) reg b; (* keep = "false" *) reg c; reg e;
          reg f /* synthesis syn_preserve = 1 */;
          wire x, y, z;
          whole u(clk, d, x); (* keep_hierarchy *) plain v(clk, d, y); plain w(clk, d, z);
          always @(posedge clk) {a, b, c, f} <= {4{d}};
          (* keep *) always @(posedge clk) e <= d;
          assign o = &{a, b, c, e, f, x, y, z};
        endmodule""")
    )
    kept = {name for name, signal in block.wires.items() if signal.attrs.get("keep")}
    assert kept == {"a", "b", "e", "f", "u.q", "v.q"}
    assert Kernel(block).state.keys() == kept | {"c", "w.q"}


def test_very_wide_values_are_taken_or_refused_by_name(written):
    path = written("""module top #(parameter N = 8, parameter [14999:0] START = {15000{1'b1}})
      (input clk, input [N-1:0] i, output o);
      reg [14999:0] r = START; always @(posedge clk) r <= r << 1; assign o = r[1]; endmodule""")
    assert trace(Verilog(path), "o", 3) == [1, 1, 0]
    assert replay(path, clocks=3, on="amaranth")["o"].tolist() == [1, 1, 0]
    with pytest.raises(BitneuronError, match="line 1: the inputs have 80,001 bits"):
        Verilog(path, N=80_000)
