"""The experiment: trace a design's curves on any runner, and hold them against theory."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bitneuron.hdl.source import SEED_WIDTH
from bitneuron.sim.designs.stream import Curve, StreamDesign
from bitneuron.sim.runners.runner import RunFailed, Runner, Table
from bitneuron.sim.theory.law import Counts, Floats, Law
from bitneuron.sim.theory.verdict import Judge, Verdict
from bitneuron.support.errors import BitneuronError, ParameterError, require_range
from bitneuron.support.progress import Progress, quiet

DEFAULT_BITS = 5000
DEFAULT_SEED = 1995
POINTS = 128
MAX_POINTS = 1 << 16


def point_seed(seed: int, *point: object) -> int:
    """The rig's `seed` for one point. Hashing makes any `seed` as good as any other."""
    digest = hashlib.blake2b(repr((int(seed), *point)).encode(), digest_size=SEED_WIDTH // 8)
    return int.from_bytes(digest.digest())


@dataclass(frozen=True)
class Trace:
    """One measured curve. Arrays have one entry per point, and distances are in `Design.units`."""

    curve: Curve
    values: Counts
    probabilities: Floats
    settings: Table
    counts: Counts
    bits: int
    law: Law | None
    scale: float

    @property
    def name(self) -> str:
        """The curve's name."""
        return self.curve.name

    @property
    def rates(self) -> Floats:
        """The share of ones in the output."""
        return self.counts / self.bits

    @property
    def distance_from_theory(self) -> float | None:
        """The root-mean-square distance from the mean that theory gives at this length."""
        return self._rms(self.rates - self.law.mean / self.bits) if self.law else None

    @property
    def expected_distance(self) -> float | None:
        """What `distance_from_theory` comes to on ideal random bits."""
        return self._rms(self.law.spread / self.bits) if self.law else None

    @property
    def distance_from_ideal(self) -> float | None:
        """The root-mean-square distance from the function that the design is meant to compute."""
        ideal = self.curve.ideal
        return self._rms(self.rates - ideal.function(self.probabilities)) if ideal else None

    @property
    def bias(self) -> float | None:
        """The part of `distance_from_ideal` that theory predicts, and averaging cannot remove."""
        if not (self.law and self.curve.ideal):
            return None
        return self._rms(self.law.mean / self.bits - self.curve.ideal.function(self.probabilities))

    def _rms(self, errors: Floats) -> float:
        return self.scale * float(np.sqrt(np.mean(errors**2)))


@dataclass(frozen=True)
class Sweep:
    """Every curve of a design at one stream length and seed."""

    design: StreamDesign
    bits: int
    seed: int
    traces: tuple[Trace, ...]
    complete: bool = True

    def __getitem__(self, name: str) -> Trace:
        return {trace.name: trace for trace in self.traces}[name]

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the counts match the theory."""
        laws = {trace.name: trace.law for trace in self.traces if trace.law}
        if not self.complete:
            return Verdict("none", "the sweep broke off")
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


def even_values(levels: int) -> range:
    """The values that a sweep takes by default, out of a port's `levels`."""
    return range(0, levels, max(1, levels // POINTS))


def pooled(distances: Iterable[float | None]) -> float:
    """One root-mean-square distance from those of several sweeps of the same points."""
    return float(np.sqrt(np.mean(np.array(list(distances), float) ** 2)))


def run_sweeps(
    design: StreamDesign,
    runner: Runner,
    *,
    bits: int = DEFAULT_BITS,
    seeds: Sequence[int] = (DEFAULT_SEED,),
    values: Iterable[int] | None = None,
    curves: Sequence[Curve] | None = None,
    progress: Progress = quiet,
) -> list[Sweep]:
    """A sweep for each seed, all in one run of `runner`, which holds the design's rig.

    A value v is the probability v / 2^width. By default 128 evenly spaced ones are swept, along
    all the design's `curves`.
    """
    curves = design.curves() if curves is None else curves
    require_range("bits", bits, 1, runner.rig.max_bits)
    levels = 1 << runner.settings["value"].width
    points = _points(even_values(levels) if values is None else values, levels)
    tables = [_settings(curve, points, bits, seed) for seed in seeds for curve in curves]
    settings = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

    def trace(curve: Curve, table: Table, counts: Counts, law: Law | None) -> Trace:
        values = table["value"]
        return Trace(curve, values, values / levels, table, counts, bits, law, design.gives[0].span)

    def law(curve: Curve, points: Counts) -> Law | None:
        return curve.law(points / levels, bits) if curve.law else None

    def partial(counts: Counts, finished: NDArray[np.bool_]) -> Iterable[Trace]:
        for curve, table, row, kept in zip(curves, tables, counts, finished, strict=False):
            if kept.any():
                table = {name: column[kept] for name, column in table.items()}
                yield trace(curve, table, row[kept], law(curve, points[kept]))

    shape = len(tables), len(points)
    try:
        counts = runner.run(settings, progress)["count"].reshape(shape)
    except RunFailed as error:
        kept = tuple(partial(error.results["count"].reshape(shape), error.finished.reshape(shape)))
        raise SweepFailed(str(error), Sweep(design, bits, seeds[0], kept, False)) from error
    laws = [law(curve, points) for curve in curves]
    traces = iter(map(trace, [*curves] * len(seeds), tables, counts, laws * len(seeds)))
    return [Sweep(design, bits, seed, tuple(next(traces) for _ in curves)) for seed in seeds]


def _points(values: Iterable[int], levels: int) -> Counts:
    """The distinct values. A repeated one has the same seed, so it would not be independent."""
    points: dict[int, None] = {}
    for value in values:
        require_range("value", value, 0, levels - 1)
        points[value] = None
        require_range("the number of values", len(points), 1, MAX_POINTS)
    if not points:
        raise ParameterError("a sweep needs at least one value")
    return np.array(list(points), np.int64)


def _settings(curve: Curve, points: Counts, bits: int, seed: int) -> Table:
    return {
        "seed": np.array([point_seed(seed, curve.name, value) for value in points.tolist()]),
        "bits": np.full(len(points), bits),
        "value": points,
        **{name: np.full(len(points), value) for name, value in curve.settings.items()},
    }
