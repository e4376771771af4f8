"""The folded machine's memories: of the layers' descriptors, the activations and the weights."""

from math import ceil

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib.data import ArrayLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.folded.array import delayed
from bitneuron.hdl.folded.machine import COPY_LATENCY
from bitneuron.hdl.folded.program import DESCRIPTOR_WORD_WIDTH, Outline
from bitneuron.hdl.image import MemoryImage, single_port_ram


def dual_port_ram(
    m: Module, name: str, *, depth: int, read_at: Value, write_at: Value, data: Value, write: Value
) -> Value:
    """The word at `read_at`, a clock later. It is undefined if that clock writes the same word."""
    attrs = {"ram_style": "block", "no_rw_check": 1}
    memory = Memory(shape=len(data), depth=max(depth, 2), init=[], attrs=attrs)
    m.submodules[name] = memory
    reader, writer = memory.read_port(), memory.write_port()
    m.d.comb += [
        reader.addr.eq(read_at),
        writer.addr.eq(write_at),
        writer.data.eq(data),
        writer.en.eq(write),
    ]
    return reader.data


class Descriptors(Block):
    """`layer` holds the descriptor `number`, when `ready` follows `read`.

    `number` may change on the clock after `read`, and not again.
    """

    def __init__(self, outline: Outline, image: MemoryImage) -> None:
        self.outline, self.image = outline, image
        inputs = {"number": In(range(len(outline.layers))), "read": In(1)}
        super().__init__({**inputs, "layer": Out(outline.descriptor), "ready": Out(1)})

    @staticmethod
    def clocks(outline: Outline) -> int:
        """The clocks from `read` to `ready`."""
        return 2 + outline.descriptor_words * outline.machine.is_loadable

    def elaborate(self, platform: object) -> Module:
        m, outline, words = Module(), self.outline, self.outline.descriptor_words
        m.d.comb += self.ready.eq(delayed(m, "read", self.read, self.clocks(outline)))
        if not self.image.loadable:
            for name, field in outline.descriptor:
                if field.width:
                    m.d.comb += self.layer[name].eq(self.image.read(m, name, self.number))
            return m

        # A wide memory would take many blocks of RAM, so the words are shifted into a register.
        word, reading = Signal(range(words), reset_less=True), Signal()
        m.d.sync += [
            word.eq(Mux(reading, word + 1, 0)),
            reading.eq(self.read | reading & (word != words - 1)),
        ]
        data = self.image.read(m, "descriptors", Cat(word, self.number))
        register = Signal(words * DESCRIPTOR_WORD_WIDTH, reset_less=True)
        with m.If(delayed(m, "reading", reading)):
            m.d.sync += register.eq(Cat(register[DESCRIPTOR_WORD_WIDTH:], data))
        m.d.comb += self.layer.as_value().eq(register)
        return m


class Activations(Block):
    """The activation RAM, in which neighbouring addresses are in different banks.

    A clock after `address`, `codes` has a word of each bank, and `code` the one that was addressed.
    With `outside`, they are all `padding`. `write` stores `data` and steps a pointer, which `jump`
    sets to `target`. In SPRAM, a clock that writes does not read.
    """

    def __init__(self, outline: Outline) -> None:
        self.outline, array = outline, outline.machine.array
        addresses = dict.fromkeys(
            ("address", "target"), In(outline.address_widths["input_address"])
        )
        strobes = dict.fromkeys(("outside", "write", "jump"), In(1))
        codes = dict.fromkeys(("padding", "data"), In(array.code_width))
        outputs = {
            "codes": Out(ArrayLayout(array.code_width, array.banks)),
            "code": Out(array.code_width),
        }
        super().__init__({**addresses, **strobes, **codes, **outputs})

    def elaborate(self, platform: object) -> Module:
        m, outline, banks = Module(), self.outline, len(self.codes)
        pointer = Signal(len(self.address), init=outline.layers[-1].output_address)
        with m.If(self.jump | self.write):
            m.d.sync += pointer.eq(Mux(self.jump, self.target, pointer + 1))

        bank_bits, depth = (banks - 1).bit_length(), ceil(outline.activation_depth / banks)
        read_at, write_at = self.address[bank_bits:], pointer[bank_bits:]
        either = Mux(self.write, write_at, read_at)
        outside = delayed(m, "outside", self.outside, reset=False)
        for bank, code in enumerate(self.codes):
            name, write = f"bank{bank}", self.write & (pointer[:bank_bits] == bank)
            writing = {"depth": depth, "data": self.data, "write": write}
            if outline.machine.activation_memory == "spram":
                word = single_port_ram(m, name, address=either, **writing)
            else:
                word = dual_port_ram(m, name, read_at=read_at, write_at=write_at, **writing)
            m.d.comb += code.eq(Mux(outside, self.padding, word))
        addressed = delayed(m, "bank", self.address[:bank_bits], reset=False) if bank_bits else 0
        m.d.comb += self.code.eq(Array(list(self.codes))[addressed])
        return m


