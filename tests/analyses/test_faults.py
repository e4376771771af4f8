import csv
import json

import numpy as np
import pytest
from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st

from bitneuron import BitneuronError, faults, load_design
from bitneuron.analyses.faults import Campaign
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
        for clock in range(campaign.clocks):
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
    campaign = Campaign(design, rng.uniform(-0.3, 0.5, (24, 1)), bits=bits, seed=1)
    names = list(campaign.targets)
    flips = [
        [(names[rng.integers(2)], int(rng.integers(4)), rng.integers(1, 50)) for _ in range(3)]
        for _ in rows
    ]
    flat = [
        (*campaign.kernel.state.columns(f"{name}[{bit}]"), row, clock)
        for row in rows
        for name, bit, clock in flips[row]
    ]
    outputs = campaign.outputs(rows, tuple(np.transpose(flat)))
    assert np.count_nonzero(outputs != campaign.calm) > 12
    counts = [forced(campaign, row, flips[row]) for row in rows]
    np.testing.assert_allclose((outputs[:, 0] + 1) / 2 * bits, counts)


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


@settings(max_examples=5)
@given(st.floats(0.001, 0.05))
def test_a_rate_flips_a_wire_that_often(rate):
    bits = 4000
    (harm, _) = faults(Known, at="block.o", rate=[rate, 0.1], bits=bits).rates.values()
    odd = (1 - np.exp(-2 * rate)) / 2
    spread = (odd / bits) ** 0.5
    assert harm.error == pytest.approx(np.hypot(odd, spread), abs=4 * spread / harm.runs**0.5)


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
    ],
)
def test_mistakes_get_one_line(refused, options, cause):
    assert cause in refused("faults", "tanh", *options.split())


@pytest.mark.parametrize("design", [*BUILT_IN, FIXTURES / "counter-network-v1.json"])
def test_every_register_of_our_own_has_a_name(design):
    assert [name for name in Kernel(load_design(design).rig()).state if "$signal" in name] == []
