"""The exact law of the ones that a state machine emits on independent input bits.

A machine on random input is a Markov chain. With P its transition matrix and P(t) the same with
each move that emits a 1 weighted by exp(t), E exp(t count) is the start's row of P(t)^bits,
summed. Powers are taken by squaring, so the time grows with the logarithm of the length. For
a large machine on a short stream, it is quicker to take the steps one by one, with sparse matrices.
"""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from bitneuron.sim.fast.machine import cores
from bitneuron.sim.theory.arithmetic import count_chances
from bitneuron.sim.theory.banded import BandedLu
from bitneuron.sim.theory.chernoff import ChernoffLaw, Indices
from bitneuron.sim.theory.law import Law
from bitneuron.sim.theory.sparse_power import FLOOR, PowerIteration, in_lanes
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import ParameterError, require_range

State = TypeVar("State", bound=Hashable)
Chances = Callable[[Floats], Floats]
MAX_CHAIN_STATES = 256
MAX_REACHED = 1024
_ENTRIES_PER_BATCH = 1 << 15
_SETTLED = 1e-12
_LARGE_STATES = 64
"""A smaller machine is done too soon to gain from threads, or from compiling the sparse loop."""
_SPARSE_COST = 4
"""About how many multiplications of a dense product take as long as one of a sparse product."""
_STEPS_BETWEEN_CENTRING = 64
_STOPPING = 2**-30
_NARROW_BAND = 8
"""A banded solver is quicker while no move goes further than 1 / this of the states."""
_libraries = cache(ThreadpoolController)


class TooLarge(ParameterError):
    """A machine is too large for its law to be worked out."""


