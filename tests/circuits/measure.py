"""Runs a design on rows of inputs, for the tests of circuits and of their twins."""

import numpy as np

from bitneuron.sim.fast import FastRunner


def rows_for(design, count=500, seed=0):
    """Uniform random inputs, after the lowest of all and the highest of all."""
    low, high = np.array([(each.low, each.high) for each in design.takes]).T
    inside = np.random.default_rng(seed).uniform(low, high, (count - 2, len(low)))
    return np.vstack([low, high, inside])


def outputs(design, rows, *lengths):
    """The design's outputs at each stream length."""
    runner, settings = FastRunner(design.rig(), threads=1), design.encode(rows)
    return [design.decode(runner.run({**settings, "bits": n, "seed": 1}), n) for n in lengths]


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))
