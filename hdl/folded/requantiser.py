"""The requantisation stage: from the array's sums to activations, one a clock.

Its pipeline adds the bias, scales, saturates, looks up the activation table, and max-pools.
"""

from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.array import delayed
from bitneuron.hdl.folded.loops import LOOP_WIDTH
from bitneuron.hdl.folded.machine import LEVEL_WIDTH, SATURATION_MARGIN, Loop
from bitneuron.hdl.folded.memories import dual_port_ram
from bitneuron.hdl.folded.program import Outline
from bitneuron.hdl.image import MemoryImage
from bitneuron.hdl.saturating import at_least


class _Lanes(NamedTuple):
    """Control signals for the lane whose sum is on `i` on the next clock."""

    busy: Value
    first_of_pool: Value
    last_of_pool: Value
    last_of_layer: Value
    constants_row: Value


class Requantiser(Block):
    """Takes a sum from each lane on `i`, one a clock, starting two clocks after `begin`.

    With `begin` come the `first_row` of their constants, and `loop`, the loop that advanced after
    them. `level` is (sum + bias) * (1 + quarters / 4) * 2^shift, rounded down and saturated. `code`
    is its top bits, or the layer's table at those, and the highest such over the pool's loops. Each
    has a valid, which is high for the lanes that are used, in the pool's last iteration. `end`
    comes with the layer's last code. `clipped` is high for a clock, no later than `end`, if
    saturation has changed a code.
    """

    latency = 8
    """From `begin` to the first lane's code."""

    def __init__(self, outline: Outline, image: MemoryImage) -> None:
        self.outline, self.image = outline, image
        control = {"layer": In(outline.descriptor), "begin": In(1), "loop": In(LOOP_WIDTH)}
        inputs = {
            "first_row": In(outline.address_widths["constants_address"]),
            "i": In(outline.sum_width),
        }
        numbers = {"level": Out(LEVEL_WIDTH), "code": Out(outline.machine.array.code_width)}
        strobes = dict.fromkeys(("level_valid", "code_valid", "end", "clipped"), Out(1))
        super().__init__({**control, **inputs, **numbers, **strobes})

    def elaborate(self, platform: object) -> Module:
        m, outline, layer = Module(), self.outline, self.layer
        lanes = self._step_through_lanes(m)
        constants = outline.constants(self.image.read(m, "constants", lanes.constants_row))

        biased = (self.i + constants.bias)[: len(self.i)].as_signed()
        biased = delayed(m, "biased", biased, reset=False)
        quarters = delayed(m, "quarters", constants.quarters, reset=False)
        extra = Mux(quarters[1], biased.shift_left(1), Mux(quarters[0], biased, 0))
        in_quarters = (biased.shift_left(2) + extra)[: len(biased) + 3].as_signed()
        in_quarters = delayed(m, "in_quarters", in_quarters, reset=False)
        # The shifter only goes right, so every sum first goes left by the largest shift.
        right_shift = delayed(m, "right_shift", constants.right_shift, 2, reset=False)
        scaled = in_quarters.shift_left(outline.shift_range[-1] - 2) >> right_shift
        scaled = delayed(m, "scaled", scaled, reset=False)
        is_negative, magnitude = scaled[-1], scaled[:-1]
        capped = Mux(magnitude[LEVEL_WIDTH:].any(), 2**LEVEL_WIDTH - 1, magnitude[:LEVEL_WIDTH])
        level = delayed(m, "level", Mux(is_negative, 0, capped)[:LEVEL_WIDTH], reset=False)

        code = self._activate(m, level)
        is_highest: Value = Const(1)
        if any(each.pools for each in outline.layers):
            flags = delayed(m, "pool_flags", Cat(lanes.busy, lanes.first_of_pool), 6, reset=False)
            code, is_highest = self._max_pool(m, code, valid=flags[0], first=flags[1])

        in_use = delayed(m, "busy", lanes.busy) & constants.used
        is_result = delayed(m, "last_of_pool", lanes.last_of_pool) & in_use
        pooled_valid = delayed(m, "pooled_valid", self.level_valid)
        m.d.comb += [
            self.level.eq(level),
            self.level_valid.eq(delayed(m, "level_valid", is_result, 4)),
            self.code.eq(delayed(m, "code", code, reset=False)),
            self.code_valid.eq(delayed(m, "code_valid", pooled_valid)),
            self.end.eq(delayed(m, "end", lanes.last_of_layer, self.latency - 1)),
        ]

        # Any sum that overflows wins its pool. One that underflows matters only if none beats it,
        # or if there is a table, whose function may fall.
        overflows = ~is_negative & at_least(magnitude, 2**LEVEL_WIDTH + SATURATION_MARGIN)
        underflows = is_negative & at_least(~magnitude, SATURATION_MARGIN)
        overflows &= layer.flags_overflow
        underflows &= layer.flags_underflow
        may_win = overflows | underflows & layer.has_table.any()
        overflowed = delayed(m, "overflowed", may_win & delayed(m, "in_use", in_use, 3))
        underflowed = delayed(m, "underflowed", underflows, 2, reset=False)
        m.d.sync += self.clipped.eq(overflowed | underflowed & is_highest & pooled_valid)
        return m

    def _step_through_lanes(self, m: Module) -> _Lanes:
        lane = Signal.like(self.layer.last_lane, name="lane", reset_less=True)
        row = Signal.like(self.first_row, name="row", reset_less=True)
        busy = Signal()
        last_tile = Signal()
        first_of_pool = Signal(init=1)
        last_of_pool = Signal(init=1)
        last_lane = lane == self.layer.last_lane
        with m.If(self.begin):
            m.d.sync += [
                busy.eq(1),
                lane.eq(0),
                row.eq(self.first_row),
                first_of_pool.eq(last_of_pool),
                last_of_pool.eq(self.loop >= Loop.TILE),
                last_tile.eq(self.loop == Loop.LAYER),
            ]
        with m.Elif(busy):
            m.d.sync += [busy.eq(~last_lane), lane.eq(lane + 1), row.eq(row + 1)]
        last_of_layer = busy & last_lane & last_tile
        return _Lanes(busy, first_of_pool, last_of_pool, last_of_layer, row)

    def _activate(self, m: Module, level: Value) -> Value:
        """The code for `level`, a clock later."""
        top_bits = delayed(m, "top_bits", level[-len(self.code) :], reset=False)
        tables, entries = self.outline.table_shape
        if not tables:
            return top_bits
        row = Cat(level[-(entries - 1).bit_length() :], self.layer.table)
        return Mux(self.layer.has_table, self.image.read(m, "tables", row), top_bits)

    def _max_pool(self, m: Module, code: Value, valid: Value, first: Value) -> tuple[Value, Value]:
        """The highest of a lane's codes since its `first`, and whether `code` is that one.

        The lanes take turns, so their running maxima are kept in a small RAM.
        """
        lanes = self.outline.machine.array.lanes
        lane = Signal(range(lanes), name="pool_lane", reset_less=True)
        m.d.sync += lane.eq(Mux(delayed(m, "pool_begins", self.begin, 5), 0, lane + 1))
        so_far = dual_port_ram(
            m,
            "maxima",
            depth=lanes,
            read_at=lane,
            write_at=delayed(m, "pooled_lane", lane, 2, reset=False),
            data=self.code,
            write=delayed(m, "pooled", valid),
        )
        is_highest = Signal()
        m.d.comb += is_highest.eq(first | (code >= so_far))
        return Mux(is_highest, code, so_far), is_highest
