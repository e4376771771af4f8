"""From logic to machine code. Only a cache miss imports this."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import llvmlite.binding as llvm

from bitneuron.sim.fast.emit import Emitter
from bitneuron.sim.fast.logic import Logic
from bitneuron.sim.fast.lower import Lowering
from bitneuron.sim.fast.schedule import schedule_clock, schedule_outputs
from bitneuron.sim.fast.target import Target
from bitneuron.support.errors import require_choice
from bitneuron.support.progress import Progress

_STEPS_PER_MEMORY_BIT = 16


def compile_logic(
    logic: Logic,
    streamed: Sequence[str],
    recorded: Sequence[str],
    target: Target,
    progress: Progress,
    triple: str | None = None,
) -> dict[str, Any]:
    """The object files and the layout of the slots, in plain types that `marshal` can store."""
    pins = logic.inputs | logic.outputs
    for name in streamed:
        require_choice("input", name, logic.inputs)
    for name in recorded:
        require_choice("pin", name, pins)

    progress("compiling", 0)
    lowered = Lowering(logic, recorded)
    circuit = lowered.circuit
    clock, settle = schedule_clock(circuit), schedule_outputs(circuit)
    modules = Emitter(circuit, target).modules(
        clock,
        settle,
        [slot for name in streamed for slot in lowered.pins[name]],
        [slot for name in recorded for slot in lowered.records[name]],
    )
    machine, objects = target.machine(triple), []
    for text in modules:
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        objects.append(machine.emit_object(module))
        progress("compiling", len(objects) / len(modules))
    state: dict[tuple[str, str, int], list[tuple[int, int]]] = defaultdict(list)
    for index, slots in sorted(lowered.state.items()):
        cell = logic.cells[index]
        state[cell.name, cell.op, cell.width * (cell.op == "memory")] += sorted(slots.items())
    return {
        "objects": objects,
        "init": bytes(circuit.init),
        "state": [slot for bits in state.values() for _, slot in bits],
        "names": [(*key, [bit for bit, _ in bits]) for key, bits in state.items()],
        "steps": sum(len(block.steps) for block in clock.blocks),
        "steps_per_address": sum(
            _STEPS_PER_MEMORY_BIT * (access.address_width + access.memory.width + 1)
            for access in circuit.accesses.values()
        ),
        "inputs": list(logic.inputs),
        "pins": [(astuple(pin.port), lowered.pins[name].start) for name, pin in pins.items()],
    }
