"""A speculative fast path: control that is the same in every lane runs once, as scalar code.

GPU compilers call such values *uniform*, and this optimisation scalarisation. The vectors then hold
only the datapath. A ROM that the control reads, such as a network's weights, costs them no memory
port and no register.

The fast path first checks that all lanes agree on the control's state and inputs, and copies those
into scalar form. On each clock, it writes the control bits that the datapath reads into the buffer,
each as a word of all zeros or all ones, and steps the control. The datapath's stages follow. At the
end, the control's state is copied back to every lane.
"""

from math import inf

import numpy as np

from bitneuron.sim.fast.control import Control, find_control
from bitneuron.sim.fast.emit import Emitter, Speculation, run_stages
from bitneuron.sim.fast.ir import Routine, Value
from bitneuron.sim.fast.layout import ACTIVE_LANES, limbs
from bitneuron.sim.fast.logic import External, Logic
from bitneuron.sim.fast.lower import Lowering
from bitneuron.sim.fast.runtime import stage_function
from bitneuron.sim.fast.scalar import ScalarCode, instructions_per_clock
from bitneuron.sim.fast.target import Target


def with_uniform_control(general: Lowering, target: Target) -> Speculation | None:
    """The fast path, which runs all its clocks or none. It is None if it would be no quicker."""
    logic = general.logic
    if instructions_per_clock(logic) == inf:
        return None
    control = find_control(logic, general.registers)
    lowered = Lowering(logic, (), target.lanes, fast_paths=True, read_only=control.cells)
    scalar, scalar_bits = _scalar_control(lowered, control, target)
    if instructions_per_clock(scalar.logic) > len(general.graph.cone(general.circuit.roots)):
        return None

    # Each byte of the scalar state that the datapath reads is spread into eight words of buffer.
    circuit = lowered.circuit
    loaded = {circuit.slots.get(node) for node in circuit.graph.cone(circuit.roots)}
    read = {slot: bit for slot, bit in scalar_bits.items() if slot in loaded}
    read_bytes = sorted({bit // 8 for bit in read.values()})
    first_word = {byte: 8 * k for k, byte in enumerate(read_bytes)}
    words = {slot: first_word[bit // 8] + bit % 8 for slot, bit in read.items()}
    datapath = Emitter(circuit, "datapath", target, uniform=words)
    tile = datapath.longest_tile if len(datapath.names) > 1 else 1

    f, arguments = stage_function(target, "fast_path")
    state = _ScalarState(f, arguments.batch, scalar.layout.size, scalar_bits)
    state.gather_or_leave()
    with f.loop(0, arguments.clocks, tile) as start:
        clocks = (arguments.clocks - start).least(f.of(tile))
        with f.loop(0, clocks) as clock:
            buffer = arguments.buffer + clock * datapath.buffer_stride
            for byte, word in first_word.items():
                bits = (state.memory + byte).load("i8").cast("bitcast", "<8 x i1>")
                (buffer + 8 * word).store(bits.cast("sext", "<8 x i64>"))
            f.call(scalar.clock.name, *arguments._replace(batch=state.memory, clocks=f.of(1)))
        run_stages(f, datapath.names, clocks)
    state.broadcast()
    f.result = arguments.clocks
    functions = [scalar.clock, *datapath.functions, f]
    return Speculation(functions, tile * datapath.buffer_stride, datapath.spill_size)


def _scalar_control(
    lowered: Lowering, control: Control, target: Target
) -> tuple[ScalarCode, dict[int, int]]:
    """The control alone, and for each of its slots, that bit's offset in the scalar state."""
    cells = [c if k in control.cells else External() for k, c in enumerate(lowered.logic.cells)]
    registers = {k: slots for k, slots in lowered.registers.items() if k in control.cells}
    state_bits = {index: np.array(sorted(slots)) for index, slots in registers.items()}
    scalar = ScalarCode(Logic(cells, control.pins), state_bits, (), target, "control")

    in_column_order = [slots[bit] for slots in registers.values() for bit in sorted(slots)]
    offsets = dict(zip(in_column_order, scalar.layout.addresses.tolist(), strict=True))
    for name, pin in control.pins.items():
        for limb, byte in zip(limbs(pin.port), scalar.layout.pins[name], strict=True):
            for bit in range(limb.width):
                offsets[lowered.pins[name][limb.first_wire + bit]] = 8 * byte + bit
    return scalar, offsets


class _ScalarState:
    """`size` bytes on the stack of `f`, and the code that moves bits between them and `batch`."""

    def __init__(self, f: Routine, batch: Value, size: int, offsets: dict[int, int]) -> None:
        self._f, self._batch, self._count = f, batch, len(offsets)
        self._table = f.constant(np.array([*offsets.items()], np.int64).tobytes())
        self.memory = f.alloca("i64", size // 8)
        self.memory.store(Value(f, f"[{size} x i8]", "zeroinitializer"))

    def gather_or_leave(self) -> None:
        """Copy each bit from its slot, or return 0 from the function if the lanes disagree."""
        f, active = self._f, self._batch[ACTIVE_LANES]
        with f.loop(0, self._count) as k:
            slot, word, bit = self._entry(k)
            some_one, some_zero = (slot[0] & active).any(), (~slot[0] & active).any()
            f.leave_if(some_one & some_zero, f.of(0))
            word.store(word.load() | some_one.sized(64) << bit)

    def broadcast(self) -> None:
        """Copy each bit back to all the lanes of its slot."""
        with self._f.loop(0, self._count) as k:
            slot, word, bit = self._entry(k)
            slot[0] = (self._f.of(0) - (word.load() >> bit & 1)).splat()

    def _entry(self, k: Value) -> tuple[Value, Value, Value]:
        """Pointers to a slot and to the scalar word with its bit, and the bit's place there."""
        slot, offset = (self._table + k * 16).load(), (self._table + k * 16 + 8).load()
        return self._batch.slot(slot), self.memory + (offset >> 6) * 8, offset & 63
