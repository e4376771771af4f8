"""The SIMD back end: from logic to object code, on the same slots that the interpreter uses.

The *general* code is right for any state and inputs. A *fast path* is speculative: it assumes
something of the design's control, and checks that as it runs. Where the check fails, the runtime
falls back to the general code or the interpreter, much as a JIT compiler deoptimises. A design with
memory ports gets the fast path of `uniform`, and any other that of `unrolling`.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from bitneuron.sim.fast.emit import Emitter
from bitneuron.sim.fast.ir import Routine, module
from bitneuron.sim.fast.layout import TILE, FastPath, ObjectCode, Streams
from bitneuron.sim.fast.logic import Logic
from bitneuron.sim.fast.lower import Lowering
from bitneuron.sim.fast.stages import Stage
from bitneuron.sim.fast.target import Target
from bitneuron.sim.fast.uniform import with_uniform_control
from bitneuron.sim.fast.unrolling import unrolled
from bitneuron.support.aliases import Integers
from bitneuron.support.progress import Progress

_LINES_PER_MODULE = 4096
"""Code goes to LLVM in pieces of about this size, between which progress is reported."""


def compile_general(
    logic: Logic, streams: Streams, target: Target, progress: Progress
) -> ObjectCode:
    """The stages of a clock."""
    lowered = Lowering(logic, streams.recorded, target.lanes, fast_paths=True)
    streamed = {name: lowered.pins[name] for name in streams.streamed}
    broadcast = {name: lowered.pins[name] for name in streams.broadcast}
    words = {slot: word for word, slot in enumerate(chain(*broadcast.values()))}
    pins = [*chain(*streamed.values(), *lowered.records.values())]
    emitter = Emitter(lowered.circuit, "stage", target, words, pins)

    def offsets(slots_of: dict[str, range]) -> dict[str, int]:
        return {k: emitter.offset_in_buffer(slots[0]) for k, slots in slots_of.items() if slots}

    return ObjectCode(
        _compile(emitter.functions, target, progress),
        emitter.names,
        stage_of_column=_stage_of_each_column(lowered, emitter.partition.stages),
        buffer_stride=emitter.buffer_stride,
        buffer_size=TILE * emitter.buffer_stride + target.lanes,  # Pins are read in eights.
        inputs_in_buffer=offsets(streamed | broadcast),
        records_in_buffer=offsets(lowered.records),
        spill_size=emitter.spill_size,
    )


def compile_fast_path(logic: Logic, target: Target, progress: Progress) -> FastPath | None:
    """The fast path that fits the design, if one does. It records no pins."""
    lowered = Lowering(logic, (), target.lanes)
    speculate = with_uniform_control if lowered.circuit.ports else unrolled
    if (found := speculate(lowered, target)) is None:
        return None
    objects = _compile(found.stages, target, progress)
    objects.append(target.compile(module(found.scalar_functions), simplify=True))
    return FastPath(objects, found.buffer_size, found.spill_size)


def _stage_of_each_column(lowered: Lowering, stages: list[Stage]) -> Integers:
    stage_of_slot = {u.slot: number for number, stage in enumerate(stages) for u in stage.updates}
    stage_of_ram = {k: number for number, stage in enumerate(stages) for k in stage.memories}
    found = []
    for index in lowered.state_cells:
        if slots := lowered.registers.get(index):
            found += [stage_of_slot[slots[bit]] for bit in sorted(slots)]
        else:
            memory = lowered.logic.memory(index)
            found += [stage_of_ram.get(index, 0)] * (memory.width * len(memory.rows))
    return np.array(found)


def _compile(functions: Sequence[Routine], target: Target, progress: Progress) -> list[bytes]:
    modules: list[list[Routine]] = [[]]
    for f in functions:
        if sum(len(each.lines) for each in modules[-1]) > _LINES_PER_MODULE:
            modules.append([])
        modules[-1].append(f)
    objects = []
    for each in modules:
        objects.append(target.compile(module(each)))
        progress("compiling", len(objects) / len(modules))
    return objects
