from dataclasses import replace

import numpy as np
import pytest
from amaranth import (
    Assert,
    Cat,
    ClockDomain,
    ClockSignal,
    Instance,
    Print,
    Shape,
    Signal,
    signed,
)
from amaranth.lib import data, memory
from amaranth.lib.wiring import In, Out

from bitneuron import load_design
from bitneuron.sim.fast import Gather, Kernel, Machine, Unsupported, pack_lanes, runtime, target
from bitneuron.sim.fast.compiler import compile_fast_path, compile_general
from bitneuron.sim.fast.ir import module
from bitneuron.sim.fast.layout import Streams
from bitneuron.sim.fast.netlist import Netlist
from bitneuron.sim.fast.program import make_program
from bitneuron.sim.fast.scalar import ScalarCode
from bitneuron.support.errors import BitneuronError, ParameterError
from bitneuron.support.progress import quiet
from tests.sim.fast.engines import running_on
from tests.sim.fast.random_designs import Circuit, random_design


def accumulator():
    def describe(self, m):
        total = Signal(signed(80), init=-5)
        m.d.sync += total.eq(total + self.i[0] - self.i[1])
        m.d.comb += self.o.eq(total)

    return Circuit({"i": In(data.ArrayLayout(signed(4), 2)), "o": Out(signed(80))}, describe)


@pytest.mark.parametrize("lanes", [1, 7, 8, 513, 1500])
def test_state_is_kept_between_calls(lanes):
    inputs = np.random.default_rng(0).integers(-8, 8, (30, lanes, 2))
    machine = Machine(Kernel(accumulator(), streamed=["i"], recorded=["o"]), lanes)
    seen = [machine.step(len(part), {"i": part})["o"] for part in np.split(inputs, [0, 1, 11])]
    totals = np.cumsum(inputs @ [1, -1], axis=0) - 5
    assert (np.concatenate(seen)[1:] == totals[:-1]).all()
    assert (machine.get("o") == totals[-1]).all()


def test_pins_of_every_width_pass_through():
    def describe(self, m):
        m.d.comb += [getattr(self, f"o{w}").eq(getattr(self, f"i{w}")) for w in widths]

    widths, rng = range(1, 64), np.random.default_rng(0)
    ports = {f"{name}{w}": flow(w) for w in widths for name, flow in (("i", In), ("o", Out))}
    machine = Machine(Kernel(Circuit(ports, describe)), 700)
    for w in widths:
        machine.set(f"i{w}", values := rng.integers(0, 1 << w, 700))
        assert (machine.get(f"o{w}") == values).all()


def test_long_streams_are_cut_into_slices_without_a_seam(monkeypatch):
    monkeypatch.setattr("bitneuron.sim.fast.machine._INSTRUCTIONS_PER_CALL", 10**6)
    inputs = np.random.default_rng(0).integers(-8, 8, (3000, 1, 2))
    machine = Machine(Kernel(accumulator(), streamed=["i"], recorded=["o"]))
    reports = []
    seen = machine.step(3000, {"i": inputs}, reports.append)["o"]
    assert (np.diff(seen, axis=0) == inputs[:-1] @ [1, -1]).all()
    assert len(reports) > 1


def test_a_pin_that_is_read_during_a_step_is_right_after_it(monkeypatch):
    monkeypatch.setattr("bitneuron.sim.fast.machine._INSTRUCTIONS_PER_CALL", 10**4)
    machine, seen = Machine(Kernel(accumulator())), {}
    machine.set("i", [1, 0])
    machine.step(100, on_progress=lambda clocks: seen.update({clocks: machine.get("o")[0]}))
    assert len(seen) > 1
    assert seen == {clocks: clocks - 5 for clocks in seen}
    assert machine.get("o") == 95


def test_one_name_stands_for_a_list_of_it_and_numpys_integers_for_pythons():
    def describe(self, m):
        m.d.comb += self.sum.eq(self.wide + 1)

    design = Circuit({"wide": In(70), "sum": Out(71)}, describe)
    kernel = Kernel(design, streamed="wide", recorded="sum", flippable="su*")
    assert list(kernel.state) == ["sum"]
    seen = Machine(kernel, 2).step(1, {"wide": [np.uint8(255), 1 << 69]})["sum"]
    assert seen.tolist() == [[256, (1 << 69) + 1]]


