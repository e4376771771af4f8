"""Estimates a folded machine's area from its structure, and chooses the array for a board.

The choice is an exhaustive search of a small design space, for the least time * sqrt(area).
"""

from itertools import product, starmap
from math import ceil, prod
from typing import NamedTuple

from bitneuron.boards.board import Board
from bitneuron.boards.family import Family
from bitneuron.designs.design import Estimate
from bitneuron.hdl.folded.program import LEVEL_WIDTH, MAX_LOGIC_ROM_DEPTH, ArraySize, Loop
from bitneuron.hdl.source import SEED_WIDTH
from bitneuron.networks.backends.folded.quantised import QuantisedNetwork
from bitneuron.networks.backends.folded.schedule import Schedule

TAPS = (2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 25, 28, 32, 40, 50, 64)
LANES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64)
MAX_MULTIPLIERS = 1024
"""More are used only if asked for, since they route slowly."""
_DELAY_REGISTERS = 150
"""About how many flip-flops only delay a signal."""
_ROM_BITS_PER_LUT = 12
"""A 4-input LUT holds 16 bits, and a share of another LUT selects among several."""


class _Memory(NamedTuple):
    width: int
    depth: int

    def in_blocks(self, family: Family) -> tuple[int, int]:
        """The fewest block RAMs that hold it, and the LUTs that select among its banks."""
        options = []
        for block_width in family.block_widths:
            block_depth = 2 ** ((family.block_bits // block_width).bit_length() - 1)
            banks = ceil(self.depth / block_depth)
            # A multiplexer takes about two LUTs for every three inputs.
            options.append((ceil(self.width * banks / block_width), self.width * (banks * 2 // 3)))
        return min(options)


def estimate(schedule: Schedule, family: Family) -> Estimate:
    """What the rig takes of a chip, without synthesis."""
    network, layers = schedule.network, schedule.descriptors
    taps, lanes = schedule.array.taps, schedule.array.lanes
    code_width, sum_width = network.code_width, network.sum_width

    table_entries = sum(len(layer.table) for layer in network.layers if layer.table is not None)
    # Each lane of each tile has constants: a bias, a shift, and a bit that says it is used.
    constants = _Memory(
        sum_width + network.shift_width + 1, schedule.tiles << (lanes - 1).bit_length()
    )
    roms = [constants, _Memory(code_width, table_entries)]
    memories = [
        _Memory(taps * lanes, schedule.words),
        _Memory(code_width, network.activation_depth),
    ]
    memories += [rom for rom in roms if rom.depth > MAX_LOGIC_ROM_DEPTH]
    blocks, bank_luts = map(sum, zip(*(each.in_blocks(family) for each in memories), strict=True))
    small_rom_bits = sum(prod(rom) for rom in roms if rom.depth <= MAX_LOGIC_ROM_DEPTH)

    # A multiplier has two output wires. Each takes a LUT, and two more for its full adder, but for
    # those that end up as bits of the lane's count.
    count_width = (3 * taps).bit_length()
    lane_luts = 6 * taps - 3 * count_width + 2 * sum_width
    # Each tap has an encoder, which turns its code into a stream.
    encoder_luts = taps * (code_width + 2)
    shifter_luts = (sum_width + LEVEL_WIDTH) * (network.shift_width + 1) // 2
    requantiser_luts = sum_width + shifter_luts + 3 * code_width + LEVEL_WIDTH
    # Each bit of a counter has its adder, and a ROM with a row for each layer.
    counters = _counter_widths(schedule)
    control_luts = sum(counters) * (3 + len(layers).bit_length()) // 2
    carry_chains = 2 * lanes + taps + len(counters)
    luts = lanes * lane_luts + encoder_luts + requantiser_luts + control_luts + bank_luts
    luts += small_rom_bits // _ROM_BITS_PER_LUT + carry_chains * family.chain_luts

    # Flip-flops with no LUT before them. A multiplier has its sign, and half a pipeline register.
    lone_ffs = 3 * taps * lanes // 2 + 2 * taps * code_width + _DELAY_REGISTERS
    lone_ffs += prod(network.shapes[-1]) * LEVEL_WIDTH
    if any(layer.pools for layer in layers):
        lone_ffs += lanes * code_width
    cells = luts + lone_ffs if family.lone_ffs_take_cells else luts
    return Estimate(luts, blocks * family.block_bits, 1 + schedule.clocks, cells)


def _counter_widths(schedule: Schedule) -> list[int]:
    """The bits of each loop counter and address generator."""
    network, layers = schedule.network, schedule.descriptors
    ranges = [max(layer.trip_counts[loop] for layer in layers) for loop in range(Loop.LAYER)]
    # Two each: the clock within a round and the stream's position, the weights' base and address,
    # the activations' read and write addresses, and the y and x that detect padding.
    padded_size = max((x.input_height + x.input_width for x in layers if x.pads), default=1)
    ranges += 2 * [2**network.code_width, schedule.words, network.activation_depth, padded_size]
    return [(each - 1).bit_length() for each in ranges if each > 1]


def best_array(network: QuantisedNetwork, board: Board) -> ArraySize | None:
    """The best array that fits `board`, if any. Twice the area must give 1.4 times the speed."""
    # The link holds every rig's seed and stream length, used or not, and loads each row's features.
    link = board.link_size(
        held=SEED_WIDTH + LEVEL_WIDTH,
        loaded=prod(network.input) * network.feature_width,
        results=prod(network.shapes[-1]) * LEVEL_WIDTH + 1,
    )
    # `fullest` is the highest utilisation of the logic cells that still routes.
    family, capacity, costs = board.family, board.capacity, {}
    for array in starmap(ArraySize, product(TAPS, LANES)):
        if array.multipliers > MAX_MULTIPLIERS:
            continue
        machine = estimate(Schedule(network, array), family)
        cells = machine.cells + link.luts
        blocks = machine.ram_bits // family.block_bits + link.ram_blocks
        if not capacity or (
            cells <= family.fullest * capacity.luts and blocks <= capacity.ram_blocks
        ):
            costs[array] = machine.clocks_per_row * cells**0.5
    return min(costs, key=costs.__getitem__, default=None)
