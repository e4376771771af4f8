"""Sweeps of a bare block's RTL on ideal bits from NumPy, judged by its theory."""

from collections.abc import Iterator

import numpy as np

from bitneuron.designs.fsm import ActivationDesign
from bitneuron.designs.stream import POINTS
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.theory.verdict import Judge
from bitneuron.support.aliases import Integers

VALUES = np.arange(POINTS, dtype=np.uint8)
_SWEEPS_AT_ONCE, _CLOCKS_AT_ONCE = 100, 64


def ideal_sweeps(
    design: ActivationDesign, bits: int, sweeps: int, seed: int = 0
) -> Iterator[Integers]:
    """The counts of each of `sweeps` sweeps of the design's block, on ideal bits."""
    block, rng = design.block(), np.random.default_rng(seed)
    kernel = Kernel(block, streamed=["i"], recorded=["o"])
    for first in range(0, sweeps, _SWEEPS_AT_ONCE):
        values = np.tile(VALUES, min(_SWEEPS_AT_ONCE, sweeps - first))
        machine, counts = Machine(kernel, len(values)), np.zeros(len(values), np.int64)
        for done in range(0, bits, _CLOCKS_AT_ONCE):
            shape = min(_CLOCKS_AT_ONCE, bits - done), len(values)
            inputs = sum(
                (rng.integers(0, POINTS, shape, np.uint8) < values).view(np.uint8) << k
                for k in range(len(block.i))
            )
            counts += machine.step(shape[0], {"i": inputs})["o"].sum(axis=0, dtype=np.int64)
        yield from counts.reshape(-1, POINTS)


def false_alarms(design: ActivationDesign, bits: int, sweeps: int) -> int:
    """How many of `sweeps` sweeps on ideal bits get the verdict `fail`."""
    judge = Judge({"output": design.law(VALUES / POINTS, bits)})
    return sum(
        judge.verdict({"output": counts}, VALUES).outcome == "fail"
        for counts in ideal_sweeps(design, bits, sweeps)
    )
