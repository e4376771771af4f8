"""The contract of gateware that works on several rows at once."""

from collections.abc import Mapping

from amaranth.lib.wiring import In, Member, Out

from bitneuron.hdl.block import Block


class Overlapped(Block):
    """A rig's logic at one stream length, in which a run may start before the last has ended.

    `ports` are the rig's own settings and results, and `seed` if it matters. The results have the
    rig's values, and may be narrower.

    `start` may be high once in `interval` clocks. Hold the settings for the `interval` clocks that
    follow the one with `start`. `done` is high for one clock, `latency` clocks after `start`, and
    only then are the results valid. To stall it, wrap it in an `EnableInserter`.
    """

    def __init__(self, ports: Mapping[str, Member], *, interval: int, latency: int) -> None:
        self.interval, self.latency = interval, latency
        super().__init__({"start": In(1), "done": Out(1), **ports})
