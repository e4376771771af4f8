"""Triple modular redundancy by hand, which synthesis removes unless the copies are marked."""

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block


class Voted(Block):
    """A toggle flip-flop in three copies, each with the attributes `attrs`."""

    def __init__(self, attrs):
        self.attrs = attrs
        super().__init__({"a": In(1), "q": Out(1)})

    def elaborate(self, platform):
        m = Module()
        a, b, c = copies = [Signal(name=f"copy{k}", attrs=self.attrs) for k in range(3)]
        m.d.comb += self.q.eq(a & b | b & c | a & c)
        m.d.sync += [copy.eq(self.q ^ self.a) for copy in copies]
        return m
