"""A memory image: the constants of a design, such as weights, kept as data.

An image is a set of named sections, each the contents of one memory. If it is not `loadable` they
are ROMs, and part of the bitstream. If it is, they are RAMs that `hdl/image_loader.py` fills after
configuration, so that the gateware does not depend on their contents.

Simulators load such an image through the back door: unless a loader is attached, its memories are
ROMs too. They read the same, and every run that is simulated shares them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from bitneuron.support.errors import ParameterError, require_range

type Style = Literal["logic", "block", "spram"]
"""Where a memory goes. A loadable one in "logic" goes where synthesis finds it cheapest."""

MAX_DEPTH = 2**16
COLUMN_WIDTH = 16
"""A loader writes a memory in columns of this many bits."""
SPRAM_STYLE = "huge"
"""Yosys's `ram_style` for the iCE40 UltraPlus's single-port RAM."""


@dataclass(frozen=True)
class Section:
    """The unsigned `words` at the start of a memory of `depth` words of `width` bits.

    What a read beyond the last of `words` gives is undefined.
    """

    name: str
    width: int
    depth: int
    words: Sequence[int]
    style: Style

    def __post_init__(self) -> None:
        object.__setattr__(self, "words", tuple(map(int, self.words)))
        if self.width < 1 or not all(0 <= word < 1 << self.width for word in self.words):
            raise ParameterError(f"the words of {self.name} must be unsigned, in {self.width} bits")
        require_range(f"the number of words in {self.name}", len(self.words), 1, self.depth)

    @property
    def columns(self) -> int:
        """How many times a loader goes through its addresses."""
        return -(-self.width // COLUMN_WIDTH)


@dataclass(frozen=True)
class WritePort:
    """How a loader writes one section. `enables` has a bit for each column of `data`.

    The loader has the memory to itself while `active` is high, as it is during every write.
    """

    active: Value
    address: Value
    data: Value
    enables: Value


_write_ports: ContextVar[Mapping[str, WritePort] | None] = ContextVar("write_ports", default=None)


@contextmanager
def written_through(ports: Mapping[str, WritePort]) -> Iterator[None]:
    """The sections that are read within are empty RAMs, each behind the port of its name."""
    with _write_ports.set(ports):
        yield


class MemoryImage:
    """`sections`, in the order in which they are loaded."""

    def __init__(self, sections: Iterable[Section], *, loadable: bool) -> None:
        self.loadable = loadable
        self.sections: dict[str, Section] = {}
        for section in sections:
            if section.name in self.sections:
                raise ParameterError(f"the image has two sections called {section.name}")
            if loadable:
                require_range(f"the depth of {section.name}", section.depth, 1, MAX_DEPTH)
            elif section.style == "spram":
                raise ParameterError(
                    f"a bitstream cannot fill SPRAM: {section.name} must be loaded"
                )
            self.sections[section.name] = section

    @property
    def columns(self) -> int:
        """Those of all its sections."""
        return sum(section.columns for section in self.sections.values())

    def read(self, m: Module, name: str, address: Value) -> Value:
        """The word of a section at `address`, a clock later. Each call adds a memory to `m`."""
        section, ports = self.sections[name], _write_ports.get()
        if ports is None or not self.loadable:
            return _add_rom(m, section, address)
        return _add_ram(m, section, address, ports[name])


def _add_rom(m: Module, section: Section, address: Value) -> Value:
    words = section.words
    if len(set(words)) == 1:
        return Const(words[0], section.width)
    style = "logic" if section.style == "logic" else "block"
    memory = Memory(shape=section.width, depth=len(words), init=words, attrs={"ram_style": style})
    m.submodules[section.name] = memory
    read = memory.read_port()
    m.d.comb += read.addr.eq(address)
    return read.data


def _add_ram(m: Module, section: Section, address: Value, port: WritePort) -> Value:
    if section.style == "spram":
        return single_port_ram(
            m,
            section.name,
            depth=section.depth,
            address=Mux(port.active, port.address, address),
            data=port.data,
            write=port.active,
            columns=port.enables,
        )
    # Nothing that is read during a load is used, so no logic need settle a collision.
    attrs: dict[str, int | str] = {"no_rw_check": 1}
    if section.style == "block":
        attrs["ram_style"] = "block"
    memory = Memory(shape=section.width, depth=section.depth, init=[], attrs=attrs)
    m.submodules[section.name] = memory
    read, write = memory.read_port(), memory.write_port(granularity=1)
    m.d.comb += [
        read.addr.eq(address),
        write.addr.eq(port.address),
        write.data.eq(port.data),
        write.en.eq(_for_each_bit(port.enables)),
    ]
    return read.data


def single_port_ram(
    m: Module,
    name: str,
    *,
    depth: int,
    address: Value,
    data: Value,
    write: Value,
    columns: Value | None = None,
) -> Value:
    """A RAM that becomes SPRAM where a chip has it, and block RAM elsewhere.

    A clock with `write` stores `data`, or those of its `columns` that are high. Any other reads
    the word that is returned a clock later. On a chip it starts with arbitrary contents, and its
    output after a write is undefined.
    """
    memory = Memory(shape=len(data), depth=depth, init=[], attrs={"ram_style": SPRAM_STYLE})
    m.submodules[name] = memory
    reader, writer = memory.read_port(), memory.write_port(granularity=1)
    # Yosys takes the two ports for one if they have the same wires for their address.
    shared = Signal.like(reader.addr, name=f"{name}_address")
    m.d.comb += [
        shared.eq(address),
        reader.addr.eq(shared),
        reader.en.eq(~write),
        writer.addr.eq(shared),
        writer.data.eq(data),
    ]
    if columns is None:
        m.d.comb += writer.en.eq(write.replicate(len(data)))
    else:
        m.d.comb += writer.en.eq(_for_each_bit(Mux(write, columns, 0)))
    return reader.data


def _for_each_bit(enables: Value) -> Value:
    """A column's bits share one wire, by which Yosys knows that one RAM can hold them."""
    return Cat(enable.replicate(COLUMN_WIDTH) for enable in enables)
