"""A design made ready to run, from the cache where possible."""

import ctypes
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

import amaranth
import llvmlite
import numpy as np
from amaranth import Elaboratable

from bitneuron.sim.fast import emit, runtime, scalar, target
from bitneuron.sim.fast.compiler import slice_logic
from bitneuron.sim.fast.layout import Layout, Numbers, Op, Sliced
from bitneuron.sim.fast.logic import Logic, Loop
from bitneuron.sim.fast.names import StateNames
from bitneuron.sim.fast.netlist import Netlist, Ports, Probe
from bitneuron.sim.fast.recipes import recipe_of, sources
from bitneuron.sim.fast.target import Library, Target
from bitneuron.support.cache import cached
from bitneuron.support.errors import require_choice
from bitneuron.support.progress import Progress, quiet

T = TypeVar("T")

CLOCKS_WORTH_COMPILING = 50_000
"""Compiling a gate takes about as long as interpreting it this many times."""
STEPS_PER_INSTRUCTION = 1.0
"""How many steps on slots take as long as one instruction on words."""
_BYTES_PER_MACHINE = 1 << 23


def _kept(kind: str, key: Sequence[str | bytes], chosen: Target, make: Callable[[], T]) -> T:
    tools = sys.version, amaranth.__version__, llvmlite.__version__, np.__version__, chosen
    key = [repr(tools), sources(Path(__file__).parent), *key]
    result: T = pickle.loads(cached(kind, key, lambda: pickle.dumps(make())))
    return result


@cache
def _runtime(chosen: Target) -> Library:
    code = _kept("runtime", [], chosen, lambda: chosen.compile(runtime.text(chosen), tidy=True))
    return Library(chosen, [code])


@dataclass(frozen=True)
class Code:
    """The functions of a clock's `stages` and of `settle`, and about the `steps` of a clock."""

    layout: Layout
    stages: Numbers
    settle: Numbers
    steps: int
    library: Library
    wire_bytes: int = 0


class _NotCached(Exception):
    pass


class Kernel:
    """Any single-clock elaboratable, ready to be stepped by a `Machine`.

    Its pins are its `ports`, the `probes`, and with `reset`, the synchronous reset as the input
    `rst`. The ports default to a component's signature (nested names joined by `__`), or else to
    the signals that are public attributes. Inputs named in `streamed` must get a value for every
    clock, and pins named in `recorded` are saved on every clock.

    `state` names what `Machine.flip` can strike: registers, RAM, and the wires and ROMs whose
    names fit a pattern in `flippable`.
    """

    def __init__(
        self,
        component: Elaboratable,
        *,
        ports: Ports | None = None,
        streamed: Sequence[str] = (),
        recorded: Sequence[str] = (),
        probes: Mapping[str, Probe] | None = None,
        flippable: Sequence[str] = (),
        reset: bool = False,
        progress: Progress = quiet,
    ) -> None:
        self.streamed, self.recorded = tuple(streamed), tuple(recorded)
        self.target, self._progress = target.chosen(), progress

        @cache
        def elaborated() -> tuple[Netlist, Logic]:
            netlist = Netlist(component, probes or {}, reset=reset, ports=ports)
            return netlist, netlist.logic(flippable)

        def build() -> tuple[Logic, Sliced, dict[int, Numbers]]:
            netlist, logic = elaborated()
            for name in self.recorded:
                require_choice("pin", name, logic.inputs | logic.outputs)
            try:
                return logic, *slice_logic(logic, self.recorded, self.target.lanes)
            except Loop as loop:
                raise netlist.refusal(loop) from None

        recipe = None if probes or ports is not None else recipe_of(component)
        self._key = [repr((self.recorded, flippable, reset)), recipe or repr(elaborated()[1])]
        self._logic, self.sliced, self._bits = _kept("kernel", self._key, self.target, build)

        pins = self._logic.inputs | self._logic.outputs
        self.ports = {name: pin.port for name, pin in pins.items()}
        self.inputs = list(self._logic.inputs)
        for name in self.streamed:
            require_choice("input", name, self.inputs)
        self.state = StateNames((self._logic.cells[k], bits) for k, bits in self._bits.items())

        end, library = np.full((1, 6), Op.END, np.int32), _runtime(self.target)
        self.clock_program = np.concatenate([*self.sliced.stages, end])
        self.settle_program = np.concatenate([self.sliced.settle, end])
        self.drive = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library.address("drive"))
        interpret, steps = np.array([library.address("interpret")]), 8 * len(self.clock_program)
        self.interpreted = Code(self.sliced.layout, interpret, interpret.copy(), steps, library)
        self._codes: dict[str, Code] = {}
        self._interpreted_clocks = 0

    def lanes_at_once(self, threads: int) -> int:
        """How many lanes to give a machine: whole vectors for each thread, in a few megabytes."""
        batches = max(1, _BYTES_PER_MACHINE // (self.sliced.layout.size * threads))
        return batches * threads * self.target.lanes

    def code(self, lanes: int, clocks: int) -> Code:
        """What to run `lanes` on for `clocks` more: the interpreter, until compiling would pay."""
        work = clocks * -(-lanes // self.target.lanes)
        before, self._interpreted_clocks = self._interpreted_clocks, self._interpreted_clocks + work
        worth = self._interpreted_clocks >= CLOCKS_WORTH_COMPILING
        # Loading costs a hundredth of compiling, so the cache is tried at each doubling from there.
        look = before.bit_length() < self._interpreted_clocks.bit_length()
        if not (worth or self._codes or (look and 100 * (before + work) > CLOCKS_WORTH_COMPILING)):
            return self.interpreted
        words = lanes <= self._lanes_in_words
        kind, make = ("words", self._words) if words else ("slices", self._slices)
        if kind not in self._codes and (worth or look):
            with suppress(_NotCached):
                self._codes[kind] = self._load(kind, make, compile=worth)
        return self._codes.get(kind, self.interpreted)

    @cached_property
    def _lanes_in_words(self) -> float:
        """Up to how many lanes are quicker one by one, in words."""
        instructions = scalar.cost(self._logic)
        steps = len(self.clock_program) + self.sliced.port_steps
        return 0 if instructions is None else steps / STEPS_PER_INSTRUCTION / max(1, instructions)

    def _slices(self) -> tuple[Layout | None, list[bytes]]:
        modules, objects = emit.modules(self.sliced, self.target), []
        for text in modules:
            objects.append(self.target.compile(text))
            self._progress("compiling", len(objects) / len(modules))
        return None, objects

    def _words(self) -> tuple[Layout | None, list[bytes]]:
        words = scalar.Scalar(self._logic, self._bits, self.recorded, self.target)
        return words.layout, [self.target.compile(words.text, tidy=True)]

    def _load(
        self, kind: str, make: Callable[[], tuple[Layout | None, list[bytes]]], *, compile: bool
    ) -> Code:
        def build() -> tuple[Layout | None, list[bytes]]:
            if not compile:
                raise _NotCached
            self._progress("compiling", 0)
            return make()

        layout, objects = _kept(kind, self._key, self.target, build)
        library = Library(self.target, [*_runtime(self.target).objects, *objects])
        count, steps = 1 if layout else len(self.sliced.stages), len(self.clock_program)
        stages = np.array([library.address(f"stage{k}") for k in range(count)], np.int64)
        if layout:
            return Code(layout, stages, np.array([library.address("settle")]), steps, library)
        wire_bytes = len(self.sliced.wires) * self.target.lanes // 8
        return replace(
            self.interpreted, stages=stages, steps=steps, library=library, wire_bytes=wire_bytes
        )
