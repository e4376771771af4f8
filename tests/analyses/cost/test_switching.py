"""Toggles, against a waveform of the same netlist in Icarus with Yosys's models of the cells."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from amaranth import Cat, Signal
from amaranth.lib.data import ArrayLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from vcd.reader import TokenKind, tokenize

import bitneuron
from bitneuron.analyses.cost.driving import driven
from bitneuron.analyses.cost.job import CostJob
from bitneuron.analyses.cost.switching import toggles
from bitneuron.analyses.run import typical_rows
from bitneuron.boards.board import find_board
from bitneuron.designs.design import Design, Quantity
from bitneuron.sim.runners.ports import Port
from tests.cocotb.chip import YOSYS_MODELS

LANES = 2


class Memories(bitneuron.Rig):
    """Block RAM of each of the four shapes: two that are loaded, and two ROMs."""

    def __init__(self):
        super().__init__({"step": In(4), "total": Out(16)}, loaded={"words": ArrayLayout(16, 5)})

    def datapath(self, m):
        place, index = Signal(11), Signal(2)
        total, rng = self.total, np.random.default_rng(0)
        m.d.sync += [place.eq(5 * place + self.step), index.eq(index + self.words_valid)]
        for k in range(4):
            shape, depth = 16 >> k, 256 << k
            rows = rng.integers(1 << shape, size=depth).tolist()
            memory = Memory(shape=shape, depth=depth, init=rows, attrs={"ram_style": "block"})
            m.submodules[f"memory{k}"], read = memory, memory.read_port()
            m.d.comb += read.addr.eq(place)
            if k % 2 == 0:
                write = memory.write_port()
                m.d.comb += [
                    read.addr.eq(Cat(place[0], place[:7] & 0, place[3:5])),
                    write.addr.eq(Cat(index[0], place[:7] & 0, index)),
                    write.data.eq(self.words),
                    write.en.eq(self.words_valid),
                ]
            total += read.data
        m.d.sync += self.total.eq(total)


class WithMemories(Design):
    name = "memories"
    takes = (
        Quantity("step", "step", full=15),
        *(Quantity(f"words[{k}]", "words", k, full=65535) for k in range(5)),
    )

    def rig(self):
        return Memories()


@bitneuron.circuit
def product(a, b):
    return a * b


def icarus_toggles(netlist, stimulus, lane, folder):
    """The changes between samples, just before each edge of the last result, of every used net."""
    ports = {name: Port.of(name, shape) for name, shape in stimulus.inputs.items()}
    clock = {"C", "RCLK", "WCLK"}
    lines, nets = [], set(netlist.outputs)
    for k, cell in enumerate(netlist.cells):
        nets |= {net for pin, some in cell.inputs.items() if pin not in clock for net in some}
        pins = (
            f".{pin}({{{'clk' if pin in clock else ', '.join(f'n[{x}]' for x in some[::-1])}}})"
            for pin, some in {**cell.inputs, **cell.outputs}.items()
        )
        numbers = (name for name in cell.parameters if name != "INIT_FILE")
        values = ", ".join(f".{name}(256'h{cell.number(name):x})" for name in numbers)
        lines.append(f"{cell.type} {f'#({values})' * bool(values)} c{k} ({', '.join(pins)});")
        # The model's output register has no initial value, and the chip's is 0.
        lines += [f"initial c{k}.RDATA_I = 0;"] * cell.type.startswith("SB_RAM")
    wires = [f"{name}[{k}]" for name, port in ports.items() for k in range(port.width)]
    lines += [
        f"assign n[{net}] = {x};" for net, x in zip(netlist.inputs, wires, strict=True) if net
    ]
    steps = []
    for phase in (phase for phases in stimulus.results for phase in phases):
        clocks, changes = phase.clocks, phase.held
        for name, values in changes.items():
            value = np.asarray(values[lane] if np.ndim(values) else values)
            steps.append(f"{name} = {ports[name].width}'d{ports[name].to_word(value)};")
        steps.append(f"repeat ({clocks}) begin #5 clk = 1; #4 clk = 0; #1; end")
    (folder / "bench.v").write_text(
        "\n".join(
            [
                "`timescale 1ps/1ps\nmodule bench; reg clk = 0;",
                f"wire [{max(nets) + 64}:0] n; assign n[1:0] = 2;",
                *(f"reg [{port.width - 1}:0] {name} = 0;" for name, port in ports.items()),
                *lines,
                'initial begin $dumpfile("waves.vcd"); $dumpvars(0, n);',
                *steps,
                "$finish; end endmodule",
            ]
        )
    )
    models = YOSYS_MODELS / "ice40/cells_sim.v"
    options = "-g2012", "-DNO_ICE40_DEFAULT_ASSIGNMENTS", "-s", "bench"
    subprocess.run(["iverilog", *options, "bench.v", str(models)], cwd=folder, check=True)
    subprocess.run(["vvp", "a.out"], cwd=folder, check=True, capture_output=True)

    changes, now = {}, 0
    with (folder / "waves.vcd").open("rb") as file:
        for token in tokenize(file):
            if token.kind is TokenKind.CHANGE_TIME:
                now = token.time_change
            elif token.kind is TokenKind.CHANGE_VECTOR:
                value = token.vector_change.value
                changes[now] = (f"{value:b}" if isinstance(value, int) else value)[::-1]
    times, end = sorted(changes), stimulus.clocks * len(stimulus.results)
    samples = [
        [changes[times[np.searchsorted(times, 10 * clock + 4) - 1]][net] for net in nets]
        for clock in range(end - stimulus.clocks - 1, end)
    ]
    assert set(np.ravel(samples)) == {"0", "1"}
    return int((np.array(samples[1:]) != samples[:-1]).sum())


@pytest.mark.parametrize(
    ("design", "cells"),
    [
        (bitneuron.load_design("tanh"), {"SB_LUT4", "SB_CARRY", "SB_DFFESR"}),
        (product.twin(5), {"SB_LUT4", "SB_CARRY"}),
        (WithMemories(), {"SB_RAM40_4K"}),
    ],
    ids=["streams", "binary", "memories"],
)
def test_toggles_equal_those_in_an_icarus_waveform(design, cells, tmp_path):
    component, stimulus = driven(design, typical_rows(design, 1024, 1), bits=48, seed=1)
    job = CostJob.of(component, stimulus, find_board("icebreaker"), route=False)
    netlist = job.synthesis.utilisation(route=False).netlist
    assert cells <= {cell.type for cell in netlist.cells}
    if design.name == "memories":
        assert {x.number("READ_MODE") for x in netlist.cells if x.type in cells} >= {0, 1, 2, 3}

    def in_few_lanes(phase):
        held = {k: v[:LANES] if np.ndim(v) else v for k, v in phase.held.items()}
        return replace(phase, held=held)

    few = [list(map(in_few_lanes, phases)) for phases in stimulus.results]
    few = replace(stimulus, lanes=LANES, results=few)
    wanted = sum(icarus_toggles(netlist, stimulus, lane, tmp_path) for lane in range(LANES))
    assert toggles(netlist, few) == wanted > 4 * few.clocks * LANES
    assert replace(job, stimulus=few).run()["toggles"] == wanted / LANES


def test_toggles_are_those_of_an_ice40_on_any_board():
    gateware = driven(product.twin(3), typical_rows(product, 16, 1), bits=1, seed=1)
    ours, other = (CostJob.of(*gateware, find_board(x), route=False) for x in ("icestick", "ulx3s"))
    assert ours.ice40 is None
    assert other.ice40.board.family.name == "ice40"
