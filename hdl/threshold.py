"""Sources of the counter neuron's threshold, whose distribution is its activation function."""

from collections.abc import Sequence
from math import comb

import numpy as np
from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.arithmetic import choose
from bitneuron.hdl.block import Block
from bitneuron.hdl.neuron import counter_width, preload_for
from bitneuron.support.errors import ParameterError, require_range

MAX_FAN_IN = 63
SHARE_WIDTH = 16
"""The chance of each threshold is a whole number of 2^-16ths."""
MAX_SPREAD_CHANGE = 0.005
"""The most by which the walk may change a count's spread, as a share: too little to detect."""


def _spread_change(inputs: int, draws: int) -> float:
    """The largest share by which a walk with so many `draws` changes the spread of a count.

    The `draws` % `inputs` left-over draws tie a threshold to the one before.
    docs/papers/neuron.md works out the effect.
    """
    p, ones = np.linspace(0, 1, 65)[1:-1, np.newaxis], np.arange(inputs + 1)
    chances = [float(comb(inputs, k)) for k in range(inputs + 1)] * p**ones * (1 - p) ** ones[::-1]
    fires = 1 - chances.cumsum(axis=1)[:, :-1] - p
    tied = sum(np.roll(fires, stride + 1, axis=1) for stride in range(draws % inputs))
    return float(np.abs((fires * tied / (p * (1 - p))).mean(axis=1)).max()) / draws


class ThresholdSource(Block):
    """A preload each step: `fixed`, or with `uniform` high, that of t uniform on 1..`inputs`.

    A few random bits cannot be shared evenly among `inputs` thresholds. With `walk`, the draw
    is therefore added to the last threshold, modulo `inputs`, which makes t exactly uniform in
    the long run and leaves next to no trace of the step before. Without it, t is drawn afresh
    from 16 bits, which suits Sobol points.

    `random` must be uniform and independent of the neuron's inputs. Hold `uniform` from reset.
    Latency: 1 clock.
    """

    latency = 1

    def __init__(self, *, inputs: int = 5, walk: bool = True) -> None:
        require_range("inputs", inputs, 1, MAX_FAN_IN)
        self.inputs, self.walk = inputs, walk
        width = counter_width(inputs) - 1
        bits = 1
        while 2**bits < inputs or _spread_change(inputs, 2**bits) >= MAX_SPREAD_CHANGE:
            bits += 1
        super().__init__(
            {
                "fixed": In(width),
                "uniform": In(1),
                "random": In(bits if walk else SHARE_WIDTH),
                "preload": Out(width, init=preload_for(1, inputs=inputs)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        n, draws = self.inputs, 2 ** len(self.random)
        shares = [draws // n + (k < draws % n) for k in range(n)]
        if self.walk:
            # The left-over draws move t by one: staying put would correlate successive outputs.
            stride = Signal(range(n))
            m.d.comb += stride.eq(choose(self.random, shares, [(k + 1) % n for k in range(n)]))
            moved = self.preload + stride
            drawn = Mux(moved[len(self.preload)], moved - n, moved)
        else:
            drawn = choose(self.random, shares, [preload_for(k + 1, inputs=n) for k in range(n)])
        m.d.sync += self.preload.eq(Mux(self.uniform, drawn, self.fixed))
        return m


class ShapedThresholdSource(Block):
    """A preload each step, with P(t) = `shares[t]` / 2^16 for t from 0 to `len(shares)` - 1.

    The neuron has `len(shares)` - 2 inputs and needs `full_preload`: t = 0 always fires, and the
    last threshold never does. `random` must be uniform and independent of the neuron's inputs.
    Latency: 1 clock.
    """

    latency = 1

    def __init__(self, *, shares: Sequence[int]) -> None:
        self.inputs, self.shares = len(shares) - 2, tuple(shares)
        require_range("inputs", self.inputs, 1, MAX_FAN_IN)
        if min(shares) < 0 or sum(shares) != 2**SHARE_WIDTH:
            raise ParameterError(f"shares must be at least 0 and add up to {2**SHARE_WIDTH}")
        super().__init__({"random": In(SHARE_WIDTH), "preload": Out(counter_width(self.inputs))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        preloads = [preload_for(t, inputs=self.inputs) for t in range(len(self.shares))]
        m.d.sync += self.preload.eq(choose(self.random, self.shares, preloads))
        return m
