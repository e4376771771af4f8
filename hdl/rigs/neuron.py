"""The experiment of the 1995 paper."""

from collections.abc import Sequence

from amaranth import Cat, Module
from amaranth.lib.wiring import In, Member, Out

from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.lfsr import LEAP
from bitneuron.hdl.modulator import MAX_STREAM_WIDTH, WIDTH
from bitneuron.hdl.neuron import MultiplexedNeuron, counter_width
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.sources import Sources
from bitneuron.hdl.threshold import ShapedThresholdSource, ThresholdSource
from bitneuron.support.errors import require_range


class _CounterRig(Rig):
    """One counter neuron whose inputs all carry `value`, at one clock per input."""

    def __init__(
        self,
        ports: dict[str, Member],
        thresholds: ThresholdSource | ShapedThresholdSource,
        *,
        width: int,
        source: str,
        leap: int = LEAP,
    ) -> None:
        require_range("width", width, 1, MAX_STREAM_WIDTH)
        inputs = thresholds.inputs
        self.thresholds = thresholds
        self.neuron = MultiplexedNeuron(
            inputs=inputs, full_preload=len(thresholds.preload) == counter_width(inputs)
        )
        super().__init__(
            {"value": In(width), **ports, "count": Out(LENGTH_WIDTH)},
            fill=self.neuron.latency // inputs,
            clocks_per_bit=inputs,
            sources=Sources(leap=leap),
        )
        self.streams = [self.sources.stream(self.value, kind=source) for _ in range(inputs)]
        self.random = self.sources.number(len(thresholds.random), kind=source)

    def datapath(self, m: Module) -> None:
        m.submodules.thresholds = self.stepped(self.thresholds)
        m.submodules.neuron = neuron = self.neuron
        m.d.comb += [
            self.thresholds.random.eq(self.random),
            neuron.i.eq(Cat(self.streams)),
            neuron.load.eq(self.sequencer.step),
            neuron.preload.eq(self.thresholds.preload),
        ]
        self.add_integrator(m, "integrator", neuron.o, self.count)


class NeuronRig(_CounterRig):
    """The paper's hardware: modulators, multiplexer, threshold source, neuron and integrator.

    Settings: `value`, each input's probability times 2^`width`; `preload`, which for five inputs
    is 8 - t; and `uniform`, which draws t at random instead. Result: `count`.
    `leap` = 1 gives a plain single-stepping register.
    """

    thresholds: ThresholdSource

    def __init__(
        self, *, inputs: int = 5, width: int = WIDTH, source: str = "lfsr", leap: int = LEAP
    ) -> None:
        thresholds = ThresholdSource(inputs=inputs, walk=source == "lfsr")
        ports = {"preload": In(len(thresholds.fixed)), "uniform": In(1)}
        super().__init__(ports, thresholds, width=width, source=source, leap=leap)

    def datapath(self, m: Module) -> None:
        super().datapath(m)
        m.d.comb += [
            self.thresholds.fixed.eq(self.preload),
            self.thresholds.uniform.eq(self.uniform),
        ]


class ShapedNeuronRig(_CounterRig):
    """The same neuron with its thresholds drawn from `shares`, as in `ShapedThresholdSource`.

    Setting: `value`. Result: `count`.
    """

    def __init__(self, *, shares: Sequence[int], width: int = WIDTH, source: str = "lfsr") -> None:
        super().__init__({}, ShapedThresholdSource(shares=shares), width=width, source=source)
