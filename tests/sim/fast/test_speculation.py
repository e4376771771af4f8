"""Speculative code against the interpreter, on designs that take its fast paths."""

import random
from functools import cache

import numpy as np
import pytest
from amaranth import Cat, Const, EnableInserter, Module, ResetInserter, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from bitneuron.sim.fast import Kernel, Machine, bitblast, scalar, target, uniform
from bitneuron.sim.fast.logic import WritePort
from bitneuron.sim.fast.netlist import Netlist
from tests.sim.fast.engines import running_on
from tests.sim.fast.random_designs import Circuit, random_design


def counters(rng, m, pool):
    """Registers that look more or less like counters, and sometimes read each other."""
    for k in range(6):
        count = Signal(rng.randint(3, 14), name=f"count{k}", init=rng.choice([0, 5, 7]))
        by = rng.choice([1, 3, rng.choice(pool)[: rng.randint(1, 4)], pool[0][:2].as_signed()])
        with m.If(rng.choice([1, rng.choice(pool)[0], ~count[-1]])):
            m.d.sync += count[rng.choice([0, 0, 0, 1]) :].eq(rng.choice([count + by, count - by]))
        if rng.random() < 0.3:
            with m.Elif(rng.choice(pool)[1]):
                m.d.sync += count.eq(rng.choice([count - 1, 2]))
        pool.append(count)


def timed(seed, *, ram):
    """Logic under a timer, which resets it and now and then holds it."""

    def describe(self, m):
        rng, inner, timer = random.Random(seed), Module(), Signal(7, name="timer")
        m.d.sync += timer.eq(timer + 1)
        noise = Signal(16, name="noise", init=1)
        inner.d.sync += noise.eq(Cat(noise[15] ^ noise[4], noise) ^ self.i)
        counters(rng, inner, pool := [noise, self.i])
        other = random_design(seed_of_design(seed, ram))
        inner.submodules.other = other
        inner.d.comb += [other.i0.eq(noise), other.i1.eq(pool[-1]), other.i2.eq(timer)]
        if ram:
            m.submodules.rom = rom = Memory(
                shape=70, depth=100, init=[k**11 % 2**70 for k in range(100)]
            )
            m.d.comb += (port := rom.read_port()).addr.eq(timer + self.length)
            inner.d.sync += (mixed := Signal(70, name="mixed")).eq(mixed + (port.data ^ noise))
            pool.append(mixed)
        enable, reset = Signal(name="enable"), Signal(name="reset")
        m.d.sync += [enable.eq(timer < self.length), reset.eq(timer == 120)]
        m.submodules.inner = ResetInserter(reset)(EnableInserter(enable)(inner))
        m.d.comb += self.o.eq(Cat(other.o, pool))

    return Circuit({"i": In(16), "length": In(7), "o": Out(600)}, describe)


@cache
def seed_of_design(seed, ram):
    """The first seed from `seed` on whose random design has a RAM, or has none."""
    for each in (f"{seed} {k}" for k in range(99)):
        cells = Netlist(random_design(each), {}, reset=False).logic().cells
        if any(isinstance(cell, WritePort) for cell in cells) == ram:
            return each


def states(design, lanes):
    """The lanes' control is alike, then differs by an input, and then by a fault."""
    rng, machine = np.random.default_rng(0), Machine(Kernel(design), lanes, threads=2)
    machine.set("i", rng.integers(0, 1 << 16, lanes))
    found = []
    for length, clocks in (110, 37), (110, 300), (rng.integers(60, 128, lanes), 150), (127, 90):
        machine.set("length", length)
        machine.step(clocks)
        found.append(machine.state)
    machine.flip("timer[3]", lanes - 1, after=9)
    for clocks in (50, 200):
        machine.step(clocks)
        found.append(machine.state)
    return np.array(found)


