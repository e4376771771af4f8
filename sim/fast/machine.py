"""The stepping interface: many copies of one design, clocked together.

A machine owns the memory of its batches. Each call asks the kernel for the best engine so far,
describes the work as a `Job`, and hands that to the runtime, with the batches shared among threads.
"""

import ctypes
import math
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.sim.fast.engine import Engine
from bitneuron.sim.fast.kernel import Kernel
from bitneuron.sim.fast.layout import TILE
from bitneuron.sim.fast.plan import Workload
from bitneuron.sim.fast.runtime import Job
from bitneuron.sim.fast.transfers import (
    Gather,
    Packed,
    Transfers,
    aligned,
    checked_words,
    pack_lanes,
    unpack_lanes,
)
from bitneuron.sim.runners.ports import Bits, Values
from bitneuron.support.aliases import Integers
from bitneuron.support.errors import ParameterError, require_choice, require_range

_INSTRUCTIONS_PER_CALL = 200_000_000
"""The work in one call of the machine code: a few hundredths of a second, so Ctrl-C is seen."""
_INSTRUCTIONS_WORTH_A_THREAD = 2_000_000
_INSTRUCTIONS_PER_TRANSFER = 1000
_WHOLE_ITERATIONS = 12
"""Clocks that a fast path runs with none left over, however many it has unrolled."""
_BITS_AT_ONCE = 1 << 20
_END_OF_FLIPS = np.array([[-1, 0]])


def cores() -> int:
    """How many threads this process can run at once."""
    return os.process_cpu_count() or 1


class SlicedMemory(NamedTuple):
    """Writable views of a machine's memory."""

    slots: Packed
    """[batches, slots, words]."""
    state_slots: Integers
    """The slot of each column of the state that is bit-sliced."""
    rams: list[tuple[int, Values]]
    """For each RAM that is kept by lane, its cell and [batches, rows, lanes, parts of a row]."""


