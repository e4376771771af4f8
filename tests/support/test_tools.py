"""Tools end with the process that started them, and their failures have causes."""

import os
import signal
import subprocess
import sys

import pytest

from bitneuron import BitneuronError
from bitneuron.support.tools import run_program, run_tool, run_yosys

pytestmark = pytest.mark.timeout(300)

# It holds the pipe `alive` open, so the other end reads nothing more once it has gone.
SLEEPER = "import time; alive = open('alive', 'w'); print(file=alive, flush=True); time.sleep(999)"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGINT])
def test_a_program_ends_when_its_caller_is_killed(number, tmp_path):
    os.mkfifo(tmp_path / "alive")
    call = "import sys; from bitneuron.support.tools import *; run_program(sys.argv[1:], Path())"
    command = [sys.executable, "-c", call, sys.executable, "-c", SLEEPER]
    with subprocess.Popen(command, cwd=tmp_path) as caller, (tmp_path / "alive").open() as alive:
        assert alive.readline() == "\n"
        caller.send_signal(number)
        assert alive.read() == ""


def test_a_program_that_overruns_is_stopped(tmp_path):
    with pytest.raises(subprocess.TimeoutExpired):
        run_program([sys.executable, "-c", SLEEPER], tmp_path, 0.1)


def test_a_program_that_the_system_kills_is_said_to_be(tmp_path):
    status, lines = run_program(["sh", "-c", "kill -9 $$"], tmp_path)
    assert status
    assert lines == ["ERROR: ended by SIGKILL, as when memory runs out"]


def test_yosys_gives_its_cause_even_after_abc_has_run(tmp_path):
    (tmp_path / "it.v").write_text("module it(input a, b, output y); assign y = a ^ b; endmodule")
    script = "read_verilog it.v; synth_ice40; read_verilog missing.v"
    assert "missing.v" in run_tool(["yosys", "-q", "-p", script], tmp_path)


def test_yosys_has_the_stack_for_a_long_shift_register(tmp_path):
    (tmp_path / "it.v").write_text(
        "module it(input c, i, output reg [9999:0] q); always @(posedge c) q <= {i, q[9999:1]}; "
        "endmodule"
    )
    script = "read_verilog it.v; proc; simplemap; techmap -map +/ice40/ff_map.v"
    assert run_tool(["yosys", "-q", "-p", script], tmp_path) is None


def test_a_script_gives_its_new_files_or_its_error():
    inputs = {"lib/it.v": "module it(input a, output y); assign y = a; endmodule"}
    done = run_yosys("read_verilog lib/it.v; write_rtlil it.il", inputs)
    assert b"module \\it" in done.output("it.il")
    with pytest.raises(BitneuronError, match=r"Yosys failed: .*missing\.v"):
        run_yosys("read_verilog missing.v", inputs).output("it.il")


def test_a_limit_on_virtual_memory_gets_one_clear_line(tmp_path):
    """WebAssembly reserves more addresses than that."""
    build = f"{sys.executable} -m bitneuron build and --copies 1 --clock 18"
    command = ["sh", "-c", f"ulimit -v 3000000; exec {build}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "ulimit -v unlimited" in line
