"""Saboteurs: logic that is added to a design so that faults can be injected into it.

The machine has one way to inject a fault, which is to invert a bit of its state. That is enough
for a bit flip in a register or a RAM. Other faults get a saboteur, which is a gate in the signal's
path and a flip-flop that controls it. Inverting that flip-flop starts the fault.

- A transient on a wire is an XOR, whose flip-flop clears itself at the next edge.
- Stuck-at-1 is an OR and stuck-at-0 an AND, whose flip-flop keeps its value.
"""

from bitneuron.sim.fast.logic import (
    Logic,
    Memory,
    Nets,
    ReadPort,
    Register,
    cell_of,
    outputs_of,
)


def add_control(logic: Logic, register: Register, stuck_at: int | None) -> Nets:
    """Add the flip-flops of a saboteur, with the name and width of `register`."""
    own_outputs = outputs_of(len(logic.cells), register.width)
    next_value = (0,) * register.width if stuck_at is None else own_outputs
    return logic.add(register._replace(next=next_value, init=0), register.width)


def add_gate(logic: Logic, value: Nets, control: Nets, stuck_at: int | None) -> Nets:
    """`value`, but where `control` is 1 it is forced to `stuck_at`, or inverted if that is None."""
    if stuck_at is None:
        return logic.operate("^", value, control)
    if stuck_at:
        return logic.operate("|", value, control)
    return logic.operate("&", value, logic.operate("~", control))


def with_stuck_state(logic: Logic, stuck_at: int) -> Logic:
    """`logic`, with a stuck-at saboteur behind every bit of its registers and writable memories.

    Each saboteur's control takes over the name of the bit that it forces, which is left unnamed.
    The controls of a memory are a second memory, which is read at the same address.
    """
    work = Logic(list(logic.cells), logic.inputs, logic.outputs)
    controls: dict[int, int] = {}
    shadows: dict[int, int] = {}
    for index, cell in enumerate(logic.cells):
        if isinstance(cell, Register) and not cell.on_wire:
            control = add_control(work, cell, stuck_at)
            controls.update(zip(outputs_of(index, cell.width), control, strict=True))
            work.cells[index] = cell._replace(name="")
        elif isinstance(cell, Memory) and not cell.read_only:
            shadows[index] = len(work.cells)
            work.cells.append(cell._replace(rows=(0,) * len(cell.rows)))
            work.cells[index] = cell._replace(name="")
    for index, cell in enumerate(logic.cells):
        if isinstance(cell, ReadPort) and cell.memory in shadows:
            control = work.add(cell._replace(memory=shadows[cell.memory]), cell.width)
            controls.update(zip(outputs_of(index, cell.width), control, strict=True))

    # The gates read the true values, so they alone are spared from the rewiring.
    first_gate = len(work.cells)
    words: dict[int, list[int]] = {}
    for net in controls:
        words.setdefault(cell_of(net), []).append(net)
    forced: dict[int, int] = {}
    for nets in words.values():
        gate = add_gate(work, tuple(nets), tuple(controls[net] for net in nets), stuck_at)
        forced.update(zip(nets, gate, strict=True))
    result = work.rewired(lambda nets: tuple(forced.get(net, net) for net in nets))
    result.cells[first_gate:] = work.cells[first_gate:]
    result.aliases.extend(a._replace(net=controls.get(a.net, a.net)) for a in logic.aliases)
    return result
