"""Rows of numbers on a stream: their format, and the blocks that unpack and pack them."""

from collections.abc import Sequence
from dataclasses import dataclass

from amaranth import Array, Cat, Module, Mux, Shape, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from bitneuron.hdl.block import Block
from bitneuron.hdl.image_loader import ImageLoader

MAX_BEAT_BITS = 1024


@dataclass(frozen=True)
class Frame:
    """A row of `count` numbers, each in a lane of 8, 16, 32 or more bits, as in a C array.

    A `serial` row takes a beat for each number. Any other is one beat, the first number lowest,
    which is filled up with zeros to a power of two, as a DMA engine needs.
    """

    count: int
    lane: int
    serial: bool

    @classmethod
    def fitting(cls, widths: Sequence[int], *, serial: bool = False) -> Frame:
        """The narrowest lanes for these `widths`, in one beat unless that is too wide."""
        lane = max(8, 1 << ceil_log2(max(widths)))
        return cls(len(widths), lane, serial or len(widths) * lane > MAX_BEAT_BITS)

    @property
    def beats(self) -> int:
        """How many a row takes."""
        return self.count if self.serial else 1

    @property
    def width(self) -> int:
        """The bits of one beat."""
        return self.lane if self.serial else self.lane << ceil_log2(self.count)

    @property
    def signature(self) -> stream.Signature:
        """A stream of beats. Its payload has `data`, and `last` for the end of a row."""
        return stream.Signature(data.StructLayout({"data": self.width, "last": 1}))

    def pack(self, numbers: Sequence[int]) -> list[int]:
        """The `data` of each beat of one row."""
        lanes = [int(number) % (1 << self.lane) for number in numbers]
        return lanes if self.serial else [sum(x << k * self.lane for k, x in enumerate(lanes))]


class Intake(Block):
    """Counts the beats of rows. If it `can_accept`, `advance` is high with `beat` number `index`.

    `complete` is high with a row's last advance. A serial row ends when it is full, and one that
    `last` ends early is filled up with zeros, so that a lost beat cannot shift later rows.
    """

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        ports = {"i": In(frame.signature), "can_accept": In(1), "beat": Out(frame.width)}
        strobes = {"index": Out(range(frame.beats)), "advance": Out(1), "complete": Out(1)}
        super().__init__(ports | strobes)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        padding = Signal()
        m.d.comb += [
            self.i.ready.eq(self.can_accept & ~padding),
            self.beat.eq(Mux(padding, 0, self.i.payload.data)),
            self.advance.eq(self.can_accept & (self.i.valid | padding)),
            self.complete.eq(self.advance & (self.index == self.frame.beats - 1)),
        ]
        if self.frame.beats > 1:
            with m.If(self.complete):
                m.d.sync += [self.index.eq(0), padding.eq(0)]
            with m.Elif(self.advance):
                m.d.sync += [
                    self.index.eq(self.index + 1),
                    padding.eq(padding | self.i.payload.last),
                ]
        return m


class ImageIntake(Block):
    """Passes each packet on `i` to `loader`, a bit a clock. One begins only if it `can_accept`.

    `loaded` is high while the last packet was a right image, and no other is arriving.
    """

    frame = Frame(count=1, lane=32, serial=True)

    def __init__(self, loader: ImageLoader) -> None:
        self.loader = loader
        super().__init__({"i": In(self.frame.signature), "can_accept": In(1), "loaded": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.loader = loader = self.loader
        in_packet, place = Signal(), Signal(range(self.frame.width))
        taking = in_packet & self.i.valid
        m.d.comb += self.i.ready.eq(in_packet & (place == self.frame.width - 1))
        m.d.sync += [
            loader.begin.eq(0),
            loader.valid.eq(taking),
            loader.bit.eq(self.i.payload.data.bit_select(place, 1)),
        ]
        with m.If(taking):
            m.d.sync += [place.eq(place + 1), in_packet.eq(~(self.i.ready & self.i.payload.last))]
        with m.Elif(self.i.valid & self.can_accept):
            m.d.sync += [in_packet.eq(1), loader.begin.eq(1)]
        m.d.comb += self.loaded.eq(loader.loaded & ~in_packet)
        return m


class Outlet(Block):
    """Sends `numbers`, which hold while `full`. `taken` is high as the row's last beat leaves.

    If it `chooses`, the row starts with the place of the highest number, the first of equals.
    Finding that takes a clock for each number, which is the `latency`. The last `flags` of the
    numbers take no part in that choice.
    """

    def __init__(self, shapes: Sequence[Shape], *, chooses: bool, flags: int = 0) -> None:
        self.shapes, self.chooses, self.latency = shapes, chooses, (len(shapes) - flags) * chooses
        self.frame = Frame.fitting([ceil_log2(len(shapes))] * chooses + [s.width for s in shapes])
        layout = data.StructLayout({f"n{k}": shape for k, shape in enumerate(shapes)})
        ports = {"numbers": In(layout), "full": In(1), "taken": Out(1)}
        super().__init__({**ports, "o": Out(self.frame.signature)})

    def elaborate(self, platform: object) -> Module:
        m, frame = Module(), self.frame
        winner = Signal(range(len(self.shapes)))
        row = [winner] * self.chooses + [self.numbers[name] for name, _ in self.numbers.shape()]
        index = Signal(range(frame.count), init=int(self.chooses))
        current = Signal(Array(row)[index].shape())
        m.d.comb += current.eq(Array(row)[index])
        choosing = Signal(init=self.chooses)
        if self.chooses:
            best = Signal.like(current)
            with m.If(self.full & choosing):
                m.d.sync += index.eq(index + 1)
                with m.If((index == 1) | (current > best)):
                    m.d.sync += [best.eq(current), winner.eq(index - 1)]
                with m.If(index == self.latency):
                    m.d.sync += [index.eq(0), choosing.eq(0)]

        shown = [current] if frame.serial else row
        lanes = [Signal(frame.lane, name="lane") for _ in shown]
        m.d.comb += [lane.eq(number) for lane, number in zip(lanes, shown, strict=True)]
        m.d.comb += [
            self.o.valid.eq(self.full & ~choosing),
            self.o.payload.data.eq(Cat(lanes)),
            self.o.payload.last.eq(index == frame.beats - 1),
            self.taken.eq(self.o.valid & self.o.ready & self.o.payload.last),
        ]
        with m.If(self.taken):
            m.d.sync += [index.eq(index.init), choosing.eq(self.chooses)]
        if frame.serial:
            with m.Elif(self.o.valid & self.o.ready):
                m.d.sync += index.eq(index + 1)
        return m
