"""The base of the operators on two unipolar streams."""

from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block


class PairBlock(Block):
    """Takes the streams `x` and `y`, and gives `o`."""

    correlation: int | None = 0
    """The SCC that `x` and `y` must have: 0 is independent, 1 shared, and None is any."""

    def __init__(self) -> None:
        super().__init__({"x": In(1), "y": In(1), "o": Out(1)})
