import numpy as np
import pytest
from amaranth import Module, signed
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from bitneuron import BitneuronError, load_design
from bitneuron.designs.plain import RESETTING, PlainPorts
from bitneuron.sim.fast import Machine
from bitneuron.sim.fast.runner import play


class Adder(wiring.Component):
    step: In(signed(4))
    rst: In(ArrayLayout(1, 2))
    key: In(64)
    total: Out(signed(8), init=5)

    def elaborate(self, platform):
        m = Module()
        m.d.sync += self.total.eq(self.total + self.step + 1)
        return m


def stimulus(tmp_path, text, clocks=None):
    (tmp_path / "in.csv").write_text(text)
    return PlainPorts(load_design(Adder)).stimulus(tmp_path / "in.csv", clocks)


def test_the_first_row_is_the_first_clock_after_the_reset(tmp_path):
    rows = f"key,rst[1],rst[0],step\n{2**64 - 1},0,1,-8\n3,1,1,2\n0,0,0,0\n"
    given = stimulus(tmp_path, rows)
    assert given.inputs["key"].tolist() == [2**64 - 1, 3, 0]
    assert given.inputs["rst"].tolist() == [[1, 0], [1, 1], [0, 0]]
    ports = PlainPorts(load_design(Adder))
    play(machine := Machine(ports.kernel(recorded=list(ports.outputs))), RESETTING)
    inputs = {name: values[:, np.newaxis] for name, values in given.inputs.items()}
    assert machine.step(given.clocks, inputs)["total"].ravel().tolist() == [5, -2, 1]
    assert stimulus(tmp_path, rows, clocks=2).inputs["step"].tolist() == [-8, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("step,rst[0],rst[1],key\n8,0,0,0\n", "row 2, column 'step'.* from -8 to 7, not '8'"),
        ("step,rst[0],rst[1],key\n0,0,0.5,0\n", "whole numbers"),
        (f"step,rst[0],rst[1],key\n0,0,0,{2**64}\n", "whole numbers"),
        ("step,rst[0],rst[1],key\n0,0,0,1.2345678901234567e18\n", "whole numbers"),
        ("step,rst[0],key\n0,0,0\n", r"no column 'rst\[1\]'"),
        ("step,rst[0],rst[1],key,time\n0,0,0,0,0\n", "'time', which is no input"),
        ("0,0,0,0\n", "no column 'step'"),
    ],
)
def test_a_stimulus_that_does_not_fit_is_refused(tmp_path, text, cause):
    with pytest.raises(BitneuronError, match=cause):
        stimulus(tmp_path, text)


def test_a_built_in_design_is_its_bare_block():
    tanh = PlainPorts(load_design("tanh"))
    assert tanh.stimulus([[1], [0]]).inputs["i"].tolist() == [1, 0]
