"""The counter neuron fires if at least t of its five inputs are 1.

Its 4-bit counter starts at 8 - t and counts the ones, so its top bit is the answer.
"""

from itertools import product

import cocotb

from bitneuron.hdl.neuron import CounterNeuron
from tests.benches.clocking import start, tick

THRESHOLDS = range(1, 6)
PATTERNS = list(product((0, 1), repeat=5))


def test_on_amaranth(on_amaranth):
    dut = CounterNeuron(width=4)

    async def bench(ctx):
        for threshold, pattern in product(THRESHOLDS, PATTERNS):
            ctx.set(dut.preload, 8 - threshold)
            for k, bit in enumerate(pattern):
                ctx.set(dut.first, k == 0)
                ctx.set(dut.i, bit)
                await ctx.tick()
            assert ctx.get(dut.o) == (sum(pattern) >= threshold)

    on_amaranth(dut, bench)


@cocotb.test()
async def cocotb_bench(dut):
    await start(dut)
    for threshold, pattern in product(THRESHOLDS, PATTERNS):
        dut.preload.value = 8 - threshold
        for k, bit in enumerate(pattern):
            dut.first.value = k == 0
            dut.i.value = bit
            await tick(dut)
        assert dut.o.value == (sum(pattern) >= threshold)


def test_on_cocotb(on_cocotb):
    on_cocotb(CounterNeuron(width=4))
