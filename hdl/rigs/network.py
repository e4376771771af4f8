"""A trained ReLU network as a rig."""

from collections.abc import Sequence
from dataclasses import dataclass

from amaranth import Cat, Module, ResetInserter, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.layer import Synapses
from bitneuron.hdl.rate import RateEncoder, RateNeuron
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.sources import Sources


@dataclass(frozen=True)
class RateLayer:
    """A layer's whole numbers: `weights` and `biases` as in `Synapses`, with a row per neuron.

    `thresholds` are those of its `RateNeuron`s. The last layer has none.
    """

    weights: Sequence[Sequence[int]]
    biases: Sequence[int]
    thresholds: Sequence[int]

    def lift(self, precision: int) -> int:
        """What must be added to the sums for the lowest that any can take to be 0."""
        synapses = Synapses(weights=self.weights, biases=self.biases, precision=precision)
        return -min(counter.offset for counter in synapses.counters)


class RateNetworkRig(Rig):
    """Encoders, layers of `Synapses` and `RateNeuron`s, and an accumulator for each class.

    Setting: `features`, each a rate times 2^`width`. Result: `counts`, the last layer's sums over
    `bits` steps, all raised by the same `lift` a step so that none can fall. With `upset_every`,
    every neuron's counter is overwritten that often, and only that depends on `seed`. One bit takes
    one clock.
    """

    features: data.View
    counts: data.View

    def __init__(
        self, *, layers: Sequence[RateLayer], width: int, precision: int, upset_every: int = 0
    ) -> None:
        self.layers, self.width, self.precision = layers, width, precision
        self.upset_every = upset_every
        self.output = self._synapses(layers[-1])
        self.lift = -min(counter.offset for counter in self.output.counters)
        self._step = range(max(c.offset + c.most for c in self.output.counters) + self.lift + 1)
        latency = sum(Synapses.latency_for(len(layer.weights[0])) for layer in layers)
        count_width = LENGTH_WIDTH + max(self._step[-1] - 1, 0).bit_length()
        super().__init__(
            {
                "features": In(data.ArrayLayout(width, len(layers[0].weights[0]))),
                "counts": Out(data.ArrayLayout(count_width, len(layers[-1].weights))),
            },
            # Each layer ends in one more register: its neurons, or the lifted sums.
            fill=RateEncoder.latency + latency + len(layers),
            sources=Sources(upset_every=upset_every or None),
        )

    def recipe(self) -> bytes:
        return repr((self.layers, self.width, self.precision, self.upset_every)).encode()

    def _synapses(self, layer: RateLayer) -> Synapses:
        return Synapses(weights=layer.weights, biases=layer.biases, precision=self.precision)

    def datapath(self, m: Module) -> None:
        encoder = RateEncoder(count=len(self.features), width=self.width)
        m.d.comb += encoder.values.eq(self.features)
        register = self.sources.register

        # The pipeline runs freely. `clears[0]` is high on the clock before the first step, and
        # travels just ahead of the first bits, so each counter starts as they reach it.
        clears = Signal(self.sequencer.fill)
        m.d.sync += clears.eq(Cat(self.sequencer.restart, clears))
        m.submodules.encoder = ResetInserter(clears[0])(encoder)
        streams, depth = encoder.o, encoder.latency
        for k, layer in enumerate(self.layers):
            synapses = self._synapses(layer) if layer.thresholds else self.output
            m.submodules[f"layer{k + 1}"] = synapses
            m.d.comb += [synapses.i.eq(streams), synapses.clear.eq(clears[depth])]
            depth += synapses.latency
            streams = Signal(len(layer.thresholds), name=f"fired{k + 1}")
            outputs = []
            for j, threshold in enumerate(layer.thresholds):
                counter = synapses.counters[j]
                reach = max(-counter.offset, counter.offset + counter.most)
                neuron = RateNeuron(reach=reach, threshold=threshold, register=register)
                m.submodules[f"neuron{k + 1}_{j}"] = ResetInserter(clears[depth])(neuron)
                m.d.comb += neuron.i.eq(synapses.sums[j])
                outputs.append(neuron.o)
            m.d.comb += streams.eq(Cat(outputs))
            depth += RateNeuron.latency
        for j, total in enumerate(self.output.sums):
            lifted = Signal(self._step, name=f"lifted{j}")
            m.d.sync += lifted.eq(total + self.lift)
            self.add_integrator(m, f"integrator{j}", lifted, self.counts[j])
