"""The state register and the saturating counter that every state machine is built on."""

from collections.abc import Callable

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.support.errors import require_range

MAX_COUNTER_STATES = 1 << 24


def at_least(value: Value, bound: int) -> Value:
    """Unsigned `value` >= `bound` as plain gates: synthesis would spend a carry chain on `>=`."""
    result = Const(bound < 1 << len(value))
    for k, bit in enumerate(value):
        if bound % (2 << k) and 0 < bound < 1 << len(value):
            result = bit & result if bound >> k & 1 else bit | result
    return result


class StateRegister(Block):
    """`q` = `d` of one clock before, and `init` after reset. Latency: 1 clock."""

    latency = 1

    def __init__(self, width: int, init: int) -> None:
        super().__init__({"d": In(width), "q": Out(width, init=init)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += self.q.eq(self.d)
        return m


MakeRegister = Callable[[int, int], StateRegister]
"""Makes a block's state register from its width and initial value. See `Upsets.register`."""


class SaturatingCounter(Block):
    """`state` <- `state` + `step`, held within 0 .. `states` - 1.

    `step` is signed, and wide enough for -`reach` .. `reach`. The counter starts at `start`, in
    the middle unless given. Any bit pattern in the register is back in range one clock later.

    `total` is `state` + `step` before it saturates. A counter with `feedback` then adds
    `feedback[back]`, where the input `back` may depend on `total`. Latency: 1 clock.
    """

    latency = 1

    def __init__(
        self,
        *,
        states: int,
        reach: int = 1,
        feedback: tuple[int, int] | None = None,
        start: int | None = None,
        register: MakeRegister = StateRegister,
    ) -> None:
        require_range("states", states, 2, MAX_COUNTER_STATES)
        require_range("reach", reach, 1, MAX_COUNTER_STATES)
        self.states, self.feedback = states, feedback
        self.start = states // 2 if start is None else start
        require_range("start", self.start, 0, states - 1)
        width, span = (states - 1).bit_length(), 1 << reach.bit_length()
        self._totals = range(-span, (1 << width) + span - 1)
        super().__init__(
            {
                "step": In(range(-span, span)),
                **({"back": In(1)} if feedback else {}),
                "total": Out(self._totals),
                "state": Out(width),
            }
        )
        self.register = register(width, self.start)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.register = register = self.register
        low, high = self.feedback or (0, 0)
        correction = Mux(self.back, high, low) if self.feedback else 0
        totals = self._totals
        moved = Signal(range(totals.start + min(low, high, 0), totals.stop + max(low, high, 0)))
        below, above = moved[-1], at_least(moved[:-1], self.states)
        m.d.comb += [
            self.state.eq(register.q),
            self.total.eq(register.q + self.step),
            moved.eq(self.total + correction),
            register.d.eq(Mux(below, 0, Mux(above, self.states - 1, moved))),
        ]
        return m
