"""The kinds of layer: stream generators for the features, neurons, and pools.

A layer is one circuit that is repeated at many *places*. At each place it reads a window of the
previous layer's streams, and gives an output for each of its channels. A dense layer has one place.
All places share the layer's random numbers and its weights' streams: they never meet in one adder.

The classes here describe that circuit. `bitneuron.hdl.stochastic.network` repeats it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from amaranth import Cat, Const, Elaboratable, Module, Mux, Signal, Value
from amaranth.lib.wiring import Component

from bitneuron.hdl.arithmetic import MuxAdder, ParallelCounter, tree
from bitneuron.hdl.extremes import Maximum
from bitneuron.hdl.stochastic.generators import Request
from bitneuron.support.aliases import Integers

type Encoding = Literal["signed", "bipolar"]
type Adder = Literal["apc", "mux", "weighted"]
type Numbers = Sequence[Sequence[Value]]
"""The random numbers for each of a layer's requests."""


@dataclass(frozen=True)
class Place:
    """Where one copy of a layer's circuit goes, and what it reads.

    A bit of `outside` is 1 where the window lies in the padding, and that bit of `inputs` is then
    0. Each activation block is passed through `upset` before it is added to `m`.
    """

    m: Module
    inputs: Value
    outside: Value
    upset: Callable[[Elaboratable], Elaboratable]


type Circuit = Callable[[Place], list[Value]]
"""Adds a layer's logic at one place, and returns the output of each channel."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer(ABC):
    """Row k of `windows` lists the wires that place k reads, with -1 for padding.

    The layer's own wires are numbered channel by channel, and place by place within a channel.
    """

    windows: Integers

    @property
    def channels(self) -> int:
        """The outputs at each place."""
        return 1

    @property
    def output_width(self) -> int:
        """The wires of each output. Only the last layer may have several."""
        return 1

    @property
    def requests(self) -> list[Request]:
        """The random numbers that it needs."""
        return []

    @abstractmethod
    def share(self, m: Module, numbers: Numbers) -> Circuit:
        """Add to `m` what all places share, and return what adds each place."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoder(Layer):
    """A stochastic number generator (SNG) for each feature: P = code / 2^`width`.

    It has one place, whose window is all the bits of the codes. Feature k compares its code with
    the random number `groups[k]`, so features that meet in one adder must differ in that.
    """

    width: int
    groups: Sequence[int]

    @property
    def channels(self) -> int:
        return len(self.groups)

    @property
    def requests(self) -> list[Request]:
        return [Request(max(self.groups) + 1, self.width)]

    def share(self, m: Module, numbers: Numbers) -> Circuit:
        def circuit(place: Place) -> list[Value]:
            codes = (place.inputs.word_select(k, self.width) for k in range(self.channels))
            return [numbers[0][k] < code for k, code in zip(self.groups, codes, strict=True)]

        return circuit


@dataclass(frozen=True, eq=False, kw_only=True)
class MaxPool(Layer):
    """A tree of `Maximum` blocks: the output has as many ones as the input that has most."""

    def share(self, m: Module, numbers: Numbers) -> Circuit:
        def circuit(place: Place) -> list[Value]:
            def larger(x: Value, y: Value) -> Value:
                place.m.submodules += (maximum := Maximum())
                place.m.d.comb += [maximum.x.eq(x), maximum.y.eq(y)]
                return maximum.o

            return [tree(larger, list(place.inputs))]

        return circuit


