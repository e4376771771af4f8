"""Both FSM ReLUs give max(x, 0) of a bipolar stream, in which p ones a step stand for 2p - 1.

The streams here repeat a pattern, so the result is exact once the state has settled. Every input
of the ReLU for APC gets the same bit. `bitneuron sweep relu-mux` tries random streams.
"""

import cocotb
import pytest

from bitneuron.hdl.relu import ApcRelu, MuxRelu
from tests.benches.clocking import start, tick

PATTERNS = {-1: [0, 0, 0, 0], -0.5: [1, 0, 0, 0], 0.5: [1, 1, 1, 0], 1: [1, 1, 1, 1]}
REPEATS = 32


def settled_value(stream):
    """The bipolar value of its second half."""
    half = stream[len(stream) // 2 :]
    return 2 * sum(half) / len(half) - 1


@pytest.mark.parametrize("relu", [MuxRelu, ApcRelu])
def test_on_amaranth(relu, on_amaranth):
    dut = relu(states=16)
    all_ones = 2 ** len(dut.i) - 1

    async def bench(ctx):
        for x, pattern in PATTERNS.items():
            stream = []
            for bit in pattern * REPEATS:
                ctx.set(dut.i, bit * all_ones)
                stream.append(ctx.get(dut.o))
                await ctx.tick()
            assert settled_value(stream) == max(x, 0)

    on_amaranth(dut, bench)


@cocotb.test()
async def cocotb_bench(dut):
    await start(dut)
    all_ones = 2 ** len(dut.i) - 1
    for x, pattern in PATTERNS.items():
        stream = []
        for bit in pattern * REPEATS:
            dut.i.value = bit * all_ones
            await dut.clk.rising_edge  # The output may follow the input, so it is read here.
            stream.append(int(dut.o.value))
            await tick(dut)
        assert settled_value(stream) == max(x, 0)


@pytest.mark.parametrize("relu", [MuxRelu, ApcRelu])
def test_on_cocotb(relu, on_cocotb):
    on_cocotb(relu(states=16))