@dataclass(frozen=True, eq=False)
class Chain:
    """A Mealy machine that starts in state 0, and whose input symbols are independent.

    On the input symbol j, state s emits `output[s, j]` and moves to `next_state[s, j]`.
    `chances` gives the chance of each symbol at each point p. The constructors leave out
    states that cannot be reached and merge those that no input tells apart.
    """

    next_state: Integers
    output: Integers
    chances: Chances

    @classmethod
    def from_table(
        cls, next_state: ArrayLike, output: ArrayLike, start: int, chances: Chances | None = None
    ) -> Self:
        """The machine with these tables. By default each bit of a symbol is 1 with chance p."""
        moves, emitted = np.asarray(next_state, np.int64), np.asarray(output, np.int64)
        if moves.ndim != 2 or moves.shape != emitted.shape or not moves.size:
            raise ParameterError("next_state and output must be tables of the same shape")
        if moves.min() < 0 or moves.max() >= len(moves) or (emitted & ~1).any():
            raise ParameterError("next_state must hold row numbers, and output 0 or 1")
        require_range("start", start, 0, len(moves) - 1)
        if chances is None:
            if moves.shape[1].bit_count() != 1:
                raise ParameterError("the tables must have a column for each input pattern")
            ones = np.bitwise_count(np.arange(moves.shape[1]))
            chances = partial(count_chances, ways=np.eye(ones[-1] + 1)[ones])

        first, symbols = _distinct(np.concatenate([moves, emitted]).T)
        moves, emitted = moves[:, first], emitted[:, first]

        groups, count = np.zeros(len(moves), np.intp), 0
        while count <= groups.max():
            count = int(groups.max()) + 1
            members, groups = _distinct(np.column_stack([groups, emitted, groups[moves]]))
        table = np.stack([groups[moves], emitted], axis=-1)[members].tolist()
        reached = _explore(lambda s, j: table[s][j], int(groups[start]), len(first), len(table))
        return cls(*reached, lambda p: np.array([np.bincount(symbols, row) for row in chances(p)]))

    @classmethod
    def from_rule(
        cls, rule: Callable[[State, int], tuple[State, int]], start: State, ways: Floats
    ) -> Self:
        """The machine whose `rule` gives the next state and the output for a state and a symbol.

        `ways[j, k]` of the input patterns with k ones are the symbol j.
        Raises `TooLarge` if it reaches more than `MAX_REACHED`.
        """
        tables = _explore(rule, start, len(ways), MAX_REACHED)
        return cls.from_table(*tables, 0, partial(count_chances, ways=ways))

    @property
    def states(self) -> int:
        """How many states there are. The time that a law takes grows with the cube of this."""
        return len(self.next_state)

    def tractable(self) -> Self:
        """This chain, or `TooLarge` if its law would take too long."""
        if self.states > MAX_CHAIN_STATES:
            raise TooLarge(
                f"the machine has more than {MAX_CHAIN_STATES} states that behave differently"
            )
        return self

    def symbol_chances(self, p: ArrayLike) -> Floats:
        """The chance of each symbol, at each point of `p`."""
        points = np.atleast_1d(np.asarray(p, float))
        if not ((points >= 0) & (points <= 1)).all():
            raise ParameterError("a probability must be from 0 to 1")
        return self.chances(points)

    def matrices(self, chances: Floats) -> Floats:
        """The moves that emit 0, and those that emit 1: a matrix for each row of `chances`."""
        shape = 2, len(chances), self.states, self.states
        point, state = np.ogrid[: len(chances), : self.states, :1][:2]
        places = np.ravel_multi_index((self.output, point, state, self.next_state), shape)
        entries = np.broadcast_to(chances[:, np.newaxis], places.shape)
        sums = np.bincount(places.ravel(), entries.ravel(), prod(shape))
        return np.asarray(sums, float).reshape(shape)

    def law(self, p: ArrayLike, bits: int) -> Law:
        """The law of the count of ones in the first `bits` outputs, at each of `p`."""
        require_range("bits", bits, 0, 1 << 32)
        sparse_work = _SPARSE_COST * bits * self.next_state.size
        is_sparse = 0 < sparse_work < bits.bit_length() * self.states**3
        kind = _SparseLaw if is_sparse and self.states >= _LARGE_STATES else _DenseLaw
        return kind(self, self.symbol_chances(p), bits)

    def long_run(self, p: ArrayLike) -> Floats:
        """The share of ones in the output once the start is forgotten: after about 2^31 bits.

        With P the transition matrix and e = `_STOPPING`, e (I - (1 - e) P)^-1 takes the chain on by
        a random number of steps, whose mean is 1 / e. That also averages over the cycle of a
        periodic machine.
        """
        chances = self.symbol_chances(p)
        distances = self.next_state - np.arange(self.states)[:, np.newaxis]
        if self.states >= max(_LARGE_STATES, _NARROW_BAND * int(np.abs(distances).max())):
            return self._long_run_banded(chances, distances)

        def shares(batch: slice) -> Floats:
            zeros, ones = self.matrices(chances[batch])
            resolvent = (np.eye(self.states) - (1 - _STOPPING) * (zeros + ones)).swapaxes(1, 2)
            state = np.eye(self.states)[:, :1]
            for _ in range(2):
                state = np.linalg.solve(resolvent, state)
                state /= state.sum(axis=1, keepdims=True)
            return (state * ones).sum(axis=(1, 2))

        return _in_batches(self, len(chances), shares)

    def _long_run_banded(self, chances: Floats, distances: Integers) -> Floats:
        """The same where every move goes to a state with a near number, as in a counter."""
        width = int(np.abs(distances).max())
        band = np.zeros((self.states, 2 * width + 1, len(chances)))
        band[:, width] = 1
        np.subtract.at(band, (self.next_state, width - distances), (1 - _STOPPING) * chances.T)
        resolvent, state = BandedLu(band), np.eye(self.states)[:, :1]
        for _ in range(2):
            state = resolvent.solve(state)
            state /= state.sum(axis=0)
        chance_of_a_one = self.output @ chances.T
        return (state * chance_of_a_one).sum(axis=0)


