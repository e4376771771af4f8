"""Yosys, nextpnr and their kin, as pip installs them, and other programs."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

SYNTHESISING = "synthesising (first use: 1 min)"
BEFORE_SYNTHESIS = "proc; splitnets"
"""Yosys 0.71 stops if a wire is named as a bit of another, as Amaranth names an array's fields."""

# Yosys recurses once for each cell in a chain, and a long shift register exhausts the half
# megabyte of stack that WebAssembly gets by default. Only the pages that are used take memory.
_LAUNCH = """
import sys, threading, wasmtime

class Config(wasmtime.Config):
    def __init__(self):
        super().__init__()
        self.max_wasm_stack = 192 << 20
        wasmtime._ffi.wasmtime_config_async_stack_size_set(self.ptr(), 192 << 20)

wasmtime.Config = Config
threading.stack_size(255 << 20)
import {module} as tool
sys.exit(tool.{function}())
"""


def installed(tool: str) -> EntryPoint | None:
    """The script that runs a tool, if there is one."""
    scripts = entry_points(group="console_scripts")
    return next((script for script in scripts if script.name in (f"yowasp-{tool}", tool)), None)


def launcher(tool: str) -> list[str]:
    """The command that starts a pip-installed tool, less its arguments."""
    script = installed(tool)
    assert script is not None
    return [sys.executable, "-P", "-c", _LAUNCH.format(module=script.module, function=script.attr)]


def run_program(
    command: Sequence[str], folder: Path, seconds: float | None = None
) -> tuple[int, list[str]]:
    """A program's status and the lines that it printed. It ends when this process does.

    After `seconds` it is stopped, with `subprocess.TimeoutExpired`.
    """
    guarded = [sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py")), *command]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        with subprocess.Popen(
            guarded, cwd=folder, stdin=subprocess.PIPE, stdout=output, stderr=output
        ) as guard:
            status = guard.wait(seconds)
        output.seek(0)
        return status, [line.strip() for line in output if line.strip()]


def run_tool(command: Sequence[str], folder: Path, seconds: float | None = None) -> str | None:
    """Run a pip-installed tool in `folder`. If it fails or overruns, return why."""
    tool, *arguments = command
    # Once ABC has run, what Yosys says reaches only its log.
    if tool == "yosys" and "-l" not in arguments:
        arguments = ["-l", "yosys.log", *arguments]
    try:
        status, lines = run_program([*launcher(tool), *arguments], folder, seconds)
    except subprocess.TimeoutExpired:
        return f"{tool} did not finish in {seconds:,.0f} s, in {folder}"
    if status == 0:
        return None
    if tool == "yosys" and (log := folder / arguments[arguments.index("-l") + 1]).exists():
        lines += [line for line in log.read_text(errors="replace").splitlines() if "ERROR:" in line]
    causes = [line for line in lines if "ERROR" in line] or lines[-1:]
    return f"{tool} failed in {folder}: {causes[0] if causes else f'status {status}'}"
