"""The folded machine's control: nested loop counters, and address generators that follow them.

No address is multiplied out. After each iteration the loop nest reports which loop advanced, and
each address generator adds a precomputed increment for that loop: strength reduction in hardware.
"""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.program import AccessPattern, Loop, Program, delayed, rom

LOOP_WIDTH = Loop.LAYER.bit_length()


class AddressGenerator(Block):
    """`address` follows each layer's access pattern, modulo 2^`width`.

    `advance` says that the loop `loop` of `layer` has advanced. `trip_counts` has each layer's
    loops, of which the first may stand for several inner ones. Reset goes to the first layer's
    origin. Latency: 2 clocks.
    """

    latency = 2

    def __init__(
        self, patterns: Sequence[AccessPattern], trip_counts: Sequence[Sequence[int]], width: int
    ) -> None:
        self._increments: list[int] = []
        successors = [*patterns[1:], patterns[-1]]
        for pattern, counts, successor in zip(patterns, trip_counts, successors, strict=True):
            own = pattern.increments(counts, successor.origin)
            merged_loops = [own[0]] * (Loop.LAYER - len(counts))
            unused_rows = [0] * (2**LOOP_WIDTH - len(Loop))
            self._increments += [each % 2**width for each in merged_loops + own + unused_rows]
        super().__init__(
            {
                "layer": In(range(len(patterns))),
                "loop": In(LOOP_WIDTH),
                "advance": In(1),
                "address": Out(width, init=patterns[0].origin % 2**width),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        row = Cat(self.loop, self.layer)
        increment = rom(m, "increments", self._increments, row, style="logic")
        with m.If(delayed(m, "advance", self.advance)):
            m.d.sync += self.address.eq(self.address + increment)
        return m

    def add_to(self, m: Module, name: str, layer: Value, loop: Value, advance: Value) -> Signal:
        """Make it a submodule of `m`, and return its `address`."""
        m.submodules[name] = self
        m.d.comb += [self.layer.eq(layer), self.loop.eq(loop), self.advance.eq(advance)]
        return self.address


class LoopNest(Block):
    """Runs the loops of `layer`, from `begin` on, in rounds of a fixed number of clocks.

    `fetch` is high on the first `taps` clocks of each round, and `last_fetch` on the last of those.
    The loops step with each `fetch` until a sum has all its inputs. A clock later, `advanced` is
    high and `loop` holds the outermost loop that advanced. Rounds go on after the last sum too,
    until `stop`.
    """

    def __init__(self, program: Program) -> None:
        self.array, self.layers = program.array, program.layers
        inputs = {"layer": In(range(len(self.layers))), "begin": In(1), "stop": In(1)}
        strobes = dict.fromkeys(("fetch", "last_fetch", "advanced"), Out(1))
        super().__init__({**inputs, **strobes, "loop": Out(LOOP_WIDTH)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._time_rounds(m)
        sum_fetched = Signal()  # This round has fetched the last input of its sum.
        layer_fetched = Signal()
        step = Signal()
        m.d.comb += step.eq(self.fetch & ~sum_fetched & ~layer_fetched)

        inner_last = self._add_loops(m, range(Loop.POOL_X), step)
        sum_ends = step & inner_last.all()
        # Sums end a round apart at least, so the outer loops have time for a register on each side.
        outer_step = delayed(m, "outer_step", sum_ends)
        outer_last = self._add_loops(m, range(Loop.POOL_X, Loop.LAYER), outer_step)
        outer_loop = delayed(m, "outer_loop", _advancing_loop(outer_last, Loop.POOL_X, Loop.LAYER))
        is_last_sum = delayed(m, "last_sum", outer_last.all())
        with m.If(step):
            m.d.sync += self.loop.eq(_advancing_loop(inner_last, Loop.CHANNEL, outer_loop))
        m.d.sync += [
            self.advanced.eq(step),
            sum_fetched.eq(~self.last_fetch & (sum_fetched | sum_ends)),
            layer_fetched.eq(~self.begin & (layer_fetched | sum_ends & is_last_sum)),
        ]
        return m

    def _time_rounds(self, m: Module) -> None:
        """Drive `fetch` and `last_fetch`."""
        clocks = [self.array.round_clocks(each.products, each.precision) for each in self.layers]
        running = Signal()
        # Counters go up from 0: loading a constant would break an iCE40's carry chain in pieces.
        phase = Signal(range(max(clocks)), reset_less=True)
        round_ends = Signal()
        last_phase_but_one = rom(m, "round_clocks", [each - 2 for each in clocks], self.layer)
        m.d.sync += [
            running.eq(self.begin | running & ~self.stop),
            phase.eq(Mux(round_ends | ~running, 0, phase + 1)),
            round_ends.eq(running & (phase == last_phase_but_one)),
            self.fetch.eq(running & ((phase == 0) | self.fetch & ~self.last_fetch)),
            self.last_fetch.eq(running & (phase == self.array.taps - 1)),
        ]

    def _add_loops(self, m: Module, loops: range, step: Value) -> Value:
        """Add nested counters, and return a bit for each that is 1 in its last iteration."""
        is_last: list[Value] = []
        for loop in map(Loop, loops):
            counts, name = [layer.trip_counts[loop] for layer in self.layers], loop.name.lower()
            if max(counts) == 1:
                is_last.append(Const(1))
                continue
            index = Signal(range(max(counts) - 1), name=name, reset_less=True)
            last = Signal(name=f"{name}_last", reset_less=True)
            runs_once = rom(m, f"{name}_once", [count == 1 for count in counts], self.layer)
            last_but_one = rom(m, f"{name}_ends", [max(n - 2, 0) for n in counts], self.layer)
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
