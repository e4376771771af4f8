"""Sipeed's Tang Nano 9K: a GW1NR-9C."""

from typing import ClassVar

from amaranth.build import Attrs
from amaranth_boards.resources import UARTResource
from amaranth_boards.tang_nano_9k import TangNano9kPlatform

from bitneuron.boards.board import Board, Size, Usb
from bitneuron.boards.families import Gowin, Himbaechel


class _Platform(Himbaechel, TangNano9kPlatform):
    pass


class _WithAdapter(_Platform):
    """The UART is on two pins of the header, for a serial adapter of one's own."""

    resources: ClassVar = [
        *(resource for resource in _Platform.resources if resource.name != "uart"),
        UARTResource(0, rx="25", tx="26", attrs=Attrs(PULL_MODE="UP", IO_TYPE="LVCMOS33")),
    ]


BOARDS = [
    Board(
        name=name,
        platform=platform,
        family=Gowin("GW1NR-9C"),
        bits_per_second=54_000_000,
        top_mhz=90,
        usb=Usb(0x0403, 0x6010, "SIPEED", interface=1),
        programmer=("openFPGALoader", "-b", "tangnano9k"),
        capacity=Size(8640, 26),
    )
    for name, platform in {"tangnano9k": _Platform, "tangnano9k-adapter": _WithAdapter}.items()
]
