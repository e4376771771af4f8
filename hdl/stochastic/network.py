"""A network of stochastic neurons as a rig, and the same hardware in parts.

The parts are the generators of all layers, and one place of each layer. The rig and the parts are
both made by `_generators` and `_places`. Every layer has registered outputs, and takes its first
step one step after the layer before it. So each layer's n-th step reads the n-th output of the one
before, and a simulator can run the layers one after another.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from amaranth import (
    Cat,
    Const,
    Elaboratable,
    EnableInserter,
    Fragment,
    Module,
    ResetInserter,
    Signal,
    Value,
    signed,
)
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.integrator import LENGTH_WIDTH, Integrator
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.source import SEED_WIDTH, claim, one_design, scramble
from bitneuron.hdl.stochastic.generators import LFSRS_PER_REQUEST, Generators
from bitneuron.hdl.stochastic.layers import Encoder, Layer, Neurons, Place
from bitneuron.hdl.upsets import Upsets
from bitneuron.support.errors import BitneuronError, ParameterError

MAX_WHOLE_INPUTS = 40_000
"""The most inputs of all neurons and pools together in a network that is elaborated whole."""


def place_seed(place: int) -> int:
    """What is XORed into the seed of a place's upsets, so that each place is struck differently."""
    return scramble("place", place) % 2**SEED_WIDTH


@dataclass(frozen=True)
class _Control:
    """A seed, the strobe that restarts a part of a layer, and the one that steps it."""

    seed: Value
    reset: Value
    step: Value


@dataclass(frozen=True)
class _PlaceInputs:
    inputs: Value
    outside: Value
    seed: Value | int


class StochasticRig(Rig):
    """`layers`, the first of which is an `Encoder`, with an integrator for each last output.

    Setting: `features`, the codes. Result: `counts`. `source` is the kind of every random number.
    With `upset_every`, the state of every activation block is overwritten that often. If it is
    `programmable`, the weights and biases are the setting `weights`, laid out as `weight_setting`.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        *,
        source: str = "lfsr",
        upset_every: int = 0,
        programmable: bool = False,
    ) -> None:
        self.layers, self.source, self.upset_every = list(layers), source, upset_every
        encoder, last = layers[0], layers[-1]
        assert isinstance(encoder, Encoder)
        self.size = sum(layer.windows.size * layer.channels for layer in layers[1:])
        """The inputs of all neurons and pools."""
        repeats = any(len(layer.windows) > 1 for layer in layers)
        self.by_layer = repeats or self.size > MAX_WHOLE_INPUTS
        outputs = last.channels * len(last.windows)
        neurons = [layer for layer in layers if isinstance(layer, Neurons)]
        self.weight_setting = [x for n in neurons for row in (*n.weights, n.biases) for x in row]
        """Each layer's weights, row by row, and then its biases."""
        ports = {
            "features": In(ArrayLayout(encoder.width, encoder.channels)),
            "counts": Out(ArrayLayout(LENGTH_WIDTH + last.output_width, outputs)),
        }
        if programmable:
            if any(x.encoding != "bipolar" or x.wires > len(x.padding) + 1 for x in neurons):
                raise ParameterError("programmable weights must be bipolar, with one bias input")
            width = max(x.precision for x in neurons) + 2
            ports["weights"] = In(ArrayLayout(signed(width), len(self.weight_setting)))
        super().__init__(ports, fill=1 + len(layers))
        if programmable:
            words = iter(self.weights)
            for k, layer in enumerate(layers):
                if isinstance(layer, Neurons):
                    weights = [[next(words) for _ in row] for row in layer.weights]
                    biases = [next(words) for _ in layer.biases]
                    self.layers[k] = replace(layer, weights=weights, biases=biases)

    def datapath(self, m: Module) -> None:
        if self.size > MAX_WHOLE_INPUTS:
            raise BitneuronError(
                f"the network's neurons have {self.size:,} inputs, which fit no board, so it is "
                "only simulated layer by layer: classify or run it, or take one layer with "
                f"--set layer=1 to {len(self.layers) - 1}"
            )
        restart, step = self.sequencer.restart, self.sequencer.step
        begun = Signal(len(self.layers))  # Bit k rises when layer k is to take its first step.
        with m.If(restart):
            m.d.sync += begun.eq(0)
        with m.Elif(step):
            m.d.sync += begun.eq(Cat(1, begun))

        wires = list(self.features.as_value())
        for index, layer in enumerate(self.layers):
            places = []
            for k, window in enumerate(layer.windows.tolist()):
                inputs = Cat(wires[wire] if wire >= 0 else Const(0, 1) for wire in window)
                outside = Cat(Const(wire < 0, 1) for wire in window)
                places.append(_PlaceInputs(inputs, outside, place_seed(k)))
            warming_up, running = step & ~begun[0], step & begun[index]
            # The generators start a step before the rest, to have valid numbers.
            early = _Control(self.seed, restart, warming_up | running)
            generators, shared = _generators(self, index, early)
            control = _Control(self.seed, restart, running)
            body, injectors, wires = _places(self, index, control, shared, places)
            self.add_harness(m, f"generators{index}", generators, "generators")
            self.add_harness(m, f"layer{index}", body, "core" if index else "generators")
            self.add_harness(m, f"upsets{index}", injectors, "generators")
        for k, output in enumerate(wires):
            self.add_integrator(m, f"integrator{k}", output, self.counts[k])


