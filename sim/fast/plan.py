"""The choice of engine: which of several ways to run a design is quickest for a job.

The simulator runs many copies of a circuit at once, each called a *lane*. It has three back ends,
which all give the same results:

- The *interpreter* runs bytecode, with one lane in each bit of a SIMD register. It starts at once.
- *SIMD* code is the same gates, compiled. It is several times quicker, but compiling takes time.
- *Scalar* code is compiled for one lane, with each signal an ordinary integer. It runs the lanes
  one after another, and wins for a few lanes of wide arithmetic.

The first two may be *speculative*. A compiled *fast path* then assumes that the circuit's control
signals, such as enables and resets, have their usual values. It runs every clock on which they do,
and hands the others to the interpreter or to the ordinary SIMD code, which is called *general* as
it assumes nothing. Most long jobs have so few of those clocks that the interpreter is enough.

A `Plan` names one way to run. A `Planner` picks one by tiered compilation, as a JIT compiler does:
it counts the work that some code could have done, and compiles it once that passes a threshold.

Work is counted in *batch-clocks*: one clock cycle of as many lanes as one SIMD register holds.
Compile time and run time both grow in proportion to the circuit, so one threshold suits any size.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

from bitneuron.sim.fast.target import Target

COMPILE_THRESHOLD = 50_000
"""Batch-clocks. Compiling a gate takes about as long as interpreting it this many times."""
SPECULATION_THRESHOLD = 500_000
"""Batch-clocks. A fast path saves a third of each, and takes a third longer to compile."""
UNIFORM_THRESHOLD = COMPILE_THRESHOLD
"""The same with memory ports, whose fast path takes no longer to compile than the general code."""
LATE_SPECULATION_FACTOR = 4
"""Once there is general code, a fast path must repay all its compiling, and not only that third."""
COMPILE_TO_LOAD_RATIO = 100
"""Compiling takes about this many times as long as loading the result from the cache on disk."""
SHORT_VECTOR_LANES = 128
"""Up to this many lanes use 128-bit registers, which are stored faster and fill less cache."""
MAX_UNROLLED_INSTRUCTIONS = 9000
"""A circuit with more bytecode gains nothing by unrolling: it would miss the instruction cache."""
MEMORY_PORT_COST = 500
"""One access of a memory port in SIMD code costs about this many machine instructions."""


class Backend(Enum):
    """A kind of code that runs a circuit."""

    INTERPRETER = auto()
    SIMD = auto()
    SCALAR = auto()


@dataclass(frozen=True)
class Plan:
    """One way to run a circuit: a back end, and how many lanes its code advances together."""

    backend: Backend
    batch_lanes: int
    speculative: bool = False


@dataclass(frozen=True)
class Workload:
    """A job: `lanes` copies of the circuit, each advanced by `clocks` clock cycles."""

    lanes: int
    clocks: int
    streaming: bool = False
    """Whether the job drives inputs or records outputs on every clock, or injects faults as it
    runs. A fast path cannot stop for that."""
    packed: bool = False
    """Whether pins come as one bit for each lane, which scalar code cannot read or write."""

    def batch_clocks(self, target: Target) -> int:
        """The amount of work. A batch that is not full takes as long as a full one."""
        return math.ceil(self.lanes / target.lanes) * self.clocks


@dataclass(frozen=True)
class CircuitSize:
    """What one clock cycle of a circuit takes, from which the back ends' speeds are estimated."""

    bytecode_instructions: int
    memory_ports: int
    scalar_instructions: float
    """The machine instructions for one lane, or infinity if there can be no scalar code."""

    @property
    def has_fast_path(self) -> bool:
        """Whether speculative code can help.

        With memory ports, the fast path assumes that all lanes have the same control signals and
        addresses, and works those out only once. That pays in a circuit of any size. Without, it
        unrolls the loop over clocks, which pays only in a small circuit.
        """
        return self.memory_ports > 0 or self.bytecode_instructions <= MAX_UNROLLED_INSTRUCTIONS

    def simd_instructions(self, target: Target) -> float:
        """The machine instructions for one batch, whatever the number of lanes in it."""
        # About half of the bytecode is gates, and the rest stores to the circuit's flip-flops.
        gates = stores = self.bytecode_instructions / 2
        instructions = gates * target.instructions_per_gate + stores
        if self.bytecode_instructions > MAX_UNROLLED_INSTRUCTIONS:
            instructions *= 2  # Code of this size misses the cache, and runs at half the speed.
        return instructions + MEMORY_PORT_COST * self.memory_ports


