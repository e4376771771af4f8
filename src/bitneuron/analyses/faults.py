"""Fault injection in the simulator, with a different fault in each lane. The RTL is not changed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bitneuron.analyses.run import settings_for
from bitneuron.designs.design import Design
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.fast.machine import cores
from bitneuron.sim.fast.runner import start_run
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import BitneuronError, ParameterError, require_range
from bitneuron.support.progress import Progress, quiet

MAX_PAIRS = 1 << 16
MEMORY_BITS = 256
"""How many of a larger memory's bits are struck one at a time. They are drawn at random."""
MAX_FLIPS = 1 << 27
_FLIPS_AT_ONCE = 1 << 22

Strikes = tuple[Integers, Integers, Integers]
"""For each flip: its column of the machine's state, its lane, and the clocks before it."""


@dataclass(frozen=True)
class Harm:
    """What the faults of one register, or at one rate, did in `runs` runs.

    `hangs` of them had not ended in twice their time. Over the others, `error` is the
    root-mean-square change of the outputs, `worst` the largest, and `changed` the share of runs
    whose highest output became another, which for a classifier is its answer.
    """

    runs: int
    hangs: int
    error: float
    worst: float
    changed: float

    @classmethod
    def of(cls, outputs: Floats, calm: Floats) -> Harm:
        """From the `outputs` of runs, NaN where they hung, and what they are without faults."""
        ended = ~np.isnan(outputs[..., 0])
        moves, count = (outputs - calm)[ended], max(int(ended.sum()), 1)
        changed = (outputs.argmax(axis=-1) != calm.argmax(axis=-1))[ended].sum() / count
        error = np.sqrt(np.square(moves).mean(axis=1).sum() / count)
        worst = np.abs(moves).max(initial=0)
        return cls(ended.size, int((~ended).sum()), float(error), float(worst), float(changed))


class Campaign:
    """Runs of `design` on each of `rows`, with faults in the registers that fit a pattern in `at`.

    A pattern also picks wires, unless it ends in `.*`. Without patterns the whole core is struck,
    and with `harness` the generators and counters too. `targets` has the columns of each name.
    """

    def __init__(
        self,
        design: Design,
        rows: Floats,
        *,
        bits: int,
        seed: int,
        at: Sequence[str] = (),
        harness: bool = False,
        progress: Progress = quiet,
    ) -> None:
        self.design, self.rig, self.bits, self.progress = design, design.rig(), bits, progress
        require_range("bits", bits, 1, self.rig.max_bits)
        self.rig.shorten(bits)
        wires = [each.partition("[")[0] for each in at if each.rpartition(".")[2] != "*"]
        self.kernel = Kernel(self.rig, flippable=wires, progress=progress)
        state = self.kernel.state
        chosen = np.concatenate([state.columns(each) for each in at]) if at else None
        self.targets = {
            name: columns
            for name, part in state.items()
            if at or harness or self.rig.part_of(name) == "core"
            if len(
                columns := part.columns if chosen is None else np.intersect1d(part.columns, chosen)
            )
        }
        if not self.targets:
            raise BitneuronError(
                f"{design.title} has no state of its own: name wires with --at, or add --harness"
            )
        self.clocks = self.rig.clocks(bits) - 1
        self.settings = settings_for(design, rows, bits, seed)
        self._rng = np.random.default_rng(point_seed(seed, "faults"))
        self._lanes = self.kernel.lanes_at_once(cores())
        self.calm = self.outputs(np.arange(len(rows)))
        if np.isnan(self.calm).any():
            raise BitneuronError(f"{design.title} does not raise done, even without faults")

    def outputs(self, rows: Integers, flips: Strikes | None = None) -> Floats:
        """The outputs of a run for each of the row numbers `rows`, or NaN where it hangs.

        Clocks are counted from the one that takes `start`.
        """
        machine = Machine(self.kernel, len(rows))
        start_run(machine, self.rig, {name: column[rows] for name, column in self.settings.items()})
        if flips:
            machine.flip(*flips)
        machine.step(self.clocks)
        if not machine.get("done").all():
            machine.step(self.clocks)
        outputs = self.design.decode(
            {name: machine.get(name) for name in self.rig.results}, self.bits
        )
        return np.where(machine.get("done")[:, np.newaxis], outputs, np.nan)

    def _in_parts(
        self, runs: int, size: int, flips: Callable[[Integers], Strikes], stage: str
    ) -> Iterator[Floats]:
        """The outputs of `runs` runs, which take the rows in turn, `size` at a time."""
        for first in range(0, runs, size):
            self.progress(stage, first / runs)
            numbers = np.arange(first, min(first + size, runs))
            yield self.outputs(numbers % len(self.calm), flips(numbers))

    def one_at_a_time(self) -> dict[str, Harm]:
        """Each target's harm, the worst first, from flipping each of its bits once in each row.

        Each row has its own clock for the flip, and those clocks are spread over the run.
        """
        pairs, rng = len(self.calm), self._rng
        # The first clock after `start` restarts the rig, so it would undo any flip before it.
        moments = 1 + (rng.permutation(pairs) + rng.random(pairs)) * (self.clocks - 1) // pairs
        targets = {
            name: rng.permutation(bits)[:MEMORY_BITS]
            if self.kernel.state[name].kind == "memory"
            else bits
            for name, bits in self.targets.items()
        }
        columns = np.concatenate(list(targets.values()))

        def flips(runs: Integers) -> Strikes:
            return columns[runs // pairs], runs - runs[0], moments[runs % pairs].astype(np.int64)

        parts = self._in_parts(len(columns) * pairs, self._lanes, flips, "flipping each bit")
        harms, held = {}, self.calm[:0]
        for name, bits in targets.items():
            while len(held) < len(bits) * pairs:
                held = np.concatenate([held, next(parts)])
            own, held = np.split(held, [len(bits) * pairs])
            harms[name] = Harm.of(own.reshape(len(bits), pairs, -1), self.calm)
        return dict(sorted(harms.items(), key=lambda item: (-item[1].error, -item[1].hangs)))

    def at_rate(self, rate: float) -> Harm:
        """The harm when every target bit flips `rate` times a clock on average, at random."""
        columns, runs = np.concatenate(list(self.targets.values())), len(self.calm)
        each = rate * len(columns) * (self.clocks - 1)
        if not 0 < rate <= 1:
            raise ParameterError(f"a rate must be above 0 and at most 1, not {rate:g}")
        if each * runs > MAX_FLIPS or each > _FLIPS_AT_ONCE:
            raise ParameterError(
                f"a rate of {rate:g} is {each:,.0f} flips a run, and the limit is {MAX_FLIPS:,} "
                f"in all and {_FLIPS_AT_ONCE:,} a run"
            )

        def flips(numbers: Integers) -> Strikes:
            lanes = np.repeat(numbers - numbers[0], self._rng.poisson(each, len(numbers)))
            moments = self._rng.integers(1, self.clocks, len(lanes))
            return self._rng.choice(columns, len(lanes)), lanes, moments

        size = min(self._lanes, int(_FLIPS_AT_ONCE / max(each, 1)))
        parts = self._in_parts(runs, size, flips, f"flipping at {rate:g}")
        return Harm.of(np.concatenate(list(parts)), self.calm)
