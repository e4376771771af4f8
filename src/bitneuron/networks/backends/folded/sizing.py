"""What a schedule takes of a chip, without synthesis, and the array that suits a board."""

from dataclasses import dataclass
from itertools import product, starmap
from math import prod

from bitneuron.boards.board import Board
from bitneuron.designs.design import Estimate
from bitneuron.hdl.folded.program import LEVEL_WIDTH, LOGIC_DEPTH, Array, Loop
from bitneuron.hdl.source import SEED_WIDTH
from bitneuron.networks.backends.folded.schedule import Schedule
from bitneuron.networks.backends.folded.stages import Stages

TAPS = (2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 25, 28, 32, 40, 50, 64)
LANES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64)
MOST_MULTIPLIERS = 1024
"""More are used only if asked for: they route slowly, and no link can feed them."""
_PIPELINES = 150
"""About how many flip-flops only delay a signal."""
_LINK_CLOCKS = 20_000
"""About what the link takes for a row of 64 features, so a much quicker one gains little."""


@dataclass(frozen=True)
class Chip:
    """A family's blocks of RAM and the widths that they can have.

    `chain` is the LUTs that the ends of a carry chain take. With `lone_ffs`, a flip-flop that has
    no LUT before it takes a logic cell. An array is sized to fill at most `fullest` of the cells.
    """

    block_bits: int
    widths: tuple[int, ...]
    chain: int
    lone_ffs: bool = False
    fullest: float = 0.85

    def memory(self, width: int, depth: int) -> tuple[int, int]:
        """The blocks that a memory takes, and the LUTs that choose among its slices of depth."""
        options = []
        for wide in self.widths:
            slices = -(-depth // 2 ** ((self.block_bits // wide).bit_length() - 1))
            options.append((-(-width * slices // wide), width * (slices * 2 // 3)))
        return min(options)


CHIPS = {
    "ice40": Chip(4096, (2, 4, 8, 16), chain=0, lone_ffs=True),
    "ecp5": Chip(18432, (1, 2, 4, 9, 18, 36), chain=4),
    # It has three flip-flops to four LUTs, and its placer stalls long before they are all in use.
    "gowin": Chip(18432, (1, 2, 4, 9, 18, 36), chain=2, fullest=0.45),
}


def estimate(schedule: Schedule, family: str) -> Estimate:
    """What the rig takes of a chip of `family`, by a count of its parts."""
    network, layers, chip = schedule.network, schedule.layers, CHIPS[family]
    taps, lanes = schedule.array.taps, schedule.array.lanes
    code, total, count = network.code_width, network.sum_width, (3 * taps).bit_length()

    entries = sum(len(stage.table) for stage in network.stages if stage.table is not None)
    constants = schedule.tiles << (lanes - 1).bit_length()
    tables = [(total + network.shift_width + 1, constants), (code, entries)]
    memories = [(taps * lanes, schedule.words), (code, network.depth)]
    memories += [(width, depth) for width, depth in tables if depth > LOGIC_DEPTH]
    blocks, choosing = map(sum, zip(*starmap(chip.memory, memories), strict=True))
    small_tables = sum(width * depth for width, depth in tables if depth <= LOGIC_DEPTH) // 12

    # A multiplier has two wires. Each takes a LUT, and two more for the full adder that counts it.
    array = lanes * (6 * taps - 3 * count + 2 * total) + taps * (code + 2)
    drain = total + (total + LEVEL_WIDTH) * (network.shift_width + 1) // 2 + 3 * code
    counters = _counters(schedule)
    control = sum(counters) * (3 + len(layers).bit_length()) // 2
    chains = 2 * lanes + taps + len(counters)
    luts = array + drain + control + choosing + small_tables + chip.chain * chains

    # The signs, wires that pass a level of a counter, two codes a tap, the pool's and the outputs.
    queue = lanes * code * any(layer.pools for layer in layers)
    outputs = prod(network.shapes[-1]) * LEVEL_WIDTH
    lone = 3 * taps * lanes // 2 + 2 * taps * code + queue + outputs + _PIPELINES
    cells = luts + lone * chip.lone_ffs
    return Estimate(luts, blocks * chip.block_bits, 1 + schedule.clocks, cells)


def _counters(schedule: Schedule) -> list[int]:
    """The bits of each of the control's counters and cursors."""
    network, layers = schedule.network, schedule.layers
    reaches = [max(layer.counts[loop] for layer in layers) for loop in range(Loop.LAYER)]
    reaches += 2 * [2**network.code_width, schedule.words, network.depth]
    reaches += 2 * [max((x.height + x.width for x in layers if x.pads), default=1)]
    return [(reach - 1).bit_length() for reach in reaches if reach > 1]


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
            used = estimate(schedule, board.family.name)
            cells = used.cells + link.luts
            blocks = used.ram_bits // board.family.block_bits + link.ram_blocks
            room = board.capacity
            if room is None or (
                cells <= CHIPS[board.family.name].fullest * room.luts and blocks <= room.ram_blocks
            ):
                prices[array] = (schedule.clocks + _LINK_CLOCKS) * cells**0.5
    return min(prices, key=prices.__getitem__, default=None)
