"""Loop fission and tiling: a large circuit as stages, each of which runs several clocks in turn.

The loop over clocks is split into one loop for each *stage*, and each runs a *tile* of clocks
before the next one does. Then a stage's code and state stay in the CPU's nearest caches. That is
only right if a stage depends on earlier ones alone, so every feedback loop through registers and
memories must lie within one. The strongly connected components are therefore put in topological
order, and that list is cut into pieces of about equal size.

What later stages need of an earlier one goes through the *buffer*: slots of which there is a copy
for each clock of a tile.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from heapq import heappop, heappush

from bitneuron.sim.fast.circuit import GateCircuit, Update
from bitneuron.sim.fast.gates import A
from bitneuron.sim.fast.target import Target

STAGE_SIZE = 1500
"""Gates and registers. At an instruction each, a CPU's cache of decoded instructions holds them."""
MIN_SIZE_OVER_LOOP = 4
"""A circuit is left whole unless it has this many times the size of its largest feedback loop."""


@dataclass
class Stage:
    """Part of a clock, with fields as in `GateCircuit`, and the memory cells that belong to it."""

    updates: list[Update] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    write_enable: int | None = None
    memories: set[int] = field(default_factory=set)
    guard: int | None = None
    preferred_order: list[int] = field(default_factory=list)
    """Nodes that are best worked out first, in this order."""


def unrolled_size(target: Target) -> int:
    """The size of a stage of several clocks. It skips no idle group, so all its code must fit."""
    return STAGE_SIZE // target.instructions_per_gate


def components(roots: Iterable[int], needs: Callable[[int], list[int]]) -> Iterator[list[int]]:
    """Strongly connected components, each after all that it needs.

    This is Gabow's path-based algorithm, without recursion.
    """
    done = -1
    position: dict[int, int] = {}  # In `unassigned`, or else `done`.
    unassigned: list[int] = []
    boundaries: list[int] = []
    stack = [(0, iter(roots))]
    while stack:
        _, successors = stack[-1]
        for node in successors:
            if node not in position:
                position[node] = len(unassigned)
                boundaries.append(len(unassigned))
                unassigned.append(node)
                stack.append((node, iter(needs(node))))
                break
            while done < position[node] < boundaries[-1]:
                boundaries.pop()
        else:
            node, _ = stack.pop()
            if stack and boundaries[-1] == position[node]:
                start = boundaries.pop()
                component = unassigned[start:]
                del unassigned[start:]
                position.update(dict.fromkeys(component, done))
                yield component


def _ranks(loops: list[list[int]], needs: Callable[[int], list[int]]) -> dict[int, int]:
    """Each node's place in the topological order, which is the number of its component.

    A node in no loop moves up to its latest operand, if it is the last user of any operand. That
    shortens the operand's life, so fewer values cross a cut.
    """
    ranks = {node: rank for rank, component in enumerate(loops) for node in component}
    users: dict[int, list[int]] = defaultdict(list)
    for node in reversed(ranks):  # The last user first, since it mostly settles the matter.
        for operand in needs(node):
            users[operand].append(node)
    for node, *others in loops:
        if not others and needs(node):
            rank = max(ranks[operand] for operand in needs(node))
            if any(all(u == node or ranks[u] <= rank for u in users[n]) for n in needs(node)):
                ranks[node] = rank
    return ranks


