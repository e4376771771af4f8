"""How the report's sections take their measurements."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial

from bitneuron.analyses.sweep import Points, Sweep, run_sweep
from bitneuron.designs.stream import StreamDesign
from bitneuron.papers.report.content import Finding
from bitneuron.sim.fast import FastRunner

SEEDS = 10
NEAR = 0.25
"""How far from a published error ours may be. Each paper gives one run, of a design that it
leaves partly unstated."""


def measured(
    design: StreamDesign,
    lengths: Sequence[int],
    seed: int,
    *,
    seeds: int = SEEDS,
    values: Points = None,
) -> dict[int, Sweep]:
    """A sweep at each stream length, which pools `seeds` seeds from `seed` on."""
    with FastRunner(design.rig()) as runner:
        sweep = partial(run_sweep, design, runner, seed=seed, seeds=seeds, values=values)
        return {bits: sweep(bits=bits) for bits in lengths}


def by_length(design: StreamDesign, lengths: Sequence[int], seed: int) -> dict[str, Sweep]:
    """One run at each length, under its title in a picture."""
    sweeps = measured(design, lengths, seed, seeds=1)
    return {f"{bits:,} bits": sweep for bits, sweep in sweeps.items()}


def error(sweep: Sweep, curve: str = "output") -> float:
    """A curve's root-mean-square distance from its ideal, or without one from theory."""
    distance = sweep[curve].distance
    assert distance is not None
    return distance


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
    criterion = f"each of ours is within {NEAR:.0%} of the paper's"
    near = all(abs(ratio - 1) <= NEAR for ratio in ratios)
    return Finding(claim, criterion, f"{span(ratios)} times the paper's", near)


def follows_theory(claim: str, sweeps: Collection[Sweep]) -> Finding:
    """Whether every sweep's verdict is `pass`."""
    passed = sum(sweep.verdict.outcome == "pass" for sweep in sweeps)
    found = f"{passed} of {len(sweeps)} sweeps do"
    return Finding(claim, "every sweep agrees with exact theory", found, passed == len(sweeps))
