"""The use that the 1995 paper's conclusion suggests for the linear neuron."""

from amaranth import Cat, Module, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.delay import DelayLine
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.neuron import MultiplexedNeuron
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.threshold import ThresholdSource
from bitneuron.support.errors import require_range


class RerandomiserRig(Rig):
    """A correlated stream, `before`, and what a linear neuron makes of it, `after`.

    Settings: `value`, the stream's probability, and `hold`, the chance that it repeats its last bit
    instead of drawing a new one, which is its autocorrelation; both times 128. Result: `count`.

    The neuron's `inputs` are the stream's own past, `spacing` bits apart. A uniform threshold
    makes it fire with the mean of its inputs, however they are correlated, so the value is kept.
    """

    def __init__(self, *, inputs: int = 15, spacing: int = 4) -> None:
        require_range("spacing", spacing, 1, 64)
        self.thresholds = ThresholdSource(inputs=inputs)
        self.delays = DelayLine(range(0, inputs * spacing, spacing))
        self.neuron = MultiplexedNeuron(inputs=inputs)
        super().__init__(
            {"value": In(WIDTH), "hold": In(WIDTH), "count": Out(LENGTH_WIDTH)},
            fill=1 + self.delays.latency + self.neuron.latency // inputs,
            clocks_per_bit=inputs,
        )
        self._streams = self.sources.stream(self.value), self.sources.stream(self.hold)
        self._random = self.sources.number(len(self.thresholds.random))

    def datapath(self, m: Module) -> None:
        m.submodules.thresholds = self.stepped(self.thresholds)
        m.submodules.delays = self.stepped(self.delays)
        m.submodules.neuron = neuron = self.neuron

        # Until the sources' pipelines have filled, every step draws a new bit.
        good = Signal(self.sources.latency + 1)
        before = Signal()
        after = Signal()
        fresh, held = self._streams
        with m.If(self.sequencer.restart):
            m.d.sync += good.eq(0)
        with m.Elif(self.sequencer.step):
            m.d.sync += good.eq(Cat(1, good))
            with m.If(~held | ~good[-1]):
                m.d.sync += before.eq(fresh)

        m.d.comb += [
            self.thresholds.random.eq(self._random),
            self.thresholds.uniform.eq(1),
            self.delays.i.eq(before),
            neuron.i.eq(self.delays.o),
            neuron.load.eq(self.sequencer.step),
            neuron.preload.eq(self.thresholds.preload),
            after.eq(neuron.o),
        ]
        self.add_integrator(m, "integrator", after, self.count)
