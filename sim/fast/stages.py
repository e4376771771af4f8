"""A circuit as stages, each of which runs several clocks before the next one does.

Then a stage's code and state stay in the CPU's nearest caches. A stage may depend only on earlier
ones, so every loop through registers and memories lies within one. What later stages need of it
goes on wires: slots of which there is a copy for each clock.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from heapq import heappop, heappush

from bitneuron.sim.fast.circuit import GateCircuit, Register
from bitneuron.sim.fast.gates import A
from bitneuron.sim.fast.target import Target

STAGE_SIZE = 1500
"""Gates and registers. At an instruction each, a CPU's cache of decoded instructions holds them."""
_GATES_WORTH_A_WIRE = 4
_WORTH_A_CUT = 4
"""A circuit is left whole unless it has this many times the size of its largest loop."""


@dataclass
class ClockStage:
    """Part of a clock, and the memory cells that belong to it."""

    registers: list[Register] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    write_enable: int | None = None
    memories: set[int] = field(default_factory=set)
    guard: int | None = None
    order: list[int] = field(default_factory=list)
    """Nodes that are best worked out first, in this order."""


def unrolled_size(target: Target) -> int:
    """The size of a stage of several clocks. It skips no idle group, so all its code must fit."""
    return STAGE_SIZE // target.instructions_per_gate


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


def _places(loops: list[list[int]], needs: Callable[[int], list[int]]) -> dict[int, int]:
    """Each node's place in the flow, which is the number of its loop.

    A node in no loop moves up to its latest operand, if it is the last user of any operand.
    """
    places = {node: place for place, loop in enumerate(loops) for node in loop}
    users: dict[int, list[int]] = defaultdict(list)
    for node in reversed(places):  # The last user first, since it mostly settles the matter.
        for operand in needs(node):
            users[operand].append(node)
    for node, *others in loops:
        if not others and needs(node):
            place = max(map(places.__getitem__, needs(node)))
            if any(all(u == node or places[u] <= place for u in users[n]) for n in needs(node)):
                places[node] = place
    return places


