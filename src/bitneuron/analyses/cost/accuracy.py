"""How far a design's outputs are from the ideal."""

from dataclasses import dataclass

import numpy as np

from bitneuron.analyses.run import run_rows
from bitneuron.analyses.sweep import run_sweep
from bitneuron.analyses.trace import rms
from bitneuron.designs.design import Design
from bitneuron.sim.fast import FastRunner
from bitneuron.support.aliases import Floats, Integers

FEWEST_ROWS, MOST_ROWS = 1 << 10, 1 << 14


@dataclass(frozen=True)
class Score:
    """`error` is root-mean-square, or for a classifier the share of answers unlike float's."""

    error: float | None
    accuracy: float | None = None


@dataclass(frozen=True, eq=False)
class Trial:
    """Rows of inputs, the outputs that are `wanted` if known, and any true classes."""

    rows: Floats
    wanted: Floats | None
    seed: int
    classifies: bool = False
    truth: Integers | None = None

    def score(self, design: Design, bits: int) -> Score:
        """Run the RTL on the rows, each with its own seed. If `wanted` is None, sweep it."""
        with FastRunner(design.rig()) as runner:
            if self.wanted is None:
                known = [curve for curve in design.curves() if curve.ideal or curve.law]
                if not (known and design.takes):
                    return Score(None)
                swept = design.sweepable()
                sweep = run_sweep(swept, runner, bits=bits, seed=self.seed, curves=known)
                return Score(rms(np.array([trace.distance for trace in sweep.traces], float)))
            outputs = run_rows(design, runner, self.rows, bits=bits, seed=self.seed)
        if self.classifies:
            answers = outputs.argmax(axis=1)
            accuracy = None if self.truth is None else float(np.mean(answers == self.truth))
            return Score(float(np.mean(answers != self.wanted.argmax(axis=1))), accuracy)
        return Score(rms((outputs - self.wanted)[np.isfinite(self.wanted)]))
