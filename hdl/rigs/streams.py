"""The rig for any block that takes streams and gives streams."""

from collections.abc import Mapping

from amaranth import Elaboratable, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.modulator import MAX_STREAM_WIDTH, WIDTH
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.sources import Sources
from bitneuron.support.errors import ParameterError, require_range


class StreamRig(Rig):
    """Feeds streams to `block`, and counts the ones that it gives.

    Each of `inputs` is a setting, a probability times 2^`width`, with the block's wires that each
    get their own stream of it. Each of `outputs` is a result, with the wire whose ones it counts.
    Each of `numbers` is a setting that goes to the block as it is. The block is in its initial
    state at the first counted bit, and is read before each clock edge.

    Any two streams have the SCC `correlation`: on that share of the steps they use one random
    number, and on the others their own. It can be negative only for two streams.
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
        correlation: float = 0.0,
        sources: Sources | None = None,
        length_width: int = LENGTH_WIDTH,
    ) -> None:
        require_range("width", width, 1, MAX_STREAM_WIDTH)
        self.block, self._outputs, numbers = block, outputs, numbers or {}
        ports = dict.fromkeys(inputs, In(width)) | {k: In(len(v)) for k, v in numbers.items()}
        ports |= dict.fromkeys(outputs, Out(length_width))
        super().__init__(ports, length_width=length_width, sources=sources)
        self._wiring = [port.eq(getattr(self, name)) for name, port in numbers.items()]
        wires = [(wire, getattr(self, name)) for name, port in inputs.items() for wire in port]
        if not -(len(wires) == 2) <= correlation <= 1:
            least = "-1" if len(wires) == 2 else f"0, with {len(wires)} streams,"
            raise ParameterError(f"correlation must be from {least} to 1, not {correlation:g}")
        share, ask = abs(correlation), self.sources.stream
        together = ask(share) if 0 < share < 1 else int(share)
        for k, (wire, value) in enumerate(wires):
            own = ask(value, kind=source) if share < 1 else 0
            mirrored = correlation < 0 < k
            shared = ask(value, kind=source, group=self, mirrored=mirrored) if share else 0
            self._wiring.append(wire.eq(Mux(together, shared, own) if share else own))

    def feed(self, port: Signal, kind: str) -> None:
        """Give a port of the block a uniform number on each step."""
        self._wiring.append(port.eq(self.sources.number(len(port), kind=kind)))

    def datapath(self, m: Module) -> None:
        m.submodules.block = self.sampled(self.block)
        m.d.comb += self._wiring
        for k, (name, wire) in enumerate(self._outputs.items()):
            self.add_integrator(m, f"integrator{k}", wire, getattr(self, name))
