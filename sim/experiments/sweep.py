"""The experiment: trace a design's curves on any runner, and hold them against theory."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bitneuron.hdl.source import SEED_WIDTH
from bitneuron.sim.designs.design import on_ports
from bitneuron.sim.designs.stream import Curve, StreamDesign
from bitneuron.sim.experiments.trace import Trace
from bitneuron.sim.runners.runner import RunFailed, Runner, Table
from bitneuron.sim.theory.law import Law, Repeated
from bitneuron.sim.theory.verdict import Judge, Verdict
from bitneuron.support.aliases import Integers
from bitneuron.support.defaults import DEFAULT_SEED, SWEEP_BITS
from bitneuron.support.errors import BitneuronError, ParameterError, require_range
from bitneuron.support.progress import Progress, quiet

MAX_POINTS = 1 << 16
MAX_SEEDS = 1000

Points: TypeAlias = Iterable[Any] | Mapping[str, Iterable[int]] | None
"""A list of codes, or one for each input by name, of which every combination is a point. Or else a
row of codes for each point, or None for the design's own points."""


def point_seed(seed: int, *point: object) -> int:
    """The rig's `seed` for one point. Hashing makes any `seed` as good as any other."""
    digest = hashlib.blake2b(repr((int(seed), *point)).encode(), digest_size=SEED_WIDTH // 8)
    return int.from_bytes(digest.digest())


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
    shorter: tuple["Sweep", ...] = ()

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
        if self.design.shortfall:
            return Verdict("fail", self.design.shortfall)
        if self.design.caveat or not laws:
            return Verdict("none", self.design.caveat or "the design has no theory")
        return Judge(laws).verdict(
            {name: self[name].counts for name in laws}, self.traces[0].values
        )


class SweepFailed(BitneuronError):
    """A sweep broke off. `partial` holds the points that had been measured."""

    def __init__(self, cause: str, partial: Sweep) -> None:
        super().__init__(cause)
        self.partial = partial


def pooled(distances: Iterable[float | None]) -> float:
    """One root-mean-square distance from those of several sweeps of the same points."""
    return float(np.sqrt(np.mean(np.array(list(distances), float) ** 2)))


def run_sweeps(
    design: StreamDesign,
    runner: Runner,
    *,
    bits: int = SWEEP_BITS,
    seeds: Sequence[int] = (DEFAULT_SEED,),
    values: Points = None,
    curves: Sequence[Curve] | None = None,
    progress: Progress = quiet,
) -> list[Sweep]:
    """A sweep for each seed, all in one run of `runner`, which holds the design's rig.

    A value v is the probability v / 2^width. By default all the design's `curves` are traced.
    """
    curves = design.curves() if curves is None else curves
    require_range("bits", bits, 1, runner.rig.max_bits)
    points = _points(design, curves[0], values)
    runs = [(curve, _settings(design, curve, points, bits, s)) for s in seeds for curve in curves]
    settings = {name: np.concatenate([table[name] for _, table in runs]) for name in runs[0][1]}
    laws: dict[str, Law | None] = {}

    def trace(k: int, results: Table, kept: NDArray[np.bool_] | slice = slice(None)) -> Trace:
        (curve, table), codes = runs[k], points[kept]
        output, p = design.gives[curve.output], design.probabilities(curve, codes)
        if curve.name not in laws:
            laws[curve.name] = curve.law(p, bits) if curve.law else None
        return Trace(
            curve,
            tuple(design.swept(curve)),
            output,
            codes.reshape(p.shape),
            p,
            {name: column[kept] for name, column in table.items()},
            output.column(results).reshape(len(runs), -1)[k, kept],
            bits,
            laws[curve.name],
        )

    try:
        results = runner.run(settings, progress)
    except RunFailed as error:
        finished = enumerate(error.finished.reshape(len(runs), -1)[: len(curves)])
        kept = tuple(trace(k, error.results, rows) for k, rows in finished if rows.any())
        raise SweepFailed(str(error), Sweep(design, bits, seeds[0], kept, False)) from error
    traces = (trace(k, results) for k in range(len(runs)))
    return [Sweep(design, bits, seed, tuple(islice(traces, len(curves)))) for seed in seeds]


def run_sweep(
    design: StreamDesign,
    runner: Runner,
    *,
    bits: int,
    seed: int,
    seeds: int = 1,
    lengths: bool = False,
    values: Points = None,
    progress: Progress = quiet,
) -> Sweep:
    """One sweep that pools `seeds` seeds, and with `lengths` each shorter power of two too."""
    require_range("seeds", seeds, 1, MAX_SEEDS)
    curves, every = design.curves(), range(seed, seed + seeds)
    points = _points(design, curves[0], values)

    def at(bits: int) -> Sweep:
        # A curve's law is slow to work out, and its error needs it only if it has no ideal.
        some = [replace(c, law=None) if c.ideal and bits < longest else c for c in curves]
        sweeps = run_sweeps(
            design, runner, bits=bits, seeds=every, values=points, curves=some, progress=progress
        )
        alike = zip(*(sweep.traces for sweep in sweeps), strict=True)
        return replace(sweeps[0], traces=tuple(map(_joined, alike)))

    whole = at(longest := bits)
    powers = range(3, (bits - 1).bit_length()) if lengths else ()
    return replace(whole, shorter=tuple(at(2**k) for k in powers))


def _joined(traces: Sequence[Trace]) -> Trace:
    first, arrays = traces[0], ("values", "probabilities", "counts")
    return replace(
        first,
        **{name: np.concatenate([getattr(trace, name) for trace in traces]) for name in arrays},  # type: ignore[arg-type]
        settings={n: np.concatenate([t.settings[n] for t in traces]) for n in first.settings},
        law=Repeated(first.law, len(traces)) if first.law and traces[1:] else first.law,
        seeds=len(traces),
    )


def _points(design: StreamDesign, curve: Curve, values: Points) -> Integers:
    """The distinct rows of codes. A repeated row would get the same seed, and the same count."""
    inputs = design.swept(curve)
    if values is None:
        return design.points(curve)
    if isinstance(values, Mapping):
        if set(values) != {each.name for each in inputs}:
            raise ParameterError(f"give values for {', '.join(each.name for each in inputs)}")
        axes = [list(islice(values[each.name], MAX_POINTS + 1)) for each in inputs]
    else:
        rows = list(islice(values, MAX_POINTS + 1))
        axes = [rows] * len(inputs) if np.ndim(rows) == 1 else []
    count = prod(map(len, axes)) if axes else len(rows)
    require_range("the number of points in a sweep", count, 1, MAX_POINTS)
    points: dict[tuple[Any, ...], None] = dict.fromkeys(
        product(*axes) if axes else map(tuple, rows)
    )
    for point in points:
        require_range("the number of values in a point", len(point), len(inputs), len(inputs))
        for each, code in zip(inputs, point, strict=True):
            require_range(each.name, code, 0, each.levels - 1)
    return np.array(list(points), np.int64)


def _settings(design: StreamDesign, curve: Curve, points: Integers, bits: int, seed: int) -> Table:
    return {
        "seed": np.array([point_seed(seed, curve.name, *point) for point in points.tolist()]),
        "bits": np.full(len(points), bits),
        **on_ports(dict(zip(design.swept(curve), points.T, strict=True))),
        **{name: np.full(len(points), value) for name, value in curve.settings.items()},
    }
