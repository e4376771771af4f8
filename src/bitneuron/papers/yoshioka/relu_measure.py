"""What the sections on the ReLUs share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bitneuron.papers.report.content import Picture
from bitneuron.papers.report.measure import SEEDS, repeated
from bitneuron.papers.report.pictures import swept
from bitneuron.sim.designs.fsm import ActivationDesign
from bitneuron.sim.designs.stream import FINE_WIDTH, Curve, StreamDesign
from bitneuron.sim.experiments.sweep import Sweep, point_seed, pooled
from bitneuron.sim.experiments.trace import Trace
from bitneuron.support.progress import Progress

RELU_LENGTHS = (256, 1024)


def fine_values(count: int, seed: int) -> list[int]:
    """`count` different random values of `FINE_WIDTH` bits."""
    rng = np.random.default_rng(point_seed(seed, "inputs"))
    return rng.choice(1 << FINE_WIDTH, count, replace=False).tolist()


def traces(
    design: StreamDesign,
    lengths: Sequence[int],
    seed: int,
    progress: Progress,
    *,
    values: Sequence[int] | None = None,
    seeds: int = SEEDS,
) -> dict[int, list[Trace]]:
    """For each length, the design's one curve at each seed, without the cost of its theory."""
    curves = [replace(curve, law=None) for curve in design.curves()]
    measured = repeated(design, lengths, seed, progress, seeds=seeds, values=values, curves=curves)
    return {bits: [sweep.traces[0] for sweep in sweeps] for bits, sweeps in measured.items()}


def error(repeats: Sequence[Trace]) -> float:
    """The pooled root-mean-square distance from the ideal function."""
    return pooled(trace.distance_from_ideal for trace in repeats)


def once(design: ActivationDesign, bits: int, seed: int, progress: Progress) -> Sweep:
    """One sweep with its theory. Panels share a legend, so every ideal gets the same name."""
    curves = [Curve("output", {}, design.law, replace(design.ideal(), name="ideal"))]
    return repeated(design, [bits], seed, progress, seeds=1, curves=curves)[bits][0]


def picture(title: str, panels: Mapping[str, Sweep]) -> Picture:
    """The sweeps side by side, with their verdicts in the caption."""
    verdicts = "; ".join(f"{sweep.verdict.outcome} for {name}" for name, sweep in panels.items())
    return swept(
        f"{title}. Counts from the RTL (dots) over exact theory (line) and the ideal (dashes), "
        f"with the residuals from theory below. Verdicts against theory: {verdicts}.",
        panels,
    )