def _in_batches(chain: Chain, points: int, job: Callable[[slice], Floats]) -> Floats:
    """`job` for a few of the points at a time, with its results joined along their last axis.

    A batch's matrices fit the CPU's cache. The cores take a batch each, which is quicker than
    BLAS's own threads on matrices of this size.
    """
    size = max(1, _ENTRIES_PER_BATCH // (chain.states * max(chain.next_state.shape)))
    batches = [slice(first, first + size) for first in range(0, max(points, 1), size)]
    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(cores()) as pool:
        parts = pool.map(job, batches) if chain.states >= _LARGE_STATES else map(job, batches)
        return np.concatenate(list(parts), axis=-1)


def _distinct(rows: Integers) -> tuple[Indices, Indices]:
    """The first of each kind of row, and the kind of every row."""
    words = np.ascontiguousarray(rows, ">u4").view(f"V{4 * rows.shape[1]}").ravel()
    _, first, kinds = np.unique(words, return_index=True, return_inverse=True)
    return first, kinds


def _explore[State: Hashable](
    rule: Callable[[State, int], tuple[State, int]], start: State, symbols: int, limit: int
) -> tuple[Integers, Integers]:
    """The tables of the states that `rule` reaches from `start`, numbered as they are met."""
    queue, numbers, table = [start], {start: 0}, []
    for state in queue:
        for symbol in range(symbols):
            target, bit = rule(state, symbol)
            if numbers.setdefault(target, len(queue)) == len(queue):
                queue.append(target)
            table.append((numbers[target], bit))
        if len(queue) > limit:
            raise TooLarge(f"the machine has more than {limit:,} states")
    next_state, output = np.array(table, np.int64).T.reshape(2, len(queue), symbols)
    return next_state, output


class _DenseLaw(ChernoffLaw):
    """A chain's law, by repeated squaring."""

    def __init__(self, chain: Chain, chances: Floats, bits: int) -> None:
        self.chain, self.chances, self.bits = chain, chances, bits
        # Where only one symbol can occur the count is certain, which `FLOOR` would blur.
        self.certain = np.count_nonzero(chances, axis=1) == 1
        mean, variance = self._mean_and_variance()
        super().__init__(np.clip(mean, 0, bits), np.where(self.certain, 0, variance))

    def _mean_and_variance(self) -> Floats:
        def moments(batch: slice) -> Floats:
            return np.array(_moments(self.chain.matrices(self.chances[batch]), self.bits))

        return _in_batches(self.chain, len(self.chances), moments)

    def _log_mgf(self, points: Indices, tilts: Floats) -> Floats:
        rates = self.mean[points] / max(self.bits, 1)
        weights = np.exp(tilts * [-rates, 1 - rates])
        return np.where(self.certain[points], 0, self._log_total(self.chances[points], weights))

    def _log_total(self, chances: Floats, weights: Floats) -> Floats:
        """log E of the product of `weights[0]` for each 0 emitted and `weights[1]` for each 1."""

        def log_total(batch: slice) -> Floats:
            tilted = weights[:, batch, np.newaxis, np.newaxis] * self.chain.matrices(chances[batch])
            return _log_power(tilted.sum(axis=0), self.bits)

        return _in_batches(self.chain, len(chances), log_total)


class _SparseLaw(_DenseLaw):
    """The same law, a step at a time."""

    def _moves(self) -> Integers:
        """Each move's state, next state and kind. Its kind is its output and then its symbol."""
        states, symbols = np.indices(self.chain.next_state.shape)
        kinds = self.chain.output * self.chances.shape[1] + symbols
        return np.column_stack([states.ravel(), self.chain.next_state.ravel(), kinds.ravel()])

    def _log_total(self, chances: Floats, weights: Floats) -> Floats:
        states, moves = self.chain.states, self._moves()

        def log_total(by_kind: Floats) -> Floats:
            return PowerIteration(moves, by_kind, size=states, summed=states).advance(self.bits)

        return in_lanes(log_total, np.hstack([*weights[..., np.newaxis] * chances]))

    def _mean_and_variance(self) -> Floats:
        """The row holds E c^0, E c^1 and E c^2 within each state, where c counts the ones.

        A move that emits a 1 takes c to c + 1, and c^2 to c^2 + 2c + 1. Every few steps the mean
        is taken out of c, so that the variance is no difference of huge terms.
        """
        states, moves, symbols = self.chain.states, self._moves(), self.chances.shape[1]
        ones = moves[moves[:, 2] >= symbols]
        entries = np.vstack(
            [
                *(moves + np.array([k * states, k * states, 0]) for k in range(3)),
                ones + np.array([0, states, 0]),
                ones + np.array([0, 2 * states, 0]),
                ones + np.array([states, 2 * states, symbols]),  # The kinds of twice the weight.
            ]
        )

        def moments(by_kind: Floats) -> Floats:
            iteration = PowerIteration(entries, by_kind, size=3 * states, summed=states)
            mean = np.zeros(len(by_kind))
            for done in range(0, self.bits, _STEPS_BETWEEN_CENTRING):
                iteration.advance(min(self.bits - done, _STEPS_BETWEEN_CENTRING))
                chance, first, second = iteration.row.reshape(3, states, -1)
                shift = first.sum(axis=0)
                second += shift * (shift * chance - 2 * first)
                first -= shift * chance
                mean += shift
            return np.array([mean, second.sum(axis=0)])

        return in_lanes(moments, np.hstack([self.chances, self.chances, 2 * self.chances]))


def _moments(matrices: Floats, bits: int) -> tuple[Floats, Floats]:
    """The mean and variance of the count.

    A stretch of 2^k steps has the transition matrix `moves`, and from each state the count's
    first two moments `own`; `ones` is `moves` weighted by the count. They are all taken about
    `centre`, the mean from state 0, so that the variance is no difference of huge numbers.
    """
    moves, ones = matrices.sum(axis=0), matrices[1]
    own = ones.sum(axis=2, keepdims=True).repeat(2, axis=2)
    rest = np.zeros_like(own)
    centre, mean = np.zeros((2, len(moves), 1, 1))

    def before(later: Floats) -> Floats:
        """The moments of the stretch followed by one with the moments `later`."""
        joined = own + moves @ later
        joined[..., 1:] += 2 * ones @ later[..., :1]
        return joined

    for k in range(bits.bit_length()):
        if k:
            own, centre = before(own), 2 * centre
            moves, ones = moves @ moves, moves @ ones + ones @ moves
        np.maximum(moves, FLOOR, out=moves)
        moves /= moves.sum(axis=2, keepdims=True)
        shift = own[:, :1, :1].copy()
        own[..., 1:] += shift * (shift - 2 * own[..., :1])
        own[..., :1] -= shift
        ones -= shift * moves
        ones[np.abs(ones) < FLOOR] = 0
        centre = centre + shift
        if bits >> k & 1:
            rest, mean = before(rest), mean + centre
    first, second = rest[:, 0].T
    return mean.ravel() + first, second - first**2


def _log_power(matrices: Floats, bits: int) -> Floats:
    """The logarithm of the sum of row 0 of each matrix to the power `bits`."""
    result, active = np.zeros(len(matrices)), np.arange(len(matrices))
    row = np.zeros_like(matrices[:, :1])
    row[..., 0] = 1
    scale = np.zeros(len(matrices))
    while bits and len(active):
        largest = matrices.max(axis=(1, 2), keepdims=True)
        matrices = np.maximum(matrices / largest, FLOOR)
        scale += np.log(largest.ravel())
        once, growth = _advance(row, matrices)
        twice, later = _advance(once, matrices)
        # Once the row is an eigenvector, each further factor only scales it.
        settled = (np.abs(twice - once) <= _SETTLED * once + 1e-100).all(axis=(1, 2))
        result[active] += np.where(
            settled, bits * scale + growth + (bits - 1) * later, bits % 2 * (scale + growth)
        )
        row = once if bits % 2 else row
        if settled.any():
            rest = ~settled
            active, row, matrices, scale = active[rest], row[rest], matrices[rest], scale[rest]
        if bits := bits // 2:
            matrices, scale = matrices @ matrices, 2 * scale
    return result


def _advance(row: Floats, matrices: Floats) -> tuple[Floats, Floats]:
    """`row` times `matrices`, scaled to add up to 1, and the logarithm of its sum."""
    moved = row @ matrices
    total = moved.sum(axis=2, keepdims=True)
    return np.maximum(moved / total, FLOOR), np.log(total.ravel())
