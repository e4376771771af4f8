"""Sipeed's Tang Nano 9K: a GW1NR-9C."""

from amaranth_boards.tang_nano_9k import TangNano9kPlatform

from bitneuron.boards.board import Board, Size, Usb
from bitneuron.boards.families import Gowin, Himbaechel


class _Platform(Himbaechel, TangNano9kPlatform):
    pass


BOARDS = [
    Board(
        name="tangnano9k",
        platform=_Platform,
        family=Gowin("GW1NR-9C"),
        bits_per_second=54_000_000,
        top_mhz=90,
        usb=Usb(0x0403, 0x6010, "SIPEED", interface=1),
        programmer=("openFPGALoader", "-b", "tangnano9k"),
        capacity=Size(8640, 26),
    )
]
