"""Layers of the 1995 paper's full neuron, and what supplies their weights and thresholds."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.modulator import WIDTH, Modulator
from bitneuron.hdl.neuron import CounterNeuron, counter_width
from bitneuron.support.errors import require_range

MAX_SLOTS = 127


class MultiplexedModulator(Block):
    """One modulator for a cycle of values: P(`o`) = `values[slot]` / 2^`width`, on the same clock.

    `slot` must count from 0 to `len(values)` - 1 over and over, by one each clock. The values are
    constants or held signals. The bits of `random` must be fair, independent, and new each clock.
    """

    def __init__(self, values: Sequence[Value | int], *, width: int = WIDTH) -> None:
        require_range("the number of slots", len(values), 2, MAX_SLOTS)
        self.values = [Const(v, width) if isinstance(v, int) else v for v in values]
        super().__init__({"slot": In(range(len(values))), "random": In(width), "o": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.modulator = modulator = Modulator(width=len(self.random))
        slots, width = len(self.values), modulator.width
        for stage in range(width):
            # What this stage makes now leaves the pipeline `width - stage` slots later.
            ahead = [self.values[(slot + width - stage) % slots][stage] for slot in range(slots)]
            m.d.comb += modulator.value[stage].eq(Cat(ahead).bit_select(self.slot, 1))
        m.d.comb += [modulator.random.eq(self.random), self.o.eq(modulator.o)]
        return m


class ThresholdShiftRegister(Block):
    """The long shift register that neurons tap for their preloads, one section each.

    After reset it shifts in `preloads` a bit a clock, and then holds them on `sections`.
    Latency: one clock for each bit.
    """

    def __init__(self, preloads: Sequence[int], *, width: int) -> None:
        layout = data.ArrayLayout(width, len(preloads))
        self.contents = layout.const(preloads).as_value()
        self.latency = layout.size
        super().__init__({"sections": Out(layout)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stages = self.sections.as_value()
        shifted = Signal(range(self.latency + 1))
        with m.If(shifted != self.latency):
            m.d.sync += [
                stages.eq(Cat(stages[1:], self.contents.bit_select(shifted, 1))),
                shifted.eq(shifted + 1),
            ]
        return m


class CounterLayer(Block):
    """Neurons with one physical input and weight each, which share the time-multiplexed input `i`.

    In slot s, neuron k counts `i` XOR a bit that is 1 with the chance `weights[k][s]` / 2^`width`.
    `o[k]` is 1 if its count reached the threshold in `preloads[k]`. `first` is high in slot 0.
    The neurons share `random` too, so their outputs from one cycle are correlated, and those from
    different cycles are not. Latency: 2 clocks after the last slot; `o` then holds for a cycle.
    """

    latency = 2

    def __init__(self, weights: Sequence[Sequence[int]], *, width: int = WIDTH) -> None:
        self.modulators = [MultiplexedModulator(row, width=width) for row in weights]
        self.slots = len(weights[0])
        super().__init__(
            {
                "i": In(1),
                "slot": In(range(self.slots)),
                "first": In(1),
                "random": In(width),
                "preloads": In(data.ArrayLayout(counter_width(self.slots) - 1, len(weights))),
                "o": Out(len(weights)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for k, modulator in enumerate(self.modulators):
            neuron = CounterNeuron(width=counter_width(self.slots), weighted=True)
            m.submodules[f"weights{k}"], m.submodules[f"neuron{k}"] = modulator, neuron
            m.d.comb += [
                modulator.slot.eq(self.slot),
                modulator.random.eq(self.random),
                neuron.i.eq(self.i),
                neuron.weight.eq(modulator.o),
                neuron.first.eq(self.first),
                neuron.preload.eq(self.preloads[k]),
            ]
            with m.If(self.first):
                m.d.sync += self.o[k].eq(neuron.o)
        return m
