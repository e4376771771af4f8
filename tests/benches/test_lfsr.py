"""A maximal LFSR of 8 stages visits each of its 255 states but 0, and then repeats."""

import cocotb

from bitneuron.hdl.lfsr import Lfsr
from tests.benches.clocking import start, tick

PERIOD = 2**8 - 1


def check(states):
    assert sorted(states[:PERIOD]) == list(range(1, PERIOD + 1))
    assert states[PERIOD] == states[0]


def test_on_amaranth(on_amaranth):
    dut = Lfsr(stages=8, leap=1)

    async def bench(ctx):
        ctx.set(dut.seed, 42)
        ctx.set(dut.load, 1)
        await ctx.tick()
        ctx.set(dut.load, 0)
        ctx.set(dut.en, 1)
        states = []
        for _ in range(PERIOD + 1):
            states.append(ctx.get(dut.state))
            await ctx.tick()
        check(states)

    on_amaranth(dut, bench)


@cocotb.test()
async def cocotb_bench(dut):
    await start(dut)
    dut.seed.value = 42
    dut.load.value = 1
    await tick(dut)
    dut.load.value = 0
    dut.en.value = 1
    states = []
    for _ in range(PERIOD + 1):
        states.append(int(dut.state.value))
        await tick(dut)
    check(states)


def test_on_cocotb(on_cocotb):
    on_cocotb(Lfsr(stages=8, leap=1))
