"""How often the verdict fails a sound state machine: `python -m benchmarks.false_alarms`.

The RTL of each bare block is fed ideal bits from NumPy, and each sweep is judged by its theory.
"""

import argparse
from collections.abc import Iterator

import numpy as np

from bitneuron import load_design
from bitneuron.api.designs import BUILT_IN
from bitneuron.designs.fsm import ActivationDesign
from bitneuron.designs.stream import POINTS
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.theory.verdict import FALSE_ALARM_RATE, Judge
from bitneuron.support.aliases import Integers
from bitneuron.support.text import TextTable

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
            counts += machine.step(shape[0], {"i": inputs})["o"].sum(axis=0)
        yield from counts.reshape(-1, POINTS)


def false_alarms(design: ActivationDesign, bits: int, sweeps: int) -> int:
    """How many of `sweeps` sweeps on ideal bits get the verdict `fail`."""
    judge = Judge({"output": design.law(VALUES / POINTS, bits)})
    return sum(
        judge.verdict({"output": counts}, VALUES).outcome == "fail"
        for counts in ideal_sweeps(design, bits, sweeps)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=2000)
    parser.add_argument("--bits", type=int, nargs="+", default=[256, 1024])
    args = parser.parse_args()
    designs = {name: load_design(name) for name in BUILT_IN}
    designs["relu-feedback, sum=clip"] = load_design("relu-feedback", sum="clip")
    rows = [
        [name, *(str(false_alarms(design, bits, args.sweeps)) for bits in args.bits)]
        for name, design in designs.items()
        if isinstance(design, ActivationDesign)
    ]
    caption = (
        f"False alarms in {args.sweeps:,} sweeps "
        f"(the bound allows {args.sweeps * FALSE_ALARM_RATE:g} on average)"
    )
    print(TextTable(caption, ["design", *(f"{bits:,} bits" for bits in args.bits)], rows))


if __name__ == "__main__":
    main()
