"""A row vector times a power of a sparse matrix, for many matrices with the same nonzero places.

This is the power iteration, on a matrix in compressed sparse column form. A large state machine has
few moves from each state, so thousands of such steps cost less than one dozen dense squarings. The
loop is compiled by LLVM, with one matrix in each SIMD lane.
"""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from bitneuron.sim.fast.machine import cores
from bitneuron.sim.fast.target import Library, chosen
from bitneuron.support.aliases import Floats, Integers

FLOOR = 1e-150
"""Entries are kept above this, so that no product is subnormal, which is very slow."""
_LANES = 16

# One call is one step for each of `totals`. A step fills `next` from `row`, divided by the total
# of the step before, and then the two change places.
_KERNEL = """
define void @steps(ptr %first, ptr %second, i64 %size, i64 %summed, ptr %ends, ptr %entries,
                   ptr %weights, ptr %totals, i64 %count) {
start:
  br label %step
step:
  %n = phi i64 [0, %start], [%n.1, %step.end]
  %row = phi ptr [%first, %start], [%next, %step.end]
  %next = phi ptr [%second, %start], [%row, %step.end]
  %scale = phi VECTOR [splat (double 1.0), %start], [%scale.1, %step.end]
  br label %column
column:
  %c = phi i64 [0, %step], [%c.1, %column.end]
  %begin = phi i64 [0, %step], [%end, %column.end]
  %total = phi VECTOR [zeroinitializer, %step], [%total.1, %column.end]
  %end.at = getelementptr i64, ptr %ends, i64 %c
  %end = load i64, ptr %end.at
  br label %entry
entry:
  %e = phi i64 [%begin, %column], [%e.1, %entry]
  %sum = phi VECTOR [zeroinitializer, %column], [%sum.1, %entry]
  %source.at = getelementptr [2 x i32], ptr %entries, i64 %e, i64 0
  %kind.at = getelementptr [2 x i32], ptr %entries, i64 %e, i64 1
  %source = load i32, ptr %source.at
  %kind = load i32, ptr %kind.at
  %value.at = getelementptr VECTOR, ptr %row, i32 %source
  %weight.at = getelementptr VECTOR, ptr %weights, i32 %kind
  %value = load VECTOR, ptr %value.at, align 8
  %weight = load VECTOR, ptr %weight.at, align 8
  %product = fmul VECTOR %value, %weight
  %sum.1 = fadd VECTOR %sum, %product
  %e.1 = add i64 %e, 1
  %more.entries = icmp ult i64 %e.1, %end
  br i1 %more.entries, label %entry, label %column.end
column.end:
  %scaled = fmul VECTOR %sum.1, %scale
  %result = fadd VECTOR %scaled, splat (double FLOOR)
  %result.at = getelementptr VECTOR, ptr %next, i64 %c
  store VECTOR %result, ptr %result.at, align 8
  %counts = icmp ult i64 %c, %summed
  %added = fadd VECTOR %total, %result
  %total.1 = select i1 %counts, VECTOR %added, VECTOR %total
  %c.1 = add i64 %c, 1
  %more.columns = icmp ult i64 %c.1, %size
  br i1 %more.columns, label %column, label %step.end
step.end:
  %total.at = getelementptr VECTOR, ptr %totals, i64 %n
  store VECTOR %total.1, ptr %total.at, align 8
  %scale.1 = fdiv VECTOR splat (double 1.0), %total.1
  %n.1 = add i64 %n, 1
  %more.steps = icmp ult i64 %n.1, %count
  br i1 %more.steps, label %step, label %done
done:
  ret void
}
"""


@cache
def _library() -> Library:
    text = _KERNEL.replace("VECTOR", f"<{_LANES} x double>").replace("FLOOR", f"{FLOOR:e}")
    return Library(chosen(), [chosen().compile(text)])


def first_row_of_power(
    entries: Integers, weights: Floats, power: int, *, size: int, summed: int
) -> tuple[Floats, Floats]:
    """Row 0 of each matrix to a `power` from 1 up, and the logarithm of what it was divided by.

    Each of `entries` is a row, a column and a kind: matrix m has `weights[m, kind]` there. The
    first `summed` of a result's `size` entries must be positive, and are scaled to add up to 1.
    """
    # The loop needs an entry in every column, so an empty one gets a weight of 0.
    empty = np.flatnonzero(np.bincount(entries[:, 1], minlength=size) == 0)
    fillers = np.column_stack([0 * empty, empty, np.full(len(empty), weights.shape[1])])
    entries = np.vstack([entries, fillers])
    ends = np.cumsum(np.bincount(entries[:, 1]), dtype=np.int64)
    by_column = np.ascontiguousarray(entries[np.argsort(entries[:, 1])][:, [0, 2]], np.int32)

    pointer, number = ctypes.c_void_p, ctypes.c_int64
    types = pointer, pointer, number, number, pointer, pointer, pointer, pointer, number
    steps = ctypes.CFUNCTYPE(None, *types)(_library().address("steps"))

    def batch(first: int) -> tuple[Floats, Floats]:
        lanes = np.zeros((weights.shape[1] + 1, _LANES))
        lanes[:-1] = np.resize(weights[first : first + _LANES], (_LANES, weights.shape[1])).T
        buffers, totals = np.zeros((2, size, _LANES)), np.empty((power, _LANES))
        buffers[0, 0] = 1
        tables = (each.ctypes.data for each in (ends, by_column, lanes, totals))
        steps(buffers[0].ctypes.data, buffers[1].ctypes.data, size, summed, *tables, power)
        return (buffers[power % 2] / totals[-1]).T, np.log(totals).sum(axis=0)

    with ThreadPoolExecutor(cores()) as pool:
        rows, logarithms = zip(*pool.map(batch, range(0, len(weights), _LANES)), strict=True)
    return np.vstack(rows)[: len(weights)], np.hstack(logarithms)[: len(weights)]
