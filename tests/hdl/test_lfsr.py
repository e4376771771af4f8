from itertools import combinations
from math import prod

import numpy as np
import pytest

from bitneuron.hdl.lfsr import LEAP, Lfsr
from bitneuron.hdl.polynomials import _primes
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.support.errors import ParameterError

IDENTITY = np.eye(39, dtype=np.int64)


def stepped(register, states):
    """The RTL's next states, in the simulator's own order of state bits."""
    machine = Machine(Kernel(register), len(states))
    machine.state = states.astype(np.uint8)
    machine.set("en", 1)
    machine.step()
    return machine.state.astype(np.int64)


def power(matrix, exponent):
    result = np.eye(len(matrix), dtype=np.int64)
    for bit in f"{exponent:b}":
        result = result @ result % 2
        if bit == "1":
            result = result @ matrix % 2
    return result


def is_maximal(matrix):
    period, identity = 2 ** len(matrix) - 1, np.eye(len(matrix))
    cycles = [(power(matrix, period // k) == identity).all() for k in (1, *_primes(len(matrix)))]
    return cycles[0] and not any(cycles[1:])


def is_prime(n):
    """Miller and Rabin's test, which these bases make exact below 2^64."""
    twos, bases = ((n - 1) & (1 - n)).bit_length() - 1, (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)
    chains = ([pow(a, (n - 1) >> k, n) for k in range(twos, 0, -1)] for a in bases)
    return n in bases or all(chain[0] == 1 or n - 1 in chain for chain in chains)


@pytest.mark.parametrize("stages", range(2, 65))
def test_every_length_has_a_default_whose_rtl_has_the_maximal_order(stages):
    period, primes = 2**stages - 1, _primes(stages)
    assert all(map(is_prime, primes))
    assert pow(prod(primes), stages, period) == 0 == period % prod(primes)
    assert is_maximal(stepped(Lfsr(stages=stages, leap=1), np.eye(stages)))


@pytest.mark.parametrize(("stages", "primitive"), [(4, 2), (6, 6), (8, 16), (9, 48)])
def test_just_the_primitive_polynomials_are_taken(stages, primitive):
    """There are phi(2^n - 1) / n of them."""
    taken = 0
    for taps in (t for k in range(stages) for t in combinations(range(1, stages), k)):
        try:
            taken += Lfsr(stages=stages, taps=taps).stages == stages
        except ParameterError as error:
            assert "full period" in str(error)
    assert taken == primitive


@pytest.mark.parametrize("leap", [1, LEAP])
def test_the_transition_matrix_of_the_rtl_has_the_maximal_order(leap):
    matrix = stepped(Lfsr(leap=leap), IDENTITY)
    states = np.random.default_rng(0).integers(0, 2, (1000, 39))
    assert (stepped(Lfsr(leap=leap), states) == states @ matrix % 2).all()
    assert is_maximal(matrix)


def test_the_proof_fails_for_a_wrong_tap_and_for_a_leap_of_seven():
    wrong = Lfsr()
    wrong.taps = 39, 34
    assert not is_maximal(stepped(wrong, IDENTITY))
    assert not is_maximal(power(stepped(Lfsr(leap=1), IDENTITY), 7))


def test_a_leap_is_that_many_shifts():
    assert (stepped(Lfsr(), IDENTITY) == power(stepped(Lfsr(leap=1), IDENTITY), LEAP)).all()


def test_a_leap_that_shortens_the_period_is_refused():
    with pytest.raises(ParameterError, match="period by 7"):
        Lfsr(leap=14)


def test_no_seed_of_a_small_register_stops_it():
    machine = Machine(Kernel(Lfsr(stages=7), recorded=["state"]), 34)
    machine.set("seed", [0, 2**32 - 1, *(1 << k for k in range(32))])
    machine.set("en", 1)
    machine.set("load", 1)
    machine.step()
    machine.set("load", 0)
    states = machine.step(127)["state"]
    assert (np.arange(1, 128) == np.sort(states, axis=0).T).all()


def test_the_default_is_the_papers_length_with_two_taps():
    assert Lfsr().taps == (39, 35)
