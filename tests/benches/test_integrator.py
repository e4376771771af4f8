"""The integrator counts the ones of a stream. One of 4 bits wraps round after 15."""

import cocotb

from bitneuron.hdl.integrator import Integrator
from tests.benches.clocking import start, tick

STREAM = [1, 0, 1, 1, 0, 0, 1, 1] * 4


def test_on_amaranth(on_amaranth):
    dut = Integrator(width=4)

    async def bench(ctx):
        for steps, bit in enumerate(STREAM, 1):
            ctx.set(dut.i, bit)
            await ctx.tick()
            assert ctx.get(dut.count) == sum(STREAM[:steps]) % 16

    on_amaranth(dut, bench)


@cocotb.test()
async def cocotb_bench(dut):
    await start(dut)
    for steps, bit in enumerate(STREAM, 1):
        dut.i.value = bit
        await tick(dut)
        assert dut.count.value == sum(STREAM[:steps]) % 16


def test_on_cocotb(on_cocotb):
    on_cocotb(Integrator(width=4))
