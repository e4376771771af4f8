"""A user's block behind plain ports, each with its declared role."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import gcd
from typing import Any

from amaranth import Cat, Fragment, Module, Mux, ResetSignal, Shape, Signal, Value
from amaranth.hdl import MemoryInstance
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.designs.declaration import Declaration, Role
from bitneuron.designs.verilog.instances import with_sources
from bitneuron.hdl.block import Block
from bitneuron.hdl.sources import Draw, Sources
from bitneuron.support.errors import BitneuronError
from bitneuron.support.user_code import blaming

UNDECLARED = Role("undeclared")
"""The role of a Verilog input of several bits that has been given none."""
_MAX_RESTORED_ROWS = 1 << 15


@dataclass(frozen=True)
class BlockPort:
    """A port, named by its path joined with `_`. It is a `member` of the block, or part of one.

    The `role` of a word always says whether it is signed.
    """

    name: str
    member: str
    flow: wiring.Flow
    width: int
    role: Role

    @property
    def values(self) -> int:
        """How many numbers it stands for: one for each stream or word, and one for all copies."""
        return {"streams": self.width, "copies": 1, "word": self.role.count}.get(self.role.kind, 0)

    @property
    def carries_streams(self) -> bool:
        """Whether each of its bits is a stream."""
        return self.role.kind in ("streams", "copies")


def _flattened(block: wiring.Component) -> Iterator[tuple[str, str, wiring.Member, Value]]:
    """Each port's plain name, the name of its member, that member, and its wires."""
    for path, member, port in block.signature.flatten(block):
        yield "_".join(map(str, path)), str(path[0]), member, Value.cast(port)


def ports_of(block: wiring.Component, declaration: Declaration) -> tuple[BlockPort, ...]:
    """The ports of `block`, with the roles that are declared for them or else their defaults."""
    # An imported module has already taken its clock, its reset and its ties out of its ports.
    is_imported = hasattr(block, "imported_from")
    flat = list(_flattened(block))
    if not is_imported:
        widths = {key: len(wires) for name, whole, _, wires in flat for key in (whole, name)}
        outputs = {key for *keys, member, _ in flat if member.flow == Out for key in keys}
        declaration.require_ports(widths, outputs)
    ports = []
    for name, whole, member, wires in flat:
        if name in ("drawn", "wanted", "restored_rams", *dir(PlainBlock)):
            raise BitneuronError(f"the rig needs the name {name}: rename that port")
        if not len(wires):
            raise BitneuronError(f"the port {name} has no bits")
        role = Role("streams")
        if member.flow == In and len(wires) > 1:
            role = UNDECLARED if is_imported else Role("copies")
        role = declaration.ports.get(name, declaration.ports.get(whole, role))
        if role.kind in ("clock", "reset", "reset_n"):
            raise BitneuronError(
                f"{name} cannot be a {role.kind}: an Amaranth block has those of the sync domain"
            )
        if role.kind == "word":
            role = _word(role, member.shape, wires)
        ports.append(BlockPort(name, whole, member.flow, len(wires), role))
    return tuple(ports)


def _word(role: Role, shape: Any, wires: Value) -> Role:
    """`role`, completed from the way that the port is written."""
    if isinstance(shape, ArrayLayout) and role.count in (1, shape.length):
        role, wires = replace(role, count=shape.length), Value.cast(Signal(shape.elem_shape))
    return replace(role, signed=wires.shape().signed) if role.signed is None else role


