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
        self.states, self.ways, self.rising = states, ways, p >= 0.5
        inputs = len(ways) - 1
        self.sums = 2 * np.arange(inputs + 1) - inputs
        self.tanh = fsm.apc_tanh(states, ways)
        self.alternation = Chain.from_table([[1], [0]], [[0], [1]], 0)
        self.plain = self.tanh.law(p, bits), self.alternation.law(p, bits)
        self.settling = np.minimum(self._settling(p), bits)

        # The tanh forgets its start, too, once the drift has crossed its states a few times.
        crossing = states / np.maximum(inputs * np.abs(2 * p - 1), 1e-9)
        steps = np.minimum(self.settling + 8 * crossing, bits)
        zoom = np.sqrt(np.maximum(steps / HORIZON, 1))
        horizons = np.minimum(2 ** np.ceil(np.log2(np.clip(steps, 1, HORIZON))), bits)
        added = self._added(0.5 + (p - 0.5) * zoom, horizons)
        if (scaled := zoom > 1).any():
            # Fit a s + b to the mean and a s^2 + b s to the variance, at s = 1 and s = 1/2.
            s, whole = zoom[scaled], added[:, scaled]
            half = self._added(0.5 + (p[scaled] - 0.5) * 2 * s, horizons[scaled] / 4)
            half[1] *= 2
            added[:, scaled] = (whole + 2 * (s - 1) * (whole - half)) * [s**0, s]
        self.mean, variance = _either(self.rising, *self.plain) + added
        self.spread = spread_of(variance)

    def _added(self, p: Floats, horizons: Floats) -> Floats:
        """How far the mean and variance exceed the plain chain's, each point at its own length."""
        added = np.zeros((2, len(p)))
        for steps in np.unique(horizons).astype(int).tolist():
            points = np.flatnonzero(horizons == steps)
            for batch in np.array_split(points, -(-len(points) // _POINTS_PER_BATCH)):
                q = np.clip(p[batch], 0, 1)
                plain = self.tanh.law(q, steps), self.alternation.law(q, steps)
                added[:, batch] = self._joint(q, steps) - _either(q >= 0.5, *plain)
        return added

    def _settling(self, p: Floats) -> Floats:
        """The steps after which the sign has settled: at x = 0, more than any stream has.

        If r = E exp(-t step) is below 1, with t of the drift's sign, then exp(-t accumulator) is
        a supermartingale, and the sign is wrong at or after step w with a chance of at most r^w.
        """
        tilts = np.geomspace(1e-5, 8 / self.sums[-1], 200)
        # Both kinds of counter are symmetric in 0 and 1, so one sign of drift stands for both.
        chances = count_chances(np.maximum(p, 1 - p), self.ways)
        rate = -np.log((chances @ np.exp(-np.outer(self.sums, tilts))).min(axis=1))
        return np.ceil(-np.log(_UNSETTLED) / np.maximum(rate, 1e-30))

    def _joint(self, p: Floats, steps: int) -> Floats:
        """The count's mean and variance, by backward recursion over accumulator and tanh."""
        from scipy import sparse

        chances, inputs = count_chances(p, self.ways), len(self.sums) - 1
        strides = self.sums // np.gcd.reduce(self.sums)
        variance = chances @ strides**2 - (chances @ strides) ** 2
        reach = int(_SPREADS * np.sqrt(steps * max(variance.max(), 0))) + 2 * strides[-1]
        moves = np.array(
            [
                [fsm.apc_tanh_move(self.states, inputs, s, count) for count in range(inputs + 1)]
                for s in range(self.states)
            ]
        )
        shape = len(p), 2 * int(reach) + 1, self.states
        point, level, state = np.indices(shape).reshape(3, -1, 1)
        targets = np.ravel_multi_index(
            (point, level + strides, moves[state[:, 0], :, 0]), shape, mode="clip"
        )
        rows = np.arange(0, targets.size + 1, inputs + 1)
        matrix = sparse.csr_array(
            (chances[point[:, 0]].ravel(), targets.ravel(), rows), shape=(len(point),) * 2
        )
        # Outputs are counted from 1/2, as -1/2 or 1/2, which keeps the moments small.
        outputs = [np.where(level >= reach, moves[state, 0, 1], b).ravel() - 0.5 for b in (0, 1)]
        first, second = np.zeros((2, len(point)))
        for step in reversed(range(steps)):
            output, first = outputs[step % 2], matrix @ first
            second = matrix @ second + 2 * output * first
            first += output
        first, second = (m.reshape(shape)[:, reach, self.states // 2] for m in (first, second))
        return np.array([first + steps / 2, second + steps / 4 - first**2])

    def tail(self, counts: Integers) -> Floats:
        centre = _either(self.rising, *self.plain)[0]
        nearest = np.clip(centre, counts - self.settling, counts + self.settling)
        rising, falling = (
            law.tail(np.rint(np.where(side, nearest, law.mean)).astype(np.int64))
            for side, law in zip((self.rising, ~self.rising), self.plain, strict=True)
        )
        return np.minimum(np.where(self.rising, rising, falling) + _UNSETTLED, 1)

    def log_mgf(self, tilt: Floats) -> Floats:
        """No useful bound is known, so each point is judged by its tail alone."""
        return np.where(tilt * np.ones_like(self.mean) == 0, 0, np.inf)


def _either(rising: NDArray[np.bool_], tanh: Law, alternation: Law) -> Floats:
    """The mean and variance of the plain chain that each point settles into."""
    return np.where(rising, *([law.mean, law.spread**2] for law in (tanh, alternation)))
