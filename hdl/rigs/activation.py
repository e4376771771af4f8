"""The test bench of any activation block."""

from amaranth import Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Member, Out

from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.streams import streams
from bitneuron.hdl.upsets import Upsets


class ActivationRig(Rig):
    """Counts the ones on `block.o` while each bit of `block.i` gets its own stream at `value`.

    The block is in its initial state at the first counted bit, and `o` is read before each clock
    edge. `upsets` is the source whose registers the block was made with, if any.
    Setting: `value`, each input's probability times 2^`width`. Result: `count`.
    A subclass may add `ports`, and ask the streams for `spare_width` random bits.
    """

    value: Signal
    count: Signal

    def __init__(
        self,
        block: wiring.Component,
        *,
        width: int = WIDTH,
        source: str = "lfsr",
        upsets: Upsets | None = None,
        length_width: int = LENGTH_WIDTH,
        ports: dict[str, Member] | None = None,
        spare_width: int = 0,
    ) -> None:
        self.block, self.upsets = block, upsets
        self.streams = streams(source, count=len(block.i), width=width, spare_width=spare_width)
        super().__init__(
            {"value": In(width), **(ports or {}), "count": Out(length_width)},
            fill=self.streams.latency,
            length_width=length_width,
        )

    def values(self) -> Value:
        """The value of each input's stream, side by side."""
        return self.value.replicate(self.streams.count)

    def stream(self) -> Value:
        """The stream whose ones are counted."""
        return self.block.o

    def datapath(self, m: Module) -> None:
        self.add_source(m, "streams", self.streams)
        m.submodules.block = self.sampled(self.block)
        m.d.comb += [
            self.streams.values.eq(self.values()),
            self.block.i.eq(self.streams.o),
        ]
        self.add_integrator(m, "integrator", self.stream(), self.count)
        if self.upsets is not None:
            m.submodules.upsets = self.upsets
            m.d.comb += self.upsets.driven_by(
                seed=self.seed, load=self.sequencer.restart, en=self.sequencer.sample
            )
