"""The comment at the top of a core's Verilog, which says how to use it."""

import json
from collections.abc import Iterator

from bitneuron.cores.description import Description, Layout, Number
from bitneuron.support.text import TextTable


def header(core: Description) -> str:
    """Line comments. A user's names are quoted and escaped, as in JSON."""
    paragraphs = [*_overview(core), *_inputs(core), *_outputs(core)]
    lines = "\n".join(paragraphs).splitlines()
    return "".join(f"// {line}".rstrip() + "\n" for line in lines) + "\n"


def _overview(core: Description) -> Iterator[str]:
    yield f"{core.module}: {_quoted(core.design)}, at {core.bits} bits."
    yield "Written by bitneuron. Its ports are AXI4-Stream, on the rising edge of aclk."
    yield "aresetn is synchronous and active low. Rows are latched, and are answered in order.\n"
    yield f"Latency: {core.latency} clocks from a row's last beat to the first of its answer."
    yield f"Rate: a row every {core.interval} clocks, if neither side waits.\n"
    if image := core.image:
        yield f"s_axis_image: after each reset, send {_quoted(image.file)} ({image.size} bytes)"
        yield "as one packet, lowest byte first. No row is taken unless image_loaded is high, which"
        yield "only a whole image for this core makes it. So does that of a retrained"
        yield "model, whose scaling differs: what follows holds only while image_checksum is"
        yield f"{image.checksum:#010x}.\n"


def _inputs(core: Description) -> Iterator[str]:
    yield f"s_axis: {_framing(core.row)}"
    if core.row.beats > 1:
        yield "A row also ends when it is full. One that TLAST ends early is filled with zeros."
    else:
        yield "Its TLAST is ignored."
    caption = "code = round((value - low) / (high - low) * full), clamped to 0..top"
    if any(each.high == each.low for each in core.inputs):
        caption += ". It is 0 if high = low."
    caption += "\n"
    if any(each.signed for each in core.inputs):
        caption += "A signed input is code - (top + 1) / 2.\n"
    if all(each.is_unscaled for each in core.inputs):
        caption += "So here each input is its value, just as it is.\n"
    rows = [
        [
            _place(core.row, each),
            _quoted(each.name),
            *map(_number, (each.low, each.high, each.full, each.top)),
        ]
        for each in core.inputs
    ]
    yield f"{TextTable(caption, ['bits', 'input', 'low', 'high', 'full', 'top'], rows, 2)}\n"


def _outputs(core: Description) -> Iterator[str]:
    yield f"m_axis: {_framing(core.answer)}"
    if core.winner:
        place = _place(core.answer, core.winner)
        yield f"{place} is the class: the one with the highest count, and the first of equals."
    rows = [
        [
            _place(core.answer, each),
            f"{k}: {_quoted(each.name)}" if core.winner else _quoted(each.name),
            _number(each.offset),
            _number(each.scale),
        ]
        for k, each in enumerate(core.outputs)
    ]
    kind, meaning = ("class", "score") if core.winner else ("output", "value")
    caption = f"{meaning} = offset + count * scale{'. ' * bool(core.note)}{core.note}\n"
    yield str(TextTable(caption, ["bits", kind, "offset", "scale"], rows, 2))
    for flag in core.flags:
        yield f"\n{_place(core.answer, flag)} is {flag.name}: if it is 1, the answer may be wrong."


def _framing(layout: Layout) -> str:
    if layout.beats == 1:
        return f"a row is one beat of {layout.beat_bits} bits."
    return f"a row is {layout.beats} beats of {layout.beat_bits} bits, with TLAST on the last."


def _place(layout: Layout, number: Number) -> str:
    sign = " signed" if number.signed else ""
    if layout.beats > 1:
        return f"beat {number.lane} [{number.width - 1}:0]{sign}"
    lowest = number.lane * layout.lane_bits
    return f"[{lowest + number.width - 1}:{lowest}]{sign}"


def _number(number: float) -> str:
    return f"{number + 0:.12g}"


def _quoted(text: str) -> str:
    """One line of ASCII, which can neither end a comment nor be a directive or a pragma."""
    return json.dumps(text).translate({ord(mark): f"\\u{ord(mark):04x}" for mark in "*`"})
