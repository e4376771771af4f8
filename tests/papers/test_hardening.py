from pkgutil import resolve_name

import numpy as np
import pytest

import bitneuron
from bitneuron.papers.reproduce import SECTIONS
from bitneuron.papers.yoshioka import hardening


def test_the_binary_relu_is_one():
    rows = [[-1, -0.5, 0.25, 0.75], [0.5, 0.5, -0.25, 0.75]]
    np.testing.assert_array_equal(bitneuron.run(hardening.BinaryRelu(), rows), [0, 0.375])


def test_hardening_leaves_no_harm_from_one_flip():
    (table,) = resolve_name(SECTIONS["hardening"])(1).tables
    flip_flops = {name: int(count) for name, _, count, _, _ in table.rows}
    assert flip_flops["relu-apc, hardened"] >= 3 * flip_flops["relu-apc"] > 0
    one_flip = {name: float(harm) for name, _, _, harm, _ in table.rows}
    assert [harm for name, harm in one_flip.items() if "hardened" in name] == [0, 0, 0]
    assert 0 < 5 * one_flip["relu-apc"] < one_flip["relu-accumulator"]
    # Each of the 7 bits is as likely to be struck, and is worth half of the one above.
    expected = np.sqrt(np.mean(4.0 ** -np.arange(1, 8)))
    assert one_flip["binary, 8 bits"] == pytest.approx(expected, rel=0.01)
