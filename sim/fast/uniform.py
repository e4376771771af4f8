"""A speculative fast path: control that is the same in every lane runs once, as scalar code.

GPU compilers call such values *uniform*, and this optimisation scalarisation. The vectors then hold
only the datapath. A memory that only the control uses, such as a network's weights, costs them no
port and no register.

The fast path first checks that all lanes agree on the control's state and inputs, and copies those
into scalar form. On each clock, it writes the control bits that the datapath reads into the buffer,
each as a word of all zeros or all ones, and steps the control. The datapath's stages follow. At the
end, the control's state is copied back to every lane.

A datapath that reads a RAM and writes its results back is one feedback loop, which `stages` could
not cut. But if the control gives all that RAM's addresses, it knows ahead whether a read needs a
recent write. Until one does, the reads may run a tile ahead of the writes, as a CPU's loads pass
its stores once their addresses are known to differ. That is called memory disambiguation.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

import numpy as np
from amaranth import Shape

from bitneuron.sim.fast.control import Control, find_control
from bitneuron.sim.fast.emit import Emitter, Speculation, run_stages
from bitneuron.sim.fast.ir import Routine, Value
from bitneuron.sim.fast.layout import ACTIVE_LANES, limbs
from bitneuron.sim.fast.logic import External, Logic, Nets, Pin, ReadPort, WritePort, cell_of
from bitneuron.sim.fast.lower import Lowering
from bitneuron.sim.fast.runtime import stage_function
from bitneuron.sim.fast.scalar import ScalarCode, instructions_per_clock
from bitneuron.sim.fast.stages import components
from bitneuron.sim.fast.target import Target
from bitneuron.sim.runners.ports import Port

_COPIED_BITS_PER_CLOCK = 1000
"""A call of fewer clocks than one for so many bits of control would not repay copying them."""

type _Ports = dict[int, ReadPort | WritePort]
"""Memory ports, by their cells."""


def with_uniform_control(general: Lowering, target: Target) -> Speculation | None:
    """The fast path, which runs all its clocks or none. It is None if it would be no quicker."""
    logic = general.logic
    if instructions_per_clock(logic) == inf:
        return None
    control, lowered = _split(general, target)
    ports = _ports_under_control(lowered, control)
    scalar, scalar_bits = _scalar_control(lowered, control, ports, target)
    if instructions_per_clock(scalar.logic) > len(general.graph.cone(general.circuit.roots)):
        return None

    # Each byte of the scalar state that the datapath reads is spread into eight words of buffer.
    circuit = lowered.circuit
    circuit.word_order = _word_order(lowered)
    circuit.reordered = {port.memory for port in ports.values()}
    loaded = {circuit.slots.get(node) for node in circuit.graph.cone(circuit.roots)}
    read = {slot: bit for slot, bit in scalar_bits.items() if slot in loaded}
    read_bytes = sorted({bit // 8 for bit in read.values()})
    first_word = {byte: 8 * k for k, byte in enumerate(read_bytes)}
    words = {slot: first_word[bit // 8] + bit % 8 for slot, bit in read.items()}
    datapath = Emitter(circuit, "datapath", target, uniform=words)
    tile = datapath.longest_tile if len(datapath.names) > 1 else 1

    f, arguments = stage_function(target, "fast_path")
    state = _ScalarState(f, arguments.batch, scalar.layout.size, scalar_bits)
    f.leave_if(arguments.clocks < len(scalar_bits) // _COPIED_BITS_PER_CLOCK, f.of(0))
    state.gather_or_leave()
    stages_of = Counter(k for stage in datapath.partition.stages for k in stage.memories)
    ports = {index: port for index, port in ports.items() if stages_of[port.memory] > 1}
    hazards = _Hazards(state.memory, scalar.layout.records, ports)
    waiting = f.variable(0)  # The first clock of the tile that the datapath has not yet run.

    def catch_up(clock: Value) -> None:
        buffer = arguments.buffer + waiting.load() * datapath.buffer_stride
        run_stages(arguments._replace(buffer=buffer, clocks=clock - waiting.load()), datapath.names)
        waiting.store(clock)
        hazards.forget_writes()

    with f.loop(0, arguments.clocks, tile) as start:
        clocks = (arguments.clocks - start).least(f.of(tile))
        waiting.store(0)
        with f.loop(0, clocks) as clock:
            buffer = arguments.buffer + clock * datapath.buffer_stride
            for byte, word in first_word.items():
                bits = (state.memory + byte).load("i8").cast("bitcast", "<8 x i1>")
                (buffer + 8 * word).store(bits.cast("sext", "<8 x i64>"))
            f.call(scalar.clock.name, *arguments._replace(batch=state.memory, clocks=f.of(1)))
            with f.when(hazards.read_needs_a_write()):
                catch_up(clock)
            hazards.note_writes()
        catch_up(clocks)
    state.broadcast()
    f.result = arguments.clocks
    buffer_size = tile * datapath.buffer_stride
    return Speculation(datapath.functions, [scalar.clock, f], buffer_size, datapath.spill_size)


def _split(general: Lowering, target: Target) -> tuple[Control, Lowering]:
    """The control, and a lowering that leaves it out.

    A RAM may be control only if it is bit-sliced, and what it gives reaches the datapath through
    the control's registers. The vectors' own copy of it is out of date while the fast path runs.
    """
    logic, rams = general.logic, set(general.state_cells) & general.memories.keys()
    excluded = {index for index in rams if not general.memories[index].sliced}
    while True:
        control = find_control(logic, general.registers, excluded)
        lowered = Lowering(logic, (), target.lanes, fast_paths=True, read_only=control.cells)
        circuit = lowered.circuit
        roots = [*circuit.writes, *(node for update in circuit.updates for node in update.nodes)]
        live = {circuit.ports[n].memory for n in circuit.graph.cone(roots) if n in circuit.ports}
        if not (misplaced := live & rams & control.cells):
            return control, lowered
        excluded |= misplaced


def _word_order(lowered: Lowering) -> list[int]:
    """The registers' slots, whole words at a time and depth first, so that few cross a cut."""
    cells, registers = lowered.logic.cells, lowered.registers

    def sources(index: int) -> list[int]:
        return list(dict.fromkeys(cell_of(net) for nets in cells[index].inputs for net in nets))

    in_order = (k for loop in components(registers, sources) for k in loop if k in registers)
    return [slot for index in in_order for _, slot in sorted(registers[index].items())]


