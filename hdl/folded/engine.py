"""The folded machine, put together. docs/models/folded.md has its diagram."""

from collections.abc import Sequence

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.loops import LOOP_WIDTH, AddressGenerator, LoopNest
from bitneuron.hdl.folded.program import (
    LEVEL_WIDTH,
    AccessPattern,
    ArraySize,
    LayerDescriptor,
    Loop,
    Program,
    delayed,
    rom,
)
from bitneuron.hdl.folded.requantiser import Requantiser
from bitneuron.hdl.folded.stream_array import StreamMacArray, ThermometerEncoder, WeightStreams

_DESCRIPTOR_CLOCKS = 2
"""From a new layer's number to its `begin`, while its descriptor is read."""
_ROUND_START_CLOCKS = 2
"""From a round's `last_fetch` to position 0 of its streams."""
_SUMS_AFTER_BEGIN = 2
"""The requantiser's `begin` comes this long before its first sum."""


def run_clocks(array: ArraySize, layers: Sequence[LayerDescriptor]) -> int:
    """Clock edges from the one that takes `go` to the one that raises `done`, inclusive."""
    first_fetch = _DESCRIPTOR_CLOCKS + 1 + array.taps
    filling = first_fetch + _ROUND_START_CLOCKS + WeightStreams.latency
    last_sums = StreamMacArray.latency_of(array) - _SUMS_AFTER_BEGIN
    emptying = last_sums + Requantiser.latency + array.lanes - 1
    return 1 + sum(filling + layer.clocks(array) + emptying for layer in layers)


