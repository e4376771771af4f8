"""Parallel fault simulation: each lane is one run with its own fault, beside a fault-free run.

The fault-free, or *golden*, run is made first, and leaves checkpoints. Then nothing that is known
to equal it is simulated again.

- Runs are sorted by the time of their fault, and each machine starts from the last checkpoint
  before its first fault.
- A run is *dropped* once its outcome is known: its outputs have gone wrong, or its live state has
  converged to the golden run's.
- A machine costs the same however few of its lanes matter. So when most have been dropped, it
  stops, and the others start again in a later pass, packed with the survivors of other machines.
  Each pass has at most half the runs of the one before.

A simulator holds none of the user's code, so it can be sent to a worker on another machine.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from bitneuron.hdl.rigs.stimulus import Phase
from bitneuron.sim.fast import Kernel, Machine, unpack_lanes
from bitneuron.sim.fast.checkpoints import MIN_LANES, Checkpoint, RamTrace
from bitneuron.sim.fast.machine import cores
from bitneuron.sim.fast.runner import play
from bitneuron.sim.runners.ports import Bits, Flags, Values
from bitneuron.sim.runners.runner import Table
from bitneuron.support.aliases import Integers

OUTPUTS, ALARM = "$outputs", "$alarm"
"""The pins, if a kernel records them, that are compared with the golden run on every clock."""

_OVERHEAD = 2_000_000
"""Python's time to set up a machine or to take a checkpoint, as instructions of a kernel."""
_MIN_CLOCKS_TO_SKIP = 100
"""Restoring a run's state and comparing it a few times costs about as much as half of these."""
_MAX_CHECKPOINTS = 128
_CHECKPOINT_BYTES = 1 << 26
_WORDS_PER_CHUNK = 1 << 18

type Tick = Callable[[float], None]
"""Told the share of the runs that has been done."""


@dataclass(frozen=True)
class Testbench:
    """A kernel, and how to run it for `clocks` on each of `rows` sets of inputs.

    In the phases that `start` a run, an array has an entry for each row. With a `stimulus`, or with
    recorded pins, there is one row. `results` are the pins to read at the end. If they include
    `done`, a run that has not raised it gets as many clocks again.
    """

    kernel: Kernel
    start: Sequence[Phase]
    clocks: int
    rows: int = 1
    stimulus: Mapping[str, Values] = field(default_factory=dict)
    results: Sequence[str] = ()

    def starting(self, rows: Integers) -> Iterator[Phase]:
        """`start`, for lanes that take these rows."""
        for phase in self.start:
            held = {k: np.asarray(x)[rows] if np.ndim(x) else x for k, x in phase.held.items()}
            yield Phase(phase.clocks, held, {k: x[:, rows] for k, x in phase.streamed.items()})


@dataclass(frozen=True)
class Faults:
    """`rows` has each run's row of inputs. Fault k strikes run `runs[k]` after `clocks[k]` clocks.

    It strikes the state bit `columns[k]`, which is a column of `Machine.state`.
    """

    rows: Integers
    runs: Integers
    columns: Integers
    clocks: Integers


@dataclass(frozen=True)
class Observations:
    """For each run, its `results`, and whether each recorded pin ever `differed`."""

    results: Table
    differed: dict[str, Flags]