def _enables(port: ReadPort | WritePort) -> Nets:
    return (port.enable,) if isinstance(port, ReadPort) else tuple(sorted(set(port.enables)))


def _ports_under_control(lowered: Lowering, control: Control) -> _Ports:
    """The ports of each RAM of the datapath whose addresses and enables all come from `control`."""
    rams = set(lowered.state_cells) - control.cells
    ports = {
        index: cell
        for index, cell in enumerate(lowered.logic.cells)
        if isinstance(cell, ReadPort | WritePort) and cell.memory in rams
    }
    rams -= {x.memory for x in ports.values() if not control.drives(x.address + _enables(x))}
    return {index: port for index, port in ports.items() if port.memory in rams}


def _scalar_control(
    lowered: Lowering, control: Control, ports: _Ports, target: Target
) -> tuple[ScalarCode, dict[int, int]]:
    """The control alone, and for each of its slots, that bit's offset in the scalar state.

    It records the address and the enables of each of `ports`.
    """
    cells = [c if k in control.cells else External() for k, c in enumerate(lowered.logic.cells)]
    state_bits, slots = {}, []
    for index in sorted(control.cells.intersection(lowered.state_cells)):
        if index in lowered.registers:
            state_bits[index], own = np.transpose(sorted(lowered.registers[index].items()))
        else:
            own = lowered.memories[index].bit_addresses()[0] // target.lanes
            state_bits[index] = np.arange(len(own))
        slots += own.tolist()
    logic = Logic(cells, control.pins)
    for index, port in ports.items():
        for name, nets in (f"address {index}", port.address), (f"enables {index}", _enables(port)):
            logic.outputs[name] = Pin(Port.of(name, Shape(len(nets))), nets, 0)
    scalar = ScalarCode(logic, state_bits, list(logic.outputs), target, "control")

    offsets = dict(zip(slots, scalar.layout.addresses.tolist(), strict=True))
    for name, pin in control.pins.items():
        for limb, byte in zip(limbs(pin.port), scalar.layout.pins[name], strict=True):
            for bit in range(limb.width):
                offsets[lowered.pins[name][limb.first_wire + bit]] = 8 * byte + bit
    return scalar, offsets


