"""The stepping interface: many copies of one design, clocked together."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.sim.fast.fields import Fields, aligned
from bitneuron.sim.fast.flips import Flips
from bitneuron.sim.fast.kernel import Code, Kernel
from bitneuron.sim.fast.layout import IN_USE, TILE
from bitneuron.sim.fast.runtime import Job
from bitneuron.sim.runners.ports import Bits, Values
from bitneuron.support.aliases import Integers
from bitneuron.support.errors import ParameterError, require_choice, require_range

_OPS_PER_SLICE = 200_000_000
"""The work in one call of the machine code: a few hundredths of a second, so Ctrl-C is seen."""
_OPS_WORTH_A_THREAD = 2_000_000
_OPS_PER_FIELD = 1000
_BITS_AT_ONCE = 1 << 20
_NO_FLIPS = np.array([[-1, 0]])


def cores() -> int:
    """How many threads this process can run at once."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Machine:
    """`lanes` independent copies of a kernel's design, which keep their state between calls.

    Values are arrays with one row per lane, as in `bitneuron.sim.runners.ports`, and a single value
    stands for every lane. It starts as at power-on, with each input at its initial value.
    """

    def __init__(self, kernel: Kernel, lanes: int = 1, *, threads: int | None = None) -> None:
        require_range("lanes", lanes, 1, 1 << 24)
        self.kernel, self.lanes, self._threads = kernel, lanes, threads or cores()
        self._flips = Flips()
        code = kernel.code(lanes, 0)
        if code.in_words and not code.first_lane.size:
            self._power_on(kernel.interpreted)
            self._adopt(code)
            code.first_lane = self._memory[: code.layout.size].copy()
        self._power_on(code)

    def set(self, name: str, values: ArrayLike) -> None:
        """Hold an input at `values` from now on."""
        require_choice("input", name, self.kernel.inputs)
        taken = Fields(self.lanes)
        taken.take(self.kernel.ports[name], self._code.layout.pins[name], values)
        self._drive(self._code.settle[:0], 1, taken, Fields(self.lanes))
        self._settled = False

    def get(self, name: str) -> Values:
        """The value of a pin now."""
        require_choice("pin", name, self.kernel.ports)
        given = Fields(self.lanes)
        values = given.give(self.kernel.ports[name], self._code.layout.pins[name])
        self._drive(self._code.settle[: not self._settled], 1, Fields(self.lanes), given)
        self._settled = True
        return values()

    @property
    def state(self) -> Bits:
        """Every register and memory bit that can reach a pin, as 0s and 1s, a row per lane.

        It is a read-only copy: assign to `state`, or use `flip`. `Kernel.state` names its columns.
        """
        columns = np.arange(len(self._code.layout.addresses))
        bits = np.empty((self.lanes, len(columns)), np.uint8)
        for lanes in np.array_split(np.arange(self.lanes), 1 + bits.size // _BITS_AT_ONCE):
            places = self._code.layout.locate(columns, lanes[:, np.newaxis])
            bits[lanes] = self._memory[places >> 3] >> (places & 7).astype(np.uint8) & 1
        bits.flags.writeable = False
        return bits

    @state.setter
    def state(self, bits: Bits) -> None:
        now = self.state
        try:
            wanted = np.broadcast_to(bits, now.shape).astype(bool)
        except ValueError:
            raise ParameterError(f"state must have the shape {now.shape}") from None
        lanes, columns = np.nonzero(now != wanted)
        self._invert(columns, lanes)

    def flip(self, columns: ArrayLike | str, lanes: ArrayLike, after: ArrayLike = 0) -> None:
        """Invert `columns` of `state` in `lanes`, `after` that many more clocks.

        The three are broadcast together. A name stands for all its columns, in each of the lanes.
        A wire stays inverted until the next edge.
        """
        if isinstance(columns, str):
            lanes, after = np.expand_dims(lanes, -1), np.expand_dims(after, -1)
            columns = self.kernel.state.columns(columns)
        self._flips.add(after, lanes, columns, (self.lanes, len(self._code.layout.addresses)))
        if np.size(after) and np.asarray(after).min() == 0:
            _, lanes, columns = self._flips.take(0)
            self._invert(columns, lanes)

    def step(
        self,
        clocks: int = 1,
        inputs: Mapping[str, ArrayLike] | None = None,
        on_progress: Callable[[int], None] | None = None,
    ) -> dict[str, Values]:
        """Run `clocks` clock edges, and return each recorded pin as it was before each of them.

        `inputs` gives every streamed input, and any other. Those and the records have a row per
        clock, and in it one per lane. `on_progress` is told the clocks done, many times a second.
        """
        kernel, inputs = self.kernel, inputs or {}
        require_range("clocks", clocks, 0, 1 << 62)
        if not inputs.keys() >= set(kernel.streamed):
            raise ParameterError(f"step needs the streamed inputs: {', '.join(kernel.streamed)}")
        self._adopt(kernel.code(self.lanes, clocks))
        code, taken, given = self._code, Fields(self.lanes, clocks), Fields(self.lanes, clocks)
        for name, values in inputs.items():
            require_choice("input", name, kernel.inputs)
            taken.take(kernel.ports[name], code.layout.pins[name], values)
        records = {n: given.give(kernel.ports[n], at) for n, at in code.layout.records.items()}

        ops = code.ops + code.design.port_ops * min(self.lanes, code.layout.lanes)
        ops += _OPS_PER_FIELD * (len(taken) + len(given)) * min(self.lanes, 64) // 64
        threads = min(self._threads, self._batches)
        span = max(1, _OPS_PER_SLICE * threads // (ops * self._batches))
        for start in range(0, clocks, span):
            self._settled = False
            length = min(span, clocks - start)
            busy = ops * self._batches * length > _OPS_WORTH_A_THREAD
            self._drive(code.stages, length, taken, given, start, threads if busy else 1)
            if on_progress:
                on_progress(start + length)
        return {name: values() for name, values in records.items()}

    def _power_on(self, code: Code) -> None:
        self._code, self._settled, design = code, False, code.design
        lanes, size = code.layout.lanes, code.layout.size
        self._batches = -(-self.lanes // lanes)
        self._memory = aligned(self._batches * size)
        batches = self._memory.reshape(self._batches, size)
        if code.in_words:
            batches[:] = code.first_lane if code.first_lane.size else 0
            return
        slots = batches.reshape(self._batches, len(design.init), lanes // 8)
        slots[0] = design.init[:, np.newaxis] * np.uint8(0xFF)
        for first, image in design.images:
            rows = batches[0, first : first + lanes * image.size]
            rows.reshape(len(image), lanes, -1)[:] = image[:, np.newaxis]
        batches[1:] = batches[0]
        used = (self.lanes - 1) % lanes >= np.arange(lanes).reshape(64, -1).T
        slots[-1, IN_USE] = np.packbits(used, bitorder="little")

    def _adopt(self, code: Code) -> None:
        """Go on with other code, and carry the state over if it lies differently."""
        if code.layout is self._code.layout:
            self._code = code
        elif code is not self.kernel.interpreted:
            state, inputs = self.state, {name: self.get(name) for name in self.kernel.inputs}
            self._power_on(code)
            self.state = state
            for name, values in inputs.items():
                self.set(name, values)

    def _invert(self, columns: Integers, lanes: Integers) -> None:
        places = self._code.layout.locate(columns, lanes)
        np.bitwise_xor.at(self._memory, places >> 3, (1 << (places & 7)).astype(np.uint8))
        self._settled = False

    def _due(self, clocks: int, tile: int) -> tuple[Integers, int]:
        """The flips of the next `clocks`, as the rows of a `Job`, and the time of one batch."""
        layout, homes, stages = self._code.layout, self._code.compiled.homes, len(self._code.stages)
        period = -(-clocks // tile) * stages * tile
        after, lanes, columns = self._flips.take(clocks)
        tiles, clock = np.divmod(after - 1, tile)
        stage = 0 if homes is None else homes[columns]
        times = lanes // layout.lanes * period + (tiles * stages + stage) * tile + clock
        rows = np.column_stack([times, layout.locate(columns, lanes)])
        return np.vstack([rows[np.argsort(times)], _NO_FLIPS]), period

    def _drive(
        self,
        stages: Integers,
        clocks: int,
        taken: Fields,
        given: Fields,
        start: int = 0,
        threads: int = 1,
    ) -> None:
        code, compiled = self._code, self._code.compiled
        clocking = stages is code.stages
        ins, outs = taken.table(start), given.table(start)
        tile = 1 if len(ins) or len(outs) else min(TILE, clocks) if len(stages) > 1 else clocks
        flips, period = self._due(clocks, tile) if clocking and self._flips else (_NO_FLIPS, 0)
        if clocking and code.tuned is not None and len(flips) == 1 and not len(ins):
            stages, tile = code.tuned, clocks
        program = code.design.clock if clocking else code.design.settle
        interpreted = not (clocking and compiled.objects)

        def run(batches: tuple[int, int]) -> None:
            scratch = aligned(clocking * (compiled.wire_bytes + compiled.own_bytes))
            wires = scratch.ctypes.data
            job = Job(
                self._memory.ctypes.data,
                code.layout.size,
                code.layout.lanes,
                self.lanes,
                *batches,
                clocks,
                tile,
                stages.ctypes.data,
                len(stages),
                code.design.shared.ctypes.data,
                wires,
                compiled.clock_bytes,
                program.ctypes.data if interpreted else wires + compiled.wire_bytes,
                ins.ctypes.data,
                len(ins),
                outs.ctypes.data,
                len(outs),
                flips[np.searchsorted(flips[:-1, 0], batches[0] * period) :].ctypes.data,
                batches[0] * period,
            )
            arguments = np.array(job, np.int64)
            code.drive(arguments.ctypes.data)

        if threads == 1:
            return run((0, self._batches))
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run, pairwise(self._batches * k // threads for k in range(threads + 1))))
