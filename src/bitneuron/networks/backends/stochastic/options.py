"""What a user chooses for a network of stochastic neurons: the block, and the layers' style."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from amaranth import Module
from amaranth.lib.wiring import In, Out

from bitneuron.designs.design import Design
from bitneuron.designs.own.block import OwnBlock
from bitneuron.hdl.block import Block
from bitneuron.hdl.export import to_verilog
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.sources import KINDS, require_suitable
from bitneuron.networks.backends.stochastic.network import MAX_PRECISION, Style
from bitneuron.networks.backends.stochastic.neurons import BUILT_IN, Activation
from bitneuron.support.errors import (
    BitneuronError,
    ParameterError,
    require_choice,
    require_range,
    whole_number,
)

OPTIONS = ("encoding", "source", "adder", "precision", "bias_inputs")
"""The parameters of the network. Any other is the block's own."""
_SET_BY_THE_COMPILER = {"inputs", "register", "max_bits", "unipolar"}


@dataclass(frozen=True)
class NeuronChoice:
    """The block `name`, with the `keywords` that the user fixed. `own` is a user's block.

    `bias_inputs` is how many of an adder's inputs carry the bias, if the user fixed that.
    """

    name: str
    style: Style
    keywords: Mapping[str, int]
    bias_inputs: int | None = None
    own: OwnBlock | None = None

    @property
    def bipolar(self) -> bool:
        """Whether the products are XNORs of bipolar streams."""
        return self.style.encoding == "bipolar"

    def candidates(self, inputs: int) -> tuple[Activation, ...]:
        """The block for so many `inputs`, in each size that the compiler may choose from."""
        if self.own:
            sized = self.own.with_parameters(**dict.fromkeys(_inputs_parameter(self.own), inputs))
            return (Activation(self.name, verilog=to_verilog(_Plain(sized, inputs), "neuron")),)
        block = BUILT_IN[self.name]
        offered = {"inputs": inputs, "unipolar": not self.bipolar, "max_bits": 2**LENGTH_WIDTH - 1}
        fixed = {key: value for key, value in offered.items() if key in block.keywords}
        sizes = [self.keywords[block.size]] if block.size in self.keywords else block.sizes
        each = ({**fixed, **self.keywords, block.size: size} for size in sizes)
        return tuple(Activation(self.name, tuple(keywords.items())) for keywords in each)


def built_in_neuron(name: str, parameters: Mapping[str, Any]) -> NeuronChoice:
    """One of `BUILT_IN`. The `parameters` are `OPTIONS` and the block's own, as text or numbers."""
    block = BUILT_IN[name]
    for key in parameters:
        require_choice("parameter", key, [*OPTIONS, *sorted(block.keywords - _SET_BY_THE_COMPILER)])
    keywords = {key: _whole(key, value) for key, value in parameters.items() if key not in OPTIONS}
    style, bias_inputs = _options(name, parameters, counts="inputs" in block.keywords)
    require_suitable(style.source, block.make, name)
    return NeuronChoice(name, style, keywords, bias_inputs)


def own_neuron(design: Design, parameters: Mapping[str, Any]) -> NeuronChoice:
    """A user's block, which already has its own parameters. The `parameters` are `OPTIONS`."""
    block = design.own_block(f"a neuron other than {', '.join(BUILT_IN)}")
    counts = bool(_inputs_parameter(block))
    style, bias_inputs = _options(block.title, parameters, counts=counts)
    return NeuronChoice(block.title, style, {}, bias_inputs, block)


def _options(name: str, given: Mapping[str, Any], *, counts: bool) -> tuple[Style, int | None]:
    """A block that `counts` takes all of an adder's wires. Any other comes after a MUX."""
    adders = ("apc",) if counts else ("mux", "weighted")
    require_choice(f"adder for {name}", adder := given.get("adder", adders[0]), adders)
    bias_inputs = _whole("bias_inputs", given["bias_inputs"]) if "bias_inputs" in given else None
    needs_bipolar = adder == "weighted" or bias_inputs is not None
    encoding = given.get("encoding", "bipolar" if needs_bipolar else "signed")
    require_choice("encoding", encoding, ("signed", "bipolar"))
    if needs_bipolar and encoding != "bipolar":
        raise ParameterError("adder=weighted and bias_inputs need encoding=bipolar")
    if bias_inputs is not None:
        require_range("bias_inputs", bias_inputs, 1, 1024)
    require_choice("source", source := given.get("source", "lfsr"), KINDS)
    precision = _whole("precision", given.get("precision", WIDTH))
    require_range("precision", precision, 2, MAX_PRECISION)
    return Style(encoding, adder, source, precision), bias_inputs


def _whole(name: str, value: Any) -> int:
    return int(value) if isinstance(value, int) else whole_number(name, str(value))


def _inputs_parameter(block: OwnBlock) -> list[str]:
    """The name of the parameter that sets its number of inputs, if it has one."""
    return [name for name in block.keywords if name.lower() == "inputs"]


class _Plain(Block):
    """A user's block behind the ports `i` and `o`."""

    def __init__(self, design: OwnBlock, inputs: int) -> None:
        self._taken, self._given = design.inputs, design.outputs
        widths = [port.width for port in (*self._taken, *self._given)]
        is_random = design.draws or any(port.role.kind == "random" for port in self._taken)
        if widths != [inputs, 1] or len(self._given) != 1 or is_random:
            raise BitneuronError(
                f"{design.title} is no neuron: it must give one stream, draw no random numbers, "
                "and take either one stream or one port that is as wide as its parameter inputs"
            )
        self._block = design.plain_block()
        super().__init__({"i": In(inputs), "o": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.block = block = self._block
        m.d.comb += getattr(block, self._taken[0].name).eq(self.i)
        m.d.comb += self.o.eq(getattr(block, self._given[0].name))
        return m
