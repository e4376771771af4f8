import numpy as np
import pytest
from amaranth import Module
from amaranth.lib.wiring import In, Out
from scipy.stats import chisquare

from bitneuron import load_design, sweep
from bitneuron.hdl.block import Block
from bitneuron.hdl.export import to_verilog
from bitneuron.hdl.fsm import Tanh
from bitneuron.hdl.upsets import Upsets
from bitneuron.sim.fast import Kernel, Machine


class Cleared(Block):
    """Two registers that are 0 but for upsets, together wider than one LFSR."""

    def __init__(self, every):
        self.upsets = Upsets(every=every)
        self.registers = [self.upsets.register(38, 0), self.upsets.register(4, 0)]
        super().__init__({"seed": In(32), "load": In(1), "wide": Out(38), "narrow": Out(4)})

    def elaborate(self, platform):
        m = Module()
        m.submodules += [self.upsets, *self.registers]
        m.d.comb += self.upsets.driven_by(seed=self.seed, load=self.load, en=1)
        m.d.comb += [self.wide.eq(self.registers[0].q), self.narrow.eq(self.registers[1].q)]
        return m


@pytest.mark.parametrize("every", [1, 2, 7, 100])
def test_upsets_strike_on_time_and_leave_any_pattern(every):
    machine = Machine(Kernel(Cleared(every), recorded=["wide", "narrow"]), 500)
    machine.set("seed", np.random.default_rng(0).integers(0, 2**32, 500))
    machine.set("load", 1)
    machine.step()
    machine.set("load", 0)
    machine.step()
    seen = machine.step(4 * every)
    struck = np.flatnonzero(seen["wide"].any(axis=1))
    assert (struck + 1).tolist() == [every, 2 * every, 3 * every, 4 * every]
    assert chisquare(np.bincount(seen["narrow"][struck].ravel(), minlength=16)).pvalue > 1e-3


@pytest.mark.parametrize("name", ["relu-mux", "relu-apc", "relu-accumulator", "relu-feedback"])
def test_nothing_changes_before_the_first_upset(name):
    calm = sweep(name, bits=60)["output"].counts
    assert (sweep(name, bits=60, upset_every=60)["output"].counts == calm).all()
    struck = sweep(name, bits=61, upset_every=60)
    assert (struck["output"].counts != sweep(name, bits=61)["output"].counts).any()
    assert struck.verdict.outcome == "none"
    assert "upsets" in struck.verdict.reason


def test_the_bare_block_carries_no_upset_logic():
    designs = load_design("relu-feedback"), load_design("relu-feedback", upset_every=100)
    plain, upset = (to_verilog(design.block(), "relu") for design in designs)
    assert plain == upset
    assert "strike" not in to_verilog(designs[0].rig(), "relu")
    assert "strike" in to_verilog(designs[1].rig(), "relu")


def test_registers_are_struck_even_if_their_upsets_are_wired_to_nothing():
    tanh = Tanh(states=16, register=Upsets(every=10).register)
    machine = Machine(Kernel(tanh, recorded=["o"]))
    machine.set("i", 1)
    zeros = np.flatnonzero(machine.step(2000)["o"] == 0)
    # Half of the upsets land in the lower half, which ones then leave within 8 steps.
    assert len(np.unique(zeros // 10)) == pytest.approx(100, abs=4 * 50**0.5)
    assert (zeros % 10).max() < 8
