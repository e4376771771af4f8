"""What every cocotb bench here starts with."""

from cocotb.clock import Clock
from cocotb.triggers import FallingEdge


async def start(dut):
    """Start the clock, and reset the block for one rising edge."""
    dut.rst.value = 1
    Clock(dut.clk, 10, "ns").start(start_high=False)
    await dut.clk.rising_edge
    await tick(dut)
    dut.rst.value = 0


async def tick(dut):
    """Go on to the next falling edge. Outputs are steady there, and inputs may change."""
    await FallingEdge(dut.clk)