def agree(seed, ram, lanes, **options):
    with running_on("interpreter"):
        expected = states(timed(seed, ram=ram), lanes)
    with running_on("speculative", **options):
        return np.array_equal(states(timed(seed, ram=ram), lanes), expected)


@pytest.mark.parametrize("ram", [False, True])
@settings(max_examples=2, phases=[Phase.generate])
@given(
    st.integers(0, 2**32),
    st.sampled_from([3, 600]),
    st.booleans(),
    st.sampled_from([*target.available()]),
)
def test_fast_paths_change_nothing(ram, seed, lanes, small, vector):
    assert agree(seed, ram, lanes, small=small, BITNEURON_VECTOR=vector)


def negated(self, m):
    m.d.sync += (x := Signal(8, init=3)).eq(-x)
    m.d.comb += self.o.eq(x)


def lowest_bit_unseen(self, m):
    timer, wire, x = Signal(4), Signal(), Signal(4, reset_less=True)
    m.d.sync += [timer.eq(timer + 1), x.eq(Cat(wire, Const(5)))]
    with m.If(timer[3]):
        m.d.comb += wire.eq(1)
    m.d.comb += self.o.eq(x[1:])


@pytest.mark.parametrize(("describe", "expected"), [(negated, 253), (lowest_bit_unseen, 5)])
def test_registers_that_only_look_like_counters_or_control(describe, expected):
    with running_on("speculative"):
        machine = Machine(Kernel(Circuit({"o": Out(8)}, describe)))
        machine.step(41)
    assert machine.get("o") == expected


def test_a_fault_in_counting_several_clocks_at_once_shows(monkeypatch, tmp_path):
    def describe(self, m):
        m.d.sync += self.o.eq(self.o + 1)

    monkeypatch.setattr(bitblast, "add_short", lambda g, a, b, down: a)
    with running_on("speculative", BITNEURON_CACHE=str(tmp_path)):
        machine = Machine(Kernel(Circuit({"o": Out(8)}, describe)))
        machine.step(40)
    assert machine.get("o") != 40


def recirculating(self, m):
    """A pipeline from a RAM back to it, which adds words from a buffer that the control fills."""
    timer = Signal(10)
    with m.If(self.run):
        m.d.sync += timer.eq(timer + 1)
    m.submodules.buffer = buffer = Memory(shape=10, depth=8, init=[])
    m.submodules.ram = ram = Memory(shape=10, depth=32, init=range(32))
    fill, take, write, read = (
        port for each in (buffer, ram) for port in (each.write_port(), each.read_port())
    )
    value = read.data
    for k in range(4):
        m.d.sync += (stage := Signal(10, name=f"stage{k}")).eq(value + (take.data ^ self.i))
        value = stage
    # Each read is of what was written from 0 to 15 clocks before.
    m.d.comb += [read.addr.eq(timer - timer[6:]), write.addr.eq(timer), write.en.eq(self.run)]
    m.d.comb += [fill.addr.eq(timer[2:]), fill.data.eq(timer), fill.en.eq(timer[0])]
    m.d.comb += [take.addr.eq(timer), write.data.eq(value), self.o.eq(value)]


def recirculated(engine):
    with running_on(engine, small=True):
        design = Circuit({"run": In(1, init=1), "i": In(10), "o": Out(10)}, recirculating)
        machine = Machine(Kernel(design), 200)
        machine.set("i", np.arange(200))
        machine.step(1000)
        return machine.state


def test_reads_run_ahead_only_of_writes_that_they_do_not_need(monkeypatch):
    expected = recirculated("interpreter")
    np.testing.assert_array_equal(recirculated("speculative"), expected)
    monkeypatch.setattr(uniform._Hazards, "note_writes", lambda _: None)
    assert (recirculated("speculative") != expected).any()


def test_a_fault_in_the_shared_control_shows(monkeypatch):
    monkeypatch.setattr(scalar._Evaluation, "_update", lambda *_: None)
    assert (recirculated("speculative") != recirculated("interpreter")).any()
