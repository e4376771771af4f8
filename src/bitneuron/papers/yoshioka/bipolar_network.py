"""The networks of Yoshioka, Kawashima and Tamukoh (2021), as in their Figure 10."""

from collections.abc import Sequence
from itertools import islice, pairwise

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.arithmetic import MuxAdder, ParallelCounter
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.relu import ApcRelu, MuxRelu
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.sources import Sources
from bitneuron.support.errors import require_choice

ADDERS = ("mux", "weighted", "apc")


def _weighted(m: Module, inputs: Value, weights: Sequence[Value], random: Value) -> Value:
    """The stream of the bipolar sum of `inputs` times `weights`, which are probabilities."""
    stream, below = random[-1], C(0)
    for bit, weight in zip(inputs, weights, strict=True):
        edge = Signal(len(weight))
        m.d.comb += edge.eq(below + abs(weight - (1 << len(weight) - 1)))
        chosen = (random[:-1] >= below) & (random[:-1] < edge)
        stream, below = Mux(chosen, bit == weight[-1], stream), edge
    return stream


class BipolarNetworkRig(Rig):
    """Layers of `sizes` neurons: XNOR products, an `adder`, and that adder's ReLU of `states`.

    Every feature, weight and bias has its own LFSR stream, and a bias is one more input of its
    adder. The last layer has no ReLU. With `upset_every`, every FSM is overwritten that often.

    "mux" chooses each product equally often. "weighted" is the paper's other MUX, whose select
    stream weighs: it chooses an input as often as its weight is large, inverted if that is
    negative. The sizes of a neuron's weights must add up to at most 1: the rest is a bipolar zero.

    Settings: `features` and `weights`, each a probability times 2^`width`. `weights` goes neuron by
    neuron, with the bias last. Result: `counts`, the ones that each class's adder gave.
    """

    def __init__(
        self,
        *,
        sizes: Sequence[int] = (4, 4, 2, 3),
        adder: str = "mux",
        states: int = 128,
        width: int = 12,
        upset_every: int = 0,
    ) -> None:
        require_choice("adder", adder, ADDERS)
        self.sizes, self.adder, self.states = tuple(sizes), adder, states
        self.width, self.upset_every = width, upset_every
        weights = sum((inputs + 1) * neurons for inputs, neurons in pairwise(sizes))
        super().__init__(
            {
                "features": In(data.ArrayLayout(width, sizes[0])),
                "weights": In(data.ArrayLayout(width, weights)),
                "counts": Out(data.ArrayLayout(LENGTH_WIDTH + sizes[-2].bit_length(), sizes[-1])),
            },
            sources=Sources(upset_every=upset_every or None),
        )
        multiplied = [] if adder == "weighted" else self.weights
        self._streams = Cat(map(self.sources.stream, [*self.features, *multiplied]))
        self._muxes = []
        for n, neurons in pairwise(sizes):
            for _ in range(neurons):
                mux = MuxAdder(inputs=n + 1)
                select = {"mux": len(mux.random), "weighted": width, "apc": 0}[adder]
                self._muxes.append((mux, self.sources.number(select)))

    def datapath(self, m: Module) -> None:
        muxes, register = iter(self._muxes), self.sources.register
        layer: list[Value] = list(self._streams[: self.sizes[0]])
        factors, weights = iter(self._streams[self.sizes[0] :]), iter(self.weights)
        for depth, neurons in enumerate(self.sizes[1:], 1):
            inputs, layer = Cat(*layer, 1), []
            for j in range(neurons):
                name, hidden = f"{depth}_{j}", depth < len(self.sizes) - 1
                mux, random = next(muxes)
                if self.adder == "weighted":
                    stream = _weighted(m, inputs, list(islice(weights, len(inputs))), random)
                else:
                    stream = ~(inputs ^ Cat(islice(factors, len(inputs))))
                if self.adder == "mux":
                    m.submodules[f"mux{name}"] = mux
                    m.d.comb += [mux.i.eq(stream), mux.random.eq(random)]
                    stream = mux.o
                elif self.adder == "apc" and not hidden:
                    m.submodules[f"apc{name}"] = apc = ParallelCounter(inputs=len(inputs))
                    m.d.comb += apc.i.eq(stream)
                    stream = apc.count
                if hidden:
                    relu = (
                        MuxRelu(states=self.states, register=register)
                        if self.adder != "apc"
                        else ApcRelu(inputs=len(inputs), states=self.states, register=register)
                    )
                    m.submodules[f"relu{name}"] = self.sampled(relu)
                    m.d.comb += relu.i.eq(stream)
                    stream = relu.o
                layer.append(stream)
        for j, stream in enumerate(layer):
            self.add_integrator(m, f"integrator{j}", stream, self.counts[j])
