"""Estimates a folded machine's area from its structure, and chooses the machine for a board.

The choice is an exhaustive search of a small design space, for the least time * sqrt(area).
"""

from collections.abc import Mapping
from itertools import product
from math import ceil, inf, prod
from typing import Any, NamedTuple

from bitneuron.boards.board import Board
from bitneuron.boards.family import Family
from bitneuron.designs.design import Estimate
from bitneuron.hdl.folded.array import SLICE_WIDTH, Array
from bitneuron.hdl.folded.binary_array import BinaryArray
from bitneuron.hdl.folded.engine import run_clocks
from bitneuron.hdl.folded.machine import LEVEL_WIDTH, Loop, Machine
from bitneuron.hdl.folded.program import DESCRIPTOR_WORD_WIDTH, MAX_LOGIC_ROM_DEPTH, Outline
from bitneuron.hdl.folded.stream_array import StreamArray
from bitneuron.hdl.image import MAX_DEPTH
from bitneuron.hdl.source import SEED_WIDTH
from bitneuron.networks.backends.folded.quantised import QuantisedNetwork
from bitneuron.networks.backends.folded.schedule import Schedule
from bitneuron.networks.backends.folded.tiling import Tiling
from bitneuron.networks.board_fit import MAX_UTILISATION

TAPS = {
    "streams": (2, 4, 6, 8, 9, 10, 12, 14, 15, 16, 18, 20, 24, 25, 28, 32, 36, 40, 48, 64),
    "binary": (1, 2, 4, 8),
}
LANES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64)
MAX_WORD_WIDTH = 1024
"""A larger array is used only if it is asked for, since it routes slowly."""
_DELAY_REGISTERS = 150
"""About how many flip-flops only delay a signal."""
_ROM_BITS_PER_LUT = 12
"""A 4-input LUT holds 16 bits, and a share of another LUT selects among several."""
_SPRAM_WIDTH = 16