@dataclass(frozen=True, eq=False, kw_only=True)
class AveragePool(Layer):
    """A counter modulo the window's size n: it gives a 1 for every n ones that come in."""

    def share(self, m: Module, numbers: Numbers) -> Circuit:
        def circuit(place: Place) -> list[Value]:
            size = len(place.inputs)
            place.m.submodules.adder = adder = ParallelCounter(inputs=size)
            remainder = Signal(range(size), init=size // 2)
            total = remainder + adder.count
            place.m.d.comb += adder.i.eq(place.inputs)
            place.m.d.sync += remainder.eq(Mux(total >= size, total - size, total))
            return [total >= size]

        return circuit


@dataclass(frozen=True, eq=False, kw_only=True)
class Neurons(Layer):
    """For each channel: an SNG and a gate for each weight, an adder, and an activation block.

    `weights` has a row for each channel, in units of 2^-`precision`, from -1 to 1. In the bipolar
    encoding a product is the XNOR of an input and its weight's bipolar stream. In the signed one it
    is the AND with the stream of the weight's magnitude, inverted if the weight is negative, and a
    weight of 0 has no wire. Bipolar weights and biases may be signals, to be set for each run.

    Every adder has `wires` inputs. Those that no product takes carry the bias, as `biases[k]` ones
    a step in the same units. The "apc" adder is a parallel counter, which an activation block has
    within it, and "mux" passes one wire at random. "weighted" is a MUX in place of the gates too:
    it passes an input as often as its weight is large, inverted if that is negative. Its bias is
    the weight of a constant 1, and the magnitudes must add up to at most 1.

    `activation` makes a block with the ports `i` and `o`. Without one, the outputs are the adders'.
    `padding` has, for each input, the share of ones that stands for 0, in the same units.
    """

    weights: Sequence[Sequence[int | Value]]
    biases: Sequence[int | Value]
    padding: Sequence[int]
    precision: int
    encoding: Encoding
    adder: Adder
    wires: int
    activation: Callable[[], Component] | None

    @property
    def channels(self) -> int:
        return len(self.weights)

    @property
    def output_width(self) -> int:
        counted = self.adder == "apc" and self.activation is None
        return self.wires.bit_length() if counted else 1

    @property
    def requests(self) -> list[Request]:
        """For the weights and the bias, for the padding, and for the MUX."""
        gated = self.adder != "weighted"
        width = self.precision + (self.encoding == "bipolar")
        select = len(MuxAdder(inputs=self.wires).random) if self.adder == "mux" else width
        return [
            Request((len(self.padding) + 1) * gated, width),
            Request(int(any(self.padding)), self.precision),
            Request(int(self.adder != "apc"), select),
        ]

    def share(self, m: Module, numbers: Numbers) -> Circuit:
        for_weights, for_padding, for_mux = numbers
        zeros = Signal(len(self.padding), name="padding")
        if for_padding:
            m.d.comb += zeros.eq(Cat(for_padding[0] < chance for chance in self.padding))
        if self.adder == "weighted":
            rows = zip(self.weights, self.biases, strict=True)
            synapses = [_weighted_mux(m, [*row, bias], for_mux[0]) for row, bias in rows]
        else:
            synapses = self._gates(m, for_weights)

        def circuit(place: Place) -> list[Value]:
            inputs = Signal(len(place.inputs))
            place.m.d.comb += inputs.eq(place.inputs | place.outside & zeros)
            neurons = enumerate(synapses)
            return [self._neuron(place, k, wires(inputs), for_mux) for k, wires in neurons]

        return circuit

    def _gates(self, m: Module, numbers: Sequence[Value]) -> list[Callable[[Value], Value]]:
        """For each channel, the function from the inputs to its adder's wires."""
        one, bipolar = 1 << self.precision, self.encoding == "bipolar"
        compare = cache(lambda k, code: numbers[k] < code)  # Equal weights share a comparator.

        def channel(weights: Sequence[int | Value], bias: int | Value) -> Callable[[Value], Value]:
            if bipolar:
                used, inverted = list(range(len(weights))), 0
                streams = [numbers[k] < weight + one for k, weight in enumerate(weights)]
            else:
                used = [k for k, weight in enumerate(weights) if weight]
                inverted = sum((weights[k] < 0) << place for place, k in enumerate(used))
                streams = [compare(k, abs(weights[k])) for k in used]
            factors = Signal(len(used), name="weights")
            constant = Signal(self.wires - len(used), name="bias")
            # Whole ones of the bias are wires that are always 1. One more wire has the fraction.
            whole, fraction = divmod(bias, one) if isinstance(bias, int) else (0, bias)
            rest = numbers[-1][-self.precision :] < fraction
            m.d.comb += factors.eq(Cat(streams))
            m.d.comb += constant.eq(Cat(Const(2**whole - 1, whole), rest))

            def wires(inputs: Value) -> Value:
                if bipolar:
                    return Cat(~(inputs ^ factors), constant)
                products = Cat(inputs[k] for k in used) & factors
                return Cat(products ^ Const(inverted, len(used)), constant)

            return wires

        return list(map(channel, self.weights, self.biases, strict=True))

    def _neuron(self, place: Place, k: int, wires: Value, for_mux: Sequence[Value]) -> Value:
        m = place.m
        if self.adder == "mux":
            m.submodules[f"mux{k}"] = mux = MuxAdder(inputs=self.wires)
            m.d.comb += [mux.i.eq(wires), mux.random.eq(for_mux[0])]
            wires = mux.o
        if self.activation:
            block = self.activation()
            m.submodules[f"neuron{k}"] = place.upset(block)
            m.d.comb += block.i.eq(wires)
            return block.o
        if self.adder == "apc":
            m.submodules[f"adder{k}"] = adder = ParallelCounter(inputs=self.wires)
            m.d.comb += adder.i.eq(wires)
            return adder.count
        return wires


def _weighted_mux(
    m: Module, weights: Sequence[int | Value], random: Value
) -> Callable[[Value], Value]:
    """The function from bipolar inputs to the stream of their weighted sum, the bias last.

    Each weight has its share of the values of `random`. The rest give a fair bit, a bipolar 0.
    """
    select, fair = random[1:], random[0]
    chosen = Signal(len(weights))
    below: Value = Const(0)
    for k, weight in enumerate(weights):
        edge = Signal(len(select) + 1)
        m.d.comb += edge.eq(below + abs(weight))
        m.d.comb += chosen[k].eq((select >= below) & (select < edge))
        below = edge
    negative = Cat(Value.cast(weight) < 0 for weight in weights)
    return lambda inputs: (chosen & (Cat(inputs, 1) ^ negative)).any() | ~chosen.any() & fair
