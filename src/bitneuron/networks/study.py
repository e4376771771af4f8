"""A random network's accuracy against its stream length, over several seeds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bitneuron.sim.runners.runner import RowNumbers, Runner, Table, point_seed
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import require_range
from bitneuron.support.progress import Progress
from bitneuron.support.text import TextTable, percent, printable

MAX_SEEDS = 100
CONFIDENCE = 0.95
_SHORTEST = 16


@dataclass(frozen=True, eq=False)
class Study:
    """`scores` has a row for each seed, and in it the share of rows right at each of `lengths`.

    `measure` is "accuracy" where the true classes are known, and otherwise "agreement" with the
    float model, whose own score is `float_score`. `layer_errors` has the RMS error that each layer
    adds to the class scores, as a share of their standard deviation.
    """

    lengths: tuple[int, ...]
    scores: Floats
    measure: str
    float_score: float
    layer_errors: dict[str, float]

    @property
    def mean(self) -> Floats:
        """The score at each length, over the seeds."""
        return self.scores.mean(axis=0)

    @property
    def interval(self) -> Floats | None:
        """The ends of Student's 95% interval for each `mean`, as two rows. One seed gives none."""
        if (seeds := len(self.scores)) == 1:
            return None
        from scipy.special import stdtrit

        error = self.scores.std(axis=0, ddof=1) / seeds**0.5
        half = stdtrit(seeds - 1, (1 + CONFIDENCE) / 2) * error
        return np.clip([self.mean - half, self.mean + half], 0, 1)

    def tables(self) -> list[TextTable]:
        """The scores and the layers' errors, for people."""
        headers, caption = ["bits", self.measure], f"{self.measure.capitalize()} by stream length"
        rows = [[f"{n:,}", f"{x:.2%}"] for n, x in zip(self.lengths, self.mean, strict=True)]
        if (interval := self.interval) is not None:
            caption += f", over {len(self.scores)} seeds"
            headers.append(f"{CONFIDENCE:.0%} interval")
            for row, (low, high) in zip(rows, interval.T, strict=True):
                row.append(f"{low:.2%} to {high:.2%}")
        worst = max(self.layer_errors, key=self.layer_errors.__getitem__)
        layers = [
            [printable(name), percent(error), "<- loses most" * (name == worst)]
            for name, error in self.layer_errors.items()
        ]
        added = "The error that each layer adds to the class scores, as a share of their spread"
        return [TextTable(caption, headers, rows, 0), TextTable(added, ["in", "error", ""], layers)]

    def as_json(self) -> dict[str, Any]:
        """The same in plain types."""
        ends = [None] * len(self.lengths) if self.interval is None else self.interval.T.tolist()
        columns = self.lengths, self.mean.tolist(), ends, self.scores.T.tolist()
        keys = "bits", self.measure, "interval", "seeds"
        lengths = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
        return {"lengths": lengths, "layer_errors": self.layer_errors}


class StudyRunner(Runner):
    """Passes rows on to `runner`, and keeps their classes at each shorter length and further seed.

    The lengths are the powers of two below `bits`, and the seeds those that follow `seed`.
    """

    def __init__(self, runner: Runner, *, bits: int, seed: int, seeds: int) -> None:
        super().__init__(runner.rig)
        require_range("seeds", seeds, 1, MAX_SEEDS)
        require_range("bits", bits, 1, runner.rig.max_bits)
        powers = (2**k for k in range(int(bits).bit_length()))
        self.lengths = (*(n for n in powers if _SHORTEST <= n < bits), int(bits))
        self._runner = runner
        self._seeds = [point_seed(seed + k, "network") for k in range(seeds)]
        self._classes: list[Integers] = []

    def _measure(self, settings: Table, progress: Progress) -> Iterator[tuple[RowNumbers, Table]]:
        classes = []
        for seed in self._seeds:
            runs = list(self._runner.at_lengths({**settings, "seed": seed}, self.lengths, progress))
            classes.append([results["counts"].argmax(axis=1) for results in runs])
            if len(classes) == 1:
                yield np.arange(len(settings["bits"])), runs[-1]
        self._classes.append(np.array(classes, np.int16))

    def study(self, expected: Integers, truth: Integers | None, errors: dict[str, float]) -> Study:
        """Of all the rows so far, given the float model's classes and any true ones."""
        wanted = expected if truth is None else truth
        scores = (np.concatenate(self._classes, axis=2) == wanted).mean(axis=2)
        measure = "agreement" if truth is None else "accuracy"
        return Study(self.lengths, scores, measure, float(np.mean(expected == wanted)), errors)
