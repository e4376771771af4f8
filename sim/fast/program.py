"""The interpreter's back end: from logic to bytecode on slots.

Each gate becomes one three-address instruction, in the order that `schedule` gives. A gate's value
lives in a temporary slot, and these are assigned by a linear scan: a slot is used again once its
value is dead, so the temporaries stay in the CPU's cache.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bitneuron.sim.fast.circuit import GateCircuit
from bitneuron.sim.fast.gates import A
from bitneuron.sim.fast.layout import (
    ACTIVE_LANES,
    PORT_OPERANDS,
    ZERO,
    BatchLayout,
    Op,
    Program,
    limbs,
)
from bitneuron.sim.fast.logic import Logic
from bitneuron.sim.fast.lower import Lowering
from bitneuron.sim.fast.schedule import Store, schedule
from bitneuron.sim.fast.stages import Stage
from bitneuron.support.aliases import Integers

_COPY = A
"""The truth table that passes on its first operand."""


def make_program(
    logic: Logic, recorded: Sequence[str], lanes: int
) -> tuple[Program, dict[int, Integers]]:
    """The program for vectors of `lanes`, and the bits of each cell that are in the state."""
    lowered = Lowering(logic, recorded, lanes)
    circuit = lowered.circuit
    clock = _bytecode(circuit, Stage(circuit.updates, circuit.writes, circuit.write_enable))
    settle = _bytecode(circuit, Stage(circuit.outputs))
    circuit.allocate(8)  # The runtime reads slots in eights.

    state_bits = {}
    addresses, strides = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for index in lowered.state_cells:
        if index in lowered.registers:
            state_bits[index], slots = np.transpose(sorted(lowered.registers[index].items()))
            own_addresses, own_strides = slots * lanes, np.ones_like(slots)
        else:
            own_addresses, own_strides = lowered.memories[index].bit_addresses()
            state_bits[index] = np.arange(len(own_addresses))
        addresses.append(own_addresses)
        strides.append(own_strides)

    def limb_offsets(slots_of: dict[str, range]) -> dict[str, list[int]]:
        pins = logic.pins
        return {
            name: [(slots.start + limb.first_wire) * lanes // 8 for limb in limbs(pins[name].port)]
            for name, slots in slots_of.items()
        }

    layout = BatchLayout(
        lanes,
        size=len(circuit.init) * lanes // 8,
        pins=limb_offsets(lowered.pins),
        records=limb_offsets(lowered.records),
        addresses=np.concatenate(addresses),
        strides=np.concatenate(strides),
    )
    program = Program(
        layout,
        clock,
        settle,
        constants=np.frombuffer(circuit.constants, np.uint8),
        init=np.frombuffer(circuit.init, np.uint8),
        images=[image for memory in lowered.memories.values() for image in memory.images],
        port_bits=sum(port.access.width for port in circuit.ports.values()),
    )
    return program, state_bits


def _bytecode(circuit: GateCircuit, stage: Stage) -> NDArray[np.int32]:
    """Written backwards: a value gets a slot at its last use, and frees it where it is made."""
    slots = dict(circuit.slots)
    free: list[int] = []
    code = [(Op.END.value, 0, 0, 0, 0)]

    def slot(node: int) -> int:
        if node not in slots:
            slots[node] = free.pop() if free else circuit.allocate(1).start
        return slots[node]

    for block in reversed(schedule(circuit, stage)):
        end = len(code)
        for op in reversed(block.ops):
            if isinstance(op, Store):
                code.append((_COPY, op.slot, slot(op.fanins[0]), ZERO, ZERO))
            elif op.table is None:
                port = circuit.ports[op.node]
                code.append((port.op, port.data_slot, port.access_offset, 0, 0))
                for operand, node in enumerate(op.fanins, PORT_OPERANDS):
                    code.append((_COPY, operand, slot(node), ZERO, ZERO))
            else:
                result = slot(op.node)
                free.append(slots.pop(op.node))
                a, b, c, *_ = *map(slot, op.fanins), ZERO, ZERO, ZERO
                code.append((op.table, result, a, b, c))
        enable, in_some_lane, in_no_lane = block.condition
        a = ACTIVE_LANES if enable is None else slot(enable)
        b = ACTIVE_LANES if in_some_lane is None else slot(in_some_lane)
        c = ZERO if in_no_lane is None else slot(in_no_lane)
        code.append((Op.BRANCH, len(code) - end, a, b, c))
    return np.array(code[::-1], np.int32)
