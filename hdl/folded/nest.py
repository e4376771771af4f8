"""The loop nest, which is all of the folded machine's control, and the cursors that follow it."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.program import Loop, Program, Walk, delayed, look_up

LOOP_WIDTH = Loop.LAYER.bit_length()


class Cursor(Block):
    """`place` follows one of `walks` in each layer, modulo 2^`width`, by additions alone.

    `move` says that the loop `loop` of `layer` has gone on. `counts` has each layer's loops, of
    which the first may stand for several inner ones. Reset goes to the first origin. Latency: 2.
    """

    latency = 2

    def __init__(self, walks: Sequence[Walk], counts: Sequence[Sequence[int]], width: int) -> None:
        self.moves: list[int] = []
        for walk, loops, following in zip(walks, counts, [*walks[1:], walks[-1]], strict=True):
            moves = walk.moves(loops, following.origin)
            moves = [moves[0]] * (Loop.LAYER - len(loops)) + moves
            self.moves += [move % 2**width for move in moves] + [0] * (2**LOOP_WIDTH - len(moves))
        ports = {"layer": In(range(len(walks))), "loop": In(LOOP_WIDTH), "move": In(1)}
        super().__init__({**ports, "place": Out(width, init=walks[0].origin % 2**width)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        move = look_up(m, "moves", self.moves, Cat(self.loop, self.layer), style="logic")
        with m.If(delayed(m, "moving", self.move)):
            m.d.sync += self.place.eq(self.place + move)
        return m

    def add_to(self, m: Module, name: str, layer: Value, loop: Value, move: Value) -> Signal:
        """Make it a part of `m`, and return its `place`."""
        m.submodules[name] = self
        m.d.comb += [self.layer.eq(layer), self.loop.eq(loop), self.move.eq(move)]
        return self.place


class Nest(Block):
    """Runs the loops of `layer`, from `begin` on, in rounds of a fixed number of clocks.

    `gather` is high on the first `taps` clocks of each round, and `tick` on the last of those. The
    loops go on with each `gather` until a sum has all its inputs. A clock later, `moved` is high
    and `loop` holds the outermost loop that moved. Rounds go on until `end`, after the last sum
    too.
    """

    def __init__(self, program: Program) -> None:
        self.array, self.layers = program.array, program.layers
        inputs = {"layer": In(range(len(self.layers))), "begin": In(1), "end": In(1)}
        strobes = dict.fromkeys(("gather", "tick", "moved"), Out(1))
        super().__init__({**inputs, **strobes, "loop": Out(LOOP_WIDTH)})

    def elaborate(self, platform: object) -> Module:
        m, taps = Module(), self.array.taps
        periods = [self.array.period(layer.inputs, layer.precision) for layer in self.layers]
        running, summed, finished, advance = (
            Signal(name=name) for name in ("running", "summed", "finished", "advance")
        )
        # Counters go up from 0: loading a constant would break an iCE40's carry chain in pieces.
        phase = Signal(range(max(periods)), reset_less=True)
        wraps = Signal()
        period = look_up(m, "periods", [period - 2 for period in periods], self.layer)
        m.d.comb += advance.eq(self.gather & ~summed & ~finished)
        m.d.sync += [
            running.eq(self.begin | running & ~self.end),
            phase.eq(Mux(wraps | ~running, 0, phase + 1)),
            wraps.eq(running & (phase == period)),
            self.gather.eq(running & ((phase == 0) | self.gather & ~self.tick)),
            self.tick.eq(running & (phase == taps - 1)),
            self.moved.eq(advance),
        ]

        inner = self._add_loops(m, range(Loop.POOL_X), advance)
        summing = advance & inner.all()
        # Sums end a round apart at least, so the outer loops have time for a register on each side.
        outer = self._add_loops(m, range(Loop.POOL_X, Loop.LAYER), delayed(m, "carry", summing))
        next_outer = delayed(m, "outer", _first_going_on(outer, Loop.POOL_X, Loop.LAYER))
        with m.If(advance):
            m.d.sync += self.loop.eq(_first_going_on(inner, Loop.CHANNEL, next_outer))
        m.d.sync += [
            summed.eq(~self.tick & (summed | summing)),
            finished.eq(~self.begin & (finished | summing & delayed(m, "last", outer.all()))),
        ]
        return m

    def _add_loops(self, m: Module, loops: range, advance: Value) -> Value:
        """Add nested counters, and return a bit for each that is 1 on its last turn."""
        lasts: list[Value] = []
        for loop in map(Loop, loops):
            counts, name = [layer.counts[loop] for layer in self.layers], loop.name.lower()
            if max(counts) == 1:
                lasts.append(Const(1))
                continue
            counter = Signal(range(max(counts) - 1), name=name, reset_less=True)
            last = Signal(name=f"{name}_last", reset_less=True)
            once = look_up(m, f"{name}_once", [count == 1 for count in counts], self.layer)
            near = look_up(m, f"{name}_ends", [max(count - 2, 0) for count in counts], self.layer)
            with m.If(self.begin | advance & Cat(lasts).all()):
                m.d.sync += [
                    counter.eq(Mux(self.begin | last, 0, counter + 1)),
                    last.eq(Mux(self.begin | last, once, counter == near)),
                ]
            lasts.append(last)
        return Cat(lasts)


def _first_going_on(lasts: Value, first: int, otherwise: Value | int) -> Value:
    """The innermost loop that is not on its last turn. `lasts` begin with the loop `first`."""
    for k in reversed(range(len(lasts))):
        otherwise = Mux(lasts[k], otherwise, first + k)
    return otherwise