class Machine:
    """`lanes` independent copies of a kernel's design, which keep their state between calls.

    Values are arrays with one row per lane, as in `bitneuron.sim.runners.ports`, and a single value
    stands for every lane. It starts as at power-on, with each input at its initial value.
    """

    def __init__(self, kernel: Kernel, lanes: int = 1, *, threads: int | None = None) -> None:
        require_range("lanes", lanes, 1, 1 << 24)
        self.kernel, self.lanes, self._threads = kernel, int(lanes), threads or cores()
        self._flips = _FlipQueue()
        self._last_broadcast: dict[str, Packed] = {}
        """The broadcast inputs of the latest clock, which `get` loads only if it must."""
        idle = Workload(self.lanes, clocks=0, streaming=kernel.has_streams)
        self._power_on(kernel.engine_for(idle))

    def set(self, name: str, values: ArrayLike) -> None:
        """Hold an input at `values` from now on."""
        require_choice("input", name, self.kernel.inputs)
        self._last_broadcast.pop(name, None)
        inputs = Transfers(self.lanes)
        inputs.add_input(self.kernel.ports[name], self._engine.layout.pins[name], values)
        self._drive(self._job(inputs, Transfers(self.lanes)))
        self._settled = False

    def get(self, name: str) -> Values:
        """The value of a pin now, as `int64`, or as Python's integers beyond 63 bits."""
        require_choice("pin", name, self.kernel.ports)
        engine, port, outputs = self._engine, self.kernel.ports[name], Transfers(self.lanes)
        values = outputs.add_output(port, engine.layout.pins[name], port.dtype)
        inputs = Transfers(self.lanes)
        while self._last_broadcast:
            each, words = self._last_broadcast.popitem()
            inputs.add_packed_input(self.kernel.ports[each], engine.layout.pins[each], words)
        job = self._job(inputs, outputs)
        if not self._settled:
            job.stages, job.stage_count = engine.settle_stage.ctypes.data, 1
            job.spill = engine.program.settle.ctypes.data
        self._drive(job)
        self._settled = True
        return values()

    def step(
        self,
        clocks: int = 1,
        inputs: Mapping[str, ArrayLike | Gather] | None = None,
        on_progress: Callable[[int], None] | None = None,
        *,
        packed: bool = False,
    ) -> dict[str, Values]:
        """Run `clocks` clock edges, and return each recorded pin as it was before each of them.

        `inputs` gives every streamed input, and any other. Those and the records have a row per
        clock, and in it one per lane. A record has the narrowest type that holds its pin.

        With `packed`, both are instead `uint64` arrays of [clocks, wires, words], with a bit for
        each lane as `pack_lanes` gives. That takes no work for each lane. A broadcast input has
        one word, and any other may be a `Gather`.

        `on_progress` is told the clocks done, many times a second.
        """
        kernel, inputs = self.kernel, inputs or {}
        require_range("clocks", clocks, 0, 1 << 62)
        if not inputs.keys() >= set(needed := kernel.streamed + kernel.broadcast):
            raise ParameterError(f"step needs the streamed inputs: {', '.join(needed)}")
        if kernel.broadcast and not packed:
            raise ParameterError("a kernel with broadcast inputs needs packed=True")
        clocks, streaming = int(clocks), bool(inputs or kernel.recorded or self._flips)
        workload = Workload(self.lanes, clocks, streaming, packed)
        self._switch_to(kernel.engine_for(workload))
        loads, broadcast = self._loads(inputs, clocks, packed)
        stores, records = self._stores(clocks, packed)

        job, done, is_fast = self._job(loads, stores), 0, False
        transfers = len(loads) + len(stores)
        tile = TILE if loads.all_in_buffer and stores.all_in_buffer else 1
        while done < clocks:
            most_clocks, threads = self._size_of_call(clocks - done, transfers, is_fast)
            # Broadcast inputs are put in the buffer once for all batches, so a call is one tile.
            job.first_clock, job.clocks = done, min(most_clocks, tile) if broadcast else most_clocks
            is_tiled = transfers or broadcast or len(self._engine.clock_stages) > 1
            job.tile = min(tile, job.clocks) if is_tiled else job.clocks
            left = self._clock(job, broadcast, threads)
            if self._engine.fast_path:
                is_fast = left * TILE < job.clocks * len(self._batches)
                # What it leaves may pay for compiled code, which has the same layout.
                kernel.planner.count_fallback(job.batch_lanes, left)
                self._switch_to(kernel.engine_for(replace(workload, clocks=0)))
            done += job.clocks
            if on_progress:
                on_progress(done)
        if clocks and self._engine.code.inputs_in_buffer:
            # Inputs keep their last values. A job without a buffer loads them into the batches.
            job = self._job(loads, Transfers(self.lanes))
            job.first_clock = clocks - 1
            self._drive(job)
            self._last_broadcast = {name: words[-1:].copy() for name, words in broadcast.items()}
        return {name: values() for name, values in records.items()}

    @property
    def state(self) -> Bits:
        """Every register and memory bit that can reach a pin, as 0s and 1s, a row per lane.

        It is a read-only copy: assign to `state`, or use `flip`. `Kernel.state` names its columns.
        """
        bits = np.ascontiguousarray(unpack_lanes(self.packed_state, self.lanes).T)
        bits.flags.writeable = False
        return bits

    @state.setter
    def state(self, bits: Bits) -> None:
        shape = self.lanes, len(self._engine.layout.addresses)
        try:
            wanted = np.broadcast_to(np.asarray(bits).astype(bool), shape)
        except ValueError:
            raise ParameterError(f"state must have the shape {shape}") from None
        same_in_all_lanes = wanted.strides[0] == 0
        if same_in_all_lanes:
            self.packed_state = -wanted[0, :, np.newaxis].astype(np.uint64)
        else:
            self.packed_state = pack_lanes(wanted.T)

    @property
    def packed_state(self) -> Packed:
        """`state` as [columns, words], with a bit for each lane. Spare bits may be anything."""
        sliced, slots, others = self._columns_by_layout()
        words = np.empty((len(sliced), -(-self.lanes // 64)), np.uint64)
        if len(slots):
            by_column = self._slots().take(slots, axis=1).transpose(1, 0, 2)
            words[sliced] = by_column.reshape(len(slots), -1)[:, : words.shape[1]]
        for columns in others:
            offsets = self._engine.layout.locate(columns[:, np.newaxis], np.arange(self.lanes))
            words[columns] = pack_lanes(self._memory[offsets >> 3] >> (offsets & 7) & 1)
        return words

    @packed_state.setter
    def packed_state(self, words: Packed) -> None:
        sliced, slots, others = self._columns_by_layout()
        words = np.broadcast_to(words, (len(sliced), -(-self.lanes // 64)))
        if len(slots):
            batches, _, words_per_slot = self._slots().shape
            padded = np.zeros((len(slots), batches * words_per_slot), np.uint64)
            padded[:, : words.shape[1]] = words[sliced]
            self._slots()[:, slots] = padded.reshape(len(slots), batches, -1).transpose(1, 0, 2)
        if others:
            changes = words ^ self.packed_state
            for columns in others:
                rows, lanes = np.nonzero(unpack_lanes(changes[columns], self.lanes))
                self._invert(columns[rows], lanes)
        self._settled = False

    def flip(self, columns: ArrayLike | str, lanes: ArrayLike, after: ArrayLike = 0) -> None:
        """Invert `columns` of `state` in `lanes`, `after` that many more clocks.

        The three are broadcast together. A name stands for all its columns, in each of the lanes.
        A wire stays inverted until the next edge.
        """
        if isinstance(columns, str):
            lanes, after = np.expand_dims(lanes, -1), np.expand_dims(after, -1)
            columns = self.kernel.state.columns(columns)
        self._flips.add(after, lanes, columns, (self.lanes, len(self._engine.layout.addresses)))
        if np.size(after) and np.asarray(after).min() == 0:
            _, lanes, columns = self._flips.take(0)
            self._invert(columns, lanes)

    def sliced_memory(self) -> SlicedMemory:
        """The memory as it lies, for `checkpoints`. The engine must not be the scalar one."""
        layout, rams = self._engine.layout, []
        for cell, offset, rows in self._engine.program.images:
            ram = self._batches[:, offset : offset + layout.lanes * rows.size]
            ram = ram.reshape(len(ram), len(rows), layout.lanes, -1, copy=False)
            rams.append((cell, ram.view(f"u{math.gcd(ram.shape[-1], 8)}")))
        self._settled = False
        state_slots = layout.addresses[layout.strides == 1] // layout.lanes
        return SlicedMemory(self._slots(), state_slots, rams)

    def _power_on(self, engine: Engine) -> None:
        self._engine, self._settled = engine, False
        self._batches = engine.power_on(self.lanes)
        self._memory = self._batches.reshape(-1)

    def _switch_to(self, engine: Engine) -> None:
        """Go on with another engine, and carry the state over if it lies differently."""
        if engine.layout is self._engine.layout:
            self._engine = engine
            return
        state, inputs = self.packed_state, {name: self.get(name) for name in self.kernel.inputs}
        self._power_on(engine)
        self.packed_state = state
        for name, values in inputs.items():
            self.set(name, values)

    def _slots(self) -> Packed:
        """Bit-sliced memory, as [batches, slots, words]."""
        words = self._engine.layout.lanes // 64
        return self._batches.view(np.uint64).reshape(len(self._batches), -1, words)

    def _columns_by_layout(self) -> tuple[np.ndarray, Integers, list[Integers]]:
        """Which columns are bit-sliced, their slots, and the others, in pieces of bounded size."""
        layout = self._engine.layout
        sliced = layout.strides == 1
        others, step = np.flatnonzero(~sliced), max(1, _BITS_AT_ONCE // self.lanes)
        pieces = [others[start : start + step] for start in range(0, len(others), step)]
        return sliced, layout.addresses[sliced] // layout.lanes, pieces

    def _invert(self, columns: Integers, lanes: Integers) -> None:
        offsets = self._engine.layout.locate(columns, lanes)
        np.bitwise_xor.at(self._memory, offsets >> 3, (1 << (offsets & 7)).astype(np.uint8))
        self._settled = False

    def _loads(
        self, inputs: Mapping[str, Any], clocks: int, packed: bool
    ) -> tuple[Transfers, dict[str, Packed]]:
        """The transfers of `inputs`, and the broadcast inputs that the code reads as words."""
        kernel, in_buffer = self.kernel, self._engine.code.inputs_in_buffer
        loads, broadcast = Transfers(self.lanes, clocks, in_buffer), {}
        add_input = loads.add_packed_input if packed else loads.add_input
        for name, values in inputs.items():
            require_choice("input", name, kernel.inputs)
            port = kernel.ports[name]
            if name in kernel.broadcast:
                values = checked_words(port, values, (clocks, port.width, 1))
                if name in in_buffer:
                    broadcast[name] = values
                    continue
            add_input(port, self._engine.layout.pins[name], values)
        return loads, broadcast

    def _stores(
        self, clocks: int, packed: bool
    ) -> tuple[Transfers, dict[str, Callable[[], Values]]]:
        """The transfers of the recorded pins, and the functions that then give their values."""
        stores, records = Transfers(self.lanes, clocks, self._engine.code.records_in_buffer), {}
        for name, offsets in self._engine.layout.records.items():
            port = self.kernel.ports[name]
            if packed:
                records[name] = stores.add_packed_output(port, offsets)
            else:
                records[name] = stores.add_output(port, offsets, port.narrowest_dtype)
        return stores, records

    def _size_of_call(self, clocks: int, transfers: int, is_fast: bool) -> tuple[int, int]:
        """How many of `clocks` the next call of the machine code runs, and on how many threads.

        `is_fast` says that a fast path ran nearly all of the last call.
        """
        engine, batches = self._engine, len(self._batches)
        cost = len(engine.program.clock) if is_fast else engine.clock_cost(self.lanes)
        cost += _INSTRUCTIONS_PER_TRANSFER * transfers * min(self.lanes, 64) // 64
        threads = min(self._threads, batches)
        most = max(1, _INSTRUCTIONS_PER_CALL * threads // (cost * batches))
        clocks = min(clocks, most + -most % _WHOLE_ITERATIONS if engine.fast_path else most)
        return clocks, threads if cost * batches * clocks > _INSTRUCTIONS_WORTH_A_THREAD else 1

    def _job(self, inputs: Transfers, outputs: Transfers) -> Job:
        """A job that moves pins once, in every batch. It has no stages yet."""
        layout = self._engine.layout
        return Job(
            memory=self._memory.ctypes.data,
            lanes=self.lanes,
            batch_size=layout.size,
            batch_lanes=layout.lanes,
            end_batch=len(self._batches),
            clocks=1,
            tile=1,
            constants=self._engine.program.constants.ctypes.data,
            inputs=inputs.address(),
            input_count=len(inputs),
            outputs=outputs.address(),
            output_count=len(outputs),
            flips=_END_OF_FLIPS.ctypes.data,
        )

    def _drive(self, job: Job) -> None:
        self._engine.drive(ctypes.byref(job))

    def _clock(self, job: Job, broadcast: Mapping[str, Packed], threads: int) -> int:
        """Run the clocks of `job` with their flips, and return those that a fast path left."""
        engine, code, stages = self._engine, self._engine.code, self._engine.clock_stages
        ticks_per_batch = -(-job.clocks // job.tile) * len(stages) * job.tile
        flips = self._due_flips(job, ticks_per_batch) if self._flips else _END_OF_FLIPS
        job.stages, job.stage_count = stages.ctypes.data, len(stages)
        job.buffer_stride = code.buffer_stride
        self._settled = False

        def run(batches: tuple[int, int]) -> int:
            part = Job.from_buffer_copy(job)
            part.first_batch, part.end_batch = batches
            part.first_tick = part.first_batch * ticks_per_batch
            part.flips = flips[np.searchsorted(flips[:-1, 0], part.first_tick) :].ctypes.data
            scratch = aligned(code.buffer_size + code.spill_size)
            part.buffer = scratch.ctypes.data
            for name, words in broadcast.items():
                buffers = scratch[: job.clocks * code.buffer_stride].reshape(job.clocks, -1)
                place = buffers[:, code.inputs_in_buffer[name] :][:, : 8 * words.shape[1]]
                place.view(np.uint64)[:] = words[job.first_clock :][: job.clocks, :, 0]
            spill = engine.program.clock if engine.is_interpreter else scratch[code.buffer_size :]
            part.spill = spill.ctypes.data
            if (fast := engine.fast_path) and len(flips) == 1 and not job.input_count:
                fast_scratch = aligned(fast.buffer_size + fast.spill_size)
                part.fast_path, part.fast_buffer = (
                    engine.fast_path_address,
                    fast_scratch.ctypes.data,
                )
                part.fast_spill = fast_scratch[fast.buffer_size :].ctypes.data
            self._drive(part)
            return int(part.fallback_clocks)

        count = len(self._batches)
        if threads == 1:
            return run((0, count))
        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(run, pairwise(count * k // threads for k in range(threads + 1))))

    def _due_flips(self, job: Job, ticks_per_batch: int) -> Integers:
        """The flips of a job's clocks, as `Job` describes them.

        Each comes just after the stage that updates its bit has run that clock.
        """
        layout, code = self._engine.layout, self._engine.code
        after, lanes, columns = self._flips.take(job.clocks)
        tile, clock = np.divmod(after - 1, job.tile)
        stage = 0 if code.stage_of_column is None else code.stage_of_column[columns]
        ticks = (tile * len(code.stages) + stage) * job.tile + clock
        ticks += lanes // layout.lanes * ticks_per_batch
        rows = np.column_stack([ticks, layout.locate(columns, lanes)])
        return np.vstack([rows[np.argsort(ticks)], _END_OF_FLIPS])


class _FlipQueue:
    """The flips that wait for their clock, as three rows: clock, lane and column."""

    def __init__(self) -> None:
        self._now = 0
        self._sorted = np.empty((3, 0), np.int64)
        self._added: list[Integers] = []

    def __bool__(self) -> bool:
        return bool(self._added or self._sorted.size)

    def add(
        self, after: ArrayLike, lanes: ArrayLike, columns: ArrayLike, shape: tuple[int, int]
    ) -> None:
        """Queue flips, unless they lie outside a state of that `shape`."""
        try:
            arrays = np.broadcast_arrays(after, lanes, columns)
        except ValueError:
            raise ParameterError("columns, lanes and after must have matching shapes") from None
        if not arrays[0].size:
            return
        names, limits = ("after", "a lane", "a column"), (1 << 62, *shape)
        for name, limit, array in zip(names, limits, arrays, strict=True):
            if array.dtype.kind not in "iu":
                raise ParameterError("columns, lanes and after must be whole numbers")
            for extreme in (array.min(), array.max()):
                require_range(name, int(extreme), 0, limit - 1)
        flips = np.array(arrays, np.int64).reshape(3, -1)
        flips[0] += self._now
        self._added.append(flips)

    def take(self, clocks: int) -> Integers:
        """Let `clocks` pass, and return the flips that fell due, with the clocks that they took."""
        if self._added:
            flips, self._added = np.hstack([self._sorted, *self._added]), []
            self._sorted = flips.take(np.argsort(flips[0]), axis=1)
        count = np.searchsorted(self._sorted[0], self._now + clocks, "right")
        due, self._sorted = self._sorted[:, :count], self._sorted[:, count:]
        due[0] -= self._now
        self._now += clocks
        return due
