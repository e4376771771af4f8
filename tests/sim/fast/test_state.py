import zlib

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.lib import crc, fifo, memory
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from bitneuron.sim.fast import Kernel, Machine
from bitneuron.support.errors import BitneuronError
from tests.sim.fast.engines import ENGINES, running_on
from tests.sim.fast.random_designs import Circuit


def mixer():
    """A counter walks round a RAM, and adds what it reads to a total that it writes back."""

    def describe(self, m):
        m.submodules.walker = walker = Module()
        self.place = place = Signal(2)
        self.total = total = Signal(8, init=1)
        unseen = Signal(3)
        added = Signal(8)
        walker.d.sync += [place.eq(place + 1), unseen.eq(place)]
        m.submodules.ram = self.ram = memory.Memory(shape=8, depth=4, init=[3, 5, 7, 11])
        write, self.read = self.ram.write_port(), self.ram.read_port()
        m.d.comb += [write.addr.eq(place), write.data.eq(total), write.en.eq(self.i)]
        m.d.comb += [self.read.addr.eq(place + 1), added.eq(total + self.read.data)]
        m.d.sync += total.eq(added)
        m.d.comb += self.o.eq(total)

    return Circuit({"i": In(1, init=1), "o": Out(8)}, describe)


def test_every_state_bit_has_a_name():
    state = Kernel(mixer()).state
    assert {name: (part.kind, len(part.columns)) for name, part in state.items()} == {
        "ram": ("memory", 32),
        "ram.read0": ("register", 8),
        "walker.place": ("register", 2),
        "total": ("register", 8),
    }
    bits = Machine(Kernel(mixer())).state[0]
    assert bits[state.columns("ram[3]")] @ 2 ** np.arange(8) == 11
    assert bits[state.columns("ram[1][2]")] == bits[state.columns("total[0]")] == 1
    assert state.columns("walker.*").tolist() == state["walker.place"].columns.tolist()
    assert sorted(state.columns("*")) == list(range(len(bits)))


def test_a_register_keeps_its_name_beside_a_wire_of_that_name():
    def describe(self, m):
        first, second = Signal(name="o"), Signal(name="o")
        m.d.sync += [first.eq(self.i), second.eq(first)]
        m.d.comb += self.o.eq(~second)

    state = Kernel(Circuit({"i": In(1), "o": Out(1)}, describe), flippable=["o"]).state
    kinds = {name: part.kind for name, part in state.items()}
    assert kinds == {"o": "register", "o$1": "register", "o$wire": "flip"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("place", 0), "the nearest are walker.place"),
        (("total[8]", 0), "no bit total"),
        (("total[0][0]", 0), "no bit total"),
        ((50, 0), "a column must be"),
        ((0, 2), "a lane must be"),
        ((0, 0, -1), "after must be"),
        ((0, [True, False]), "whole numbers"),
        (([0, 1, 2], [0, 1]), "matching shapes"),
    ],
)
def test_a_flip_of_nothing_is_refused(arguments, message):
    with pytest.raises(BitneuronError, match=message):
        Machine(Kernel(mixer()), 2).flip(*arguments)


def test_writing_into_a_copy_of_the_state_is_refused():
    machine = Machine(Kernel(mixer()))
    with pytest.raises(ValueError, match="read-only"):
        machine.state[:] ^= 1
    machine.state = machine.state ^ 1
    assert machine.get("o") == 254


def forced(name, bit, moment, clocks):
    """The output before each edge, with one flip forced in Amaranth's simulator."""
    design, seen = mixer(), []
    simulator = Simulator(design)

    async def bench(ctx):
        target = design.ram.data[bit // 8] if name == "ram" else getattr(design, name)
        for clock in range(clocks):
            if clock == moment:
                ctx.set(target, ctx.get(target) ^ 1 << bit % 8)
            seen.append(ctx.get(design.o))
            await ctx.tick()

    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return seen


@pytest.mark.parametrize("name", ["ram", "walker.place", "total"])
@pytest.mark.parametrize("engine", ENGINES)
def test_a_different_flip_in_each_lane_is_as_in_amaranth(name, engine):
    kernel, rng, lanes = Kernel(mixer(), recorded=["o"]), np.random.default_rng(0), 700
    part, machine = kernel.state[name], Machine(kernel, lanes)
    struck, moments = rng.integers(0, len(part.bits), lanes), rng.integers(0, 12, lanes)
    machine.flip(part.columns[struck], np.arange(lanes), moments)
    first = machine.step(5)["o"]
    with running_on(engine):
        seen = np.concatenate([first, machine.step(1)["o"], machine.step(14)["o"]])
    for lane in range(0, lanes, 63):
        bit = int(part.bits[struck[lane]])
        assert seen[:, lane].tolist() == forced(name.split(".")[-1], bit, moments[lane], 20)


def test_a_wire_is_inverted_for_one_clock():
    machine = Machine(Kernel(mixer(), recorded=["o"], flippable=["added", "o"]), 4)
    machine.flip("o", 1, after=3)
    machine.flip("added[2]", 2, after=3)
    machine.flip("total[2]", 3, after=4)
    clean, output, wire, register = machine.step(10)["o"].T
    assert (clean ^ output).tolist() == [0, 0, 0, 255, 0, 0, 0, 0, 0, 0]
    assert wire.tolist() == register.tolist() != clean.tolist()


def test_amaranths_crc_runs_as_it_is():
    message = np.frombuffer(b"stochastic", np.uint8)
    machine = Machine(Kernel(crc.catalog.CRC32_ETHERNET().create(), streamed=["data"]))
    machine.set("valid", 1)
    machine.step(len(message), {"data": message[:, np.newaxis]})
    assert machine.get("crc") == zlib.crc32(message)


def test_amaranths_fifo_runs_with_the_ports_that_it_is_given():
    queue = fifo.SyncFIFOBuffered(width=8, depth=5)
    ports = [queue.w_data, queue.w_en, queue.r_en, queue.r_data, queue.r_rdy]
    kernel = Kernel(queue, ports=ports, streamed=["w_data"], recorded=["r_data", "r_rdy"])
    assert kernel.inputs == ["w_data", "w_en", "r_en"]
    machine = Machine(kernel)
    machine.set("w_en", 1)
    machine.step(8, {"w_data": np.arange(10, 18)[:, np.newaxis]})
    machine.set("w_en", 0)
    machine.set("r_en", 1)
    seen = machine.step(8, {"w_data": 0})
    assert seen["r_data"][seen["r_rdy"] == 1].tolist() == [10, 11, 12, 13, 14]
    for wrong, message in ([queue.w_en + 1], "must be a signal"), (ports * 2, "two ports"):
        with pytest.raises(BitneuronError, match=message):
            Kernel(queue, ports=wrong)
