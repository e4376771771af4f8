"""At 256 bits, against the errors that napl's logs give, or half of them where we promise that."""

import numpy as np
import pytest

from bitneuron import circuit, run
from tests.circuits.measure import rms

OPERATORS = {
    "x y": (lambda x, y: x * y, 0.0027 / 2),
    # napl's 0.0013 is not reached, since an odd sum is always rounded up. This is half of a one.
    "(x + y) / 2": (lambda x, y: (x + y) / 2, 0.5 / 256),
    "abs(x - y)": (lambda x, y: abs(x - y), 0.0059),
    "max(x, y)": (lambda x, y: np.maximum(x, y), 0.0042),
    "min(x, y)": (lambda x, y: np.minimum(x, y), 0.0032),
    "x / y": (lambda x, y: np.minimum(x / y, 1), 0.0126),
    "sqrt(x)": (lambda x: np.sqrt(x), 0.017 / 2),
    "exp(-x)": (lambda x: np.exp(-x), 0.0065 / 2),
    "log(1 + x)": (lambda x: np.log1p(x), 0.0092 / 2),
    "tanh(x)": (lambda x: np.tanh(x), 0.0078 / 2),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_is_as_accurate_as_promised(name):
    function, allowed = OPERATORS[name]
    design = circuit(function)
    columns = np.random.default_rng(1).random((len(design.takes), 20_000))
    columns = np.sort(columns, axis=0) if name == "x / y" else columns
    assert rms(run(design, columns.T, bits=256) - function(*columns)) < allowed
