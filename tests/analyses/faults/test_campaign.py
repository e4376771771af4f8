import csv
import json

import numpy as np
import pytest
from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator
from scipy.stats import binomtest

from bitneuron import BitneuronError, faults, load_design
from bitneuron.analyses.faults.campaign import Options, RigCampaign
from bitneuron.analyses.faults.report import Harm
from bitneuron.analyses.faults.simulator import Faults, FaultSimulator
from bitneuron.api.designs import BUILT_IN
from bitneuron.sim.fast import Kernel
from tests.networks.iris import FIXTURES, IRIS_NET, ROWS


def forced(campaign, row, flips):
    """The count from Amaranth's simulator, with bits of the two state registers forced."""
    rig, counts = campaign.design.rig(), []
    registers = {"block.counter.register.q": rig.block.counter.register.q}
    registers["block.relu.counter.register.q"] = rig.block.relu.counter.register.q

    async def bench(ctx):
        for name, column in campaign.settings.items():
            ctx.set(getattr(rig, name), int(column[row]))
        ctx.set(rig.start, 1)
        await ctx.tick()
        ctx.set(rig.start, 0)
        for clock in range(campaign.bench.clocks):
            for name, bit, _ in (flip for flip in flips if flip[2] == clock):
                ctx.set(registers[name], ctx.get(registers[name]) ^ 1 << bit)
            await ctx.tick()
        counts.append(ctx.get(rig.count))

    simulator = Simulator(rig)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    return counts[0]


def test_flips_give_the_counts_of_the_same_flips_forced_in_amaranths_simulator():
    rng, bits, rows = np.random.default_rng(0), 48, np.arange(24)
    design = load_design("relu-apc", tanh_states=16)
    campaign = RigCampaign(design, rng.uniform(-0.3, 0.5, (24, 1)), Options(seed=1), bits=bits)
    names = list(campaign.targets)
    flips = [
        [(names[rng.integers(2)], int(rng.integers(4)), rng.integers(1, 50)) for _ in range(3)]
        for _ in rows
    ]
    flat = [
        (*campaign.bench.kernel.state.columns(f"{name}[{bit}]"), row, clock)
        for row in rows
        for name, bit, clock in flips[row]
    ]
    columns, runs, clocks = np.transpose(flat)
    simulator = FaultSimulator(campaign.bench, 0, lambda _: None)
    counts = simulator.run(Faults(rows, runs, columns, clocks)).results["count"]
    assert np.count_nonzero(counts != simulator.golden["count"]) > 12
    assert counts.tolist() == [forced(campaign, row, flips[row]) for row in rows]


class Known(wiring.Component):
    """Gives 0. A flip in `brief` gives a single 1, and one in `stuck` gives ones from then on."""

    i: In(1)
    o: Out(1)

    def elaborate(self, platform):
        m = Module()
        brief = Signal(3)
        stuck = Signal()
        unseen = Signal()
        m.d.sync += [brief.eq(Cat(0, brief)), stuck.eq(stuck | brief.all()), unseen.eq(self.i)]
        m.d.comb += self.o.eq(brief[-1] | stuck)
        return m


def test_registers_are_ranked_by_the_harm_that_mathematics_gives_them():
    bits = 2000
    stuck, brief = (report := faults(Known, bits=bits)).registers.values()
    assert list(report.registers) == ["block.own.stuck", "block.own.brief"]
    assert stuck.error == pytest.approx(3**-0.5, rel=0.02)
    assert (brief.error, brief.worst) == pytest.approx((1 / bits, 1 / bits), rel=0.02)
    assert (stuck.runs, brief.runs, stuck.hangs) == (100, 300, 0)


@pytest.mark.parametrize("at", ["block.o", "*.o"])
def test_a_rate_is_the_chance_of_a_flip_however_many_names_a_wire_has(at):
    bits = 1000
    report = faults(Known, at=at, rate=[0.01, 0.5, 1], bits=bits, runs=256)
    assert sum(report.widths.values()) == 1
    for rate, harm in report.rates.items():
        spread = (rate * (1 - rate) / bits) ** 0.5
        assert harm.error == pytest.approx(np.hypot(rate, spread), abs=4 * spread / harm.runs**0.5)


