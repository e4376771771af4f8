"""What a schedule takes of a chip, without synthesis, and the array that suits a board."""

from dataclasses import dataclass
from itertools import product, starmap
from math import inf, prod

from bitneuron.boards.board import Board, known_boards
from bitneuron.hdl.folded.program import LEVEL_WIDTH, Array
from bitneuron.hdl.source import SEED_WIDTH
from bitneuron.networks.folded.schedule import Schedule
from bitneuron.networks.folded.stages import Stages
from bitneuron.support.defaults import DEFAULT_BOARD

TAPS = (2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 25, 28, 32, 40, 50, 64)
LANES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64)
MOST_MULTIPLIERS = 1024
"""More are used only if asked for: they route slowly, and no link can feed them."""
_FULLEST = 0.8
_LINK_CLOCKS = 10_000
"""About what the link takes for a short row, so a much quicker one gains little."""


@dataclass(frozen=True)
class Chip:
    """A family's block RAM: its bits, and the widths that it can have."""

    block_bits: int
    widths: tuple[int, ...]

    def blocks(self, width: int, depth: int) -> int:
        """The fewest blocks that hold a memory."""
        shapes = ((each, 1 << (self.block_bits // each).bit_length() - 1) for each in self.widths)
        return min(-(-width // wide) * -(-depth // deep) for wide, deep in shapes)


CHIPS = {
    "ice40": Chip(4096, (2, 4, 8, 16)),
    "ecp5": Chip(18432, (1, 2, 4, 9, 18, 36)),
    "gowin": Chip(18432, (1, 2, 4, 9, 18, 36)),
}


@dataclass(frozen=True)
class Usage:
    luts: int
    cells: int
    ram_blocks: int


def usage(schedule: Schedule, family: str) -> Usage:
    network, array, chip = schedule.network, schedule.array, CHIPS[family]
    blocks = chip.blocks(array.multipliers, schedule.words) + chip.blocks(
        network.code_width, network.depth
    )
    luts = (
        400
        + 3 * array.multipliers
        + 2 * array.lanes * network.sum_width
        + array.taps * network.code_width
    )
    return Usage(luts, luts + array.multipliers + 2 * array.taps * network.code_width, blocks)


def choices(board: Board | None) -> list[Board]:
    """`board`, or without one every known board: the default, and then from the smallest."""

    def rank(each: Board) -> tuple[bool, float]:
        return each.name != DEFAULT_BOARD, each.capacity.luts if each.capacity else inf

    return [board] if board else sorted(known_boards().values(), key=rank)


def best_array(network: Stages, board: Board) -> Array | None:
    """The best array that fits `board`. Twice the area must give 1.4 times the speed."""
    link = board.link_size(
        held=SEED_WIDTH + LEVEL_WIDTH,
        loaded=prod(network.input) * network.feature_width,
        results=prod(network.shapes[-1]) * LEVEL_WIDTH,
    )
    prices = {}
    for array in starmap(Array, product(TAPS, LANES)):
        if array.multipliers <= MOST_MULTIPLIERS:
            schedule = Schedule(network, array)
            used = usage(schedule, type(board.family).__name__.lower())
            cells, blocks = used.cells + link.luts, used.ram_blocks + link.ram_blocks
            room = board.capacity
            if room is None or (cells <= _FULLEST * room.luts and blocks <= room.ram_blocks):
                prices[array] = (schedule.clocks + _LINK_CLOCKS) * cells**0.5
    return min(prices, key=prices.__getitem__, default=None)
