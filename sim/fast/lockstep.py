"""A shortcut for while the control is the same in every lane: it runs once, in whole words.

The slices then hold only the data. A ROM that the control reads costs them no port and no register.
"""

import numpy as np

from bitneuron.sim.fast.control import Control
from bitneuron.sim.fast.emit import Emitter, Shortcut, run_stages
from bitneuron.sim.fast.ir import Routine, Value
from bitneuron.sim.fast.layout import IN_USE, limbs
from bitneuron.sim.fast.logic import Cell, Logic
from bitneuron.sim.fast.lower import Lowering
from bitneuron.sim.fast.runtime import STAGE
from bitneuron.sim.fast.scalar import Scalar, cost
from bitneuron.sim.fast.target import Target


def lockstep(logic: Logic, plain: Lowering, target: Target) -> Shortcut | None:
    """It runs all the clocks, or none if the control differs between lanes.

    There is none if the control is so much a matter of single bits that slices are quicker.
    """
    control = Control(logic, plain.registers)
    lowered = Lowering(logic, (), target.lanes, usual=True, without=control.cells)
    circuit, (words, bits) = lowered.circuit, _in_words(lowered, control, target)
    if cost(words.logic) > len(plain.graph.cone(plain.circuit.roots)):
        return None
    # The slices get each byte of the words that they need as eight masks.
    needed = {circuit.slots.get(node) for node in circuit.graph.cone(circuit.roots)}
    read = {slot: divmod(bit, 8) for slot, bit in bits.items() if slot in needed}
    masks = {byte: 8 * k for k, byte in enumerate(sorted({byte for byte, _ in read.values()}))}
    alike = {slot: masks[byte] + bit for slot, (byte, bit) in read.items()}
    data = Emitter(circuit, "data", target, alike)

    f = Routine(target, "shortcut", *STAGE)
    batch, _, wires, _, f.result = f.parameters
    lane = f.room("i64", words.layout.size // 8)
    lane.store(Value(f, f"[{words.layout.size} x i8]", "zeroinitializer"))
    table = f.constant(np.array([*bits.items()], np.int64).tobytes())

    def entry(k: Value) -> tuple[Value, Value, Value]:
        """Pointers to a slot of the control and to its word, and its bit there."""
        slot, bit = (table + k * 16).load(), (table + k * 16 + 8).load()
        return batch.slot(slot), lane + (bit >> 6 << 3), bit & 63

    with f.loop(0, len(bits)) as k:
        slot, word, bit = entry(k)
        one = (slot[0] & batch[IN_USE]).any()
        f.leave_if(one & (~slot[0] & batch[IN_USE]).any(), f.of(0))
        word.store(word.load() | one.sized(64) << bit)
    tile = data.tile if len(data.names) > 1 else 1
    with f.loop(0, f.result, tile) as start:
        with f.loop(0, clocks := (f.result - start).least(f.of(tile))) as clock:
            now = wires + clock * data.clock_bytes
            for byte, first in masks.items():
                levels = (lane + byte).load("i8").cast("bitcast", "<8 x i1>")
                (now + 8 * first).store(levels.cast("sext", "<8 x i64>"))
            f.call(words.clock.name, lane, *f.parameters[1:-1], 1)
        run_stages(f, data.names, clocks)
    with f.loop(0, len(bits)) as k:
        slot, word, bit = entry(k)
        slot[0] = (f.of(0) - (word.load() >> bit & 1)).splat()
    return Shortcut([words.clock, *data.functions, f], tile * data.clock_bytes, data.own_bytes)


def _in_words(lowered: Lowering, control: Control, target: Target) -> tuple[Scalar, dict[int, int]]:
    """The control alone, and for each of its slots, that bit's place in its words."""
    cells = [c if k in control.cells else Cell("input", 0) for k, c in enumerate(lowered.cells)]
    state = {k: np.array(sorted(v)) for k, v in lowered.registers.items() if k in control.cells}
    words = Scalar(Logic(cells, control.pins, {}), state, (), target, "control")
    slots = [
        lowered.registers[index][bit] for index, bits in state.items() for bit in bits.tolist()
    ]
    places = dict(zip(slots, words.layout.addresses.tolist(), strict=True))
    for name, pin in control.pins.items():
        for (low, width, _), byte in zip(limbs(pin.port), words.layout.pins[name], strict=True):
            places.update((lowered.pins[name][low + k], 8 * byte + k) for k in range(width))
    return words, places
