"""Yosys, nextpnr and their kin, as pip installs them."""

import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

SYNTHESISING = "synthesising (first use: 1 min)"
BEFORE_SYNTHESIS = "proc; splitnets"
"""Without this, ABC9 can give two bits of wide wires one name, on which Yosys 0.71 stops."""


def installed(tool: str) -> EntryPoint | None:
    """The script that runs a tool, if there is one."""
    scripts = entry_points(group="console_scripts")
    return next((script for script in scripts if script.name in (f"yowasp-{tool}", tool)), None)


def run_tool(command: Sequence[str], folder: Path, seconds: float | None = None) -> str | None:
    """Run a pip-installed tool in `folder`. If it fails or overruns, return why."""
    tool, *arguments = command
    script = installed(tool)
    assert script is not None
    call = f"import sys, {script.module} as tool; sys.exit(tool.{script.attr}())"
    try:
        result = subprocess.run(
            [sys.executable, "-P", "-c", call, *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return f"{tool} did not finish in {seconds:,.0f} s, in {folder}"
    if result.returncode == 0:
        return None
    lines = (result.stdout + result.stderr).splitlines()
    causes = [line for line in lines if "ERROR" in line] or lines[-1:]
    return f"{tool} failed in {folder}: {causes[0] if causes else f'status {result.returncode}'}"
