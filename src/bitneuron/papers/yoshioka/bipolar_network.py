"""The networks of Yoshioka, Kawashima and Tamukoh (2021), as in their Figure 10."""

from collections.abc import Sequence
from itertools import pairwise

from amaranth import Cat, Module, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.arithmetic import MuxAdder, ParallelCounter
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.relu import ApcRelu, MuxRelu
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.rigs.totals import add_total
from bitneuron.hdl.saturating import StateRegister
from bitneuron.hdl.streams import LfsrStreams
from bitneuron.hdl.upsets import Upsets
from bitneuron.support.errors import require_choice

ADDERS = ("mux", "apc")


class BipolarNetworkRig(Rig):
    """Layers of `sizes` neurons: XNOR products, an `adder`, and that adder's ReLU of `states`.

    Every feature, weight and bias has its own LFSR stream, and a bias is one more input of its
    adder. The last layer has no ReLU. With `upset_every`, every FSM is overwritten that often.

    Settings: `features` and `weights`, each a probability times 2^`width`. `weights` goes neuron by
    neuron, with the bias last. Result: `counts`, the ones that each class's adder gave.
    """

    features: data.View
    weights: data.View
    counts: data.View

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
            fill=width,
        )

    def recipe(self) -> bytes:
        return repr((self.sizes, self.adder, self.states, self.width, self.upset_every)).encode()

    def datapath(self, m: Module) -> None:
        upsets = Upsets(every=self.upset_every) if self.upset_every else None
        register = upsets.register if upsets else StateRegister
        muxes = [
            MuxAdder(inputs=n + 1) for n, neurons in pairwise(self.sizes) for _ in range(neurons)
        ]
        selects = Cat(mux.random for mux in muxes if self.adder == "mux")
        count = len(self.features) + len(self.weights)
        streams = LfsrStreams(count=count, width=self.width, spare_width=len(selects))
        self.add_source(m, "streams", streams)
        m.d.comb += [streams.values.eq(Cat(self.features, self.weights)), selects.eq(streams.spare)]

        used = self.sizes[0]
        layer: list[Value] = list(streams.o[:used])
        for depth, neurons in enumerate(self.sizes[1:], 1):
            inputs, layer = Cat(*layer, 1), []
            for j in range(neurons):
                name, hidden = f"{depth}_{j}", depth < len(self.sizes) - 1
                stream = ~(inputs ^ streams.o[used : used + len(inputs)])
                used += len(inputs)
                mux = muxes.pop(0)
                if self.adder == "mux":
                    m.submodules[f"mux{name}"] = mux
                    m.d.comb += mux.i.eq(stream)
                    stream = mux.o
                elif not hidden:
                    m.submodules[f"apc{name}"] = apc = ParallelCounter(inputs=len(inputs))
                    m.d.comb += apc.i.eq(stream)
                    stream = apc.count
                if hidden:
                    relu = (
                        MuxRelu(states=self.states, register=register)
                        if self.adder == "mux"
                        else ApcRelu(inputs=len(inputs), states=self.states, register=register)
                    )
                    m.submodules[f"relu{name}"] = self.sampled(relu)
                    m.d.comb += relu.i.eq(stream)
                    stream = relu.o
                layer.append(stream)
        for j, stream in enumerate(layer):
            add_total(m, self.sequencer, stream, self.counts[j])
        if upsets:
            m.submodules.upsets = upsets
            m.d.comb += upsets.driven_by(
                seed=self.seed, load=self.sequencer.restart, en=self.sequencer.sample
            )
