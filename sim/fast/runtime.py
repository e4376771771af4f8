"""The machine code that all designs share: the driver loop and the bytecode interpreter.

Python fills in a `Job` and calls `drive`, which runs batch after batch without the interpreter
lock. The driver calls *stages*: functions that advance one batch by some clocks, or that do part
of that work. Compiled code has its own, and the bytecode interpreter is one that suits any design.
"""

import ctypes
from ctypes import c_int64, c_void_p
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from bitneuron.sim.fast import memory_ports, transfers, transpose
from bitneuron.sim.fast.gates import MUX
from bitneuron.sim.fast.ir import Routine, Value, module
from bitneuron.sim.fast.layout import ACTIVE_LANES, MEMORY_OPS, TILE, Op
from bitneuron.sim.fast.target import Target
from bitneuron.sim.fast.transfers import Transfer

_INSTRUCTION_SIZE = 20
"""The bytes of an instruction of the bytecode: five 32-bit numbers."""
_LONGEST_BACKOFF = 1024
"""The most clocks of the stages before the fast path is tried again."""


class StageArguments(NamedTuple):
    """What every stage is called with. The interpreter finds its bytecode in `spill`."""

    batch: Value
    constants: Value
    buffer: Value
    spill: Value
    clocks: Value


def stage_function(target: Target, name: str) -> tuple[Routine, StageArguments]:
    """An empty stage, and its parameters."""
    f = Routine(target, name, "ptr", "ptr", "ptr", "ptr", "i64")
    return f, StageArguments(*f.parameters)


class Job(ctypes.Structure):
    """The argument of `drive`: advance some batches of a machine by some clocks.

    For each batch and each tile of clocks, it loads the inputs, runs the stages in turn, and stores
    the outputs. A tile must be one clock, unless all of those lie in the `buffer`.

    With a `fast_path`, there must be no pins to move and no bits to flip. It runs for as long as it
    can, and the stages take over for a while each time that it stops, with exponential backoff.

    Bit flips are scheduled in *ticks*, which count the clocks of stages in the order in which they
    run: from batch 0 on, and every tile as a whole one. `flips` has rows of a tick and the offset
    of a bit to invert after it. They are sorted, and end with a tick of -1.
    """

    _fields_ = (
        # The machine.
        ("memory", c_void_p),
        ("lanes", c_int64),
        ("batch_size", c_int64),
        ("batch_lanes", c_int64),
        # The work.
        ("first_batch", c_int64),
        ("end_batch", c_int64),
        ("clocks", c_int64),
        ("tile", c_int64),
        # The code, and what it is called with.
        ("stages", c_void_p),
        ("stage_count", c_int64),
        ("constants", c_void_p),
        ("buffer", c_void_p),
        ("buffer_stride", c_int64),
        ("spill", c_void_p),
        # A fast path or null, its memory, and the batch-clocks that it has left to the stages.
        ("fast_path", c_void_p),
        ("fast_buffer", c_void_p),
        ("fast_spill", c_void_p),
        ("fallback_clocks", c_int64),
        # Arrays of `Transfer`, and the row of their arrays at which this job begins.
        ("inputs", c_void_p),
        ("input_count", c_int64),
        ("outputs", c_void_p),
        ("output_count", c_int64),
        ("first_clock", c_int64),
        # Faults.
        ("flips", c_void_p),
        ("first_tick", c_int64),
    )


def text(target: Target) -> str:
    """The runtime's module, as LLVM IR."""
    shared = [
        routine
        for part in (transpose, memory_ports, transfers)
        for routine in part.routines(target)
    ]
    return module([*shared, _drive(target), _speculate(target), _interpret(target)])


def _drive(target: Target) -> Routine:
    f = Routine(target, "drive", "ptr")
    job = f.parameters[0].fields(Job)
    with f.when(job.fast_path.differs(f.null), then="ret void"):
        f.call("speculate", *f.parameters)
    next_flip, tick = f.variable(job.flips), f.variable(job.first_tick)
    is_scalar = job.batch_lanes.equals(1)
    with f.loop(job.first_batch, job.end_batch) as number:
        batch, first_lane = job.memory + number * job.batch_size, number * job.batch_lanes
        lanes = job.batch_lanes.least(job.lanes - first_lane)

        def move_pins(mover: str, table: Value, count: Value, start: Value, clocks: Value) -> None:
            with f.loop(0, count) as k, f.loop(0, clocks) as clock:
                transfer = table + k * ctypes.sizeof(Transfer)
                buffer = job.buffer + clock * job.buffer_stride
                row = job.first_clock + start + clock
                f.call(mover, transfer, batch, buffer, is_scalar, first_lane, lanes, row)

        with f.loop(0, job.clocks, job.tile) as start:
            clocks = job.tile.least(job.clocks - start)
            move_pins("load_pin", job.inputs, job.input_count, start, clocks)
            with f.loop(0, job.stage_count) as k:
                stage = (job.stages + k * 8).load("ptr")
                _run_tile(job, stage, batch, clocks, next_flip, tick.load())
                tick.store(tick.load() + job.tile)
            move_pins("store_pin", job.outputs, job.output_count, start, clocks)
    return f


