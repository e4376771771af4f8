"""Exported Verilog through Yosys's `synth_ice40`, with nothing before it."""

import json
import random

import pytest
from amaranth import Module
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron import load_design
from bitneuron.hdl.block import Block
from bitneuron.hdl.export import module_name, to_verilog
from bitneuron.support.tools import run_tool
from tests.networks.iris import IRIS_NET

SHAPES = [(1, 2000), (7, 256), (12, 256), (8, 255), (5, 1280), (3, 700), (17, 100), (32, 40)]


def synthesised(component, folder):
    (folder / "it.v").write_text(to_verilog(component, "it"))
    script = "read_verilog it.v; synth_ice40 -json it.json"
    assert run_tool(["yosys", "-q", "-p", script], folder) is None
    return json.loads((folder / "it.json").read_text())["modules"][module_name("it")]["cells"]


class Tables(Block):
    """A memory of each shape. Bit 1 of a ROM is always 0, and bit 2 always 1."""

    def __init__(self, shapes, writable):
        rng, self.writable = random.Random(0), writable
        self.tables = [
            (width, [(rng.getrandbits(width) & ~2 | 4) % 2**width for _ in range(depth)])
            for width, depth in shapes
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
def test_no_bit_of_a_block_ram_is_left_undefined(writable, tmp_path):
    cells = synthesised(Tables(SHAPES, writable), tmp_path).values()
    blocks = [cell["parameters"] for cell in cells if cell["type"] == "SB_RAM40_4K"]
    assert len(SHAPES) <= len(blocks) <= 2 * len(SHAPES)
    assert {bit for block in blocks for k in range(16) for bit in block[f"INIT_{k:X}"]} == {*"01"}


def test_a_small_table_stays_in_logic(tmp_path):
    cells = synthesised(Tables([(7, 100)], False), tmp_path).values()
    assert all(cell["type"] != "SB_RAM40_4K" for cell in cells)


def test_a_design_with_array_ports_synthesises(tmp_path):
    assert len(synthesised(load_design(IRIS_NET).rig(), tmp_path)) > 100
