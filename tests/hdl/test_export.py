"""What synthesis makes of memories, of arrays and of kept registers."""

import json
import random
import subprocess

import pytest
from amaranth import Module, Signal
from amaranth.lib.data import ArrayLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.boards.board import find_board
from bitneuron.boards.flow.out_of_context import OutOfContext
from bitneuron.hdl.block import Block
from bitneuron.hdl.export import module_name, to_verilog
from bitneuron.support.tools import run_tool
from tests.hdl.voted import Voted

SHAPES = [(1, 2000), (7, 256), (12, 256), (8, 255), (3, 700)]


def synthesised(component, folder):
    (folder / "it.v").write_text(to_verilog(component, "it"))
    script = "read_verilog it.v; synth_ice40 -json it.json"
    assert run_tool(["yosys", "-q", "-p", script], folder) is None
    return json.loads((folder / "it.json").read_text())["modules"][module_name("it")]["cells"]


class Tables(Block):
    """A memory of each shape."""

    def __init__(self, shapes, writable):
        rng, self.writable = random.Random(0), writable
        self.tables = [
            (width, [rng.getrandbits(width) for _ in range(depth)]) for width, depth in shapes
        ]
        outputs = {f"o{k}": Out(width) for k, (width, _) in enumerate(shapes)}
        super().__init__({"address": In(16), "i": In(32), "write": In(1), **outputs})

    def elaborate(self, platform):
        m = Module()
        for k, (width, rows) in enumerate(self.tables):
            m.submodules[f"table.{k}"] = table = Memory(shape=width, depth=len(rows), init=rows)
            read = table.read_port()
            m.d.comb += [read.addr.eq(self.address), getattr(self, f"o{k}").eq(read.data)]
            if self.writable:
                port = table.write_port()
                m.d.comb += [port.addr.eq(self.address), port.data.eq(self.i)]
                m.d.comb += [port.en.eq(self.write), read.en.eq(~self.write)]
        return m


@pytest.mark.parametrize("writable", [False, True])
def test_a_memory_that_part_fills_a_block_ram_keeps_every_bit(writable):
    """Yosys before 0.72 lets a block's undefined padding spoil the bits beside it."""
    tables = Tables(SHAPES, writable)
    cells = OutOfContext.of(tables, find_board("icebreaker")).utilisation(route=False).netlist.cells
    blocks = [cell for cell in cells if cell.type == "SB_RAM40_4K"]
    ones = sum(block.number(f"INIT_{k:X}").bit_count() for block in blocks for k in range(16))
    assert ones == sum(row.bit_count() for _, rows in tables.tables for row in rows)


class Fields(Block):
    """Amaranth gives each element of `counts` a wire, with the name of one of its bits."""

    def __init__(self):
        super().__init__({"step": In(4), "counts": Out(ArrayLayout(4, 3))})

    def elaborate(self, platform):
        m = Module()
        for k, count in enumerate(self.counts):
            with m.If(self.step[k]):
                m.d.sync += count.eq(count + self.step)
        return m


def test_array_ports_synthesise(tmp_path):
    assert flip_flops(synthesised(Fields(), tmp_path)) == 12


@pytest.mark.parametrize(("attrs", "copies"), [({"keep": 1}, 3), ({"keep": 0}, 1), ({}, 1)])
def test_only_registers_marked_to_keep_survive_as_copies(attrs, copies, tmp_path):
    assert flip_flops(synthesised(Voted(attrs), tmp_path)) == copies


class PartlyDriven(Block):
    """The copies are three bits of one signal, whose fourth is never assigned."""

    def __init__(self):
        super().__init__({"a": In(1), "q": Out(1)})

    def elaborate(self, platform):
        m = Module()
        copies = Signal(4, attrs={"keep": 1})
        m.d.sync += copies[:3].eq(self.a.replicate(3))
        m.d.comb += self.q.eq(copies.xor())
        return m


def test_the_bits_of_one_kept_register_are_not_merged(tmp_path):
    assert flip_flops(synthesised(PartlyDriven(), tmp_path)) == 3


class Chooser(Block):
    """Yosys writes a case of three or more ways as a function."""

    def __init__(self):
        super().__init__({"way": In(2), "words": In(ArrayLayout(4, 4)), "o": Out(4)})

    def elaborate(self, platform):
        m = Module()
        with m.Switch(self.way):
            for way in range(4):
                with m.Case(way):
                    m.d.comb += self.o.eq(self.words[way] + way)
        return m


def test_icarus_runs_an_exported_case_statement(tmp_path):
    text = to_verilog(Chooser(), "it")
    assert "function" in text
    bench = """module bench;
      wire [3:0] o;
      bitneuron_it it(.way(2'd2), .words(16'h0500), .o(o));
      initial #1 $display("%0d", o);
    endmodule"""
    (tmp_path / "it.v").write_text(text + bench)
    subprocess.run(["iverilog", "it.v"], cwd=tmp_path, check=True)
    assert subprocess.check_output(["vvp", "a.out"], cwd=tmp_path).split() == [b"7"]


def flip_flops(cells):
    return sum(cell["type"].startswith("SB_DFF") for cell in cells.values())