class Weights(Block):
    """`o` is the word of weights at `base` + `word`, two clocks later.

    SPRAM is too narrow to feed the array, so weights that are kept there go through a buffer in
    block RAM. `copy` fills it at `base` with a round's words, from `spram_address`. Both are taken
    three clocks later. `copied` follows when the round may start, unless `stop` comes first.
    """

    def __init__(self, outline: Outline, image: MemoryImage) -> None:
        self.outline, self.image = outline, image
        widths = outline.address_widths
        super().__init__(
            {
                "layer": In(outline.descriptor),
                "base": In(widths["weight_address"]),
                "word": In(outline.descriptor["last_word"].width),
                "o": Out(outline.machine.array.word_width),
                "spram_address": In(widths.get("spram_address", 0)),
                **dict.fromkeys(("copy", "stop"), In(1)),
                "copied": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, outline = Module(), self.outline
        address = Signal.like(self.base, name="address", reset_less=True)
        if outline.machine.weight_memory != "spram":
            m.d.sync += address.eq(self.base + self.word)
            columns = range(len(outline.weight_columns))
            m.d.comb += self.o.eq(Cat(self.image.read(m, f"weights{k}", address) for k in columns))
            return m

        copying, word, slice_index, source = self._count_copy(m)
        m.d.sync += address.eq(self.base + Mux(copying, word, self.word))
        data = self.image.read(m, "weights", source)
        for k, (bits, depth) in enumerate(outline.buffer_slices):
            part = self.o[bits.start : bits.stop]
            write = delayed(m, f"write{k}", copying & (slice_index == k))
            ports = {"read_at": address, "write_at": address, "data": data[: len(part)]}
            buffer = dual_port_ram(m, f"buffer{k}", depth=depth, write=write, **ports)
            m.d.comb += part.eq(buffer)
        return m

    def _count_copy(self, m: Module) -> tuple[Value, Value, Value, Value]:
        """Whether a slice is read from SPRAM, its word, its place in that, and its address."""
        full, narrow = (self.outline.machine.array.slices(depthwise=x) for x in (False, True))
        copying = Signal()
        word = Signal.like(self.word, name="copied_word", reset_less=True)
        slice_index = Signal(range(full), reset_less=True)
        source = Signal.like(self.spram_address, name="source", reset_less=True)
        begins = delayed(m, "begins", delayed(m, "copy", self.copy) & ~self.stop, COPY_LATENCY - 2)
        word_ends = slice_index == Mux(self.layer.depthwise, narrow - 1, full - 1)
        copy_ends = copying & word_ends & (word == self.layer.last_word)
        m.d.sync += [
            copying.eq(begins | copying & ~copy_ends),
            slice_index.eq(Mux(copying & ~word_ends, slice_index + 1, 0)),
            source.eq(Mux(copying, source + 1, self.spram_address)),
            self.copied.eq(copy_ends),
        ]
        with m.If(~copying | word_ends):
            m.d.sync += word.eq(Mux(copying, word + 1, 0))
        return copying, word, slice_index, source
