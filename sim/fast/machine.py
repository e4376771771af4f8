"""The stepping interface: many copies of one design, clocked together."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.sim.fast.kernel import Kernel
from bitneuron.sim.runners.ports import Bits, Values
from bitneuron.support.errors import ParameterError, require_choice, require_range

_STEPS_PER_SLICE = 200_000_000
"""A few hundredths of a second, after which Python sees a Ctrl-C."""
_STEPS_WORTH_A_THREAD = 2_000_000
_STREAM_BYTES_PER_SLICE = 1 << 22


def cores() -> int:
    """How many threads this process can run at once."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _aligned(*shape: int) -> Bits:
    size = int(np.prod(shape))
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].reshape(shape)


class Machine:
    """`lanes` independent copies of a kernel's design, which keep their state between calls.

    Values are arrays with one row per lane, as in `bitneuron.sim.runners.ports`, and a single value
    stands for every lane. It starts as at power-on, with each input at its initial value.
    """

    def __init__(self, kernel: Kernel, lanes: int = 1, *, threads: int | None = None) -> None:
        require_range("lanes", lanes, 1, 1 << 24)
        self.kernel, self.lanes = kernel, lanes
        self._batches = -(-lanes // kernel.target.lanes)
        self._slot_bytes = kernel.target.lanes // 8
        self._threads = min(threads or cores(), self._batches)
        self._slots = _aligned(self._batches, len(kernel.init), self._slot_bytes)
        self._slots[:] = kernel.init[:, np.newaxis] * np.uint8(0xFF)
        self._settled = False
        self._flips = np.empty((3, 0), np.int64)

    def set(self, name: str, values: ArrayLike) -> None:
        """Hold an input at `values` from now on."""
        require_choice("input", name, self.kernel.inputs)
        self._slots[:, self.kernel.slots[name]] = self._pack(self._bits(name, values, ()))
        self._settled = False

    def get(self, name: str) -> Values:
        """The value of a pin now."""
        require_choice("pin", name, self.kernel.ports)
        if not self._settled:
            for slots in self._slots:
                self.kernel.settle(slots.ctypes.data)
            self._settled = True
        packed = self._slots[:, self.kernel.slots[name]]
        return self.kernel.ports[name].from_bits(self._unpack(packed))

    @property
    def state(self) -> Bits:
        """Every register and memory bit that can reach a pin, as 0s and 1s, a row per lane.

        It is a read-only copy: assign to `state`, or use `flip`. `Kernel.state` names its columns.
        """
        bits = self._unpack(self._slots[:, self.kernel.state_slots]).T
        bits.flags.writeable = False
        return bits

    @state.setter
    def state(self, bits: Bits) -> None:
        bits = np.broadcast_to(bits, (self.lanes, len(self.kernel.state_slots)))
        self._slots[:, self.kernel.state_slots] = self._pack(bits.T)
        self._settled = False

    def flip(self, columns: ArrayLike | str, lanes: ArrayLike, after: ArrayLike = 0) -> None:
        """Invert `columns` of `state` in `lanes`, `after` that many more clocks.

        The three are broadcast together. A name stands for all its columns, in each of the lanes.
        A wire stays inverted until the next edge.
        """
        if isinstance(columns, str):
            lanes, after = np.expand_dims(lanes, -1), np.expand_dims(after, -1)
            columns = self.kernel.state.columns(columns)
        try:
            flips = np.reshape(np.broadcast_arrays(after, lanes, columns), (3, -1))
        except ValueError:
            raise ParameterError("columns, lanes and after must have matching shapes") from None
        if not flips.size:
            return
        if any(np.asarray(each).dtype.kind not in "iu" for each in (after, lanes, columns)):
            raise ParameterError("columns, lanes and after must be whole numbers")
        limits = {"after": 1 << 62, "a lane": self.lanes, "a column": len(self.kernel.state_slots)}
        for (name, limit), row in zip(limits.items(), flips, strict=True):
            for extreme in (row.min(), row.max()):
                require_range(name, int(extreme), 0, limit - 1)
        self._flips = np.hstack([self._flips, flips.astype(np.int64)])
        self._strike(0)

    def _strike(self, clocks: int) -> None:
        """Make the flips that are due, now that `clocks` more have passed."""
        self._flips[0] -= clocks
        due = self._flips[0] == 0
        (_, lanes, columns), self._flips = self._flips[:, due], self._flips[:, ~due]
        batch, lane = np.divmod(lanes, self.kernel.target.lanes)
        where = batch, self.kernel.state_slots[columns], lane >> 3
        np.bitwise_xor.at(self._slots, where, (1 << (lane & 7)).astype(np.uint8))
        self._settled = False

    def step(
        self,
        clocks: int = 1,
        inputs: Mapping[str, ArrayLike] | None = None,
        on_progress: Callable[[int], None] | None = None,
    ) -> dict[str, Values]:
        """Run `clocks` clock edges, and return each recorded pin as it was before each of them.

        `inputs` gives every streamed input. Those and the records have a row per clock, and in
        it one per lane. `on_progress` is told the clocks done so far, many times a second.
        """
        kernel, inputs = self.kernel, inputs or {}
        require_range("clocks", clocks, 0, 1 << 62)
        if inputs.keys() != set(kernel.streamed):
            raise ParameterError(f"step needs the streamed inputs: {', '.join(kernel.streamed)}")
        streams = [self._bits(name, inputs[name], (clocks,)) for name in kernel.streamed]
        fed = np.concatenate(streams) if streams else np.empty((0, clocks, self.lanes), np.uint8)
        widths = [kernel.ports[name].width for name in kernel.recorded]
        records = np.empty((sum(widths), clocks, self.lanes), np.uint8)

        work = kernel.effort(self.lanes) * self._batches
        traffic = (len(fed) + len(records)) * self._batches * self._slot_bytes
        span = _STEPS_PER_SLICE * self._threads // work
        span = max(1, min(span, _STREAM_BYTES_PER_SLICE // traffic) if traffic else span)
        threaded = self._threads > 1 and work * min(span, clocks) > _STEPS_WORTH_A_THREAD
        self._settled = False
        with ThreadPoolExecutor(self._threads) as pool:
            start = 0
            while start < clocks:
                length = int(self._flips[0].min(initial=min(span, clocks - start)))
                taken = _aligned(self._batches, length, len(fed), self._slot_bytes)
                given = _aligned(self._batches, length, len(records), self._slot_bytes)
                if len(fed):
                    taken[:] = self._pack(fed[:, start : start + length].swapaxes(0, 1))
                clock = partial(self._clock, length)
                list((pool.map if threaded else map)(clock, self._slots, taken, given))
                if len(records):
                    records[:, start : start + length] = self._unpack(given).swapaxes(0, 1)
                self._strike(length)
                start += length
                if on_progress:
                    on_progress(start)
        pins = zip(kernel.recorded, np.split(records, np.cumsum(widths, dtype=int)), strict=False)
        return {name: kernel.ports[name].from_bits(bits) for name, bits in pins}

    def _clock(self, clocks: int, slots: Bits, inputs: Bits, records: Bits) -> None:
        self.kernel.clock(slots.ctypes.data, inputs.ctypes.data, records.ctypes.data, clocks)

    def _bits(self, name: str, values: ArrayLike, leading: tuple[int, ...]) -> Bits:
        port = self.kernel.ports[name]
        checked, shape = port.checked(values), (*leading, self.lanes, *port.axes)
        try:
            return port.to_bits(np.broadcast_to(checked, shape))
        except ValueError:
            raise ParameterError(f"{name} has the shape {checked.shape}, not {shape}") from None

    def _pack(self, bits: Bits) -> Bits:
        """From a last axis of lanes to a first axis of batches and a last of bytes.

        Spare lanes copy the last one, so that they never enable a group that it would skip.
        """
        packed = np.empty((*bits.shape[:-1], self._batches * self._slot_bytes), np.uint8)
        packed[:] = spare = bits[..., -1:] * np.uint8(0xFF)
        used = -(-self.lanes // 8)
        packed[..., :used] = np.packbits(bits, axis=-1, bitorder="little")
        packed[..., used - 1 : used] |= spare & np.uint8(0xFE << (self.lanes - 1) % 8 & 0xFF)
        return np.moveaxis(packed.reshape(*bits.shape[:-1], self._batches, self._slot_bytes), -2, 0)

    def _unpack(self, packed: Bits) -> Bits:
        """The inverse of `_pack`."""
        joined = np.moveaxis(packed, 0, -2)
        joined = joined.reshape(*joined.shape[:-2], self._batches * self._slot_bytes)
        return np.unpackbits(joined, axis=-1, count=self.lanes, bitorder="little")
