"""Duplicate registers, which synthesis merges into one unless they are marked `keep`.

A fault campaign must strike the flip-flops that the chip will have. Three copies of a register
behind a voter survive any one flip in the RTL, but not once they have become one flip-flop.

This finds duplicates by structural hashing, as Yosys's `opt_merge` does. Two flip-flops are the
same if they start alike and are fed by the same gate. Merging them can make other gates the same,
so the search repeats until it finds nothing new. A path by which a flip-flop only holds its own
value is a clock enable to synthesis, so it does not tell two flip-flops apart.
"""

from bitneuron.sim.fast import bitblast
from bitneuron.sim.fast.frame import TimeFrame
from bitneuron.sim.fast.gates import GateGraph
from bitneuron.sim.fast.logic import (
    Alias,
    Assignments,
    Logic,
    Operator,
    Register,
    bit_of,
    cell_of,
    outputs_of,
)


def find_duplicates(logic: Logic) -> dict[int, int]:
    """For each flip-flop that synthesis removes, the one that takes its place. Both are nets."""
    graph = GateGraph()
    # A register that is `on_wire` is no flip-flop: it was added to inject faults into a wire.
    flip_flops = [
        net
        for index, cell in enumerate(logic.cells)
        if isinstance(cell, Register) and not cell.keep and not cell.on_wire
        for net in outputs_of(index, cell.width)
    ]
    frame = TimeFrame(
        graph,
        logic,
        read_register=lambda _: graph.variable(),
        read_memory=lambda port, *_: [graph.variable() for _ in range(port.width)],
    )
    for pin in logic.inputs.values():
        frame.literals.update((net, graph.variable()) for net in pin.nets)
    held = graph.variable()
    # Each input in two forms: with the flip-flop's own value as `held`, and as it is wired.
    inputs = {
        net: (_data_input(frame, logic.next_of(net), net, held), frame.literal(logic.next_of(net)))
        for net in flip_flops
    }
    outputs = {net: frame.literal(net) for net in flip_flops}

    duplicates: dict[int, int] = {}
    while True:
        first_with: dict[tuple[int, int], int] = {}
        replacements: dict[int, int] = {}
        for net, forms in list(inputs.items()):
            init = logic.register(cell_of(net)).init >> bit_of(net) & 1
            original = next((first_with[init, x] for x in forms if (init, x) in first_with), net)
            for form in forms:
                first_with.setdefault((init, form), original)
            if original != net:
                duplicates[net] = original
                replacements[outputs[net] >> 1] = outputs[original]
                del inputs[net]
        if not replacements:
            break
        literals = graph.substitute([x for forms in inputs.values() for x in forms], replacements)
        inputs = dict(zip(inputs, zip(literals[::2], literals[1::2], strict=True), strict=True))

    # An original may itself have been merged in a later round.
    for net in reversed(duplicates):
        duplicates[net] = duplicates.get(duplicates[net], duplicates[net])
    return duplicates


def _data_input(frame: TimeFrame, net: int, flip_flop: int, held: int) -> int:
    """The literal of `net`, with `held` wherever multiplexers only pass on `flip_flop` itself."""
    literals = {flip_flop: held}
    stack = [net]
    while stack:  # Depth first without recursion, since a chain of multiplexers can be long.
        top = stack[-1]
        if top in literals:
            stack.pop()
            continue
        match frame.cells[cell_of(top)]:
            case Assignments():
                chain = frame.assignment_chain(top)
            case Operator("m", _, (select, one, zero)):
                chain = [zero[bit_of(top)], select[0], one[bit_of(top)]]
            case _:
                literals[top] = frame.literal(top)
                continue
        if missing := [value for value in chain[::2] if value not in literals]:
            stack += missing
            continue
        lowered = frame.word(chain)
        lowered[::2] = [literals[value] for value in chain[::2]]
        literals[top] = bitblast.priority_mux(frame.graph, lowered)
    return literals[net]


def without_duplicates(logic: Logic, duplicates: dict[int, int]) -> Logic:
    """`logic`, where each duplicate is only another name for the flip-flop that replaces it."""
    merged = logic.rewired(lambda nets: tuple(duplicates.get(net, net) for net in nets))
    merged.aliases[:] = [a._replace(net=duplicates.get(a.net, a.net)) for a in logic.aliases]
    for net, original in duplicates.items():
        register = logic.register(cell_of(net))
        merged.aliases.append(Alias(register.name, register.first_bit + bit_of(net), original))
    return merged
