"""From logic to machine code, on the slots that the interpreter uses."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from bitneuron.sim.fast import scalar
from bitneuron.sim.fast.emit import Emitter, run_stages
from bitneuron.sim.fast.ir import Routine, module
from bitneuron.sim.fast.layout import TILE, Compiled
from bitneuron.sim.fast.lockstep import lockstep
from bitneuron.sim.fast.logic import Logic
from bitneuron.sim.fast.lower import Lowering
from bitneuron.sim.fast.runtime import STAGE
from bitneuron.sim.fast.steady import steady
from bitneuron.sim.fast.target import Target
from bitneuron.support.progress import Progress

_LINES_PER_MODULE = 4096
_LONGEST_WAIT = 1024
"""The most clocks of plain code before the shortcut is tried again."""


def compile_slices(
    logic: Logic, recorded: Sequence[str], target: Target, progress: Progress
) -> Compiled:
    """The stages of a clock."""
    lowered = Lowering(logic, recorded, target.lanes, usual=True)
    emitted, homes = Emitter(lowered.circuit, "stage", target), []
    stages = list(enumerate(emitted.staged.stages))
    slots = {register.slot: number for number, stage in stages for register in stage.registers}
    rams = {index: number for number, stage in stages for index in stage.memories}
    for index in lowered.state:
        if bits := lowered.registers.get(index):
            homes += [slots[bits[bit]] for bit in sorted(bits)]
        else:
            homes += [rams.get(index, 0)] * logic.cells[index].width * lowered.memories[index].depth
    objects, size = _objects(emitted.functions, progress), emitted.clock_bytes
    return Compiled(objects, emitted.names, np.array(homes), size, TILE * size, emitted.own_bytes)


def tune(logic: Logic, plain: Compiled, target: Target, progress: Progress) -> Compiled:
    """`plain`, with the shortcut that fits the design, if one does. It must record no pins."""
    if not (lowered := Lowering(logic, (), target.lanes)).circuit.ports:
        shortcut = steady(logic, lowered, target)
    else:
        shortcut = lockstep(logic, lowered, target) if scalar.cost(logic) < inf else None
    if not shortcut:
        return plain
    return replace(
        plain,
        objects=plain.objects + _objects([*shortcut.functions, _tuned(plain, target)], progress),
        wire_bytes=max(plain.wire_bytes, shortcut.wire_bytes),
        own_bytes=max(plain.own_bytes, shortcut.own_bytes),
        tuned=True,
    )


def _tuned(plain: Compiled, target: Target) -> Routine:
    """Take the shortcut while it lasts. Each time in a row that it fails, wait twice as long."""
    f = Routine(target, "tuned", *STAGE)
    left, wait, again = f.variable(f.parameters[-1]), f.variable(0), f.label()
    done = f.call("shortcut", *f.parameters[:-1], left.load(), returns="i64")
    wait.store((done.equals(0).choose(wait.load() * 2, 0) + TILE).least(f.of(_LONGEST_WAIT)))
    slowly = wait.load().least(left.load() - done)
    with f.loop(0, slowly, TILE) as clock:
        run_stages(f, plain.names, (slowly - clock).least(f.of(TILE)))
    left.store(left.load() - done - slowly)
    with f.when(left.load().differs(0), then=again):
        pass
    return f


def _objects(functions: Sequence[Routine], progress: Progress) -> list[bytes]:
    modules: list[list[Routine]] = [[]]
    for f in functions:
        if sum(len(each.lines) for each in modules[-1]) > _LINES_PER_MODULE:
            modules.append([])
        modules[-1].append(f)
    objects = []
    for each in modules:
        objects.append(each[0].target.compile(module(each)))
        progress("compiling", len(objects) / len(modules))
    return objects
