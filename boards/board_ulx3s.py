"""Radiona's ULX3S, with each of its four sizes of ECP5. Plain `ulx3s` is the 85F."""

from amaranth.build import Attrs, Pins, Resource
from amaranth_boards import ulx3s

from bitneuron.boards.board import Board, Size, Usb
from bitneuron.boards.families import Ecp5

# The ESP32 beside the chip reloads it when its GPIO0 stays low, as an unused pin does. That is L2
# up to v3.1.4 and F1 from v3.1.6. On the older boards F1 is its enable, so neither is driven.
_ESP32 = Resource("esp32_gpio0", 0, Pins("L2 F1"), Attrs(IO_TYPE="LVCMOS33", PULLMODE="UP"))

BOARDS = [
    Board(
        name=name,
        platform=platform,
        family=Ecp5(),
        bits_per_second=108_000_000,
        top_mhz=150,
        usb=Usb(0x0403, 0x6015, "ULX3S", interface=0),
        programmer=("openFPGALoader", "-b", "ulx3s"),
        capacity=capacity,
        undriven=(_ESP32,),
    )
    for name, (platform, capacity) in {
        "ulx3s": (ulx3s.ULX3S_85F_Platform, Size(83_640, 208, dsp_blocks=156)),
        # The 12F has the 25F's die, and nextpnr uses all of it.
        "ulx3s-12f": (ulx3s.ULX3S_12F_Platform, Size(24_288, 56, dsp_blocks=28)),
        "ulx3s-25f": (ulx3s.ULX3S_25F_Platform, Size(24_288, 56, dsp_blocks=28)),
        "ulx3s-45f": (ulx3s.ULX3S_45F_Platform, Size(43_848, 108, dsp_blocks=72)),
        "ulx3s-85f": (ulx3s.ULX3S_85F_Platform, Size(83_640, 208, dsp_blocks=156)),
    }.items()
]
