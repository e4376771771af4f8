"""A trained ReLU network as a rig."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from amaranth import Cat, Const, Module, ResetInserter, Shape, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Member, Out

from bitneuron.hdl.integrator import LENGTH_WIDTH, Integrator
from bitneuron.hdl.layer import Synapses
from bitneuron.hdl.rate import RateEncoder, RateNeuron, joined, offset_binary
from bitneuron.hdl.rigs.rig import Rig, Timing
from bitneuron.hdl.saturating import MakeRegister, StateRegister
from bitneuron.hdl.sources import Sources


@dataclass(frozen=True)
class RateLayer:
    """A layer's whole numbers, with a row or an entry for each neuron.

    `weights`, `biases` and `coarse` are as in `Synapses`. `thresholds`, `limits` and `offsets` are
    those of its `RateNeuron`s, and the last layer has none. A neuron that is `always_on` has had
    a constant taken off, so it saturates at a rate of 0 as well as at 1.
    """

    weights: Sequence[Sequence[int]]
    biases: Sequence[int]
    thresholds: Sequence[int]
    coarse: Sequence[Sequence[int]] = ()
    limits: Sequence[int] = ()
    offsets: Sequence[int] = ()
    always_on: Sequence[bool] = ()

    def synapses(self, precision: int) -> Synapses:
        """The gateware of its sums."""
        return Synapses(
            weights=self.weights, biases=self.biases, precision=precision, coarse=self.coarse
        )

    def neurons(self, synapses: Synapses, register: MakeRegister) -> list[RateNeuron]:
        """The gateware of its ReLUs."""
        return [
            RateNeuron(
                reach=max(-counter.offset, counter.offset + counter.most),
                threshold=self.thresholds[j],
                limit=self.limits[j] if self.limits else None,
                offset=self.offsets[j] if self.offsets else None,
                register=register,
            )
            for j, counter in enumerate(synapses.counters[: len(self.thresholds)])
        ]


class _Pipeline:
    """The encoders and layers, which run freely. A row's first sums come `latency` clocks on."""

    def __init__(self, layers: Sequence[RateLayer], feature: Shape, precision: int) -> None:
        self.hidden, self.feature, self.precision = layers[:-1], feature, precision
        self.width = feature.width
        self.saturated = Signal()
        """Beside each step's sums: whether a hidden neuron was saturated in that step."""
        self.features, last = len(layers[0].weights[0]), layers[-1]
        lift = last.synapses(precision).lift << precision
        self.output = replace(last, biases=[b + lift for b in last.biases]).synapses(precision)
        sums = sum(Synapses.latency_for(len(layer.weights[0])) for layer in layers)
        self.latency = RateEncoder.latency + sums + RateNeuron.latency * len(self.hidden)
        self.most = max(counter.offset + counter.most for counter in self.output.counters)
        """The largest sum of one step."""

    def ports(self, count_width: int) -> dict[str, Member]:
        return {
            "features": In(data.ArrayLayout(self.feature, self.features)),
            "counts": Out(data.ArrayLayout(count_width, len(self.output.sums))),
            "saturated": Out(1),
        }

    def add(self, m: Module, rig: Rig, start: Value, bits: int, register: MakeRegister) -> Value:
        """Add it to `m`, for runs of up to `bits`. Its result rises before the first sums."""
        # A feature's lower bits have no pulse in so short a stream.
        width = min(self.width, bits.bit_length())
        encoder = RateEncoder(count=self.features, width=width)
        features = offset_binary(rig.features.as_value(), self.feature)
        rig.add_harness(m, "encoder", encoder, "generators")
        if width < self.width:
            ends = range(self.width, len(features) + 1, self.width)
            features = joined([features[end - width : end] for end in ends])
        # `start` travels just ahead of the first bits, so each counter begins as they reach it.
        clears = Signal(self.latency - 1)
        m.d.sync += clears.eq(Cat(start, clears))
        m.d.comb += [encoder.values.eq(features), encoder.clear.eq(start)]
        streams, depth = encoder.o, 0
        saturated: Value = Const(0)
        for k, layer in enumerate([*self.hidden, None], 1):
            synapses = layer.synapses(self.precision) if layer else self.output
            m.submodules[f"layer{k}"] = synapses
            m.d.comb += [synapses.i.eq(streams), synapses.clear.eq(clears[depth])]
            depth += synapses.latency
            if k > 1:
                delay = Signal(synapses.latency, name=f"saturation_delay{k}", reset_less=True)
                m.d.sync += delay.eq(Cat(saturated, delay))
                saturated = delay[-1]
            if layer:
                neurons = layer.neurons(synapses, register)
                for j, neuron in enumerate(neurons):
                    m.submodules[f"neuron{k}_{j}"] = neuron
                    m.d.comb += [neuron.i.eq(synapses.sums[j]), neuron.clear.eq(clears[depth])]
                streams = Signal(len(neurons), name=f"fired{k}")
                m.d.comb += streams.eq(joined([neuron.o for neuron in neurons]))
                depth += RateNeuron.latency
                flags = [saturated, *(neuron.high for neuron in neurons)]
                flags += [neurons[j].low for j, on in enumerate(layer.always_on) if on]
                saturated = Signal(name=f"saturated{k}", reset_less=True)
                m.d.sync += saturated.eq(joined(flags).any())
        m.d.comb += self.saturated.eq(saturated)
        return clears[depth]


