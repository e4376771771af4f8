"""Fault campaigns: which faults are injected, and what each run's outcome is.

A `RigCampaign` runs a design's rig on rows of inputs, and judges a run by its results. A
`PortCampaign` drives a design's plain ports, and judges a run by its outputs on every clock.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from amaranth import Cat

from bitneuron.analyses.faults.report import Harm, Outcome, Runs
from bitneuron.analyses.faults.simulator import (
    ALARM,
    OUTPUTS,
    Faults,
    FaultSimulator,
    Observations,
    Testbench,
)
from bitneuron.analyses.run import settings_for
from bitneuron.designs.design import Design
from bitneuron.designs.plain import RESETTING, PlainPorts, Stimulus
from bitneuron.hdl.rigs.stimulus import Phase, starting
from bitneuron.sim.fast import Kernel
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import BitneuronError, ParameterError, require_choice, require_range
from bitneuron.support.progress import Progress, quiet

STUCK_AT = {"flip": None, "stuck-0": 0, "stuck-1": 1}
"""The fault models, and the value at which each holds a bit."""
MAX_RUNS = 1 << 16
"""For each bit, or for each rate."""
MEMORY_BITS, MEMORY_RUNS = 256, 25_600
"""A memory gets at most the runs of `MEMORY_BITS` bits, or `MEMORY_RUNS` if that is more. They are
spread over all its bits."""
MAX_FLIPS = 1 << 27
_FLIPS_PER_JOB = 1 << 22
_JOBS_AT_ONCE = 64


@dataclass(frozen=True, kw_only=True)
class Options:
    """What both kinds of campaign are told.

    `at` has patterns for the registers to strike. A pattern also picks wires, unless it ends in
    `.*`. `detect` names the output by which the design reports a fault.
    """

    seed: int
    at: Sequence[str] = ()
    model: str = "flip"
    detect: str | None = None
    executor: Executor | None = None
    progress: Progress = quiet

    def for_kernel(self) -> dict[str, Any]:
        """The keywords that make a `Kernel` fit for such faults."""
        require_choice("fault model", self.model, STUCK_AT)
        wires = [each.partition("[")[0] for each in self.at if each.rpartition(".")[2] != "*"]
        return {
            "flippable": wires,
            "stuck_at": STUCK_AT[self.model],
            "merge_duplicates": True,
            "progress": self.progress,
        }


class Campaign(ABC):
    """Faults on `bench`, in what `options.at` picks, or else in the state named in `default`.

    `targets` has the state bits of each name that is struck, as columns of `Machine.state`. Each
    bit is struck under one name only.
    """

    first_clock = 0
    """The first clock at which a flip is not undone by the start of the run."""
    has_one_stimulus = False
    """Whether its inputs are all that there are to try, and not a sample."""

    def __init__(self, bench: Testbench, default: Iterable[str], options: Options) -> None:
        self.bench, self.options, state = bench, options, bench.kernel.state
        self._rng = np.random.default_rng(point_seed(options.seed, "faults"))
        self._whole_runs: FaultSimulator | None = None
        self.targets: dict[str, Integers] = {}
        taken = np.zeros(state.size, bool)
        picked = [each for pattern in options.at for each in state.select(pattern).items()]
        for name, columns in picked or [(name, state[name].columns) for name in default]:
            if len(new := columns[~taken[columns]]):
                self.targets[name] = np.union1d(self.targets.get(name, new), new)
                taken[new] = True

    @property
    def merged(self) -> list[list[str]]:
        """The groups of registers that share a struck flip-flop, since synthesis merges them."""
        struck = set(np.concatenate(list(self.targets.values())).tolist())
        names: dict[int, dict[str, None]] = {column: {} for column in struck}
        for name, part in self.bench.kernel.state.items():
            if part.kind == "register":
                for column in struck.intersection(part.columns.tolist()):
                    names[column][name] = None
        groups = {tuple(group) for group in names.values() if len(group) > 1}
        return [list(group) for group in sorted(groups)]

    @abstractmethod
    def _judge(self, seen: Observations, rows: Integers, golden: Observations) -> Runs:
        """The outcomes of runs on `rows`."""

    @abstractmethod
    def _flip_clocks(self, numbers: Integers, count: int) -> Integers:
        """When each of `numbers`, of a target's `count` runs, has its flip."""

    @abstractmethod
    def _samples(self, runs: int) -> int:
        """How many independent trials `runs` runs of one target amount to."""

    def one_at_a_time(self, runs: int, *, skip: bool = True) -> dict[str, Harm]:
        """Each target's harm, the worst first, from `runs` single faults in each of its bits.

        Without `skip`, every run is simulated from start to end, which gives the same.
        """
        counts = {name: self._run_count(name, runs) for name in self.targets}
        total = sum(counts.values())
        simulator = self._simulator(total if skip else 0)
        jobs = _in_jobs(self._single_faults(counts), simulator.runs_per_job)
        judged = self._run(simulator, jobs, total, "injecting faults")
        harms, held = {}, next(judged)
        for name, count in counts.items():
            parts = [held]
            while sum(map(len, parts)) < count:
                parts.append(next(judged))
            own, held = Runs.joined(parts).split(count)
            is_exhaustive = STUCK_AT[self.options.model] is not None and self.has_one_stimulus
            is_exhaustive &= count == len(self.targets[name])
            harms[name] = own.harm(math.inf if is_exhaustive else self._samples(count))
        return dict(sorted(harms.items(), key=lambda item: item[1].rank))

    def at_rate(self, rate: float, runs: int) -> Harm:
        """The harm in `runs` runs, if `rate` is the chance that a bit flips on a clock."""
        if self.options.model != "flip":
            raise ParameterError("a rate is for flips: a stuck bit stays stuck for the whole run")
        if not 0 < rate <= 1:
            raise ParameterError(f"a rate must be above 0 and at most 1, not {rate:g}")
        columns = np.concatenate(list(self.targets.values()))
        clocks = self.bench.clocks - self.first_clock
        per_run = rate * len(columns) * clocks
        if per_run * runs > MAX_FLIPS or per_run > _FLIPS_PER_JOB:
            raise ParameterError(
                f"a rate of {rate:g} is {per_run:,.0f} flips a run, and the limit is {MAX_FLIPS:,} "
                f"in all and {_FLIPS_PER_JOB:,} a run"
            )
        simulator = self._whole_runs = self._whole_runs or self._simulator(0)

        def jobs(size: int) -> Iterator[Faults]:
            for first in range(0, runs, size):
                rows = np.arange(first, min(first + size, runs)) % self.bench.rows
                shape = len(rows), clocks, len(columns)
                successes = _bernoulli_successes(self._rng, rate, math.prod(shape))
                run, clock, bit = np.unravel_index(successes, shape)
                yield Faults(rows, run, columns[bit], self.first_clock + clock)

        size = int(_FLIPS_PER_JOB / max(per_run, 1))
        judged = self._run(simulator, jobs(size), runs, f"flipping at {rate:g}")
        return Runs.joined(list(judged)).harm(runs)

    def _simulator(self, runs: int) -> FaultSimulator:
        progress = self.options.progress
        return FaultSimulator(self.bench, runs, lambda x: progress("running without faults", x))

    def _run_count(self, name: str, runs: int) -> int:
        count = len(self.targets[name]) * runs
        if self.bench.kernel.state[name].kind == "memory":
            return min(count, max(MEMORY_BITS * runs, MEMORY_RUNS) // runs * runs)
        return count

    def _single_faults(self, counts: dict[str, int]) -> Iterator[tuple[Integers, ...]]:
        """For each target, the row, the column and the clock of each of its runs."""
        rows = self.bench.rows
        for name, count in counts.items():
            numbers, bits = np.arange(count), self._rng.permutation(self.targets[name])
            # A row meets each bit in turn, or in a large memory a stretch of them.
            columns = bits[(numbers // rows + numbers % rows * (count // rows)) % len(bits)]
            is_permanent = STUCK_AT[self.options.model] is not None
            clocks = 0 * numbers if is_permanent else self._flip_clocks(numbers, count)
            yield numbers % rows, columns, clocks

    def _run(
        self, simulator: FaultSimulator, jobs: Iterable[Faults], total: int, stage: str
    ) -> Iterator[Runs]:
        """The outcomes of each job in turn. A few at a time are on the executor, if any."""
        executor, progress = self.options.executor, self.options.progress
        golden, done = Observations(simulator.golden, {}), 0
        waiting: deque[tuple[Faults, Future[Observations]]] = deque()

        def tick(runs: int, share: float) -> None:
            progress(stage, (done + runs * share) / total)

        def results() -> Iterator[tuple[Faults, Observations]]:
            for job in jobs:
                if executor is None:
                    yield job, simulator.run(job, partial(tick, len(job.rows)))
                    continue
                waiting.append((job, executor.submit(simulator.run, job)))
                if len(waiting) == _JOBS_AT_ONCE:
                    oldest, future = waiting.popleft()
                    yield oldest, future.result()
            for job, future in waiting:
                yield job, future.result()

        try:
            for job, seen in results():
                done += len(job.rows)
                progress(stage, done / total)
                yield self._judge(seen, job.rows, golden)
        finally:
            for _, future in waiting:
                future.cancel()


def _in_jobs(parts: Iterable[tuple[Integers, ...]], size: int) -> Iterator[Faults]:
    """Single faults, from arrays of their rows, columns and clocks, `size` at a time."""

    def job(table: Integers) -> Faults:
        rows, columns, clocks = table
        return Faults(rows, np.arange(len(rows)), columns, clocks)

    held: list[Integers] = []
    count = 0
    for part in parts:
        held.append(np.array(part))
        count += len(part[0])
        if count >= size:
            *whole, rest = np.hsplit(np.hstack(held), range(size, count + 1, size))
            yield from map(job, whole)
            held, count = [rest], count % size
    if count:
        yield job(np.hstack(held))


def _bernoulli_successes(rng: np.random.Generator, chance: float, trials: int) -> Integers:
    """Which of some independent trials succeed. The gaps between them are geometric."""
    found, last = [], -1
    while last < trials:
        expected = (trials - last) * chance
        gaps = rng.geometric(chance, int(expected + 4 * math.sqrt(expected)) + 1)
        found.append(last + np.cumsum(np.minimum(gaps, trials + 1)))
        last = int(found[-1][-1])
    successes = np.concatenate(found)
    return successes[successes < trials]


class RigCampaign(Campaign):
    """Runs of `bits` of a design's rig, on `rows` of inputs.

    By default the core is struck, and with `harness` the generators and counters too. Clocks are
    counted from the one that takes `start`.
    """

    first_clock = 1  # The first clock after `start` restarts the rig.

    def __init__(
        self, design: Design, rows: Floats, options: Options, *, bits: int, harness: bool = False
    ) -> None:
        self.design, self.bits, rig = design, bits, design.rig()
        require_range("bits", bits, 1, rig.max_bits)
        outputs = [each.name for each in design.gives]
        if options.detect is not None:
            require_choice("output", options.detect, outputs)
        self._is_alarm = np.array([name == options.detect for name in outputs])
        rig.shorten(bits)
        kernel = Kernel(rig, **options.for_kernel())
        self.settings = settings_for(design, rows, bits, options.seed)
        bench = Testbench(
            kernel,
            list(starting(rig, self.settings)),
            clocks=rig.clocks(bits) - 1,
            rows=len(rows),
            results=["done", *rig.results],
        )
        default = [name for name in kernel.state if harness or rig.part_of(name) == "core"]
        super().__init__(bench, default, options)
        if not self.targets:
            raise BitneuronError(
                f"{design.title} has no state of its own: name wires with --at, or add --harness"
            )
        # Each row has its own clock for a flip, so that its runs can start from one checkpoint.
        self._clock_of_row = _spread(self._rng, len(rows), self.first_clock, bench.clocks)

    def _flip_clocks(self, numbers: Integers, count: int) -> Integers:
        return self._clock_of_row[numbers % self.bench.rows]

    def _samples(self, runs: int) -> int:
        return self.bench.rows  # The runs on one row share its inputs and its clock.

    def _judge(self, seen: Observations, rows: Integers, golden: Observations) -> Runs:
        if not golden.results["done"].all():
            raise BitneuronError(f"{self.design.title} does not raise done, even without faults")
        outputs = self.design.decode(seen.results, self.bits)
        wanted = self.design.decode({k: x[rows] for k, x in golden.results.items()}, self.bits)
        detected = (outputs != wanted)[:, self._is_alarm].any(axis=1)
        outputs, wanted = outputs[:, ~self._is_alarm], wanted[:, ~self._is_alarm]
        hung, errors = seen.results["done"] == 0, np.abs(outputs - wanted)
        outcomes = np.select(
            [hung, detected, errors.any(axis=1)],
            [Outcome.HANG, Outcome.DETECTED, Outcome.WRONG],
            Outcome.MASKED,
        )
        if not errors.size:
            return Runs.of_outcomes(outcomes)
        changed = outputs.argmax(axis=1) != wanted.argmax(axis=1)
        return Runs(outcomes, np.square(errors).mean(axis=1), errors.max(axis=1), changed)


class PortCampaign(Campaign):
    """Runs of a design's plain `ports` under a `stimulus`. By default all its state is struck."""

    has_one_stimulus = True

    def __init__(self, ports: PlainPorts, stimulus: Stimulus, options: Options) -> None:
        outputs = (ports.signals[name] for name in ports.outputs if name != options.detect)
        probes = {OUTPUTS: Cat(*outputs, 0)}
        if options.detect is not None:
            require_choice("output", options.detect, ports.outputs)
            probes[ALARM] = Cat(ports.signals[options.detect])
        kernel = ports.kernel(probes=probes, recorded=list(probes), **options.for_kernel())
        # An input that never changes is set once, and not on every clock.
        held = {
            name: x[0] for name, x in stimulus.inputs.items() if x.ndim == 1 and (x == x[0]).all()
        }
        changing = {name: x for name, x in stimulus.inputs.items() if name not in held}
        bench = Testbench(kernel, [*RESETTING, Phase(0, held)], stimulus.clocks, stimulus=changing)
        super().__init__(bench, kernel.state, options)
        if not self.targets:
            raise BitneuronError(f"{ports.title} has no state: name wires with --at")

    def _flip_clocks(self, numbers: Integers, count: int) -> Integers:
        return _spread(self._rng, count, 0, self.bench.clocks)

    def _samples(self, runs: int) -> int:
        return runs

    def _judge(self, seen: Observations, rows: Integers, golden: Observations) -> Runs:
        outcomes = np.where(seen.differed[OUTPUTS], Outcome.WRONG, Outcome.MASKED)
        if ALARM in seen.differed:
            outcomes[seen.differed[ALARM]] = Outcome.DETECTED
        return Runs.of_outcomes(outcomes)


def _spread(rng: np.random.Generator, count: int, first: int, end: int) -> Integers:
    """A stratified sample of clocks: one from each of `count` equal spans, in a random order."""
    places = (rng.permutation(count) + rng.random(count)) / count
    return first + (places * (end - first)).astype(np.int64)
