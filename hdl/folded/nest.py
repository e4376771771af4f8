"""The loop nest, which is all of the folded machine's control, and the cursors that follow it."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.program import Loop, Program, Walk, delayed, look_up

LOOP_WIDTH = Loop.LAYER.bit_length()


class Cursor(Block):
    """`place` follows one of `walks` in each layer, modulo 2^`width`, by additions alone.

    `move` says that the loop `loop` of `layer` has gone on. `counts` has each layer's loops, of
    which the first may stand for several inner ones. Reset goes to the first origin. Latency: 2.
    """

    layer: Signal
    loop: Signal
    move: Signal
    place: Signal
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
    """Runs the loops of `layer`, from `begin` on, in steps of a fixed number of clocks.

    `gather` is high on the last `taps` clocks of each step, and `tick` on the very last. The loops
    go on with each `gather` until a sum has all its inputs. A clock later, `moved` is high and
    `loop` holds the outermost loop that moved. Steps go on until `end`, after the last sum too.
    """

    layer: Signal
    begin: Signal
    end: Signal
    gather: Signal
    tick: Signal
    moved: Signal
    loop: Signal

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
        left = Signal(range(max(periods)), reset_less=True)
        period = look_up(m, "periods", [period - 1 for period in periods], self.layer)
        m.d.comb += advance.eq(self.gather & ~summed & ~finished)
        m.d.sync += [
            running.eq(self.begin | running & ~self.end),
            # The first step has nothing to stream, so it only gathers.
            left.eq(Mux(self.begin, taps - 1, Mux(left == 0, period, left - 1))),
            self.gather.eq(running & (left < taps)),
            self.tick.eq(running & (left == 0)),
            self.moved.eq(advance),
        ]

        lasts: list[Value] = []
        for loop in list(Loop)[:-1]:
            lasts.append(self._add_loop(m, loop, advance & Cat(lasts).all()))
        with m.If(advance):
            for loop, last in reversed(list(enumerate([*lasts, Const(0)]))):
                with m.If(~last):
                    m.d.sync += self.loop.eq(loop)
        m.d.sync += [
            summed.eq(~self.tick & (summed | advance & Cat(lasts[: Loop.POOL_X]).all())),
            finished.eq(~self.begin & (finished | advance & Cat(lasts).all())),
        ]
        return m

    def _add_loop(self, m: Module, loop: Loop, advance: Value) -> Value:
        """Add a loop's counter, and return its sign, which is 1 on the loop's last turn."""
        firsts, name = [layer.counts[loop] - 2 for layer in self.layers], loop.name.lower()
        if max(firsts) < 0:
            return Const(1)
        counter = Signal(signed(max(firsts).bit_length() + 1), name=name, reset_less=True)
        first = look_up(m, f"{name}_counts", firsts, self.layer)
        with m.If(self.begin | advance):
            m.d.sync += counter.eq(Mux(self.begin | counter[-1], first, counter - 1))
        return counter[-1]
