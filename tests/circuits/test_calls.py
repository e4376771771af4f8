"""Blocks that are called inside a circuit get the streams that they need."""

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from bitneuron import BitneuronError, call, circuit, sweep
from bitneuron.hdl.bernstein import Bernstein
from bitneuron.hdl.correlation import Synchroniser
from bitneuron.hdl.dividers import CorrelatedDivider, GainesDivider, JkDivider
from bitneuron.hdl.fsm import Tanh
from bitneuron.hdl.gates import OrAdder, XorDifference
from bitneuron.hdl.square_root import SquareRoot
from tests.circuits.measure import outputs, rms, rows_for


class Unexplained(wiring.Component):
    a: In(1)
    b: In(1)
    either: Out(1)

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.either.eq(self.a | self.b)
        return m


class Either(Unexplained):
    def ideal(self, a, b):
        return a + b - a * b


CALLERS = {
    "the same input twice": lambda x, y: call(Either, x, x),
    "a constant": lambda x, y: call(Either, x * y, 0.3),
    "shared, from an input and a product": lambda x, y: call(XorDifference, x, x * y),
    "mirrored": lambda x, y: call(OrAdder, x / 2, y),
    "a flip-flop": lambda x, y: call(JkDivider, (1 + x) / 2, y),
    "cordiv": lambda x, y: call(CorrelatedDivider, x * y / 2, (1 + y) / 2),
    "its own sources": lambda x, y: call(GainesDivider, x / 4, (1 + y) / 2),
    "several streams of a port": lambda x, y: call(Bernstein, x, coefficients=[0, 1, 0, 1]),
    "in a copy": lambda x, y: call(Either, x, y) * call(Either, y, x * x),
    "after another": lambda x, y: call(Either, *[call(Either, x, y)] * 2),
    "on an array": lambda x, y: call(Either, np.stack([x, y]), x).mean(axis=0),
}


@pytest.mark.parametrize("function", CALLERS.values(), ids=CALLERS)
def test_a_called_block_follows_its_ideal(function):
    design = circuit(function)
    rows = rows_for(design, 100)
    wanted = function(*rows.T)
    np.testing.assert_allclose(design.reference(rows)[:, 0], wanted)
    # 16,384 fair bits have a deviation of 0.004, and a flip-flop's memory adds to that.
    assert rms(outputs(design, rows, 16_384)[0][:, 0] - wanted) < 0.012


def test_a_state_machine_gets_bits_that_are_independent_from_step_to_step():
    design = circuit(lambda x, y: call(Tanh, x * y - 0.5, states=4))
    x = np.prod(rows := rows_for(design, 100), axis=1) - 0.5
    law = np.tanh(2 * np.arctanh(x))  # Of four states; tanh(2x) is only near it.
    assert rms(outputs(design, rows, 65_536)[0][:, 0] - law) < 0.012
    assert rms(outputs(design.with_parameters(decorrelate=False), rows, 4096)[0][:, 0] - law) > 0.1


def test_without_the_handling_of_correlation_it_does_not():
    design = circuit(CALLERS["the same input twice"]).with_parameters(decorrelate=False)
    assert outputs(design, np.array([[0.5, 0]]), 1024)[0] == 0.5


def test_a_counting_block_keeps_even_streams_and_may_have_several_outputs():
    design = circuit(lambda x, y: (call(SquareRoot, x * y), *call(Synchroniser, x, y)))
    assert "Regenerator" not in str(design.explain())
    rows = rows_for(design)
    assert rms(outputs(design, rows, 1024)[0] - design.reference(rows)) < 0.005


def test_a_block_without_an_ideal_runs_and_is_only_measured():
    design = circuit(lambda x: call(Unexplained, x, x))
    assert design.reference(np.array([[0.5]])) is None
    assert outputs(design, np.array([[0.5]]), 16_384)[0] == pytest.approx(0.75, abs=0.015)
    assert sweep(design, bits=64).traces
    with pytest.raises(BitneuronError, match="Unexplained has no ideal"):
        design(0.5)


@pytest.mark.parametrize(
    ("function", "says"),
    [
        (lambda x: call(Either, x), "Either takes 'a', 'b', and is given 1"),
        (lambda x: call(Either, x, 2 * x), "takes b from 0 to 1, and is given 0 to 2"),
        (lambda x: call(Tanh, x, states=3), "states must be even"),
        (lambda x: call(Tanh, x, size=4), "unexpected keyword argument 'size'"),
        (lambda x: call(Tanh(), x), "copies of Tanh: call its class"),
    ],
)
def test_a_wrong_call_is_refused_at_its_line(function, says):
    line = function.__code__.co_firstlineno
    with pytest.raises(BitneuronError, match=f"test_calls.py, line {line}: .*{says}"):
        circuit(function).rig()
