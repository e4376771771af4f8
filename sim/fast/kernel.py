"""A design made ready to run.

A design is elaborated every time, and its logic is hashed. Everything that is made from the logic
is cached on disk under that hash, so no entry can be stale.
"""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from amaranth import Elaboratable

from bitneuron.sim.fast import target
from bitneuron.sim.fast.duplicates import find_duplicates, without_duplicates
from bitneuron.sim.fast.engine import Engine, Engines, cache_entry, cached_object
from bitneuron.sim.fast.layout import MEMORY_OPS, Streams
from bitneuron.sim.fast.logic import CombinationalLoop, Logic, Memory
from bitneuron.sim.fast.names import StateNames
from bitneuron.sim.fast.netlist import Netlist, Ports, Probe
from bitneuron.sim.fast.plan import CircuitSize, Planner, Workload
from bitneuron.sim.fast.saboteurs import with_stuck_state
from bitneuron.support.collector import without_collection
from bitneuron.support.errors import require_choice, require_range
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import any_number_of_digits

_BYTES_PER_MACHINE = 1 << 23


class Kernel:
    """Any single-clock elaboratable, ready to be stepped by a `Machine`.

    Its pins are its `ports`, the `probes`, and with `reset`, the synchronous reset as an input of
    that name, or `rst` for True. The ports default to a component's signature (nested names joined
    by `__`), or else to the signals that are public attributes. Inputs named in `streamed` must get
    a value for every clock, and pins named in `recorded` are saved on every clock. Inputs named in
    `broadcast` are streamed too, but repeat every 64 lanes, and so are not copied for each batch.

    `state` names what `Machine.flip` can strike: registers, RAM, and the wires and ROMs whose
    names fit a pattern in `flippable`. With `stuck_at`, 0 or 1, striking a bit holds it at that
    value from then on. With `merge_duplicates`, registers that synthesis would merge are one.
    """

    def __init__(
        self,
        component: Elaboratable,
        *,
        ports: Ports | None = None,
        streamed: Sequence[str] = (),
        broadcast: Sequence[str] = (),
        recorded: Sequence[str] = (),
        probes: Mapping[str, Probe] | None = None,
        flippable: Sequence[str] = (),
        stuck_at: int | None = None,
        merge_duplicates: bool = False,
        reset: bool | str = False,
        progress: Progress = quiet,
    ) -> None:
        streams = Streams(*map(_as_tuple, (streamed, broadcast, recorded)))
        if stuck_at is not None:
            require_range("stuck_at", stuck_at, 0, 1)
        with without_collection():
            netlist = Netlist(component, probes or {}, reset=reset, ports=ports)
            logic = netlist.logic(_as_tuple(flippable), stuck_at)
        for name in streams.streamed + streams.broadcast:
            require_choice("input", name, logic.inputs)
        for name in streams.recorded:
            require_choice("pin", name, logic.pins)
        key = _hash(logic, streams, stuck_at, merge_duplicates)
        try:
            if merge_duplicates:
                entry = cache_entry("duplicates", target.chosen(), key)
                duplicates = cached_object(entry, partial(find_duplicates, logic))
                logic = without_duplicates(logic, duplicates)
            if stuck_at is not None:
                logic = with_stuck_state(logic, stuck_at)
            self._load(logic, streams, key, progress)
        except CombinationalLoop as loop:
            raise netlist.refusal(loop) from None

    @classmethod
    def of_logic(cls, logic: Logic, recorded: Sequence[str]) -> Self:
        """The kernel of logic that has been elaborated already."""
        kernel, streams = cls.__new__(cls), Streams(recorded=tuple(recorded))
        kernel._load(logic, streams, _hash(logic, streams))
        return kernel

    def __getstate__(self) -> tuple[Any, ...]:
        """A kernel is pickled as its logic, and compiled for the CPU that unpickles it."""
        return self.logic, self._streams, self._key

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._load(*state)

    def _load(self, logic: Logic, streams: Streams, key: bytes, progress: Progress = quiet) -> None:
        self.logic, self._streams, self._key = logic, streams, key
        self.streamed, self.broadcast, self.recorded = streams
        self.has_streams = any(streams)
        self.ports = {name: pin.port for name, pin in logic.pins.items()}
        self.inputs = list(logic.inputs)
        self.target = target.chosen()
        self.engines = Engines(logic, streams, key, self.target, progress)
        self.state = StateNames(logic, self.engines.state_bits)
        bytecode = self.engines.program.clock
        size = CircuitSize(
            bytecode_instructions=len(bytecode),
            memory_ports=int(np.isin(bytecode[:, 0], MEMORY_OPS).sum()),
            scalar_instructions=self.engines.scalar_instructions,
        )
        self.planner = Planner(size, self.target, self.engines.make_ready)

    @property
    def ram_cells(self) -> list[int]:
        """The cells of `logic` that are memories in the state."""
        return [k for k in self.engines.state_bits if isinstance(self.logic.cells[k], Memory)]

    def engine_for(self, workload: Workload) -> Engine:
        """The engine for a workload that is about to run. It may be compiled now."""
        return self.engines[self.planner.choose(workload)]

    def expect(self, lanes: int, clocks: int, *, packed: bool = False) -> None:
        """Announce a job of `clocks` in each of `lanes`, that is to be run in several calls.

        The code that the whole job pays for is compiled now, and not part of the way through. Many
        machines of few lanes are announced as one, with the sum of their clocks.
        """
        self.planner.announce(Workload(lanes, clocks, packed or self.has_streams, packed))

    def lanes_at_once(self, threads: int) -> int:
        """How many lanes to give a machine: whole vectors for each thread, in a few megabytes."""
        batches = max(1, _BYTES_PER_MACHINE // (self.engines.program.layout.size * threads))
        return batches * threads * self.target.lanes


def _hash(*content: object) -> bytes:
    with any_number_of_digits():
        return hashlib.sha256(repr(content).encode()).digest()


def _as_tuple(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
