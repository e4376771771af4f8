"""Instruction scheduling: the order in which a stage's gates run, in basic blocks.

Registers that share an enable form a *group*, together with the gates that only they need. A group
is skipped on a clock when no lane enables it, which is clock gating in software. The lanes of a
sweep run in lockstep, so logic that moves once per output bit costs nothing on the clocks between.

A group may have a second version, its fast path, for when every lane takes the likely branch. That
has no multiplexers for the enable or the reset.

Registers are updated in place. One that a later group still reads is copied first, and the groups
are ordered so that few need that. For compiled code, the gates within a block are then reordered
to keep the register pressure low.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bitneuron.sim.fast.circuit import GateCircuit, Update
from bitneuron.sim.fast.gates import A, GateGraph
from bitneuron.sim.fast.stages import Stage

_MIN_GROUP_SIZE = 3
"""Fewer flip-flops than this do not repay a branch."""
_MAX_GROUPS = 512
"""Ordering the groups takes time for each pair of them."""
_LOOK_AHEAD = 16
"""The most gates that are brought forward together."""


class Compute(NamedTuple):
    """Evaluate a gate or, if there is no table, run a memory port."""

    node: int
    table: int | None
    fanins: tuple[int, ...]


class Store(NamedTuple):
    """Put a node's value in a slot."""

    slot: int
    fanins: tuple[int]


class Condition(NamedTuple):
    """It holds if the first two nodes are each 1 in some lane, and the third in none.

    A node that is None is not tested.
    """

    enable: int | None = None
    in_some_lane: int | None = None
    in_no_lane: int | None = None


UNCONDITIONAL = Condition()


class BasicBlock(NamedTuple):
    """Straight-line code that runs if its condition holds."""

    condition: Condition
    ops: list[Compute | Store]


@dataclass(eq=False)
class _Group:
    enable: int | None = None
    off_path: int | None = None
    updates: list[Update] = field(default_factory=list)
    writes: Sequence[int] = ()
    nodes: list[int] = field(default_factory=list)
    """The gates that this group alone needs."""

    @property
    def versions(self) -> dict[Condition, dict[int, int]]:
        """For each version, the node that each slot takes."""
        found = {}
        if self.off_path is not None:
            fast = {update.slot: update.fast_next or update.next for update in self.updates}
            found[Condition(in_no_lane=self.off_path)] = fast
        general = {update.slot: update.next for update in self.updates}
        found[Condition(self.enable, in_some_lane=self.off_path)] = general
        return found

    @property
    def roots(self) -> list[int]:
        return [*(node for each in self.versions.values() for node in each.values()), *self.writes]


def schedule(circuit: GateCircuit, stage: Stage, *, compiled: bool = False) -> list[BasicBlock]:
    """The blocks of a stage. The first stores nothing, and works out the guard and all conditions.

    If they are to be `compiled`, the gates are ordered for low register pressure.
    """
    graph = circuit.graph

    def computes(nodes: Sequence[int], copies: dict[int, int]) -> list[Compute]:
        found = []
        for node in _low_pressure_order(graph, nodes) if compiled else nodes:
            if node not in circuit.slots:
                fanins = graph.fanins[node]
                if copies:
                    fanins = tuple(copies.get(fanin, fanin) for fanin in fanins)
                found.append(Compute(node, graph.tables[node], fanins))
        return found

    groups = _group_updates(stage.updates)
    # Writes come after every read, as one group, since one port's data may be read from memory.
    writes = [_Group(stage.write_enable, writes=stage.writes)] if stage.writes else []
    common = _assign_gates(circuit, groups + writes, stage.guard)

    reads = {
        g: {fanin for node in g.nodes for fanin in graph.fanins[node]} for g in groups + writes
    }
    loads = {circuit.slots[n]: n for nodes in reads.values() for n in nodes if n in circuit.slots}
    overwrites = {g: {loads[u.slot] for u in g.updates if u.slot in loads} for g in groups}

    saving, updating = [], []
    overwritten: set[int] = set()
    entry = BasicBlock(UNCONDITIONAL, [*computes(common, {})])
    for group in _fewest_copies_order(groups, overwrites, reads) + writes:
        copies = {node: graph.add(A, (node,)) for node in sorted(reads[group] & overwritten)}
        saving.append(BasicBlock(Condition(group.enable), [*computes([*copies.values()], {})]))
        write_operands = [node for write in group.writes for node in graph.fanins[write]]
        for condition, stores in group.versions.items():
            needed = [*stage.preferred_order, *stores.values(), *write_operands]
            ops = computes(graph.cone(needed, within=set(group.nodes)), copies)
            ops += computes(group.writes, copies)
            updating.append(BasicBlock(condition, _with_stores(ops, stores, loads)))
        overwritten |= overwrites.get(group, set())
    return [entry, *(block for block in saving + updating if block.ops)]