class Engine(Block):
    """Runs `program` once, from `go` after a reset, and then holds `done`.

    Before that, `feature` loads the first activations in order, when `feature_valid` is high. The
    last layer's levels come out on `output`, when `output_valid` is. With `done`, `saturated` says
    whether any layer clipped an activation.

    Three things overlap. While one round is multiplied, the next one's activations are fetched,
    and the sums that the one before completed are requantised. Layers do not overlap.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        inputs = {"go": In(1), "feature": In(program.feature_width), "feature_valid": In(1)}
        strobes = dict.fromkeys(("output_valid", "done", "saturated"), Out(1))
        super().__init__({**inputs, "output": Out(LEVEL_WIDTH), **strobes})

    def elaborate(self, platform: object) -> Module:
        m, program = Module(), self.program
        layers, width = program.layers, program.code_width
        m.submodules.loops = loops = LoopNest(program)
        m.submodules.encoder = encoder = ThermometerEncoder(taps=program.array.taps, width=width)
        m.submodules.requantiser = requantiser = Requantiser(program)
        m.submodules.activations = activations = Memory(
            shape=width,
            depth=max(2, program.activation_depth),
            init=[],
            attrs={"ram_style": "block"},
        )

        layer = Signal(range(len(layers)))
        is_last_layer = rom(m, "last_layer", [each is layers[-1] for each in layers], layer)
        with m.If(requantiser.end & is_last_layer):
            m.d.sync += self.done.eq(1)
        with m.Elif(requantiser.end):
            m.d.sync += layer.eq(layer + 1)
        with m.If(requantiser.clipped):
            m.d.sync += self.saturated.eq(1)
        next_layer = self.go | requantiser.end & ~is_last_layer
        m.d.comb += [
            loops.layer.eq(layer),
            loops.begin.eq(delayed(m, "begin", next_layer, _DESCRIPTOR_CLOCKS)),
            requantiser.layer.eq(layer),
            self.output.eq(requantiser.level),
            self.output_valid.eq(requantiser.level_valid & is_last_layer),
        ]
        self._fetch(m, loops, activations, encoder)
        self._multiply(m, loops, encoder, requantiser)
        self._write(
            m, loops, activations, requantiser.code, requantiser.code_valid & ~is_last_layer
        )
        return m

    def _fetch(
        self, m: Module, loops: LoopNest, activations: Memory, encoder: ThermometerEncoder
    ) -> None:
        """Read an activation, or the padding, for each `fetch`."""
        layers, read = self.program.layers, activations.read_port()
        trip_counts = [layer.trip_counts for layer in layers]

        def follow(name: str, patterns: list[AccessPattern], width: int) -> Value:
            generator = AddressGenerator(patterns, trip_counts, width)
            return generator.add_to(m, name, loops.layer, loops.loop, loops.advanced)

        def is_outside(name: str, patterns: list[AccessPattern], sizes: list[int]) -> Value:
            # A coordinate below 0 wraps round to one that is beyond the size.
            wrapped = max(sizes) - min(pattern.origin for pattern in patterns)
            furthest = max(map(AccessPattern.last, patterns, trip_counts, strict=True))
            coordinate = follow(name, patterns, max(wrapped, furthest).bit_length())
            return coordinate >= rom(m, f"{name}_sizes", sizes, loops.layer)

        outside: Value = Const(0)
        if any(layer.pads for layer in layers):
            rows = is_outside("y", [x.input_y for x in layers], [x.input_height for x in layers])
            columns = is_outside("x", [x.input_x for x in layers], [x.input_width for x in layers])
            outside = rows | columns
        pad_codes = [layer.pad_level >> LEVEL_WIDTH - len(read.data) for layer in layers]
        pad_code = rom(m, "pad_codes", pad_codes, loops.layer)
        read_latency = AddressGenerator.latency + 1
        m.d.comb += [
            read.addr.eq(follow("address", [x.input_address for x in layers], len(read.addr))),
            encoder.code.eq(Mux(delayed(m, "outside", outside, reset=False), pad_code, read.data)),
            encoder.shift.eq(delayed(m, "shift", loops.fetch, read_latency)),
            encoder.load.eq(delayed(m, "load", loops.last_fetch, read_latency + 1)),
        ]

    def _multiply(
        self, m: Module, loops: LoopNest, encoder: ThermometerEncoder, requantiser: Requantiser
    ) -> None:
        """Stream what each round has fetched through the array, and pass on the finished sums."""
        program, layers, width = self.program, self.program.layers, self.program.code_width
        m.submodules.weights = weights = WeightStreams(program)
        m.submodules.array = array = StreamMacArray(program.array, sum_width=program.sum_width)

        # A round is multiplied one round after it is fetched, so its loop is kept until then.
        busy = Signal()
        loop_after_this_round = Signal(LOOP_WIDTH)
        loop_after_last_round = Signal(LOOP_WIDTH)
        next_round = delayed(m, "next_round", loops.last_fetch)
        round_ends = next_round & busy
        is_last_round = busy & (loop_after_this_round == Loop.LAYER)
        with m.If(next_round):
            m.d.sync += [
                busy.eq(~is_last_round),
                loop_after_this_round.eq(loops.loop),
                loop_after_last_round.eq(loop_after_this_round),
            ]

        # A layer with shorter streams takes longer strides through the positions.
        skipped_bits = [width - layer.precision for layer in layers]
        stride = rom(m, "strides", [1 << bits for bits in skipped_bits], loops.layer)
        position = Signal(width, reset_less=True)
        streaming = Signal()
        with m.If(next_round):
            m.d.sync += [position.eq(0), streaming.eq(~is_last_round)]
        with m.Elif(streaming):
            m.d.sync += [position.eq(position + stride), streaming.eq(~position[-1])]

        patterns = [
            AccessPattern(layer.weight_address.origin - bits, layer.weight_address.strides)
            for layer, bits in zip(layers, skipped_bits, strict=True)
        ]
        trip_counts = [layer.round_trip_counts(program.array) for layer in layers]
        generator = AddressGenerator(patterns, trip_counts, len(weights.base))
        base = generator.add_to(m, "weight_address", loops.layer, loop_after_this_round, round_ends)

        signs = delayed(m, "signs", next_round, 1 + weights.latency)
        sum_ends = round_ends & (loop_after_this_round >= Loop.POOL_X)
        sums_ready = delayed(m, "sums_ready", sum_ends, 1 + weights.latency)
        encoder_delay = weights.latency - encoder.latency
        requantiser_delay = array.latency - _SUMS_AFTER_BEGIN
        m.d.comb += [
            loops.stop.eq(next_round & is_last_round),
            weights.position.eq(position),
            weights.base.eq(base),
            weights.skipped_bits.eq(rom(m, "skipped_bits", skipped_bits, loops.layer)),
            encoder.position.eq(delayed(m, "position", position, encoder_delay, reset=False)),
            array.one.eq(encoder.one),
            array.two.eq(encoder.two),
            array.weights.eq(weights.o),
            array.signs.eq(signs),
            array.count.eq(delayed(m, "streaming", streaming, weights.latency) & ~signs),
            # A run that was abandoned may have left sums behind.
            array.capture.eq(sums_ready | loops.begin),
            requantiser.i.eq(array.o),
            requantiser.begin.eq(delayed(m, "requantise", sums_ready, requantiser_delay)),
            requantiser.loop.eq(loop_after_last_round),
        ]

    def _write(
        self, m: Module, loops: LoopNest, activations: Memory, code: Value, code_valid: Value
    ) -> None:
        """Write features and codes at one pointer, which jumps to each layer's output address.

        The last layer's address is 0 and it writes nothing, so the next row's features go there.
        """
        layers, write = self.program.layers, activations.write_port()
        previous_ends = [0, *(each.output_address + each.outputs for each in layers[:-1])]
        jumps = [
            (layer.output_address - end) % 2 ** len(write.addr)
            for layer, end in zip(layers, previous_ends, strict=True)
        ]
        jump = rom(m, "jumps", jumps, loops.layer)
        pointer = Signal(len(write.addr))
        feature = self.feature.shift_left(len(code) - len(self.feature))
        m.d.comb += [
            write.addr.eq(pointer),
            write.data.eq(Mux(self.feature_valid, feature, code)),
            write.en.eq(self.feature_valid | code_valid),
        ]
        with m.If(loops.begin | write.en):
            m.d.sync += pointer.eq(pointer + Mux(loops.begin, jump, 1))
