"""Engines: the code of one `Plan`, made, cached on disk and loaded into this process."""

import ctypes
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from bitneuron.sim.fast import runtime
from bitneuron.sim.fast.ir import module
from bitneuron.sim.fast.layout import (
    ACTIVE_LANES,
    BatchLayout,
    FastPath,
    ObjectCode,
    Program,
    Streams,
)
from bitneuron.sim.fast.logic import Logic
from bitneuron.sim.fast.plan import Backend, Plan
from bitneuron.sim.fast.program import make_program
from bitneuron.sim.fast.scalar import ScalarCode, instructions_per_clock
from bitneuron.sim.fast.target import Library, Target
from bitneuron.sim.fast.transfers import aligned
from bitneuron.sim.runners import ports
from bitneuron.sim.runners.ports import Bits
from bitneuron.support.aliases import Integers
from bitneuron.support.cache import Entry, source_digest
from bitneuron.support.collector import without_collection
from bitneuron.support.progress import Progress

_INTERPRETER_SLOWDOWN = 8
"""About how many times as long a gate takes in bytecode as it does compiled."""


def cache_entry(kind: str, target: Target, *content: str | bytes) -> Entry:
    """The place in the cache of what this package makes from `content`."""
    tools = sys.version, llvmlite.__version__, np.__version__, target
    source = source_digest(Path(__file__).parent, ports.__file__)
    return Entry(kind, [repr(tools), source, *content])


def cached_object[T](entry: Entry, make: Callable[[], T]) -> T:
    """What `make` returns, from `entry` if that has been written."""
    if (data := entry.read()) is not None:
        stored: T = pickle.loads(data)
        return stored
    with without_collection():
        result = make()
    entry.write(pickle.dumps(result))
    return result


@cache
def _runtime(target: Target) -> Library:
    entry = cache_entry("runtime", target)
    code = cached_object(entry, lambda: target.compile(runtime.text(target), simplify=True))
    return Library(target, [code])


@dataclass(frozen=True)
class Build:
    """What compiling a back end gives, as it is stored in the cache."""

    code: ObjectCode
    scalar_layout: BatchLayout | None = None
    scalar_image: bytes = b""
    """The memory of a scalar lane at power-on."""


