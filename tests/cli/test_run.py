import numpy as np
import pytest
from amaranth import Const
from amaranth.lib.wiring import Out

from bitneuron import BitneuronError, Rig, circuit, faults, run, sweep


@circuit
def mixed(a, b):
    return {"grid": np.array([[a, b], [1 - a, 1 - b]]), "file": a * b}


def test_outputs_of_any_shapes_and_names_are_written_in_every_format(cli, tmp_path):
    (data := tmp_path / "rows.csv").write_text("a,b\n0,1\n1,1\n1,0\n")
    expected = [[0, 1, 1, 0, 0], [1, 1, 0, 0, 1], [1, 0, 0, 1, 0]]
    for name in ("out.csv", "out.npy", "out.npz"):
        assert cli("run", f"{__file__}:mixed", data, "-o", tmp_path / name) == (0, "", "")
    assert np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1).tolist() == expected
    assert np.load(tmp_path / "out.npy").tolist() == expected
    with np.load(tmp_path / "out.npz") as arrays:
        assert (arrays["grid"].shape, arrays["file"].tolist()) == ((3, 2, 2), [0, 1, 0])


def test_a_file_of_another_kind_is_not_replaced_by_csv(refused, tmp_path):
    (data := tmp_path / "rows.csv").write_text("a,b\n0,1\n")
    (book := tmp_path / "book.XLSX").write_text("mine")
    assert "not .xlsx" in refused("run", f"{__file__}:mixed", data, "-o", book)
    assert book.read_text() == "mine"


@pytest.mark.parametrize("seed", [None, 1.5])
def test_a_seed_is_a_whole_number(seed):
    with pytest.raises(BitneuronError, match="seed must be a whole number"):
        run(mixed, a=0.5, b=0.5, seed=seed)


@circuit(m=[[(0, 1)] * 3])
def scaled(m, y, gain=1):
    return gain * m[0, 2] * y


@circuit(x=[(0, 1)] * 2)
def total(x):
    return x.sum()


class Steady(Rig):
    def __init__(self):
        super().__init__({"count": Out(20)})

    def datapath(self, m):
        self.add_integrator(m, "integrator", Const(1), self.count)


@pytest.mark.parametrize("shape", [(2, 1, 3), (2, 3)])
def test_a_matrix_comes_in_its_own_shape_or_flat(shape):
    m = np.reshape([0, 0, 1, 1, 1, 0], shape)
    assert run(scaled, m=m, y=[1, 1]).tolist() == [1, 0]


def test_a_parameter_with_a_whole_default_takes_a_number_with_an_exponent():
    assert run(scaled, m=[0, 0, 1], y=1, gain="1e-3") == 0.001


def test_one_code_is_a_list_of_one():
    for values in (64, {"value": 64}):
        assert sweep("tanh", bits=8, values=values)["output"].values.tolist() == [64]


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (lambda: run(Steady), "Steady has no input"),
        (lambda: run(Steady, [0.5]), "Steady has no input"),
        (lambda: run(scaled, m=np.ones((3, 1)), y=1), "m must have 1 by 3 values a row"),
        (lambda: run(mixed, a=np.ma.masked_equal([0, 1], 1), b=1), "a must be .* not nan"),
        (lambda: run(mixed, {"a": [1]}, b=1), "give b in the data"),
        (lambda: run(total, {"x[1]": [0], "label": [1]}), r"takes 'x\[0\]', 'x\[1\]', and"),
        (lambda: run(mixed, a=1, c=1), "no input 'c': it takes 'a', 'b'"),
        (lambda: run(mixed, a=1, b=1, bits=1e3), "bits must be a whole number"),
        (lambda: faults("tanh", bits=1e3), "bits must be a whole number"),
        (lambda: sweep("tanh", seed=None), "seed must be a whole number"),
        (lambda: sweep("tanh", values=[0.5]), "value must be a whole number"),
        (lambda: sweep(mixed, values=[[1, 2], [3]]), "one code for each of 'a', 'b', not 1"),
        (lambda: sweep(mixed, values=[[1, 2], 3]), "one code for each of 'a', 'b', not 1"),
    ],
)
def test_mistaken_arguments_are_named(job, cause):
    with pytest.raises(BitneuronError, match=cause):
        job()
