"""How fast a campaign of faults runs, beside as many runs without faults."""

from functools import partial

import numpy as np

from benchmarks.timing import cpu_timed
from bitneuron import compile_network, load_design
from bitneuron.analyses.faults.campaign import Options, RigCampaign
from bitneuron.api.rows import sample_rows
from bitneuron.sim.fast import FastRunner
from bitneuron.support.text import TextTable
from tests.networks import trained

RUNS = 100


def _in_rig(name, design, data, bits) -> list[str]:
    rows = sample_rows(design, data, RUNS, 0)
    campaign = RigCampaign(design, rows, Options(seed=0), bits=bits, harness=True)
    flops = sum(map(len, campaign.targets.values()))
    table = {port: np.concatenate([column] * flops) for port, column in campaign.settings.items()}
    rig = design.rig()
    rig.shorten(bits)
    calm, _ = cpu_timed(partial(FastRunner(rig).run, table), runs=3)
    struck, _ = cpu_timed(partial(campaign.one_at_a_time, RUNS), runs=3)
    return [name, f"{flops:,}", f"{struck:.3f}", f"{calm:.3f}"]


def rigs() -> TextTable:
    """Every flip-flop of a network and of a block."""
    model = trained.digits(0)
    network = compile_network(model.pipeline, model.train, architecture="rate").network
    rows = [
        _in_rig("digits, 64-32-10", network, model.test, network.bits),
        _in_rig("relu-accumulator, 100,000 bits", load_design("relu-accumulator"), None, 100_000),
    ]
    headers = ["design", "flip-flops", "CPU seconds", "without faults"]
    return TextTable(f"Each flip-flop, the harness's too, in {RUNS} runs", headers, rows)


if __name__ == "__main__":
    print(rigs())
