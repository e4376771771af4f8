"""What a network would take of a board's chip, with the link, and without synthesis."""

from dataclasses import dataclass
from typing import Any, Self

from bitneuron.boards.board import Board
from bitneuron.boards.flow.layout import whole_chip
from bitneuron.designs.design import Estimate
from bitneuron.networks.backends.network import Network
from bitneuron.networks.folded.sizing import choices

FULLEST = 0.9
"""A chip with more of its logic cells in use may not route."""


@dataclass(frozen=True)
class Fit:
    """The `estimate` for the whole of `board`."""

    board: Board
    estimate: Estimate

    @classmethod
    def of(cls, network: Network, board: Board | None) -> list[Self]:
        """One for each of `choices(board)`."""
        rig = network.rig()
        return [cls(each, whole_chip(each, network, rig)) for each in choices(board)]

    @property
    def lack(self) -> str | None:
        """What the chip has too little of, if anything."""
        room, block = self.board.capacity, self.board.family.block_bits
        if room and self.estimate.ram_bits > room.ram_blocks * block:
            return f"{self.estimate.ram_bits // block:,} of its {room.ram_blocks} blocks of RAM"
        if room and self.estimate.cells > FULLEST * room.luts:
            return f"about {self.estimate.cells:,} of its {room.luts:,} logic cells"
        return None

    def as_json(self) -> dict[str, Any]:
        """The estimate in plain types."""
        return {"board": self.board.name, **vars(self.estimate)}

    def __str__(self) -> str:
        return (
            f"on {self.board.name}, about {self.estimate.luts:,} LUTs and "
            f"{self.estimate.ram_bits:,} bits of RAM, and "
            f"{self.estimate.clocks_per_row:,} clocks a row"
        )