class FaultSimulator:
    """Runs faults on a testbench. `golden` has the results of each row without any.

    The checkpoints are spaced for a campaign of about `runs` single faults. With none, there are
    no checkpoints and nothing is skipped.
    """

    def __init__(self, bench: Testbench, runs: int, tick: Tick) -> None:
        self.bench, self.kernel = bench, bench.kernel
        # A batch is the lanes of one SIMD register.
        self._batch = max(MIN_LANES, self.kernel.target.lanes)
        instructions = len(self.kernel.engines.program.clock)
        self._run_cost = bench.clocks * instructions / self.kernel.target.lanes
        self._expected_runs = runs
        # More checkpoints cost their overhead, and fewer cost half a segment for each run.
        count = min(
            math.isqrt(int(runs * self._run_cost / _OVERHEAD * 2)),
            _CHECKPOINT_BYTES // (bench.rows * self.kernel.state.size),
            _MAX_CHECKPOINTS,
            bench.clocks if bench.clocks >= _MIN_CLOCKS_TO_SKIP else 0,
        )
        self._times = np.linspace(0, bench.clocks, max(count, 1) + 1).astype(np.int64).tolist()
        self._checkpoints: list[Checkpoint] = []
        # These two have a row for each clock, with eight wires to a byte.
        self._traces: dict[str, Bits] = {}
        self._stimulus = {
            name: np.packbits(self.kernel.ports[name].to_bits(values).T, axis=1)
            for name, values in bench.stimulus.items()
        }
        self._compile_if_worthwhile()
        self.golden = self._run_golden(tick)
        if self._checkpoints and self.kernel.ram_cells:
            self._find_dead_rows()

    @property
    def runs_per_job(self) -> int:
        """How many runs are a few seconds' work, in whole batches and in bounded memory."""
        batches = int(5000 * _OVERHEAD / (self._run_cost * self._batch))
        outputs = sum(math.prod(column.shape[1:]) for column in self.golden.values())
        return max(8, min(batches, (1 << 21) // (self._batch * max(outputs, 8)))) * self._batch

    def run(self, faults: Faults, tick: Tick = lambda _: None) -> Observations:
        """What each run shows. Checkpoints are used only if run k has fault k and no other."""
        self._compile_if_worthwhile()
        count = len(faults.rows)
        found = Observations(
            {name: column[faults.rows] for name, column in self.golden.items()},
            {name: np.zeros(count, bool) for name in self.kernel.recorded},
        )
        if not self._checkpoints or not np.array_equal(faults.runs, np.arange(count)):
            self._run_from_the_start(faults, found, tick)
            return found
        pending, settled = np.lexsort((faults.rows, faults.clocks)), 0
        while len(pending):
            survivors, size = [], self._lanes_per_machine(len(pending))
            for first in range(0, len(pending), size):
                runs = pending[first : first + size]
                may_stop = len(pending) > self._batch
                so_far = _within(tick, settled / count, 0)
                left = self._run_from_a_checkpoint(faults, runs, found, may_stop, so_far)
                survivors.append(left)
                settled += len(runs) - len(left)
            pending = np.concatenate(survivors)
        return found

    def _compile_if_worthwhile(self) -> None:
        batches = math.ceil((self._expected_runs + self.bench.rows) / self._batch)
        share = 1 if len(self._times) == 2 else 2  # Runs start half way on average.
        self.kernel.expect(self._batch, batches * self.bench.clocks // share, packed=True)

    def _lanes_per_machine(self, runs: int) -> int:
        """Large machines share their overhead, and small ones have their faults close in time."""
        balanced = math.sqrt(2 * runs * _OVERHEAD * cores() / self._run_cost)
        lanes = min(balanced, self.kernel.lanes_at_once(cores()))
        return math.ceil(lanes / self._batch) * self._batch

    def _padded(self, rows: Integers) -> Integers:
        """The rows of a machine's lanes, filled up to whole batches."""
        return np.pad(rows, (0, -len(rows) % self._batch), mode="edge")

    def _started(self, kernel: Kernel, rows: Integers) -> Machine:
        machine = Machine(kernel, len(rows))
        play(machine, self.bench.starting(rows))
        return machine

    def _restored(self, checkpoint: Checkpoint, sources: Integers, rows: Integers) -> Machine:
        machine = Machine(self.kernel, len(rows))
        for name, values in _last_inputs(self.bench.starting(rows)).items():
            machine.set(name, values)
        checkpoint.restore(machine, sources)
        return machine

    def _run_golden(self, tick: Tick) -> Table:
        bench, takes_checkpoints = self.bench, len(self._times) > 2
        results: list[Table] = []
        traces: dict[str, list[Bits]] = {name: [] for name in self.kernel.recorded}
        size = bench.rows if takes_checkpoints else self.kernel.lanes_at_once(cores())
        for first in range(0, bench.rows, size):
            rows = np.arange(first, min(first + size, bench.rows))
            machine = self._started(self.kernel, self._padded(rows))
            for begin, end in pairwise(self._times):
                if takes_checkpoints:
                    self._checkpoints.append(Checkpoint(machine, bench.rows))
                for _, records in self._step(machine, begin, end, tick):
                    for name, words in records.items():
                        traces[name].append(np.packbits(words[:, :, 0] & 1, axis=1))
            results.append({name: machine.get(name)[: len(rows)] for name in bench.results})
        self._traces = {name: np.concatenate(parts) for name, parts in traces.items()}
        return {name: np.concatenate([part[name] for part in results]) for name in bench.results}

    def _find_dead_rows(self) -> None:
        bench = self.bench
        trace = RamTrace(self.kernel, bench.rows)
        machine = self._started(trace.kernel, np.arange(bench.rows))
        clocks_per_step = max(1, _WORDS_PER_CHUNK // bench.rows)
        for begin, end in pairwise(self._times):
            trace.start_segment()
            for start in range(begin, end, clocks_per_step):
                stop = min(start + clocks_per_step, end)
                inputs = {k: x[start:stop, np.newaxis] for k, x in bench.stimulus.items()}
                trace.add(machine.step(stop - start, inputs))
        trace.add(machine.step(1))  # The results may be read from a RAM after the last edge.
        for checkpoint, live_rows in zip(self._checkpoints, trace.live_rows(), strict=True):
            checkpoint.heed_only(live_rows, self.kernel)

    def _step(
        self, machine: Machine, begin: int, end: int, tick: Tick
    ) -> Iterator[tuple[slice, dict[str, Values]]]:
        """Take the clocks from `begin` to `end` in chunks, and yield each with its records."""
        ports, stimulus = self.kernel.ports, self._stimulus
        width = sum(ports[name].width for name in (*stimulus, *self.kernel.recorded))
        size = max(1, _WORDS_PER_CHUNK * 64 // (width * machine.lanes) if width else end - begin)
        for start in range(begin, end, size):
            clocks = slice(start, min(start + size, end))
            inputs = {
                name: _in_all_lanes(wires[clocks], ports[name].width)
                for name, wires in stimulus.items()
            }
            per_clock = _within(tick, start / self.bench.clocks, 1 / self.bench.clocks)
            yield clocks, machine.step(clocks.stop - start, inputs, per_clock, packed=True)

    def _compare(
        self, machine: Machine, begin: int, end: int, tick: Tick
    ) -> Iterator[tuple[str, Flags]]:
        """Take those clocks, and yield recorded pins with the lanes in which they differ."""
        for clocks, records in self._step(machine, begin, end, tick):
            for name, words in records.items():
                words ^= _in_all_lanes(self._traces[name][clocks], words.shape[1])
                changes = np.bitwise_or.reduce(np.bitwise_or.reduce(words))
                yield name, unpack_lanes(changes, machine.lanes).astype(bool)

    def _finish(
        self,
        machine: Machine,
        begin: int,
        faults: Faults,
        runs: Integers,
        found: Observations,
        tick: Tick,
    ) -> None:
        """Take a machine from the clock `begin` to the end, and note all that it shows."""
        bench = self.bench
        for name, lanes in self._compare(machine, begin, bench.clocks, tick):
            found.differed[name][runs] |= lanes[: len(runs)]
        for name in bench.results:
            found.results[name][runs] = machine.get(name)[: len(runs)]
        if "done" in bench.results and not found.results["done"][runs].all():
            sources = np.flatnonzero(found.results["done"][runs] == 0)
            late, state = runs[sources], Checkpoint(machine, int(sources[-1]) + 1)
            machine = self._restored(state, self._padded(sources), self._padded(faults.rows[late]))
            machine.step(bench.clocks, on_progress=_within(tick, 1, 0), packed=True)
            for name in bench.results:
                found.results[name][late] = machine.get(name)[: len(late)]

    def _run_from_the_start(self, faults: Faults, found: Observations, tick: Tick) -> None:
        count, size = len(faults.rows), self.kernel.lanes_at_once(cores())
        for first in range(0, count, size):
            runs = np.arange(first, min(first + size, count))
            machine = self._started(self.kernel, self._padded(faults.rows[runs]))
            own = slice(*np.searchsorted(faults.runs, [first, first + size]))
            machine.flip(faults.columns[own], faults.runs[own] - first, faults.clocks[own])
            self._finish(
                machine, 0, faults, runs, found, _within(tick, first / count, len(runs) / count)
            )

    def _run_from_a_checkpoint(
        self, faults: Faults, runs: Integers, found: Observations, may_stop: bool, tick: Tick
    ) -> Integers:
        """Simulate `runs`, which are in order of time. Return those that are left for later."""
        times, clocks = self._times, faults.clocks[runs]
        rows = self._padded(faults.rows[runs])
        first = now = int(np.searchsorted(times, clocks[0], "right")) - 1
        machine = self._restored(self._checkpoints[first], rows, rows)
        machine.flip(faults.columns[runs], np.arange(len(runs)), clocks - times[first])

        # An alarm outranks a wrong output, so where there is one, only it settles a run early.
        deciding = ALARM if ALARM in found.differed else OUTPUTS
        after_last_fault = int(np.searchsorted(times, clocks[-1], "right"))
        for look in _doubling_gaps(after_last_fault, len(self._checkpoints)):
            for name, lanes in self._compare(machine, times[now], times[look], tick):
                found.differed[name][runs] |= lanes[: len(runs)]
            now = look
            undecided = self._checkpoints[now].differs(machine, rows)[: len(runs)]
            if deciding in found.differed:
                undecided &= ~found.differed[deciding][runs]
            share = undecided.mean()
            repeated, saved = share * (now - first), (1 - share) * (len(times) - 1 - now)
            if share == 0 or (may_stop and share <= 0.5 and repeated < saved):
                return runs[undecided]
        self._finish(machine, times[now], faults, runs, found, tick)
        return runs[:0]


def _in_all_lanes(wires: Bits, width: int) -> Values:
    """Rows of `width` wires, eight to a byte, as a packed array that is the same in every lane."""
    return -np.unpackbits(wires, axis=1, count=width)[:, :, np.newaxis].astype(np.uint64)


def _within(tick: Tick, start: float, scale: float) -> Tick:
    """The tick of a part of the work, which begins at the share `start`."""
    return lambda done: tick(start + scale * done)


def _doubling_gaps(start: int, end: int) -> Iterator[int]:
    """`start`, then 1, 3, 7 and so on after it, below `end`."""
    return (start + (1 << power) - 1 for power in range(max(end - start, 0).bit_length()))


def _last_inputs(phases: Iterator[Phase]) -> dict[str, Values]:
    """The value at which `phases` leave each input."""
    inputs: dict[str, Values] = {}
    for phase in phases:
        inputs |= {name: np.asarray(values) for name, values in phase.held.items()}
        inputs |= {name: values[-1] for name, values in phase.streamed.items()}
    return inputs
