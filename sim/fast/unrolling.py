"""A speculative fast path: the loop over clocks, unrolled, with enables and resets as constants.

While the control has its usual values, several clocks become one circuit. Constant propagation
removes the enables and resets, a pipeline's registers become wires, and a counter takes one wide
addition for all the clocks. So most of the loads and stores go, which are what a clock costs.

The circuit has a *guard*, which is 1 in any lane where an assumption fails on one of its clocks.
It is tested before anything is stored, so the general code can take over from the same state.
"""

import random
from collections.abc import Iterable
from typing import NoReturn

from bitneuron.sim.fast import bitblast
from bitneuron.sim.fast.bitblast import Literals
from bitneuron.sim.fast.circuit import GateCircuit, Update
from bitneuron.sim.fast.control import Assumption, find_control
from bitneuron.sim.fast.emit import Emitter, Speculation, run_stages
from bitneuron.sim.fast.frame import TimeFrame
from bitneuron.sim.fast.gates import FALSE, TRUE
from bitneuron.sim.fast.logic import Assignments, Nets, Operator, cell_of, net_of, outputs_of
from bitneuron.sim.fast.lower import Lowering
from bitneuron.sim.fast.runtime import stage_function
from bitneuron.sim.fast.stages import Partition, unrolled_size
from bitneuron.sim.fast.target import Target

_MAX_UNROLL_FACTOR = 4
_RANDOM_STATES = 1 << 16


