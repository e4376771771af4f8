import os
import select
import subprocess
import sys
import termios

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitneuron import load_design, open_runner, sweep
from bitneuron.cli.live_picture import picture, plain
from bitneuron.sim.live import Live

NEURON = load_design("neuron")


@pytest.fixture(scope="module")
def runner():
    return open_runner(NEURON.rig())


@settings(max_examples=10)
@given(st.integers(5, 200))
def test_passes_add_up_the_sweeps_of_successive_seeds(runner, points):
    live = Live(NEURON, runner, bits=40, seed=7)
    while live.passes < 2:
        live.measure(points)
    sweeps = [[trace.counts for trace in sweep(NEURON, bits=40, seed=s).traces] for s in (7, 8)]
    np.testing.assert_equal(live.ones, np.sum(sweeps, axis=0))


def test_the_outline_comes_first_and_the_curves_sharpen(runner):
    live = Live(NEURON, runner)
    live.measure(4)
    assert live.values[live.runs[0] > 0].tolist() == [0, 32, 64, 96]
    live.measure(128)
    rough = live.distance_from_theory(5)
    for _ in range(15):
        live.measure(128)
    assert live.distance_from_theory(5) == pytest.approx(rough / 4, rel=0.3)


def test_the_picture_puts_the_chosen_line_on_the_diagonal(runner):
    live = Live(NEURON, runner, bits=50_000)
    live.choose("linear")
    live.measure(128)
    texts = picture(live, 35, 91)
    dots = [text for text in texts if "\u2800" < text.text <= "\u28ff"]
    assert {dot.curve for dot in dots} == {5}
    assert {dot.column for dot in dots} == set(range(6, 70))
    assert all(abs((32 - dot.row) - (dot.column - 6) / 2) < 1.5 for dot in dots)
    assert max(map(len, plain(texts).splitlines())) <= 91


def test_without_a_terminal_any_runner_prints_the_same_picture(cli):
    arguments = "live", "neuron", "--bits", 16, "--curve", "t=3", "--passes", 2
    status, output, _ = cli(*arguments)
    assert (status, output) == cli(*arguments, "--on", "virtual")[:2]
    assert "16 bits a run, passes: 2" in output


def test_an_unknown_curve_is_refused(refused):
    assert "choose from t=1" in refused("live", "neuron", "--curve", "t=9")


@pytest.mark.timeout(120)
def test_keys_change_the_length_and_the_threshold():
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (30, 100))
    env = os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8"}
    command = [sys.executable, "-m", "bitneuron", "live", "neuron"]
    with subprocess.Popen(command, stdin=slave, stdout=slave, env=env) as live:

        def press(keys, until):
            os.write(master, keys)
            shown = b""
            while until not in shown:
                assert select.select([master], [], [], 60)[0], shown
                shown += os.read(master, 1 << 16)
            return shown

        try:
            press(b"", b"q quit")
            press(b"\x1bOB\x1bOB\x1bOC", b"256")
            for _ in range(20):
                press(b"", "⣀".encode()[:1])
            press(b" ", b"go on")
            last = press(b"q", b"0.5   ").rpartition(b"neuron: ")[2]
            assert live.wait(30) == 0
        finally:
            live.kill()
    assert last.startswith(b"256 bits a run")
    assert b">t=2" in last
