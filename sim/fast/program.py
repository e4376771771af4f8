"""From logic to programs on slots, which the interpreter runs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bitneuron.sim.fast.circuit import GateCircuit
from bitneuron.sim.fast.gates import A
from bitneuron.sim.fast.layout import IN_USE, OPERANDS, ZERO, BatchLayout, Op, Sliced, limbs
from bitneuron.sim.fast.logic import Logic
from bitneuron.sim.fast.lower import Lowering
from bitneuron.sim.fast.schedule import Store, schedule
from bitneuron.sim.fast.stages import ClockStage
from bitneuron.support.aliases import Integers


def slice_logic(
    logic: Logic, recorded: Sequence[str], lanes: int
) -> tuple[Sliced, dict[int, Integers]]:
    """The design for vectors of `lanes`, and the bits of each cell that are in the state."""
    lowered, pins = Lowering(logic, recorded, lanes), logic.inputs | logic.outputs
    circuit = lowered.circuit
    whole = ClockStage(circuit.registers, circuit.writes, circuit.write_enable)
    clock = _encode(circuit, whole)
    settle = _encode(circuit, ClockStage(circuit.outputs))
    circuit.allocate(8)  # The runtime reads slots in eights.

    state, columns = {}, [np.empty((2, 0), np.int64)]
    for index in lowered.state:
        if index in lowered.registers:
            state[index], slots = np.transpose(sorted(lowered.registers[index].items()))
            columns.append(np.array([slots * lanes, slots * 0]))
        else:
            columns.append(np.array(lowered.memories[index].places()))
            state[index] = np.arange(columns[-1].shape[1])

    def places(slots: dict[str, range]) -> dict[str, list[int]]:
        return {
            name: [(each.start + low) * lanes // 8 for low, _, _ in limbs(pins[name].port)]
            for name, each in slots.items()
        }

    size = len(circuit.init) * lanes // 8
    pinned, records = places(lowered.pins), places(lowered.records)
    design = Sliced(
        BatchLayout(lanes, size, pinned, records, *np.hstack(columns)),
        clock,
        settle,
        shared=np.frombuffer(circuit.shared, np.uint8),
        init=np.frombuffer(circuit.init, np.uint8),
        images=[image for rows in lowered.memories.values() for image in rows.images],
        port_ops=sum(port.access.width for port in circuit.ports.values()),
    )
    return design, state


def _encode(circuit: GateCircuit, stage: ClockStage) -> NDArray[np.int32]:
    """The program. A dead value's slot is used again, so as to stay in the CPU's cache."""
    # Backwards, so that a value gets its slot at its last use, and gives it back where it is made.
    slots, free, rows = dict(circuit.slots), list[int](), [(Op.END.value, 0, 0, 0, 0)]

    def slot(node: int) -> int:
        if node not in slots:
            slots[node] = free.pop() if free else circuit.allocate(1).start
        return slots[node]

    for tests, ops in reversed(schedule(circuit, stage)):
        end = len(rows)
        for op in reversed(ops):
            if isinstance(op, Store):
                rows.append((A, op.slot, slot(op.fanins[0]), ZERO, ZERO))
            elif op.table is None:
                port = circuit.ports[op.node]
                rows.append((port.op, port.data, port.at, 0, 0))
                rows += [(A, k, slot(n), ZERO, ZERO) for k, n in enumerate(op.fanins, OPERANDS)]
            else:
                free.append(into := slot(op.node))
                del slots[op.node]
                a, b, c, *_ = *map(slot, op.fanins), ZERO, ZERO, ZERO
                rows.append((op.table, into, a, b, c))
        otherwise = IN_USE, IN_USE, ZERO
        a, b, c = (k if n is None else slot(n) for n, k in zip(tests, otherwise, strict=True))
        rows.append((Op.BLOCK, len(rows) - end, a, b, c))
    return np.array(rows[::-1], np.int32)
