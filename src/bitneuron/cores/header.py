"""The comment at the top of a core's Verilog, which says how to use it."""

import json
from collections.abc import Iterator

from amaranth.utils import ceil_log2

from bitneuron.cores.beats import Frame
from bitneuron.cores.core import Core
from bitneuron.support.text import TextTable


def header(core: Core, module: str) -> str:
    """Line comments. A user's names are quoted and escaped, as in JSON."""
    lines = "\n".join(_paragraphs(core, module)).splitlines()
    return "".join(f"// {line}".rstrip() + "\n" for line in lines) + "\n"


def _paragraphs(core: Core, module: str) -> Iterator[str]:
    yield f"{module}: {_quoted(core.design.full_title)}, with streams of {core.bits} bits."
    yield "Written by bitneuron. Both ports are AXI4-Stream, on the rising edge of aclk."
    yield "aresetn is synchronous and active low. Rows are latched, and are answered in order.\n"
    yield f"Latency: {core.latency} clocks from a row's last beat to the first of its answer."
    yield f"Rate: a row every {core.interval} clocks, if neither side waits.\n"

    yield f"s_axis: {_framing(core.inputs)}"
    if core.inputs.beats > 1:
        yield "A row also ends when it is full. One that TLAST ends early is filled with zeros."
    rows = [
        [
            _place(core.inputs, k, width) + " signed" * bool(each.offset),
            _quoted(each.name),
            *map(_number, (each.low, each.high, each.full, each.levels - 1)),
        ]
        for k, (each, width) in enumerate(zip(core.takes, core.input_widths, strict=True))
    ]
    caption = "code = round((value - low) / (high - low) * full), held from 0 to top"
    caption += ". It is 0 if high = low." * any(not each.span for each in core.takes) + "\n"
    caption += "A signed input is code - (top + 1) / 2.\n" * any(x.offset for x in core.takes)
    yield f"{TextTable(caption, ['bits', 'input', 'low', 'high', 'full', 'top'], rows, 2)}\n"

    yield f"m_axis: {_framing(core.outputs)}"
    if core.labels:
        place = _place(core.outputs, 0, max(1, ceil_log2(len(core.labels))))
        yield f"{place} is the class: the one with the highest count, and the first of equals."
    numbers = enumerate(zip(core.gives, core.output_shapes, strict=True))
    rows = [
        [
            _place(core.outputs, k + bool(core.labels), shape.width) + " signed" * shape.signed,
            f"{k}: {_quoted(core.labels[k])}" if core.labels else _quoted(each.name),
            _number(each.low),
            _number(each.span / (each.full * core.bits)),
        ]
        for k, (each, shape) in numbers
    ]
    note = core.design.output_note
    kind, meaning = ("class", "score") if core.labels else ("output", "value")
    caption = f"{meaning} = offset + count * scale{'. ' * bool(note)}{note}\n"
    yield str(TextTable(caption, ["bits", kind, "offset", "scale"], rows, 2))
    for k, name in enumerate(core.flags, bool(core.labels) + len(core.gives)):
        yield f"\n{_place(core.outputs, k, 1)} is {name}: if it is 1, the answer may be wrong."


def _framing(frame: Frame) -> str:
    if frame.beats == 1:
        return f"a row is one beat of {frame.width} bits."
    return f"a row is {frame.beats} beats of {frame.width} bits, with TLAST on the last."


def _place(frame: Frame, index: int, width: int) -> str:
    if frame.beats > 1:
        return f"beat {index} [{width - 1}:0]"
    return f"[{index * frame.lane + width - 1}:{index * frame.lane}]"


def _number(number: float) -> str:
    return f"{number + 0:.12g}"


def _quoted(text: str) -> str:
    """One line of ASCII, which can neither end a comment nor be a directive or a pragma."""
    return json.dumps(text).translate({ord(mark): f"\\u{ord(mark):04x}" for mark in "*`"})
