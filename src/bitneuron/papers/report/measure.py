"""How the report's sections take their measurements."""

from collections.abc import Collection, Iterable, Sequence

from bitneuron.papers.report.content import Finding
from bitneuron.sim.designs.stream import Curve, StreamDesign
from bitneuron.sim.experiments.sweep import Sweep, run_sweeps
from bitneuron.sim.fast import FastRunner
from bitneuron.support.progress import Progress

SEEDS = 10
NEAR = 0.25
"""How far from a published error ours may be. Each paper gives one run, of a design that it
leaves partly unstated."""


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


def span(numbers: Iterable[float], style: str = ".2f") -> str:
    """The least and the greatest of `numbers`, as "1.20 to 3.40", or one if they print alike."""
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys(format(x, style) for x in (ordered[0], ordered[-1])))


def near_published(claim: str, ratios: Collection[float]) -> Finding:
    """Whether each of our errors is within `NEAR` of the paper's, given ours over theirs."""
    criterion = f"{span((1 - NEAR, 1 + NEAR))} times each"
    near = all(abs(ratio - 1) <= NEAR for ratio in ratios)
    return Finding(claim, criterion, f"{span(ratios)} times", near)


def follows_theory(claim: str, sweeps: Collection[Sweep]) -> Finding:
    """Whether every sweep's verdict is `pass`."""
    passed = sum(sweep.verdict.outcome == "pass" for sweep in sweeps)
    measured = f"{passed} of {len(sweeps)} pass"
    return Finding(claim, "every verdict is pass", measured, passed == len(sweeps))
