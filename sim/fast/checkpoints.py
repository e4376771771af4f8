"""Checkpoints: the state of some lanes at one clock, to restart other lanes from or compare with.

Fault simulation needs both for thousands of lanes at a time, so these work on a machine's memory as
it lies. They need bit-sliced memory, which a machine of `MIN_LANES` or a multiple of it always has.

A row of a RAM that will be overwritten before it is next read is *dead*, as a variable is in
liveness analysis. Two lanes that differ only in dead rows do the same from then on. `RamTrace`
finds the dead rows from the accesses of a run, which is known as def-use pruning.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from amaranth import Shape

from bitneuron.sim.fast.kernel import Kernel
from bitneuron.sim.fast.logic import Nets, Operator, Pin, ReadPort, WritePort
from bitneuron.sim.fast.machine import Machine
from bitneuron.sim.fast.transfers import Packed, unpack_lanes
from bitneuron.sim.runners.ports import Bits, Flags, Port, Values
from bitneuron.support.aliases import Integers

MIN_LANES = 256


class Checkpoint:
    """The state of the first `count` lanes of `machine`, as it is now.

    In its methods, lane k of the other machine goes with lane `sources[k]` of this one. They are
    quickest if equal sources are neighbours.
    """

    def __init__(self, machine: Machine, count: int) -> None:
        memory = machine.sliced_memory()
        words = memory.slots[:, memory.state_slots].transpose(1, 0, 2)
        words = words.reshape(len(memory.state_slots), machine.lanes // 64)
        self._bits = np.ascontiguousarray(unpack_lanes(words, count).T)
        self._rams = [
            ram.transpose(0, 2, 1, 3).reshape(machine.lanes, ram.shape[1], -1)[:count].copy()
            for _, ram in memory.rams
        ]
        self._live_bits: Bits | None = None
        self._live_rows: Mapping[int, Flags] = {}

    def heed_only(self, live_rows: Mapping[int, Flags], kernel: Kernel) -> None:
        """Leave dead rows out of `differs`. `live_rows` has [lanes, rows] for each RAM's cell."""
        self._live_rows, state_bits = live_rows, kernel.engines.state_bits
        by_lane = {image.memory for image in kernel.engines.program.images}
        parts = []
        for cell, bits in state_bits.items():
            if cell not in live_rows:
                parts.append(np.ones((len(self._bits), len(bits)), bool))
            elif cell not in by_lane:
                parts.append(np.repeat(live_rows[cell], kernel.logic.memory(cell).width, axis=1))
        self._live_bits = np.hstack([self._bits[:, :0], *parts])

    def restore(self, machine: Machine, sources: Integers) -> None:
        """Give the lanes of a new machine this state."""
        memory = machine.sliced_memory()
        memory.slots[:, memory.state_slots] = _as_slots(self._bits, sources, len(memory.slots))
        for (_, ram), saved in zip(memory.rams, self._rams, strict=True):
            ram[:] = _as_ram(saved, sources, len(ram))

    def differs(self, machine: Machine, sources: Integers) -> Flags:
        """Whether each lane's live state differs from this."""
        memory = machine.sliced_memory()
        batches = len(memory.slots)
        changes = memory.slots.take(memory.state_slots, axis=1)
        changes ^= _as_slots(self._bits, sources, batches)
        if self._live_bits is not None:
            changes &= _as_slots(self._live_bits, sources, batches)
        words = np.bitwise_or.reduce(changes.transpose(0, 2, 1).copy(), axis=2)
        found = unpack_lanes(words.ravel(), machine.lanes).astype(bool)
        for (cell, ram), saved in zip(memory.rams, self._rams, strict=True):
            changed = ram != _as_ram(saved, sources, batches)
            if cell in self._live_rows:
                changed &= _as_ram(self._live_rows[cell][..., np.newaxis], sources, batches)
            found |= changed.any(axis=1).any(axis=-1).ravel()
        return found


def _as_slots(bits: Bits, sources: Integers, batches: int) -> Packed:
    """`bits[sources]` as [batches, columns, words], with one step for each run of equal sources."""
    places = np.arange(len(sources)) % 64
    starts = np.flatnonzero((places == 0) | (np.diff(sources, prepend=-1) != 0))
    masks = np.bitwise_or.reduceat(np.uint64(1) << places.astype(np.uint64), starts)
    words = bits[sources[starts]] * masks[:, np.newaxis]
    if len(starts) > len(sources) // 64:
        words = np.bitwise_or.reduceat(words, np.flatnonzero(places[starts] == 0))
    return words.reshape(batches, len(words) // batches, bits.shape[1]).transpose(0, 2, 1)


def _as_ram(rows: Values, sources: Integers, batches: int) -> Values:
    """`rows[sources]` as [batches, rows, lanes, items], or an array that broadcasts to that."""
    if len(rows) == 1:
        return rows[:, :, np.newaxis]
    return rows[sources].reshape(batches, -1, *rows.shape[1:]).transpose(0, 2, 1, 3)


class RamTrace:
    """Which rows of its RAMs a design reads and overwrites, in each segment of a run.

    `kernel` is the design, with its RAMs' addresses and enables as the recorded pins.
    """

    def __init__(self, kernel: Kernel, lanes: int) -> None:
        logic = replace(kernel.logic, cells=list(kernel.logic.cells), outputs={})
        self._lanes = lanes
        self._depths = {cell: len(logic.memory(cell).rows) for cell in kernel.ram_cells}
        self._ports = {
            index: cell
            for index, cell in enumerate(logic.cells)
            if isinstance(cell, ReadPort | WritePort) and cell.memory in self._depths
        }

        def record(name: str, nets: Nets) -> None:
            logic.outputs[name] = Pin(Port.of(name, Shape(len(nets))), nets, 0)

        for index, port in self._ports.items():
            record(f"address {index}", port.address or (0,))
            if isinstance(port, ReadPort):
                record(f"enable {index}", (port.enable,))
            else:  # Only a write of a whole row ends the life of what it held.
                record(f"enable {index}", logic.add(Operator("r&", 1, (port.enables,)), 1))
        self.kernel = Kernel.of_logic(logic, recorded=list(logic.outputs))
        self._reads: list[dict[int, Flags]] = []
        self._writes: list[dict[int, Flags]] = []

    def start_segment(self) -> None:
        """Begin the next segment."""
        for segments in self._reads, self._writes:
            segments.append({k: np.zeros((self._lanes, n), bool) for k, n in self._depths.items()})

    def add(self, records: Mapping[str, Values]) -> None:
        """Add what a machine of `kernel` recorded to the present segment."""
        for index, port in self._ports.items():
            addresses = records[f"address {index}"][:, : self._lanes]
            enabled = records[f"enable {index}"][:, : self._lanes] == 1
            clocks, lanes = np.nonzero(enabled & (addresses < self._depths[port.memory]))
            segments = self._reads if isinstance(port, ReadPort) else self._writes
            segments[-1][port.memory][lanes, addresses[clocks, lanes]] = True

    def live_rows(self) -> list[dict[int, Flags]]:
        """For the start of each segment, the rows whose contents may yet be read."""
        live, found = dict.fromkeys(self._depths, np.zeros(1, bool)), []
        for reads, writes in zip(reversed(self._reads), reversed(self._writes), strict=True):
            live = {cell: reads[cell] | live[cell] & ~writes[cell] for cell in live}
            found.append(live)
        return found[::-1]
