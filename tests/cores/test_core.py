import json
import re
import subprocess

import numpy as np
import pytest
from amaranth.sim import Simulator
from sklearn.preprocessing import StandardScaler

from bitneuron import (
    BitneuronError,
    circuit,
    classify,
    compile_network,
    core,
    export_core,
    export_verilog,
)
from bitneuron.cores import bench
from bitneuron.cores.bench import answers
from bitneuron.designs.verilog.module import Verilog
from bitneuron.hdl.image_loader import ImageFile
from tests.cores.designs import Lookup, Offsets, SerialLookup, SignedProduct, Sums
from tests.hdl.image_rig import rows_of
from tests.networks.iris import IRIS_NET, ROWS, fitted


def verdict(path, *options):
    """The status of a core's test bench under Icarus, and its verdicts."""
    files = [path.name, f"{path.stem}_tb.v"]
    subprocess.run(["iverilog", *options, *files], cwd=path.parent, check=True)
    run = subprocess.run(["vvp", "a.out"], cwd=path.parent, capture_output=True, text=True)
    return run.returncode, re.findall("^(PASS|FAIL)", run.stdout, re.MULTILINE)


def lint_warnings(path):
    """Verilator's, for a design that includes the core and then makes one mistake of its own."""
    described = json.loads(path.with_suffix(".json").read_text())
    streams = {"s_axis": described["row"]["beat_bits"], "m_axis": described["answer"]["beat_bits"]}
    assert set(streams.values()) <= {8, 16, 32, 64, 128, 256, 512, 1024}
    ports = {"aclk": 1, "aresetn": 1}
    if described["image"]:
        streams["s_axis_image"] = 32
        ports |= {"image_loaded": 1, "image_checksum": 32}
    for name, width in streams.items():
        ports |= {f"{name}_tdata": width} | {f"{name}_t{x}": 1 for x in ("valid", "ready", "last")}
    (path.parent / "user.v").write_text(
        f'`include "{path.name}"\n`timescale 1ns / 1ps\nmodule user(input [3:0] a, output b);\n'
        + "".join(f"wire [{width - 1}:0] {name};\n" for name, width in ports.items())
        + f"{described['module']} core({', '.join(f'.{x}({x})' for x in ports)});\n"
        + "assign b = a;\nendmodule\n"
    )
    command = ["verilator", "--lint-only", "-Wno-fatal", "--top-module", "user", "user.v"]
    run = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, check=True)
    found = re.findall(r"^%Warning-(WIDTH|\w+)\w*: (.*?):", run.stderr, re.MULTILINE)
    return [f"{code} in {file}" for code, file in found]


@pytest.mark.parametrize(
    ("design", "bits"),
    [
        (IRIS_NET, 64),
        (circuit(lambda x, y: (x * y, abs(x)), x=(-1, 1)), 15),
        (Offsets(), 1),
        (SignedProduct, 40),
        (Sums(labels=("a", "b", "c")), 1),
        (Lookup(), 1),
    ],
)
def test_a_core_passes_its_bench_and_lint(design, bits, tmp_path):
    export_core(design, path := tmp_path / "a core.v", bits=bits)
    assert verdict(path, "-g2012") == (0, ["PASS"])
    assert lint_warnings(path) == ["WIDTH in user.v"]


def test_a_folded_network_takes_a_beat_for_each_feature(tmp_path):
    network = compile_network(fitted(StandardScaler()), ROWS, architecture="folded").network
    export_core(network, path := tmp_path / "folded.v")
    assert "a row is 4 beats" in path.read_text()
    assert verdict(path) == (0, ["PASS"])
    assert lint_warnings(path) == ["WIDTH in user.v"]
    with pytest.raises(BitneuronError, match="built in"):
        core(network, bits=network.bits + 1)


