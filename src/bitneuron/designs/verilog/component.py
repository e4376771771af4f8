"""A Yosys netlist as a plain Amaranth component."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import gcd

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.designs.verilog.cells import compute
from bitneuron.designs.verilog.netlist import Net, YosysNetlist, YosysWire, constant, path_of
from bitneuron.designs.verilog.sources import Place
from bitneuron.hdl.block import Block
from bitneuron.support.user_code import UserCodeError


class NetlistBlock(Block):
    """The logic of a flat netlist, word by word, with its ports.

    The netlist has only combinational cells, memories and registers, which go in the `sync` domain.
    No register is merged with another, and one that is marked to keep has the attribute `keep`.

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
        for net in netlist.kept & self._registers.keys():
            self.wires[self._registers[net][0]].attrs["keep"] = 1

    def _init(self, wire: YosysWire) -> int:
        word = constant([self._netlist.initial.get(net, 0) for net in wire.nets])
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
            elif "MEMID" not in cell.parameters:
                inputs = {port: logic.value(nets) for port, nets in cell.inputs.items()}
                result = compute(cell, inputs)
                m.d.comb += logic.value(cell.outputs["Y"]).eq(result)
        for name in netlist.memories:
            logic.add_memory(netlist, name)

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
            unnamed = Signal(init=netlist.initial.get(net, 0), name=f"net{net}")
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
                parts.append(Const(constant([int(net == 1) for net in nets[run]]), length))
            else:
                signal, start = first
                parts.append(signal if length == len(signal) else signal[start : start + length])
        return parts[0] if len(parts) == 1 else Cat(parts)

    def add_memory(self, netlist: YosysNetlist, name: str) -> None:
        """Reads are combinational, as in the source. Synthesis joins a register to its port."""
        source, (*path, own_name) = netlist.memories[name], path_of(name)
        m = self.module(tuple(path))
        memory = Memory(shape=source.width, depth=len(source.rows), init=source.rows)
        m.submodules[own_name] = memory
        memory.data.name, memory.src_loc = own_name, source.place
        for cell in netlist.of_type("$memrd_v2").values():
            if cell.memory == name:
                read = memory.read_port(domain="comb")
                m.d.comb += read.addr.eq(self.value(cell.inputs["ADDR"]))
                m.d.comb += self.value(cell.output).eq(read.data)
        writes = [cell for cell in netlist.of_type("$memwr_v2").values() if cell.memory == name]
        writes.sort(key=lambda cell: cell.number("PORTID"))
        lane = gcd(*(run.stop for cell in writes for _, run in _runs(cell.inputs["EN"])))
        for k, cell in enumerate(writes):
            write, address = memory.write_port(granularity=lane), self.value(cell.inputs["ADDR"])
            enable = self.value(cell.inputs["EN"][::lane])
            for later in writes[k + 1 :]:  # The later statement wins.
                same = self.value(later.inputs["ADDR"]) == address
                enable &= ~Mux(same, self.value(later.inputs["EN"][::lane]), 0)
            m.d.comb += [write.addr.eq(address), write.en.eq(enable)]
            m.d.comb += write.data.eq(self.value(cell.inputs["DATA"]))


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
