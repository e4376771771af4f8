"""A component's cells and speed without the link."""

import pytest
from amaranth import Module, Mux
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.boards.board import find_board
from bitneuron.boards.flow import toolchain
from bitneuron.boards.flow.out_of_context import OutOfContext
from bitneuron.hdl.block import Block
from bitneuron.support.progress import quiet
from tests.hdl.voted import Voted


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
    found = OutOfContext.of(Wide(), find_board(board)).utilisation()
    assert 100 <= found.total.luts <= 110
    assert (found.total.ffs, found.total.ram_bits) == (100, block)
    monkeypatch.delattr(toolchain, "run_tool")
    assert OutOfContext.of(Wide(), find_board(board)).utilisation() == found


def test_logic_between_the_ports_sets_the_speed():
    narrow, wide = (
        OutOfContext.of(Product(k), find_board("icestick")).utilisation() for k in (2, 8)
    )
    assert wide.total.luts > narrow.total.luts > narrow.total.ffs == wide.total.ffs == 0
    assert narrow.fmax_mhz > 2 * wide.fmax_mhz


@pytest.mark.parametrize("board", ["icestick", "ulx3s-12f", "tangnano9k"])
def test_kept_registers_and_the_cells_of_a_multiplier_are_counted(board):
    def count(component):
        return OutOfContext.of(component, find_board(board)).utilisation(route=False).total

    assert count(Voted({"keep": 1})).ffs == 3
    assert count(Product(6)).luts > 50


class Comparator(Block):
    def __init__(self):
        super().__init__({"a": In(16), "b": In(16), "o": Out(16), "held": Out(16)})

    def elaborate(self, platform):
        m = Module()
        m.d.sync += [self.o.eq(Mux(self.a < self.b, self.a, self.b)), self.held.eq(self.a)]
        return m


def test_logic_cells_are_those_that_nextpnr_packs(tmp_path):
    """The harness has a cell for each input and the reset, two for each output, and constants."""
    board = find_board("icestick")
    synthesis = OutOfContext.of(Comparator(), board)
    modules = toolchain.synthesise(synthesis.files, tmp_path, quiet)
    packed, _ = toolchain.place_and_route(board, modules, tmp_path, quiet).usage["ICESTORM_LC"]
    found = synthesis.utilisation(route=False)
    assert found.logic_cells > found.total.luts + 16
    assert 0 <= packed - (33 + 2 * 32) - found.logic_cells <= 3