@pytest.mark.parametrize(
    ("port", "fault"),
    [
        ("m_axis_tdata", "{} ^ 1"),
        ("m_axis_tvalid", "0"),
        ("m_axis_tvalid", "{} & m_axis_tready"),
        ("m_axis_tvalid", "1"),
        ("s_axis_tready", "1"),
    ],
)
def test_the_bench_fails_a_faulty_core(port, fault, cli, tmp_path):
    path = tmp_path / "product.v"
    assert cli("verilog", "and", "--core", "--bits", 16, "-o", path)[0] == 0
    planted, count = re.subn(
        rf"assign {port} = (.*);",
        lambda line: f"assign {port} = {fault.format(line[1])};",
        path.read_text(),
    )
    assert count == 1
    path.write_text(planted)
    assert verdict(path) == (1, ["FAIL"])


def test_by_its_header_alone_a_core_classifies_as_classify_does(tmp_path):
    export_core(IRIS_NET, path := tmp_path / "iris.v", bits=32)
    header = path.read_text().partition("\n\n")[0]
    inputs = re.findall(r'\[\d+:(\d+)\] +".*" +(\S+) +(\S+) +(\S+) +(\S+)\n', header)
    scores = re.findall(r'\[(\d+):(\d+)\] +\d: "(.*)"', header)
    expected, made, rows = classify(IRIS_NET, ROWS[::50], bits=32), core(IRIS_NET, bits=32), []

    async def drive(ctx):
        ctx.set(made.o.ready, 1)
        for row in ROWS[::50]:
            beat = 0
            for value, (at, low, high, full, top) in zip(row, np.array(inputs, float), strict=True):
                beat |= int(np.clip(round((value - low) / (high - low) * full), 0, top)) << int(at)
            ctx.set(made.i.payload.data, beat)
            ctx.set(made.i.valid, 1)
            await ctx.tick().until(made.i.ready)
            ctx.set(made.i.valid, 0)
            rows.extend(await ctx.tick().sample(made.o.payload.data).until(made.o.valid))

    simulator = Simulator(made)
    simulator.add_clock(1e-6)
    simulator.add_testbench(drive)
    simulator.run()
    counts = [[row % 2 ** (int(top) + 1) >> int(at) for top, at, _ in scores] for row in rows]
    assert counts == expected.counts.tolist()
    assert [scores[row & 3][2] for row in rows] == expected.predictions
    assert f"Latency: {made.latency} clocks" in header


@pytest.mark.parametrize("architecture", ["rate", "folded"])
def test_an_answer_ends_with_whether_a_hidden_layer_saturated(architecture, tmp_path):
    """The neuron sums eight features, of which calibration saw only one high at a time."""
    layers = [(np.ones((8, 1)), np.array([-0.1])), (np.ones((1, 1)), np.zeros(1))]
    rows = np.eye(8)[np.arange(200) % 8] * np.linspace(0, 1, 200)[:, np.newaxis]
    network = compile_network(layers, rows, architecture=architecture, bits=64).network
    codes = network.features.codes(np.array([rows[100], np.ones(8)]))
    assert [row[-1] for row in answers(core(network), codes)] == [0, 1]
    export_core(network, path := tmp_path / "sum.v")  # Its bench ends with the highest codes.
    assert "is saturated" in path.read_text()
    assert verdict(path) == (0, ["PASS"])


def test_counters_are_no_wider_than_the_length_needs(tmp_path):
    export_core("and", path := tmp_path / "product.v", bits=100)
    wires = Verilog(path, "bitneuron_product").wires
    assert len(wires["core.rig.sequencer.remaining"]) == 8
    assert [len(wire) for name, wire in wires.items() if re.search(r"rig\..+\.count$", name)] == [7]


def test_rows_overlap_where_the_rig_allows():
    made = core(Sums(), bits=16)
    assert made.interval == 16 < made.latency


def test_users_text_stays_in_the_header(tmp_path):
    labels = ("a\nendmodule", "*/ `include \\", "synthesis translate_off \r\u2028é")
    export_core(Offsets(results=3, labels=labels), path := tmp_path / "odd.v", bits=2)
    assert verdict(path) == (0, ["PASS"])
    header = path.read_text().partition("\n\n")[0]
    assert header.isascii()
    assert all(line.startswith("//") for line in header.splitlines())
    assert r'"a\nendmodule"' in header


