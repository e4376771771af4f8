"""Scheduled blocks as the rows of a program for the interpreter, with a slot for each value."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bitneuron.sim.fast.circuit import GateCircuit
from bitneuron.sim.fast.gates import A
from bitneuron.sim.fast.layout import IN_USE, OPERANDS, ZERO, Op
from bitneuron.sim.fast.schedule import BasicBlock, Store


def encode(circuit: GateCircuit, blocks: Sequence[BasicBlock]) -> NDArray[np.int32]:
    """The program. A dead value's slot is used again, so as to stay in the CPU's cache."""
    # Backwards, so that a value gets its slot at its last use, and gives it back where it is made.
    slots, free, rows = dict(circuit.slots), list[int](), [(Op.END.value, 0, 0, 0, 0)]

    def slot(node: int) -> int:
        if node not in slots:
            slots[node] = free.pop() if free else circuit.allocate(1).start
        return slots[node]

    for tests, ops in reversed(blocks):
        end = len(rows)
        for op in reversed(ops):
            if isinstance(op, Store):
                rows.append((A, op.slot, slot(op.fanins[0]), ZERO, ZERO))
            elif op.table is None:
                port = circuit.ports[op.node]
                rows.append((port.op, port.data, port.at, 0, 0))
                rows += [(A, k, slot(n), ZERO, ZERO) for k, n in enumerate(op.fanins, OPERANDS)]
            else:
                free.append(into := slot(op.node))
                del slots[op.node]
                a, b, c, *_ = *map(slot, op.fanins), ZERO, ZERO, ZERO
                rows.append((op.table, into, a, b, c))
        otherwise = IN_USE, IN_USE, ZERO
        a, b, c = (k if n is None else slot(n) for n, k in zip(tests, otherwise, strict=True))
        rows.append((Op.BLOCK, len(rows) - end, a, b, c))
    return np.array(rows[::-1], np.int32)
