"""Library blocks and users' own inside a circuit, and the streams that they need."""

import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from bitneuron.circuits.formula import Call, Input, Node, Output
from bitneuron.circuits.parts import ClockEnable, Parts, Wire
from bitneuron.circuits.tracing import Stream, elementwise, node_of
from bitneuron.designs.own import OwnBlock, as_design
from bitneuron.hdl.correlation import Regenerator
from bitneuron.hdl.even import RANDOM_UNEVENNESS
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import listed
from bitneuron.support.user_code import UserCodeError

WINDOW_WIDTH = 6


def call(block: Any, /, *inputs: Any, **keywords: Any) -> Any:
    """Use a block inside a circuit, and return its output, or a tuple of several.

    On plain numbers and arrays it returns the block's `ideal` of them.
    `block` is a class, a function that makes a block, or what `load_design` made of one. `inputs`
    has a value for each input port, in the block's units, and `keywords` are its parameters.
    """
    design = as_design(block).own_block("a block that a circuit calls")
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
    enable: ClockEnable,
    parts: Parts,
    stream: Callable[[Node], Wire],
    random: Callable[[Input, Hashable, bool], Wire] | None,
) -> list[Wire]:
    """Add a called block, and give its outputs.

    `stream` gives any operand as a low-discrepancy stream. `random` gives an input as a random one,
    in a group and perhaps mirrored. Without it, the block gets its operands as they are.
    """
    design, sources = node.design, enable.root.sources
    block = design.block()
    block.ask(sources)
    ports = [wire for port in design.inputs for wire in getattr(block, port.name)]
    fed = zip(node.operands, design.inputs, strict=True)
    operands = [operand for operand, port in fed for _ in range(port.width)]

    def regenerated(operand: Node, group: Hashable, mirrored: bool) -> Wire:
        fresh, even = Regenerator(depth=1 << WINDOW_WIDTH), stream(operand)
        number = Wire("lfsr", sources.number(WINDOW_WIDTH, group=group), sources.latency)
        feeds = [(fresh.i, even), (fresh.random, ~number if mirrored else number)]
        part = parts.place("regenerator", fresh, enable, feeds, start=even.ready)
        return Wire(part.name, fresh.o, even.ready + fresh.latency)

    if random is None or getattr(design.sample, "takes_even", False):
        wires = [stream(operand) for operand in operands]
        start = max(sources.latency, *(wire.ready for wire in wires))
        wires = [parts.delayed(wire, enable, start) for wire in wires]
    else:
        # Only an input on the block's own scale can be encoded afresh.
        direct = {x for x in operands if isinstance(x, Input) and (x.low, x.high) == node.scale}
        wires = []
        for operand, (group, mirrored) in zip(operands, _correlations(design), strict=True):
            if not (isinstance(operand, Input) and operand in direct):
                wires.append(regenerated(operand, group, mirrored))
                continue
            wire = random(operand, group, mirrored)
            # A regenerator uses its number a step after the allocator's comparators do. No other
            # delay may follow, which would undo the correlation.
            wires.append(parts.delayed(wire, enable, wire.ready + (direct != set(operands))))
        start = max(sources.latency, *(wire.ready for wire in wires))
    name = re.sub(r"\W", "", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", design.title)).lower() or "block"
    feeds = zip(ports, wires, strict=True)
    name = parts.place(name, block, enable, feeds, start=start, kind=design.title).name
    ready = start + (design.latency or 0)
    outputs = [port.name for port in design.outputs]
    labels = [name] if len(outputs) == 1 else [f"{name}.{output}" for output in outputs]
    return [
        Wire(label, getattr(block, output), ready, RANDOM_UNEVENNESS)
        for label, output in zip(labels, outputs, strict=True)
    ]


def _correlations(design: OwnBlock) -> list[tuple[Hashable, bool]]:
    """For each input stream of a block, a new group to draw it from and whether it is mirrored."""
    streams = [(port.name, bit) for port in design.inputs for bit in range(port.width)]
    scc, this_call = design.scc, object()
    if scc not in (0, 1) and (scc, len(streams)) != (-1, 2):
        raise BitneuronError(
            "a circuit can give a block an SCC of 0 or 1, or two streams one of -1"
        )
    if scc:
        return [(this_call, scc < 0 and k > 0) for k in range(len(streams))]
    return [((this_call, each), False) for each in streams]
