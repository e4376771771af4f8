"""Sends packets to a core with gaps and back-pressure, and saves what a monitor sees come out."""

import json
import os
import random
from itertools import product
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge


async def send(dut, packets, gaps, rng):
    for packet in packets:
        for k, beat in enumerate(packet):
            while rng.random() < gaps:
                await RisingEdge(dut.aclk)
            dut.s_axis_tdata.value, dut.s_axis_tvalid.value = beat, 1
            dut.s_axis_tlast.value = k == len(packet) - 1
            await RisingEdge(dut.aclk)
            while not dut.s_axis_tready.value:
                await RisingEdge(dut.aclk)
            dut.s_axis_tvalid.value = 0
            dut.s_axis_tdata.value = rng.getrandbits(len(dut.s_axis_tdata))


async def stall(dut, longest, rng):
    """Holds TREADY low for up to `longest` clocks of TVALID at a time, and for that long first."""
    wait = longest
    while True:
        dut.m_axis_tready.value = wait == 0
        await RisingEdge(dut.aclk)
        if dut.m_axis_tvalid.value:
            wait = wait - 1 if wait else min(longest, rng.choice([0, 0, 1, 2, 3, 20]))


async def monitor(dut, packets, ends):
    """Collects packets and the clocks on which they end. An offered beat must stay as it is."""
    offered, packet, clock = None, [], 0
    while True:
        await RisingEdge(dut.aclk)
        clock, beat = clock + 1, None
        if dut.m_axis_tvalid.value:
            beat = int(dut.m_axis_tdata.value), bool(dut.m_axis_tlast.value)
        assert offered in (None, beat)
        offered = None if dut.m_axis_tready.value else beat
        if beat and not offered:
            packet.append(beat[0])
            if beat[1]:
                packets.append(packet)
                ends.append(clock)
                packet = []


async def reset(dut):
    dut.aresetn.value = dut.s_axis_tvalid.value = 0
    await ClockCycles(dut.aclk, 1)
    dut.aresetn.value = 1


@cocotb.test(timeout_time=5, timeout_unit="ms")
async def traffic(dut):
    job, rng = Path(os.environ["CORE_JOB"]), random.Random(0)
    packets, patience = json.loads(job.read_text())
    Clock(dut.aclk, 10, "ns", impl="gpi").start(start_high=False)
    runs = []
    for gaps, stalls in product((0, 0.6), (0, 3 * patience)):
        # Each run follows a reset that cuts a row short, on its way in or in the middle of its run.
        await reset(dut)
        sender = cocotb.start_soon(send(dut, packets, 0, rng))
        await ClockCycles(dut.aclk, 3 if gaps else patience // 3)
        sender.cancel()
        await reset(dut)
        seen, ends = [], []
        tasks = [monitor(dut, seen, ends), stall(dut, stalls, rng)]
        tasks = [cocotb.start_soon(task) for task in tasks]
        await send(dut, packets, gaps, rng)
        while len(seen) < len(packets):
            await RisingEdge(dut.aclk)
        await ClockCycles(dut.aclk, 2 * patience)
        for task in tasks:
            task.cancel()
        runs.append({"packets": seen, "ends": ends})
    job.with_suffix(".out").write_text(json.dumps(runs))
