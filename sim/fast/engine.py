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
from bitneuron.sim.fast.layout import ACTIVE_LANES, BatchLayout, ObjectCode, Program, Streams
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
    """What compiling a plan gives, as it is stored in the cache."""

    code: ObjectCode
    program: Program | None = None
    """The design for short vectors, whose slots are smaller than the interpreter's."""
    scalar_layout: BatchLayout | None = None
    scalar_image: bytes = b""
    """The memory of a scalar lane at power-on."""


class Engine:
    """A design's code, ready for a `Machine`. Without a `build`, it is the interpreter."""

    def __init__(self, target: Target, program: Program, build: Build | None = None) -> None:
        self.target, self.program, self.is_interpreter = target, program, build is None
        self._build = build = build or Build(ObjectCode([], ["interpret"]))
        self.code, self.layout = build.code, build.scalar_layout or program.layout
        library = _runtime(target)
        if self.code.objects:
            library = Library(target, [*library.objects, *self.code.objects])
        self._library = library  # The addresses are good for as long as it lives.

        def addresses(*names: str) -> Integers:
            return np.array([library.address(name) for name in names], np.int64)

        self.drive: Callable[[Any], None] = ctypes.CFUNCTYPE(None, ctypes.POINTER(runtime.Job))(
            library.address("drive")
        )
        self.clock_stages = addresses(*self.code.stages)
        self.speculative_stage = addresses("speculative") if self.code.speculative else None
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
    """The engines of one design, by plan. `key` is a hash of `logic` and `streams`."""

    def __init__(
        self, logic: Logic, streams: Streams, key: bytes, target: Target, progress: Progress
    ) -> None:
        self._logic, self._streams, self._key, self._target = logic, streams, key, target
        self.progress = progress

        def lower() -> tuple[Program, dict[int, Integers], float]:
            program, state_bits = make_program(logic, streams.recorded, target.lanes)
            return program, state_bits, instructions_per_clock(logic)

        entry = cache_entry("program", target, key)
        program, self.state_bits, self.scalar_instructions = cached_object(entry, lower)
        self.interpreter = Engine(target, program)
        self._engines = {Plan(Backend.INTERPRETER, target.lanes): self.interpreter}

    def __getitem__(self, plan: Plan) -> Engine:
        return self._engines[plan]

    def load_if_cached(self, plan: Plan) -> bool:
        """Load a plan's engine if that takes no compiling, and say whether it was loaded."""
        plans = {plan, replace(plan, speculative=False)} - self._engines.keys()
        if any(self._entry(each).read() is None for each in plans):
            return False
        self.compile(plan)
        return True

    def compile(self, plan: Plan) -> None:
        """Load a plan's engine, and compile it first unless it is in the cache."""
        if plan in self._engines:
            return
        target, program = self._target, self.interpreter.program
        if plan.backend is Backend.SIMD:
            target = replace(target, lanes=plan.batch_lanes)
        general = None
        if plan.speculative:
            self.compile(replace(plan, speculative=False))
            general = self._engines[replace(plan, speculative=False)]
            program = general.program
        build = cached_object(self._entry(plan), lambda: self._build(plan, target, general))
        self._engines[plan] = Engine(target, build.program or program, build)

    def _entry(self, plan: Plan) -> Entry:
        return cache_entry("engine", self._target, self._key, repr(plan))

    def _build(self, plan: Plan, target: Target, general: Engine | None) -> Build:
        from bitneuron.sim.fast.compiler import compile_general, compile_speculative

        logic, recorded, progress = self._logic, self._streams.recorded, self.progress
        progress("compiling", 0)
        if plan.backend is Backend.SCALAR:
            scalar = ScalarCode(logic, self.state_bits, recorded, target)
            compiled = target.compile(module([scalar.settle, scalar.clock]), simplify=True)
            code = ObjectCode([compiled], [scalar.clock.name])
            return Build(code, scalar_layout=scalar.layout, scalar_image=scalar.image)
        if general:
            return Build(compile_speculative(logic, general.code, target, progress))
        program = None
        if target != self._target:
            program, _ = make_program(logic, recorded, target.lanes)
        return Build(compile_general(logic, self._streams, target, progress), program)
