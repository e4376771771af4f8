"""Unipolar streams by binary rate multiplication, and a neuron that fires at a rate.

A counter's bit k rises once in 2^(k+1) counts, and never together with another. The OR of some
of those pulses therefore has any binary fraction of the counter's rate, with an error that stays
within a few pulses however long the stream is. None of these blocks needs independent inputs.

Each has a `clear`, which lets the present step finish and starts the next from nothing, so that one
stream can follow another with no gap.
"""

from amaranth import Cat, Module, Mux, ResetInserter, Shape, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.saturating import (
    MAX_COUNTER_STATES,
    MakeRegister,
    SaturatingCounter,
    StateRegister,
    at_least,
)
from bitneuron.support.errors import ParameterError, require_range

MAX_RATE_WIDTH = 16
HEADROOM = 4
MAX_LIMIT = MAX_COUNTER_STATES // 2


def joined(parts: list[Value]) -> Value:
    """`Cat(parts)`, nested, since Amaranth's simulator cannot compile a very long one."""
    if len(parts) <= 256:
        return Cat(parts)
    return joined([Cat(parts[k : k + 256]) for k in range(0, len(parts), 256)])


def offset_binary(words: Value, shape: Shape) -> Value:
    """Numbers of `shape`, side by side, as codes from 0: a signed one has its top bit inverted."""
    if not shape.signed:
        return words
    top_bits = sum(1 << k for k in range(shape.width - 1, len(words), shape.width))
    return words.as_unsigned() ^ top_bits


class RateEncoder(Block):
    """`count` streams `o` with the rates `values` / 2^`width`, from one counter.

    In the first 2^m steps after reset, `o[k]` has the whole number of ones that is nearest to its
    rate, so it is exact from m = `width` on. Latency: 2 clocks from reset or `clear`, and `values`
    are read from the first of them.
    """

    latency = 2

    def __init__(self, *, count: int, width: int) -> None:
        require_range("width", width, 1, MAX_RATE_WIDTH)
        self.width = width
        values = In(data.ArrayLayout(width, count))
        super().__init__({"values": values, "clear": In(1), "o": Out(count)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        phase = Signal(self.width)
        pulse = Signal(self.width)
        values = self.values.as_value()
        starts = range(0, len(values), self.width)
        m.d.sync += [
            phase.eq(Mux(self.clear, 1, phase + 1)),
            pulse.eq(Mux(self.clear, 1, ~phase & phase + 1)[: self.width][::-1]),
            self.o.eq(joined([(values[k : k + self.width] & pulse).any() for k in starts])),
        ]
        return m


class RateMultipliers(Block):
    """For each of `count` streams `i`, its product with every fraction of `width` bits.

    Each stream has a counter of its own ones. `pulses[b]` carries 2^b / 2^`width` of them, to the
    nearest whole one, for b from 0 to `width`. The OR of `pulses[b]` over the bits b of m carries
    m / 2^`width` of them, and exactly that after every 2^`width` ones. Latency: 1 clock.
    """

    latency = 1

    def __init__(self, *, count: int, width: int) -> None:
        require_range("width", width, 1, MAX_RATE_WIDTH)
        self.width = width
        super().__init__({"i": In(count), "clear": In(1), "pulses": Out(count).array(width + 1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += self.pulses[self.width].eq(self.i)
        # The counters lie side by side: `digits` is one bit of each.
        carry = self.i
        for k in range(self.width):
            digits = Signal.like(self.i, name=f"digits{k}")
            carry_out = Signal.like(self.i, name=f"carry{k}")
            m.d.comb += carry_out.eq(carry & digits)
            m.d.sync += [
                digits.eq(Mux(self.clear, 0, digits ^ carry)),
                self.pulses[self.width - 1 - k].eq(carry & ~digits),
            ]
            carry = carry_out
        return m


class _GuardedRegister(StateRegister):
    """Holds its top `guarded` bits twice, once inverted. `broken` is high while they disagree."""

    def __init__(self, width: int, init: int, *, guarded: int, register: MakeRegister) -> None:
        super().__init__(width, init)
        self.guarded, self.broken = guarded, Signal(name="broken")
        copies = ~init >> width - guarded & (1 << guarded) - 1
        self.inner = register(width + guarded, init | copies << width)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.cells = inner = self.inner
        m.d.comb += [
            inner.d.eq(Cat(self.d, ~self.d[-self.guarded :])),
            self.q.eq(inner.q),
            self.broken.eq(self.q[-self.guarded :] != ~inner.q[-self.guarded :]),
        ]
        return m


class RateNeuron(Block):
    """A ReLU by feedback: the rate of `o` is clip(mean of `i` / `threshold`, 0, 1), unipolar.

    A saturating counter starts at -`offset` and adds the signed number `i`, of at most `reach`
    either way. `o` is 1 while it holds 0 or more, and each 1 takes `threshold` out again. It
    saturates at ±`limit`, a power of two: by default, `HEADROOM` times the largest change.

    What an upset puts in the counter comes out as false pulses. So the top bit, and any other that
    is worth four pulses or more, is held twice, and the counter restarts if the copies disagree.
    Latency: 1 clock.

    `high` says that the counter is over halfway to its upper limit, where it stays while the mean
    of `i` exceeds the threshold. `low` says that it is in the last quarter towards the lower one.
    """

    latency = 1

    def __init__(
        self,
        *,
        reach: int,
        threshold: int,
        limit: int | None = None,
        offset: int | None = None,
        register: MakeRegister = StateRegister,
    ) -> None:
        require_range("threshold", threshold, 1, 1 << 20)
        limit = HEADROOM << (reach + threshold).bit_length() if limit is None else limit
        offset = threshold if offset is None else offset
        if limit.bit_count() != 1:
            raise ParameterError(f"limit must be a power of two, not {limit:,}")
        require_range("offset", offset, 1, limit)
        self.threshold, guarded = threshold, max((limit // threshold).bit_length() - 2, 1)
        self.register = _GuardedRegister(
            limit.bit_length(), limit - offset, guarded=guarded, register=register
        )
        self.counter = SaturatingCounter(
            states=2 * limit, reach=reach + threshold, register=lambda *_: self.register
        )
        self.limit = limit
        outputs = dict.fromkeys(("o", "high", "low"), Out(1))
        super().__init__({"i": In(range(-reach, reach + 1)), "clear": In(1), **outputs})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        counter, register = self.counter, self.register
        again = Signal()
        m.submodules.counter = ResetInserter(again)(counter)
        m.d.comb += [
            again.eq(self.clear | register.broken),
            counter.step.eq(Mux(counter.state[-1], self.i - self.threshold, self.i)),
            self.high.eq(at_least(counter.state, self.limit + (self.limit + 1) // 2)),
            self.low.eq(~at_least(counter.state, self.limit // 4)),
        ]
        m.d.sync += self.o.eq(register.d[-1] & ~register.broken)
        return m
