"""Replays rows of settings on any rig's Verilog, as a user would, and saves the results."""

import json
import os
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge


async def load(dut, name, words):
    """With a gap after every third word."""
    for k, word in enumerate(words):
        await FallingEdge(dut.clk)
        dut[name].value, dut[f"{name}_valid"].value = word, 1
        if k % 3 == 0 or k == len(words) - 1:
            await FallingEdge(dut.clk)
            dut[f"{name}_valid"].value = 0


@cocotb.test(timeout_time=100, timeout_unit="ms")
async def replay(dut):
    job = Path(os.environ["RIG_JOB"])
    rows, names = json.loads(job.read_text())
    Clock(dut.clk, 10, "ns", impl="gpi").start(start_high=False)
    dut.rst.value = 0
    dut.start.value = 0
    for name in (name for name, word in rows[0].items() if isinstance(word, list)):
        dut[f"{name}_valid"].value = 0
    results = []
    for row in rows:
        for name, word in row.items():
            if isinstance(word, list):
                await load(dut, name, word)
            else:
                dut[name].value = word
        await FallingEdge(dut.clk)
        dut.start.value = 1
        await FallingEdge(dut.clk)
        dut.start.value = 0
        assert dut.done.value == 0
        await RisingEdge(dut.done)
        await ClockCycles(dut.clk, 3)
        results.append({name: int(dut[name].value) for name in names})
    job.with_suffix(".out").write_text(json.dumps(results))
