"""The part of a design that only keeps time, such as a sequencer, and what it usually says.

It is a guess, on which only speed depends: code that relies on it checks it as it runs.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from bitneuron.sim.fast.branches import Assumption, usual_branch
from bitneuron.sim.fast.logic import Cell, Logic, reached


def _source(cells: Sequence[Cell], net: int, value: int) -> Assumption:
    """The same assumption, of the one wire that a test looks at, if there is only one."""
    while (cell := cells[net >> 16]).op == "matches" and len(cell.detail) == 1:
        wires = zip(cell.inputs[0][::-1], cell.detail[0], strict=True)
        if len(tested := [(wire, wanted) for wire, wanted in wires if wanted != "-"]) != 1:
            break
        net, value = tested[0][0], value ^ (tested[0][1] == "0")
    return net, value


class Control:
    """The input `pins` that the most used enable and reset depend on, and the `cells` of control.

    Those depend on no other input, and on no RAM.
    `assumed` has the tests among them that `registers` usually pass, the most used first.
    """

    def __init__(self, logic: Logic, registers: Mapping[int, Collection[int]]) -> None:
        cells, votes = logic.cells, Counter[Assumption]()
        for index, bits in registers.items():
            if cells[assign := cells[index].inputs[0][min(bits)] >> 16].op == "assign":
                for each in {_source(cells, *a) for a in usual_branch(cells, assign, index)[1]}:
                    votes[each] += len(bits) * (each[0] > 1)
        ranked = [each for each, count in votes.most_common() if count]
        widest = tuple({value: net for net, value in reversed(ranked)}.values())
        behind = [widest, *(nets for k in reached(cells, [widest]) for nets in cells[k].inputs)]
        found = {net for nets in behind for net in nets}
        self.pins = {name: pin for name, pin in logic.inputs.items() if found & set(pin.nets)}
        heeded = {0, 1, *(net for pin in self.pins.values() for net in pin.nets)}

        users: dict[int, list[int]] = defaultdict(list)
        for index, cell in enumerate(cells):
            for net in {net for nets in cell.inputs for net in nets} - heeded:
                users[net >> 16].append(index)
            if cell.op == "read":
                users[cell.detail].append(index)
        self.cells = set(range(len(cells)))
        others = [k for k, cell in enumerate(cells) if k == 0 or cell.op in ("memory", "write")]
        while others:
            self.cells.discard(index := others.pop())
            others += users.pop(index, ())
        self.assumed = [(n, value) for n, value in ranked if n >> 16 in self.cells or n in heeded]
