"""Lattice's iCEstick: an iCE40HX1K."""

from amaranth_boards.icestick import ICEStickPlatform

from bitneuron.boards.board import Board, Size, Usb
from bitneuron.boards.families import Ice40

BOARDS = [
    Board(
        name="icestick",
        platform=ICEStickPlatform,
        family=Ice40(),
        bits_per_second=54_000_000,
        top_mhz=150,
        usb=Usb(
            0x0403, 0x6010, "Lattice FTUSB Interface Cable", interface=1, generic="Dual RS232-HS"
        ),
        programmer=("iceprog",),
        capacity=Size(1280, 16),
    )
]
