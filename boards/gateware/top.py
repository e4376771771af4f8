"""The top of a chip: the PLL, the reset and the pins, around the gateware."""

from amaranth import ClockDomain, Elaboratable, Module, Signal
from amaranth.build import Platform
from amaranth.lib import io
from amaranth.lib.cdc import ResetSynchronizer

from bitneuron.boards.board import Board
from bitneuron.boards.gateware.chip import Gateware

# iCE40 block RAM reads zero for about 3 microseconds after configuration.
_RESET_MICROSECONDS = 10


class Top(Elaboratable):
    """`gateware` on `board`. It is held in reset until the PLL has been locked for a while."""

    def __init__(self, board: Board, gateware: Gateware) -> None:
        self.board, self.gateware = board, gateware

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        m.submodules.gateware = gateware = self.gateware
        clock_mhz = gateware.identity.clock_mhz
        dividers = self.board.dividers(clock_mhz)
        assert dividers is not None
        clock, locked = Signal(), Signal()
        oscillator = platform.request(platform.default_clk, dir="-")
        self.board.family.add_pll(m, oscillator, dividers, clock, locked)

        m.domains.sync = sync = ClockDomain()
        m.domains.locked = steady = ClockDomain(local=True)
        m.submodules.lock = ResetSynchronizer(~locked, domain="locked")
        waited = Signal((_RESET_MICROSECONDS * clock_mhz).bit_length() + 1)
        reset = Signal(init=1)
        m.d.comb += [sync.clk.eq(clock), steady.clk.eq(clock), sync.rst.eq(reset)]
        m.d.locked += reset.eq(~waited[-1])
        with m.If(reset):
            m.d.locked += waited.eq(waited + 1)

        uart = platform.request("uart", dir="-")
        m.submodules.rx = rx = io.Buffer("i", uart.rx)
        m.submodules.tx = tx = io.Buffer("o", uart.tx)
        m.submodules.led = led = io.Buffer("o", platform.request("led", dir="-"))
        m.d.comb += [gateware.rx.eq(rx.i), tx.o.eq(gateware.tx), led.o.eq(gateware.led)]

        platform.add_resources(self.board.undriven)
        for resource in self.board.undriven:
            pins = platform.request(resource.name, resource.number, dir="-")
            m.submodules[f"{resource.name}{resource.number}"] = buffer = io.Buffer("io", pins)
            m.d.comb += buffer.oe.eq(0)
        return m
