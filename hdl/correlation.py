"""Blocks that change how streams are correlated, and keep their values.

The synchroniser, the desynchroniser and the decorrelator are after Lee, Alaghi and Ceze (2018).
"""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.saturating import MakeRegister, SaturatingCounter, StateRegister
from bitneuron.hdl.sources import Sources
from bitneuron.support.errors import ParameterError, require_range

MAX_BUFFER_DEPTH = 1024


def _address_width(depth: int) -> int:
    require_range("depth", depth, 2, MAX_BUFFER_DEPTH)
    if depth.bit_count() != 1:
        raise ParameterError(f"depth must be a power of two, not {depth}")
    return depth.bit_length() - 1


class _Rearranger(Block):
    """Takes the streams `x` and `y`, and gives them as `x_out` and `y_out`."""

    correlation = None

    def __init__(self) -> None:
        super().__init__({"x": In(1), "y": In(1), "x_out": Out(1), "y_out": Out(1)})

    def ideal(self, x: float, y: float) -> tuple[float, float]:
        return x, y


class Synchroniser(_Rearranger):
    """Moves the SCC towards 1: a lone 1 is held back until the other stream has a lone 1 too.

    It holds up to `depth` ones, by which an output's count can fall short. Latency: 0.
    """

    takes_even = True
    _inverts_y = False

    def __init__(self, *, depth: int = 4, register: MakeRegister = StateRegister) -> None:
        require_range("depth", depth, 1, MAX_BUFFER_DEPTH)
        self.depth = depth
        self.held = SaturatingCounter(states=2 * depth + 1, register=register)
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m, y = Module(), ~self.y if self._inverts_y else self.y
        m.submodules.held = held = self.held
        lone_x, lone_y, state = self.x & ~y, y & ~self.x, held.state
        paired = self.x & y | lone_x & (state < self.depth) | lone_y & (state > self.depth)
        y_out = paired | lone_y & (state == 0)
        m.d.comb += [
            held.step.eq(self.x - y),
            self.x_out.eq(paired | lone_x & (state >= 2 * self.depth)),
            self.y_out.eq(~y_out if self._inverts_y else y_out),
        ]
        return m


class Desynchroniser(Synchroniser):
    """Moves the SCC towards -1, by synchronising the ones of `x` with the zeros of `y`.

    An output's count can be out by `depth`. Latency: 0.
    """

    _inverts_y = True


class Decorrelator(_Rearranger):
    """Moves the SCC towards 0: each bit waits a random time in a buffer of `depth` bits.

    A bit that comes in replaces one chosen at random, which goes out. The buffers start half full
    of ones, so an output's count can be out by `depth` / 2. Latency: 1 clock.
    """

    latency = 1

    def __init__(self, *, sources: Sources, depth: int = 8) -> None:
        self._places = [sources.number(_address_width(depth)) for _ in "xy"]
        self._buffers = [sources.register(depth, (2**depth - 1) // 3 << k) for k in (0, 1)]
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name, place, buffer in zip("xy", self._places, self._buffers, strict=True):
            m.submodules[f"{name}_buffer"] = buffer
            i, o = getattr(self, name), getattr(self, f"{name}_out")
            m.d.comb += [
                o.eq(buffer.q.bit_select(place, 1)),
                buffer.d.eq(Cat(Mux(place == k, i, bit) for k, bit in enumerate(buffer.q))),
            ]
        return m


class Regenerator(Block):
    """A new stream of the same value: `o` = `random` < the ones in the last `depth` bits of `i`.

    `random` is a uniform number, and gives `o` its correlation: none with anything if it is
    independent, and an SCC near 1 with another stream that shares it. `o` is right on average once
    the window is full. Latency: `depth` + 1 clocks.
    """

    def __init__(self, *, depth: int = 64) -> None:
        self.depth, self.latency = depth, depth + 1
        super().__init__({"i": In(1), "random": In(_address_width(depth)), "o": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        window = Signal(self.depth)
        ones = Signal(range(self.depth + 1))
        m.d.sync += [
            window.eq(Cat(self.i, window)),
            ones.eq(ones + (self.i - window[-1])),
            self.o.eq(self.random < ones),
        ]
        return m
