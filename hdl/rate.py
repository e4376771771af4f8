"""Unipolar streams by binary rate multiplication, and a neuron that fires at a rate.

A counter's bit k rises once in 2^(k+1) counts, and never together with another. The OR of some
of those pulses therefore has any binary fraction of the counter's rate, with an error that stays
within a few pulses however long the stream is. None of these blocks needs independent inputs.
"""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.saturating import Register, SaturatingCounter, StateRegister
from bitneuron.support.errors import require_range

MAX_WIDTH = 16
HEADROOM = 4


def joined(parts: list[Value]) -> Value:
    """`Cat(parts)`, nested, since Amaranth's simulator cannot compile a very long one."""
    if len(parts) <= 256:
        return Cat(parts)
    return joined([Cat(parts[k : k + 256]) for k in range(0, len(parts), 256)])


class RateEncoder(Block):
    """`count` streams `o` with the rates `values` / 2^`width`, from one counter.

    In the first 2^m steps after reset, `o[k]` has the whole number of ones that is nearest to its
    rate, so it is exact from m = `width` on. Latency: 2 steps.
    """

    values: data.View
    o: Signal
    latency = 2

    def __init__(self, *, count: int, width: int) -> None:
        require_range("width", width, 1, MAX_WIDTH)
        self.width = width
        super().__init__({"values": In(data.ArrayLayout(width, count)), "o": Out(count)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        phase, pulse = Signal(self.width), Signal(self.width)
        values = self.values.as_value()
        starts = range(0, len(values), self.width)
        m.d.sync += [
            phase.eq(phase + 1),
            pulse.eq((~phase & phase + 1)[: self.width][::-1]),
            self.o.eq(joined([(values[k : k + self.width] & pulse).any() for k in starts])),
        ]
        return m


class RateMultipliers(Block):
    """For each of `count` streams `i`, its product with every fraction of `width` bits.

    Each stream has a counter of its own ones. `pulses[b]` carries 2^b / 2^`width` of them, to the
    nearest whole one, for b from 0 to `width`. The OR of `pulses[b]` over the bits b of m carries
    m / 2^`width` of them, and exactly that after every 2^`width` ones. Latency: 1 step.
    """

    i: Signal
    pulses: list[Signal]
    latency = 1

    def __init__(self, *, count: int, width: int) -> None:
        require_range("width", width, 1, MAX_WIDTH)
        self.width = width
        super().__init__({"i": In(count), "pulses": Out(count).array(width + 1)})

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
                digits.eq(digits ^ carry),
                self.pulses[self.width - 1 - k].eq(carry & ~digits),
            ]
            carry = carry_out
        return m


class RateNeuron(Block):
    """A ReLU by feedback: the rate of `o` is clip(mean of `i` / `threshold`, 0, 1), unipolar.

    A saturating counter adds the signed number `i`, of at most `reach` either way. `o` is 1 while
    it holds `threshold` or more, and each 1 takes `threshold` out again. It has room for bursts
    of `HEADROOM` times `reach`, and no more, so that it forgets an upset. Latency: 1 step.
    """

    i: Signal
    o: Signal
    latency = 1

    def __init__(self, *, reach: int, threshold: int, register: Register = StateRegister) -> None:
        require_range("threshold", threshold, 1, 1 << 20)
        self.threshold = threshold
        half = HEADROOM << (reach + threshold).bit_length()
        self.counter = SaturatingCounter(
            states=2 * half, reach=reach + threshold, start=half - threshold, register=register
        )
        super().__init__({"i": In(range(-reach, reach + 1)), "o": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.counter = counter = self.counter
        m.d.comb += [
            self.o.eq(counter.state[-1]),
            counter.step.eq(Mux(self.o, self.i - self.threshold, self.i)),
        ]
        return m
