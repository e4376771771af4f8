"""The rig of a compiled circuit: its generators, its core and its counters."""

from functools import cache

from amaranth import Cat, EnableInserter, Module, ResetInserter, Signal, Value
from amaranth.lib.wiring import In, Out

from bitneuron.circuits import ports
from bitneuron.circuits.formula import Formula
from bitneuron.circuits.generators import Generators
from bitneuron.circuits.lowering import StreamLowering
from bitneuron.circuits.parts import Pace, Parts
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.sources import Sources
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
        parts, sources, pace = Parts(), Sources(), Pace()
        generators = Generators(parts, self._codes, sources, width, source)
        lowering = StreamLowering(formula, generators, precision=precision, decorrelate=decorrelate)
        streams = [lowering.stream(result.node, pace) for result in formula.results]
        self.latency = max(sources.latency, *(wire.ready for wire, _, _ in streams))
        self.outputs = [parts.delayed(wire, pace, self.latency) for wire, _, _ in streams]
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
        generators, core, counters = Module(), Module(), Module()
        restart, step = self.sequencer.restart, self.sequencer.step
        self.add_harness(m, "generators", ResetInserter(restart)(generators), "generators")
        m.submodules.core = ResetInserter(restart)(core)
        self.add_harness(m, "counters", counters, "counters")

        filled = Signal(max(part.start for part in self.parts))
        has_taken = Cat(1, filled)
        with core.If(step):
            core.d.sync += filled.eq(has_taken)

        @cache
        def steps(pace: Pace) -> Value:
            if pace.parent is None or pace.gate is None:
                return step
            asked = steps(pace.parent) & has_taken[pace.gate.ready] & pace.gate.value
            enable = Signal(name="copy_step")
            core.d.comb += enable.eq(step & ~has_taken[pace.primed] | asked)
            return enable

        for quantity, code in zip(self.takes, self._codes.values(), strict=True):
            m.d.comb += code.eq(quantity.wires(self))
        for part in self.parts:
            room = generators if part.generator else core
            enable = steps(part.pace) & has_taken[part.start]
            room.submodules[part.name] = EnableInserter(enable)(part.block)
            room.d.comb += [port.eq(wire.value) for port, wire in part.feeds]
        for quantity, wire in zip(self.gives, self.outputs, strict=True):
            name = f"integrator_{quantity.port}{'' if quantity.index is None else quantity.index}"
            self.add_integrator(counters, name, wire.value, quantity.wires(self))
