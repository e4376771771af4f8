"""A board's counts against theory, and bit for bit against simulation."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from bitneuron.analyses.sweep import Sweep
from bitneuron.api.designs import DesignLike
from bitneuron.api.sweeps import sweep
from bitneuron.sim.export import as_json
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
    """Sweep a design on `on` and on `fast`. It takes the options of `sweep`."""
    if on == "fast":
        raise BitneuronError("compare holds a board against fast: choose board, virtual or a port")
    measured = sweep(design, on=on, **options)
    same = {name: options[name] for name in ("bits", "seed", "seeds") if name in options}
    first = measured.traces[0]
    points = first.values.reshape(first.seeds, -1, len(first.inputs))[0]
    simulated = sweep(measured.design, values=points, **same)
    differences = (
        Difference(ours.name, ours.values[k].tolist(), int(ours.counts[k]), int(theirs.counts[k]))
        for ours, theirs in zip(measured.traces, simulated.traces, strict=True)
        for k in np.flatnonzero(ours.counts != theirs.counts)
    )
    return Comparison(on, measured, tuple(differences))
