"""Library blocks and users' own inside a circuit, and the streams that they need."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bitneuron.circuits.formula import Call, Input, Node, Output
from bitneuron.circuits.generators import Generators
from bitneuron.circuits.parts import Pace, Wire
from bitneuron.circuits.tracing import Stream, elementwise, node_of
from bitneuron.designs.own import OwnBlock, own_design
from bitneuron.hdl.correlation import Regenerator
from bitneuron.hdl.even import RANDOM_UNEVENNESS
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import listed
from bitneuron.support.user_code import UserCodeError

WINDOW_WIDTH = 6


def call(block: Any, /, *inputs: Any, **keywords: Any) -> Any:
    """A block's output, or a tuple of several. On numbers and arrays this is the block's `ideal`.

    `block` is a class, a function that makes a block, or what `load_design` made of one. `inputs`
    has a value for each input port, in the block's units, and `keywords` are its parameters.
    """
    design = block if isinstance(block, OwnBlock) else own_design(block)
    if not isinstance(design, OwnBlock):
        raise BitneuronError("a circuit can call a block, but not a rig")
    if not design.copyable:
        raise BitneuronError(f"a circuit may need copies of {design.title}: call its class instead")
    design = replace(design, arguments={**design.arguments, **keywords})
    try:
        design.block()  # Refuses an unsound block.
        ports, count = [port.name for port in design.inputs], len(design.outputs)
    except UserCodeError as error:
        # An error from a library block is reported at the user's line that calls it.
        is_ours = getattr(design.make, "__module__", "").startswith("bitneuron.hdl.")
        raise (error.__cause__ or error) if is_ours else error from None
    if design.groups or not all(
        port.carries_streams and port.values == 1 for port in (*design.inputs, *design.outputs)
    ):
        raise BitneuronError(
            f"a circuit cannot call {design.title}: each port must be one stream or copies of one, "
            "and all or none of them shared"
        )
    if len(inputs) != len(ports):
        raise BitneuronError(f"{design.title} takes {listed(ports)}, and is given {len(inputs)}")

    def outputs(*values: Any) -> Any:
        if streams := [value for value in values if isinstance(value, Stream)]:
            made = streams[0].operations
            node = made.node(Call, tuple(node_of(made, value) for value in values), design)
            found = [Stream(made, made.node(Output, (node,), k)) for k in range(count)]
        else:
            found = Call((), ("", 0), design).value(*np.array(values, float)).tolist()
        return tuple(found) if count > 1 else found[0]

    return elementwise(outputs, inputs, count)


def place_call(
    node: Call,
    pace: Pace,
    generators: Generators,
    stream: Callable[[Node], Wire],
    *,
    decorrelate: bool,
) -> list[Wire]:
    """Add a called block, and give its outputs. `stream` gives an operand as an even stream."""
    design, parts = node.design, generators.parts
    block = design.block()
    ports = [wire for port in design.inputs for wire in getattr(block, port.name)]
    fed = zip(node.operands, design.inputs, strict=True)
    operands = [operand for operand, port in fed for _ in range(port.width)]
    block.ask(generators.sources)

    def random_streams() -> Iterator[Wire]:
        """Streams that are independent from step to step, with the SCC that the block asks for."""
        scc, width = design.scc, max(generators.width, WINDOW_WIDTH)
        if scc not in (0, 1) and (scc, len(operands)) != (-1, 2):
            raise BitneuronError(
                "a circuit can give a block an SCC of 0 or 1, or two streams one of -1"
            )
        number = generators.random(width)
        for k, operand in enumerate(operands):
            if k and scc != 1:
                number = ~number if scc else generators.random(width)
            if isinstance(operand, Input) and (operand.low, operand.high) == node.scale:
                yield generators.compared(operand, pace, number)
                continue
            fresh, even = Regenerator(depth=1 << WINDOW_WIDTH), stream(operand)
            feeds = [(fresh.i, even), (fresh.random, number.top(WINDOW_WIDTH))]
            part = parts.place("regenerator", fresh, pace, feeds, start=even.ready)
            yield Wire(part.name, fresh.o, even.ready + fresh.latency)

    random = decorrelate and not getattr(design.sample, "takes_even", False)
    wires = list(random_streams() if random else map(stream, operands))
    start = max(generators.sources.latency, *(wire.ready for wire in wires))
    # Random streams need no aligning, and a delay would undo the correlation they were given.
    wires = wires if random else [parts.delayed(wire, pace, start) for wire in wires]
    name = re.sub(r"\W", "", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", design.title)).lower() or "block"
    feeds = zip(ports, wires, strict=True)
    name = parts.place(name, block, pace, feeds, start=start, kind=design.title).name
    ready = start + (design.latency or 0)
    outputs = [port.name for port in design.outputs]
    labels = [name] if len(outputs) == 1 else [f"{name}.{output}" for output in outputs]
    return [
        Wire(label, getattr(block, output), ready, RANDOM_UNEVENNESS)
        for label, output in zip(labels, outputs, strict=True)
    ]
