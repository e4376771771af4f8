import csv
import json
import os
import signal
import subprocess
import sys

import pytest

from bitneuron.hdl.rigs.neuron import NeuronRig
from bitneuron.sim.fast import FastRunner
from bitneuron.sim.theory import neuron

COMMAND = [sys.executable, "-m", "bitneuron"]


def test_json_points_can_be_replayed(cli):
    status, output, errors = cli("sweep", "neuron", "--values", "0,64,127", "--seed", -3, "--json")
    result = json.loads(output)
    assert (status, errors) == (0, "")
    assert [result[key] for key in ("design", "bits", "seed", "verdict")] == [
        "neuron",
        5000,
        -3,
        "pass",
    ]
    names = [curve["name"] for curve in result["curves"]]
    assert names == ["t=1", "t=2", "t=3", "t=4", "t=5", "linear"]
    point = result["curves"][2]["points"][1]
    assert (point["value"], point["expected"]) == (64, 2500)
    assert point["z"] == pytest.approx((point["count"] - 2500) / 1250**0.5)
    assert FastRunner(NeuronRig()).run(point["settings"])["count"] == point["count"]


def test_csv_plot_and_waveforms(cli, tmp_path):
    table, plot, waves = (tmp_path / name for name in ("a.csv", "a.PNG", "a.vcd"))
    size = "sweep", "neuron", "--bits", 20, "--values", "5,99"
    assert cli(*size, "--csv", table, "--plot", plot, "--vcd", waves)[0] == 0
    fast = json.loads(cli(*size, "--json")[1])
    counts = [point["count"] for curve in fast["curves"] for point in curve["points"]]
    assert [int(row["count"]) for row in csv.DictReader(table.read_text().splitlines())] == counts
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert " count $end" in waves.read_text()


def test_a_failing_verdict_exits_1(cli, monkeypatch):
    monkeypatch.setattr(neuron, "linear", lambda p: p**1.1)
    status, output, _ = cli("sweep", "neuron")
    assert status == 1
    assert "verdict: fail: curve linear" in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sweep neuron --bits 0", "bits must be from 1 to 1,048,575, not 0"),
        ("sweep neuron --bits 1048576", "not 1,048,576"),
        ("sweep neuron --bits many", "--bits"),
        ("sweep neuron --values 128", "value must be from 0 to 127, not 128"),
        ("sweep neuron --values 1,,2", "--values"),
        ("sweep neurone", "unknown design 'neurone'"),
        ("sweep neuron --set gain=2", "no parameter 'gain'"),
        ("sweep neuron --set inputs=five", "inputs must be a whole number"),
        ("sweep neuron --set inputs=0", "inputs must be from 1"),
        ("sweep neuron --set width=-1", "width must be from 1 to 24"),
        ("sweep tanh --set width=-1", "width must be from 1 to 24"),
        ("sweep neuron --set source=dice", "unknown source 'dice'"),
        ("sweep neuron --set source", "KEY=VALUE"),
        ("sweep neuron --csv missing/a.csv", "cannot write missing/a.csv"),
        ("sweep neuron --plot a.doc", "plot format '.doc'"),
        ("sweep neuron --vcd a.vcd", "a shorter run"),
        ("sweep neuron --vcd a.vcd --on fast", "only the amaranth runner"),
        ("verilog neuron -o .", "not a regular file"),
        ("reproduce --out /dev/null/report", "cannot create"),
        ("", "COMMAND"),
    ],
)
def test_mistakes_get_one_line(refused, arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in refused(*arguments.split())
    assert not list(tmp_path.iterdir())


def test_two_runs_at_once_and_a_damaged_kernel_do_no_harm(tmp_path):
    def start():
        environment = os.environ | {"BITNEURON_CACHE": str(tmp_path)}
        command = [*COMMAND, "sweep", "neuron", "--json"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, env=environment)

    outputs = [run.communicate()[0] for run in [start(), start()]]
    assert {entry.suffix for entry in tmp_path.iterdir()} == {".entry"}
    for entry in tmp_path.iterdir():
        entry.write_bytes(entry.read_bytes().replace(b"\x62", b"\xcc"))
    outputs.append(start().communicate()[0])
    assert [json.loads(output)["verdict"] for output in outputs] == ["pass"] * 3
    assert len(set(outputs)) == 1


def test_ctrl_c_stops_a_run_that_would_outlast_the_test():
    script = (
        "from bitneuron.hdl.lfsr import Lfsr; from bitneuron.sim.fast import Kernel, Machine\n"
        "Machine(Kernel(Lfsr()), 2000).step(10**15, on_progress=lambda _: print(flush=True))"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in run.communicate()[1]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bitneuron", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "argparse" in imports
    assert not [name for name in ("numpy", "amaranth", "llvmlite") if name in imports]
