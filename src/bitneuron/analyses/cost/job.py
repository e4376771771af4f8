"""The slow part of a row: synthesis, routing and toggles.

A job is plain data, with the design already elaborated. So a worker on another machine needs
bitneuron, and none of the user's code or files.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import msgspec
import numpy as np

from bitneuron.analyses.cost import switching
from bitneuron.analyses.cost.driving import INSIDE, Stimulus, Tied
from bitneuron.analyses.cost.rows import PART_NAMES
from bitneuron.boards.board import Board, find_board
from bitneuron.boards.families import Ice40
from bitneuron.boards.flow.out_of_context import OutOfContext
from bitneuron.support.cache import cached, source_digest

ICE40_BOARD = "icebreaker"


@dataclass(frozen=True)
class CostJob:
    """Toggles are counted on an iCE40's cells: those of `ice40`, if the board has another."""

    synthesis: OutOfContext
    ice40: OutOfContext | None
    route: bool
    stimulus: Stimulus
    harness: Mapping[str, str]

    @classmethod
    def of(cls, component: Tied, stimulus: Stimulus, board: Board, *, route: bool) -> Self:
        """Elaborate a component for `board`."""
        harness = {f"{INSIDE}.{name}": part for name, part in component.rig.harness.items()}
        apart = [re.sub(r"[^\w.]", "?", name) for name in harness]  # These go in a script.
        other = not isinstance(board.family, Ice40)
        ice40 = OutOfContext.of(component, find_board(ICE40_BOARD), apart) if other else None
        return cls(OutOfContext.of(component, board, apart), ice40, route, stimulus, harness)

    def run(self) -> dict[str, Any]:
        """The fields of a `Row` that describe the hardware."""
        found, stimulus = self.synthesis.utilisation(route=self.route), self.stimulus
        netlist = (self.ice40.utilisation(route=False) if self.ice40 else found).netlist
        parts = {part: Counter[str](luts=0, ffs=0, ram_bits=0) for part in PART_NAMES}
        for path, cells in found.modules.items():
            parts[self.harness.get(path, "core")].update(asdict(cells))
        key = (
            source_digest(switching.__file__),
            msgspec.json.encode([netlist, stimulus], enc_hook=plain),
        )
        toggles = cached("toggles", key, lambda: b"%d" % switching.toggles(netlist, stimulus))
        return asdict(found.total) | {
            "board": self.synthesis.board.name,
            "cells": found.logic_cells,
            "cell_clocks": found.logic_cells * stimulus.clocks,
            "parts": {part: dict(cells) for part, cells in parts.items()},
            "fmax_mhz": found.fmax_mhz,
            "clocks": stimulus.clocks,
            "latency": stimulus.latency,
            "toggles": int(toggles) / stimulus.lanes,
            "clock_edges": found.total.ffs * stimulus.clocks,
        }


def plain(value: object) -> object:
    """What stands in JSON for a value that it has no type for."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
