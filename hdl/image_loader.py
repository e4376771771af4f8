"""The bytes of a memory image, and the gateware that checks them and fills its memories.

Every section is cut into columns of 16 bits, so that no register is as wide as a memory. An image
is a record for each column, in order, and then a checksum. A record is the highest address that it
fills, and then its words from that address down to 0. The first record is the header, which goes
into no memory. docs/reference/protocol.md has the table.

The checksum is a CRC-32 that starts from the hash of the gateware for which the image was made.
So an image that is damaged, cut short or meant for other gateware fails the same check.
"""

import struct
import zlib
from dataclasses import dataclass

import numpy as np
from amaranth import Cat, Elaboratable, Fragment, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.image import COLUMN_WIDTH, MemoryImage, WritePort, written_through

FORMAT_VERSION = 1
MAGIC = b"BNIM"
SUFFIX = ".image"
CRC_WIDTH = 32
_CRC_POLYNOMIAL = 0xEDB88320
_HEADER = struct.Struct("<4sH8s")
_ALIGNMENT = 4
"""An image is a whole number of words of this many bytes, as a DMA engine moves them."""


def salt(design_hash: bytes) -> int:
    """Where a checksum starts, so that what was made for another design never passes."""
    return int.from_bytes(design_hash[: CRC_WIDTH // 8], "little")


def crc_after(crc: Signal, bit: Value) -> Value:
    """A CRC-32 register, which holds the complement of zlib's number, after one more bit."""
    return crc >> 1 ^ Mux(crc[0] ^ bit, _CRC_POLYNOMIAL, 0)


@dataclass(frozen=True)
class ImageFile:
    """The `data` that loads an image into one design, and the `checksum` that it then shows."""

    design_hash: bytes
    data: bytes
    checksum: int

    @classmethod
    def of(cls, image: MemoryImage, design_hash: bytes) -> ImageFile:
        """`image` for the gateware that has this hash."""
        header = _HEADER.pack(MAGIC, FORMAT_VERSION, design_hash)
        records = [np.frombuffer(header, "<u2")]
        for section in image.sections.values():
            size = section.columns * COLUMN_WIDTH // 8
            rows = b"".join(word.to_bytes(size, "little") for word in reversed(section.words))
            records += list(np.frombuffer(rows, "<u2").reshape(len(section.words), -1).T)
        body = b"".join(struct.pack("<H", len(words) - 1) + words.tobytes() for words in records)
        checksum = zlib.crc32(body, salt(design_hash))
        data = body + struct.pack("<I", checksum)
        return cls(design_hash, data + bytes(-len(data) % _ALIGNMENT), checksum)


class ImageLoader(Block):
    """Takes an `ImageFile` a bit at a time, for the gateware that `attach` is given.

    `begin` starts a load. From the next clock, each one with `valid` takes `bit`, the lowest of
    each byte first. Bits after the checksum are ignored. `loaded` is high from `latency` clocks
    after the checksum's last bit if it was right, until `begin` or a reset.

    `checksum` is that of the records as they arrived, and so names the image that is held.
    """

    latency = 2

    def __init__(self, image: MemoryImage, design_hash: bytes) -> None:
        self._salt, sections = salt(design_hash), image.sections.values()
        header_words = _HEADER.size * 8 // COLUMN_WIDTH
        self._word = Signal(COLUMN_WIDTH, name="word", reset_less=True)
        deepest = max([header_words, *(section.depth for section in sections)])
        self._address = Signal(range(deepest), name="address", reset_less=True)
        self._write = Signal(name="write")
        self._records = 1 + image.columns
        self._enables = Signal(self._records, name="enables", reset_less=True)

        self._ports: dict[str, WritePort] = {}
        first = 1
        for section in sections:
            enables = self._enables[first : first + section.columns]
            first += len(enables)
            self._ports[section.name] = WritePort(
                active=self._write,
                address=self._address,
                data=self._word.replicate(len(enables))[: section.width],
                enables=enables,
            )
        inputs = dict.fromkeys(("begin", "bit", "valid"), In(1))
        super().__init__({**inputs, "loaded": Out(1), "checksum": Out(CRC_WIDTH)})

    def attach(self, gateware: Elaboratable) -> Elaboratable:
        """`gateware`, with the memories of its image written by this loader."""
        return _Attached(gateware, self._ports)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word, address, write = self._word, self._address, self._write
        record = Signal(range(self._records), reset_less=True)

        # A word is in `word` for one clock at least, the one on which `whole` is high.
        place = Signal(range(COLUMN_WIDTH), reset_less=True)
        is_last_place, whole = Signal(), Signal()
        word_ends = self.valid & is_last_place
        m.d.sync += whole.eq(word_ends)
        with m.If(self.valid):
            m.d.sync += [word.eq(Cat(word[1:], self.bit)), place.eq(place + 1)]
            m.d.sync += is_last_place.eq(place == COLUMN_WIDTH - 2)

        # Words are 16 clocks apart, which leaves time to register these.
        record_ends, is_last_record = Signal(reset_less=True), Signal(reset_less=True)
        m.d.sync += [record_ends.eq(address == 0), is_last_record.eq(record == self._records - 1)]

        in_records, in_data, in_checksum, in_top_half = Signal(), Signal(), Signal(), Signal()
        will_write = word_ends & in_data
        chosen = Cat(will_write & (record == k) for k in range(self._records))
        m.d.sync += [write.eq(will_write), self._enables.eq(chosen)]
        with m.If(whole & in_records & ~in_data):
            m.d.sync += [address.eq(word), in_data.eq(1)]
        with m.If(write):
            m.d.sync += address.eq(address - 1)
        with m.If(write & record_ends):
            m.d.sync += [in_data.eq(0), record.eq(record + 1), in_records.eq(~is_last_record)]
            m.d.sync += in_checksum.eq(is_last_record)
        with m.If(whole & in_checksum):
            m.d.sync += [in_top_half.eq(1), in_checksum.eq(~in_top_half)]

        # The CRC takes each bit a clock late, so that it sees the state that the bit arrived in.
        # The checksum is compared with it as it makes one whole turn, which leaves it as it was.
        crc = Signal(CRC_WIDTH, init=~self._salt % 2**CRC_WIDTH)
        taken, agrees = Signal(), Signal()
        m.d.sync += taken.eq(self.valid)
        with m.If(taken & in_records):
            m.d.sync += crc.eq(crc_after(crc, word[-1]))
        with m.Elif(taken & in_checksum):
            m.d.sync += [crc.eq(crc.rotate_right(1)), agrees.eq(agrees & (crc[0] != word[-1]))]
        m.d.comb += [self.checksum.eq(~crc), self.loaded.eq(agrees & ~in_records & ~in_checksum)]

        with m.If(self.begin):
            m.d.sync += [each.eq(0) for each in (record, place, is_last_place, whole, write, taken)]
            m.d.sync += [each.eq(0) for each in (in_data, in_checksum, in_top_half)]
            m.d.sync += [crc.eq(crc.init), in_records.eq(1), agrees.eq(1)]
        return m


class _Attached(Elaboratable):
    def __init__(self, gateware: Elaboratable, ports: dict[str, WritePort]) -> None:
        self.gateware, self.ports = gateware, ports

    def elaborate(self, platform: object) -> Fragment:
        with written_through(self.ports):
            return Fragment.get(self.gateware, platform)


class WithLoader(Block):
    """`inner`, which reads `image`, with the ports of its loader as `image_begin` and so on.

    If `inner` is a rig, `done` is high only after a run that started on the present image.
    """

    def __init__(self, inner: Block, image: MemoryImage, design_hash: bytes) -> None:
        self._inner, self._loader = inner, ImageLoader(image, design_hash)
        loading = {f"image_{name}": port for name, port in self._loader.signature.members.items()}
        super().__init__({**inner.signature.members, **loading})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.loader = loader = self._loader
        m.submodules.inner = loader.attach(self._inner)
        for prefix, block in (("", self._inner), ("image_", loader)):
            for name, member in block.signature.members.items():
                outside = Value.cast(getattr(self, prefix + name))
                inside = Value.cast(getattr(block, name))
                m.d.comb += inside.eq(outside) if member.flow == In else outside.eq(inside)
        if "done" in self.signature.members:
            started_loaded = Signal()
            m.d.sync += started_loaded.eq(loader.loaded & (self.start | started_loaded))
            m.d.comb += self.done.eq(self._inner.done & loader.loaded & started_loaded)
        return m
