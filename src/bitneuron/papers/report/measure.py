"""How the report's sections take their measurements."""

from collections.abc import Iterable, Sequence

from bitneuron.sim.designs.stream import Curve, StreamDesign
from bitneuron.sim.experiments.sweep import Sweep, run_sweeps
from bitneuron.sim.fast import FastRunner
from bitneuron.support.progress import Progress

SEEDS = 10


def repeated(
    design: StreamDesign,
    lengths: Sequence[int],
    seed: int,
    progress: Progress,
    *,
    seeds: int = SEEDS,
    values: Sequence[int] | None = None,
    curves: Sequence[Curve] | None = None,
) -> dict[int, list[Sweep]]:
    """For each stream length, a sweep at each of `seeds` seeds from `seed` on."""
    with FastRunner(design.rig()) as runner:
        return {
            bits: run_sweeps(
                design,
                runner,
                bits=bits,
                seeds=range(seed, seed + seeds),
                values=values,
                curves=curves,
                progress=progress,
            )
            for bits in lengths
        }


def failures(sweeps: Iterable[Sweep]) -> list[str]:
    """A line for each sweep whose verdict is `fail`."""
    return [
        f"{sweep.design.title} at {sweep.bits:,} bits: {sweep.verdict.reason}"
        for sweep in sweeps
        if sweep.verdict.outcome == "fail"
    ]
