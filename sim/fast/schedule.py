"""The order in which a stage's gates run.

Registers that share an enable form a group, together with the gates that only they need. A
group is skipped on a clock when no lane enables it. The lanes of a sweep run in lockstep, so logic
that moves once per output bit costs nothing on the clocks between.

A group has a second version for when every lane takes its usual branch, which has no multiplexers
for the enable or the reset.

Registers are updated in place. One that a later group still reads is copied first.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bitneuron.sim.fast.circuit import GateCircuit, Register
from bitneuron.sim.fast.gates import A
from bitneuron.sim.fast.order import short_lived
from bitneuron.sim.fast.stages import ClockStage

_WORTH_A_BRANCH = 3
_MAX_GROUPS = 512


class Compute(NamedTuple):
    """Evaluate a gate or, if there is no table, run a memory port."""

    node: int
    table: int | None
    fanins: tuple[int, ...]


class Store(NamedTuple):
    """Put a node's value in a slot."""

    slot: int
    fanins: tuple[int]


Tests = tuple[int | None, int | None, int | None]
ALWAYS = None, None, None


class BasicBlock(NamedTuple):
    """Code that runs if its first two `tests` are 1 in some lane, and the third in none."""

    tests: Tests
    ops: list[Compute | Store]


@dataclass(eq=False)
class _Group:
    enable: int | None = None
    unusual: int | None = None
    registers: list[Register] = field(default_factory=list)
    writes: Sequence[int] = ()
    nodes: list[int] = field(default_factory=list)

    @property
    def versions(self) -> dict[Tests, dict[int, int]]:
        """For each version, the node that each register's slot takes."""
        found: dict[Tests, dict[int, int]] = {}
        if self.unusual is not None:
            found[None, None, self.unusual] = {r.slot: r.usual or r.next for r in self.registers}
        found[self.enable, self.unusual, None] = {r.slot: r.next for r in self.registers}
        return found

    @property
    def roots(self) -> list[int]:
        return [*(node for each in self.versions.values() for node in each.values()), *self.writes]


def _groups(registers: list[Register]) -> list[_Group]:
    """A group that always runs, and others that are large enough to be worth a branch."""
    groups = [_Group()]
    for versioned in (True, False):
        alike = defaultdict(list)
        for register in registers:
            alike[register.enable, register.unusual if versioned else None].append(register)
        registers = []
        for tests, members in sorted(alike.items(), key=lambda item: -len(item[1])):
            if tests[versioned] and len(members) >= _WORTH_A_BRANCH and len(groups) < _MAX_GROUPS:
                groups.append(_Group(*tests, members))
            else:
                registers += members
    groups[0].registers = registers
    return groups


def schedule(
    circuit: GateCircuit, stage: ClockStage, *, compiled: bool = False
) -> list[BasicBlock]:
    """The blocks of a stage. The first changes nothing, and works out its guard and all tests.

    If it is to be `compiled`, the gates are ordered so that few values wait.
    """

    def computes(nodes: Sequence[int], copies: dict[int, int]) -> list[Compute]:
        ordered = short_lived(graph, nodes) if compiled else nodes
        found = [
            Compute(n, graph.tables[n], graph.fanins[n]) for n in ordered if n not in circuit.slots
        ]
        if copies:
            found = [c._replace(fanins=tuple(copies.get(f, f) for f in c.fanins)) for c in found]
        return found

    graph, groups = circuit.graph, _groups(stage.registers)
    # Writes come after every read, as one group, since one port's data may be read from memory.
    last = [_Group(stage.write_enable, writes=stage.writes)] if stage.writes else []
    shared = _share_out(circuit, groups + last, stage.guard)
    reads = {g: {fanin for node in g.nodes for fanin in graph.fanins[node]} for g in groups + last}
    node_at = {circuit.slots[n]: n for nodes in reads.values() for n in nodes if n in circuit.slots}
    changes = {g: {node_at[r.slot] for r in g.registers if r.slot in node_at} for g in groups}

    changed: set[int] = set()
    first, sections = [BasicBlock(ALWAYS, [*computes(shared.nodes, {})])], []
    for group in _fewest_copies(groups, changes, reads) + last:
        copies = {node: graph.add(A, (node,)) for node in sorted(reads[group] & changed)}
        first.append(BasicBlock((group.enable, None, None), [*computes([*copies.values()], {})]))
        for tests, stores in group.versions.items():
            needed = [*stores.values(), *(n for write in group.writes for n in graph.fanins[write])]
            ops = computes(graph.cone(stage.order + needed, within=set(group.nodes)), copies)
            ops += computes(group.writes, copies)
            sections.append(BasicBlock(tests, _with_stores(ops, stores, node_at)))
        changed |= changes.get(group, set())
    return first[:1] + [block for block in first[1:] + sections if block.ops]


def _share_out(circuit: GateCircuit, groups: list[_Group], guard: int | None) -> _Group:
    """Give each group the nodes that it alone needs, and return a group of all the others."""
    graph, shared = circuit.graph, _Group()
    tests = [guard, *(node for group in groups for node in (group.enable, group.unusual))]
    enables = [node for node in tests if node is not None]
    owners = dict.fromkeys(enables, shared)
    for group in groups:
        for node in group.roots:
            owners[node] = group if owners.get(node, group) is group else shared
    order = graph.cone(enables + [node for group in groups for node in group.roots])
    for node in reversed(order):
        owner = owners[node]
        for fanin in graph.fanins[node]:
            owners[fanin] = owner if owners.get(fanin, owner) is owner else shared
    for node in order:
        if node not in circuit.slots or graph.fanins[node]:
            owners[node].nodes.append(node)
    return shared


def _fewest_copies(
    groups: list[_Group], changes: dict[_Group, set[int]], reads: dict[_Group, set[int]]
) -> list[_Group]:
    """`groups`, each time taking the one that saves the most copies by coming before the rest."""
    # A group with an enable is taken to run on one clock in four, and needs its copies only then.
    weights = {group: 4 if group.enable is None else 1 for group in groups}
    overlap = {
        a: {b: len(changes[a] & reads[b]) * weights[b] for b in groups if b is not a}
        for a in groups
    }
    cost = {a: sum(overlap[a][b] - overlap[b][a] for b in overlap[a]) for a in groups}
    order = []
    while cost:
        order.append(taken := min(cost, key=cost.__getitem__))
        del cost[taken]
        for group in cost:
            cost[group] -= overlap[group][taken] - overlap[taken][group]
    return order


def _with_stores(
    computes: list[Compute], values: dict[int, int], node_at: dict[int, int]
) -> list[Compute | Store]:
    """`computes`, and a store of each slot's new value once its old one has had its last use."""
    made = {compute.node: k for k, compute in enumerate(computes)}
    last_read = {fanin: k for k, compute in enumerate(computes) for fanin in compute.fanins}
    stores: dict[int, list[Store]] = defaultdict(list)
    for slot, node in values.items():
        position = max(made.get(node, -1), last_read.get(node_at.get(slot, -1), -1))
        stores[position].append(Store(slot, (node,)))
    ops: list[Compute | Store] = [*stores[-1]]
    for k, compute in enumerate(computes):
        ops += (compute, *stores.get(k, ()))
    return ops
