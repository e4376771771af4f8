import json
import re

import numpy as np
import pytest
from amaranth.lib import fifo, wiring
from amaranth.lib.wiring import In, Out
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import bitneuron
from bitneuron import BitneuronError, faults, load_design
from bitneuron.hdl.tmr import hardened
from bitneuron.sim.fast import Kernel, Machine
from tests.networks.iris import FIXTURES, IRIS_NET
from tests.sim.fast.random_designs import random_design

COUNTER = "block.counter.register.q"


@settings(max_examples=6, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_a_hardened_design_does_what_it_did_whichever_bit_is_flipped(seed):
    rng, lanes = np.random.default_rng(0), 64
    plain, struck = (
        Machine(Kernel(design, recorded=["o"], reset=True, merge_duplicates=True), lanes)
        for design in (random_design(seed), hardened(random_design(seed), ["*"]))
    )
    ports = {name: plain.kernel.ports[name] for name in plain.kernel.inputs}
    inputs = {k: p.from_bits(rng.integers(0, 2, (p.width, 30, lanes))) for k, p in ports.items()}
    inputs["rst"] = rng.random((30, lanes)) < 0.1
    # One flip on every clock: each is repaired before the next.
    columns = rng.integers(0, struck.kernel.state.size, (30, lanes))
    struck.flip(columns, np.arange(lanes), np.arange(30)[:, np.newaxis])
    np.testing.assert_array_equal(struck.step(30, inputs)["o"], plain.step(30, inputs)["o"])


@pytest.mark.parametrize("design", ["relu-feedback", "neuron", IRIS_NET])
def test_no_single_flip_harms_a_hardened_design(design):
    options = {"harness": True, "runs": 2, "bits": 32}
    plain, hard = (faults(design, harden=harden, **options) for harden in ((), "*"))
    assert plain.outcomes["wrong"] > 0
    assert hard.outcomes["masked"] == sum(hard.outcomes.values())
    assert sum(hard.widths.values()) >= 3 * sum(plain.widths.values())


class Queue(wiring.Component):
    data: In(4)
    take: In(1)
    first: Out(4)

    def elaborate(self, platform):
        queue = fifo.SyncFIFOBuffered(width=4, depth=4)
        m = queue.elaborate(platform)
        m.d.comb += [queue.w_data.eq(self.data), queue.w_en.eq(1), queue.r_en.eq(self.take)]
        m.d.comb += self.first.eq(queue.r_data)
        return m


def test_only_what_fits_is_hardened_on_plain_ports_too():
    stimulus = {"data": np.arange(40) % 16, "take": np.arange(40) % 2}
    report = faults(Queue, harden="own.storage", stimulus=stimulus, runs=8)
    harmed = {name for name, harm in report.registers.items() if harm.wrong}
    assert harmed == {name for name in report.registers if "storage" not in name} != set()
    assert sorted(faults("tanh", harden=f"{COUNTER}[1]", runs=1).widths.values()) == [2, 3]


@pytest.mark.parametrize(
    "design", ["tanh", FIXTURES / "folded-network-v2.json", FIXTURES / "shape-v1.json"]
)
def test_results_do_not_change(design):
    rows = np.full((1, len(load_design(design).takes)), 0.5)
    plain, hard = (bitneuron.run(design, rows, anyway=True, harden=x) for x in ((), "*"))
    np.testing.assert_array_equal(hard, plain)


def test_the_routed_chip_has_every_copy(tmp_path):
    bitneuron.build("tanh", board="icestick", copies=1, clock_mhz=18, out=tmp_path, harden=COUNTER)
    (log,) = tmp_path.rglob("top.tim")
    cells = json.loads(log.with_suffix(".json").read_text())["modules"]["top"]["cells"].values()
    flip_flops = [cell for cell in cells if cell["type"].startswith("SB_DFF")]
    assert sum("keep" in cell["attributes"] for cell in flip_flops) == 3 * 3
    placed = re.findall(r"(\d+) LCs used as (?:LUT4 and )?DFF", log.read_text())
    assert sum(map(int, placed)) == len(flip_flops)


def test_the_copies_reach_cost_and_the_verilog(cli, tmp_path):
    costs = cli("cost", "tanh", "--bits", 16, "--no-route", "--harden", "block.*", "--json")[1]
    assert json.loads(costs)["rows"][0]["parts"]["core"]["ffs"] == 3 * 3
    cli("verilog", "tanh", "--harden", COUNTER, "--harden", "sequencer.*", "-o", tmp_path / "t.v")
    assert (tmp_path / "t.v").read_text().count("keep") >= 9


@pytest.mark.parametrize("pattern", ["register.q", f"{COUNTER}[4]", f"{COUNTER}[1][1]", "block.i"])
def test_a_pattern_that_fits_no_register_is_refused(refused, pattern):
    assert f"nearest are {COUNTER}" in refused("sweep", "tanh", "--harden", pattern)


def test_a_row_out_of_range_and_a_large_memory_are_refused(monkeypatch):
    with pytest.raises(BitneuronError, match="no register"):
        faults(Queue, harden="own.storage[9]", clocks=4)
    monkeypatch.setattr("bitneuron.hdl.tmr.MAX_MEMORY_BITS", 4)
    with pytest.raises(BitneuronError, match="the limit is 4 bits"):
        faults(Queue, harden="own.storage", clocks=4)


def test_patterns_must_be_text():
    with pytest.raises(BitneuronError, match="harden must be"):
        load_design("tanh", harden=True)
