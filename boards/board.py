"""What bitneuron must know of a board. Each `board_*.py` beside this file lists its `BOARDS`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from amaranth.build import Platform, Resource

from bitneuron.boards.family import Family
from bitneuron.boards.protocol import CLOCKS_MHZ, SHORTEST_QUEUE, queue_bytes
from bitneuron.support.errors import require_choice

_WORD_COUNTER_LUTS = 25
"""What the link needs more for a rig whose inputs are loaded word by word."""
_IMAGE_LOADER_LUTS, _LUTS_PER_COLUMN = 140, 1.5
"""And for one that takes a memory image."""


@dataclass(frozen=True)
class Size:
    """Room on a chip. A logic cell, counted in `luts`, is a 4-input LUT and a flip-flop.

    `ram_blocks` are those that a bitstream can fill. `spram_blocks` must be loaded afterwards.
    """

    luts: int
    ram_blocks: int
    spram_blocks: int = 0
    dsp_blocks: int = 0


@dataclass(frozen=True)
class Usb:
    """A board's UART on USB. `text` is part of its manufacturer or product string.

    `generic` is the USB chip's own product string, which some boards still have.
    """

    vendor: int
    product: int
    text: str
    interface: int
    generic: str | None = None


@dataclass(frozen=True, kw_only=True)
class Board:
    """An Amaranth platform with an oscillator, a `uart` and a `led`, and how to use it.

    A small rig gets enough copies for `bits_per_second`, at a clock of at most `top_mhz`.
    `programmer` is the command that takes a bitstream's path. `capacity` is the whole chip's.
    `undriven` are pins that need only their pulls.
    """

    name: str
    platform: Callable[[], Platform]
    family: Family
    bits_per_second: int
    top_mhz: int
    usb: Usb
    programmer: tuple[str, ...]
    capacity: Size | None = None
    undriven: tuple[Resource, ...] = field(default=(), hash=False)

    def dividers(self, clock_mhz: int) -> dict[str, Any] | None:
        """The PLL's parameters for a clock, if it can make it."""
        return self.family.dividers(self.platform().default_clk_frequency / 1e6, clock_mhz)

    def queue_in_block_ram(self, *, held: int, loaded: int) -> bool:
        """Whether the link's queue is in block RAM, for settings of this many bits."""
        return not self.family.queue_luts or loaded > 0 or queue_bytes(held) > SHORTEST_QUEUE

    def link_size(self, *, held: int, loaded: int, results: int, image_columns: int = 0) -> Size:
        """What the link takes beside rigs with this many bits of each kind of port.

        `held` counts `seed` and `bits` too. `image_columns` are those of an image that is loaded.
        """
        queue = queue_bytes(held + loaded)
        in_luts = not self.queue_in_block_ram(held=held, loaded=loaded)
        ports = results + held * self.family.lone_ffs_take_cells
        ports += _WORD_COUNTER_LUTS if loaded else 0
        if image_columns:
            ports += _IMAGE_LOADER_LUTS + round(_LUTS_PER_COLUMN * image_columns)
        return Size(
            self.family.link_luts + ports + in_luts * self.family.queue_luts,
            0 if in_luts else -(-8 * queue // self.family.block_bits),
        )

    @property
    def clocks_mhz(self) -> list[int]:
        """The clocks that suit the PLL, the UART and the chip, in rising order."""
        return [mhz for mhz in CLOCKS_MHZ if mhz <= self.top_mhz and self.dividers(mhz)]


@cache
def known_boards() -> dict[str, Board]:
    """Every board, by name."""
    names = (module.name for module in iter_modules([str(Path(__file__).parent)]))
    modules = (import_module(f"{__package__}.{n}") for n in names if n.startswith("board_"))
    return {board.name: board for module in modules for board in module.BOARDS}


def find_board(board: Board | str) -> Board:
    """A board by its name. A `Board` of your own passes through."""
    if isinstance(board, Board):
        return board
    require_choice("board", board, known_boards())
    return known_boards()[board]
