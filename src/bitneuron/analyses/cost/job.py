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
from bitneuron.boards.host.fingerprint import design_hash
from bitneuron.hdl.image_loader import WithLoader
from bitneuron.support.cache import cached, source_digest

ICE40_BOARD = "icebreaker"


@dataclass(frozen=True)
class CostJob:
    """Toggles are counted on an iCE40's logic cells and block RAM, with any image already loaded.

    They are the cells of `ice40`, unless `synthesis` has no others.
    """

    synthesis: OutOfContext
    ice40: OutOfContext | None
    route: bool
    stimulus: Stimulus
    harness: Mapping[str, str]

    @classmethod
    def of(cls, component: Tied, stimulus: Stimulus, board: Board, *, route: bool) -> Self:
        """Elaborate a component for `board`."""
        rig = component.rig
        whole = WithLoader(component, rig.image, design_hash(rig)) if rig.image else component
        inside = f"inner.{INSIDE}" if rig.image else INSIDE
        harness = {f"{inside}.{name}": part for name, part in rig.harness.items()}
        apart = [re.sub(r"[^\w.]", "?", name) for name in harness]  # These go in a script.
        synthesis = OutOfContext.of(whole, board, apart, dsp=rig.uses_dsp)
        ice40 = None
        if rig.image or rig.uses_dsp or synthesis.has_spram or not isinstance(board.family, Ice40):
            ice40 = OutOfContext.of(component, find_board(ICE40_BOARD), apart, spram=False)
        return cls(synthesis, ice40, route, stimulus, harness)

    def run(self) -> dict[str, Any]:
        """The fields of a `Row` that describe the hardware."""
        found, stimulus = self.synthesis.utilisation(route=self.route), self.stimulus
        netlist = (self.ice40.utilisation(route=False) if self.ice40 else found).netlist
        parts = {part: Counter[str](luts=0, ffs=0, ram_bits=0) for part in PART_NAMES}
        for path, cells in found.modules.items():
            part = parts[self.harness.get(path, "core")]
            part.update({name: getattr(cells, name) for name in part})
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
