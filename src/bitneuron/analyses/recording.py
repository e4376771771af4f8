"""Recording any streams inside a rig."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.fast.runner import start_run
from bitneuron.sim.runners.ports import Values
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.errors import ParameterError, require_range

_SAMPLE = "sequencer.sample"
"""The signal that is high on each clock whose output bit is counted."""
_CLOCKS_AT_ONCE = 1 << 16


class _Tap(NamedTuple):
    """The signal at `path`, or one `bit` of it."""

    path: str
    bit: int | None = None

    @classmethod
    def of(cls, name: str) -> Self:
        """From a name such as `block.o` or `block.i[2]`."""
        indexed = re.fullmatch(r"(.+)\[(\d+)\]", name)
        return cls(indexed[1], int(indexed[2])) if indexed else cls(name)

    @property
    def pin(self) -> str:
        """The simulator's pin for the signal. With its space, it is the name of no port."""
        return f"probe {self.path}"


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
    sample, taps = _Tap.of(_SAMPLE), {name: _Tap.of(name) for name in signals}
    probes = {tap.pin: tap.path for tap in (sample, *taps.values())}
    kernel = Kernel(rig, probes=probes, recorded=list(probes))
    for name, tap in taps.items():
        if (tap.bit or 0) >= kernel.ports[tap.pin].width:
            raise ParameterError(f"there is no bit {name}")

    machine = Machine(kernel)
    start_run(machine, rig, row)
    clocks = rig.clocks(bits) - 1  # The start has taken one.
    pieces: dict[str, list[Values]] = {name: [] for name in taps}
    for done in range(0, clocks, _CLOCKS_AT_ONCE):
        recorded = machine.step(min(clocks - done, _CLOCKS_AT_ONCE))
        only_lane = {pin: values[:, 0] for pin, values in recorded.items()}
        kept = slice(None) if every_clock else only_lane[sample.pin] == 1
        for name, tap in taps.items():
            values = only_lane[tap.pin][kept].astype(kernel.ports[tap.pin].dtype)
            if tap.bit is not None:
                values = (values >> tap.bit & 1).astype(np.int64)
            pieces[name].append(values)
    return {name: np.concatenate(piece) for name, piece in pieces.items()}
