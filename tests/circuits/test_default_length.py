import json

import numpy as np
import pytest

import bitneuron
from bitneuron.cli import main


def ratio(x, y):
    return x / y


def test_the_stream_is_lengthened_until_the_results_on_the_rows_are_right():
    divider = bitneuron.circuit(y=(0.01, 1))(ratio)
    x, y = np.array([[0.1, 0.25, 0.3, 0.5], [0.9, 0.5, 0.6, 0.9]])
    assert bitneuron.run(divider, x=x, y=y) == pytest.approx(x / y, abs=0.05)
    assert bitneuron.run(divider, x=x, y=y, bits=256) != pytest.approx(x / y, abs=0.1)


def test_the_command_says_which_length_it_used(tmp_path, capsys):
    source, table = tmp_path / "c.py", tmp_path / "c.csv"
    source.write_text("import bitneuron\nf = bitneuron.circuit(y=(0.01, 1))(lambda x, y: x / y)")
    table.write_text("x,y\n0.1,0.9\n0.3,0.6\n")
    assert main(["run", f"{source}:f", str(table), "--json"]) == 0
    printed = capsys.readouterr()
    bits = json.loads(printed.out)["bits"]
    assert bits > 256 and f"{bits:,} bits" in printed.err


def test_an_error_that_is_small_only_beside_the_whole_range_is_refused():
    exp = bitneuron.circuit(x=(-10, 10))(lambda x: np.exp(x))
    with pytest.raises(bitneuron.BitneuronError, match=r"at x = 0\.5, and should be 1\.649: its"):
        bitneuron.run(exp, x=[0.5, 9.9])


def test_a_result_of_zero_is_not_held_to_a_relative_error():
    product = bitneuron.circuit(x=(-1, 1), y=(-1, 1))(lambda x, y: x * y)
    assert bitneuron.run(product, x=0, y=0.3) == pytest.approx(0, abs=0.005)


def test_inputs_that_are_too_coarse_are_named_since_no_length_mends_them():
    @bitneuron.circuit(x=(0, 1e4))
    def foot(x):
        return np.minimum(x, 1)

    with pytest.raises(bitneuron.BitneuronError, match="inputs of 12 bits are too coarse"):
        bitneuron.run(foot, x=0.5)


def test_a_column_that_is_named_as_a_parameter_is_refused_unless_ignored():
    biased, table = bitneuron.circuit(lambda x, b=0: x / 2 + b), {"x": [0.5], "b": [0.25]}
    with pytest.raises(bitneuron.BitneuronError, match="a column b, but that is a parameter"):
        bitneuron.run(biased, table)
    assert bitneuron.run(biased, table, ignore="b") == pytest.approx([0.25], abs=0.01)