def unrolled(lowered: Lowering, target: Target) -> Speculation | None:
    """The fast path, if it can run, and two clocks of the largest feedback loop fit a stage."""
    largest_loop = Partition(lowered.circuit, target).largest_loop
    factor = min(_MAX_UNROLL_FACTOR, unrolled_size(target) // largest_loop)
    if factor < 2:
        return None
    assumptions = find_control(lowered.logic, lowered.registers).assumptions
    circuit = _unrolled_circuit(lowered, assumptions, factor)
    if not _guard_can_pass(circuit):
        return None
    emitter = Emitter(circuit, "unrolled", target)
    tile = emitter.longest_tile

    f, arguments = stage_function(target, "fast_path")
    iterations = arguments.clocks.apply("udiv", factor)
    with f.loop(0, iterations, tile) as start:
        wanted = (iterations - start).least(f.of(tile))
        done = run_stages(arguments._replace(clocks=wanted), emitter.names)
        f.leave_if(done < wanted, (start + done) * factor)
    f.result = iterations * factor
    return Speculation(emitter.functions, [f], tile * emitter.buffer_stride, emitter.spill_size)


def _unrolled_circuit(lowered: Lowering, assumptions: list[Assumption], clocks: int) -> GateCircuit:
    """`clocks` of a design, on the same slots. It is wrong in lanes where its guard is 1."""
    logic, circuit = lowered.logic, GateCircuit(init=lowered.circuit.init[:])
    graph = circuit.graph
    inputs = {
        net: circuit.load(slot)
        for name, pin in logic.inputs.items()
        for net, slot in zip(pin.nets, lowered.pins[name], strict=True)
    }
    slots = {
        net_of(index, bit): bits[bit]
        for index, bits in lowered.registers.items()
        for bit in sorted(bits)
    }
    state = initial = {net: circuit.load(slot) for net, slot in slots.items()}
    counters = [
        _Counter(index, [initial[net] for net in outputs_of(index, len(bits))])
        for index, bits in lowered.registers.items()
        if max(bits) < len(bits)  # The bits in use are the lowest, with no gaps.
    ]
    violations: set[int] = set()
    for _ in range(clocks):
        frame = TimeFrame(graph, logic, state.__getitem__, _no_memory_ports)
        frame.literals |= inputs
        violations |= _assume(frame, assumptions)
        state = {net: frame.literal(logic.next_of(net)) for net in slots}
        counters = [counter for counter in counters if counter.advance(frame)]
        for counter in counters:
            state.update(zip(counter.nets, counter.value, strict=True))
    circuit.guard = graph.as_gate(bitblast.any_of(graph, sorted(violations)))
    changed = [net for net in slots if state[net] != initial[net]]
    circuit.updates = [Update(slots[net], graph.as_gate(state[net])) for net in changed]
    graph.collapse(circuit.roots)
    return circuit


def _guard_can_pass(circuit: GateCircuit) -> bool:
    """Whether the guard is 0 in any of many random states, each of which is a bit of an integer.

    It never is if an enable that is assumed to stay high rises only once in several clocks.
    """
    assert circuit.guard is not None
    graph, rng, ones = circuit.graph, random.Random(0), (1 << _RANDOM_STATES) - 1
    values = {}
    for node in graph.cone([circuit.guard]):
        if (table := graph.tables[node]) is None:
            values[node] = rng.getrandbits(_RANDOM_STATES)
            continue
        rows = [ones * (table >> row & 1) for row in range(8)]
        for select in (values[fanin] for fanin in graph.fanins[node]):
            pairs = zip(rows[1::2], rows[::2], strict=True)
            rows = [one & select | zero & ~select for one, zero in pairs]
        values[node] = rows[0]
    return values[circuit.guard] != ones


def _no_memory_ports(*_: object) -> NoReturn:
    raise NotImplementedError("a circuit with memory ports cannot be unrolled")


def _assume(frame: TimeFrame, assumptions: Iterable[Assumption]) -> set[int]:
    """Make the assumed nets constants, and return literals that are 1 where that is wrong.

    Of two assumptions that contradict each other, the earlier wins.
    """
    node_values = {0: 0}
    for net, value in assumptions:
        literal = frame.literal(net)
        node_values.setdefault(literal >> 1, value ^ (literal & 1))
    for net, literal in frame.literals.items():
        if literal >> 1 in node_values:
            frame.literals[net] = node_values[literal >> 1] ^ (literal & 1)
    return {2 * node ^ value for node, value in node_values.items()}


class _Counter:
    """A register that may be an induction variable: it only adds, or subtracts, short numbers.

    Then its `value` after several clocks is its first one plus their short sum, which takes one
    long carry chain in place of one for each clock.
    """

    def __init__(self, index: int, initial: Literals) -> None:
        self.nets, self.value = outputs_of(index, len(initial)), initial
        self._index, self._initial = index, initial
        self._operator: str | None = None
        self._sum: Literals = []
        self._largest_sum = 0

    def advance(self, frame: TimeFrame) -> bool:
        """Follow it through one more clock. Return False if it is no such counter after all."""
        graph, width = frame.graph, len(self.nets)
        enable, data = self._next_value(frame)
        match frame.cells[cell_of(data[0])]:
            case Operator("+" | "-" as operator, _, (left, right)):
                if left[:width] != self.nets or self._operator not in (None, operator):
                    return False
            case _:
                return False
        addend = [graph.and_(bit, enable) for bit in frame.word(right[:width])]
        while addend and addend[-1] == FALSE:
            addend.pop()
        if data != outputs_of(cell_of(data[0]), width) or 2 * len(addend) >= width:
            return False

        self._operator = operator
        self._largest_sum += (1 << len(addend)) - 1
        size = self._largest_sum.bit_length()
        terms = bitblast.resized(self._sum, size), bitblast.resized(addend, size)
        self._sum = bitblast.add(graph, *terms)
        self.value = bitblast.add_short(graph, self._initial, self._sum, down=operator == "-")
        return True

    def _next_value(self, frame: TimeFrame) -> tuple[int, Nets]:
        """The literal of its enable, and the nets that it takes while that is 1."""
        width = len(self.nets)
        data = frame.logic.register(self._index).next[:width]
        cell = frame.cells[cell_of(data[0])]
        is_whole = data == outputs_of(cell_of(data[0]), width)
        if not isinstance(cell, Assignments) or not is_whole or any(cell.starts):
            return TRUE, data
        cases = zip([TRUE, *frame.word(cell.conditions)], [cell.default, *cell.values], strict=True)
        *earlier, (enable, last) = ((test, nets[:width]) for test, nets in cases if test != FALSE)
        otherwise_holds = enable == TRUE or earlier == [(TRUE, self.nets)]
        return (enable, last) if otherwise_holds and len(last) == width else (TRUE, data)
