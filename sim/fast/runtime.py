"""The machine code that all designs share: a driver, an interpreter and the memory ports.

A stage, compiled or interpreted, is a function of `batch, shared, wires, own, clocks`. An
interpreted one has its program in `own`, and a compiled one keeps values there.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bitneuron.sim.fast import memories
from bitneuron.sim.fast.gates import MUX
from bitneuron.sim.fast.ir import Routine, Value, module
from bitneuron.sim.fast.layout import IN_USE, PORTS, Field, Op
from bitneuron.sim.fast.target import Target

STAGE = ("ptr", "ptr", "ptr", "ptr", "i64")


class Job(NamedTuple):
    """The arguments of `drive`, which runs the batches from `first` to `end` for `clocks`.

    On each clock it takes the fields `ins`, runs the `stages` and gives the fields `outs`. A stage
    runs `tile` clocks before the next one does, with `clock_bytes` of `wires` for each.

    Time counts the clocks of stages in the order in which they run, every tile as a whole one and
    from batch 0 on. `flips` has rows of a time and the address of a bit to invert after it, in
    order, and then a time of -1.
    """

    memory: int
    batch_bytes: int
    batch_lanes: int
    lanes: int
    first: int
    end: int
    clocks: int
    tile: int
    stages: int
    stage_count: int
    shared: int
    wires: int
    clock_bytes: int
    own: int
    ins: int
    in_count: int
    outs: int
    out_count: int
    flips: int
    time: int


def _numbers(pointer: Value, names: tuple[str, ...]) -> dict[str, Value]:
    return {name: (pointer + 8 * k).load() for k, name in enumerate(names)}


def _pointer(number: Value) -> Value:
    return number.cast("inttoptr", "ptr")


def _mover(target: Target, name: str) -> tuple[Routine, dict[str, Value], Value, Value]:
    """A function of `field, batch, batch_lanes, lanes, lane, clock`, and both ends of its move."""
    f = Routine(target, name, "ptr", "ptr", "i64", "i64", "i64", "i64")
    at, batch, _, _, lane, clock = f.parameters
    field = _numbers(at, Field._fields)
    array = _pointer(field["array"]) + (lane * field["lane_bytes"] + clock * field["clock_bytes"])
    return f, field, batch + field["first"], array


def _take(target: Target) -> Routine:
    f, field, slots, array = _mover(target, "take")
    batch_lanes, lanes = f.parameters[2:4]
    numbers, alike = f.room(f.vector, 64), field["lane_bytes"].equals(0) | lanes.equals(1)
    words, count = target.lanes // 64, alike.choose(f.of(1), lanes)
    for size in (1, 8):
        with f.when(field["item_bytes"].equals(size)):
            whole = field["lane_bytes"].equals(size).choose(count & -words, 0)
            with f.loop(0, whole, words) as k:
                vector = (array + k * size).load(f"<{words} x i{8 * size}>")
                (numbers + k * 8).store(vector.cast("zext", f.vector) if size < 8 else vector)
            with f.loop(whole, count) as k:
                item = (array + k * field["lane_bytes"]).load(f"i{8 * size}")
                (numbers + k * 8).store(item.sized(64))
    with f.when(batch_lanes.equals(1), then="ret void"):
        slots.store(numbers.load())
    with f.when(alike, then="ret void"):
        f.call("broadcast", slots, field["width"], numbers.load())
    f.call("to_slots", slots, field["width"], numbers)
    return f


def _give(target: Target) -> Routine:
    f, field, slots, array = _mover(target, "give")
    batch_lanes, lanes = f.parameters[2:4]
    mask, sign = (f.of(1) << field["width"]) - 1, field["sign"]
    with f.when(batch_lanes.equals(1), then="ret void"):
        array.store((slots.load() & mask ^ sign) - sign)
    with f.when(lanes.equals(1), then="ret void"):
        number = f.variable(0)
        with f.loop(0, field["width"]) as k:
            number.store(number.load() | (slots.slot(k).load() & 1) << k)
        array.store((number.load() ^ sign) - sign)
    numbers = f.room(f.vector, 64)
    f.call("to_words", slots, field["width"], numbers)
    words, masks, signs = target.lanes // 64, mask.splat(), sign.splat()
    with f.loop(0, whole := lanes & -words, words) as k:
        vector = (numbers + k * 8).load(f.vector)
        (array + k * 8).store((vector & masks ^ signs) - signs)
    with f.loop(whole, lanes) as k:
        (array + k * 8).store(((numbers + k * 8).load() & mask ^ sign) - sign)
    return f


def _drive(target: Target) -> Routine:
    f = Routine(target, "drive", "ptr")
    job = _numbers(f.parameters[0], Job._fields)
    memory, shared, wires, own = (
        _pointer(job[name]) for name in ("memory", "shared", "wires", "own")
    )
    flips, time = f.variable(_pointer(job["flips"])), f.variable(job["time"])
    with f.loop(job["first"], job["end"]) as number:
        batch, lane = memory + number * job["batch_bytes"], number * job["batch_lanes"]
        lanes = job["batch_lanes"].least(job["lanes"] - lane)

        def move(mover: str, way: str, clock: Value) -> None:
            with f.loop(0, job[f"{way}_count"]) as k:
                field = _pointer(job[f"{way}s"]) + k * (8 * len(Field._fields))
                f.call(mover, field, batch, job["batch_lanes"], lanes, lane, clock)

        with f.loop(0, job["clocks"], job["tile"]) as start:
            move("take", "in", start)
            length = job["tile"].least(job["clocks"] - start)
            with f.loop(0, job["stage_count"]) as stage:
                run, done = (_pointer(job["stages"]) + stage * 8).load("ptr"), f.variable(0)
                again = f.label()
                flip, clock = flips.load("ptr"), done.load()
                struck = flip.load() - time.load()
                stop = struck.least(length - 1) + 1
                with f.when(clock < stop):
                    f.call(
                        run, batch, shared, wires + clock * job["clock_bytes"], own, stop - clock
                    )
                with f.when(struck < length, then=again):
                    word = memory + ((bit := (flip + 8).load()) >> 6 << 3)
                    word.store(word.load() ^ f.of(1) << (bit & 63))
                    flips.store(flip + 16)
                    done.store(stop)
                time.store(time.load() + job["tile"])
            move("give", "out", start)
    return f


def _interpret(target: Target) -> Routine:
    f = Routine(target, "interpret", *STAGE)
    slots, shared, _, program, clocks = f.parameters
    tables = -(np.arange(256, dtype=np.int64)[:, np.newaxis] >> np.arange(8) & 1)
    counter, left, again = f.variable(program), f.variable(clocks), f.label()
    row = counter.load("ptr")
    op, d, a, b, c = ((row + 4 * k).load("i32").sized(64) for k in range(5))
    counter.store(row + 20)
    with f.when(op < Op.BLOCK, then=again):
        table = f.constant(tables.tobytes()) + op * 64
        values = [(table + 8 * k).load().splat() for k in range(8)]
        for select in slots[a], slots[b], slots[c]:
            pairs = zip(values[1::2], values[::2], strict=True)
            values = [f.gate(MUX, select, one, zero) for one, zero in pairs]
        slots[d] = values[0]
    with f.when(op.equals(Op.BLOCK), then=again):
        counter.store(row + (d + 1) * 20)
        some = [(slots[slot] & slots[IN_USE]).any() for slot in (a, b, c)]
        with f.when(some[0] & some[1] & ~some[2]):
            counter.store(row + 20)
    for port in PORTS:
        with f.when(op.equals(port), then=again):
            f.call(port.name.lower(), slots, shared, a, d)
    counter.store(program)
    left.store(left.load() - 1)
    with f.when(left.load().differs(0), then=again):
        pass
    return f


def text(target: Target) -> str:
    """The runtime's module."""
    own: Iterator[Routine] = (make(target) for make in (_take, _give, _drive, _interpret))
    return module([*memories.functions(target), *own])
