"""What a network would take of a board's chip, with the link, and without synthesis."""

from dataclasses import dataclass
from math import inf
from typing import Any, Self

import numpy as np

from bitneuron.boards.board import Board, known_boards
from bitneuron.boards.flow.configuration import whole_chip
from bitneuron.designs.design import Estimate
from bitneuron.networks.backends.network import Network
from bitneuron.networks.graph.graph import Graph
from bitneuron.support.defaults import DEFAULT_BOARD
from bitneuron.support.errors import BitneuronError

MAX_UTILISATION = 0.9
"""A chip with more of its logic cells in use may not route."""


def candidate_boards(board: Board | None) -> list[Board]:
    """`board`, or without one every known board: the default, and then from the smallest."""

    def rank(each: Board) -> tuple[bool, float]:
        return each.name != DEFAULT_BOARD, each.capacity.luts if each.capacity else inf

    return [board] if board else sorted(known_boards().values(), key=rank)


@dataclass(frozen=True)
class BoardFit:
    """The `estimate` for the whole of `board`."""

    board: Board
    estimate: Estimate

    @classmethod
    def of(cls, network: Network, board: Board | None) -> list[Self]:
        """One for each of `candidate_boards(board)`."""
        rig = network.rig()
        return [cls(each, whole_chip(each, network, rig)) for each in candidate_boards(board)]

    @property
    def shortage(self) -> str | None:
        """What the chip has too little of, if anything."""
        capacity, block = self.board.capacity, self.board.family.block_bits
        if capacity and self.estimate.ram_bits > capacity.ram_blocks * block:
            return f"{self.estimate.ram_bits // block:,} of its {capacity.ram_blocks} blocks of RAM"
        if capacity and self.estimate.spram_blocks > capacity.spram_blocks:
            return f"{self.estimate.spram_blocks} of its {capacity.spram_blocks} blocks of SPRAM"
        if capacity and self.estimate.dsp_blocks > capacity.dsp_blocks:
            return f"{self.estimate.dsp_blocks} of its {capacity.dsp_blocks} DSP blocks"
        if capacity and self.estimate.cells > MAX_UTILISATION * capacity.luts:
            return f"about {self.estimate.cells:,} of its {capacity.luts:,} logic cells"
        return None

    def as_json(self) -> dict[str, Any]:
        """The estimate in plain types."""
        return {"board": self.board.name, **vars(self.estimate)}

    def __str__(self) -> str:
        estimate = self.estimate
        hard_blocks = {"SPRAM": estimate.spram_blocks, "DSP": estimate.dsp_blocks}
        also = "".join(f", {count} {name} blocks" for name, count in hard_blocks.items() if count)
        return (
            f"on {self.board.name}, about {estimate.luts:,} LUTs and {estimate.ram_bits:,} bits "
            f"of RAM{also}, and {estimate.clocks_per_row:,} clocks a row"
        )


def require_memory(graph: Graph, board: Board, width: int) -> None:
    """Refuse at once a model that `board` cannot hold, even with numbers of `width` bits."""
    if not (capacity := board.capacity):
        return
    weights = sum(np.count_nonzero(getattr(layer, "weights", 0)) for layer in graph.layers)
    needed = weights * (width + 1) + graph.inputs * width
    family = board.family
    there = capacity.ram_blocks * family.block_bits + capacity.spram_blocks * family.spram_bits
    if needed > there:
        raise BitneuronError(
            f"the model does not fit {board.name}: even at {width} bits and a sign, its "
            f"{weights:,} weights and its inputs would take {needed:,} of its {there:,} bits of RAM"
        )
