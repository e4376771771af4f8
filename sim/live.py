"""A sweep that never ends: it fills the curves in, then sharpens them with ever new seeds."""

import numpy as np

from bitneuron.analyses.sweep import run_sweep
from bitneuron.analyses.trace import rms
from bitneuron.designs.stream import POINTS, StreamDesign
from bitneuron.sim.runners.runner import Runner
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.defaults import DEFAULT_SEED, LIVE_BITS
from bitneuron.support.errors import require_choice, require_range
from bitneuron.support.progress import Progress, quiet


class Live:
    """The running mean of a design's curves on `runner`. Call `measure` again and again.

    Arrays have a row for each curve and a column for each of `values`. Pass k uses the seed
    `seed` + k. `chosen` is the one curve being measured, or None for all of them. Of several
    inputs, the first is swept and the others stay in the middle of their ranges.
    """

    def __init__(
        self,
        design: StreamDesign,
        runner: Runner,
        *,
        bits: int = LIVE_BITS,
        seed: int = DEFAULT_SEED,
    ) -> None:
        self.design, self.runner, self.seed = design, runner, seed
        self.curves = design.curves()
        design.points(self.curves[0])  # Refuses a design without inputs.
        swept, *others = design.swept(self.curves[0])
        self.values = np.unique(np.arange(POINTS) * swept.levels // POINTS)
        self.probabilities = self.values / swept.full
        self._swept_name = swept.name
        self._held = {each.name: [each.levels // 2] for each in others}
        self._outputs = [design.gives[curve.output] for curve in self.curves]
        self._order = _bit_reversed_order(len(self.values))
        self.chosen: int | None = None
        self.restart(bits)

    def restart(self, bits: int) -> None:
        """Forget everything measured, and go on with streams of `bits`."""
        require_range("bits", bits, 1, self.runner.rig.max_bits)
        shape = len(self.curves), len(self.values)
        self.bits, self.passes = bits, 0
        self._done_in_pass = 0
        self.ones, self.runs = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        self._theory = np.full(shape, np.nan)

    def choose(self, name: str | None) -> None:
        """Measure only the curve `name`, which for a neuron is a threshold, or else all."""
        names = [curve.name for curve in self.curves]
        if name is not None:
            require_choice("curve", name, names)
        self.chosen = None if name is None else names.index(name)

    def measure(self, points: int, progress: Progress = quiet) -> None:
        """Measure up to `points` more values, stopping at the end of a pass."""
        columns = self._order[self._done_in_pass : self._done_in_pass + points]
        rows = range(len(self.curves)) if self.chosen is None else [self.chosen]
        sweep = run_sweep(
            self.design,
            self.runner,
            bits=self.bits,
            seed=self.seed + self.passes,
            values={self._swept_name: self.values[columns].tolist(), **self._held},
            curves=[self.curves[row] for row in rows],
            progress=progress,
        )
        for row, trace in zip(rows, sweep.traces, strict=True):
            is_new = not self.runs[row, columns].all()
            if is_new and trace.law:  # A law is slow to work out, and no seed changes it.
                self._theory[row, columns] = trace.law.mean / self.bits
            self.ones[row, columns] += trace.counts
            self.runs[row, columns] += 1
        self._done_in_pass += len(columns)
        if self._done_in_pass == len(self.values):
            self.passes += 1
            self._done_in_pass = 0

    @property
    def rates(self) -> Floats:
        """The share of ones so far, or NaN where nothing has been measured."""
        most_in_a_run = self.bits * np.array([[output.full] for output in self._outputs])
        return self.ones / np.where(self.runs, self.runs * most_in_a_run, np.nan)

    def distance_from_theory(self, row: int) -> float | None:
        """A curve's root-mean-square distance so far, in the design's units."""
        return rms(self._outputs[row].span * (self.rates[row] - self._theory[row]))


def _bit_reversed_order(count: int) -> Integers:
    """The numbers below `count`, so that a coarse outline comes first and its gaps close evenly."""
    width = count.bit_length()
    return np.argsort([f"{number:0{width}b}"[::-1] for number in range(count)])
