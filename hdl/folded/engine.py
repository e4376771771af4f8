"""The folded machine, put together. docs/models/folded.md has its diagram."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.array import Accumulators, delayed
from bitneuron.hdl.folded.loops import LOOP_WIDTH, AddressGenerators, LoopNest, time_round
from bitneuron.hdl.folded.machine import LEVEL_WIDTH, Loop
from bitneuron.hdl.folded.memories import Activations, Descriptors, Weights
from bitneuron.hdl.folded.program import Outline
from bitneuron.hdl.folded.requantiser import Requantiser
from bitneuron.hdl.image import MemoryImage


def run_clocks(outline: Outline) -> int:
    """Clock edges from the one that takes `go` to the one that raises `done`, inclusive."""
    machine, array = outline.machine, outline.machine.array
    clocks = 1
    for layer in outline.layers:
        filling = Descriptors.clocks(outline) + 1 + (layer.fetches + 1) * array.prefetches
        emptying = array.latency - 1 + Requantiser.latency + layer.lanes - 1
        clocks += filling + machine.layer_clocks(layer) + emptying
    return clocks


class Engine(Block):
    """Runs the program in `image` once, from `go` after a reset, and then holds `done`.

    Before that, `feature` loads the first activations in order, when `feature_valid` is high. The
    last layer's levels come out on `output`, when `output_valid` is. With `done`, `saturated` says
    whether any layer clipped an activation.

    Fetching, multiplying and requantising overlap, each on its own round. Layers do not overlap.
    """

    def __init__(self, outline: Outline, image: MemoryImage) -> None:
        self.outline, self.image = outline, image
        inputs = {"go": In(1), "feature": In(outline.feature_width), "feature_valid": In(1)}
        strobes = dict.fromkeys(("output_valid", "done", "saturated"), Out(1))
        super().__init__({**inputs, "output": Out(LEVEL_WIDTH), **strobes})

    def elaborate(self, platform: object) -> Module:
        m, outline, image = Module(), self.outline, self.image
        m.submodules.descriptors = descriptors = Descriptors(outline, image)
        m.submodules.loops = loops = LoopNest(outline)
        m.submodules.activations = activations = Activations(outline)
        m.submodules.requantiser = requantiser = Requantiser(outline, image)

        layer, begin = descriptors.layer, descriptors.ready
        with m.If(requantiser.end & layer.is_last):
            m.d.sync += self.done.eq(1)
        with m.Elif(requantiser.end):
            m.d.sync += descriptors.number.eq(descriptors.number + 1)
        with m.If(requantiser.clipped):
            m.d.sync += self.saturated.eq(1)

        # The last layer writes nothing, and leaves the pointer where the next features go.
        feature = self.feature.shift_left(len(activations.data) - len(self.feature))
        has_one_port = outline.machine.activation_memory == "spram"
        m.d.comb += [
            descriptors.read.eq(self.go | requantiser.end & ~layer.is_last),
            loops.layer.eq(layer),
            loops.begin.eq(begin),
            # A level is written two clocks later, which is when this clock's fetch would read.
            loops.blocked.eq(requantiser.level_valid & has_one_port),
            requantiser.layer.eq(layer),
            activations.jump.eq(begin),
            activations.target.eq(layer.output_address),
            activations.data.eq(Mux(self.feature_valid, feature, requantiser.code)),
            activations.write.eq(self.feature_valid | requantiser.code_valid & ~layer.is_last),
            self.output.eq(requantiser.level),
            self.output_valid.eq(requantiser.level_valid & layer.is_last),
        ]
        generators = AddressGenerators(image, descriptors.number, begin)
        self._fetch(m, layer, generators, loops, activations)
        self._multiply(m, layer, generators, loops, activations, requantiser)
        return m

    def _fetch(
        self,
        m: Module,
        layer: data.View,
        generators: AddressGenerators,
        loops: LoopNest,
        activations: Activations,
    ) -> None:
        """Read an activation, or the padding, for each fetch."""
        stepped = delayed(m, "stepped", loops.step)
        m.d.comb += activations.address.eq(generators.add(m, "input_address", loops.loop, stepped))
        if self.outline.pads:
            position = generators.add(m, "input_position", loops.loop, stepped)
            at = self.outline.position_layout(position)
            m.d.comb += [
                activations.outside.eq((at.y >= layer.input_height) | (at.x >= layer.input_width)),
                activations.padding.eq(layer.pad_code),
            ]

    def _multiply(
        self,
        m: Module,
        layer: data.View,
        generators: AddressGenerators,
        loops: LoopNest,
        activations: Activations,
        requantiser: Requantiser,
    ) -> None:
        """Run the rounds through the array, and pass on the finished sums."""
        outline, array = self.outline, self.outline.machine.array
        multipliers = array.multipliers(max(each.words for each in outline.layers))
        accumulators = Accumulators(multipliers.terms.shape(), outline.sum_width)
        weights = Weights(outline, self.image)
        m.submodules.multipliers, m.submodules.accumulators = multipliers, accumulators
        m.submodules.weights = weights

        started, ended, loop = self._sequence_rounds(m, layer, generators.begin, loops, weights)
        m.d.comb += [
            weights.layer.eq(layer),
            weights.base.eq(generators.add(m, "weight_address", loop, ended)),
            weights.word.eq(multipliers.word),
            multipliers.start.eq(started),
            multipliers.fetch.eq(loops.fetch),
            multipliers.needed.eq(loops.step),
            multipliers.depthwise.eq(layer.depthwise),
            multipliers.last_word.eq(layer.last_word),
            multipliers.code.eq(activations.code),
            multipliers.codes.eq(activations.codes),
            multipliers.weights.eq(weights.o),
            accumulators.terms.eq(multipliers.terms),
            accumulators.valid.eq(multipliers.terms_valid),
        ]
        if outline.machine.weight_memory == "spram":
            m.d.comb += weights.spram_address.eq(generators.add(m, "spram_address", loop, ended))

        sum_ended = ended & (loop >= Loop.POOL_X)
        loop_after_sum = Signal(LOOP_WIDTH, reset_less=True)
        with m.If(ended):
            m.d.sync += loop_after_sum.eq(loop)
        drain = delayed(m, "drain", sum_ended, array.latency - 2)
        m.d.comb += [
            accumulators.capture.eq(delayed(m, "capture", drain)),
            requantiser.begin.eq(drain),
            requantiser.loop.eq(loop_after_sum),
            requantiser.first_row.eq(generators.add(m, "constants_address", loop_after_sum, drain)),
            requantiser.i.eq(accumulators.o),
        ]

    def _sequence_rounds(
        self, m: Module, layer: data.View, begin: Value, loops: LoopNest, weights: Weights
    ) -> tuple[Value, Value, Value]:
        """Start each round when the last ends, or after its weights are copied.

        Returns a strobe for a round's first clock, one for the clock after its last, and with that
        one, the loop that has advanced.
        """
        machine = self.outline.machine
        start, layer_ended = Signal(), Signal()
        ends = time_round(m, layer, start, stop=layer_ended)
        ended, started = delayed(m, "ended", ends), delayed(m, "started", start)

        request_first, loop = delayed(m, "begun", begin), loops.loop
        m.d.comb += loops.start.eq(start)
        if machine.array.prefetches:
            # The loops run a round ahead, so the first round waits for a fetch of its own.
            m.d.comb += loops.start.eq(start | request_first)
            filling = Signal()
            m.d.sync += filling.eq(request_first | filling & ~loops.last_fetch)
            request_first = delayed(m, "filled", filling & loops.last_fetch)
            loop = Signal(LOOP_WIDTH, name="round_loop", reset_less=True)
            with m.If(started):
                m.d.sync += loop.eq(loops.loop)

        copies = Signal()
        if machine.weight_memory == "spram":
            position_ended = ended & (loop >= Loop.X)
            m.d.sync += copies.eq(begin | copies & ~(position_ended & layer.weights_stay.any()))
        request = request_first | ends
        m.d.comb += [
            weights.copy.eq(request & copies),
            start.eq(request & ~copies | weights.copied),
            # That a round was the last is known only when one more has been asked for.
            layer_ended.eq(ended & (loop >= Loop.LAYER)),
            weights.stop.eq(layer_ended),
        ]
        return started & ~layer_ended, ended, loop
