import numpy as np
import pytest
from amaranth import Module

from bitneuron.hdl.rigs.neuron import NeuronRig
from bitneuron.sim.fast import FastRunner
from bitneuron.sim.runners.reference import AmaranthRunner
from bitneuron.sim.runners.runner import RunFailed
from bitneuron.support.errors import ParameterError
from tests.agreement import any_settings

ROW = {"seed": 0, "bits": 10, "value": 64, "preload": 5, "uniform": 0}


class Stuck(NeuronRig):
    def elaborate(self, platform):
        m = Module()
        m.d.sync += self.count.eq(self.count + 1)
        return m


@pytest.mark.parametrize("runner", [FastRunner, AmaranthRunner])
def test_a_rig_that_never_finishes_is_an_error(runner):
    with pytest.raises(RunFailed, match="Stuck did not raise done"):
        runner(Stuck()).run(ROW)


def test_a_row_gets_the_same_result_wherever_it_stands():
    rig, rng = NeuronRig(), np.random.default_rng(0)
    table = any_settings(rig, rng.integers(0, 400, 5000))
    order = rng.permutation(5000)[:3333]
    whole = FastRunner(rig, threads=2).run(table)["count"]
    part = FastRunner(rig, threads=1).run({name: column[order] for name, column in table.items()})
    assert (part["count"] == whole[order]).all()


def test_no_rows_give_no_results():
    assert FastRunner(NeuronRig()).run(ROW | {"value": []})["count"].shape == (0,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"value": 128}, "value must be from 0 to 127, not 128"),
        ({"seed": 2**70}, "seed must be from 0"),
        ({"seed": [1, 2], "value": [1, 2, 3]}, "one value for every row"),
        ({"gain": 1}, "the rig's settings are seed, bits"),
    ],
)
def test_bad_settings_are_refused(change, message):
    with pytest.raises(ParameterError, match=message):
        FastRunner(NeuronRig()).run(ROW | change)
