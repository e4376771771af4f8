"""A network that is folded onto one array of stream multipliers."""

from math import ceil

from amaranth import Cat, Fragment, Module, ResetInserter, Shape, Signal
from amaranth.lib import data
from amaranth.lib.wiring import Out

from bitneuron.hdl.folded.engine import Engine, run_clocks
from bitneuron.hdl.folded.program import LEVEL_WIDTH, Program, delayed
from bitneuron.hdl.rate import offset_binary
from bitneuron.hdl.rigs.rig import Rig, Timing


class FoldedRig(Rig):
    """Runs `program` once for each start.

    Loaded: `features`, in two's complement if they are `signed`. Results: `counts`, which are
    levels, and `saturated`, which is 1 if a layer clipped an activation.

    Its streams are not random and the program fixes their lengths, so it heeds neither `seed` nor
    `bits`. The parameter `bits` is the length that the network goes by.
    """

    def __init__(self, program: Program, *, bits: int, signed: bool = False) -> None:
        self.program = program
        counts = data.ArrayLayout(LEVEL_WIDTH, len(program.output_order))
        self._feature = Shape(program.feature_width, signed)
        super().__init__(
            {"counts": Out(counts), "saturated": Out(1)},
            clocks_per_bit=ceil(self.clocks(bits) / bits),
            length_width=bits.bit_length(),
            loaded={"features": data.ArrayLayout(self._feature, program.features)},
        )

    def timing(self, bits: int) -> Timing:
        clocks = 1 + run_clocks(self.program.array, self.program.layers)
        return Timing(latency=clocks, interval=clocks)

    def elaborate(self, platform: object) -> Fragment:
        m, engine, order = Module(), Engine(self.program), self.program.output_order
        m.submodules.engine = ResetInserter(self.start)(engine)
        outputs = Signal(LEVEL_WIDTH * len(order))
        with m.If(engine.output_valid):
            m.d.sync += outputs.eq(Cat(outputs[LEVEL_WIDTH:], engine.output))
        m.d.comb += [
            engine.go.eq(delayed(m, "restart", self.start)),
            engine.feature.eq(offset_binary(self.features, self._feature)),
            engine.feature_valid.eq(self.features_valid),
            self.done.eq(engine.done),
            self.saturated.eq(engine.saturated),
            self.counts.eq(Cat(outputs.word_select(k, LEVEL_WIDTH) for k in order)),
        ]
        return Fragment.get(m, platform)
