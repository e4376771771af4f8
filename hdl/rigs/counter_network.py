"""A classifier made of layers of 1995 neurons."""

from collections.abc import Sequence
from itertools import count
from math import prod

from amaranth import Cat, Const, EnableInserter, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.counter_layer import CounterLayer, MultiplexedModulator, ThresholdShiftRegister
from bitneuron.hdl.delay import DelayLine
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.lfsr import Lfsr
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.neuron import counter_width, preload_for
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.shift_register import MultiplexingShiftRegister
from bitneuron.support.errors import ParameterError, require_range

MAX_COUNTER_LAYERS = 3


def slot_inputs(inputs: int, slots: int) -> list[int]:
    """The input that each slot carries, in turn. Number `inputs` is the bias, a constant 0."""
    return [slot % (inputs + 1) for slot in range(slots)]


def longest_delay(hidden: Sequence[int], slots: int) -> int:
    """The longest delay line that the `hidden` layers need, to keep all slots independent."""
    taps = [slots - slots // (neurons + 1) for neurons in hidden]
    return prod(taps) - prod(taps[:-1])


class CounterNetworkRig(Rig):
    """Each layer's `weights` (a row of slots per neuron) and `thresholds`, at a clock per slot.

    Setting: `features`, each a probability times 128. Result: `counts`, of the last layer's ones.

    An input fills several slots, and all of a neuron's slots are independent, as its law needs:
    a feature gets new random bits for each, and a layer's outputs reach the next through delays
    that make each slot come from a different cycle.
    """

    def __init__(
        self,
        *,
        features: int,
        weights: Sequence[Sequence[Sequence[int]]],
        thresholds: Sequence[Sequence[int]],
    ) -> None:
        require_range("the number of layers", len(weights), 1, MAX_COUNTER_LAYERS)
        self.layers = [CounterLayer(rows) for rows in weights]
        self.slots = slots = self.layers[0].slots
        if max(features, *map(len, weights[:-1]), 0) >= slots:
            raise ParameterError(f"{slots} slots cannot carry each of a layer's inputs and a bias")
        self.thresholds = ThresholdShiftRegister(
            [preload_for(t, inputs=slots) for layer in thresholds for t in layer],
            width=counter_width(slots) - 1,
        )
        self.delays: list[list[DelayLine]] = []
        span = 1
        for rows in weights[:-1]:
            # An output depends on `span` cycles of features, so the taps are that far apart.
            taps, carried = count(0, span), slot_inputs(len(rows), slots)
            lines = [DelayLine([next(taps) for j in carried if j == k]) for k in range(len(rows))]
            self.delays.append(lines)
            span = next(taps)
        loading = -(-max(self.thresholds.latency, WIDTH) // slots)
        super().__init__(
            {
                "features": In(data.ArrayLayout(WIDTH, features)),
                "counts": Out(data.ArrayLayout(LENGTH_WIDTH, len(weights[-1]))),
            },
            # The first cycle is incomplete. Each layer takes a cycle to count and one to hold.
            fill=1 + loading + 2 * len(weights) + span,
            clocks_per_bit=slots,
        )

    def datapath(self, m: Module) -> None:
        restart, step = self.sequencer.restart, self.sequencer.step
        slot = Signal(range(self.slots))
        first = Signal()
        m.d.sync += [slot.eq(Mux(restart | step, 0, slot + 1)), first.eq(step)]

        m.submodules.lfsr = lfsr = Lfsr()
        m.d.comb += lfsr.driven_by(seed=self.seed, load=restart, en=~self.done)
        m.submodules.thresholds = ResetInserter(restart)(self.thresholds)
        sections = iter(self.thresholds.sections)

        values = [*self.features, 0]
        m.submodules.inputs = inputs = MultiplexedModulator(
            [values[k] for k in slot_inputs(len(self.features), self.slots)]
        )
        m.d.comb += [inputs.slot.eq(slot), inputs.random.eq(lfsr.state[:WIDTH])]
        stream = inputs.o
        for depth, layer in enumerate(self.layers):
            m.submodules[f"layer{depth}"] = layer
            m.d.comb += [
                layer.i.eq(stream),
                layer.slot.eq(slot),
                layer.first.eq(first),
                layer.random.eq(lfsr.state.word_select(depth + 1, WIDTH)),
                layer.preloads.eq(Cat(next(sections) for _ in layer.o)),
            ]
            if depth < len(self.delays):
                stream = self._multiplex(m, depth)
        for k, bit in enumerate(self.layers[-1].o):
            self.add_integrator(m, f"integrator{k}", bit, self.counts[k])

    def _multiplex(self, m: Module, depth: int) -> Value:
        """A layer's outputs, delayed, on the one wire that the next layer shares."""
        lines, step = self.delays[depth], self.sequencer.step
        for k, line in enumerate(lines):
            m.submodules[f"delay{depth}_{k}"] = EnableInserter(step)(line)
            m.d.comb += line.i.eq(self.layers[depth].o[k])
        taps = [*(iter(line.o) for line in lines), iter(Const(0, self.slots))]
        multiplexer = MultiplexingShiftRegister(inputs=self.slots)
        m.submodules[f"multiplexer{depth}"] = multiplexer
        m.d.comb += [
            multiplexer.i.eq(Cat(next(taps[k]) for k in slot_inputs(len(lines), self.slots))),
            multiplexer.load.eq(step),
        ]
        return multiplexer.o
