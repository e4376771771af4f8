"""From logic to programs on slots, and to machine code on the same slots."""

from collections.abc import Sequence
from math import inf

import numpy as np

from bitneuron.sim.fast import scalar
from bitneuron.sim.fast.control import Control
from bitneuron.sim.fast.emit import Emitter, Shortcut
from bitneuron.sim.fast.ir import Routine, module
from bitneuron.sim.fast.layout import TILE, BatchLayout, Compiled, Sliced, limbs
from bitneuron.sim.fast.lockstep import lockstep
from bitneuron.sim.fast.logic import Logic
from bitneuron.sim.fast.lower import Lowering
from bitneuron.sim.fast.program import encode
from bitneuron.sim.fast.runtime import STAGE
from bitneuron.sim.fast.schedule import schedule
from bitneuron.sim.fast.stages import ClockStage
from bitneuron.sim.fast.steady import steady
from bitneuron.sim.fast.target import Target
from bitneuron.support.aliases import Integers
from bitneuron.support.progress import Progress

_LINES_PER_MODULE = 4096
_LONGEST_WAIT = 1024


def slice_logic(
    logic: Logic, recorded: Sequence[str], lanes: int
) -> tuple[Sliced, dict[int, Integers]]:
    """The design for vectors of `lanes`, and the bits of each cell that are in the state."""
    lowered, pins = Lowering(logic, recorded, lanes), logic.inputs | logic.outputs
    circuit = lowered.circuit
    whole = ClockStage(circuit.registers, circuit.writes, circuit.write_enable)
    clock = encode(circuit, schedule(circuit, whole))
    settle = encode(circuit, schedule(circuit, ClockStage(circuit.outputs)))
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
    design = Sliced(
        BatchLayout(
            lanes, size, places(lowered.pins), places(lowered.records), *np.hstack(columns)
        ),
        clock,
        settle,
        shared=np.frombuffer(circuit.shared, np.uint8),
        init=np.frombuffer(circuit.init, np.uint8),
        images=[image for rows in lowered.memories.values() for image in rows.images],
        port_ops=sum(port.access.width for port in circuit.ports.values()),
    )
    return design, state


def compile_slices(
    logic: Logic, recorded: Sequence[str], target: Target, progress: Progress, *, tuned: bool
) -> Compiled:
    """Machine code for the slots of `slice_logic`. If `tuned`, it has any shortcut that fits."""
    lowered = Lowering(logic, recorded, target.lanes, usual=True)
    general = Emitter(lowered.circuit, "stage", target)
    parts = [Shortcut(general.functions, TILE * general.clock_bytes, general.own_bytes)]
    if tuned and not recorded and (shortcut := _shortcut(logic, lowered, general)):
        parts.append(shortcut._replace(functions=[*shortcut.functions, _tuned(general)]))

    modules: list[list[Routine]] = [[]]
    for f in (f for part in parts for f in part.functions):
        if sum(len(each.lines) for each in modules[-1]) > _LINES_PER_MODULE:
            modules.append([])
        modules[-1].append(f)
    objects = []
    for each in modules:
        objects.append(target.compile(module(each)))
        progress("compiling", len(objects) / len(modules))
    return Compiled(
        objects,
        len(general.names),
        _homes(lowered, general.staged.stages),
        general.clock_bytes,
        max(part.wire_bytes for part in parts),
        max(part.own_bytes for part in parts),
        tuned=len(parts) > 1,
    )


def _shortcut(logic: Logic, lowered: Lowering, general: Emitter) -> Shortcut | None:
    control = Control(logic, lowered.registers)
    if not lowered.circuit.ports:
        return steady(logic, lowered, control, general)
    return lockstep(logic, control, general.target) if scalar.cost(logic) < inf else None


def _tuned(general: Emitter) -> Routine:
    """Take the shortcut while it lasts. Each time in a row that it fails, wait twice as long."""
    f = Routine(general.target, "tuned", *STAGE)
    left, wait, again = f.variable(f.parameters[-1]), f.variable(0), f.label()
    done = f.call("shortcut", *f.parameters[:-1], left.load(), returns="i64")
    wait.store((done.equals(0).choose(wait.load() * 2, 0) + TILE).least(f.of(_LONGEST_WAIT)))
    slowly = wait.load().least(left.load() - done)
    with f.loop(0, slowly, TILE) as clock:
        general.run(f, (slowly - clock).least(f.of(TILE)))
    left.store(left.load() - done - slowly)
    with f.when(left.load().differs(0), then=again):
        pass
    return f


def _homes(lowered: Lowering, stages: Sequence[ClockStage]) -> Integers:
    """The stage of each column of the state."""
    slots = {r.slot: number for number, stage in enumerate(stages) for r in stage.registers}
    rams = {index: number for number, stage in enumerate(stages) for index in stage.memories}
    homes = []
    for index in lowered.state:
        if bits := lowered.registers.get(index):
            homes += [slots[bits[bit]] for bit in sorted(bits)]
        else:
            homes += (
                [rams.get(index, 0)] * lowered.cells[index].width * lowered.memories[index].depth
            )
    return np.array(homes, np.int64)
