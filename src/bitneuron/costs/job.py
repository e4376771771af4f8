"""The slow part of a row: synthesis, routing and toggles.

A job is plain data, with the design already elaborated. So a worker on another machine needs
bitneuron, and none of the user's code or files.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from amaranth.hdl import ShapeLike
from amaranth.lib.wiring import In

from bitneuron.boards.board import Board, find_board
from bitneuron.boards.families import Ice40
from bitneuron.boards.flow.alone import Alone, Mapped
from bitneuron.costs import switching
from bitneuron.costs.driving import INSIDE, Driven, Phase
from bitneuron.costs.rows import PART_NAMES
from bitneuron.hdl.rigs import rig
from bitneuron.support.cache import cached
from bitneuron.support.defaults import DEFAULT_BOARD


@dataclass(frozen=True)
class CostJob:
    """Toggles are counted on an iCE40's cells: those of `ice40`, if `alone` is for another chip."""

    alone: Alone
    ice40: Alone | None
    route: bool
    inputs: Mapping[str, ShapeLike]
    lanes: int
    results: list[list[Phase]]
    clocks: int
    latency: int

    @classmethod
    def of(cls, driven: Driven, board: Board, *, route: bool) -> Self:
        """Elaborate a component for `board`."""
        component = driven.component
        apart = [f"{INSIDE}.{name}*" for names in rig.PARTS.values() for name in names]
        members = component.signature.members.items()
        return cls(
            Alone.of(component, board, apart),
            None
            if isinstance(board.family, Ice40)
            else Alone.of(component, find_board(DEFAULT_BOARD), apart),
            route,
            {"rst": 1} | {name: port.shape for name, port in members if port.flow == In},
            driven.lanes,
            driven.results,
            driven.clocks,
            driven.latency,
        )

    def run(self) -> dict[str, Any]:
        """The fields of a `Row` that describe the hardware."""
        found = self.alone.footprint(route=self.route)
        netlist = (self.ice40.footprint(route=False) if self.ice40 else found).netlist
        parts = {part: Counter[str](luts=0, ffs=0, ram_bits=0) for part in PART_NAMES}
        for path, cells in found.modules.items():
            parts[rig.part_of(path.partition(".")[2])].update(asdict(cells))
        total = asdict(found.total)
        return total | {
            "board": self.alone.board.name,
            "parts": {part: dict(cells) for part, cells in parts.items()},
            "fmax_mhz": found.fmax_mhz,
            "clocks": self.clocks,
            "latency": self.latency,
            "toggles": self._toggles(netlist) / self.lanes,
            "clock_edges": total["ffs"] * self.clocks,
        }

    def _toggles(self, netlist: Mapped) -> int:
        def count() -> bytes:
            return b"%d" % switching.toggles(netlist, self.inputs, self.lanes, self.results)

        phases = [
            [(clocks, {k: np.asarray(v).tolist() for k, v in given.items()}) for clocks, given in x]
            for x in self.results
        ]
        code = Path(switching.__file__).read_bytes()
        key = code, msgspec.json.encode(netlist), repr((self.inputs, self.lanes, phases))
        return int(cached("toggles", key, count))
