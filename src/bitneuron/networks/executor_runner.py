"""Simulating a network on the workers of an `Executor`, which may be on other machines.

A network is plain data, so a worker needs bitneuron and none of the user's files. A row's counts
depend on its settings alone, so they are the same however the rows are shared out.
"""

import pickle
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.networks.backends.network import Network
from bitneuron.sim.fast.runner import fast_runner
from bitneuron.sim.runners.runner import RowNumbers, Runner, Table
from bitneuron.support.progress import Progress, quiet

ROWS_PER_JOB = 512
"""These fill the lanes of the widest SIMD registers."""
JOBS_AT_ONCE = 32

_worker = threading.local()
"""The last network that this thread simulated, and its runner, since elaborating is slow."""


class ExecutorRunner(Runner):
    """The `fast` runner, with a job on `executor` for every few hundred rows."""

    def __init__(self, network: Network, executor: Executor) -> None:
        super().__init__(network.rig())
        self._pickled, self._executor = pickle.dumps(network), executor

    def _measure(self, settings: Table, progress: Progress) -> Iterator[tuple[RowNumbers, Table]]:
        (results,) = self._shared_out(settings, None, progress)
        yield np.arange(len(settings["bits"])), results

    def at_lengths(
        self, settings: Mapping[str, ArrayLike], lengths: Sequence[int], progress: Progress = quiet
    ) -> Iterator[Table]:
        return self._shared_out(self._table(settings), lengths, progress)

    def _shared_out(
        self, settings: Table, lengths: Sequence[int] | None, progress: Progress
    ) -> Iterator[Table]:
        jobs = []
        try:
            for first in range(0, len(settings["bits"]), ROWS_PER_JOB):
                part = {name: x[first : first + ROWS_PER_JOB] for name, x in settings.items()}
                jobs.append(self._executor.submit(_simulate, self._pickled, part, lengths))
            for done, job in enumerate(as_completed(jobs), 1):
                job.result()  # A failure ends the run at once.
                progress("simulating", done / len(jobs))
        finally:
            for job in jobs:
                job.cancel()
        for parts in zip(*(job.result() for job in jobs), strict=True):
            yield {name: np.concatenate([part[name] for part in parts]) for name in self.results}


def _simulate(pickled: bytes, settings: Table, lengths: Sequence[int] | None) -> list[Table]:
    """One job: the results at each of `lengths`, or else at the settings' own."""
    if getattr(_worker, "pickled", None) != pickled:
        _worker.runner = fast_runner(pickle.loads(pickled).rig())
        _worker.pickled = pickled
    if lengths is None:
        return [_worker.runner.run(settings)]
    return list(_worker.runner.at_lengths(settings, lengths))
