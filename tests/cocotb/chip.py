"""The check of a finished build: simulate the chip, drive its pins, and compare with `fast`."""

import pickle
import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from bitneuron import load_design
from bitneuron.api.boards import build
from bitneuron.boards.families import Gowin
from bitneuron.sim.fast import FastRunner
from bitneuron.support.tools import run_tool
from tests.agreement import any_settings
from tests.cocotb.icarus import run_bench

YOSYS_MODELS = Path(distribution("pyosys").locate_file("pyosys/share"))
_UNWANTED_MODELS = r"^module (SB_PLL40_\w+|rPLL)\b.*?^endmodule|\$error\(.*?;"


def _unpacked(made, folder):
    """The iCE40 bitstream itself as Verilog, with only its pins named."""
    (folder / "chip.bin").write_bytes(made.bitstream.read_bytes())
    assert run_tool(["iceunpack", "chip.bin", "chip.asc"], folder) is None
    pins = re.findall(r"^set_io .*\n", (made.folder / "top.pcf").read_text(), re.MULTILINE)
    (folder / "chip.pcf").write_text("".join(pins))
    package = made.board.platform().package.lower()
    icebox_vlog = [
        sys.executable,
        "-BP",
        "-Wignore",
        Path(__file__).with_name("bitstream_to_verilog.py"),
    ]
    command = [*icebox_vlog, "-d", package, "-p", "chip.pcf", "-n", "top", "-s", "chip.asc"]
    with (folder / "chip.v").open("w") as verilog:
        subprocess.run(command, cwd=folder, stdout=verilog, check=True)


def _synthesised(made, folder):
    """The netlist that nextpnr was given, as Verilog."""
    name = "top.syn.json" if isinstance(made.board.family, Gowin) else "top.json"
    (folder / "chip.json").write_bytes((made.folder / name).read_bytes())
    script = "read_json chip.json; splitnets; opt_clean -purge; write_verilog -noattr chip.v"
    assert run_tool(["yosys", "-q", "-p", script], folder) is None


def _cell_models(family, folder):
    """Yosys's models of the cells, less the empty PLLs and a line that Icarus 11 trips on.

    What is undefined in SPRAM is random, as on a chip. An unknown would spread through any LUT.
    """
    for path in (YOSYS_MODELS / family).glob("*"):
        if path.name == "cells_sim.v" or path.suffix == ".vh":
            text = re.sub(_UNWANTED_MODELS, "", path.read_text(), flags=re.MULTILINE | re.DOTALL)
            text = re.sub(r"(mem\[i\] =|DATAOUT <=) 16'bx", r"\1 $random", text)
            text = text.replace("always @(negedge POWEROFF) begin", "initial begin DATAOUT = 0;")
            (folder / path.name).write_text(text)
    return folder / "cells_sim.v"


def assert_runs_agree(made, runs, folder):
    """Check the build `made` against `fast`: on iCE40 its bitstream, and elsewhere its netlist.

    Each of `runs` is a design, its settings, and the damage to its first load of an image, if any.
    They are made in turn, on one chip. Returns how many loads each took.
    """
    family, platform = type(made.board.family).__name__.lower(), made.board.platform()
    folder.mkdir()
    (_unpacked if family == "ice40" else _synthesised)(made, folder)
    sources = [Path(__file__).with_name("plls.v"), _cell_models(family, folder), folder / "chip.v"]
    oscillator, job = f"{platform.default_clk}_0__io", folder / "job.pickle"
    job.write_bytes(pickle.dumps((runs, oscillator, platform.default_clk_frequency)))
    defines = [family, f"OSCILLATOR={oscillator}", "NO_ICE40_DEFAULT_ASSIGNMENTS"]
    arguments = [f"-I{folder}", *(f"-D{define}" for define in defines)]
    run_bench("bench_board", sources, "top", folder, {"BOARD_JOB": str(job)}, arguments)
    outcomes = pickle.loads(job.with_suffix(".out").read_bytes())
    for (design, settings, _), (results, identity, retries, _) in zip(runs, outcomes, strict=True):
        assert (identity, retries) == (made.identity, 0)
        expected = FastRunner(design.rig()).run(settings)
        assert any(column.any() for column in expected.values())
        np.testing.assert_equal(results, expected)
    return [loads for *_, loads in outcomes]


def assert_chip_agrees(design, board, folder, settings=None, **options):
    """Build any design for any board, check the chip against `fast`, and return the `Build`.

    By default the settings are random: a request that fills every copy, then one that does not.
    `options` go to `build`.
    """
    design = load_design(design)
    made = build(design, board, out=folder, **options)
    if settings is None:
        settings = any_settings(design.rig(), [200] * made.identity.copies + [37])
    assert_runs_agree(made, [(design, settings, None)], folder / "chip")
    return made
