"""A core's layout and scaling as data, from which its JSON file and its headers are written."""

import json
from dataclasses import dataclass

import msgspec
import numpy as np
from amaranth.utils import ceil_log2

from bitneuron.cores.beats import Frame
from bitneuron.cores.core import Core

FORMAT, VERSION = "bitneuron-core", 1


@dataclass(frozen=True)
class Number:
    """A number in the low `width` bits of a row's lane number `lane`."""

    name: str
    lane: int
    width: int
    signed: bool


@dataclass(frozen=True)
class Input(Number):
    """Its code is round((value - low) / (high - low) * full), clamped to 0..`top`.

    The lane carries the code less `offset`.
    """

    low: float
    high: float
    full: float
    top: int
    offset: int

    @property
    def is_unscaled(self) -> bool:
        """Whether the lane carries the value itself, as it does a model's own int8 input."""
        return self.high - self.low == self.full and self.low == -self.offset


@dataclass(frozen=True)
class Output(Number):
    """Its value is `offset` + count * `scale`."""

    offset: float
    scale: float


@dataclass(frozen=True)
class Layout:
    """A row is `beats` of `beat_bits`. In memory it takes `size` bytes, in little-endian lanes."""

    beats: int
    beat_bits: int
    lane_bits: int
    size: int

    @classmethod
    def of(cls, frame: Frame) -> Layout:
        """The layout of a frame's rows."""
        return cls(frame.beats, frame.width, frame.lane, frame.beats * frame.width // 8)

    @property
    def lanes(self) -> int:
        """How many a row has, with those that only fill up its beat."""
        return 8 * self.size // self.lane_bits


@dataclass(frozen=True)
class Image:
    """The memory image in `file`, of `size` bytes, for the gateware that has `design_hash`."""

    file: str
    size: int
    checksum: int
    design_hash: str


@dataclass(frozen=True, kw_only=True)
class Description:
    """All that software needs to use a core. docs/models/cores.md defines each field."""

    format: str = FORMAT
    version: int = VERSION
    module: str
    design: str
    bits: int
    latency: int
    interval: int
    row: Layout
    inputs: list[Input]
    answer: Layout
    winner: Number | None
    outputs: list[Output]
    flags: list[Number]
    note: str
    image: Image | None

    def as_json(self) -> bytes:
        """The file beside the core."""
        # Unlike msgspec, json can write a name that came from a path which is not UTF-8.
        return json.dumps(msgspec.to_builtins(self), indent=2).encode() + b"\n"


def describe(core: Core, module: str, image_name: str) -> Description:
    """`core` as the Verilog module `module`. Its image, if any, is in the file `image_name`."""
    inputs = []
    for lane, (each, width) in enumerate(zip(core.takes, core.input_widths, strict=True)):
        scaling = float(each.low), float(each.high), float(each.full), each.levels - 1
        inputs.append(Input(each.name, lane, width, bool(each.offset), *scaling, int(each.offset)))

    winner = None
    if core.labels:
        winner = Number("class", 0, max(1, ceil_log2(len(core.labels))), signed=False)
    outputs = []
    for k, (each, shape) in enumerate(zip(core.gives, core.output_shapes, strict=True)):
        name = core.labels[k] if core.labels else each.name
        offset = float(each.decoded(np.array(0), core.bits))
        scale = float(each.step if each.is_word else each.step / core.bits)
        outputs.append(Output(name, k + bool(winner), shape.width, shape.signed, offset, scale))
    first_flag = outputs[-1].lane + 1

    image = None
    if file := core.image_file:
        image = Image(image_name, len(file.data), file.checksum, file.design_hash.hex())
    return Description(
        module=module,
        design=core.design.full_title,
        bits=core.bits,
        latency=core.latency,
        interval=core.interval,
        row=Layout.of(core.inputs),
        inputs=inputs,
        answer=Layout.of(core.outputs),
        winner=winner,
        outputs=outputs,
        flags=[Number(name, k, 1, signed=False) for k, name in enumerate(core.flags, first_flag)],
        note=core.design.output_note,
        image=image,
    )