class Voted(wiring.Component):
    """A toggle in triplicate, behind a pipeline register in triplicate. `alarm` is a mismatch."""

    i: In(1)
    o: Out(1)
    alarm: Out(1)

    def __init__(self, keep=False):
        super().__init__()
        self.attrs = {"keep": 1} if keep else {}

    def elaborate(self, platform):
        m = Module()
        early = [Signal(name=f"early{k}", attrs=self.attrs) for k in range(3)]
        a, b, c = late = [Signal(name=f"late{k}", attrs=self.attrs) for k in range(3)]
        m.d.comb += [self.o.eq(a & b | b & c | a & c), self.alarm.eq(a != b)]
        for first, second in zip(early, late, strict=True):
            with m.If(self.i):
                m.d.sync += first.eq(~self.o)
            m.d.sync += second.eq(first)
        return m


def test_copies_that_synthesis_merges_are_struck_together_unless_marked():
    merged, kept = (faults(Voted, keep=keep, bits=64, runs=20) for keep in (False, True))
    assert merged.merged == [[f"block.own.{x}{k}" for k in range(3)] for x in ("early", "late")]
    assert "synthesis merges" in str(merged)
    assert len(merged.registers) == 2
    assert all(harm.wrong for harm in merged.registers.values())
    assert (len(kept.registers), kept.merged) == (6, [])
    assert kept.registers["block.own.late2"].error == 0


@pytest.mark.parametrize(("mark", "flip_flops"), [("", 1), ("(* keep *)", 3)])
def test_the_same_holds_in_verilog(tmp_path, mark, flip_flops):
    (tmp_path / "voted.v").write_text(f"""
        module voted(input clk, a, output q);
          reg x = 0, y = 0, z = 0;
          assign q = x & y | y & z | x & z;
          {" ".join(f"{mark} always @(posedge clk) {r} <= q ^ a;" for r in "xyz")}
        endmodule""")
    report = faults(tmp_path / "voted.v", clocks=20, runs=5)
    assert sum(report.widths.values()) == flip_flops
    assert report.outcomes["wrong"] == (5 if flip_flops == 1 else 0)


def test_an_alarm_makes_a_run_detected(cli, tmp_path):
    report = faults(Voted, keep=True, stimulus=[[1]] * 30, detect="alarm", at="*late*", runs=10)
    detected = {name[-5:]: harm.detected for name, harm in report.registers.items()}
    assert detected == {"late0": 10, "late1": 10, "late2": 0}
    assert report.outcomes == {"masked": 10, "wrong": 0, "hang": 0, "detected": 20}
    in_rig = faults(Voted, keep=True, detect="alarm", at="*late0", runs=10, bits=256)
    assert in_rig.outcomes["detected"] >= 9  # A flip may come before the first counted step.
    assert in_rig.outcomes["wrong"] == 0


class Table(wiring.Component):
    """Writes 0b01 to a RAM's row 0 on every clock, and shows that row a clock later."""

    i: In(1)
    o: Out(2)

    def elaborate(self, platform):
        m = Module()
        m.submodules.ram = ram = Memory(shape=2, depth=2, init=[1, 1])
        write, read = ram.write_port(), ram.read_port(domain="comb")
        late = Signal(2, init=1)
        m.d.comb += [write.data.eq(1), write.en.eq(1), self.o.eq(late)]
        m.d.sync += late.eq(read.data)
        return m


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("name", ["ram[0]", "late", "o"])
def test_a_stuck_bit_is_wrong_just_where_it_should_be_the_other_value(name, value):
    for bit, fault_free in enumerate([1, 0]):
        report = faults(Table, clocks=6, model=f"stuck-{value}", at=f"own.{name}[{bit}]")
        (harm,) = report.registers.values()
        assert (harm.runs, harm.wrong) == (1, fault_free != value)


