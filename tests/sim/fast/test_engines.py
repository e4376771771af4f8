"""Compiled code against the interpreter, which the tests beside this hold against Amaranth."""

import numpy as np
import pytest
from amaranth import Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from bitneuron.hdl.rigs.neuron import NeuronRig
from bitneuron.sim.fast import FastRunner, Kernel, Machine
from bitneuron.sim.fast.plan import Workload
from bitneuron.sim.runners.reference import AmaranthRunner
from tests.sim.fast.engines import ENGINES, running_on
from tests.sim.fast.ordinary import CpuRig
from tests.sim.fast.random_designs import Circuit, random_design


def struck(kernel, lanes):
    """The state after each of a few steps, with random inputs held and many flips under way."""
    rng, machine = np.random.default_rng(0), Machine(kernel, lanes, threads=2)
    count, states = 3 * lanes, []
    columns = rng.integers(0, machine.state.shape[1], count)
    machine.flip(columns, rng.integers(0, lanes, count), rng.integers(0, 70, count))
    for clocks in (37, 1, 20, 5):
        for name in kernel.inputs:
            port = kernel.ports[name]
            machine.set(name, port.from_bits(rng.integers(0, 2, (port.width, lanes), np.uint8)))
        machine.step(clocks)
        states.append(machine.state)
    return np.array(states)


def assert_stages_change_nothing(make, lanes):
    with running_on("interpreter"):
        expected = struck(Kernel(make(), flippable=["*"]), lanes)
    with running_on("simd", small=True), pytest.MonkeyPatch.context() as patch:
        patch.setattr("bitneuron.sim.fast.machine._INSTRUCTIONS_WORTH_A_THREAD", 0)
        kernel = Kernel(make(), flippable=["*"])
        np.testing.assert_array_equal(struck(kernel, lanes), expected)
        assert len(kernel.engine_for(Workload(lanes, 0)).clock_stages) > 1


@settings(max_examples=8, phases=[Phase.generate])
@given(st.integers(0, 2**32), st.sampled_from([2, 1100]))
def test_stages_of_random_designs_may_run_ahead(seed, lanes):
    assert_stages_change_nothing(lambda: random_design(seed), lanes)


def test_stages_of_a_rig_may_run_ahead():
    assert_stages_change_nothing(NeuronRig, 600)


def test_a_struck_rom_changes_at_one_moment_for_all_its_ports():
    def describe(self, m):
        m.submodules.rom = rom = Memory(shape=12, depth=2, init=[5, 9])
        for k in range(3):
            port, total = rom.read_port(), Signal(12, name=f"total{k}")
            m.d.comb += [port.addr.eq(self.i), self.o.word_select(k, 12).eq(total)]
            m.d.sync += total.eq(total + port.data)

    assert_stages_change_nothing(lambda: Circuit({"i": In(1), "o": Out(36)}, describe), 200)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("lanes", [1, 100, 600])
def test_a_large_rom_is_read_at_one_address_or_at_many(engine, lanes):
    rows = [k**13 % 2**70 for k in range(100)]

    def describe(self, m):
        m.submodules.rom = rom = Memory(shape=70, depth=len(rows), init=rows)
        port = rom.read_port(domain="comb")
        m.d.comb += [port.addr.eq(self.i), self.o.eq(port.data)]

    addresses = np.random.default_rng(0).integers(0, 128, (40, lanes), np.uint8)
    addresses[::2] = addresses[::2, :1]
    kernel = Kernel(Circuit({"i": In(7), "o": Out(70)}, describe), recorded=["o"])
    with running_on(engine):
        seen = Machine(kernel, lanes).step(np.int64(40), {"i": addresses})["o"]
    assert not kernel.state
    assert seen.tolist() == np.array(rows + [0] * 28, object)[addresses].tolist()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_cpu_whose_lanes_branch_apart(engine):
    seeds = np.random.default_rng(0).integers(0, 2**32, 600)
    with running_on(engine):
        runner = FastRunner(CpuRig())
        totals, *again = (runner.run({"seed": seeds, "bits": 400})["total"] for _ in range(3))
    assert (totals == again).all()
    expected = AmaranthRunner(CpuRig()).run({"seed": seeds[::599], "bits": 400})["total"]
    assert totals[::599].tolist() == expected.tolist()
    assert len(set(totals.tolist())) == len(seeds)


def test_words_may_be_wider_than_python_prints():
    def describe(self, m):
        x = Signal(15_000)
        m.d.sync += x.eq(x << 1 | 1)
        m.d.sync += x[-1].eq(x[2])
        m.d.comb += self.o.eq(x[-1] + x[:8])

    with running_on("scalar"):
        machine = Machine(Kernel(Circuit({"o": Out(9)}, describe)))
        machine.step(5)
    assert machine.get("o") == 1 + 31