class Engine:
    """A design's code, ready for a `Machine`. Without a `build`, it is the interpreter."""

    def __init__(
        self, target: Target, program: Program, build: Build | None, fast_path: FastPath | None
    ) -> None:
        self.program, self.is_interpreter, self.fast_path = program, build is None, fast_path
        self._build = build = build or Build(ObjectCode([], ["interpret"]))
        self.code, self.layout = build.code, build.scalar_layout or program.layout
        library = _runtime(target)
        if objects := [*self.code.objects, *(fast_path.objects if fast_path else ())]:
            library = Library(target, [*library.objects, *objects])
        self._library = library  # The addresses are good for as long as it lives.

        def addresses(*names: str) -> Integers:
            return np.array([library.address(name) for name in names], np.int64)

        self.drive: Callable[[Any], None] = ctypes.CFUNCTYPE(None, ctypes.POINTER(runtime.Job))(
            library.address("drive")
        )
        self.clock_stages = addresses(*self.code.stages)
        self.fast_path_address = library.address("fast_path") if fast_path else None
        self.settle_stage = addresses("settle" if build.scalar_layout else "interpret")

    def clock_cost(self, lanes: int) -> int:
        """Roughly the instructions of one clock of one batch, in a machine of `lanes`."""
        gates = len(self.program.clock) * (_INTERPRETER_SLOWDOWN if self.is_interpreter else 1)
        return gates + self.program.port_bits * min(lanes, self.layout.lanes)

    def power_on(self, lanes: int) -> Bits:
        """New memory for a machine of `lanes`, with a row for each batch."""
        batch_lanes, size, program = self.layout.lanes, self.layout.size, self.program
        count = -(-lanes // batch_lanes)
        batches = aligned(count * size).reshape(count, size)
        if self._build.scalar_layout:
            batches[:] = np.frombuffer(self._build.scalar_image, np.uint8)
            return batches
        slots = batches.reshape(count, len(program.init), batch_lanes // 8)
        slots[0] = program.init[:, np.newaxis] * np.uint8(0xFF)
        for _, offset, rows in program.images:
            ram = batches[0, offset : offset + batch_lanes * rows.size]
            ram.reshape(len(rows), batch_lanes, -1)[:] = rows[:, np.newaxis]
        batches[1:] = batches[0]
        in_last_batch = np.arange(batch_lanes) <= (lanes - 1) % batch_lanes
        slots[-1, ACTIVE_LANES] = np.packbits(in_last_batch, bitorder="little")
        return batches


class Engines:
    """The engines of one design, by plan.

    `streams` names the pins that are driven or recorded on every clock, stochastic or not. `key` is
    a hash of that and `logic`.
    """

    def __init__(
        self, logic: Logic, streams: Streams, key: bytes, target: Target, progress: Progress
    ) -> None:
        self._logic, self._streams, self._key, self._target = logic, streams, key, target
        self.progress = progress
        self._programs: dict[int, tuple[Program, dict[int, Integers], float]] = {}
        self._builds: dict[Plan, Build] = {}
        self._fast_paths: dict[int, FastPath | None] = {}
        self._engines: dict[Plan, Engine] = {}
        self.program, self.state_bits, self.scalar_instructions = self._lowered(target)

    def __getitem__(self, plan: Plan) -> Engine:
        """The engine of a plan whose code has been made ready."""
        if plan not in self._engines:
            target, build = (
                self._target_of(plan),
                self._builds.get(replace(plan, speculative=False)),
            )
            fast_path = self._fast_paths[plan.batch_lanes] if plan.speculative else None
            self._engines[plan] = Engine(target, self._lowered(target)[0], build, fast_path)
        return self._engines[plan]

    def make_ready(self, plan: Plan, may_compile: bool) -> bool:
        """Load a plan's fast path, or else its back end's code, and say whether there is any."""
        entry, target = (
            cache_entry("engine", self._target, self._key, repr(plan)),
            self._target_of(plan),
        )
        if not may_compile and entry.read() is None:
            return False
        if plan.speculative:
            found = self._fast_paths[target.lanes] = cached_object(
                entry, lambda: self._fast_path(target)
            )
            return found is not None
        self._builds[plan] = cached_object(entry, lambda: self._build(plan.backend, target))
        return True

    def _target_of(self, plan: Plan) -> Target:
        is_scalar = plan.backend is Backend.SCALAR
        return self._target if is_scalar else replace(self._target, lanes=plan.batch_lanes)

    def _lowered(self, target: Target) -> tuple[Program, dict[int, Integers], float]:
        """The program for vectors of that size, the state's bits, and the scalar code's size."""

        def lower() -> tuple[Program, dict[int, Integers], float]:
            program, state_bits = make_program(self._logic, self._streams.recorded, target.lanes)
            return program, state_bits, instructions_per_clock(self._logic)

        if target.lanes not in self._programs:
            entry = cache_entry("program", target, self._key)
            self._programs[target.lanes] = cached_object(entry, lower)
        return self._programs[target.lanes]

    def _fast_path(self, target: Target) -> FastPath | None:
        from bitneuron.sim.fast.compiler import compile_fast_path

        self.progress("compiling", 0)
        return compile_fast_path(self._logic, target, self.progress)

    def _build(self, backend: Backend, target: Target) -> Build:
        from bitneuron.sim.fast.compiler import compile_general

        self.progress("compiling", 0)
        if backend is Backend.SIMD:
            return Build(compile_general(self._logic, self._streams, target, self.progress))
        scalar = ScalarCode(self._logic, self.state_bits, self._streams.recorded, target)
        compiled = target.compile(module([scalar.settle, scalar.clock]), simplify=True)
        return Build(ObjectCode([compiled], [scalar.clock.name]), scalar.layout, scalar.image)
