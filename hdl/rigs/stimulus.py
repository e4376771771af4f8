"""How a run is started, as inputs that any simulator can play."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.hdl.rigs.rig import Rig


@dataclass(frozen=True)
class Phase:
    """Set the `held` inputs, and take some `clocks`. A `streamed` input has a row for each."""

    clocks: int
    held: Mapping[str, ArrayLike]
    streamed: Mapping[str, np.ndarray] = field(default_factory=dict)

    def clock_by_clock(self) -> Iterator[Phase]:
        """The same, as phases that hold all their inputs."""
        if not self.streamed:
            yield self
            return
        for clock in range(self.clocks):
            words = {name: rows[clock] for name, rows in self.streamed.items()}
            yield Phase(1, {**self.held, **words})


def starting(rig: Rig, settings: Mapping[str, ArrayLike]) -> Iterator[Phase]:
    """Load `settings`, and take the clock with `start`. The last phase lowers it, and has no clock.

    A setting is one value, or has one for each run that is simulated beside this one.
    """
    idle = {f"{name}_valid": 0 for name in rig.loaded}
    for name in rig.loaded:
        words = np.atleast_2d(np.asarray(settings[name])).T
        yield Phase(len(words), {**idle, f"{name}_valid": 1}, {name: words})
    held = {name: values for name, values in settings.items() if name not in rig.loaded}
    # On the clock with `start`, a pipelined rig may still be reading the last run's settings.
    early, late = ({}, held) if rig.pipelined else (held, {})
    yield Phase(1, {**idle, **early, "start": 1})
    yield Phase(0, {**late, "start": 0})
