"""The folded machine's control: nested loop counters, and address generators that follow them.

No address is multiplied out. After each iteration the loop nest reports which loop advanced, and
each address generator adds a precomputed increment for that loop: strength reduction in hardware.

Counters go up from 0, since loading one would break an iCE40's carry chain in pieces.
"""

from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.array import delayed
from bitneuron.hdl.folded.machine import Loop
from bitneuron.hdl.folded.program import Outline
from bitneuron.hdl.image import MemoryImage

LOOP_WIDTH = Loop.LAYER.bit_length()


class AddressGenerators(NamedTuple):
    """Makes address generators. Each goes to its origin in `layer` two clocks after `begin`."""

    image: MemoryImage
    layer: Value
    begin: Value

    def add(self, m: Module, pattern: str, loop: Value, advance: Value) -> Value:
        """An address that follows a descriptor's `pattern`, two clocks after `loop` advances."""
        # The rows from `Loop.LAYER` on hold the origin, which is added to 0.
        row = Cat(loop[:-1], loop[-1] | self.begin, self.layer)
        increment = self.image.read(m, f"{pattern}_increments", row)
        address = Signal(len(increment), name=pattern, reset_less=True)
        adds = delayed(m, f"{pattern}_adds", advance | self.begin)
        with m.If(self.begin):
            m.d.sync += address.eq(0)
        with m.Elif(adds):
            m.d.sync += address.eq(address + increment)
        return address


class LoopNest(Block):
    """Runs the loops of `layer` from `begin` on, a round's worth of fetches at a time.

    From the clock after `start`, `fetch` is high once for each, but never while `blocked` is.
    `last_fetch` marks the last. The loops `step` with each fetch until a sum has all its inputs.
    From a clock after a step, `loop` holds the outermost loop that advanced.
    """

    def __init__(self, outline: Outline) -> None:
        self.layers = outline.layers
        inputs = dict.fromkeys(("begin", "start", "blocked"), In(1))
        strobes = dict.fromkeys(("fetch", "last_fetch", "step"), Out(1))
        super().__init__(
            {"layer": In(outline.descriptor), **inputs, **strobes, "loop": Out(LOOP_WIDTH)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        fetching = Signal()
        fetches = Signal.like(self.layer.last_fetch, name="fetches", reset_less=True)
        sum_fetched = Signal()  # This round has fetched the last input of its sum.
        layer_fetched = Signal()
        m.d.comb += [
            self.fetch.eq(fetching & ~self.blocked),
            self.last_fetch.eq(self.fetch & (fetches == self.layer.last_fetch)),
            self.step.eq(self.fetch & ~sum_fetched & ~layer_fetched),
        ]
        with m.If(self.start | self.fetch):
            m.d.sync += fetches.eq(Mux(self.start, 0, fetches + 1))

        inner_last = self._add_loops(m, range(Loop.POOL_X), self.step)
        sum_ends = self.step & inner_last.all()
        # Sums end a round apart at least, so the outer loops have time for a register on each side.
        outer_step = delayed(m, "outer_step", sum_ends)
        outer_last = self._add_loops(m, range(Loop.POOL_X, Loop.LAYER), outer_step)
        outer_loop = delayed(m, "outer_loop", _advancing_loop(outer_last, Loop.POOL_X, Loop.LAYER))
        is_last_sum = delayed(m, "last_sum", outer_last.all())
        with m.If(self.step):
            m.d.sync += self.loop.eq(_advancing_loop(inner_last, Loop.CHANNEL, outer_loop))
        m.d.sync += [
            fetching.eq(self.start | fetching & ~self.last_fetch & ~self.begin),
            sum_fetched.eq(~self.start & (sum_fetched | sum_ends)),
            layer_fetched.eq(~self.begin & (layer_fetched | sum_ends & is_last_sum)),
        ]
        return m

    def _add_loops(self, m: Module, loops: range, step: Value) -> Value:
        """Add nested counters, and return a bit for each that is 1 in its last iteration."""
        is_last: list[Value] = []
        for loop in map(Loop, loops):
            if all(layer.trip_counts[loop] == 1 for layer in self.layers):
                is_last.append(Const(1))
                continue
            runs_once = self.layer[f"{loop.name}_runs_once"].any()
            last_but_one = self.layer[f"{loop.name}_last_but_one"]
            index = Signal(len(last_but_one), name=loop.name.lower(), reset_less=True)
            last = Signal(name=f"{loop.name.lower()}_last", reset_less=True)
            restart = self.begin | last
            with m.If(self.begin | step & Cat(is_last).all()):
                m.d.sync += [
                    index.eq(Mux(restart, 0, index + 1)),
                    last.eq(Mux(restart, runs_once, index == last_but_one)),
                ]
            is_last.append(last)
        return Cat(is_last)


def _advancing_loop(is_last: Value, first: int, otherwise: Value | int) -> Value:
    """The innermost loop that is not in its last iteration. Bit 0 of `is_last` is loop `first`."""
    for k in reversed(range(len(is_last))):
        otherwise = Mux(is_last[k], otherwise, first + k)
    return otherwise


def time_round(m: Module, layer: data.View, start: Value, stop: Value) -> Value:
    """High on the last clock of the round that follows `start`, unless `stop` comes first."""
    running, ends = Signal(), Signal(name="round_ends")
    clock = Signal.like(layer.last_clock_but_one, name="round_clock", reset_less=True)
    m.d.sync += [
        running.eq((start | running & ~ends) & ~stop),
        clock.eq(Mux(start, 0, clock + 1)),
        ends.eq(running & (clock == layer.last_clock_but_one)),
    ]
    return ends
