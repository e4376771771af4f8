"""A modulator of 4 bits gives a 1 for exactly `value` of the 16 patterns of its random bits.

So with fair random bits, its stream stands for `value` / 16.
"""

import cocotb

from bitneuron.hdl.modulator import Modulator
from tests.benches.clocking import start, tick

WIDTH = 4


def test_on_amaranth(on_amaranth):
    dut = Modulator(width=WIDTH)

    async def bench(ctx):
        for value in range(2**WIDTH):
            ctx.set(dut.value, value)
            ones = 0
            for pattern in range(2**WIDTH):
                ctx.set(dut.random, pattern)
                await ctx.tick().repeat(WIDTH)  # It has a pipeline stage for each bit.
                ones += ctx.get(dut.o)
            assert ones == value

    on_amaranth(dut, bench)


@cocotb.test()
async def cocotb_bench(dut):
    await start(dut)
    for value in range(2**WIDTH):
        dut["value"].value = value  # `dut.value` would be the module's own value.
        ones = 0
        for pattern in range(2**WIDTH):
            dut.random.value = pattern
            for _ in range(WIDTH):
                await tick(dut)
            ones += int(dut.o.value)
        assert ones == value


def test_on_cocotb(on_cocotb):
    on_cocotb(Modulator(width=WIDTH))
