"""Scheduled blocks as the rows of a program, with a slot for each value."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bitneuron.sim.fast.circuit import GateCircuit
from bitneuron.sim.fast.gates import A
from bitneuron.sim.fast.layout import IN_USE, OPERANDS, ZERO, Op
from bitneuron.sim.fast.schedule import BasicBlock, Store


def encode(
    circuit: GateCircuit, blocks: Sequence[BasicBlock], free: list[int]
) -> NDArray[np.int32]:
    """The program. It borrows `free` slots, and reuses them so as to stay in the CPU's cache."""
    # Backwards: the block and the operation in which each value is last read.
    last: dict[int, tuple[int, int]] = {}
    ends: dict[tuple[int, int], tuple[int, int]] = {}
    for number in reversed(range(len(blocks))):
        ops = blocks[number].ops
        for index in reversed(range(len(ops))):
            op, here = ops[index], (number, index)
            if not isinstance(op, Store):
                ends[here] = last.pop(op.node, here)
            for fanin in op.fanins:
                last.setdefault(fanin, here)
        for node in blocks[number].tests:
            if node is not None:
                last.setdefault(node, (number, 0))

    rows: list[tuple[int, ...]] = []
    slots, expiring = circuit.slots, dict[tuple[int, int], list[int]]()
    temporary: dict[int, int] = {}
    for number, block in enumerate(blocks):
        body: list[tuple[int, ...]] = []
        tests = zip(block.tests, (IN_USE, IN_USE, ZERO), strict=True)
        tested = [
            otherwise if node is None else temporary.get(node) or slots[node]
            for node, otherwise in tests
        ]
        for index, op in enumerate(block.ops):
            operands = [temporary.get(fanin) or slots[fanin] for fanin in op.fanins]
            free += expiring.pop((number, index), ())
            if isinstance(op, Store):
                body.append((A, op.slot, operands[0], ZERO, ZERO, True))
            elif op.table is None:
                port = circuit.ports[op.node]
                body += [
                    (A, k, slot, ZERO, ZERO, True) for k, slot in enumerate(operands, OPERANDS)
                ]
                at = circuit.share(np.array(port.access, np.int64).tobytes())
                body.append((port.op, port.data, at, 0, 0, True))
            else:
                temporary[op.node] = slot = free.pop() if free else circuit.allocate(1).start
                end = ends[number, index]
                expiring.setdefault(end, []).append(slot)
                operands += [ZERO] * (3 - len(operands))
                body.append((op.table, slot, *operands, end[0] > number))
        rows += [(Op.BLOCK, len(body), *tested, 0), *body]
    return np.array(rows, np.int32).reshape(-1, 6)
