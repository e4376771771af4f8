"""The folded machine, put together. docs/folded.md has its diagram."""

from collections.abc import Sequence

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.drain import Drain
from bitneuron.hdl.folded.multipliers import Multipliers, Pulses, WeightStreams
from bitneuron.hdl.folded.nest import LOOP_WIDTH, Cursor, Nest
from bitneuron.hdl.folded.program import (
    LEVEL_WIDTH,
    Array,
    Descriptor,
    Loop,
    Program,
    Walk,
    delayed,
    look_up,
)

_TO_BEGIN = 2
"""The clocks from a new layer's number to its `begin`, while its descriptor is read."""
_TO_RAMP = 2
"""The clocks from a `tick` to the 0 of the next round's ramp."""


def run_clocks(array: Array, layers: Sequence[Descriptor]) -> int:
    """Clock edges from the one that takes `go` to the one that raises `done`, inclusive."""
    filling = _TO_BEGIN + 1 + array.taps + _TO_RAMP + WeightStreams.latency
    draining = Multipliers.latency_of(array) - 2 + Drain.latency + array.lanes - 1
    return 1 + sum(filling + layer.clocks(array) + draining for layer in layers)


class Engine(Block):
    """Runs `program` once, from `go` after a reset, and then holds `done`.

    Before that, `feature` loads the first activations in order, when `feature_valid` is high. The
    last layer's levels come out on `output`, when `output_valid` is.

    Three things overlap. While one round is streamed, the next one's activations are gathered, and
    the sums that the one before completed are drained. Layers do not overlap.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        inputs = {"go": In(1), "feature": In(program.feature_width), "feature_valid": In(1)}
        outputs = {"output": Out(LEVEL_WIDTH), "output_valid": Out(1), "done": Out(1)}
        super().__init__(inputs | outputs)

    def elaborate(self, platform: object) -> Module:
        m, program = Module(), self.program
        layers, width = program.layers, program.code_width
        m.submodules.nest = nest = Nest(program)
        m.submodules.pulses = pulses = Pulses(taps=program.array.taps, width=width)
        m.submodules.drain = drain = Drain(program)
        m.submodules.activations = activations = Memory(
            shape=width, depth=max(2, program.depth), init=[], attrs={"ram_style": "block"}
        )

        layer = Signal(range(len(layers)))
        final = look_up(m, "final", [each is layers[-1] for each in layers], layer)
        with m.If(drain.end & final):
            m.d.sync += self.done.eq(1)
        with m.Elif(drain.end):
            m.d.sync += layer.eq(layer + 1)
        m.d.comb += [
            nest.layer.eq(layer),
            nest.begin.eq(delayed(m, "begin", self.go | drain.end & ~final, _TO_BEGIN)),
            drain.layer.eq(layer),
            self.output.eq(drain.level),
            self.output_valid.eq(drain.level_valid & final),
        ]
        self._gather(m, nest, activations, pulses)
        self._stream(m, nest, pulses, drain)

        # The last layer's target is 0 and it writes nothing, which leaves the way clear to load.
        write = activations.write_port()
        ends = [0, *(each.target + each.outputs for each in layers)]
        jumps = [
            (each.target - end) % 2 ** len(write.addr)
            for each, end in zip(layers, ends, strict=False)
        ]
        jump = look_up(m, "jumps", jumps, layer)
        pointer = Signal.like(write.addr, name="pointer")
        feature = self.feature.shift_left(width - len(self.feature))
        m.d.comb += [
            write.addr.eq(pointer),
            write.data.eq(Mux(self.feature_valid, feature, drain.code)),
            write.en.eq(self.feature_valid | drain.code_valid & ~final),
        ]
        with m.If(nest.begin | write.en):
            m.d.sync += pointer.eq(pointer + Mux(nest.begin, jump, 1))
        return m

    def _gather(self, m: Module, nest: Nest, activations: Memory, pulses: Pulses) -> None:
        """Read an activation for each `gather`. Its cursors are right two clocks later."""
        layers, read = self.program.layers, activations.read_port()
        counts = [layer.counts for layer in layers]
        follows = nest.layer, nest.loop, nest.moved
        addresses = Cursor([layer.address for layer in layers], counts, len(read.addr))
        m.d.comb += read.addr.eq(addresses.add_to(m, "addresses", *follows))

        outside: Value = Const(0)
        for name, side in (("y", "height"), ("x", "width")):
            walks, sizes = ([getattr(layer, key) for layer in layers] for key in (name, side))
            reaches = [walk.ends(loops)[-1] for walk, loops in zip(walks, counts, strict=True)]
            if any(layer.pads for layer in layers):
                # A place before 0 wraps round to one that is beyond the size.
                most = max(max(sizes) - min(walk.origin for walk in walks), *reaches)
                place = Cursor(walks, counts, most.bit_length()).add_to(m, name, *follows)
                outside |= place >= look_up(m, f"{side}s", sizes, nest.layer)
        pads = [layer.pad >> LEVEL_WIDTH - len(read.data) for layer in layers]
        pad = look_up(m, "pads", pads, nest.layer)
        m.d.comb += [
            pulses.code.eq(Mux(delayed(m, "outside", outside, reset=False), pad, read.data)),
            pulses.shift.eq(delayed(m, "shift", nest.gather, Cursor.latency + 1)),
            pulses.load.eq(delayed(m, "load", nest.tick, Cursor.latency + 2)),
        ]

    def _stream(self, m: Module, nest: Nest, pulses: Pulses, drain: Drain) -> None:
        """Multiply what each round has gathered, and hand the finished sums to the drain."""
        program, layers, width = self.program, self.program.layers, self.program.code_width
        m.submodules.weights = weights = WeightStreams(program)
        m.submodules.multipliers = multipliers = Multipliers(
            program.array, sum_width=program.sum_width
        )
        # `after` is the loop that moved after the round being streamed, if there is one.
        busy = Signal()
        after = Signal(LOOP_WIDTH)
        ended = Signal(LOOP_WIDTH)
        turn = delayed(m, "turn", nest.tick)
        streamed, stop = turn & busy, busy & (after == Loop.LAYER)
        with m.If(turn):
            m.d.sync += [busy.eq(~stop), after.eq(nest.loop), ended.eq(after)]
        skips = [width - layer.precision for layer in layers]
        walks = [
            Walk(layer.weights.origin - skip, layer.weights.strides)
            for layer, skip in zip(layers, skips, strict=True)
        ]
        counts = [layer.round_counts(program.array) for layer in layers]
        bases = Cursor(walks, counts, len(weights.base))

        # Shorter streams leave the ramp's lowest bits at 0.
        ramp = Signal(width, reset_less=True)
        live = Signal()
        rise = look_up(m, "rises", [1 << skip for skip in skips], nest.layer)
        with m.If(turn):
            m.d.sync += [ramp.eq(0), live.eq(~stop)]
        with m.Elif(live):
            m.d.sync += [ramp.eq(ramp + rise), live.eq(~ramp[-1])]

        signs = delayed(m, "signs", turn, 1 + weights.latency)
        summed = delayed(m, "summed", streamed & (after >= Loop.POOL_X), 1 + weights.latency)
        m.d.comb += [
            nest.end.eq(turn & stop),
            weights.ramp.eq(ramp),
            weights.base.eq(bases.add_to(m, "bases", nest.layer, after, streamed)),
            weights.skipped.eq(look_up(m, "skips", skips, nest.layer)),
            pulses.ramp.eq(delayed(m, "ramp", ramp, weights.latency - 1, reset=False)),
            multipliers.one.eq(pulses.one),
            multipliers.two.eq(pulses.two),
            multipliers.weights.eq(weights.o),
            multipliers.signs.eq(signs),
            multipliers.count.eq(delayed(m, "live", live, weights.latency) & ~signs),
            # A run that was abandoned may have left sums behind.
            multipliers.capture.eq(summed | nest.begin),
            drain.i.eq(multipliers.o),
            drain.begin.eq(delayed(m, "draining", summed, multipliers.latency - 2)),
            drain.loop.eq(ended),
        ]