def test_a_reset_that_cannot_be_added_and_a_misshapen_state_are_refused():
    def without_reset(self, m):
        m.domains.sync = ClockDomain(reset_less=True)

    with pytest.raises(BitneuronError, match="a port has that name"):
        Kernel(Circuit({"rst": In(1)}, lambda self, m: None), reset=True)
    with pytest.raises(BitneuronError, match="the sync domain has none"):
        Kernel(Circuit({"o": Out(1)}, without_reset), reset=True)
    with pytest.raises(ParameterError, match=r"the shape \(2, 80\)"):
        Machine(Kernel(accumulator()), 2).state = np.zeros((2, 79))


def test_probes_reach_inside():
    design = accumulator()
    machine = Machine(Kernel(design, probes={"inner": "total", "negative": design.o < 0}))
    assert (machine.get("inner"), machine.get("negative")) == (-5, 1)
    with pytest.raises(BitneuronError, match="no signal named 'tot'"):
        Kernel(design, probes={"inner": "tot"})


@pytest.mark.parametrize("values", [[8, 0], [0.5, 0], [1, 2, 3], [[0, 0]] * 3])
def test_values_that_a_port_cannot_carry_are_refused(values):
    with pytest.raises(ParameterError, match=r"^i "):
        Machine(Kernel(accumulator()), 2).set("i", values)


def test_a_word_may_feed_itself_as_long_as_no_bit_does():
    def describe(self, m):
        m.d.comb += self.o.eq(Cat(self.i, ~self.o))

    machine = Machine(Kernel(Circuit({"i": In(1), "o": Out(3000)}, describe)))
    assert machine.get("o")[0] == int("10" * 1500, 2)


def second_clock(self, m):
    m.d.sync += self.o[0].eq(self.i)
    m.d.pixel += self.o[1].eq(self.i)


def domain(**options):
    def describe(self, m):
        m.domains.sync = ClockDomain(**options)
        m.d.sync += self.o.eq(self.i)

    return describe


def gated_clock(self, m):
    domain()(self, m)
    m.d.comb += ClockSignal().eq(~self.i)


def clock_as_data(self, m):
    m.d.sync += self.o.eq(ClockSignal())


def statement(make):
    def describe(self, m):
        m.d.comb += make(self)

    return describe


def submodule(make):
    def describe(self, m):
        m.submodules.child = make(self)

    return describe


@pytest.mark.parametrize(
    ("describe", "name"),
    [
        (second_clock, "two clocks, clk and pixel_clk"),
        (domain(async_reset=True), "asynchronous reset"),
        (domain(clk_edge="neg"), "falling edge"),
        (gated_clock, "clock made by logic"),
        (clock_as_data, "clock that is used as data"),
        (statement(lambda self: self.o.eq(self.o + 1)), "loop through o"),
        (statement(lambda self: self.o.eq(self.o[::-1])), "loop through o"),
        (statement(lambda self: Print(self.i)), "Print"),
        (statement(lambda self: Assert(self.i)), "Assert"),
        (submodule(lambda self: Instance("SB_LUT4", o_O=self.o)), "Instance of SB_LUT4"),
        (submodule(lambda self: memory.Memory(shape=1025, depth=4096, init=[])), "of memory"),
    ],
)
def test_what_cannot_be_simulated_is_refused_by_name(describe, name):
    with pytest.raises(Unsupported, match=name):
        Kernel(Circuit({"i": In(1), "o": Out(2)}, describe))


@pytest.mark.parametrize(
    ("name", "triple", "elf_machine"),
    [("neon", "aarch64-linux-gnu", 183), ("avx512", "x86_64-linux-gnu", 62)],
)
def test_kernels_compile_for_other_cpus(name, triple, elf_machine):
    (cpu,) = (replace(each, triple=triple) for each in target.TARGETS if each.name == name)
    logic = Netlist(random_design(5), {}, reset=True).logic()
    words = ScalarCode(logic, make_program(logic, [], cpu.lanes)[1], ["o"], cpu)
    texts = runtime.text(cpu), module([words.settle, words.clock])
    objects = [cpu.compile(text, simplify=True) for text in texts]
    objects += compile_general(logic, Streams(("i0",), ("i1",), ("o",)), cpu, quiet).objects
    rig = Netlist(load_design("tanh").rig(), {}, reset=False).logic()
    objects += compile_fast_path(rig, cpu, quiet).objects
    assert {code[18] for code in objects} == {elf_machine}