class ClockStages:
    """The `stages` of a clock, of about `STAGE_SIZE` where loops allow, and their `wires`.

    The circuit's graph is rewired, and its `guard` is in the first stage.
    """

    def __init__(self, circuit: GateCircuit, target: Target) -> None:
        self._circuit, self._graph = circuit, circuit.graph
        node_at = {slot: node for node, slot in circuit.slots.items()}
        self._registers = {node_at.get(r.slot) or self._graph.add(): r for r in circuit.registers}
        self._fanins = list(self._graph.fanins)
        self._tests = {node for r in circuit.registers for node in (r.enable, r.unusual)}
        places = self._place()
        self.largest_loop = max(Counter(places.values()).values(), default=1)
        most = unrolled_size(target) if circuit.guard else STAGE_SIZE
        self._homes = homes = self._cut(places, most)
        self._copies: dict[tuple[int, int], int] = {}
        self._wires: dict[int, int] = {}
        self._last_use: dict[int, int] = {}

        self.stages = [ClockStage() for _ in range(max(homes.values(), default=0) + 1)]
        for node, register in self._registers.items():
            nodes = (n and self._seen_from(homes[node], n) for n in register[1:])
            self.stages[homes[node]].registers.append(Register._make([register.slot, *nodes]))
        for node, home in homes.items():
            self._graph.fanins[node] = tuple(self._seen_from(home, n) for n in self._fanins[node])
        for node in circuit.writes:
            stage, enable = self.stages[homes[node]], circuit.write_enable
            stage.writes.append(node)
            stage.write_enable = enable and self._seen_from(homes[node], enable)
        for node in circuit.ports.keys() & homes.keys():
            self.stages[homes[node]].memories.add(circuit.ports[node].memory)
        self.stages[0].guard = circuit.guard
        # Unrolled clocks run in the order of the flow. One clock runs readers first, so that
        # registers can be updated in place.
        for node in sorted(homes, key=places.__getitem__) if circuit.guard else ():
            self.stages[homes[node]].order.append(node)
        self.wires = self._lay_wires()

    def _operands(self, node: int) -> list[int]:
        nodes = [*(self._registers[node][1:] if node in self._registers else self._fanins[node])]
        if node in self._circuit.ports and node in self._circuit.writes:
            nodes.append(self._circuit.write_enable)
        return [each for each in nodes if each is not None]

    def _place(self) -> dict[int, int]:
        """Where each node but the inputs comes in the flow. The nodes of a loop share a place."""
        circuit = self._circuit
        inputs = {n for n in circuit.slots if n not in self._registers and not self._fanins[n]}
        ports: dict[int, list[int]] = defaultdict(list)
        for node, port in circuit.ports.items():
            ports[port.memory].append(node)

        @cache
        def needs(node: int) -> list[int]:
            port = circuit.ports.get(node)
            nodes = self._operands(node) + (ports[port.memory] if port else [])
            return [each for each in nodes if each not in inputs]

        roots = [*filter(None, [circuit.guard]), *self._registers, *circuit.writes]
        places = _places(list(_components(roots, needs)), needs)
        for node in circuit.slots:  # What a port reads belongs with the port.
            places.update((node, places[read]) for read in self._fanins[node] if read in places)
        return places

    def _cut(self, places: dict[int, int], most: int) -> dict[int, int]:
        """The stage of each node. A cut follows a register, where few values are under way."""
        whole = len(places) <= _WORTH_A_CUT * self.largest_loop
        size = len(places) // (1 if whole else -(-len(places) // most))
        ends = {places[node] for node in (*self._registers, *self._circuit.writes)}
        guard = places.get(self._circuit.guard or 0, 0)
        stages, stage, filled, last = {}, 0, 0, -1
        for place, count in sorted(Counter(places.values()).items()):
            if filled + count // 2 > size and last in ends and place > guard:
                stage, filled = stage + 1, 0
            stages[place], filled, last = stage, filled + count, place
        return {node: stages[place] for node, place in places.items()}

    def _cheap(self, node: int, gates: int = _GATES_WORTH_A_WIRE) -> bool:
        """Whether it is a gate so near to registers that it is better repeated than wired."""
        inner = [fanin for fanin in self._fanins[node] if self._graph.tables[fanin] is not None]
        if self._graph.tables[node] is None or len(inner) + 1 >= gates:
            return False
        return all(self._cheap(fanin, gates - len(inner)) for fanin in inner)

    def _seen_from(self, home: int, node: int) -> int:
        """The node that has the value of `node` in the stage `home`."""
        if self._homes.get(node, home) == home:
            return node
        if (home, node) in self._copies:
            return self._copies[home, node]
        if node not in self._tests and self._cheap(node):
            fanins = tuple(self._seen_from(home, fanin) for fanin in self._fanins[node])
            copy = self._copies[home, node] = self._graph.add(self._graph.tables[node], fanins)
            return copy
        if node not in self._wires:
            self._wires[node] = self._graph.add()
        self._last_use[node] = max(home, self._last_use.get(node, 0))
        return self._wires[node]

    def _lay_wires(self) -> range:
        """Give each wire a slot, which is used again once its last reader has run."""
        circuit, first = self._circuit, len(self._circuit.init)
        busy: list[tuple[int, int]] = []
        for node in sorted(self._wires, key=self._homes.__getitem__):
            home = self._homes[node]
            slot = heappop(busy)[1] if busy and busy[0][0] < home else circuit.allocate(1).start
            heappush(busy, (self._last_use[node], slot))
            circuit.slots[self._wires[node]] = slot
            source = self._graph.add(A, (node,)) if node in circuit.slots else node
            self.stages[home].registers.append(Register(slot, source))
        # An odd number spreads the copies of a wire over the whole cache.
        circuit.allocate(len(busy) and 1 - len(busy) % 2)
        return range(first, len(circuit.init))
