"""An order of gates that leaves few values to hold at once, so that they fit a CPU's registers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bitneuron.sim.fast.gates import GateGraph

_LOOK_AHEAD = 16
"""The most gates that are brought forward together."""


def short_lived(graph: GateGraph, nodes: Sequence[int]) -> Iterator[int]:
    """`nodes` in their order, but with a few brought forward wherever that holds no more values.

    What is not among them is in memory, and costs nothing to hold.
    """
    places = {node: place for place, node in enumerate(nodes)}
    waiting, fanins = set(nodes), graph.fanins
    users: dict[int, set[int]] = defaultdict(set)
    twins: dict[frozenset[int], list[int]] = defaultdict(list)
    for node in nodes:
        twins[frozenset(fanins[node])].append(node)
        for fanin in fanins[node]:
            users[fanin].add(node)

    def worth_doing(gate: int) -> list[int]:
        """`gate` and all that it waits for. An adder's sum and carry go together."""
        found, stack = set[int](), [gate]
        while stack:
            if (node := stack.pop()) in waiting and node not in found:
                found.add(node)
                if len(found) > _LOOK_AHEAD or graph.tables[node] is None:
                    return []
                alike = twins[frozenset(fanins[node])]
                stack += (*fanins[node], *alike) if len(alike) == 2 else fanins[node]
        held = {fanin for node in found for fanin in fanins[node] if fanin in places} - found
        made = sum(not users[node] <= found for node in found)
        freed = sum(users[node] <= found for node in held)
        return sorted(found, key=places.__getitem__) if made <= freed else []

    for first in nodes:
        chosen, candidates = [first] * (first in waiting), list[int]()
        while chosen or candidates:
            for node in chosen:
                yield node
                waiting.remove(node)
                for each in (*fanins[node], node):
                    users[each].discard(node)
                    if len(users[each]) <= 2:
                        candidates += users[each]
            chosen = worth_doing(candidates.pop()) if candidates else []
