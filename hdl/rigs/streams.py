"""The rig for any block that takes streams and gives streams."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from amaranth import Elaboratable, Module, Mux, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.modulator import MAX_STREAM_WIDTH, WIDTH
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.sources import Sources
from bitneuron.support.errors import ParameterError, require_range

type Wires = Value | Sequence[Value]
"""The wires of one setting or result, or a list with those of each element of an array."""


@dataclass(frozen=True)
class Word:
    """Wires of the block that carry a binary number, or an array of them, of `shape`."""

    wires: Value
    shape: ShapeLike


class StreamRig(Rig):
    """Feeds streams to `block`, and counts the ones that it gives.

    Each of `inputs` is a setting, a probability times 2^`width`, with the block's wires that each
    get their own stream of it. Each of `outputs` is a result, with the wire whose ones it counts.
    Each of `held` is a setting that goes to the block as it is, and each of `final` a result that
    is read from the block after its last step. The block is in its initial state at the first
    counted bit, and its streams are read before each clock edge.

    Any two streams have the SCC `correlation`: on that share of the steps they use one random
    number, and on the others their own. It can be negative only for two streams. Instead, `groups`
    may give some streams a group that shares a number. A stream is named by its setting and its
    place among that setting's wires.
    """

    def __init__(
        self,
        block: Elaboratable,
        *,
        inputs: Mapping[str, Wires],
        outputs: Mapping[str, Wires],
        held: Mapping[str, Word] | None = None,
        final: Mapping[str, Word] | None = None,
        width: int = WIDTH,
        source: str = "lfsr",
        correlation: float = 0.0,
        groups: Mapping[tuple[str, int], Hashable] | None = None,
        sources: Sources | None = None,
        length_width: int = LENGTH_WIDTH,
    ) -> None:
        require_range("width", width, 1, MAX_STREAM_WIDTH)
        self.block, self._outputs, self._final, held = block, outputs, final or {}, held or {}
        ports = {name: In(_shape(wires, width)) for name, wires in inputs.items()}
        ports |= {name: In(word.shape) for name, word in held.items()}
        ports |= {name: Out(_shape(wires, length_width)) for name, wires in outputs.items()}
        ports |= {name: Out(word.shape) for name, word in self._final.items()}
        super().__init__(ports, length_width=length_width, sources=sources)
        self._wiring = [word.wires.eq(getattr(self, name)) for name, word in held.items()]

        streams: dict[tuple[str, int], tuple[Value, Value]] = {}
        for name, given in inputs.items():
            pairs = [(wire, value) for wires, value in self._paired(name, given) for wire in wires]
            streams |= {(name, k): pair for k, pair in enumerate(pairs)}
        if not -(len(streams) == 2) <= correlation <= 1:
            least = "-1" if len(streams) == 2 else f"0, with {len(streams)} streams,"
            raise ParameterError(f"correlation must be from {least} to 1, not {correlation:g}")
        share, ask = abs(correlation), self.sources.stream
        together = ask(share) if 0 < share < 1 else int(share)
        for k, (key, (wire, value)) in enumerate(streams.items()):
            group = (self, groups[key]) if groups and key in groups else None
            own = ask(value, kind=source, group=group) if share < 1 else 0
            mirrored = correlation < 0 < k
            shared = ask(value, kind=source, group=self, mirrored=mirrored) if share else 0
            self._wiring.append(wire.eq(Mux(together, shared, own) if share else own))

    def _paired(self, name: str, wires: Wires) -> list[tuple[Value, Value]]:
        """The block's wires for each element of the rig's port `name`, with that element."""
        port = getattr(self, name)
        if isinstance(wires, Sequence):
            return [(each, port[k]) for k, each in enumerate(wires)]
        return [(wires, port)]

    def feed(self, port: Signal, kind: str) -> None:
        """Give a port of the block a uniform number on each step. A wide one takes several."""
        for first in range(0, len(port), MAX_STREAM_WIDTH):
            part = port[first : first + MAX_STREAM_WIDTH]
            self._wiring.append(part.eq(self.sources.number(len(part), kind=kind)))

    def datapath(self, m: Module) -> None:
        m.submodules.block = self.sampled(self.block)
        m.d.comb += self._wiring
        counted = [pair for name, x in self._outputs.items() for pair in self._paired(name, x)]
        for k, (wire, count) in enumerate(counted):
            self.add_integrator(m, f"integrator{k}", wire, count)
        if self._final:
            reader = Module()
            with reader.If(~self.done):  # `done` rises one clock after the last step.
                reader.d.sync += [getattr(self, k).eq(x.wires) for k, x in self._final.items()]
            self.add_harness(m, "results", reader, "counters")


def _shape(wires: Wires, width: int) -> ShapeLike:
    return ArrayLayout(width, len(wires)) if isinstance(wires, Sequence) else width
