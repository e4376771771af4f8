"""Two ways to run a test bench on a block. With WAVES=1, each leaves a waveform in build/waves."""

import os
import shutil
from pathlib import Path

import pytest
from amaranth.sim import Simulator
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from bitneuron.hdl.export import module_name, to_verilog


@pytest.fixture
def waves(request):
    """Where the waveform goes, less its suffix, or None."""
    if os.environ.get("WAVES") != "1":
        return None
    folder = Path("build/waves").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{request.path.stem}-{request.node.name}".replace("test_", "")


@pytest.fixture
def on_amaranth(waves):
    """Runs the async function `bench` on Amaranth's simulator."""

    def run(block, bench):
        simulator = Simulator(block)
        simulator.add_clock(10e-9)
        simulator.add_testbench(bench)
        if waves:
            with simulator.write_vcd(f"{waves}.vcd"):
                simulator.run()
        else:
            simulator.run()

    return run


@pytest.fixture
def on_cocotb(request, tmp_path, waves):
    """Exports the block as Verilog, and runs the calling file's cocotb tests on it in Icarus."""

    def run(block):
        source, top = tmp_path / "block.v", module_name("block")
        source.write_text(to_verilog(block, "block"))
        icarus = get_runner("icarus")
        common = {"hdl_toplevel": top, "build_dir": tmp_path, "waves": bool(waves)}
        icarus.build(sources=[source], timescale=("1ns", "1ps"), **common)
        ran, failed = get_results(icarus.test(f"tests.benches.{request.path.stem}", **common))
        if waves:
            shutil.copy(tmp_path / f"{top}.fst", f"{waves}.fst")
        assert ran > 0
        assert failed == 0

    return run
