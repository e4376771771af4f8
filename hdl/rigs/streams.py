"""The test bench of any block that takes streams and gives streams."""

from collections.abc import Mapping

from amaranth import Elaboratable, Module, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.sources import Sources


class StreamRig(Rig):
    """Feeds streams to `block`, and counts the ones that it gives.

    Each of `inputs` is a setting, a probability times 2^`width`, with the block's wires that each
    get their own stream of it. Each of `outputs` is a result, with the wire whose ones it counts.
    Each of `numbers` is a setting that goes to the block as it is. The block is in its initial
    state at the first counted bit, and is read before each clock edge.
    """

    def __init__(
        self,
        block: Elaboratable,
        *,
        inputs: Mapping[str, Value],
        outputs: Mapping[str, Value],
        numbers: Mapping[str, Signal] | None = None,
        width: int = WIDTH,
        source: str = "lfsr",
        sources: Sources | None = None,
        length_width: int = LENGTH_WIDTH,
    ) -> None:
        self.block, self._outputs, numbers = block, outputs, numbers or {}
        ports = dict.fromkeys(inputs, In(width)) | {k: In(len(v)) for k, v in numbers.items()}
        ports |= dict.fromkeys(outputs, Out(length_width))
        super().__init__(ports, length_width=length_width, sources=sources)
        self._wiring = [port.eq(getattr(self, name)) for name, port in numbers.items()]
        for name, wires in inputs.items():
            value = getattr(self, name)
            self._wiring += [wire.eq(self.sources.stream(value, kind=source)) for wire in wires]

    def feed(self, port: Signal, kind: str) -> None:
        """Give a port of the block a uniform number on each step."""
        self._wiring.append(port.eq(self.sources.number(len(port), kind=kind)))

    def datapath(self, m: Module) -> None:
        m.submodules.block = self.sampled(self.block)
        m.d.comb += self._wiring
        for k, (name, wire) in enumerate(self._outputs.items()):
            self.add_integrator(m, f"integrator{k}", wire, getattr(self, name))
