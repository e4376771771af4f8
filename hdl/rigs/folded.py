"""A network that is folded onto one array of stream multipliers."""

from amaranth import Cat, Fragment, Module, ResetInserter, Signal
from amaranth.lib import data
from amaranth.lib.wiring import Out

from bitneuron.hdl.folded.engine import Engine, run_clocks
from bitneuron.hdl.folded.program import LEVEL_WIDTH, Program, delayed
from bitneuron.hdl.rigs.rig import Rig, Timing


class FoldedRig(Rig):
    """Runs `program` once for each start. Loaded: `features`. Result: `counts`, which are levels.

    Its streams are not random and the program fixes their lengths, so it heeds neither `seed` nor
    `bits`. The parameter `bits` is the length that the network goes by.
    """

    def __init__(self, program: Program, *, bits: int) -> None:
        self.program = program
        super().__init__(
            {"counts": Out(data.ArrayLayout(LEVEL_WIDTH, len(program.order)))},
            clocks_per_bit=-(-self.clocks(bits) // bits),
            length_width=bits.bit_length(),
            loaded={"features": data.ArrayLayout(program.feature_width, program.features)},
        )

    def timing(self, bits: int) -> Timing:
        clocks = 1 + run_clocks(self.program.array, self.program.layers)
        return Timing(latency=clocks, interval=clocks)

    def elaborate(self, platform: object) -> Fragment:
        m, engine, order = Module(), Engine(self.program), self.program.order
        m.submodules.engine = ResetInserter(self.start)(engine)
        made = Signal(LEVEL_WIDTH * len(order))
        with m.If(engine.output_valid):
            m.d.sync += made.eq(Cat(made[LEVEL_WIDTH:], engine.output))
        m.d.comb += [
            engine.go.eq(delayed(m, "restart", self.start)),
            engine.feature.eq(self.features),
            engine.feature_valid.eq(self.features_valid),
            self.done.eq(engine.done),
            self.counts.eq(Cat(made.word_select(k, LEVEL_WIDTH) for k in order)),
        ]
        return Fragment.get(m, platform)
