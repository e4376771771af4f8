"""A large circuit as stages, each of which can run several clocks before the next one does.

Then a stage's code and state stay in the CPU's nearest caches. A stage may depend only on earlier
ones, so every loop through registers and memories lies within one. What later stages need of it
goes on wires: slots of which there is a copy for each clock.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from bitneuron.sim.fast.circuit import Circuit, Register
from bitneuron.sim.fast.gates import A

STAGE_SIZE = 1500
"""Gates and registers."""
CHEAP = 3


@dataclass
class Stage:
    """Part of a clock, and the memory cells that belong to it."""

    registers: list[Register] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    write_enable: int | None = None
    memories: set[int] = field(default_factory=set)


def _components(roots: Iterable[int], needs: Callable[[int], list[int]]) -> Iterator[list[int]]:
    """Strongly connected components, each after all that it needs, by Gabow's algorithm."""
    place: dict[int, int] = {}
    open_nodes: list[int] = []
    starts: list[int] = []
    stack = [(0, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if node not in place:
                place[node] = len(open_nodes)
                starts.append(len(open_nodes))
                open_nodes.append(node)
                stack.append((node, iter(needs(node))))
                break
            while 0 <= place[node] < starts[-1]:
                starts.pop()
        else:
            node, _ = stack.pop()
            if stack and starts[-1] == place[node]:
                component = open_nodes[starts[-1] :]
                del open_nodes[starts.pop() :]
                place.update(dict.fromkeys(component, -1))
                yield component


def split(circuit: Circuit) -> tuple[list[Stage], range]:
    """The stages of a clock, and their wires. The graph is rewired, so schedule `outputs` first."""
    graph = circuit.graph
    node_at = {slot: node for node, slot in circuit.slots.items()}
    registers = {node_at.get(r.slot) or graph.add(): r for r in circuit.registers}
    ports = defaultdict(list)
    for node, port in circuit.ports.items():
        ports[port.memory].append(node)
    written = {circuit.ports[node].memory for node in circuit.writes}
    enables = dict.fromkeys(circuit.writes, circuit.write_enable)

    def operands(node: int) -> list[int]:
        nodes = registers[node][1:] if node in registers else graph.fanins[node]
        return [each for each in (*nodes, enables.get(node)) if each is not None]

    def needs(node: int) -> list[int]:
        port = circuit.ports.get(node)
        return operands(node) + (ports[port.memory] if port and port.memory in written else [])

    components = list(_components([*registers, *circuit.writes], needs))
    total, size, homes = sum(map(len, components)), 0, {}
    count = total // STAGE_SIZE if total > 2 * STAGE_SIZE else 1
    for component in components:
        for node in component:
            if node in registers or node in circuit.ports:
                homes[node] = size * count // total
        size += len(component)
    for node in circuit.slots:
        if graph.fanins[node] and graph.fanins[node][0] in homes:
            homes[node] = homes[graph.fanins[node][0]]

    # A gate goes to the first stage that needs it.
    for node in sorted(homes, key=homes.__getitem__):
        stack = operands(node)
        while stack:
            if (gate := stack.pop()) not in homes and graph.tables[gate] is not None:
                homes[gate] = homes[node]
                stack += graph.fanins[gate]

    stages: dict[int, Stage] = defaultdict(Stage)
    first_wire, wires = len(circuit.init), dict[int, int]()

    copies: dict[tuple[int, int], int] = {}
    fanins_before = list(graph.fanins)

    def cheap(node: int, depth: int = CHEAP) -> bool:
        """Whether it is a gate so near to registers that it is better repeated than wired."""
        inner = [fanin for fanin in fanins_before[node] if graph.tables[fanin] is not None]
        if graph.tables[node] is None or len(inner) >= depth:
            return False
        return all(cheap(fanin, depth - len(inner)) for fanin in inner)

    def seen_from(home: int, node: int) -> int:
        if homes.get(node, home) == home:
            return node
        if cheap(node, CHEAP):
            if (home, node) not in copies:
                fanins = tuple(seen_from(home, fanin) for fanin in fanins_before[node])
                copies[home, node] = graph.add(graph.tables[node], fanins)
            return copies[home, node]
        if node not in wires:
            (slot,) = circuit.allocate(1)
            wires[node] = circuit.literal(slot) >> 1
            source = graph.add(A, (node,)) if node in circuit.slots else node
            stages[homes[node]].registers.append(Register(slot, source))
        return wires[node]

    for node in (*registers, *(node for node in homes if node not in registers)):
        home = homes[node]
        stage = stages[home]
        if node in registers:
            slot, *nodes = registers[node]
            stage.registers.append(
                Register._make([slot, *(n and seen_from(home, n) for n in nodes)])
            )
        else:
            graph.fanins[node] = tuple(seen_from(home, fanin) for fanin in graph.fanins[node])
        if node in circuit.ports:
            stage.memories.add(circuit.ports[node].memory)
    for node in circuit.writes:
        stage = stages[homes[node]]
        stage.writes.append(node)
        stage.write_enable = circuit.write_enable and seen_from(homes[node], circuit.write_enable)
    return [stages[home] for home in sorted(stages)], range(first_wire, len(circuit.init))
