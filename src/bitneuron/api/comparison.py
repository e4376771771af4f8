"""A board's counts against theory, and bit for bit against simulation."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from bitneuron.analyses.sweep import Sweep
from bitneuron.api.designs import DesignLike
from bitneuron.api.sweeps import sweep
from bitneuron.sim.export import as_json
from bitneuron.support.aliases import Integers
from bitneuron.support.errors import BitneuronError


@dataclass(frozen=True)
class Difference:
    """A point at which the board and the simulation disagree."""

    curve: str
    value: int | list[int]
    count: int
    simulated: int


@dataclass(frozen=True)
class Comparison:
    """The sweep that was `measured` on the runner `on`, and where `fast` counts otherwise."""

    on: str
    measured: Sweep
    differences: tuple[Difference, ...]

    @property
    def failed(self) -> bool:
        """Whether the counts are at odds with simulation or with theory."""
        return bool(self.differences) or self.measured.verdict.outcome == "fail"

    def as_json(self) -> dict[str, Any]:
        """The sweep's JSON with the differences, any of which makes the verdict `fail`."""
        found = {"on": self.on, "differences": [asdict(each) for each in self.differences]}
        overruled = {"verdict": "fail", "reason": str(self)} if self.differences else {}
        return as_json(self.measured) | found | overruled

    def __str__(self) -> str:
        points = sum(len(trace.counts) for trace in self.measured.traces)
        if not self.differences:
            return f"simulation: pass: all {points:,} counts on {self.on} equal those on fast"
        first = self.differences[0]
        return (
            f"simulation: fail: {len(self.differences):,} of {points:,} counts differ; curve "
            f"{first.curve} at value {first.value} counts {first.count:,} on {self.on} and "
            f"{first.simulated:,} on fast"
        )


def compare(design: DesignLike, /, *, on: str = "board", **options: Any) -> Comparison:
    """Sweep a design on a board and in simulation, and compare. The options are `sweep`'s."""
    if on == "fast":
        raise BitneuronError("compare holds a board against fast: choose board, virtual or a port")
    measured = sweep(design, on=on, **options)
    simulated = sweep(
        measured.design,
        values=_points_of(measured),
        **{name: options[name] for name in ("bits", "seed", "seeds") if name in options},
    )
    differences = []
    for on_board, on_fast in zip(measured.traces, simulated.traces, strict=True):
        for run in np.flatnonzero(on_board.counts != on_fast.counts):
            difference = Difference(
                curve=on_board.name,
                value=on_board.values[run].tolist(),
                count=int(on_board.counts[run]),
                simulated=int(on_fast.counts[run]),
            )
            differences.append(difference)
    return Comparison(on, measured, tuple(differences))


def _points_of(measured: Sweep) -> Integers:
    """The codes that were swept, a row for each point. Every curve and seed has the same."""
    trace = measured.traces[0]
    by_seed = trace.values.reshape(trace.seeds, -1, len(trace.inputs))
    return by_seed[0]
