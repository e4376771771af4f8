"""The real driver, through pyserial and a pseudo-terminal: right counts or a clear error."""

import csv
import random
import subprocess
import sys
import time
from itertools import count

import numpy as np
import pytest

from bitneuron import BitneuronError, load_design, open_runner, sweep
from bitneuron.boards.host.serial_line import SerialLine
from bitneuron.hdl.rigs.neuron import NeuronRig
from bitneuron.sim.fast import FastRunner
from bitneuron.sim.runners.runner import RunFailed
from tests.agreement import any_settings
from tests.boards.rigs import virtual_board
from tests.boards.terminal import Terminal

pytestmark = pytest.mark.timeout(120)

FAULTS = {
    "corrupted": lambda byte, rng: [byte ^ rng.randrange(1, 256)],
    "dropped": lambda byte, rng: [],
    "duplicated": lambda byte, rng: [byte, byte],
}
SETTINGS = any_settings(NeuronRig(), [300] * 100 + [77] * 20)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(SerialLine, "patience", 0.15)


@pytest.fixture(scope="module")
def expected():
    return FastRunner(NeuronRig()).run(SETTINGS)["count"]


def neuron(**options):
    return virtual_board(NeuronRig, 3, name="neuron", **options)


def faulty(kind, rate, after=0):
    rng, seen = random.Random(kind), count()
    return lambda byte: (
        FAULTS[kind](byte, rng) if next(seen) >= after and rng.random() < rate else [byte]
    )


def measure(terminal):
    with terminal, open_runner(NeuronRig(), terminal.name) as runner:
        return runner.run(SETTINGS)["count"], runner.retries


def broken_off(terminal, expected, message):
    with pytest.raises(RunFailed, match=message) as failure:
        measure(terminal)
    kept = failure.value.finished
    assert 0 < kept.sum() < len(kept)
    np.testing.assert_equal(failure.value.results["count"][kept], expected[kept])


@pytest.mark.parametrize("baud_error", [0, -0.02, 0.02])
def test_a_baud_error_of_two_percent_does_no_harm(baud_error, expected, monkeypatch):
    monkeypatch.setattr(SerialLine, "patience", 5)  # No reply is lost, so none need be given up.
    counts, _ = measure(Terminal(neuron(baud_error=baud_error)))
    np.testing.assert_equal(counts, expected)


def test_the_wrong_baud_rate_is_an_error():
    with pytest.raises(BitneuronError, match="check that it is the board's UART"):
        measure(Terminal(neuron(baud_error=0.3)))


@pytest.mark.parametrize("direction", ["up", "down"])
@pytest.mark.parametrize("kind", FAULTS)
def test_a_noisy_line_only_costs_retries(kind, direction, expected):
    counts, retries = measure(Terminal(neuron(), **{direction: faulty(kind, 0.008)}))
    np.testing.assert_equal(counts, expected)
    assert retries > 0


@pytest.mark.parametrize("direction", ["up", "down"])
@pytest.mark.parametrize("kind", FAULTS)
def test_a_line_that_goes_bad_keeps_the_points_before(kind, direction, expected):
    terminal = Terminal(neuron(), **{direction: faulty(kind, 0.9, after=200)})
    broken_off(terminal, expected, "check (the cable|that it is the board's UART)")


def test_a_line_that_passes_greetings_alone_is_given_up(expected):
    seen = count()
    terminal = Terminal(neuron(), up=lambda b: [0x82 if b == 0x80 and next(seen) > 5 else b])
    broken_off(terminal, expected, "10 replies in a row from .* were damaged")


def test_a_reset_in_mid_run_only_costs_retries(expected):
    counts, retries = measure(Terminal(neuron(), events=dict.fromkeys((90, 300), Terminal.reset)))
    np.testing.assert_equal(counts, expected)
    assert retries > 0


def test_another_design_loaded_in_mid_run_never_counts(expected):
    other = virtual_board(lambda: NeuronRig(leap=1), 3, name="neuron leap=1")
    terminal = Terminal(neuron(), events={150: lambda terminal: setattr(terminal, "board", other)})
    broken_off(terminal, expected, "holds neuron leap=1")


def test_an_unplugged_port_keeps_the_points_before(expected):
    broken_off(Terminal(neuron(), events={200: Terminal.unplug}), expected, "was it unplugged")


@pytest.mark.parametrize("command", ["sweep", "compare"])
def test_the_commands_write_the_points_from_before_an_unplugging(command, cli, tmp_path):
    with Terminal(neuron(), events={300: Terminal.unplug}) as terminal:
        status, _, errors = cli(
            command, "neuron", "--bits", 300, "--on", terminal.name, "--csv", tmp_path / "kept.csv"
        )
    assert status == 2
    assert "unplugged" in errors
    kept = list(csv.DictReader((tmp_path / "kept.csv").read_text().splitlines()))
    whole = sweep("neuron", bits=300)
    assert 0 < len(kept) < 768
    assert all(int(row["count"]) == whole[row["curve"]].counts[int(row["value"])] for row in kept)


def test_a_host_killed_in_mid_frame_leaves_nothing_that_the_next_one_sees(expected):
    # Two whole requests of the longest run, and half of a third.
    doomed = (
        "import serial, sys, time; port = serial.Serial(sys.argv[1], exclusive=True); "
        "port.write((b'\\x7f' * 22 + b'\\x80') * 2 + b'\\x55' * 11); time.sleep(100)"
    )
    with Terminal(neuron()) as terminal:
        with subprocess.Popen([sys.executable, "-c", doomed, terminal.name]) as host:
            try:
                while len(terminal.heard) < 57:
                    time.sleep(0.01)
                with pytest.raises(BitneuronError, match="another program is using it"):
                    open_runner(NeuronRig(), terminal.name)
            finally:
                host.kill()
        with open_runner(NeuronRig(), terminal.name) as runner:
            np.testing.assert_equal(runner.run(SETTINGS)["count"], expected)


def test_a_board_with_another_design_is_refused_by_name():
    with Terminal(neuron()) as terminal:
        for design in (load_design("relu-mux"), load_design("neuron", source="sobol")):
            with pytest.raises(BitneuronError, match=r"holds neuron \(hash [0-9a-f]{16}\), not"):
                open_runner(design.rig(), terminal.name)


def test_a_port_that_only_echoes_is_no_board():
    class Loopback(bytearray):
        write = bytearray.extend

        def read(self, count):
            data, self[:] = bytes(self), b""
            return data

    with pytest.raises(BitneuronError, match="answers with noise"):
        measure(Terminal(Loopback()))


def test_a_silent_port_is_no_board():
    with pytest.raises(BitneuronError, match="does not answer"):
        measure(Terminal(neuron(), down=lambda byte: []))