def test_a_stuck_bit_stays_stuck_to_the_end():
    report = faults(Known, model="stuck-1", at="*brief[2]", bits=100, runs=3)
    assert report.registers["block.own.brief"].error == 1


def test_one_sampled_row_gives_no_certainty():
    report = faults(Known, model="stuck-1", at="*brief[2]", bits=100, runs=1)
    assert np.ptp(report.registers["block.own.brief"].interval) > 0.5


def test_a_hang_is_worse_than_any_error():
    hung, wrong = Harm(4, hangs=4, error=0, worst=0, changed=0), Harm(4, 0, 0.5, 1, 1, wrong=4)
    assert hung.rank < wrong.rank


def test_the_interval_is_wilsons():
    harm = Harm(runs=80, hangs=2, error=0, worst=0, changed=0, wrong=5, samples=80)
    assert harm.interval == pytest.approx(binomtest(7, 80).proportion_ci(method="wilson"))


def test_a_stimulus_gives_outcomes_in_every_format(cli, tmp_path):
    (tmp_path / "in.csv").write_text("i\n" + "1\n0\n" * 20)
    files = "--csv", tmp_path / "a.csv", "--plot", tmp_path / "a.svg"
    result = json.loads(
        cli("faults", "tanh", "--stimulus", tmp_path / "in.csv", "--json", *files)[1]
    )
    (row,) = result["registers"]
    assert (result["clocks"], row["error"], row["outcomes"]) == (40, None, result["outcomes"])
    assert 0 < row["interval"][0] < row["outcomes"]["wrong"] / row["runs"] < row["interval"][1] < 1


def test_the_harness_is_left_out_unless_asked_for_and_hangs_are_counted_apart():
    assert list(faults("tanh").registers) == ["block.counter.register.q"]
    registers = faults("tanh", bits=100, harness=True).registers
    running, count = registers["sequencer.running"], registers["integrator0.count"]
    assert running.hangs > running.runs / 2
    assert count.hangs == 0
    assert 2 * 64 / 100 <= count.worst < 2 * 128 / 100  # It has the 7 bits that 100 needs.
    with pytest.raises(BitneuronError, match="no state of its own"):
        faults("and")


def test_the_accumulator_is_where_the_conventional_relu_is_harmed(cli, tmp_path):
    files = "--csv", tmp_path / "a.csv", "--plot", tmp_path / "a.png"
    result = json.loads(cli("faults", "relu-accumulator", "--json", *files)[1])
    worst, second, *_ = result["registers"]
    assert worst["name"] == "block.accumulator.q"
    assert worst["error"] > 10 * second["error"]
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert sum(int(row["runs"]) for row in rows) == result["injections"]
    assert "flips a bit" in cli("faults", "relu-mux", "--rate", 0.01, *files)[1]


def test_a_table_is_read_as_the_keywords_say():
    report = faults("tanh", data=[[7, 0.5]], ignore="1", runs=1, bits=16)
    assert report.as_json() == faults("tanh", data=[[0.5]], runs=1, bits=16).as_json()


def test_a_network_takes_its_data_and_reports_changed_classes():
    low, high = faults(IRIS_NET, data=ROWS, rate=[1e-6, 1e-1], bits=64).rates.values()
    assert low.changed < 0.02 < 0.2 < high.changed


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--rate 2", "at most 1"),
        ("--rate x", "--rate"),
        ("--at nothing", "nearest"),
        ("--runs 0", "runs"),
        ("--clocks 9 --detect alarm", "unknown output 'alarm'"),
        ("--clocks 9 --bits 9", "bits is for a design's rig"),
        ("--model stuck-1 --rate 0.1", "a rate is for flips"),
    ],
)
def test_mistakes_get_one_line(refused, options, cause):
    assert cause in refused("faults", "tanh", *options.split())


@pytest.mark.parametrize("design", [*BUILT_IN, FIXTURES / "counter-network-v1.json"])
def test_every_register_of_our_own_has_a_name(design):
    assert [name for name in Kernel(load_design(design).rig()).state if "$signal" in name] == []
