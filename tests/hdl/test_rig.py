import gc

import numpy as np
from amaranth import Signal
from amaranth.hdl import UnusedElaboratable
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out
from hypothesis import given, settings
from hypothesis import strategies as st

from bitneuron import load_design
from bitneuron.hdl.export import module_name, to_verilog
from bitneuron.hdl.rigs.neuron import NeuronRig
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.sequencer import Sequencer
from bitneuron.sim.fast import FastRunner, Kernel, Machine
from tests.agreement import any_settings, assert_simulators_agree


@settings(max_examples=25)
@given(fill=st.integers(1, 9), clocks_per_bit=st.integers(1, 6))
def test_a_run_takes_its_stated_clocks_whenever_it_is_started(fill, clocks_per_bit):
    sequencer = Sequencer(fill=fill, clocks_per_bit=clocks_per_bit, length_width=3)
    bits, earlier = np.indices((8, 120)).reshape(2, -1)
    kernel = Kernel(sequencer, streamed=["start"], recorded=["done", "step", "sample"])
    machine = Machine(kernel, len(bits))
    machine.set("bits", bits)
    assert not machine.step(20, {"start": 0})["done"].any()
    machine.step(119, {"start": np.arange(119)[:, None] == earlier})
    machine.step(1, {"start": 1})
    seen = machine.step(120, {"start": 0})
    assert (seen["done"] == (np.arange(1, 121)[:, None] >= sequencer.clocks(bits))).all()
    samples, steps = seen["sample"][1:], seen["step"][1:]
    assert (samples.sum(axis=0) == bits).all()
    counted = bits > 0
    first = samples.argmax(axis=0)
    assert (steps.cumsum(axis=0)[first, np.arange(len(bits))][counted] == fill + 1).all()


def test_a_result_does_not_depend_on_the_state_before_start():
    rig, lanes = NeuronRig(), 2000
    row = {"seed": 7, "bits": 300, "value": 70, "preload": 0, "uniform": 1}
    machine = Machine(Kernel(rig), lanes)
    machine.state = np.random.default_rng(0).integers(0, 2, machine.state.shape, np.uint8)
    for name, value in {**row, "start": 1}.items():
        machine.set(name, value)
    machine.step()
    machine.set("start", 0)
    machine.step(rig.clocks(300) - 1)
    assert machine.get("done").all()
    assert (machine.get("count") == FastRunner(rig).run(row)["count"]).all()


def test_the_fill_is_not_counted():
    """Over many seeds, the very first output bit already has the right probability."""
    seeds = np.random.default_rng(0).integers(0, 2**32, 40_000)
    row = {"seed": seeds, "bits": 1, "value": 85, "preload": 0, "uniform": 1}
    rate = FastRunner(NeuronRig()).run(row)["count"].mean()
    assert abs(rate - 85 / 128) < 4 * 0.5 / np.sqrt(len(seeds))


def test_port_seeds_0_and_1_are_as_good_as_any():
    row = {"seed": [0, 1, 2**32 - 1], "bits": 5000, "value": 64, "preload": 5, "uniform": 0}
    counts = FastRunner(NeuronRig()).run(row)["count"]
    assert np.abs(counts - 2500).max() < 4 * np.sqrt(5000) / 2


@given(st.text())
def test_any_name_becomes_a_plain_identifier(name):
    assert module_name(name).isidentifier()
    assert module_name(name).isascii()


def test_verilog_names_no_source_file():
    assert ".py" not in to_verilog(NeuronRig(), "neuron")


class Summing(Rig):
    """Adds up a loaded array, each word times its place, and gives it with a held one."""

    def __init__(self):
        ports = {"held": In(4).array(2), "echo": Out(4).array(2), "total": Out(12)}
        super().__init__(ports, loaded={"words": ArrayLayout(5, 7)})

    def datapath(self, m):
        place, total = Signal(3), Signal(12)
        m.d.comb += [self.echo[0].eq(self.held[1]), self.echo[1].eq(self.held[0])]
        with m.If(self.start):
            m.d.sync += [place.eq(0), total.eq(0), self.total.eq(total)]
        with m.Elif(self.words_valid):
            m.d.sync += [place.eq(place + 1), total.eq(total + self.words * place)]


def test_array_ports_and_loaded_words_arrive_in_order(tmp_path):
    rows = any_settings(Summing(), [3, 0, 9])
    results = FastRunner(Summing()).run(rows)
    np.testing.assert_equal(results["total"], rows["words"] @ np.arange(7))
    np.testing.assert_equal(results["echo"], rows["held"][:, ::-1])
    assert_simulators_agree(Summing(), tmp_path)


def test_a_block_that_a_user_forgets_is_warned_of_and_ours_are_not(recwarn):
    load_design("relu-apc").rig()
    gc.collect()
    recwarn.clear()
    load_design("relu-apc").rig()
    Sequencer(fill=1, clocks_per_bit=1, length_width=3)
    gc.collect()
    assert [(each.category, each.filename) for each in recwarn] == [(UnusedElaboratable, __file__)]