def test_bad_requests_get_one_line(refused, tmp_path):
    path = tmp_path / "core.v"
    assert "--bits needs --core" in refused("verilog", "and", "--bits", 8, "-o", path)
    assert "bits must be from 1" in refused("verilog", "and", "--core", "--bits", 0, "-o", path)
    (tmp_path / "core_tb.v").write_text("module mine; endmodule")
    assert "did not write" in refused("verilog", "and", "--core", "-o", path)
    (tmp_path / "core_tb.v").unlink()
    (tmp_path / "core.json").write_text('{"format": "mine"}')
    assert "core.json: it is a file" in refused("verilog", "and", "--core", "-o", path)
    assert not path.exists()


def test_a_bench_is_cut_down_to_its_time_or_says_how_long_it_needs(cli, monkeypatch, tmp_path):
    arguments = "verilog", "and", "--core", "--bits", 16, "-o", tmp_path / "it.v"
    assert "minutes" not in cli(*arguments)[1]
    monkeypatch.setattr(bench, "_SECONDS_PER_SQUARE_BIT", 1)
    warning = re.search(r"The test bench runs for about \d+ clocks.* minutes", cli(*arguments)[1])
    assert verdict(tmp_path / "it.v") == (0, ["PASS"])
    said = subprocess.check_output(["vvp", "a.out"], cwd=tmp_path, text=True)
    assert said.startswith(warning[0])
    assert "PASS: 1 rows" in said


async def send(ctx, port, beats, *, ends=True):
    for k, beat in enumerate(beats):
        ctx.set(port.payload, {"data": beat, "last": ends and k == len(beats) - 1})
        ctx.set(port.valid, 1)
        await ctx.tick().until(port.ready)
        ctx.set(port.valid, 0)


def test_an_image_waits_for_a_row_that_has_begun():
    made, seen = core(SerialLookup(), bits=1), []

    async def run(ctx):
        await send(ctx, made.image, np.frombuffer(made.image_file.data, "<u4").tolist())
        await send(ctx, made.i, [3], ends=False)
        ctx.set(made.image.valid, 1)
        await ctx.tick().repeat(9)
        assert ctx.get(made.image_loaded)
        await send(ctx, made.i, [0])
        seen.extend(await ctx.tick().sample(made.o.payload.data).until(made.o.valid))

    simulator = Simulator(made)
    simulator.add_clock(1e-6)
    simulator.add_testbench(run)
    simulator.run()
    assert seen == [rows_of(made.design.rig().image)[3]]


def test_a_core_answers_only_while_it_holds_a_whole_image_of_its_own():
    made, retrained = core(Lookup(), bits=1), core(Lookup(contents=2), bits=1)
    first, second = made.image_file.data, retrained.image_file.data
    foreign = ImageFile.of(Lookup().rig().image, bytes(8)).data
    flipped = second[:30] + bytes([second[30] ^ 1]) + second[31:]
    seen = []

    async def run(ctx):
        ctx.set(made.o.ready, 1)
        for image in (b"", first, second[:-8], flipped, foreign, second):
            await send(ctx, made.image, np.frombuffer(image, "<u4").tolist())
            await ctx.tick().repeat(9)
            assert ctx.get(made.i.ready) == ctx.get(made.image_loaded)
            if ctx.get(made.i.ready):
                await send(ctx, made.i, [3])
                (row,) = await ctx.tick().sample(made.o.payload.data).until(made.o.valid)
                seen.append((row, ctx.get(made.image_checksum)))

    simulator = Simulator(made)
    simulator.add_clock(1e-6)
    simulator.add_testbench(run)
    simulator.run()
    assert seen == [
        (rows_of(each.design.rig().image)[3], each.image_file.checksum)
        for each in (made, retrained)
    ]


def test_a_bare_rig_is_written_with_its_loader_and_its_image(tmp_path):
    module = export_verilog(Lookup(), path := tmp_path / "bare.v")
    ports = re.search(rf"module {module}\((.*)\);", path.read_text())[1].split(", ")
    assert {"image_begin", "image_bit", "image_valid", "image_loaded"} <= {*ports}
    assert (tmp_path / "bare.image").read_bytes() == core(Lookup(), bits=1).image_file.data
    export_verilog(Lookup(contents=2), other := tmp_path / "retrained.v")
    assert other.read_text() == path.read_text()
