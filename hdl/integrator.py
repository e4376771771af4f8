"""The counter that turns a stream back into a number."""

from amaranth import Module
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.support.errors import require_range

LENGTH_WIDTH = 20


class Integrator(Block):
    """`count` = the sum of `i` since reset, modulo 2^`width`: for one wire, its ones.

    The paper's 20 bits hold 1,048,575: one more would read 0. Latency: 1 clock.
    """

    latency = 1

    def __init__(self, *, width: int = LENGTH_WIDTH, input_width: int = 1) -> None:
        require_range("width", width, 1, 63)
        super().__init__({"i": In(input_width), "count": Out(width)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # One wire drives the enable, which keeps it out of the carry chain.
        enable, addend = (self.i, 1) if len(self.i) == 1 else (1, self.i)
        with m.If(enable):
            m.d.sync += self.count.eq(self.count + addend)
        return m
