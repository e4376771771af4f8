"""Runs cocotb benches under Icarus Verilog."""

import json

import numpy as np
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from bitneuron.hdl.export import module_name, to_verilog
from bitneuron.sim.runners.runner import Runner


def run_bench(bench, sources, top, folder, env, build_args=("-g2005",)):
    """Build `sources` in `folder` and run the cocotb module `tests.cocotb.<bench>` on them."""
    icarus = get_runner("icarus")
    # Under later standards, Amaranth's `always @*` outputs stay X until an input changes.
    icarus.build(
        sources=sources,
        hdl_toplevel=top,
        build_dir=folder,
        build_args=list(build_args),
        timescale=("1ns", "1ps"),
    )
    # cocotb would otherwise load pytest, and have it rewrite every module that the bench imports.
    env = env | {"COCOTB_REWRITE_ASSERTION_FILES": ""}
    results = icarus.test(f"tests.cocotb.{bench}", top, build_dir=folder, extra_env=env)
    ran, failed = get_results(results)
    assert ran > 0
    assert failed == 0


class IcarusRunner(Runner):
    """A rig's exported Verilog as a runner."""

    def __init__(self, rig, folder):
        super().__init__(rig)
        self.folder = folder

    def _measure(self, settings, progress):
        verilog, job = self.folder / "rig.v", self.folder / "job.json"
        verilog.write_text(to_verilog(self.rig, "rig"))
        rows = [
            {
                name: settings[name][row].tolist()
                if name in self.rig.loaded
                else port.to_word(settings[name][row])
                for name, port in self.settings.items()
            }
            for row in range(len(settings["bits"]))
        ]
        job.write_text(json.dumps([rows, list(self.results)]))
        run_bench("bench_rig", [verilog], module_name("rig"), self.folder, {"RIG_JOB": str(job)})
        words = json.loads(job.with_suffix(".out").read_text())
        yield (
            np.arange(len(rows)),
            {
                name: np.array([port.from_word(row[name]) for row in words])
                for name, port in self.results.items()
            },
        )
