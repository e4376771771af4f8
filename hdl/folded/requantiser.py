"""The requantisation stage: from the array's sums to activations, one a clock.

Its pipeline adds the bias, shifts, saturates, looks up the activation table, and max-pools.
"""

from typing import NamedTuple

import numpy as np
from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.loops import LOOP_WIDTH, AddressGenerator
from bitneuron.hdl.folded.program import LEVEL_WIDTH, SATURATION_MARGIN, Loop, Program, delayed, rom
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

    With `begin` comes `loop`, the loop that advanced after those sums. `level` is (sum + bias) *
    2^shift, rounded down and saturated. `code` is its top bits, or the layer's table at those, and
    the highest such over the pool's loops. Each has a valid, which is high for the lanes that are
    used, in the pool's last iteration. `end` comes with the layer's last code. `clipped` is high
    for a clock, no later than `end`, when saturation has changed a code.
    """

    latency = 7
    """From `begin` to the first lane's code."""

    def __init__(self, program: Program) -> None:
        self.program = program
        inputs = {"layer": In(range(len(program.layers))), "begin": In(1), "loop": In(LOOP_WIDTH)}
        numbers = {"level": Out(LEVEL_WIDTH), "code": Out(program.code_width)}
        strobes = dict.fromkeys(("level_valid", "code_valid", "end", "clipped"), Out(1))
        super().__init__({**inputs, "i": In(program.sum_width), **numbers, **strobes})

    def elaborate(self, platform: object) -> Module:
        m, layers = Module(), self.program.layers
        lanes = self._step_through_lanes(m)
        constants = self._look_up_constants(m, lanes.constants_row)

        # The shifter only goes right, so every sum first goes left by the largest shift.
        biased = (self.i + constants.bias)[: len(self.i)].as_signed()
        biased = delayed(m, "biased", biased, reset=False)
        right_shift = delayed(m, "right_shift", constants.right_shift, reset=False)
        scaled = biased.shift_left(int(self.program.shifts.max())) >> right_shift
        scaled = delayed(m, "scaled", scaled, reset=False)
        is_negative, magnitude = scaled[-1], scaled[:-1]
        capped = Mux(magnitude[LEVEL_WIDTH:].any(), 2**LEVEL_WIDTH - 1, magnitude[:LEVEL_WIDTH])
        level = delayed(m, "level", Mux(is_negative, 0, capped)[:LEVEL_WIDTH], reset=False)

        code = self._activate(m, level)
        is_highest: Value = Const(1)
        if any(layer.pools for layer in layers):
            flags = delayed(m, "pool_flags", Cat(lanes.busy, lanes.first_of_pool), 5, reset=False)
            code, is_highest = self._max_pool(m, code, valid=flags[0], first=flags[1])

        in_use = delayed(m, "busy", lanes.busy) & constants.used
        is_result = delayed(m, "last_of_pool", lanes.last_of_pool) & in_use
        pooled_valid = delayed(m, "pooled_valid", self.level_valid)
        m.d.comb += [
            self.level.eq(level),
            self.level_valid.eq(delayed(m, "level_valid", is_result, 3)),
            self.code.eq(delayed(m, "code", code, reset=False)),
            self.code_valid.eq(delayed(m, "code_valid", pooled_valid)),
            self.end.eq(delayed(m, "end", lanes.last_of_layer, self.latency - 1)),
        ]

        # Any sum that overflows wins its pool. One that underflows matters only if none beats it,
        # or if there is a table, whose function may fall.
        overflows = ~is_negative & at_least(magnitude, 2**LEVEL_WIDTH + SATURATION_MARGIN)
        underflows = is_negative & at_least(~magnitude, SATURATION_MARGIN)
        overflows &= rom(m, "flags_overflow", [x.flags_overflow for x in layers], self.layer)
        underflows &= rom(m, "flags_underflow", [x.flags_underflow for x in layers], self.layer)
        has_table = rom(m, "any_underflow", [x.table is not None for x in layers], self.layer)
        may_win = overflows | underflows & has_table
        overflowed = delayed(m, "overflowed", may_win & delayed(m, "in_use", in_use, 2))
        underflowed = delayed(m, "underflowed", underflows, 2, reset=False)
        m.d.sync += self.clipped.eq(overflowed | underflowed & is_highest & pooled_valid)
        return m

    def _step_through_lanes(self, m: Module) -> _Lanes:
        layers, (tiles, lanes) = self.program.layers, self.program.biases.shape
        trip_counts = [layer.round_trip_counts(self.program.array) for layer in layers]
        generator = AddressGenerator(
            [x.tile for x in layers], trip_counts, (tiles - 1).bit_length()
        )
        next_tile = generator.add_to(m, "tiles", self.layer, self.loop, self.begin)
        lane = Signal(range(lanes), reset_less=True)
        tile = Signal(range(tiles), reset_less=True)
        busy = Signal()
        last_tile = Signal()
        first_of_pool = Signal(init=1)
        last_of_pool = Signal(init=1)
        last_lane = lane == lanes - 1
        with m.If(self.begin):
            m.d.sync += [
                busy.eq(1),
                lane.eq(0),
                tile.eq(next_tile),
                first_of_pool.eq(last_of_pool),
                last_of_pool.eq(self.loop >= Loop.TILE),
                last_tile.eq(self.loop == Loop.LAYER),
            ]
        with m.Elif(busy):
            m.d.sync += [busy.eq(~last_lane), lane.eq(lane + 1)]
        last_of_layer = busy & last_lane & last_tile
        return _Lanes(busy, first_of_pool, last_of_pool, last_of_layer, Cat(lane, tile))

    def _look_up_constants(self, m: Module, row: Value) -> data.View:
        """A lane's `bias`, `used` and `right_shift`, a clock later."""
        program, lanes = self.program, self.program.array.lanes
        right_shifts = program.shifts.max() - program.shifts
        widths = {
            "bias": len(self.i),
            "used": 1,
            "right_shift": int(right_shifts.max()).bit_length(),
        }
        words = program.biases | (program.lane_used | right_shifts << 1) << len(self.i)
        # Each tile takes a power of two of rows, so that its address needs no adder.
        words = np.pad(words, [(0, 0), (0, 2 ** (lanes - 1).bit_length() - lanes)])
        constants = Signal(data.StructLayout(widths))
        m.d.comb += constants.as_value().eq(rom(m, "constants", words.ravel().tolist(), row))
        return constants

    def _activate(self, m: Module, level: Value) -> Value:
        """The code for `level`, a clock later."""
        layers, tables, width = self.program.layers, self.program.tables, len(self.code)
        top_bits = delayed(m, "top_bits", level[-width:], reset=False)
        if not len(tables):
            return top_bits
        table = rom(m, "table", [layer.table or 0 for layer in layers], self.layer)
        has_table = rom(m, "has_table", [layer.table is not None for layer in layers], self.layer)
        index_width = (tables.shape[1] - 1).bit_length()
        codes = (tables.ravel() >> LEVEL_WIDTH - width).tolist()
        return Mux(has_table, rom(m, "tables", codes, Cat(level[-index_width:], table)), top_bits)

    def _max_pool(self, m: Module, code: Value, valid: Value, first: Value) -> tuple[Value, Value]:
        """The highest of a lane's codes since its `first`, and whether `code` is that one.

        The lanes take turns, so their running maxima circulate in one shift register.
        """
        width = len(self.code)
        maxima = Signal(width * self.program.array.lanes, reset_less=True)
        is_highest = Signal()
        highest = Signal(width)
        m.d.comb += [
            is_highest.eq(first | (code >= maxima[:width])),
            highest.eq(Mux(is_highest, code, maxima[:width])),
        ]
        with m.If(valid):
            m.d.sync += maxima.eq(Cat(maxima[width:], highest))
        return highest, is_highest
