"""From logic to programs on slots."""

from collections.abc import Sequence

import numpy as np

from bitneuron.sim.fast.layout import BatchLayout, Sliced, limbs
from bitneuron.sim.fast.logic import Logic
from bitneuron.sim.fast.lower import Lowering
from bitneuron.sim.fast.program import encode
from bitneuron.sim.fast.schedule import schedule
from bitneuron.sim.fast.stages import ClockStage, ClockStages
from bitneuron.support.aliases import Integers


def slice_logic(
    logic: Logic, recorded: Sequence[str], lanes: int, stage_size: int
) -> tuple[Sliced, dict[int, Integers]]:
    """The design for vectors of `lanes`, and the bits of each cell that are in the state."""
    lowered, pins = Lowering(logic, recorded, lanes), logic.inputs | logic.outputs
    circuit = lowered.circuit
    settle = schedule(circuit, ClockStage(circuit.outputs))
    staged = ClockStages(circuit, stage_size)
    stages = staged.stages
    free: list[int] = []
    programs = [encode(circuit, schedule(circuit, stage), free) for stage in stages]
    settle_program = encode(circuit, settle, free)
    circuit.allocate(8)  # The runtime reads slots in eights.

    homes = {r.slot: number for number, stage in enumerate(stages) for r in stage.registers}
    state, columns = {}, [np.empty((3, 0), np.int64)]
    rams = [index for index in lowered.memories if logic.cells[index].op == "memory"]
    for index in sorted([*lowered.registers, *rams]):
        if index in lowered.registers:
            state[index], slots = np.transpose(sorted(lowered.registers[index].items()))
            columns.append(np.array([slots * lanes, slots * 0, [homes[slot] for slot in slots]]))
        else:
            addresses, strides = lowered.memories[index].places()
            home = next((k for k, stage in enumerate(stages) if index in stage.memories), 0)
            state[index] = np.arange(len(addresses))
            columns.append(np.array([addresses, strides, np.full_like(strides, home)]))

    def places(slots: dict[str, range]) -> dict[str, list[int]]:
        return {
            name: [(each.start + low) * lanes // 8 for low, _, _ in limbs(pins[name].port)]
            for name, each in slots.items()
        }

    size = len(circuit.init) * lanes // 8
    layout = BatchLayout(
        lanes, size, places(lowered.pins), places(lowered.records), *np.hstack(columns)
    )
    design = Sliced(
        layout,
        programs,
        settle_program,
        staged.wires,
        shared=np.frombuffer(circuit.shared, np.uint8),
        init=np.frombuffer(circuit.init, np.uint8),
        images=[image for rows in lowered.memories.values() for image in rows.images],
        port_ops=sum(port.access.width for port in circuit.ports.values()),
    )
    return design, state
