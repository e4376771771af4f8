"""A shortcut for while the control holds its usual values: several clocks as one circuit.

Enables and resets fold away, a pipeline's registers become wires, and a counter takes one wide
addition for all the clocks. So most of the loads and stores go, which are what a clock costs.
"""

from collections.abc import Iterable
from typing import NoReturn

from bitneuron.sim.fast import words
from bitneuron.sim.fast.branches import Assumption
from bitneuron.sim.fast.circuit import GateCircuit, Register
from bitneuron.sim.fast.control import Control
from bitneuron.sim.fast.emit import Emitter, Shortcut, run_stages
from bitneuron.sim.fast.frame import TimeFrame
from bitneuron.sim.fast.gates import FALSE, TRUE
from bitneuron.sim.fast.ir import Routine
from bitneuron.sim.fast.logic import PLACE, Logic, Nets, outputs_of
from bitneuron.sim.fast.lower import Lowering
from bitneuron.sim.fast.runtime import STAGE
from bitneuron.sim.fast.stages import ClockStages, unrolled_size
from bitneuron.sim.fast.target import Target
from bitneuron.sim.fast.words import Literals

_CLOCKS = 4


def _no_ports(*_: object) -> NoReturn:
    raise NotImplementedError("a circuit with memory ports cannot be unrolled")


def steady(logic: Logic, lowered: Lowering, target: Target) -> Shortcut | None:
    """It runs while the control's tests have their usual values. Each loop must fit a stage."""
    clocks = min(
        _CLOCKS, unrolled_size(target) // ClockStages(lowered.circuit, target).largest_loop
    )
    if clocks < 2:
        return None
    assumed = Control(logic, lowered.registers).assumed
    quick = Emitter(_unrolled(logic, lowered, assumed, clocks), "pass", target)
    f = Routine(target, "shortcut", *STAGE)
    tile, passes = quick.tile, f.parameters[-1].apply("udiv", clocks)
    with f.loop(0, passes, tile) as start:
        wanted = (passes - start).least(f.of(tile))
        f.leave_if((done := run_stages(f, quick.names, wanted)) < wanted, (start + done) * clocks)
    f.result = passes * clocks
    return Shortcut([*quick.functions, f], tile * quick.clock_bytes, quick.own_bytes)


def _unrolled(
    logic: Logic, lowered: Lowering, assumed: list[Assumption], clocks: int
) -> GateCircuit:
    """`clocks` of a design, on the same slots. It is wrong in lanes where its `guard` is 1."""
    circuit = GateCircuit(init=lowered.circuit.init[:])
    g, pins = circuit.graph, [(pin.nets, lowered.pins[name]) for name, pin in logic.inputs.items()]
    inputs = {n: circuit.literal(slot) for each in pins for n, slot in zip(*each, strict=True)}
    slots = {
        index << 16 | bit: bits[bit]
        for index, bits in lowered.registers.items()
        for bit in sorted(bits)
    }
    state = first = {net: circuit.literal(slot) for net, slot in slots.items()}
    counters = [
        _Counter(index, [first[net] for net in outputs_of(index, len(bits))])
        for index, bits in lowered.registers.items()
        if max(bits) < len(bits)
    ]
    broken: set[int] = set()
    for _ in range(clocks):
        frame = TimeFrame(g, logic.cells, state.__getitem__, _no_ports)
        frame.known |= inputs
        broken |= _assume(frame, assumed)
        state = {net: frame.literal(logic.cells[net >> 16].inputs[0][net & PLACE]) for net in slots}
        counters = [counter for counter in counters if counter.follows(frame)]
        for counter in counters:
            state.update(zip(counter.nets, counter.value, strict=True))
    circuit.guard = g.computed(words.any_of(g, sorted(broken)))
    changes = [net for net in slots if state[net] != first[net]]
    circuit.registers = [Register(slots[net], g.computed(state[net])) for net in changes]
    g.merge(circuit.roots)
    return circuit


def _assume(frame: TimeFrame, assumed: Iterable[Assumption]) -> set[int]:
    """Make the tests constants, and return literals that are 1 where that is wrong.

    Of two that contradict each other, the earlier wins.
    """
    values: dict[int, int] = {0: 0}
    for net, value in assumed:
        literal = frame.literal(net)
        values.setdefault(literal >> 1, value ^ literal & 1)
    frame.known = {n: values.get(k >> 1, k & ~1) ^ k & 1 for n, k in frame.known.items()}
    return {2 * node ^ value for node, value in values.items()}


class _Counter:
    """A register's low bits as their `first` value and the sum of their changes since."""

    def __init__(self, index: int, first: Literals) -> None:
        self.index, self.nets = index, outputs_of(index, len(first))
        self.first = self.value = first
        self._op, self._sum, self._most = "", Literals(), 0

    def follows(self, frame: TimeFrame) -> bool:
        """Take one more clock, unless it does more than add or subtract a short number."""
        g, width, (condition, data) = frame.graph, len(self.nets), self._assigned(frame)
        cell = frame.cells[data[0] >> 16]
        adds = cell.op in (self._op or "+", self._op or "-") and len(cell.inputs) == 2
        if not adds or cell.inputs[0][:width] != self.nets:
            return False
        addend = [g.both(bit, condition) for bit in frame.word(cell.inputs[1][:width])]
        while addend and addend[-1] == FALSE:
            addend.pop()
        if data != outputs_of(data[0] >> 16, width) or 2 * len(addend) >= width:
            return False
        self._op, self._most = cell.op, self._most + (1 << len(addend)) - 1
        size = self._most.bit_length()
        self._sum = words.add(g, words.resized(self._sum, size), words.resized(addend, size))
        self.value = words.nudged(g, self.first, self._sum, down=cell.op == "-")
        return True

    def _assigned(self, frame: TimeFrame) -> tuple[int, Nets]:
        """The nets that it takes, and the condition without which it keeps its value."""
        width = len(self.nets)
        data = frame.cells[self.index].inputs[0][:width]
        cell = frame.cells[data[0] >> 16]
        if cell.op != "assign" or data != outputs_of(data[0] >> 16, width) or any(cell.detail):
            return TRUE, data
        default, conditions, *values = cell.inputs
        cases = zip([TRUE, *frame.word(conditions)], [default, *values], strict=True)
        *earlier, (condition, last) = ((c, nets[:width]) for c, nets in cases if c != FALSE)
        alone = condition == TRUE or earlier == [(TRUE, self.nets)]
        return (condition, last) if alone and len(last) == width else (TRUE, data)
