"""Which taps give an LFSR its full period, by the order of x modulo their polynomial."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations
from math import isqrt

import numpy as np

MAX_LFSR_STAGES = 64


@cache
def _primes(stages: int) -> frozenset[int]:
    """The prime factors of 2^`stages` - 1.

    Those that divide no smaller such number are 1 modulo `stages`, so few need be tried.
    """
    primes = {p for part in range(2, stages) if stages % part == 0 for p in _primes(part)}
    rest = 2**stages - 1
    for prime in primes:
        while rest % prime == 0:
            rest //= prime
    stride = stages << stages % 2
    tried = np.arange(1 + stride, isqrt(rest) + 1, stride, dtype=np.uint64)
    for factor in tried[np.uint64(rest) % tried == 0].tolist():
        while rest % factor == 0:
            primes.add(factor)
            rest //= factor
    return frozenset(primes | {rest} - {1})


def _power_of_x(exponent: int, polynomial: int) -> int:
    power, degree = 1, polynomial.bit_length() - 1
    for digit in f"{exponent:b}":
        # Over GF(2), squaring moves the coefficient of x^k to x^2k.
        power = int("0".join(f"{power:b}"), 2) << int(digit)
        while power >> degree:
            power ^= polynomial << power.bit_length() - 1 - degree
    return power


@cache
def is_maximal(taps: Sequence[int]) -> bool:
    """Whether x has the order 2^n - 1 modulo 1 + the sum of x^tap, where n is the highest tap."""
    polynomial, period = 1 + sum(1 << tap for tap in taps), 2 ** max(taps) - 1
    shorter = (period // prime for prime in _primes(max(taps)))
    return _power_of_x(period, polynomial) == 1 and all(
        _power_of_x(cycle, polynomial) != 1 for cycle in shorter
    )


def maximal_taps(stages: int) -> Iterator[tuple[int, ...]]:
    """Every maximal set of taps: the fewest first, and of those the highest first."""
    for count in range(1, stages, 2):
        candidates = ((stages, *rest) for rest in combinations(range(stages - 1, 0, -1), count))
        yield from filter(is_maximal, candidates)
