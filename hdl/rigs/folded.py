"""A network that is folded onto one array of multipliers."""

from math import ceil, prod

import numpy as np
from amaranth import Cat, Fragment, Module, ResetInserter, Shape, Signal
from amaranth.lib import data
from amaranth.lib.wiring import Out

from bitneuron.hdl.folded.array import delayed
from bitneuron.hdl.folded.engine import Engine, run_clocks
from bitneuron.hdl.folded.machine import LEVEL_WIDTH
from bitneuron.hdl.folded.program import Program
from bitneuron.hdl.rate import offset_binary
from bitneuron.hdl.rigs.rig import Rig, Timing


class FoldedRig(Rig):
    """Runs `program` once for each start.

    Loaded: `features`, in two's complement if they are `signed`. Results: `counts`, which are
    levels, and `saturated`, which is 1 if a layer clipped an activation.

    Nothing in it is random, and the program fixes the streams' lengths, so it heeds neither `seed`
    nor `bits`. The parameter `bits` is the length that the network goes by.
    """

    uses_dsp = True

    def __init__(self, program: Program, *, bits: int, signed: bool = False) -> None:
        self.outline = outline = program.outline
        self._image = program.image()
        counts = data.ArrayLayout(LEVEL_WIDTH, prod(outline.output_shape))
        self._feature = Shape(outline.feature_width, signed)
        super().__init__(
            {"counts": Out(counts), "saturated": Out(1)},
            clocks_per_bit=ceil(self.clocks(bits) / bits),
            length_width=bits.bit_length(),
            loaded={"features": data.ArrayLayout(self._feature, outline.features)},
            image=self._image,
        )

    def timing(self, bits: int) -> Timing:
        clocks = 1 + run_clocks(self.outline)
        return Timing(latency=clocks, interval=clocks)

    def elaborate(self, platform: object) -> Fragment:
        m, engine, shape = Module(), Engine(self.outline, self._image), self.outline.output_shape
        # The machine makes the outputs channel-last, and the network gives them channel-first.
        order = np.arange(prod(shape)).reshape(-1, shape[0]).T.ravel().tolist()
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
