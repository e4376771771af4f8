"""The law of the accumulator ReLU, whose state has no bound.

Away from x = 0 the accumulator's sign settles, and the output is then that of a plain chain: the
tanh for x > 0, and alternation for x < 0. The law is that chain's, plus what the steps before add.

* The mean and spread are exact up to `HORIZON` bits, and at any length where the sign settles
  within `HORIZON` steps. They come from the joint chain of accumulator and tanh.
* Elsewhere they are approximate. Near x = 0 a walk looks the same when its time is divided by s^2
  and its drift multiplied by s, so the addition is extrapolated from two shorter walks.
* The tails rest on neither. They are the plain chain's, with every step before the sign settles
  allowed to differ. So they are true bounds, but say nothing of a point that has not settled.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from bitneuron.sim.theory import fsm
from bitneuron.sim.theory.arithmetic import count_chances
from bitneuron.sim.theory.chain import Chain
from bitneuron.sim.theory.chernoff import spread_of
from bitneuron.sim.theory.law import Law
from bitneuron.support.aliases import Floats, Integers

HORIZON = 1024
MAX_SIZE = 256
"""The largest product of states and inputs whose law is quick enough to work out."""
_UNSETTLED = 1e-9
"""The chance that the sign is wrong at any time after it is taken to have settled."""
_SPREADS = 5.5
"""How many spreads from 0 the accumulator is followed. From further out it hardly ever returns."""
_POINTS_PER_BATCH = 16


class AccumulatorLaw(Law):
    """The count in `bits` steps, for a tanh of `states` after a counter with these `ways`."""

    def __init__(self, states: int, ways: Floats, p: Floats, bits: int) -> None:
        self._states, self._ways, self._inputs = states, ways, len(ways) - 1
        self._sums = 2 * np.arange(self._inputs + 1) - self._inputs
        """What each count of ones adds to the accumulator."""
        self._tanh = fsm.apc_tanh(states, ways)
        self._alternation = Chain.from_table(next_state=[[1], [0]], output=[[0], [1]], start=0)
        self._rising = p >= 0.5
        self._plain = self._tanh.law(p, bits), self._alternation.law(p, bits)
        self._settling = np.minimum(self._settling_steps(p), bits)
        self.mean, variance = _either(self._rising, *self._plain) + self._transient(p, bits)
        self.spread = spread_of(variance)

    def _transient(self, p: Floats, bits: int) -> Floats:
        """What the steps before settling add to the mean and to the variance, as two rows."""
        # The tanh forgets its start, too, once the drift has crossed its states a few times.
        drift = self._inputs * np.abs(2 * p - 1)
        crossing = self._states / np.maximum(drift, 1e-9)
        steps = np.minimum(self._settling + 8 * crossing, bits)
        # Lengths are rounded up to powers of two, so that points share them.
        horizons = np.minimum(2 ** np.ceil(np.log2(np.clip(steps, 1, HORIZON))), bits)
        zoom = np.sqrt(np.maximum(steps / HORIZON, 1))
        added = self._added(0.5 + (p - 0.5) * zoom, horizons)

        # A walk that is s^2 times as long adds a s + b to the mean, and s (a s + b) to the
        # variance. Each line a s + b is drawn through s = 1 and s = 1/2.
        if (far := zoom > 1).any():
            s, at_one = zoom[far], added[:, far]
            at_half = self._added(0.5 + (p[far] - 0.5) * 2 * s, horizons[far] / 4)
            at_half[1] *= 2
            mean, variance_over_s = at_one + 2 * (s - 1) * (at_one - at_half)
            added[:, far] = mean, s * variance_over_s
        return added

    def _added(self, p: Floats, horizons: Floats) -> Floats:
        """How far the mean and variance exceed the plain chain's, each point at its own length."""
        added = np.zeros((2, len(p)))
        for steps in np.unique(horizons).astype(int).tolist():
            points = np.flatnonzero(horizons == steps)
            for batch in np.array_split(points, -(-len(points) // _POINTS_PER_BATCH)):
                q = np.clip(p[batch], 0, 1)
                plain = self._tanh.law(q, steps), self._alternation.law(q, steps)
                added[:, batch] = self._joint_moments(q, steps) - _either(q >= 0.5, *plain)
        return added

    def _settling_steps(self, p: Floats) -> Floats:
        """The steps after which the sign has settled: at x = 0, more than any stream has.

        If r = E exp(-t step) is below 1, with t of the drift's sign, then exp(-t accumulator) is
        a supermartingale, and the sign is wrong at or after step w with a chance of at most r^w.
        """
        tilts = np.geomspace(1e-5, 8 / self._sums[-1], 200)
        # Both kinds of counter are symmetric in 0 and 1, so one sign of drift stands for both.
        chances = count_chances(np.maximum(p, 1 - p), self._ways)
        least_r = (chances @ np.exp(-np.outer(self._sums, tilts))).min(axis=1)
        return np.ceil(-np.log(_UNSETTLED) / np.maximum(-np.log(least_r), 1e-30))

    def _joint_moments(self, p: Floats, steps: int) -> Floats:
        """The count's mean and variance, by backward recursion over accumulator and tanh.

        The chains of all the points are one block-diagonal matrix. Its states are the triples of a
        point, a level of the accumulator, where `reach` stands for 0, and a state of the tanh.
        """
        from scipy import sparse

        chances, counts = count_chances(p, self._ways), range(self._inputs + 1)
        strides = self._sums // np.gcd.reduce(self._sums)
        variance = chances @ strides**2 - (chances @ strides) ** 2
        reach = int(_SPREADS * np.sqrt(steps * max(variance.max(), 0))) + 2 * int(strides[-1])
        move = partial(fsm.apc_tanh_move, self._states, self._inputs)
        moves = np.array([[move(s, count) for count in counts] for s in range(self._states)])
        tanh_next, tanh_output = moves[:, :, 0], moves[:, 0, 1]

        shape = len(p), 2 * reach + 1, self._states
        point, level, state = np.indices(shape).reshape(3, -1)
        following = point[:, np.newaxis], level[:, np.newaxis] + strides, tanh_next[state]
        columns = np.ravel_multi_index(following, shape, mode="clip").ravel()
        row_starts = np.arange(0, len(columns) + 1, len(counts))
        matrix = sparse.csr_array(
            (chances[point].ravel(), columns, row_starts), shape=(len(point), len(point))
        )

        # Outputs are counted from 1/2, as -1/2 or 1/2, which keeps the moments small.
        outputs = [np.where(level >= reach, tanh_output[state], odd) - 0.5 for odd in (0, 1)]
        # The moments of the outputs still to come, less the 1/4 that each adds to the second.
        first, second = np.zeros((2, len(point)))
        for step in reversed(range(steps)):
            output, first = outputs[step % 2], matrix @ first
            second = matrix @ second + 2 * output * first
            first += output
        first, second = (m.reshape(shape)[:, reach, self._states // 2] for m in (first, second))
        return np.array([first + steps / 2, second + steps / 4 - first**2])

    def tail(self, counts: Integers) -> Floats:
        """The plain chain's tail, after each unsettled step has moved the count to its mean."""
        plain_mean, _ = _either(self._rising, *self._plain)
        nearest = np.clip(plain_mean, counts - self._settling, counts + self._settling)

        def tail_of(law: Law, applies: NDArray[np.bool_]) -> Floats:
            # At its mean a tail takes no work, so that stands in where the other law applies.
            return law.tail(np.rint(np.where(applies, nearest, law.mean)).astype(np.int64))

        tanh, alternation = self._plain
        rising, falling = tail_of(tanh, self._rising), tail_of(alternation, ~self._rising)
        return np.minimum(np.where(self._rising, rising, falling) + _UNSETTLED, 1)

    def log_mgf(self, tilt: Floats) -> Floats:
        """No useful bound is known, so each point is judged by its tail alone."""
        return np.where(tilt * np.ones_like(self.mean) == 0, 0, np.inf)


def _either(rising: NDArray[np.bool_], tanh: Law, alternation: Law) -> Floats:
    """The mean and variance of the plain chain that each point settles into."""
    return np.where(rising, [tanh.mean, tanh.spread**2], [alternation.mean, alternation.spread**2])
