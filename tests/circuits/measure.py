"""Formulas, and a way to run them, for the tests of circuits and of their baselines."""

import numpy as np
from scipy import special

from bitneuron import circuit
from bitneuron.sim.fast import FastRunner

SIGNED = {"x": (-1, 1), "y": (-2, 0.5)}
FORMULAS = {
    "x * x": {},
    "x * (1 - x) - y ** 5": {},
    "-x * y": SIGNED,
    "(x - y) ** 2": SIGNED,
    "x / y": {"x": (-1, 3), "y": (-2, -0.5)},
    "(x - y) / (x + y + 0.5)": {},
    "np.minimum(x / (x + y), 1)": {},
    "np.clip(3 * (x / y) - 1, 0, 1)": {},
    "y ** -2 + 2 ** x": {"y": (0.5, 1)},
    "abs(x - y)": {},
    "abs(x - y)  ": SIGNED,
    "abs(x - 2) + abs(y)": {},
    "np.maximum(y - x, 0)": {},
    "np.maximum(x, y) - np.minimum(x * y, 1 - x)": {},
    "np.clip(x + y, -0.5, 0.25)": SIGNED,
    "np.clip(x, 2, 3) * y": {},
    "1 / (1 + np.exp(-4 * x * y))": SIGNED,
    "special.erf(x) * np.cos(3 * y)": SIGNED,
    "np.interp(x, [0, 0.3, 1], fp=[0, 1, 0.5]) + np.sinc(y)": {},
    "np.clip(x**4, 0, 1) - x**4 + y": {},
    "np.maximum(x, 3 * y + 2) + np.minimum(y, 2 * x - 3)": {},
    "np.hypot(x, y)": SIGNED,
    "np.sqrt(1 - x * x) + y ** 20": {},
}


def median(p):
    rows = [np.stack(sorted_three(*p[k : k + 3])) for k in (0, 3, 6)]
    least, middle, most = np.stack(rows).T
    return sorted_three(least.max(), sorted_three(*middle)[1], most.min())[1]


def sorted_three(a, b, c):
    a, b = np.minimum(a, b), np.maximum(a, b)
    b, c = np.minimum(b, c), np.maximum(b, c)
    return np.minimum(a, b), np.maximum(a, b), c


def compiled(text, **ranges):
    return circuit(eval(f"lambda x, y: {text}", {"np": np, "special": special}), **ranges)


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
