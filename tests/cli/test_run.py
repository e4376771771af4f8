import numpy as np

from bitneuron import circuit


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
