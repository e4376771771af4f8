import json

import numpy as np
import pytest

from bitneuron import core, export_core
from bitneuron.cores.bench import answers
from tests.cocotb.icarus import run_bench
from tests.cores.designs import Offsets, Sums
from tests.networks.iris import IRIS_NET

DESIGNS = {
    "overlapped rows": Sums(),
    "overlapped rows of several beats": Sums(count=65),
    "a classifier": IRIS_NET,
    "several beats each way": Offsets(labels=tuple(map(str, range(33)))),
}


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_a_core_bears_gaps_back_pressure_and_resets(design, tmp_path):
    made, top = core(design, bits=16), export_core(design, tmp_path / "core.v", bits=16)
    levels = [each.levels for each in made.takes]
    codes = np.random.default_rng(1).integers(levels, size=(6, len(levels)))
    codes[2, 3:] = 0
    packets = [made.inputs.pack(row) for row in codes]
    packets[2] = packets[2][:3]  # Of several beats, TLAST then comes early.
    (job := tmp_path / "job.json").write_text(json.dumps([packets, made.latency + made.interval]))
    run_bench("bench_core", [tmp_path / "core.v"], top, tmp_path, {"CORE_JOB": str(job)})
    runs = json.loads(job.with_suffix(".out").read_text())
    expected = [made.outputs.pack(row) for row in answers(made, codes)]
    assert [run["packets"] for run in runs] == [expected] * 4
    assert set(np.diff(runs[0]["ends"])) == {made.interval}
    assert runs[1]["ends"][0] > runs[0]["ends"][0] + 3 * made.interval