def scalar_is_quicker(circuit: CircuitSize, target: Target, lanes: int) -> bool:
    """Whether running `lanes` one after another takes fewer instructions than one SIMD batch."""
    return lanes * circuit.scalar_instructions <= circuit.simd_instructions(target)


def compiled_plan(circuit: CircuitSize, target: Target, workload: Workload) -> Plan:
    """The compiled code that suits a workload on the instruction set `target`."""
    few_lanes = workload.lanes <= SHORT_VECTOR_LANES
    if few_lanes and not workload.packed and scalar_is_quicker(circuit, target, workload.lanes):
        return Plan(Backend.SCALAR, batch_lanes=1)
    return Plan(Backend.SIMD, SHORT_VECTOR_LANES if few_lanes else target.lanes)


class Planner:
    """Chooses a plan for each workload of one circuit, and has its code made when that pays.

    `make_ready(plan, may_compile)` loads a plan's code from the cache on disk, or else compiles it
    if it may. It returns whether the code is ready. That is never so for a speculative plan if the
    circuit's control signals allow no fast path.
    """

    def __init__(
        self, circuit: CircuitSize, target: Target, make_ready: Callable[[Plan, bool], bool]
    ) -> None:
        self._circuit, self._target, self._make_ready = circuit, target, make_ready
        self._ready: set[Plan] = set()
        self._failed: set[tuple[Plan, bool]] = set()
        self._work = Counter[Plan]()
        """The batch-clocks so far that each plan's code could have run."""

    def choose(self, workload: Workload) -> Plan:
        """The plan for a workload that is about to run, whose code is ready when this returns."""
        work = workload.batch_clocks(self._target)
        general = compiled_plan(self._circuit, self._target, workload)
        fast = Plan(Backend.INTERPRETER, general.batch_lanes, speculative=True)
        suits = general.backend is Backend.SIMD and self._circuit.has_fast_path
        may_speculate = suits and not workload.streaming
        if may_speculate and self._is_worthwhile(fast, work, self._speculation_threshold(general)):
            has_general = self._is_worthwhile(general, 0, COMPILE_THRESHOLD)
            return replace(general, speculative=True) if has_general else fast
        if self._is_worthwhile(general, work, COMPILE_THRESHOLD):
            return general
        # SIMD code that an earlier workload paid for is not the best, but beats the interpreter.
        for batch_lanes in (SHORT_VECTOR_LANES, self._target.lanes):
            fallback = Plan(Backend.SIMD, batch_lanes)
            is_wide_enough = batch_lanes >= min(workload.lanes, self._target.lanes)
            if fallback in self._ready and is_wide_enough:
                return fallback
        # Beside a fast path, the interpreter takes its width, so that the state need not move.
        width = fast.batch_lanes if fast in self._ready else self._target.lanes
        return Plan(Backend.INTERPRETER, width)

    def announce(self, workload: Workload) -> None:
        """Make ready now the plan for a workload that will be run later, in several parts."""
        so_far = self._work.copy()
        self.choose(workload)
        self._work = so_far  # Each part counts as it runs.

    def count_fallback(self, batch_lanes: int, batch_clocks: int) -> None:
        """Count work that a fast path has left to the other code."""
        self._work[Plan(Backend.SIMD, batch_lanes)] += batch_clocks

    def _speculation_threshold(self, general: Plan) -> int:
        if general in self._ready:
            return LATE_SPECULATION_FACTOR * SPECULATION_THRESHOLD
        return UNIFORM_THRESHOLD if self._circuit.memory_ports else SPECULATION_THRESHOLD

    def _is_worthwhile(self, plan: Plan, work: int, threshold: int) -> bool:
        """Add to a plan's work, make it ready if that pays now, and say whether it is ready."""
        self._work[plan] += work
        if plan not in self._ready and self._work[plan] * COMPILE_TO_LOAD_RATIO >= threshold:
            attempt = plan, self._work[plan] >= threshold
            if attempt not in self._failed and self._make_ready(*attempt):
                self._ready.add(plan)
            else:
                self._failed.add(attempt)
        return plan in self._ready
