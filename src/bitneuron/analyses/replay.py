"""Drives a design's ports with a row for each clock, and records its outputs the same way."""

import numpy as np
from amaranth import ClockDomain, Fragment, Value
from amaranth.sim import SimulatorContext

from bitneuron.designs.plain import RESETTING, PlainPorts, Stimulus
from bitneuron.hdl.source import one_design
from bitneuron.sim.fast import Machine
from bitneuron.sim.fast.runner import play
from bitneuron.sim.runners.ports import Values
from bitneuron.sim.runners.reference import run_simulator
from bitneuron.support.files import PathLike
from bitneuron.support.progress import Progress

_CLOCKS_AT_ONCE = 1 << 18
_CLOCKS_PER_REPORT = 1000


def _empty_outputs(ports: PlainPorts, clocks: int) -> dict[str, Values]:
    return {k: np.empty((clocks, *x.axes), x.narrowest_dtype) for k, x in ports.outputs.items()}


def replay_fast(ports: PlainPorts, stimulus: Stimulus, progress: Progress) -> dict[str, Values]:
    """Each output before each clock edge, from the fast simulator."""
    kernel = ports.kernel(recorded=list(ports.outputs))
    kernel.expect(1, stimulus.clocks)
    machine, outputs = Machine(kernel), _empty_outputs(ports, stimulus.clocks)
    play(machine, RESETTING)
    for first in range(0, stimulus.clocks, _CLOCKS_AT_ONCE):
        part = slice(first, min(first + _CLOCKS_AT_ONCE, stimulus.clocks))
        inputs = {name: values[part, np.newaxis] for name, values in stimulus.inputs.items()}
        for name, values in machine.step(part.stop - first, inputs).items():
            outputs[name][part] = values[:, 0]
        progress("simulating", part.stop / stimulus.clocks)
    return outputs


def replay_on_amaranth(
    ports: PlainPorts, stimulus: Stimulus, vcd: PathLike | None, progress: Progress
) -> dict[str, Values]:
    """The same from Amaranth's simulator, which can write waveforms."""
    with one_design():
        fragment = Fragment.get(ports.component, None)
    if "sync" not in fragment.domains:
        fragment.add_domains(ClockDomain("sync"))
    outputs, reset = _empty_outputs(ports, stimulus.clocks), fragment.domains["sync"].rst
    wires = {name: Value.cast(signal) for name, signal in ports.signals.items()}

    async def bench(ctx: SimulatorContext) -> None:
        ctx.set(reset, 1)
        await ctx.tick()
        ctx.set(reset, 0)
        for clock in range(stimulus.clocks):
            for name, values in stimulus.inputs.items():
                port = ports.inputs[name]
                ctx.set(wires[name], port.to_word(port.checked(values[clock])))
            for name, port in ports.outputs.items():
                outputs[name][clock] = port.from_word(ctx.get(wires[name]))
            await ctx.tick()
            if clock % _CLOCKS_PER_REPORT == 0:
                progress("simulating", clock / stimulus.clocks)

    run_simulator(fragment, bench, vcd=vcd, clocks=stimulus.clocks)
    return outputs