@pytest.mark.parametrize("lanes", [1, 64, 300, 640])
def test_streams_come_in_any_integer_type_and_are_recorded_in_the_narrowest(lanes):
    shapes = {"a": Shape(1), "b": Shape(7), "c": signed(5), "d": signed(12), "e": Shape(32)}

    def describe(self, m):
        m.d.comb += [getattr(self, k + "_out").eq(getattr(self, k)) for k in shapes]

    ports = {k: In(s) for k, s in shapes.items()} | {k + "_out": Out(s) for k, s in shapes.items()}
    kernel = Kernel(Circuit(ports, describe), recorded=[k + "_out" for k in shapes])
    noise = np.random.default_rng(0).integers(0, 2**32, (3, lanes))
    inputs = {
        "a": noise % 2 == 1,
        "b": (noise % 128).astype(np.uint8),
        "c": (noise % 32 - 16).astype(np.int16),
        "d": noise.astype(np.int8),
        "e": noise.astype(">u4"),
    }
    seen = Machine(kernel, lanes).step(3, inputs)
    assert [str(x.dtype) for x in seen.values()] == ["uint8", "uint8", "int8", "int16", "uint32"]
    for name, values in inputs.items():
        np.testing.assert_array_equal(seen[name + "_out"], values)


@pytest.mark.parametrize("engine", ["interpreter", "simd", "scalar"])
@pytest.mark.parametrize("lanes", [3, 700])
def test_packed_streams_are_the_same_as_numbers(engine, lanes):
    kernel = Kernel(accumulator(), recorded=["o"])
    numbers = np.random.default_rng(0).integers(-8, 8, (9, lanes, 2))
    wires = pack_lanes(kernel.ports["i"].to_bits(numbers)).transpose(1, 0, 2)
    with running_on(engine):
        machine = Machine(kernel, lanes)
        machine.step(4, {"i": numbers[:4]})
        seen = machine.step(5, {"i": wires[4:]}, packed=True)["o"]
        expected = Machine(kernel, lanes).step(9, {"i": numbers})["o"][4:]
    assert (seen == pack_lanes(kernel.ports["o"].to_bits(expected)).transpose(1, 0, 2)).all()
    with pytest.raises(ParameterError, match="packed as uint64"):
        machine.step(5, {"i": numbers[4:]}, packed=True)


@pytest.mark.parametrize("engine", ["interpreter", "simd"])
@pytest.mark.parametrize("words", [1, 8])
def test_gathered_and_broadcast_inputs_are_the_same_as_their_copies(engine, words):
    def describe(self, m):
        total = Signal(8)
        m.d.sync += total.eq(total + self.i * self.shared)
        m.d.comb += self.o.eq(total ^ self.i ^ self.shared)

    block = Circuit({"i": In(3), "shared": In(2), "o": Out(8)}, describe)
    rng, wiring = np.random.default_rng(0), np.array([[4, 0, 0], [1, 2, 3], [3, 4, 1]])
    sources, shared = (rng.integers(0, 2**64, n, np.uint64) for n in [(11, 5, words), (11, 2, 1)])
    copies = {
        "i": np.concatenate([sources[:, row] for row in wiring], axis=2),
        "shared": shared.repeat(3 * words, axis=2),
    }
    with running_on("interpreter"):
        plain = Machine(Kernel(block, recorded="o"), 3 * 64 * words)
        expected = plain.step(11, copies, packed=True)
    with running_on(engine):
        kernel = Kernel(block, streamed="i", broadcast="shared", recorded="o")
        machine = Machine(kernel, plain.lanes)
        seen = machine.step(11, {"i": Gather(sources, wiring), "shared": shared}, packed=True)
        np.testing.assert_equal(seen, expected)
        np.testing.assert_equal(machine.get("o"), plain.get("o"))  # The last inputs are held.
        with pytest.raises(ParameterError, match="a source that is not there"):
            machine.step(11, {"i": Gather(sources, wiring + 1), "shared": shared}, packed=True)
