"""The choice of engine: which of several ways to run a design is quickest for a job.

The simulator runs many copies of a circuit at once, each called a *lane*. It has three back ends,
which all give the same results:

- The *interpreter* runs bytecode, with one lane in each bit of a SIMD register. It starts at once.
- *SIMD* code is the same gates, compiled. It is several times quicker, but compiling takes time.
  It may be *speculative*: it then has a fast path that assumes something of the circuit's control
  signals, such as enables and resets, and falls back to the general code where that is not so.
- *Scalar* code is compiled for one lane, with each signal an ordinary integer. It runs the lanes
  one after another, and wins for a few lanes of wide arithmetic.

A `Plan` names one way to run. `candidate_plans` lists those that suit a job, quickest first. A
`Planner` picks among them by tiered compilation, as a JIT compiler does: it counts the work that
each plan could have done, and compiles a plan once that count passes its threshold.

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
SPECULATION_THRESHOLD = 5_000_000
"""Batch-clocks after which a fast path has repaid its compiling, by saving a third of each."""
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

    @property
    def compile_threshold(self) -> int:
        """The batch-clocks of work that make it worth compiling."""
        return SPECULATION_THRESHOLD if self.speculative else COMPILE_THRESHOLD


@dataclass(frozen=True)
class Workload:
    """A job: `lanes` copies of the circuit, each advanced by `clocks` clock cycles."""

    lanes: int
    clocks: int
    streaming: bool = False
    """Whether inputs are fed in, or outputs recorded, on every clock."""
    packed: bool = False
    """Whether those come as one bit for each lane, which scalar code cannot read or write."""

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


def candidate_plans(circuit: CircuitSize, target: Target, workload: Workload) -> list[Plan]:
    """The compiled plans that suit a workload on the instruction set `target`, quickest first."""
    few_lanes = workload.lanes <= SHORT_VECTOR_LANES
    if few_lanes and not workload.packed and scalar_is_quicker(circuit, target, workload.lanes):
        return [Plan(Backend.SCALAR, batch_lanes=1)]
    batch_lanes = SHORT_VECTOR_LANES if few_lanes else target.lanes
    general = Plan(Backend.SIMD, batch_lanes)
    # A fast path runs many clocks without a break, so it cannot stop to move inputs and outputs.
    if circuit.has_fast_path and not workload.streaming:
        return [Plan(Backend.SIMD, batch_lanes, speculative=True), general]
    return [general]


class Planner:
    """Chooses a plan for each workload of one circuit, and has its code made when that pays.

    `compile_plan(plan)` makes a plan's code ready to run, from the cache on disk if it is there.
    `load_if_cached(plan)` does so only if it is there, and returns whether it was.
    """

    def __init__(
        self,
        circuit: CircuitSize,
        target: Target,
        compile_plan: Callable[[Plan], None],
        load_if_cached: Callable[[Plan], bool],
    ) -> None:
        self._circuit, self._target = circuit, target
        self._compile_plan, self._load_if_cached = compile_plan, load_if_cached
        self._ready: set[Plan] = set()
        self._not_cached: set[Plan] = set()
        self._work = Counter[Plan]()
        """The batch-clocks so far of the workloads that each plan was a candidate for."""

    def choose(self, workload: Workload) -> Plan:
        """The plan for a workload that is about to run, whose code is ready when this returns."""
        work = workload.batch_clocks(self._target)
        candidates = candidate_plans(self._circuit, self._target, workload)
        for plan in candidates:
            self._work[plan] += work
        for plan in candidates:
            if plan in self._ready or self._make_ready_if_worthwhile(plan):
                # Speculative code comes with the general code that it falls back to.
                self._ready |= {plan, replace(plan, speculative=False)}
                return plan
        # SIMD code that an earlier workload paid for is not the best, but beats the interpreter.
        for batch_lanes in (SHORT_VECTOR_LANES, self._target.lanes):
            fallback = Plan(Backend.SIMD, batch_lanes)
            is_wide_enough = batch_lanes >= min(workload.lanes, self._target.lanes)
            if fallback in self._ready and is_wide_enough:
                return fallback
        return Plan(Backend.INTERPRETER, self._target.lanes)

    def announce(self, workload: Workload) -> None:
        """Make ready now the plan for a workload that will be run later, in several parts."""
        self.choose(workload)
        for plan in candidate_plans(self._circuit, self._target, workload):
            self._work[plan] -= workload.batch_clocks(self._target)  # Each part counts as it runs.

    def _make_ready_if_worthwhile(self, plan: Plan) -> bool:
        """Compile a plan that is past its threshold, or load one that has paid for loading."""
        work = self._work[plan]
        if work >= plan.compile_threshold:
            self._compile_plan(plan)
            return True
        if work * COMPILE_TO_LOAD_RATIO >= plan.compile_threshold and plan not in self._not_cached:
            if self._load_if_cached(plan):
                return True
            self._not_cached.add(plan)
        return False
