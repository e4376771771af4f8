"""Sources of the counter neuron's threshold, whose distribution is its activation function."""

from collections.abc import Sequence
from itertools import accumulate, count

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.neuron import counter_width, preload_for
from bitneuron.support.errors import ParameterError, require_range

MAX_INPUTS = 63
FINE_WIDTH = 16


def _pick(random: Value, shares: Sequence[int], outcomes: Sequence[int]) -> Value:
    """`outcomes[k]` for `shares[k]` of the values of `random`, in order."""
    picked = Const(outcomes[0])
    for edge, outcome in zip(accumulate(shares), outcomes[1:], strict=False):
        picked = Mux(random >= edge, outcome, picked)
    return picked


class ThresholdSource(Block):
    """A preload each step: `fixed`, or with `uniform` high, that of t uniform on 1..`inputs`.

    A few random bits cannot be shared evenly among `inputs` thresholds. With `walk`, the draw
    is therefore added to the last threshold, modulo `inputs`, which makes t exactly uniform in
    the long run and leaves next to no trace of the step before. Without it, t is drawn afresh
    from 16 bits, which suits Sobol points.

    `random` must be uniform and independent of the neuron's inputs. Hold `uniform` from reset.
    Latency: 1 step.
    """

    fixed: Signal
    uniform: Signal
    random: Signal
    preload: Signal
    latency = 1

    def __init__(self, *, inputs: int = 5, walk: bool = True) -> None:
        require_range("inputs", inputs, 1, MAX_INPUTS)
        self.inputs, self.walk = inputs, walk
        width = counter_width(inputs) - 1
        # At most one draw in 16 is left over for the paper's size, which has 4 stages to spare.
        rarity = 16 if inputs == 5 else 256
        coarse = next(bits for bits in count(1) if 2**bits % inputs * rarity <= 2**bits)
        super().__init__(
            {
                "fixed": In(width),
                "uniform": In(1),
                "random": In(coarse if walk else FINE_WIDTH),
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
            m.d.comb += stride.eq(_pick(self.random, shares, [(k + 1) % n for k in range(n)]))
            moved = self.preload + stride
            drawn = Mux(moved[len(self.preload)], moved - n, moved)
        else:
            drawn = _pick(self.random, shares, [preload_for(k + 1, inputs=n) for k in range(n)])
        m.d.sync += self.preload.eq(Mux(self.uniform, drawn, self.fixed))
        return m


class ShapedThresholdSource(Block):
    """A preload each step, with P(t) = `shares[t]` / 2^16 for t from 0 to `len(shares)` - 1.

    The neuron has `len(shares)` - 2 inputs and needs `full_preload`: t = 0 always fires, and the
    last threshold never does. `random` must be uniform and independent of the neuron's inputs.
    Latency: 1 step.
    """

    random: Signal
    preload: Signal
    latency = 1

    def __init__(self, *, shares: Sequence[int]) -> None:
        self.inputs, self.shares = len(shares) - 2, tuple(shares)
        require_range("inputs", self.inputs, 1, MAX_INPUTS)
        if min(shares) < 0 or sum(shares) != 2**FINE_WIDTH:
            raise ParameterError(f"shares must be at least 0 and add up to {2**FINE_WIDTH}")
        super().__init__({"random": In(FINE_WIDTH), "preload": Out(counter_width(self.inputs))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        preloads = [preload_for(t, inputs=self.inputs) for t in range(len(self.shares))]
        m.d.sync += self.preload.eq(_pick(self.random, self.shares, preloads))
        return m
