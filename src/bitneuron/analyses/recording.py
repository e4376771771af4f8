"""Recording any streams inside a rig."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.fast.runner import start_run
from bitneuron.sim.runners.ports import Values
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.errors import ParameterError, require_range

_SAMPLE = "sequencer.sample"
_CLOCKS_AT_ONCE = 1 << 16


def record_run(
    rig: Rig,
    signals: Sequence[str],
    settings: Mapping[str, ArrayLike],
    *,
    bits: int,
    seed: int,
    every_clock: bool = False,
) -> dict[str, Values]:
    """Each signal's value at each counted step of one run, or on `every_clock`."""
    require_range("bits", bits, 1, rig.max_bits)
    row = {"seed": point_seed(seed, "record"), "bits": bits, **settings}
    if row.keys() != rig.settings.keys():
        needed = [name for name in rig.settings if name not in ("seed", "bits")]
        raise ParameterError(f"give the rig's settings, and no others: {', '.join(needed)}")
    parts = {name: _split(name) for name in (_SAMPLE, *signals)}
    probes = {f"probe {path}": path for path, _ in parts.values()}
    kernel = Kernel(rig, probes=probes, recorded=list(probes))
    for name, (path, bit) in parts.items():
        if (bit or 0) >= kernel.ports[f"probe {path}"].width:
            raise ParameterError(f"there is no bit {name}")

    machine = Machine(kernel)
    start_run(machine, rig, row)
    pieces: dict[str, list[Values]] = {name: [] for name in signals}
    for left in range(rig.clocks(bits) - 1, 0, -_CLOCKS_AT_ONCE):
        seen = machine.step(min(left, _CLOCKS_AT_ONCE))
        kept = slice(None) if every_clock else seen[f"probe {_SAMPLE}"][:, 0] == 1
        for name, piece in pieces.items():
            path, bit = parts[name]
            values = seen[f"probe {path}"][kept, 0].astype(kernel.ports[f"probe {path}"].dtype)
            piece.append(values if bit is None else (values >> bit & 1).astype(np.int64))
    return {name: np.concatenate(piece) for name, piece in pieces.items()}


def _split(name: str) -> tuple[str, int | None]:
    indexed = re.fullmatch(r"(.+)\[(\d+)\]", name)
    return (indexed[1], int(indexed[2])) if indexed else (name, None)
