"""The control logic of every rig."""

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.support.errors import require_range


class Sequencer(Block):
    """Turns `start` and `bits` into the strobes of one run.

    `restart` is high on the clock after `start`. Then `step` is high once in `clocks_per_bit`
    clocks. The first `fill` steps fill the pipeline, and `sample` is high with each of the next
    `bits`. `done` is low from the clock after `start` until the last sample has been taken, and
    is low after reset. `start` abandons a run that is under way; whatever `restart` drives must
    let it win over the other strobes. `ended` rises a clock before `done`.
    """

    latency = 1

    def __init__(self, *, fill: int, clocks_per_bit: int, length_width: int) -> None:
        require_range("fill", fill, 1, 1 << 16)
        require_range("clocks_per_bit", clocks_per_bit, 1, 1 << 16)
        require_range("length_width", length_width, 1, 32)
        self.fill, self.clocks_per_bit = fill, clocks_per_bit
        strobes = dict.fromkeys(("restart", "step", "sample", "ended", "done"), Out(1))
        super().__init__({"start": In(1), "bits": In(length_width), **strobes})

    def clocks(self, bits: int) -> int:
        """Clock edges from the one that takes `start` to the one that raises `done`, inclusive."""
        return (self.fill + bits) * self.clocks_per_bit + 4

    def elaborate(self, platform: object) -> Module:
        m = Module()
        running = Signal()
        phase = Signal(range(self.clocks_per_bit))
        filling = Signal(range(self.fill))
        filled = Signal()
        # Counts down from the last step of the fill, so that its sign ends the run.
        remaining = Signal(len(self.bits) + 1)
        ended = remaining[-1]

        last_phase = phase == self.clocks_per_bit - 1
        m.d.comb += [self.sample.eq(self.step & filled & ~ended), self.ended.eq(ended)]
        m.d.sync += [
            self.restart.eq(self.start),
            running.eq(self.restart | running & ~ended),
            phase.eq(Mux(self.restart | last_phase, 0, phase + 1)),
            self.step.eq(running & last_phase & ~self.restart),
            self.done.eq(ended & ~self.start & ~self.restart),
        ]
        with m.If(self.restart):
            m.d.sync += [filling.eq(self.fill - 1), filled.eq(0), remaining.eq(self.bits)]
        with m.Elif(self.step):
            with m.If(filling != 0):
                m.d.sync += filling.eq(filling - 1)
            with m.Elif(~ended):
                m.d.sync += [filled.eq(1), remaining.eq(remaining - 1)]
        return m