def _speculate(target: Target) -> Routine:
    f = Routine(target, "speculate", "ptr")
    job, count = f.parameters[0].fields(Job), f.parameters[0] + Job.fallback_clocks.offset
    with f.loop(job.first_batch, job.end_batch) as number:
        batch = job.memory + number * job.batch_size
        left, backoff = f.variable(job.clocks), f.variable(0)
        again = f.label()
        fast = StageArguments(batch, job.constants, job.fast_buffer, job.fast_spill, left.load())
        fast_clocks = f.call(job.fast_path, *fast, returns="i64")
        longer = fast_clocks.equals(0).choose(backoff.load() * 2, 0) + TILE
        backoff.store(longer.least(f.of(_LONGEST_BACKOFF)))
        slow_clocks = backoff.load().least(left.load() - fast_clocks)
        with f.loop(0, slow_clocks, job.tile) as start, f.loop(0, job.stage_count) as k:
            clocks = job.tile.least(slow_clocks - start)
            slow = StageArguments(batch, job.constants, job.buffer, job.spill, clocks)
            f.call((job.stages + k * 8).load("ptr"), *slow)
        count.store(count.load() + slow_clocks)
        left.store(left.load() - fast_clocks - slow_clocks)
        f.repeat_if(left.load().differs(0), again)
    return f


def _run_tile(
    job: SimpleNamespace, stage: Value, batch: Value, clocks: Value, next_flip: Value, tick: Value
) -> None:
    """Run a stage for `clocks` from `tick` on, stopping for each flip that falls due."""
    f = stage.f
    done = f.variable(0)
    again = f.label()
    flip, clock = next_flip.load("ptr"), done.load()
    due = flip.load() - tick  # Unsigned, so that the final -1 is far away.
    stop = due.least(clocks - 1) + 1
    with f.when(clock < stop):
        buffer = job.buffer + clock * job.buffer_stride
        f.call(stage, *StageArguments(batch, job.constants, buffer, job.spill, stop - clock))
    with f.when(due < clocks, then=again):
        offset = (flip + 8).load()
        word = job.memory + (offset >> 6) * 8
        word.store(word.load() ^ f.of(1) << (offset & 63))
        next_flip.store(flip + 16)
        done.store(stop)


def _interpret(target: Target) -> Routine:
    f, arguments = stage_function(target, "interpret")
    slots, bytecode = arguments.batch, arguments.spill
    # Each bit of each truth table, as a word of all zeros or all ones.
    tables = -(np.arange(256, dtype=np.int64)[:, np.newaxis] >> np.arange(8) & 1)
    program_counter, clocks_left = f.variable(bytecode), f.variable(arguments.clocks)

    dispatch = f.label()
    instruction = program_counter.load("ptr")
    op, d, a, b, c = ((instruction + 4 * k).load("i32").sized(64) for k in range(5))
    following = instruction + _INSTRUCTION_SIZE
    program_counter.store(following)
    with f.when(op < Op.BRANCH, then=dispatch):
        # A tree of multiplexers looks the table up, so there is no jump to mispredict.
        table = f.constant(tables.tobytes()) + op * 64
        values = [(table + 8 * k).load().splat() for k in range(8)]
        for select in slots[a], slots[b], slots[c]:
            pairs = zip(values[1::2], values[::2], strict=True)
            values = [f.gate(MUX, select, one, zero) for one, zero in pairs]
        slots[d] = values[0]
    with f.when(op.equals(Op.BRANCH), then=dispatch):
        in_a, in_b, in_c = ((slots[slot] & slots[ACTIVE_LANES]).any() for slot in (a, b, c))
        with f.when(~(in_a & in_b & ~in_c)):
            program_counter.store(following + d * _INSTRUCTION_SIZE)
    for port in MEMORY_OPS:
        with f.when(op.equals(port), then=dispatch):
            f.call(port.name.lower(), slots, arguments.constants, a, d)

    program_counter.store(bytecode)  # It is `Op.END`.
    clocks_left.store(clocks_left.load() - 1)
    f.repeat_if(clocks_left.load().differs(0), dispatch)
    return f