def shapes_of(block: wiring.Component, ports: Sequence[BlockPort]) -> dict[str, Any]:
    """The shape of each port as a number: that of its words, or else as it is written."""
    shapes = {name: member.shape for name, _, member, _ in _flattened(block)}
    for port in ports:
        if port.role.kind == "word":
            word = Shape(port.width // port.role.count, bool(port.role.signed))
            shapes[port.name] = ArrayLayout(word, port.role.count) if port.role.count > 1 else word
    return shapes


class PlainBlock(Block):
    """The block that `make` makes, afresh for each elaboration, as not every component allows two.

    Its ports are unsigned unless they have `shapes`, and those that are tied are gone. What the
    block asks of its allocator, as `draws`, comes in on the port `drawn`, and the values of the
    streams among that go out on `wanted`. So a rig can supply those bits, and exact theory can
    enumerate every pattern of them.

    If it is `restartable`, a reset also returns each RAM to its initial contents.
    """

    def __init__(
        self,
        make: Callable[[Sources], Any],
        where: tuple[str, int],
        ports: Sequence[BlockPort],
        draws: Sequence[Draw],
        *,
        restartable: bool = True,
        shapes: Mapping[str, Any] = {},
    ) -> None:
        self._make, self._where, self._draws, self._restartable = make, where, draws, restartable
        self.restored_rams: set[tuple[str, int]] = set()
        self._ties = {port.name: port.role.value for port in ports if port.role.kind == "tie"}
        untied = [port for port in ports if port.name not in self._ties]
        members = {port.name: port.flow(shapes.get(port.name, port.width)) for port in untied}
        if drawn := sum(len(draw.o) for draw in draws):
            wanted = sum(draw.width for draw in draws if draw.value is not None)
            members |= {"drawn": In(drawn), "wanted": Out(wanted)}
        super().__init__(members)

    def ask(self, sources: Sources) -> None:
        """Pass the block's requests on to a rig's allocator."""
        drawn, wanted = iter(getattr(self, "drawn", ())), iter(getattr(self, "wanted", ()))
        for draw in self._draws:
            value = None if draw.value is None else Cat(next(wanted) for _ in draw.value)
            sources.add(replace(draw, o=Cat(next(drawn) for _ in draw.o), value=value))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        with blaming(self._where):
            block = self._make(sources := Sources())
            m.submodules.own = fragment = with_sources(Fragment.get(block, platform))
        if self._restartable:
            self.restored_rams = _restore_rams_on_reset(fragment)
        elif hasattr(block, "imported_from"):
            # Its own reset has run already, so the domain's must not be one more clock of writes.
            for _, ram, _ in _memories(fragment):
                for port in ram._write_ports:
                    port._en = Mux(ResetSignal(), 0, port._en)
        for name, _, member, inner in _flattened(block):
            outer: Any = self._ties[name] if name in self._ties else getattr(self, name)
            m.d.comb += inner.eq(outer) if member.flow == In else Value.cast(outer).eq(inner)
        if sources.draws:
            values = (draw.value for draw in sources.draws if draw.value is not None)
            m.d.comb += Cat(draw.o for draw in sources.draws).eq(self.drawn)
            m.d.comb += self.wanted.eq(Cat(values))
        return m


def _restore_rams_on_reset(fragment: Fragment) -> set[tuple[str, int]]:
    """Give each RAM with combinational reads a valid bit for each row, as a cache has.

    A reset cannot clear a RAM, but it clears those bits. A row whose bit is clear is read from a
    ROM of the initial contents. Returns where those RAMs are in the source.
    """
    places = set()
    for parent, ram, name in _memories(fragment):
        if (
            {port._domain for port in ram._write_ports} == {"sync"}
            and {port._domain for port in ram._read_ports} == {"comb"}
            and ram._data.depth <= _MAX_RESTORED_ROWS
        ):
            places.add(ram.src_loc)
            parent.add_subfragment(Fragment.get(_valid_bits(ram), None), name and f"{name}$valid")
    return places


def _memories(fragment: Fragment) -> Iterator[tuple[Fragment, Any, str | None]]:
    """Each memory within `fragment`, between its parent and its name."""
    for child, name, _ in list(fragment.subfragments):
        if isinstance(child, MemoryInstance):
            yield fragment, child, name
        else:
            yield from _memories(child)


def _valid_bits(ram: Any) -> Module:
    """The logic to stand beside `ram`. Its read ports are rewired to go through that."""
    m, data = Module(), ram._data
    width = len(ram._write_ports[0]._data)
    lane = gcd(*(width // len(port._en) for port in ram._write_ports))
    lanes = [slice(first, first + lane) for first in range(0, width, lane)]
    valid = [Signal(data.depth, name=f"lane{k}") for k in range(len(lanes))]
    for bits, part in zip(valid, lanes, strict=True):
        written = bits
        for port in ram._write_ports:
            enable = port._en[part.start * len(port._en) // width]
            written = written | (enable << port._addr)[: data.depth]
        m.d.sync += bits.eq(written)
    m.submodules.initial = initial = Memory(shape=data.shape, depth=data.depth, init=data.init)
    for port in ram._read_ports:
        seen, stored, fresh = port._data, Signal(width, name=""), initial.read_port(domain="comb")
        port._data = stored
        m.d.comb += fresh.addr.eq(port._addr)
        for bits, part in zip(valid, lanes, strict=True):
            is_valid = bits.bit_select(port._addr, 1)
            m.d.comb += seen[part].eq(Mux(is_valid, stored[part], Value.cast(fresh.data)[part]))
    return m
