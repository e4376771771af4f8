"""The experiment: trace a design's curves on any runner, and hold them against theory."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np

from bitneuron.analyses.trace import Trace
from bitneuron.designs.design import on_ports
from bitneuron.designs.stream import Curve, StreamDesign
from bitneuron.sim.runners.runner import RunFailed, Runner, Table, point_seed
from bitneuron.sim.theory.verdict import Judge, Verdict
from bitneuron.support.aliases import Integers
from bitneuron.support.errors import BitneuronError, ParameterError, require_range, require_whole
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import listed

MAX_POINTS = 1 << 16
MAX_SEEDS = 1000

type Points = int | Iterable[Any] | Mapping[str, int | Iterable[int]] | None
"""The inputs' codes: one list for all inputs or a list for each by name, whose every combination is
a point; or a row for each point; or None for the design's own points. One code is a list of one."""


@dataclass(frozen=True)
class Sweep:
    """Every curve of a design at one stream length, with the seeds from `seed` on.

    `shorter` holds the same runs, stopped at earlier lengths, if those were asked for.
    """

    design: StreamDesign
    bits: int
    seed: int
    traces: tuple[Trace, ...]
    complete: bool = True
    shorter: tuple[Sweep, ...] = ()

    def __getitem__(self, name: str) -> Trace:
        return {trace.name: trace for trace in self.traces}[name]

    def by_length(self, name: str) -> list[Trace]:
        """A curve at each length in rising order, or nothing if there is only the one."""
        return [sweep[name] for sweep in (*self.shorter, self) if self.shorter]

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the counts match the theory, and the design keeps to its own tolerance."""
        laws = {trace.name: trace.law for trace in self.traces if trace.law}
        if not self.complete:
            return Verdict("none", "the sweep broke off")
        if self.design.tolerance_failure:
            return Verdict("fail", self.design.tolerance_failure)
        if self.design.caveat or not laws:
            return Verdict("none", self.design.caveat or "the design has no theory")
        counts = {name: self[name].counts for name in laws}
        verdict = Judge(laws).verdict(counts, self.traces[0].values)
        if self.design.self_checked and verdict.outcome == "pass":
            note = "with no ideal declared, the block was checked only against itself"
            return Verdict("pass", f"{verdict.reason}; {note}")
        return verdict


class SweepFailed(BitneuronError):
    """A sweep broke off. `partial` holds the points that had been measured."""

    def __init__(self, cause: str, partial: Sweep) -> None:
        super().__init__(cause)
        self.partial = partial


def run_sweep(
    design: StreamDesign,
    runner: Runner,
    *,
    bits: int,
    seed: int,
    seeds: int = 1,
    lengths: bool = False,
    values: Points = None,
    curves: Sequence[Curve] | None = None,
    progress: Progress = quiet,
) -> Sweep:
    """`curves`, or all the design's, at each of `seeds` seeds, on a `runner` that holds its rig.

    A value v is the probability v / 2^width. `lengths` adds each shorter power of two.
    """
    require_range("seeds", seeds, 1, MAX_SEEDS)
    curves = curves or design.curves()
    points = _points(design, curves[0], values)
    require_range("bits", bits, 1, runner.rig.max_bits)
    every = range(require_whole("seed", seed), seed + seeds)
    runs = [_settings(design, curve, points, bits, s) for s in every for curve in curves]
    settings = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
    rows = np.arange(len(runs) * len(points)).reshape(seeds, len(curves), len(points))

    def trace(curve: Curve, own: Integers, results: Table, seeds: int) -> Trace:
        output, codes = design.gives[curve.output], points[own % len(points)]
        p, counts = design.probabilities(curve, codes), output.column(results)[own]
        inputs, table = tuple(design.swept(curve)), {k: v[own] for k, v in settings.items()}
        return Trace(curve, inputs, output, codes.reshape(p.shape), p, table, counts, bits, seeds)

    try:
        results = runner.run(settings, progress)
    except RunFailed as error:
        finished = zip(curves, (own[error.finished[own]] for own in rows[0]), strict=True)
        kept = tuple(trace(curve, own, error.results, 1) for curve, own in finished if len(own))
        raise SweepFailed(str(error), Sweep(design, bits, seed, kept, complete=False)) from error
    traces = tuple(trace(c, rows[:, k].ravel(), results, seeds) for k, c in enumerate(curves))
    again = partial(run_sweep, design, runner, seed=seed, seeds=seeds, values=points, curves=curves)
    powers = range(3, (bits - 1).bit_length()) if lengths else ()
    shorter = tuple(again(bits=2**k, progress=progress) for k in powers)
    return Sweep(design, bits, seed, traces, shorter=shorter)


def _points(design: StreamDesign, curve: Curve, values: Points) -> Integers:
    """The distinct rows of codes. A repeated row would get the same seed, and the same count."""
    inputs = design.swept(curve)
    if values is None:
        return design.points(curve)
    if isinstance(values, Mapping):
        if set(values) != {each.name for each in inputs}:
            raise ParameterError(f"give values for {', '.join(each.name for each in inputs)}")
        axes = [_codes(values[each.name]) for each in inputs]
    else:
        rows = _codes(values)
        axes = [] if any(map(_has_several, rows)) else [rows] * len(inputs)
    count = prod(map(len, axes)) if axes else len(rows)
    require_range("the number of points in a sweep", count, 1, MAX_POINTS)
    points = list(product(*axes) if axes else (tuple(_codes(row)) for row in rows))
    for point in points:
        if len(point) != len(inputs):
            names = listed([each.name for each in inputs])
            raise ParameterError(f"a point has one code for each of {names}, not {len(point)}")
        for each, code in zip(inputs, point, strict=True):
            require_range(f"the code of {each.name}", code, 0, each.levels - 1)
    return np.array(list(dict.fromkeys(points)), np.int64)


def _has_several(codes: Any) -> bool:
    return np.iterable(codes) and not isinstance(codes, str)


def _codes(codes: Any) -> list[Any]:
    return list(islice(codes, MAX_POINTS + 1)) if _has_several(codes) else [codes]


def _settings(design: StreamDesign, curve: Curve, points: Integers, bits: int, seed: int) -> Table:
    return {
        "seed": np.array([point_seed(seed, curve.name, *point) for point in points.tolist()]),
        "bits": np.full(len(points), bits),
        **on_ports(dict(zip(design.swept(curve), points.T, strict=True))),
        **{name: np.full(len(points), value) for name, value in curve.settings.items()},
    }