class Partition:
    """A circuit's `stages`, of about `STAGE_SIZE` where loops allow, and its `buffer` slots.

    The circuit's graph is rewired, and its `guard` is in the first stage.
    """

    def __init__(self, circuit: GateCircuit, target: Target) -> None:
        self._circuit, self._graph = circuit, circuit.graph
        # A register's node is the one that loads it. One that nothing loads gets a new node.
        loads = {slot: node for node, slot in circuit.slots.items()}
        self._updates = {loads.get(u.slot) or self._graph.add(): u for u in circuit.updates}
        self._fanins = list(self._graph.fanins)

        ranks = self._rank_nodes()
        self.largest_loop = max(Counter(ranks.values()).values(), default=1)
        self._stage_of = self._cut(ranks, unrolled_size(target))
        self.stages = [Stage() for _ in range(max(self._stage_of.values(), default=0) + 1)]

        self._buffer_loads: dict[int, int] = {}
        self._last_reader: dict[int, int] = {}
        self._fill_stages()
        # Unrolled clocks run in topological order. A single clock runs readers first, so that
        # registers can be updated in place.
        if circuit.guard:
            for node in sorted(self._stage_of, key=ranks.__getitem__):
                self.stages[self._stage_of[node]].preferred_order.append(node)
        self.buffer = self._allocate_buffer()

    def _fill_stages(self) -> None:
        circuit, stage_of = self._circuit, self._stage_of
        for node, update in self._updates.items():
            number = stage_of[node]
            self.stages[number].updates.append(update.rewired(partial(self._seen_from, number)))
        for node, number in stage_of.items():
            self._graph.fanins[node] = tuple(self._seen_from(number, n) for n in self._fanins[node])
        for node in circuit.writes:
            stage = self.stages[stage_of[node]]
            stage.writes.append(node)
            if circuit.write_enable is not None:
                stage.write_enable = self._seen_from(stage_of[node], circuit.write_enable)
        for node in circuit.ports.keys() & stage_of.keys():
            self.stages[stage_of[node]].memories.add(circuit.ports[node].memory)
        self.stages[0].guard = circuit.guard

    def _operands(self, node: int) -> list[int]:
        """What a node reads. A register reads its next value, which closes the feedback loops."""
        circuit = self._circuit
        if node in self._updates:
            return self._updates[node].nodes
        if node in circuit.ports and node in circuit.writes and circuit.write_enable is not None:
            return [*self._fanins[node], circuit.write_enable]
        return list(self._fanins[node])

    def _rank_nodes(self) -> dict[int, int]:
        """The topological rank of each node but the inputs. The nodes of a loop share one."""
        circuit = self._circuit
        inputs = {n for n in circuit.slots if n not in self._updates and not self._fanins[n]}
        ports_of: dict[int, list[int]] = defaultdict(list)
        for node, port in circuit.ports.items():
            ports_of[port.memory].append(node)

        @cache
        def needs(node: int) -> list[int]:
            nodes = self._operands(node)
            # All the ports of a memory must be in one stage, unless its reads may come earlier.
            port = circuit.ports.get(node)
            if port and (port.memory not in circuit.reordered or node in circuit.writes):
                nodes += ports_of[port.memory]
            return [each for each in nodes if each not in inputs]

        register_of = {update.slot: node for node, update in self._updates.items()}
        first = [circuit.guard, *map(register_of.get, circuit.word_order)]
        roots = [*filter(None, first), *self._updates, *circuit.writes]
        ranks = _ranks(list(components(roots, needs)), needs)
        for node in circuit.slots:  # What a port reads belongs with the port.
            ranks.update((node, ranks[port]) for port in self._fanins[node] if port in ranks)
        return ranks

    def _cut(self, ranks: dict[int, int], max_size: int) -> dict[int, int]:
        """The stage of each node. A cut follows a register, where few values are live."""
        worth_cutting = len(ranks) > MIN_SIZE_OVER_LOOP * self.largest_loop
        size = len(ranks) // (-(-len(ranks) // max_size) if worth_cutting else 1)
        may_end = {ranks[node] for node in (*self._updates, *self._circuit.writes)}
        guard_rank = ranks.get(self._circuit.guard or 0, 0)
        stage_of_rank = {}
        stage, filled, previous = 0, 0, -1
        for rank, count in sorted(Counter(ranks.values()).items()):
            if filled + count // 2 > size and previous in may_end and rank > guard_rank:
                stage, filled = stage + 1, 0
            stage_of_rank[rank] = stage
            filled += count
            previous = rank
        return {node: stage_of_rank[rank] for node, rank in ranks.items()}

    def _seen_from(self, stage: int, node: int) -> int:
        """The node that has the value of `node` in `stage`: itself, or a load from the buffer."""
        if self._stage_of.get(node, stage) == stage:
            return node
        if node not in self._buffer_loads:
            self._buffer_loads[node] = self._graph.add()
        self._last_reader[node] = max(stage, self._last_reader.get(node, 0))
        return self._buffer_loads[node]

    def _allocate_buffer(self) -> range:
        """A linear scan: each value gets a slot that is used again once its last reader has run."""
        circuit, first = self._circuit, len(self._circuit.init)
        in_use: list[tuple[int, int]] = []  # A heap of last readers, and their slots.
        for node in sorted(self._buffer_loads, key=self._stage_of.__getitem__):
            stage = self._stage_of[node]
            if in_use and in_use[0][0] < stage:
                _, slot = heappop(in_use)
            else:
                (slot,) = circuit.allocate(1)
            heappush(in_use, (self._last_reader[node], slot))
            circuit.slots[self._buffer_loads[node]] = slot
            source = self._graph.add(A, (node,)) if node in circuit.slots else node
            self.stages[stage].updates.append(Update(slot, source))
        if in_use and len(in_use) % 2 == 0:
            circuit.allocate(1)  # An odd stride spreads a slot's copies over the cache's sets.
        return range(first, len(circuit.init))
