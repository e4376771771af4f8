"""1BitSquared's iCEBreaker: an iCE40UP5K."""

from amaranth_boards.icebreaker import ICEBreakerPlatform

from bitneuron.boards.board import Board, Size, Usb
from bitneuron.boards.families import Ice40

BOARDS = [
    Board(
        name="icebreaker",
        platform=ICEBreakerPlatform,
        family=Ice40(pad=True),
        bits_per_second=108_000_000,
        top_mhz=90,
        usb=Usb(0x0403, 0x6010, "iCEBreaker", interface=1, generic="Dual RS232-HS"),
        programmer=("iceprog",),
        capacity=Size(5280, 30, spram_blocks=4, dsp_blocks=8),
    )
]