class AllGenerators(Block):
    """The random bits that the places of each layer of `rig` share, as the output `shared{index}`.

    Hold `seed`, and raise `load` for a clock. The clock after that warms up, and each further one
    is a step of every layer.
    """

    def __init__(self, rig: StochasticRig) -> None:
        self._rig = rig
        widths = (len(Cat(layer.shared_signals())) for layer in rig.layers)
        outputs = {f"shared{index}": Out(width) for index, width in enumerate(widths)}
        super().__init__({"seed": In(SEED_WIDTH), "load": In(1), **outputs})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for index in range(len(self._rig.layers)):
            control = _Control(self.seed, self.load, Const(1))
            m.submodules[f"generators{index}"], shared = _generators(self._rig, index, control)
            m.d.comb += getattr(self, f"shared{index}").eq(Cat(shared))
        return m


class OnePlace(Block):
    """Layer `index` of `rig` at a single place. `shared` takes its output of `AllGenerators`.

    Hold `seed`, `outside` and `place_seed`, and raise `reset` for a clock. Each clock after that is
    a step. `o` is what the registers of its outputs will take on this step. The last layer has
    `counts` too, which add that up.
    """

    def __init__(self, rig: StochasticRig, index: int) -> None:
        self._rig, self._index, layer = rig, index, rig.layers[index]
        self._shared, size = layer.shared_signals(), layer.windows.shape[1]
        ports = {"reset": In(1), "seed": In(SEED_WIDTH), "place_seed": In(SEED_WIDTH)}
        ports |= {"i": In(size), "outside": In(ArrayLayout(1, size))}
        ports["shared"] = In(len(Cat(self._shared)))
        ports["o"] = Out(layer.channels * layer.output_width)
        if index == len(rig.layers) - 1:
            ports["counts"] = Out(ArrayLayout(len(rig.counts[0]), layer.channels))
        super().__init__(ports)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        control = _Control(self.seed, self.reset, Const(1))
        place = _PlaceInputs(self.i, self.outside.as_value(), self.place_seed)
        m.submodules.body, m.submodules.injectors, outputs = _places(
            self._rig, self._index, control, self._shared, [place], registered=False
        )
        m.d.comb += [Cat(self._shared).eq(self.shared), self.o.eq(Cat(outputs))]
        for output, count in zip(outputs, getattr(self, "counts", ()), strict=False):
            integrator = Integrator(width=len(count), input_width=len(output))
            m.submodules += ResetInserter(self.reset)(integrator)
            m.d.comb += [integrator.i.eq(output), count.eq(integrator.count)]
        return m


def _generators(rig: StochasticRig, index: int, control: _Control) -> tuple[Module, list[Signal]]:
    """The generators of a layer, and the signals that they give to all its places."""
    layer = rig.layers[index]
    requests = [request for each in rig.layers for request in each.requests]
    first = sum(len(each.requests) for each in rig.layers[:index])
    m, shared = Module(), layer.shared_signals()
    m.submodules.numbers = numbers = Generators(
        requests, range(first, first + len(layer.requests)), rig.source
    )
    m.d.comb += numbers.driven_by(seed=control.seed, load=control.reset, en=control.step)
    values = layer.generate(m, numbers.numbers)
    m.d.comb += [signal.eq(value) for signal, value in zip(shared, values, strict=True)]
    return m, shared


def _places(
    rig: StochasticRig,
    index: int,
    control: _Control,
    shared: Sequence[Signal],
    places: Sequence[_PlaceInputs],
    *,
    registered: bool = True,
) -> tuple[Elaboratable, Module, list[Value]]:
    """A layer's logic at `places`, its upsets' injectors, and its outputs channel by channel."""
    requests = sum(len(each.requests) for each in rig.layers)
    outputs, body, injectors = [], Module(), Module()
    for k, given in enumerate(places):
        # One timer and one set of LFSRs strike all the blocks of a place.
        own, upsets = Module(), Upsets(every=rig.upset_every or 1, shared=True)
        upset = upsets.overwriting if rig.upset_every else lambda block: block
        made = rig.layers[index].add_place(Place(own, given.inputs, given.outside, shared, upset))
        outputs.append([Signal(len(value), name=f"output{j}") for j, value in enumerate(made)])
        domain = own.d.sync if registered else own.d.comb
        domain += [output.eq(value) for output, value in zip(outputs[-1], made, strict=True)]
        body.submodules[f"place{k}"] = own
        if rig.upset_every:
            seeding = {"seed": control.seed ^ given.seed, "load": control.reset}
            injectors.d.comb += upsets.driven_by(**seeding, en=control.step)
            with one_design():
                claim("lfsr", (requests + index) * LFSRS_PER_REQUEST)
                injectors.submodules[f"place{k}"] = Fragment.get(upsets, None)
    stepped = ResetInserter(control.reset)(EnableInserter(control.step)(body))
    by_channel = [output for channel in zip(*outputs, strict=True) for output in channel]
    return stepped, injectors, by_channel
