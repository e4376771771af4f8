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
    0. `shared` are the layer's `shared_signals`. Each activation block is passed through `upset`
    before it is added to `m`.
    """

    m: Module
    inputs: Value
    outside: Value
    shared: Sequence[Signal]
    upset: Callable[[Elaboratable], Elaboratable]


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

    def shared_signals(self) -> list[Signal]:
        """New signals for the random bits that all places share."""
        return []

    def generate(self, m: Module, numbers: Numbers) -> list[Value]:
        """The value of each of `shared_signals`. Any logic for them is added to `m`."""
        return []

    @abstractmethod
    def add_place(self, place: Place) -> list[Value]:
        """Add the logic of one place, and return the output of each channel."""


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

    def shared_signals(self) -> list[Signal]:
        return [Signal(self.width, name="number") for _ in range(max(self.groups) + 1)]

    def generate(self, m: Module, numbers: Numbers) -> list[Value]:
        return list(numbers[0])

    def add_place(self, place: Place) -> list[Value]:
        codes = (place.inputs.word_select(k, self.width) for k in range(self.channels))
        return [place.shared[k] < code for k, code in zip(self.groups, codes, strict=True)]


@dataclass(frozen=True, eq=False, kw_only=True)
class MaxPool(Layer):
    """A tree of `Maximum` blocks: the output has as many ones as the input that has most."""

    def add_place(self, place: Place) -> list[Value]:
        def larger(x: Value, y: Value) -> Value:
            place.m.submodules += (maximum := Maximum())
            place.m.d.comb += [maximum.x.eq(x), maximum.y.eq(y)]
            return maximum.o

        return [tree(larger, list(place.inputs))]


@dataclass(frozen=True, eq=False, kw_only=True)
class AveragePool(Layer):
    """A counter modulo the window's size n: it gives a 1 for every n ones that come in."""

    def add_place(self, place: Place) -> list[Value]:
        size = len(place.inputs)
        place.m.submodules.adder = adder = ParallelCounter(inputs=size)
        remainder = Signal(range(size), init=size // 2)
        total = remainder + adder.count
        place.m.d.comb += adder.i.eq(place.inputs)
        place.m.d.sync += remainder.eq(Mux(total >= size, total - size, total))
        return [total >= size]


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
        has_product_gates = self.adder != "weighted"
        width = self.precision + (self.encoding == "bipolar")
        select = len(MuxAdder(inputs=self.wires).random) if self.adder == "mux" else width
        return [
            Request((len(self.padding) + 1) * has_product_gates, width),
            Request(int(any(self.padding)), self.precision),
            Request(int(self.adder != "apc"), select),
        ]

    def shared_signals(self) -> list[Signal]:
        """The padding's streams, the MUX's random number, and the streams of each channel."""
        _, for_padding, for_mux = self.requests
        return [
            Signal(for_padding.numbers * len(self.padding), name="padding"),
            Signal(for_mux.numbers * for_mux.width, name="select"),
            *(Signal(len(self._used(row)) + 1, name="weights") for row in self.weights),
        ]

    def generate(self, m: Module, numbers: Numbers) -> list[Value]:
        for_weights, for_padding, for_mux = numbers
        padding_streams = Cat(number < chance for number in for_padding for chance in self.padding)
        one = 1 << self.precision
        compare = cache(lambda k, code: for_weights[k] < code)  # Equal weights share a comparator.

        def channel(weights: Sequence[int | Value], bias: int | Value) -> Value:
            """A stream for each weight that has a wire, and one for the bias."""
            if self.adder == "weighted":
                return _one_hot_choice(m, [*weights, bias], for_mux[0][1:])
            if self.encoding == "bipolar":
                streams = [for_weights[k] < weight + one for k, weight in enumerate(weights)]
            else:
                streams = [compare(k, abs(weights[k])) for k in self._used(weights)]
            fraction = bias % one if isinstance(bias, int) else bias
            return Cat(*streams, for_weights[-1][-self.precision :] < fraction)

        return [
            padding_streams,
            Cat(for_mux),
            *map(channel, self.weights, self.biases, strict=True),
        ]

    def add_place(self, place: Place) -> list[Value]:
        padding_streams, select, *streams = place.shared
        inputs = Signal(len(place.inputs))
        place.m.d.comb += inputs.eq(place.inputs | place.outside & padding_streams)
        return [
            self._neuron(place, k, self._adder_inputs(k, inputs, streams[k], select), select)
            for k in range(self.channels)
        ]

    def _used(self, weights: Sequence[int | Value]) -> list[int]:
        """The inputs that have a wire in a channel with these `weights`."""
        return [k for k, weight in enumerate(weights) if self.encoding == "bipolar" or weight]

    def _adder_inputs(self, channel: int, inputs: Value, streams: Value, select: Value) -> Value:
        weights, bias = self.weights[channel], self.biases[channel]
        if self.adder == "weighted":
            # Where no weight is chosen, the output is a fair bit, which is a bipolar 0.
            negative = Cat(Value.cast(weight) < 0 for weight in (*weights, bias))
            return (streams & (Cat(inputs, 1) ^ negative)).any() | ~streams.any() & select[0]
        if self.encoding == "bipolar":
            products = ~(inputs ^ streams[:-1])
        else:
            used = self._used(weights)
            negative = Const(sum((weights[k] < 0) << j for j, k in enumerate(used)), len(used))
            products = Cat(inputs[k] for k in used) & streams[:-1] ^ negative
        # Whole ones of the bias are wires that are always 1. One more wire has the fraction.
        whole = bias >> self.precision if isinstance(bias, int) else 0
        return Cat(products, Const(2**whole - 1, whole), streams[-1])

    def _neuron(self, place: Place, k: int, wires: Value, select: Value) -> Value:
        m = place.m
        if self.adder == "mux":
            m.submodules[f"mux{k}"] = mux = MuxAdder(inputs=self.wires)
            m.d.comb += [mux.i.eq(wires), mux.random.eq(select)]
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


def _one_hot_choice(m: Module, weights: Sequence[int | Value], random: Value) -> Value:
    """A wire for each weight, which is 1 for its share of the values of `random`."""
    chosen = Signal(len(weights))
    below: Value = Const(0)
    for k, weight in enumerate(weights):
        edge = Signal(len(random) + 1)
        m.d.comb += edge.eq(below + abs(weight))
        m.d.comb += chosen[k].eq((random >= below) & (random < edge))
        below = edge
    return chosen
