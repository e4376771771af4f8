"""A row vector times a power of a sparse matrix, for many matrices with the same nonzero places.

This is the power iteration, on a matrix in compressed sparse column form. A large state machine has
few moves from each state, so thousands of such steps cost less than one dozen dense squarings. The
loop is compiled by LLVM, with one matrix in each SIMD lane.
"""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from math import prod

import numpy as np

from bitneuron.sim.fast.machine import cores
from bitneuron.sim.fast.target import Library, chosen
from bitneuron.sim.fast.transfers import aligned
from bitneuron.support.aliases import Floats, Integers

FLOOR = 1e-150
"""Entries are kept above this, so that no product is subnormal, which is very slow."""
_LANES = 16
_VECTOR_BYTES = 8 * _LANES

# One call is one step for each of `totals`. A step first divides the `weights` by the total of the
# step before, into `scaled`. It then fills `next` from `row`, and the two change places.
_KERNEL = """
define void @steps(ptr %first, ptr %second, i64 %size, i64 %summed, ptr %ends, ptr %entries,
                   ptr %weights, ptr %scaled, i64 %kinds, ptr %totals, i64 %count) {
start:
  br label %step
step:
  %n = phi i64 [0, %start], [%n.1, %step.end]
  %row = phi ptr [%first, %start], [%next, %step.end]
  %next = phi ptr [%second, %start], [%row, %step.end]
  %scale = phi VECTOR [splat (double 1.0), %start], [%scale.1, %step.end]
  br label %rescale
rescale:
  %k = phi i64 [0, %step], [%k.1, %rescale]
  %plain.at = getelementptr VECTOR, ptr %weights, i64 %k
  %divided.at = getelementptr VECTOR, ptr %scaled, i64 %k
  %plain = load VECTOR, ptr %plain.at, align 64
  %divided = fmul VECTOR %plain, %scale
  store VECTOR %divided, ptr %divided.at, align 64
  %k.1 = add i64 %k, 1
  %more.kinds = icmp ult i64 %k.1, %kinds
  br i1 %more.kinds, label %rescale, label %column
column:
  %c = phi i64 [0, %rescale], [%c.1, %column.next]
  %begin = phi i64 [0, %rescale], [%end, %column.next]
  %total = phi VECTOR [zeroinitializer, %rescale], [%total.1, %column.next]
  %end.at = getelementptr i64, ptr %ends, i64 %c
  %end = load i64, ptr %end.at
  br label %entry
entry:
  %e = phi i64 [%begin, %column], [%e.1, %entry]
  %sum = phi VECTOR [splat (double FLOOR), %column], [%sum.1, %entry]
  %source.at = getelementptr [2 x i64], ptr %entries, i64 %e, i64 0
  %kind.at = getelementptr [2 x i64], ptr %entries, i64 %e, i64 1
  %source = load i64, ptr %source.at
  %kind = load i64, ptr %kind.at
  %value.at = getelementptr i8, ptr %row, i64 %source
  %weight.at = getelementptr i8, ptr %scaled, i64 %kind
  %value = load VECTOR, ptr %value.at, align 64
  %weight = load VECTOR, ptr %weight.at, align 64
  %product = fmul VECTOR %value, %weight
  %sum.1 = fadd VECTOR %sum, %product
  %e.1 = add i64 %e, 1
  %more.entries = icmp ult i64 %e.1, %end
  br i1 %more.entries, label %entry, label %column.end
column.end:
  %result.at = getelementptr VECTOR, ptr %next, i64 %c
  store VECTOR %sum.1, ptr %result.at, align 64
  %counts = icmp ult i64 %c, %summed
  br i1 %counts, label %column.count, label %column.next
column.count:
  %added = fadd VECTOR %total, %sum.1
  br label %column.next
column.next:
  %total.1 = phi VECTOR [%added, %column.count], [%total, %column.end]
  %c.1 = add i64 %c, 1
  %more.columns = icmp ult i64 %c.1, %size
  br i1 %more.columns, label %column, label %step.end
step.end:
  %total.at = getelementptr VECTOR, ptr %totals, i64 %n
  store VECTOR %total.1, ptr %total.at, align 64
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


def _vectors(*shape: int) -> Floats:
    """An array of SIMD vectors, at 0. None straddles two cache lines."""
    vectors = aligned(_VECTOR_BYTES * prod(shape)).view(float).reshape(*shape, _LANES)
    vectors[:] = 0
    return vectors


class PowerIteration:
    """A `row` of `size` entries, which starts as (1, 0, 0, ...) in each lane.

    Each of `entries` is a row, a column and a kind: lane m's matrix has `weights[m, kind]` there.
    The first `summed` entries of the row must be positive, and are scaled to add up to 1.
    """

    def __init__(self, entries: Integers, weights: Floats, *, size: int, summed: int) -> None:
        # The loop needs an entry in every column, so an empty one gets a kind that weighs 0.
        kinds = weights.shape[1]
        empty = np.flatnonzero(np.bincount(entries[:, 1], minlength=size) == 0)
        fillers = np.column_stack([0 * empty, empty, np.full(len(empty), kinds)])
        entries = np.vstack([entries, fillers])
        self._ends = np.cumsum(np.bincount(entries[:, 1]), dtype=np.int64)
        rows_and_kinds = entries[np.argsort(entries[:, 1])][:, [0, 2]]
        self._offsets = np.ascontiguousarray(rows_and_kinds * _VECTOR_BYTES, np.int64)
        self._weights, self._scaled = _vectors(2, kinds + 1)
        self._weights[:kinds] = weights.T
        self._summed = summed
        self.row, self._spare = _vectors(2, size)
        self.row[0] = 1
        self._steps = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 11)(_library().address("steps"))

    def advance(self, steps: int) -> Floats:
        """Multiply by the matrix `steps` times, and return the logarithm of the scale taken out."""
        totals = _vectors(steps)
        arguments = (
            *(self.row, self._spare, len(self.row), self._summed, self._ends, self._offsets),
            *(self._weights, self._scaled, len(self._weights), totals, steps),
        )
        self._steps(*(x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments))
        if steps % 2:
            self.row, self._spare = self._spare, self.row
        self.row /= totals[-1]
        return np.log(totals).sum(axis=0)


def in_lanes(job: Callable[[Floats], Floats], weights: Floats) -> Floats:
    """`job` on every core, for a vector's worth of the rows of `weights` at a time.

    Its result has a lane along the last axis, and so this has a row of `weights` there.
    """
    _library()  # Before the threads, each of which would compile it.
    vectors = -(-len(weights) // _LANES)
    filled = np.resize(weights, (vectors, _LANES, weights.shape[1]))
    with ThreadPoolExecutor(cores()) as pool:
        return np.concatenate(list(pool.map(job, filled)), axis=-1)[..., : len(weights)]