def machine_for(
    network: QuantisedNetwork, *, taps: int, lanes: int, dsps: int, **memories: Any
) -> Machine:
    """The machine with these parameters, in the network's arithmetic."""
    size = {"taps": taps, "lanes": lanes, "code_width": network.code_width}
    if network.arithmetic == "binary":
        return Machine(BinaryArray(**size, depthwise_lanes=taps, dsps=dsps), **memories)

    def depthwise_clocks(array: Array) -> int:
        clocks = 0
        for layer, (_, height, width) in zip(network.layers, network.shapes[1:], strict=True):
            if layer.is_depthwise:
                tiling = Tiling(layer, array)
                rounds = height * width * prod(layer.pool.size) * tiling.tiles * tiling.rounds
                clocks += rounds * max(array.multiply_clocks(layer.precision), taps)
        return clocks

    divisors = (each for each in range(1, lanes + 1) if taps % each == 0)
    arrays = (StreamArray(**size, depthwise_lanes=each) for each in divisors)
    return Machine(min(arrays, key=depthwise_clocks), **memories)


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
            options.append((ceil(self.width / block_width) * banks, self.width * (banks * 2 // 3)))
        return min(options)

    def in_spram(self, family: Family) -> int:
        """How many SPRAMs hold it."""
        return ceil(self.width / _SPRAM_WIDTH) * ceil(self.depth * _SPRAM_WIDTH / family.spram_bits)


def _memories(outline: Outline) -> tuple[list[_Memory], list[_Memory], list[_Memory]]:
    """Those that go in LUTs, in block RAM, and in SPRAM."""
    machine, array, layers = outline.machine, outline.machine.array, outline.layers
    roms = [
        _Memory(outline.constants.size, outline.constants_rows),
        _Memory(array.code_width, prod(outline.table_shape)),
    ]
    in_luts = [x for x in roms if x.depth <= MAX_LOGIC_ROM_DEPTH and not machine.is_loadable]
    in_blocks = [rom for rom in roms if rom not in in_luts and rom.depth]
    in_spram: list[_Memory] = []
    if machine.is_loadable:
        in_blocks.append(_Memory(DESCRIPTOR_WORD_WIDTH, 2 * outline.descriptor_words * len(layers)))
        rows = 2 * Loop.LAYER * len(layers)
        in_blocks += [_Memory(width, rows) for width in outline.address_widths.values()]
    if any(layer.pools for layer in layers):
        in_blocks.append(_Memory(array.code_width, array.lanes))

    banks = [_Memory(array.code_width, ceil(outline.activation_depth / array.banks))] * array.banks
    (in_spram if machine.activation_memory == "spram" else in_blocks).extend(banks)
    if machine.weight_memory == "spram":
        in_spram.append(_Memory(SLICE_WIDTH, outline.weight_slices))
        in_blocks += [_Memory(len(bits), depth) for bits, depth in outline.buffer_slices]
    else:
        in_blocks += [_Memory(len(bits), depth) for bits, depth in outline.weight_columns]
    return in_luts, in_blocks, in_spram


def _image_columns(outline: Outline) -> int:
    """About how many columns of 16 bits a loader must write."""
    if not outline.machine.is_loadable:
        return 0
    in_spram = outline.machine.weight_memory == "spram"
    weights = SLICE_WIDTH if in_spram else outline.machine.array.word_width
    return ceil((weights + outline.constants.size) / 16) + len(outline.address_widths) + 2


def estimate(outline: Outline, family: Family) -> Estimate:
    """What the rig takes of a chip, without synthesis."""
    machine, array, layers = outline.machine, outline.machine.array, outline.layers
    in_luts, in_blocks, in_spram = _memories(outline)
    if not family.spram_bits:
        in_blocks, in_spram = in_blocks + in_spram, []
    blocks, bank_luts = map(sum, zip(*(each.in_blocks(family) for each in in_blocks), strict=True))

    sum_width, shift_width = outline.sum_width, outline.constants["right_shift"].width
    shifter_luts = (sum_width + LEVEL_WIDTH) * (shift_width + 1) // 2
    requantiser_luts = 3 * sum_width + shifter_luts + 3 * array.code_width + LEVEL_WIDTH
    # Each bit of a counter has its adder, and in a bitstream a ROM with a row for each layer.
    counters = [*outline.address_widths.values(), *(field.width for _, field in outline.descriptor)]
    luts_per_bit = 2 if machine.is_loadable else (3 + len(layers).bit_length()) / 2
    multipliers = array.area(has_dsp=family.dsp is not None)
    luts = multipliers.luts + 2 * array.lanes * sum_width + requantiser_luts + bank_luts
    luts += round(sum(counters) * luts_per_bit) + sum(map(prod, in_luts)) // _ROM_BITS_PER_LUT
    luts += (multipliers.carry_chains + array.lanes + len(counters)) * family.chain_luts

    # A memory with one port chooses between two addresses, and copying weights takes counters.
    luts += 2 * outline.address_widths["input_address"] * (machine.activation_memory == "spram")
    luts += 8 * outline.address_widths.get("spram_address", 0)

    lone_ffs = multipliers.lone_ffs + _DELAY_REGISTERS + prod(outline.output_shape) * LEVEL_WIDTH
    lone_ffs += (
        outline.descriptor.size + sum(outline.address_widths.values())
    ) * machine.is_loadable
    return Estimate(
        luts=luts,
        ram_bits=blocks * family.block_bits,
        clocks_per_row=1 + run_clocks(outline),
        cells=luts + lone_ffs if family.lone_ffs_take_cells else max(luts, lone_ffs),
        spram_blocks=sum(each.in_spram(family) for each in in_spram),
        dsp_blocks=multipliers.dsp_blocks,
    )


class Choice(NamedTuple):
    """A machine's `parameters`. The best choice is the least, by its fields in their order.

    `overuse` is how many times too small the board's scarcest resource is, or 1 if it fits. `cost`
    is time * sqrt(area), so twice the area must give 1.4 times the speed.
    """

    overuse: float
    cost: float
    parameters: tuple[tuple[str, Any], ...]

    @property
    def fits(self) -> bool:
        """Whether the board has room for it."""
        return self.overuse == 1


def best_machine(network: QuantisedNetwork, board: Board, given: Mapping[str, Any]) -> Choice:
    """Among the machines with the `given` parameters, the best that fits, or else the nearest."""
    family, capacity = board.family, board.capacity
    has_spram = bool(capacity and capacity.spram_blocks)
    options = {
        "weight_memory": ("rom", "spram")[: 1 + has_spram],
        "taps": TAPS[network.arithmetic],
        "lanes": LANES,
        "activation_memory": ("ram", "spram")[: 1 + has_spram],
    } | {name: [value] for name, value in given.items()}
    is_binary, size_is_given = (
        network.arithmetic == "binary",
        bool(given.keys() & {"taps", "lanes"}),
    )
    dsps = capacity.dsp_blocks if capacity and family.dsp and is_binary else 0
    # A size that is asked for may leave less of the chip free than is sure to route.
    fullest = MAX_UTILISATION if size_is_given else family.fullest
    most_cells = fullest * capacity.luts if capacity else inf

    choices: list[Choice] = []
    fits_in_rom = False
    for values in product(*options.values()):
        parameters: dict[str, Any] = dict(zip(options, values, strict=True))
        if fits_in_rom and parameters["weight_memory"] != "rom":
            break  # Weights stay in the bitstream if they can.
        parameters.setdefault("dsps", min(dsps, parameters["lanes"]))
        if is_binary and parameters["taps"] > parameters["lanes"]:
            continue
        machine = machine_for(network, **parameters)
        is_huge = machine.array.word_width > MAX_WORD_WIDTH
        if not size_is_given and (is_huge or machine.array.area(has_dsp=True).luts > most_cells):
            continue
        outline = Schedule(network, machine).outline
        if (
            "weight_memory" in given
            or not machine.is_loadable
            or outline.weight_slices <= MAX_DEPTH
        ):
            overuse, cost = _judged(outline, board, most_cells)
            choices.append(Choice(overuse, cost, tuple(parameters.items())))
            fits_in_rom |= choices[-1].fits and not machine.is_loadable
    return min(choices)


def _judged(outline: Outline, board: Board, most_cells: float) -> tuple[float, float]:
    """The `overuse` and the `cost` of a machine with the link."""
    rig, capacity = estimate(outline, board.family), board.capacity
    # The link has registers for every rig's seed and stream length, used or not.
    link = board.link_size(
        held=SEED_WIDTH + LEVEL_WIDTH,
        loaded=outline.features * outline.feature_width,
        results=prod(outline.output_shape) * LEVEL_WIDTH + 1,
        image_columns=_image_columns(outline),
    )
    cells = rig.cells + link.luts
    shares = [1, cells / most_cells]
    if capacity:
        blocks = rig.ram_bits // board.family.block_bits + link.ram_blocks
        shares += [
            blocks / max(capacity.ram_blocks, 1),
            rig.spram_blocks / max(capacity.spram_blocks, 1),
            rig.dsp_blocks / max(capacity.dsp_blocks, 1),
        ]
    return max(shares), rig.clocks_per_row * cells**0.5
