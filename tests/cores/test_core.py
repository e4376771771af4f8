import re
import subprocess

import numpy as np
import pytest
from amaranth.sim import Simulator
from sklearn.preprocessing import StandardScaler

from bitneuron import BitneuronError, circuit, classify, compile_network, core, export_core
from bitneuron.cores.bench import answers
from bitneuron.designs.verilog.module import Verilog
from tests.cores.designs import Offsets, SignedProduct, Sums
from tests.networks.iris import IRIS_NET, ROWS, fitted


def verdict(path, *options):
    """The status of a core's test bench under Icarus, and its verdicts."""
    files = [path.name, f"{path.stem}_tb.v"]
    subprocess.run(["iverilog", *options, *files], cwd=path.parent, check=True)
    run = subprocess.run(["vvp", "a.out"], cwd=path.parent, capture_output=True, text=True)
    return run.returncode, re.findall("^(PASS|FAIL)", run.stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("design", "bits"),
    [
        (IRIS_NET, 64),
        (circuit(lambda x, y: (x * y, abs(x)), x=(-1, 1)), 15),
        (Offsets(), 1),
        (SignedProduct, 40),
        (Sums(labels=("a", "b", "c")), 1),
    ],
)
def test_a_core_passes_its_bench(design, bits, tmp_path):
    export_core(design, tmp_path / "a core.v", bits=bits)
    assert verdict(tmp_path / "a core.v", "-g2012") == (0, ["PASS"])


def test_a_folded_network_takes_a_beat_for_each_feature(tmp_path):
    network = compile_network(fitted(StandardScaler()), ROWS, architecture="folded").network
    export_core(network, path := tmp_path / "folded.v")
    assert "a row is 4 beats" in path.read_text()
    assert verdict(path) == (0, ["PASS"])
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

    async def bench(ctx):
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
    simulator.add_testbench(bench)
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
    assert not path.exists()
