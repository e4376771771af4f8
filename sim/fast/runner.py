"""The default runner: one row of settings in each lane of a machine."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.rigs.stimulus import Phase, starting
from bitneuron.sim.fast.kernel import Kernel
from bitneuron.sim.fast.machine import Machine, cores
from bitneuron.sim.runners.runner import RowNumbers, Runner, Table
from bitneuron.support.progress import Progress, quiet


def start_run(machine: Machine, rig: Rig, settings: Mapping[str, ArrayLike]) -> None:
    """Load and hold a rig's `settings`, and take the one clock on which `start` is high."""
    play(machine, starting(rig, settings))


def play(machine: Machine, phases: Iterable[Phase]) -> None:
    """Drive a machine's inputs and clock as `phases` say."""
    for phase in phases:
        if phase.clocks:
            machine.step(phase.clocks, {**phase.held, **phase.streamed})
        else:
            for name, values in phase.held.items():
                machine.set(name, values)


class FastRunner(Runner):
    """Runs hundreds of rows at once on each of `threads` cores, all of them unless told."""

    def __init__(self, rig: Rig, *, threads: int | None = None) -> None:
        super().__init__(rig)
        self.threads = threads or cores()
        self._kernel: Kernel | None = None

    def _measure(self, settings: Table, progress: Progress) -> Iterator[tuple[RowNumbers, Table]]:
        kernel = self._kernel = self._kernel or Kernel(self.rig)
        kernel.engines.progress = progress
        lengths = settings["bits"]
        machines = [
            (rows, self.rig.clocks(int(lengths[rows[0]])))
            for rows in self._rows_of_machines(kernel, lengths)
        ]
        total, finished = sum(len(rows) * clocks for rows, clocks in machines), 0
        most_lanes = len(machines[0][0])
        kernel.expect(most_lanes, total // most_lanes)

        def report(before: int, lanes: int, clocks: int) -> None:
            progress("simulating", (before + lanes * (clocks + 1)) / total)

        for rows, clocks in machines:
            machine = Machine(kernel, len(rows), threads=self.threads)
            start_run(machine, self.rig, {name: column[rows] for name, column in settings.items()})
            machine.step(clocks - 1, on_progress=partial(report, finished, len(rows)))
            finished += len(rows) * clocks
            if len(stuck := rows[machine.get("done") == 0]):
                raise self._never_finished(int(lengths[stuck[0]]))
            yield rows, {name: machine.get(name) for name in self.results}

    def at_lengths(
        self, settings: Mapping[str, ArrayLike], lengths: Sequence[int], progress: Progress = quiet
    ) -> Iterator[Table]:
        if len(lengths) == 1:
            yield from super().at_lengths(settings, lengths, progress)
            return

        def report(before: int, after: int, clocks: int) -> None:
            progress("simulating", (before + clocks) / after)

        kernel = self._kernel = self._kernel or Kernel(self.rig, progress=progress)
        table = self._table({**settings, "bits": lengths[-1]})
        machine = Machine(kernel, len(table["bits"]), threads=self.threads)
        start_run(machine, self.rig, table)
        # The last bit is counted a clock before `done` would rise, and the start has taken a clock.
        for before, after in pairwise([1, *(self.rig.clocks(bits) - 1 for bits in lengths)]):
            machine.step(after - before, on_progress=partial(report, before, after))
            yield {name: machine.get(name) for name in self.results}

    def _rows_of_machines(self, kernel: Kernel, lengths: np.ndarray) -> Iterator[RowNumbers]:
        """The rows of each machine, longest first, so that short runs seldom wait for long ones."""
        full = self.threads * kernel.target.lanes
        most = kernel.lanes_at_once(self.threads)
        order = np.argsort(-lengths, kind="stable")
        while len(order):
            # Rows of at least three quarters of the longest share a machine, in whole vectors.
            alike = np.count_nonzero(4 * lengths[order[:most]] >= 3 * lengths[order[0]])
            rows, order = np.split(order, [-(-alike // full) * full])
            yield rows


def fast_runner(rig: Rig) -> Runner:
    """A `FastRunner`, or a runner that takes the rig layer by layer if it is that kind."""
    if not rig.by_layer:
        return FastRunner(rig)
    from bitneuron.sim.fast.layered import LayeredRunner

    return LayeredRunner(rig)