class RateNetworkRig(Rig):
    """Encoders, layers of `Synapses` and `RateNeuron`s, and an accumulator for each output.

    Setting: `features`, each a rate times 2^`width`, less half of that if they are `signed`.
    Results: `counts`, the last layer's sums over `bits` steps, all raised by the same
    `Synapses.lift` a step so that none can fall; and `saturated`, which is 1 if a hidden neuron
    ends the run with more input than it could pass on. With `upset_every`, every neuron's counter
    is overwritten that often, and only that depends on `seed`. One bit takes one clock.
    """

    def __init__(
        self,
        *,
        layers: Sequence[RateLayer],
        width: int,
        precision: int,
        signed: bool = False,
        upset_every: int = 0,
    ) -> None:
        self._shape, self.upset_every = (layers, Shape(width, signed), precision), upset_every
        self._pipeline = pipeline = _Pipeline(*self._shape)
        super().__init__(
            pipeline.ports(LENGTH_WIDTH + max(pipeline.most - 1, 0).bit_length()),
            fill=pipeline.latency - 1,
            sources=Sources(upset_every=upset_every or None),
        )

    def at_length(self, bits: int) -> Rig:
        if self.upset_every:
            return super().at_length(bits)
        return PipelinedNetworkRig(_Pipeline(*self._shape), bits)

    def datapath(self, m: Module) -> None:
        begin = Signal()
        m.d.sync += begin.eq(self.sequencer.restart)
        self._pipeline.add(m, self, begin, self.max_bits, self.sources.register)
        with m.If(self.sequencer.restart | self.sequencer.sample):
            m.d.sync += self.saturated.eq(self._pipeline.saturated & ~self.sequencer.restart)
        for j, total in enumerate(self._pipeline.output.sums):
            self.add_integrator(m, f"integrator{j}", total, self.counts[j])


class PipelinedNetworkRig(Rig):
    """The same network at one length. It takes a row every `bits` clocks, with no gap."""

    pipelined = True

    def __init__(self, pipeline: _Pipeline, bits: int) -> None:
        self._pipeline, self._length = pipeline, bits
        ports = pipeline.ports(max((bits * pipeline.most).bit_length(), 1))
        super().__init__(ports, length_width=bits.bit_length())

    def timing(self, bits: int) -> Timing:
        return Timing(latency=self._pipeline.latency + self._length - 1, interval=self._length)

    def elaborate(self, platform: object) -> Module:
        m, bits = Module(), self._length
        clear = self._pipeline.add(m, self, self.start, bits, StateRegister)
        remaining = Signal(range(bits + 1))
        with m.If(clear):
            m.d.sync += remaining.eq(bits)
        with m.Elif(remaining != 0):
            m.d.sync += remaining.eq(remaining - 1)
        m.d.comb += [self.done.eq(remaining == 1), self.saturated.eq(self._pipeline.saturated)]
        for j, total in enumerate(self._pipeline.output.sums):
            integrator = Integrator(width=len(self.counts[j]), input_width=len(total))
            self.add_harness(m, f"integrator{j}", ResetInserter(clear)(integrator), "counters")
            # The last sum is added on its way out, since the next row may clear the integrator.
            m.d.comb += [integrator.i.eq(total), self.counts[j].eq(integrator.count + total)]
        return m