def _group_updates(updates: list[Update]) -> list[_Group]:
    """A group that always runs, and others that are large enough to be worth a branch.

    Groups with a fast path are formed first. What is left may still share an enable.
    """
    groups = [_Group()]
    for with_fast_path in (True, False):
        alike = defaultdict(list)
        for update in updates:
            alike[update.enable, update.off_path if with_fast_path else None].append(update)
        updates = []
        for (enable, off_path), members in sorted(alike.items(), key=lambda item: -len(item[1])):
            has_test = (off_path if with_fast_path else enable) is not None
            if has_test and len(members) >= _MIN_GROUP_SIZE and len(groups) < _MAX_GROUPS:
                groups.append(_Group(enable, off_path, members))
            else:
                updates += members
    groups[0].updates = updates
    return groups


def _assign_gates(circuit: GateCircuit, groups: list[_Group], guard: int | None) -> list[int]:
    """Give each group the nodes that it alone needs, and return all the others, in order."""
    graph, common = circuit.graph, _Group()
    tests = [guard, *(node for group in groups for node in (group.enable, group.off_path))]
    tested = [node for node in tests if node is not None]
    owners = dict.fromkeys(tested, common)
    for group in groups:
        for node in group.roots:
            owners[node] = group if owners.get(node, group) is group else common
    order = graph.cone(tested + [node for group in groups for node in group.roots])
    for node in reversed(order):
        owner = owners[node]
        for fanin in graph.fanins[node]:
            owners[fanin] = owner if owners.get(fanin, owner) is owner else common
    for node in order:
        if node not in circuit.slots or graph.fanins[node]:
            owners[node].nodes.append(node)
    return common.nodes


def _fewest_copies_order(
    groups: list[_Group], overwrites: dict[_Group, set[int]], reads: dict[_Group, set[int]]
) -> list[_Group]:
    """`groups`, each time taking the one that saves the most copies by coming before the rest."""
    # A group with an enable is taken to run on one clock in four, and needs its copies only then.
    weights = {group: 4 if group.enable is None else 1 for group in groups}
    copies = {  # What it costs if a comes before b.
        a: {b: len(overwrites[a] & reads[b]) * weights[b] for b in groups if b is not a}
        for a in groups
    }
    cost = {a: sum(copies[a][b] - copies[b][a] for b in copies[a]) for a in groups}
    order = []
    while cost:
        taken = min(cost, key=cost.__getitem__)
        order.append(taken)
        del cost[taken]
        for group in cost:
            cost[group] -= copies[group][taken] - copies[taken][group]
    return order


def _with_stores(
    computes: list[Compute], values: dict[int, int], loads: dict[int, int]
) -> list[Compute | Store]:
    """`computes`, and a store of each slot's new value once its old one has had its last use."""
    made_at = {compute.node: k for k, compute in enumerate(computes)}
    last_read = {fanin: k for k, compute in enumerate(computes) for fanin in compute.fanins}
    stores_after: dict[int, list[Store]] = defaultdict(list)
    for slot, node in values.items():
        position = max(made_at.get(node, -1), last_read.get(loads.get(slot, -1), -1))
        stores_after[position].append(Store(slot, (node,)))
    ops: list[Compute | Store] = [*stores_after[-1]]
    for k, compute in enumerate(computes):
        ops += (compute, *stores_after.get(k, ()))
    return ops


def _low_pressure_order(graph: GateGraph, nodes: Sequence[int]) -> Iterator[int]:
    """Greedy list scheduling: `nodes` in order, but with gates brought forward where it is free.

    It is free if they end as many live values as they begin. What is not among `nodes` is in
    memory, and takes no register.
    """
    fanins = graph.fanins
    positions = {node: position for position, node in enumerate(nodes)}
    waiting = set(nodes)
    users: dict[int, set[int]] = defaultdict(set)
    same_inputs: dict[frozenset[int], list[int]] = defaultdict(list)
    for node in nodes:
        same_inputs[frozenset(fanins[node])].append(node)
        for fanin in fanins[node]:
            users[fanin].add(node)

    def if_free(gate: int) -> list[int]:
        """`gate` and all that it waits for, or nothing if that would raise the pressure."""
        found: set[int] = set()
        stack = [gate]
        while stack:
            node = stack.pop()
            if node in waiting and node not in found:
                found.add(node)
                if len(found) > _LOOK_AHEAD or graph.tables[node] is None:
                    return []
                stack += fanins[node]
                if len(pair := same_inputs[frozenset(fanins[node])]) == 2:
                    stack += pair  # An adder's sum and carry go together.
        live = {fanin for node in found for fanin in fanins[node] if fanin in positions} - found
        begun = sum(not users[node] <= found for node in found)
        ended = sum(users[node] <= found for node in live)
        return sorted(found, key=positions.__getitem__) if begun <= ended else []

    for first in nodes:
        chosen = [first] if first in waiting else []
        candidates: list[int] = []
        while chosen or candidates:
            for node in chosen:
                yield node
                waiting.remove(node)
                for value in (*fanins[node], node):
                    users[value].discard(node)
                    if len(users[value]) <= 2:  # Its last users could end its life.
                        candidates += users[value]
            chosen = if_free(candidates.pop()) if candidates else []
