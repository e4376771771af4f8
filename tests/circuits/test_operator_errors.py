"""At 256 bits, against the errors that napl's logs give, or half of them where we promise that."""

import numpy as np
import pytest

from benchmarks.circuits import OPERATORS, error
from bitneuron import circuit

ALLOWED = {
    "x y": 0.0027 / 2,
    "(x + y) / 2": 0.0013,
    "abs(x - y)": 0.0059,
    "max(x, y)": 0.0042,
    "min(x, y)": 0.0032,
    "x / y": 0.0126,
    "sqrt(x)": 0.017 / 2,
    "exp(-x)": 0.0065 / 2,
    "log(1 + x)": 0.0092 / 2,
    "tanh(x)": 0.0078 / 2,
}


@pytest.mark.parametrize(("name", "function"), {row[0]: row[1] for row in OPERATORS}.items())
def test_an_operator_is_as_accurate_as_promised(name, function):
    design = circuit(function)
    columns = np.random.default_rng(1).random((len(design.takes), 20_000))
    columns = np.sort(columns, axis=0) if name == "x / y" else columns
    assert error(design, function, columns) < ALLOWED[name]
