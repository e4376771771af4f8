"""Static branch prediction: which logic is control, and what its enables and resets usually are.

Most registers sit in an `If` for an enable and another for a reset, and spend nearly all their
time enabled and out of reset. Code that assumes so needs no multiplexers. All of this is a guess,
on which only speed depends, since code that relies on it checks it as it runs.

A *branch* is the net that is 1 while one arm of an `If` or a `Switch` is taken.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from bitneuron.sim.fast.logic import (
    Assignments,
    Cell,
    Logic,
    Matches,
    Nets,
    Pin,
    PriorityMatch,
    ReadPort,
    WritePort,
    bit_of,
    cell_of,
    fan_in_cone,
    outputs_of,
)

ALWAYS = 1
"""The branch of a statement that is in no `If`: the constant net 1."""


class Assumption(NamedTuple):
    """A net, and the value that it is expected to have."""

    net: int
    value: int


def outermost_branch(cells: Sequence[Cell], branch: int) -> int:
    """The outermost branch that `branch` is nested in."""
    while isinstance(cell := cells[cell_of(branch)], PriorityMatch) and cell.enable != ALWAYS:
        branch = cell.enable
    return branch


def tests_up_to(cells: Sequence[Cell], branch: int) -> Nets:
    """The nets that the earlier arms of the same statement test, and then this arm's own."""
    cell = cells[cell_of(branch)]
    return cell.tests[: bit_of(branch) + 1] if isinstance(cell, PriorityMatch) else (branch,)


def likely_branch(logic: Logic, assignments: int, register: int) -> tuple[int, list[Assumption]]:
    """The outermost branch that a register probably takes, and when it takes no other.

    The guess is the last branch that gives it neither a constant nor its reset value. The two
    arguments are the cells of the register and of the assignments to it.
    """
    cells, cell = logic.cells, logic.cells[assignments]
    assert isinstance(cell, Assignments)
    branches = [outermost_branch(cells, condition) for condition in cell.conditions]
    options = list(zip(branches, cell.values, strict=True))
    if cell.default != outputs_of(register, len(cell.default)):
        options.insert(0, (ALWAYS, cell.default))
    reset_value = tuple(logic.register(register).init >> k & 1 for k in range(len(cell.default)))

    def likelihood(option: tuple[int, Nets]) -> tuple[bool, bool]:
        _, value = option
        return any(net > 1 for net in value), value != reset_value

    likely, _ = max(reversed(options), key=likelihood)
    *earlier_tests, own_test = tests_up_to(cells, likely)
    # Later arms of the same statement are ruled out already. Other statements' arms are not.
    statement = cell_of(likely) if isinstance(cells[cell_of(likely)], PriorityMatch) else None
    other_tests = [
        tests_up_to(cells, branch)[-1]
        for branch, _ in options
        if branch not in (likely, ALWAYS) and cell_of(branch) != statement
    ]
    failing = [Assumption(net, 0) for net in (*earlier_tests, *other_tests)]
    return likely, [Assumption(own_test, 1), *failing]


class Control(NamedTuple):
    """The part of a design that only keeps time, such as a sequencer, as opposed to its datapath.

    `pins` are the inputs that the most used enable and the most used reset depend on, and any
    strobes behind a RAM's write enables. `cells` depend on no other input.
    `assumptions` are the usual values of the enables and resets that those cells compute, the most
    used first.
    """

    pins: dict[str, Pin]
    cells: set[int]
    assumptions: list[Assumption]

    def drives(self, nets: Nets) -> bool:
        """Whether all of `nets` are constants, or come from the control."""
        inputs = {0, 1}.union(*(pin.nets for pin in self.pins.values()))
        return all(net in inputs or cell_of(net) in self.cells for net in nets)


def find_control(
    logic: Logic, registers: Mapping[int, Collection[int]], excluded: Collection[int] = ()
) -> Control:
    """The control of `logic`, whose register cells have the observable bits in `registers`.

    The cells in `excluded` are datapath, whatever they depend on.
    """
    ranked = _ranked_assumptions(logic, registers)
    # An enable is usually 1 and a reset usually 0, so this is the most used of each.
    main_tests = tuple({value: net for net, value in reversed(ranked)}.values())
    pins = _inputs_behind(logic, [main_tests])
    writes = [cell.enables for cell in logic.cells if isinstance(cell, WritePort)]
    pins |= {k: pin for k, pin in _inputs_behind(logic, writes).items() if len(pin.nets) == 1}

    control_inputs = {0, 1, *(net for pin in pins.values() for net in pin.nets)}
    cells = set(range(len(logic.cells))) - _datapath(logic, control_inputs, excluded)
    assumptions = [a for a in ranked if cell_of(a.net) in cells or a.net in control_inputs]
    return Control(pins, cells, assumptions)


def _inputs_behind(logic: Logic, words: Sequence[Nets]) -> dict[str, Pin]:
    behind = set[int]().union(*words)
    for index in fan_in_cone(logic.cells, words):
        behind.update(*logic.cells[index].inputs)
    return {name: pin for name, pin in logic.inputs.items() if not behind.isdisjoint(pin.nets)}


def _ranked_assumptions(logic: Logic, registers: Mapping[int, Collection[int]]) -> list[Assumption]:
    """What the likely branches assume, in order of how many flip-flops assume it."""
    votes = Counter[Assumption]()
    for index, bits in registers.items():
        source = cell_of(logic.register(index).next[min(bits)])
        if isinstance(logic.cells[source], Assignments):
            _, assumptions = likely_branch(logic, source, index)
            for each in {_on_tested_wire(logic.cells, each) for each in assumptions}:
                if each.net > 1:
                    votes[each] += len(bits)
    return [each for each, _ in votes.most_common()]


def _on_tested_wire(cells: Sequence[Cell], assumption: Assumption) -> Assumption:
    """The same assumption, of the wire that a test looks at, if it looks at only one."""
    net, value = assumption
    while isinstance(cell := cells[cell_of(net)], Matches) and len(cell.patterns) == 1:
        wires = zip(reversed(cell.value), cell.patterns[0], strict=True)
        tested = [(wire, wanted) for wire, wanted in wires if wanted != "-"]
        if len(tested) != 1:
            break
        [(net, wanted)] = tested
        value ^= wanted == "0"
    return Assumption(net, value)


def _datapath(logic: Logic, control_inputs: set[int], excluded: Collection[int]) -> set[int]:
    """The cells that depend on one in `excluded`, or on any input but `control_inputs`."""
    users: dict[int, list[int]] = defaultdict(list)
    work_list = [0, *excluded]
    for index, cell in enumerate(logic.cells):
        for net in {net for nets in cell.inputs for net in nets} - control_inputs:
            users[cell_of(net)].append(index)
        if isinstance(cell, ReadPort):
            users[cell.memory].append(index)
        elif isinstance(cell, WritePort):
            users[cell.memory].append(index)
            users[index].append(cell.memory)
    found = set()
    while work_list:
        found.add(index := work_list.pop())
        work_list += users.pop(index, ())
    return found