class _Hazards:
    """Code that finds the reads of `ports` that may need a write which has not yet been made.

    For each RAM it keeps the range of the addresses that such writes have. `records` says where in
    `memory` the scalar control has recorded the ports.
    """

    def __init__(self, memory: Value, records: dict[str, list[int]], ports: _Ports) -> None:
        self._f, self._memory, self._records, self._ports = memory.f, memory, records, ports
        rams = dict.fromkeys(port.memory for port in ports.values())
        self._written = {ram: (memory.f.variable(-1), memory.f.variable(0)) for ram in rams}

    def read_needs_a_write(self) -> Value:
        """Whether this clock has such a read."""
        found = self._f.of(0, "i1")
        for enabled, address, lowest, highest in self._accesses(ReadPort):
            found |= enabled & ~(address < lowest.load()) & ~(highest.load() < address)
        return found

    def note_writes(self) -> None:
        """Add this clock's writes to the ranges."""
        for enabled, address, lowest, highest in self._accesses(WritePort):
            with self._f.when(enabled):
                lowest.store(address.least(lowest.load()))
                highest.store((highest.load() < address).choose(address, highest.load()))

    def forget_writes(self) -> None:
        """Make the ranges empty."""
        for lowest, highest in self._written.values():
            lowest.store(-1)
            highest.store(0)

    def _accesses(self, kind: type) -> Iterator[tuple[Value, Value, Value, Value]]:
        """For each port of a kind: whether it is enabled, its address, and its RAM's range."""
        for index, port in self._ports.items():
            if isinstance(port, kind):
                enables = self._f.of(0)
                for offset in self._records[f"enables {index}"]:
                    enables |= (self._memory + offset).load()
                address = (self._memory + self._records[f"address {index}"][0]).load()
                yield enables.differs(0), address, *self._written[port.memory]


class _ScalarState:
    """`size` bytes on the stack of `f`, and the code that moves bits between them and `batch`."""

    def __init__(self, f: Routine, batch: Value, size: int, offsets: dict[int, int]) -> None:
        self._f, self._batch = f, batch
        self._runs: list[
            list[int]
        ] = []  # The first slot, its bit's offset, and how many follow on.
        for slot, offset in sorted(offsets.items()):
            first_slot, first_offset, length = self._runs[-1] if self._runs else (-1, -1, 0)
            if (slot, offset) == (first_slot + length, first_offset + length):
                self._runs[-1][-1] += 1
            else:
                self._runs.append([slot, offset, 1])
        self._words = size // 8
        self.memory = f.alloca("i64", self._words)

    def gather_or_leave(self) -> None:
        """Copy each bit from its slot, or return 0 from the function if the lanes disagree."""
        f, active = self._f, self._batch[ACTIVE_LANES]
        with f.loop(0, self._words) as k:
            (self.memory + k * 8).store(0)
        with self._each_bit() as (slot, word, bit):
            some_one, some_zero = (slot[0] & active).any(), (~slot[0] & active).any()
            f.leave_if(some_one & some_zero, f.of(0))
            word.store(word.load() | some_one.sized(64) << bit)

    def broadcast(self) -> None:
        """Copy each bit back to all the lanes of its slot."""
        with self._each_bit() as (slot, word, bit):
            slot[0] = (self._f.of(0) - (word.load() >> bit & 1)).splat()

    @contextmanager
    def _each_bit(self) -> Iterator[tuple[Value, Value, Value]]:
        """Run the body with pointers to a slot and to its scalar word, and its bit there."""
        f = self._f
        table = f.constant(np.array(self._runs, np.int64).tobytes())
        with f.loop(0, len(self._runs)) as run:
            slot, offset, length = ((table + run * 24 + 8 * k).load() for k in range(3))
            with f.loop(0, length) as k:
                word = self.memory + (offset + k >> 6) * 8
                yield self._batch.slot(slot + k), word, offset + k & 63
