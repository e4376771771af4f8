"""The reference runner: Amaranth's own simulator."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np
from amaranth import Fragment, Instance, Value
from amaranth.sim import Simulator, SimulatorContext

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.rigs.stimulus import Phase, starting
from bitneuron.sim.runners.ports import Port
from bitneuron.sim.runners.runner import RowNumbers, Runner, Table
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, replacing
from bitneuron.support.progress import Progress
from bitneuron.support.text import any_number_of_digits

MAX_VCD_CLOCKS = 2_000_000
_CLOCKS_PER_REPORT = 2_000
_PERIOD = 1e-8


class AmaranthRunner(Runner):
    """Runs the rows one after another on one instance, and writes their waveforms to `vcd`."""

    def __init__(self, rig: Rig, *, vcd: PathLike | None = None) -> None:
        super().__init__(rig)
        self.vcd = vcd

    def _measure(self, settings: Table, progress: Progress) -> Iterator[tuple[RowNumbers, Table]]:
        rig, lengths = self.rig, settings["bits"].tolist()
        total = sum(map(rig.clocks, lengths))
        measured: list[Table] = []

        async def bench(ctx: SimulatorContext) -> None:
            elapsed = 0
            for row, bits in enumerate(lengths):
                start = starting(rig, {name: column[row] for name, column in settings.items()})
                for phase in chain.from_iterable(map(Phase.clock_by_clock, start)):
                    for name, value in phase.held.items():
                        port = Port.of(name, rig.signature.members[name].shape)
                        word = port.to_word(np.reshape(value, port.axes))
                        ctx.set(Value.cast(getattr(rig, name)), word)
                    if phase.clocks:
                        await ctx.tick()
                await ctx.delay(_PERIOD / 4)
                for left in range(rig.clocks(bits) - 1, 0, -_CLOCKS_PER_REPORT):
                    await ctx.delay(_PERIOD * (clocks := min(left, _CLOCKS_PER_REPORT)))
                    elapsed += clocks
                    progress("simulating", elapsed / total)
                if not ctx.get(rig.done):
                    raise self._never_finished(bits)
                words = {name: ctx.get(Value.cast(getattr(rig, name))) for name in self.results}
                measured.append({k: self.results[k].from_word(x) for k, x in words.items()})

        run_simulator(Fragment.get(rig, None), bench, vcd=self.vcd, clocks=total)
        yield (
            np.arange(len(measured)),
            {name: np.array([row[name] for row in measured]) for name in self.results},
        )


def run_simulator(
    fragment: Fragment,
    bench: Callable[[SimulatorContext], Coroutine[Any, Any, None]],
    *,
    vcd: PathLike | None,
    clocks: int,
) -> None:
    """Run a test bench that takes about so many `clocks`, and write its waveforms to `vcd`."""
    if vcd is not None and clocks > MAX_VCD_CLOCKS:
        raise BitneuronError(
            f"a waveform holds at most {MAX_VCD_CLOCKS:,} clocks and this one needs "
            f"{clocks:,}: ask for a shorter run"
        )
    _require_no_instance(fragment)
    with any_number_of_digits():
        simulator = Simulator(fragment)
    simulator.add_clock(_PERIOD)
    simulator.add_testbench(bench)
    with ExitStack() as stack:
        if vcd is not None:
            draft = stack.enter_context(replacing(vcd))
            stack.enter_context(simulator.write_vcd(str(draft)))
        try:
            simulator.run()
        except AssertionError as error:
            raise BitneuronError(f"the design stopped itself: {error}") from error


def _require_no_instance(fragment: Fragment) -> None:
    """Amaranth's simulator would pass over an instance, and leave its outputs at 0."""
    if isinstance(fragment, Instance):
        raise BitneuronError(f"the amaranth runner cannot simulate an Instance of {fragment.type}")
    for child, _, _ in fragment.subfragments:
        _require_no_instance(child)
