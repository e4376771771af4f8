"""The rig of a compiled circuit: its generators, its core and its counters."""

from functools import cache

from amaranth import Cat, EnableInserter, Module, ResetInserter, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.circuits import ports
from bitneuron.circuits.formula import Formula
from bitneuron.circuits.lowering import StreamLowering
from bitneuron.circuits.parts import ClockEnable
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.support.errors import require_range

MAX_CIRCUIT_WIDTH = 20
MAX_CIRCUIT_PRECISION = 18


class CircuitRig(Rig):
    """Settings: `NAME_code` for each input, where 2^`width` and any more is the top of its range.

    Results: `NAME_count`, the ones of each result's stream.
    """

    def __init__(
        self, formula: Formula, width: int, precision: int, source: str, decorrelate: bool
    ) -> None:
        require_range("width", width, 1, MAX_CIRCUIT_WIDTH)
        require_range("precision", precision, 6, MAX_CIRCUIT_PRECISION)
        self._codes = {each: Signal(width + 1, name="code") for each in formula.inputs}
        lowering = StreamLowering(
            formula, self._codes, source=source, precision=precision, decorrelate=decorrelate
        )
        parts, enable = lowering.parts, ClockEnable()
        sources = enable.sources
        streams = [lowering.stream(result.node, enable) for result in formula.results]
        self.latency = max(sources.latency, *(wire.ready for wire, _, _ in streams))
        self.outputs = [parts.delayed(wire, enable, self.latency) for wire, _, _ in streams]
        self.parts = parts.parts
        self.takes = ports.inputs_of(formula, 2**width)
        self.gives = ports.quantities(
            [
                (result.name, result.place, low, high, 1)
                for result, (_, low, high) in zip(formula.results, streams, strict=True)
            ],
            "count",
        )
        super().__init__(
            ports.members(self.takes, In, width + 1) | ports.members(self.gives, Out, LENGTH_WIDTH),
            fill=self.latency - sources.latency,
            sources=sources,
        )

    def datapath(self, m: Module) -> None:
        core, counters = Module(), Module()
        restart, step = self.sequencer.restart, self.sequencer.step
        m.submodules.core = ResetInserter(restart)(core)
        self.add_harness(m, "counters", counters, "counters")

        # `has_taken[k]` is high once k steps have been taken, so it starts each block in turn.
        filled = Signal(max(part.start for part in self.parts))
        has_taken = Cat(1, filled)
        with core.If(step):
            core.d.sync += filled.eq(has_taken)

        @cache
        def steps(enable: ClockEnable) -> Value:
            if enable.parent is None or enable.gate is None:
                return step
            asked = steps(enable.parent) & has_taken[enable.gate.ready] & enable.gate.value
            copy_step = Signal(name="copy_step")
            core.d.comb += copy_step.eq(step & ~has_taken[enable.primed] | asked)
            return copy_step

        for quantity, code in zip(self.takes, self._codes.values(), strict=True):
            m.d.comb += code.eq(quantity.wires(self))
        gated = dict.fromkeys(part.enable for part in self.parts if part.enable.parent)
        for k, enable in enumerate(each for each in gated if each.sources.draws):
            self.add_harness(m, f"sources_{k + 1}", enable.sources, "generators")
            m.d.comb += enable.sources.driven_by(seed=self.seed, load=restart, en=steps(enable))
        for part in self.parts:
            if part.block is not None:
                stepping = steps(part.enable) & has_taken[part.start]
                core.submodules[part.name] = EnableInserter(stepping)(part.block)
                core.d.comb += [port.eq(wire.value) for port, wire in part.feeds]
        for quantity, wire in zip(self.gives, self.outputs, strict=True):
            name = f"integrator_{quantity.port}{'' if quantity.index is None else quantity.index}"
            self.add_integrator(counters, name, wire.value, quantity.wires(self))
