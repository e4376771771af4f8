"""A pipelined parallel counter whose inputs are worth powers of two."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.support.errors import require_range

LEVELS_PER_STAGE = 3


def stages_for(inputs: int) -> int:
    """How many registers keep a tree over `inputs` wires to about `LEVELS_PER_STAGE` adders."""
    levels = 0
    while inputs > 2:
        inputs -= inputs // 3
        levels += 1
    return max(1, -(-levels // LEVELS_PER_STAGE))


class WeightedCounter(Block):
    """`total` = `offset` + the sum of 2^c over the ones of `i`, where c is a wire's column.

    `i` holds `heights[0]` wires of column 0, then `heights[1]` of column 1, and so on. The sum is
    exact: a Wallace tree, at about one full adder a wire. Latency: `stages` + 1 clocks.
    """

    i: Signal
    total: Signal

    def __init__(self, *, heights: Sequence[int], offset: int = 0, stages: int = 1) -> None:
        require_range("stages", stages, 1, 16)
        self.heights, self.offset, self.stages = tuple(heights), offset, stages
        self.most = sum(height << column for column, height in enumerate(heights))
        self.latency = stages + 1
        super().__init__(
            {"i": In(sum(heights)), "total": Out(range(offset, max(offset + self.most, 1) + 1))}
        )

    @property
    def adders(self) -> int:
        """The full and half adders in the tree."""
        return sum(sum(adders) for _, adders in self._levels)

    @property
    def passed(self) -> int:
        """The flip-flops that hold a wire which no adder has just made."""
        made = [0, *(2 * sum(adders) for _, adders in self._levels)]
        ends = pairwise(self._stage_ends)
        return sum(sum(self._levels[end][0]) - made[end] * (first < end) for first, end in ends)

    @property
    def _stage_ends(self) -> list[int]:
        """How many levels lie before each register, from 0 for none."""
        return [-(-k * (len(self._levels) - 1) // self.stages) for k in range(self.stages + 1)]

    @cached_property
    def _levels(self) -> list[tuple[list[int], list[int]]]:
        """For each level of the tree, its columns' heights and the adders in each."""
        width = self.most.bit_length()
        heights = [*self.heights, *[0] * width][:width]
        levels = []
        while True:
            tallest = max(heights, default=0)
            # Half adders in the last level keep a carry from rippling through many more.
            adders = [(h + 1 if tallest == 3 else h) // 3 for h in heights]
            levels.append((heights, adders))
            if tallest <= 2:
                return levels
            heights = [
                max(h - 3 * n, 0) + n + carries
                for h, n, carries in zip(heights, adders, [0, *adders], strict=False)
            ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        *levels, (last, _) = self._levels
        wires = self.i
        for stage, (first, end) in enumerate(pairwise(self._stage_ends)):
            for level in range(first, end):
                added = _add_level(m, wires, *levels[level], level)
                wires = Signal(len(added), name=f"level{level}")
                m.d["sync" if level == end - 1 else "comb"] += wires.eq(added)
            if first == end:
                earlier, wires = wires, Signal(len(wires), name=f"delay{stage}")
                m.d.sync += wires.eq(earlier)
        columns = list(zip(accumulate(last, initial=0), last, strict=False))
        upper, lower = (
            Cat(wires[start + row] if row < height else 0 for start, height in columns)
            for row in (0, 1)
        )
        m.d.sync += self.total.eq(upper + lower + self.offset)
        return m


def _add_level(m: Module, wires: Value, heights: list[int], adders: list[int], level: int) -> Value:
    """The wires, column by column, after one row of adders."""
    operands: list[list[Value]] = [[], [], []]
    passed = []
    for start, height, n in zip(accumulate(heights, initial=0), heights, adders, strict=False):
        for k, operand in enumerate(operands if n else ()):
            used = (k + 1) * n <= height
            operand.append(wires[start + k * n : start + (k + 1) * n] if used else Const(0, n))
        passed.append([wires[start + 3 * n : start + height]] if height > 3 * n else [])
    a, b, c = (Signal(sum(adders), name=f"{name}{level}") for name in "abc")
    sums, carries = (Signal(len(a), name=f"{name}{level}") for name in ("sums", "carries"))
    half = a ^ b
    m.d.comb += [
        *(signal.eq(Cat(parts)) for signal, parts in zip((a, b, c), operands, strict=True)),
        sums.eq(half ^ c),
        carries.eq(a & b | (a | b) & c),
    ]
    result: list[Value] = []
    edges = [0, *accumulate(adders, initial=0)]
    for rest, below, start, end in zip(passed, edges, edges[1:], edges[2:], strict=False):
        result += (
            rest + [sums[start:end]] * (end > start) + [carries[below:start]] * (start > below)
        )
    return Cat(result)
