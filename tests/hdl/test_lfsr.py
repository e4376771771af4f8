from math import isqrt, prod

import numpy as np
import pytest

from bitneuron.hdl.lfsr import LEAP, Lfsr
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.support.errors import ParameterError

PERIOD = 2**39 - 1
PRIMES = (7, 79, 8191, 121369)
IDENTITY = np.eye(39, dtype=np.int64)


def stepped(register, states):
    """The RTL's next states, in the simulator's own order of state bits."""
    machine = Machine(Kernel(register), len(states))
    machine.state = states.astype(np.uint8)
    machine.set("en", 1)
    machine.step()
    return machine.state.astype(np.int64)


def power(matrix, exponent):
    result = IDENTITY
    for bit in f"{exponent:b}":
        result = result @ result % 2
        if bit == "1":
            result = result @ matrix % 2
    return result


def is_maximal(matrix):
    cycles = [(power(matrix, PERIOD // factor) == IDENTITY).all() for factor in (1, *PRIMES)]
    return cycles == [True, False, False, False, False]


def test_the_factors_of_the_period_are_prime():
    assert prod(PRIMES) == PERIOD
    assert all(prime % k for prime in PRIMES for k in range(2, isqrt(prime) + 1))


@pytest.mark.parametrize("leap", [1, LEAP])
def test_the_transition_matrix_of_the_rtl_has_the_maximal_order(leap):
    matrix = stepped(Lfsr(leap=leap), IDENTITY)
    states = np.random.default_rng(0).integers(0, 2, (1000, 39))
    assert (stepped(Lfsr(leap=leap), states) == states @ matrix % 2).all()
    assert is_maximal(matrix)


def test_the_proof_fails_for_a_wrong_tap_and_for_a_leap_of_seven():
    assert not is_maximal(stepped(Lfsr(feedback=34), IDENTITY))
    assert not is_maximal(power(stepped(Lfsr(leap=1), IDENTITY), 7))


def test_a_leap_is_that_many_shifts():
    assert (stepped(Lfsr(), IDENTITY) == power(stepped(Lfsr(leap=1), IDENTITY), LEAP)).all()


def test_a_leap_that_shortens_the_period_is_refused():
    with pytest.raises(ParameterError, match="period by 7"):
        Lfsr(leap=14)


def test_no_seed_of_a_small_register_stops_it():
    machine = Machine(Kernel(Lfsr(stages=7, feedback=6), recorded=["state"]), 34)
    machine.set("seed", [0, 2**32 - 1, *(1 << k for k in range(32))])
    machine.set("en", 1)
    machine.set("load", 1)
    machine.step()
    machine.set("load", 0)
    states = machine.step(127)["state"]
    assert (np.arange(1, 128) == np.sort(states, axis=0).T).all()
