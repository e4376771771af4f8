"""The multiplexing shift register sends its five inputs down one wire, the lowest first."""

import cocotb

from bitneuron.hdl.shift_register import MultiplexingShiftRegister
from tests.benches.clocking import start, tick

INPUTS = 5


def test_on_amaranth(on_amaranth):
    dut = MultiplexingShiftRegister(inputs=INPUTS)

    async def bench(ctx):
        for pattern in range(2**INPUTS):
            ctx.set(dut.i, pattern)
            for k in range(INPUTS):
                ctx.set(dut.load, k == 0)
                await ctx.tick()
                assert ctx.get(dut.o) == pattern >> k & 1

    on_amaranth(dut, bench)


@cocotb.test()
async def cocotb_bench(dut):
    await start(dut)
    for pattern in range(2**INPUTS):
        dut.i.value = pattern
        for k in range(INPUTS):
            dut.load.value = k == 0
            await tick(dut)
            assert dut.o.value == pattern >> k & 1


def test_on_cocotb(on_cocotb):
    on_cocotb(MultiplexingShiftRegister(inputs=INPUTS))
