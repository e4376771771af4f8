"""A Yosys netlist as a plain Amaranth component."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.designs.verilog.cells import compute
from bitneuron.designs.verilog.netlist import Net, Place, YosysCell, YosysNetlist, YosysWire
from bitneuron.hdl.block import Block
from bitneuron.support.user_code import UserCodeError


class NetlistBlock(Block):
    """The logic of a flat netlist, word by word, with its ports.

    The netlist is one that `clocked` gives: combinational cells, ROMs, and registers, which go in
    the `sync` domain.

    `wires` has the signal of each named wire. One named `a.b.c` is `c` in the submodule `a.b`.
    """

    def __init__(self, netlist: YosysNetlist) -> None:
        self._registers = _register_names(netlist)
        self._netlist = netlist = netlist.without_buffers()
        self.wires: dict[str, Signal] = {}
        members = {name: In(_shape(wire)) for name, wire in netlist.inputs.items()}
        for name, wire in netlist.outputs.items():
            members[name] = Out(_shape(wire), init=self._init(wire))
        for name in members:
            if name.startswith("_") or not name.isidentifier() or hasattr(self, name):
                raise UserCodeError(netlist.wires[name].place, f"a port cannot be named {name}")
        super().__init__(members)
        for name, wire in netlist.wires.items():
            if name in members:
                self.wires[name] = getattr(self, name)
            else:
                self.wires[name] = Signal(_shape(wire), name=wire.path[-1], init=self._init(wire))
            self.wires[name].src_loc = wire.place

    def _init(self, wire: YosysWire) -> int:
        word = sum((net in self._netlist.ones) << k for k, net in enumerate(wire.nets))
        return Const(word, _shape(wire)).value

    def elaborate(self, platform: object) -> Module:
        netlist = self._netlist
        logic = _Logic(netlist)
        m = logic.module(())
        for name, wire in netlist.inputs.items():
            m.d.comb += logic.value(wire.nets).eq(self.wires[name])
        following: dict[Net, Net] = {}
        for cell in netlist.cells.values():
            if cell.type == "$dff":
                following |= zip(cell.outputs["Q"], cell.inputs["D"], strict=True)
            elif cell.type == "$mem_v2":
                logic.add_rom(cell)
            else:
                inputs = {port: logic.value(nets) for port, nets in cell.inputs.items()}
                result = compute(cell, inputs)
                m.d.comb += logic.value(cell.outputs["Y"]).eq(result)

        for name, wire in netlist.wires.items():
            if name in netlist.inputs:
                continue
            inner = logic.module(wire.path[:-1])
            held = (self._registers.get(net) == (name, k) for k, net in enumerate(wire.nets))
            for is_register, part in _runs(held):
                signal, nets = self.wires[name][part], wire.nets[part]
                if is_register:
                    inner.d.sync += signal.eq(logic.value([following.pop(net) for net in nets]))
                    inner.d.comb += logic.value(nets).eq(signal)
                else:
                    inner.d.comb += signal.eq(logic.value(nets))
        for net, source in following.items():
            unnamed = Signal(init=net in netlist.ones, name=f"net{net}")
            m.d.sync += unnamed.eq(logic.value([source]))
            m.d.comb += logic.value([net]).eq(unnamed)
        return m


class _Logic:
    """The modules of one elaboration, and a nameless signal for each word that has a driver.

    Logic reads only these. Amaranth would list a named signal in every module that reads it,
    where it could take the name of another.
    """

    def __init__(self, netlist: YosysNetlist) -> None:
        self._modules: dict[tuple[str, ...], Module] = {(): Module()}
        self._bits: dict[Net, tuple[Signal, int]] = {}
        for wire in netlist.inputs.values():
            self._add(wire.nets, wire.place)
        for cell in netlist.cells.values():
            for nets in cell.outputs.values():
                self._add(nets, cell.place)

    def _add(self, nets: Sequence[Net], place: Place) -> None:
        signal = Signal(len(nets), name="")
        signal.src_loc = place
        self._bits |= {net: (signal, k) for k, net in enumerate(nets)}

    def module(self, path: tuple[str, ...]) -> Module:
        if path not in self._modules:
            self._modules[path] = self.module(path[:-1]).submodules[path[-1]] = Module()
        return self._modules[path]

    def value(self, nets: Sequence[Net]) -> Value:
        """`nets` as few slices. A net with no driver is 0."""
        bits = [self._bits.get(net) for net in nets]
        parts = []
        for _, run in _runs(bit and (id(bit[0]), bit[1] - k) for k, bit in enumerate(bits)):
            length = run.stop - run.start
            if (first := bits[run.start]) is None:
                parts.append(Const(sum((net == 1) << k for k, net in enumerate(nets[run])), length))
            else:
                signal, start = first
                parts.append(signal if length == len(signal) else signal[start : start + length])
        return parts[0] if len(parts) == 1 else Cat(parts)

    def add_rom(self, cell: YosysCell) -> None:
        width, depth, first, init = map(cell.number, ("WIDTH", "SIZE", "OFFSET", "INIT"))
        if cell.number("RD_CLK_ENABLE"):
            raise UserCodeError(cell.place, "a memory's reads must be unclocked in the netlist")
        rows = [init >> row * width & (1 << width) - 1 for row in range(depth)]
        *path, name = cell.parameters["MEMID"].lstrip("\\").split(".")
        m = self.module(tuple(path))
        m.submodules[name] = memory = Memory(shape=width, depth=depth, init=rows)
        memory.data.name, memory.src_loc = name, cell.place
        for address, data in cell.ports("RD_PORTS", "RD_ADDR", "RD_DATA"):
            read, row = memory.read_port(domain="comb"), self.value(address)
            row = (row - first)[: len(row)] if first else row
            m.d.comb += [read.addr.eq(row), self.value(data).eq(Mux(row < depth, read.data, 0))]


def _register_names(netlist: YosysNetlist) -> dict[Net, tuple[str, int]]:
    """The wire, and the bit of it, that each flip-flop drives directly."""
    return {
        net: (name, k)
        for name, wire in netlist.wires.items()
        for k, net in enumerate(wire.nets)
        if net in netlist.drivers and netlist.drivers[net].type == "$dff"
    }


def _runs(keys: Iterable[object]) -> Iterator[tuple[object, slice]]:
    """Each run of equal `keys`, and where it is."""
    start = 0
    for key, run in groupby(keys):
        yield key, slice(start, start := start + len(list(run)))


def _shape(wire: YosysWire) -> Shape:
    return Shape(len(wire.nets), wire.signed)
