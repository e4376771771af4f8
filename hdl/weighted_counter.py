"""A pipelined parallel counter whose inputs are worth powers of two."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, count, islice, pairwise, repeat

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
        columns = _columns(self.i, self._levels[0][0])
        for stage, (first, end) in enumerate(pairwise(self._stage_ends)):
            for level in range(first, end):
                columns = _add_level(m, columns, self._levels[level][1], level)
            wires = [wire for column in columns for wire in column]
            held = Signal(len(wires), name=f"level{end - 1}" if first < end else f"delay{stage}")
            m.d.sync += held.eq(_gathered(wires))
            columns = _columns(held, map(len, columns))
        upper, lower = (
            _gathered([column[row] if row < len(column) else _ZERO for column in columns])
            for row in (0, 1)
        )
        m.d.sync += self.total.eq(upper + lower + self.offset)
        return m


# Amaranth's time goes by its objects, so a wire is not sliced out of its value until it is used.
_Wire = tuple[Value, int]
_ZERO = Const(0, 1), 0


def _columns(value: Value, heights: Iterable[int]) -> list[list[_Wire]]:
    """The wires of `value`, dealt in order into columns."""
    wires = zip(repeat(value), count())
    return [list(islice(wires, height)) for height in heights]


def _gathered(wires: Iterable[_Wire]) -> Value:
    """`wires` side by side, with one slice for each run of neighbours."""
    runs: list[tuple[Value, int, int]] = []
    for value, bit in wires:
        joins = runs and runs[-1][0] is value and runs[-1][2] == bit
        runs.append((value, runs.pop()[1] if joins else bit, bit + 1))
    return Cat(value[start:stop] for value, start, stop in runs)


def _add_level(
    m: Module, columns: list[list[_Wire]], adders: list[int], level: int
) -> list[list[_Wire]]:
    """The columns after one row of adders. A half adder is a full one with an input at 0."""
    names = "a", "b", "c", "sums", "carries"
    a, b, c, sums, carries = (Signal(sum(adders), name=f"{name}{level}") for name in names)
    filled = [[*column, _ZERO] for column in columns]
    for k, operand in enumerate((a, b, c)):
        thirds = (column[k * n : (k + 1) * n] for column, n in zip(filled, adders, strict=True))
        m.d.comb += operand.eq(_gathered(chain.from_iterable(thirds)))
    m.d.comb += [sums.eq(a ^ b ^ c), carries.eq(a & b | (a | b) & c)]
    made = zip(_columns(sums, adders), [[], *_columns(carries, adders)], strict=False)
    return [
        column[3 * n :] + own + carried
        for column, n, (own, carried) in zip(columns, adders, made, strict=True)
    ]
