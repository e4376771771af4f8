"""Rows in the making: the error is measured at once, and the hardware by a job on an executor."""

import hashlib
import json
from collections.abc import Collection
from concurrent.futures import Executor, Future
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from bitneuron.analyses.cost.accuracy import Score, Trial
from bitneuron.analyses.cost.baseline import baseline_for
from bitneuron.analyses.cost.driving import driven
from bitneuron.analyses.cost.job import CostJob, plain
from bitneuron.analyses.cost.rows import Row
from bitneuron.analyses.cost.widths import Widths
from bitneuron.boards.board import Board
from bitneuron.designs.design import Design
from bitneuron.designs.own import OwnBlock


@dataclass(frozen=True)
class Pending:
    """A row's `known` fields, and the `job` that gives the others."""

    known: dict[str, Any]
    job: Future[dict[str, Any]]

    def row(self) -> Row:
        """Wait for it."""
        return Row(**self.known, **self.job.result())


class CostSearch:
    """Starts rows for `board`. A baseline that several points share is measured once."""

    def __init__(self, board: Board, executor: Executor, *, route: bool) -> None:
        self.board, self.executor, self.route = board, executor, route
        self._widths: dict[object, Widths | None] = {}
        self._shared: dict[object, Pending] = {}
        self._jobs: list[Future[dict[str, Any]]] = []

    def design(self, design: Design, trial: Trial, bits: int, shown: Collection[str]) -> Pending:
        """A design's row, with the parameters `shown` in its title."""
        score = trial.score(design, bits)
        return self._start(design, _title(design, shown), trial, bits, score)

    def fixed_point(self, design: Design, trial: Trial, error: float | None) -> Pending | None:
        """The row of the design's narrowest baseline within `error`, if it has a baseline."""
        key = design.title, _digest(trial)
        if key not in self._widths:
            baseline = design.binary_baseline()
            self._widths[key] = Widths(baseline, trial) if baseline else None
        if (widths := self._widths[key]) is None:
            return None
        width = widths.narrowest(error)
        if (key, width) not in self._shared:
            title, score = f"binary {design.title} width={width}", widths.score(width)
            self._shared[key, width] = self._start(widths.at(width), title, trial, None, score)
        return self._shared[key, width]

    def baseline(
        self, own: OwnBlock, like: Design, trial: Trial, shown: Collection[str]
    ) -> Pending:
        """The row of a user's module that computes what `like` does."""
        if (key := (id(own.make), repr(own.keywords), _digest(trial))) not in self._shared:
            found = baseline_for(like, own, trial.seed)
            score = trial.score(found, 1)
            self._shared[key] = self._start(found, _title(found, shown), trial, None, score)
        return self._shared[key]

    def cancel(self) -> None:
        """Drop the jobs that have not begun."""
        for job in self._jobs:
            job.cancel()

    def _start(
        self, design: Design, title: str, trial: Trial, bits: int | None, score: Score
    ) -> Pending:
        gateware = driven(design, trial.rows, bits=bits or 1, seed=trial.seed)
        job = CostJob.of(*gateware, self.board, route=self.route)
        self._jobs.append(self.executor.submit(job.run))
        parameters = json.loads(json.dumps(design.parameters, default=plain))
        known = {"design": design.title, "title": title, "parameters": parameters, "bits": bits}
        return Pending(known | asdict(score), self._jobs[-1])


def _title(design: Design, shown: Collection[str]) -> str:
    given = (f"{name}={value}" for name, value in design.parameters.items() if name in shown)
    return " ".join([design.title, *given, *(f"harden={each}" for each in design.harden)])


def _digest(trial: Trial) -> bytes:
    """Designs that want the same outputs for the same rows have the same formula."""
    return hashlib.sha256(trial.rows.tobytes() + np.asarray(trial.wanted, float).tobytes()).digest()
