"""Runs the real host driver against a whole chip, through its oscillator and UART pins alone."""

import logging
import os
import pickle
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.task import bridge, resume
from cocotb.triggers import Timer
from cocotbext.uart import UartSink, UartSource

from bitneuron.boards.host.driver import BoardRunner
from bitneuron.boards.protocol import BAUD, LOAD
from tests.boards.rigs import DAMAGE


class Pins:
    """The driver's `Line`, on cocotbext-uart's model of a UART."""

    name = "the simulated chip"
    patience = 50e-6
    damage = None
    """What is done to the next load of an image."""

    def __init__(self, dut):
        self.source = UartSource(dut.uart_0__rx__io, baud=BAUD)
        self.sink = UartSink(dut.uart_0__tx__io, baud=BAUD)
        for end in (self.source, self.sink):
            end.log.setLevel(logging.WARNING)

    @resume
    async def now(self):
        return get_sim_time("sec")

    @resume
    async def write(self, data):
        if self.damage and data[0] == LOAD:
            data, self.damage = DAMAGE[self.damage](data), None
        self.source.write_nowait(data)

    @resume
    async def read(self, count):
        await self.sink.wait(10, "us")
        return bytes(self.sink.read_nowait(min(count, self.sink.count())))

    def close(self):
        pass


@cocotb.test(timeout_time=100, timeout_unit="ms")
async def drive(dut):
    job = Path(os.environ["BOARD_JOB"])
    runs, oscillator, hertz = pickle.loads(job.read_bytes())
    Clock(dut[oscillator], 2 * round(5e11 / hertz), "ps", impl="gpi").start()
    pins = Pins(dut)
    await Timer(25, "us")
    pins.sink.clear()
    at_rest = int(dut.led_0__io.value)

    @bridge
    def host(design, settings, damage):
        pins.damage = damage
        with BoardRunner(design.rig(), pins) as runner:
            return runner.run(settings), runner.identity, runner.retries, runner.loads

    job.with_suffix(".out").write_bytes(pickle.dumps([await host(*run) for run in runs]))
    assert int(dut.led_0__io.value) != at_rest
