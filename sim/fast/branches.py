"""What the `If` and `Switch` statements around a register say about its usual work.

An outermost branch is mostly an enable or a reset. These are guesses, on which only speed depends.
"""

from collections.abc import Sequence

from bitneuron.sim.fast.logic import PLACE, Cell, Nets, outputs_of

Assumption = tuple[int, int]
"""A net, and the value that it is expected to have."""


def branch_of(cells: Sequence[Cell], condition: int) -> int:
    """The outermost branch that a condition lies in."""
    while (cell := cells[condition >> 16]).op == "first" and cell.inputs[0] != (1,):
        (condition,) = cell.inputs[0]
    return condition


def tests_of(cells: Sequence[Cell], branch: int) -> Nets:
    """The nets that the branches before this one test, and then its own."""
    cell = cells[branch >> 16]
    return cell.inputs[1][: (branch & PLACE) + 1] if cell.op == "first" else (branch,)


def usual_branch(cells: Sequence[Cell], assign: int, register: int) -> tuple[int, list[Assumption]]:
    """The branch that a register probably takes, and the tests under which it takes no other.

    The guess is the last one that gives it neither a constant nor its reset value.
    """
    (default, conditions, *values), (init, _) = cells[assign].inputs, cells[register].detail
    options = [(branch_of(cells, c), value) for c, value in zip(conditions, values, strict=True)]
    if default != outputs_of(register, len(default)):
        options.insert(0, (1, default))
    reset = tuple(init >> bit & 1 for bit in range(len(default)))
    usual, _ = max(options[::-1], key=lambda o: (max(o[1], default=0) > 1, o[1] != reset))
    *earlier, own = tests_of(cells, usual)
    siblings = usual >> 16 if cells[usual >> 16].op == "first" else None
    others = [
        tests_of(cells, b)[-1] for b, _ in options if b not in (usual, 1) and b >> 16 != siblings
    ]
    return usual, [(own, 1), *((net, 0) for net in (*earlier, *others))]
