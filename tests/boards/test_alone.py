"""A component's cells and speed without the link."""

import pytest
from amaranth import Module
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.boards.board import find_board
from bitneuron.boards.flow import toolchain
from bitneuron.boards.flow.alone import Alone
from bitneuron.hdl.block import Block


class Wide(Block):
    """A register behind 100 XORs, on far more wires than an iCE40's package has pins, and a ROM."""

    def __init__(self):
        super().__init__({"a": In(100), "b": In(100), "o": Out(100), "word": Out(8)})

    def elaborate(self, platform):
        m = Module()
        rows = [k * k // 3 % 256 for k in range(512)]
        m.submodules.rom = rom = Memory(shape=8, depth=512, init=rows, attrs={"rom_style": "block"})
        port = rom.read_port()
        m.d.comb += [port.addr.eq(self.a), self.word.eq(port.data)]
        m.d.sync += self.o.eq(self.a ^ self.b)
        return m


class Product(Block):
    def __init__(self, width):
        super().__init__({"a": In(width), "b": In(width), "o": Out(2 * width)})

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.o.eq(self.a * self.b)
        return m


@pytest.mark.parametrize(
    ("board", "block"), [("icestick", 4096), ("ulx3s-12f", 18432), ("tangnano9k", 18432)]
)
def test_only_the_components_own_cells_are_counted(board, block, monkeypatch):
    found = Alone.of(Wide(), find_board(board)).footprint()
    assert 100 <= found.total.luts <= 110
    assert (found.total.ffs, found.total.ram_bits) == (100, block)
    monkeypatch.delattr(toolchain, "run_tool")
    assert Alone.of(Wide(), find_board(board)).footprint() == found


def test_logic_between_the_ports_sets_the_speed():
    narrow, wide = (Alone.of(Product(k), find_board("icestick")).footprint() for k in (2, 8))
    assert wide.total.luts > narrow.total.luts > narrow.total.ffs == wide.total.ffs == 0
    assert narrow.fmax_mhz > 2 * wide.fmax_mhz
