"""Toggles on every net of a netlist of iCE40 cells, which the fast simulator runs."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib.data import ArrayLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.analyses.cost.driving import Stimulus
from bitneuron.boards.netlist import MappedCell, MappedNetlist
from bitneuron.hdl.block import Block
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.support.errors import BitneuronError

_WORD, _WORDS_AT_ONCE = 32, 1 << 21
_CELLS_A_SIGNAL = 64
_GATES = {"SB_LUT4", "SB_CARRY"}
_FLIP_FLOPS = {f"SB_DFF{enable}{force}" for enable in ("", "E") for force in ("", "SR", "SS")}


class _Chip(Block):
    """The netlist, with its component's `inputs`. `nets` shows every net that something reads."""

    def __init__(self, netlist: MappedNetlist, inputs: Mapping[str, ShapeLike]) -> None:
        self._netlist, self._inputs = netlist, inputs
        read = {net for cell in netlist.cells for nets in cell.inputs.values() for net in nets}
        driven = {net for cell in netlist.cells for nets in cell.outputs.values() for net in nets}
        self._shown = sorted(read.union(netlist.outputs) & driven.union(netlist.inputs) - {0, 1})
        shown = Out(ArrayLayout(_WORD, len(self._shown) // _WORD + 1))
        super().__init__({name: In(shape) for name, shape in inputs.items()} | {"nets": shown})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        nets: dict[int, Value] = defaultdict(lambda: Signal(name=""), {0: Const(0), 1: Const(1)})
        given = (bit for name in self._inputs for bit in Value.cast(getattr(self, name)))
        nets |= {net: bit for net, bit in zip(self._netlist.inputs, given, strict=True) if net}
        # A signal and a statement for each cell would take Amaranth 40% longer.
        words = []
        for domain, kinds in (("comb", _GATES), ("sync", _FLIP_FLOPS)):
            cells = [cell for cell in self._netlist.cells if cell.type in kinds]
            for first in range(0, len(cells), _CELLS_A_SIGNAL):
                some = cells[first : first + _CELLS_A_SIGNAL]
                words.append((domain, word := Signal(len(some), name=""), some))
                nets |= zip((net for x in some for (net,) in x.outputs.values()), word, strict=True)

        def pins(cell: MappedCell) -> dict[str, Value]:
            return {
                name: nets[some[0]] if len(some) == 1 else Cat(nets[net] for net in some)
                for name, some in {**cell.inputs, **cell.outputs}.items()
            }

        for domain, word, some in words:
            m.d[domain] += word.eq(Cat(_output(cell, pins(cell)) for cell in some))
        for cell in self._netlist.cells:
            if cell.type == "SB_RAM40_4K":
                _add_ram(m, cell, pins(cell))
            elif cell.type not in _GATES | _FLIP_FLOPS:
                raise BitneuronError(f"cannot count the toggles of a {cell.type} cell")
        m.d.comb += self.nets.eq(Cat(nets[net] for net in self._shown))
        return m


def _output(cell: MappedCell, pins: dict[str, Value]) -> Value:
    """What a gate gives, or a flip-flop takes on the next edge."""
    if cell.type == "SB_LUT4":
        table, index = Const(cell.number("LUT_INIT"), 16), (pins[f"I{k}"] for k in range(4))
        return table.bit_select(Cat(index), 1)
    if cell.type == "SB_CARRY":
        return Mux(pins["I0"] ^ pins["I1"], pins["CI"], pins["I0"])
    following = pins["D"] & ~pins["R"] if "R" in pins else pins["D"]
    following = following | pins["S"] if "S" in pins else following
    return Mux(pins["E"], following, pins["Q"]) if "E" in pins else following


def _add_ram(m: Module, cell: MappedCell, pins: dict[str, Value]) -> None:
    """256 rows of 16 bits. In mode k, the address's upper bits pick one of each 2^k columns."""
    whole = sum(cell.number(f"INIT_{k:X}") << 256 * k for k in range(16))
    rows = [whole >> 16 * row & 0xFFFF for row in range(256)]
    m.submodules += (memory := Memory(shape=16, depth=256, init=rows))
    read, write = memory.read_port(), memory.write_port(granularity=1)

    def pin(column: int, mode: int) -> int:
        return column >> mode << mode | (1 << mode >> 1) - (mode > 0)

    mode = cell.number("WRITE_MODE")
    chosen = Cat(pins["WADDR"][8 : 8 + mode] == k % 2**mode for k in range(16))
    m.d.comb += [
        write.addr.eq(pins["WADDR"]),
        write.data.eq(Cat(pins["WDATA"][pin(k, mode)] for k in range(16))),
        write.en.eq(Mux(pins["WE"] & pins["WCLKE"], chosen if mode else ~pins["MASK"], 0)),
        read.addr.eq(pins["RADDR"]),
        read.en.eq(pins["RE"] & pins["RCLKE"]),
    ]
    column = Signal(mode := cell.number("READ_MODE"))
    m.d.sync += column.eq(Mux(read.en, pins["RADDR"][8:], column))
    for k in range(0, 16, 2**mode):
        m.d.comb += pins["RDATA"][pin(k, mode)].eq(read.data[k:].bit_select(column, 1))


def toggles(netlist: MappedNetlist, stimulus: Stimulus) -> int:
    """How often a net differs from the clock before, during the last result, in all lanes."""
    kernel, results = Kernel(_Chip(netlist, stimulus.inputs), recorded=["nets"]), stimulus.results
    machine = Machine(kernel, stimulus.lanes, threads=1)
    before, total = machine.get("nets")[np.newaxis], 0
    span = max(1, _WORDS_AT_ONCE // before.size)
    for phases in results:
        for phase in phases:
            for name, values in phase.held.items():
                machine.set(name, values)
            for done in range(0, phase.clocks, span):
                seen = machine.step(min(span, phase.clocks - done))["nets"]
                if phases is results[-1]:
                    total += int(np.bitwise_count(seen[:1] ^ before).sum())
                    total += int(np.bitwise_count(seen[1:] ^ seen[:-1]).sum())
                before = seen[-1:]
    return int(total)
