"""From the array's sums to activations: bias, gain, saturation, table and maximum."""

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.nest import LOOP_WIDTH, Cursor
from bitneuron.hdl.folded.program import LEVEL_WIDTH, Loop, Program, delayed, look_up


class Drain(Block):
    """Takes a sum from each lane on `i`, one a clock, starting two clocks after `begin`.

    With `begin` comes `loop`, the loop that moved after those sums. `level` is (sum + bias) *
    2^gain, rounded down and saturated. `code` is its top bits, or the layer's table at those, and
    the highest of them over the pool's loops. Each has a valid, which is high for the lanes that
    are used, on the pool's last turn. `end` comes with the layer's last code.
    """

    latency = 7
    """From `begin` to the first lane's code."""

    def __init__(self, program: Program) -> None:
        self.program = program
        inputs = {"layer": In(range(len(program.layers))), "begin": In(1), "loop": In(LOOP_WIDTH)}
        numbers = {"level": Out(LEVEL_WIDTH), "code": Out(program.code_width)}
        strobes = dict.fromkeys(("level_valid", "code_valid", "end"), Out(1))
        super().__init__({**inputs, "i": In(program.sum_width), **numbers, **strobes})

    def elaborate(self, platform: object) -> Module:
        m, program = Module(), self.program
        layers, (tiles, lanes) = program.layers, program.biases.shape
        counts = [layer.round_counts(program.array) for layer in layers]
        cursor = Cursor([layer.tile for layer in layers], counts, (tiles - 1).bit_length())
        next_tile = cursor.add_to(m, "tiles", self.layer, self.loop, self.begin)
        lane = Signal(range(lanes), reset_less=True)
        tile = Signal(range(tiles), reset_less=True)
        busy, final = (Signal(name=name) for name in ("busy", "final"))
        # Whether these sums are the first of their pool, and whether they are the last.
        fresh, pooled = (Signal(name=name, init=1) for name in ("fresh", "pooled"))
        last_lane = lane == lanes - 1
        with m.If(self.begin):
            m.d.sync += [busy.eq(1), lane.eq(0), tile.eq(next_tile), fresh.eq(pooled)]
            m.d.sync += [pooled.eq(self.loop >= Loop.TILE), final.eq(self.loop == Loop.LAYER)]
        with m.Elif(busy):
            m.d.sync += [busy.eq(~last_lane), lane.eq(lane + 1)]

        most = int(program.gains.max())
        shifts = most - program.gains
        words = program.biases | (program.used | shifts << 1) << len(self.i)
        rows = np.pad(words, [(0, 0), (0, 2 ** len(lane) - lanes)]).ravel().tolist()
        fields = {"bias": len(self.i), "used": 1, "shift": int(shifts.max()).bit_length()}
        constants = Signal(data.StructLayout(fields))
        m.d.comb += constants.as_value().eq(look_up(m, "constants", rows, Cat(lane, tile)))

        biased = (self.i + constants.bias)[: len(self.i)].as_signed()
        biased = delayed(m, "biased", biased, reset=False)
        shift = delayed(m, "shift", constants.shift, reset=False)
        scaled = delayed(m, "scaled", biased.shift_left(most) >> shift, reset=False)
        size = scaled[:-1]
        saturated = Mux(size[LEVEL_WIDTH:].any(), 2**LEVEL_WIDTH - 1, size[:LEVEL_WIDTH])
        level = delayed(m, "level", Mux(scaled[-1], 0, saturated)[:LEVEL_WIDTH], reset=False)
        valid = delayed(m, "wanted", busy & pooled) & constants.used
        m.d.comb += [
            self.level.eq(level),
            self.level_valid.eq(delayed(m, "level_valid", valid, 3)),
            self.code_valid.eq(delayed(m, "code_valid", self.level_valid, 2)),
            self.end.eq(delayed(m, "end", busy & last_lane & final, self.latency - 1)),
        ]
        code = self._activated(m, level)
        if any(layer.pools for layer in layers):
            flags = delayed(m, "flags", Cat(busy, fresh), 5, reset=False)
            code = self._highest(m, code, flags[0], flags[1])
        m.d.comb += self.code.eq(delayed(m, "code", code, reset=False))
        return m

    def _activated(self, m: Module, level: Value) -> Value:
        """The code for `level`, a clock later."""
        layers, tables, width = self.program.layers, self.program.tables, len(self.code)
        code = delayed(m, "plain", level[-width:], reset=False)
        if not len(tables):
            return code
        which = look_up(m, "which", [layer.table or 0 for layer in layers], self.layer)
        wanted = look_up(m, "tabled", [layer.table is not None for layer in layers], self.layer)
        index = Cat(level[1 - tables.shape[1].bit_length() :], which)
        found = look_up(m, "tables", (tables.ravel() >> LEVEL_WIDTH - width).tolist(), index)
        return Mux(wanted, found, code)

    def _highest(self, m: Module, code: Value, valid: Value, fresh: Value) -> Value:
        """The highest of a lane's codes since it was `fresh`. The lanes take turns in one queue."""
        width = len(self.code)
        queue = Signal(width * self.program.array.lanes, reset_less=True)
        highest = Signal(width)
        m.d.comb += highest.eq(Mux(fresh | (code > queue[:width]), code, queue[:width]))
        with m.If(valid):
            m.d.sync += queue.eq(Cat(queue[width:], highest))
        return highest
