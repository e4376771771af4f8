"""A design made ready to run, from the cache where possible."""

import ctypes
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TypeVar

import amaranth
import llvmlite
import numpy as np
from amaranth import Elaboratable

from bitneuron.sim.fast import runtime, scalar, target
from bitneuron.sim.fast.ir import module
from bitneuron.sim.fast.layout import PORTS, BatchLayout, Compiled, Sliced
from bitneuron.sim.fast.logic import CombinationalLoop, Logic
from bitneuron.sim.fast.names import StateNames
from bitneuron.sim.fast.netlist import Netlist, Ports, Probe
from bitneuron.sim.fast.program import slice_logic
from bitneuron.sim.fast.recipes import recipe_of, sources
from bitneuron.sim.fast.target import Library, Target
from bitneuron.support.aliases import Integers
from bitneuron.support.cache import cached
from bitneuron.support.collector import without_collection
from bitneuron.support.errors import require_choice
from bitneuron.support.progress import Progress, quiet

T = TypeVar("T")
_Made = tuple[Target, Sliced | None, Compiled, BatchLayout | None]
"""The arguments of a `Code`, without the design if it is one that the kernel has."""

CLOCKS_WORTH_COMPILING = 50_000
"""Compiling a gate takes about as long as interpreting it this many times."""
CLOCKS_WORTH_TUNING = 5_000_000
"""The same for a shortcut, which saves a quarter to a half of a compiled clock."""
OPS_WORTH_UNROLLING = 9000
"""A larger design gains nothing by several clocks a pass: its code would miss the cache."""
OPS_PER_INSTRUCTION = 1
"""How many operations on slots take as long as one instruction on words."""
_OPS_PER_PORT = 500
_OPS_PER_INTERPRETED_ROW = 8
_NARROW = 128
"""Lanes. A CPU stores two such vectors in the time of a wider one, and its cache holds more."""
_BYTES_PER_MACHINE = 1 << 23


def _kept[T](kind: str, key: Sequence[str | bytes], chosen: Target, make: Callable[[], T]) -> T:
    tools = sys.version, amaranth.__version__, llvmlite.__version__, np.__version__, chosen
    key = [repr(tools), sources(Path(__file__).parent), *key]
    result: T = pickle.loads(cached(kind, key, lambda: pickle.dumps(make())))
    return result


@cache
def _runtime(chosen: Target) -> Library:
    code = _kept("runtime", [], chosen, lambda: chosen.compile(runtime.text(chosen), tidy=True))
    return Library(chosen, [code])


class Code:
    """A way to run a design: the interpreter on `design`, or else what is `compiled` of it.

    That works on the design's slots, unless it has a `layout` in words.
    """

    def __init__(
        self,
        chosen: Target,
        design: Sliced,
        compiled: Compiled,
        layout: BatchLayout | None = None,
    ) -> None:
        self.design, self.compiled, self.layout = design, compiled, layout or design.layout
        self.target, library = chosen, _runtime(chosen)
        if compiled.objects:
            library = Library(chosen, [*library.objects, *compiled.objects])
        self._library, self.in_words = library, layout is not None
        self.first_lane = np.empty(0, np.uint8)
        """In words, a lane at power-on, once a machine has carried it over from slots."""
        self.drive = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library.address("drive"))
        self.stages = np.array(list(map(library.address, compiled.names)))
        self.tuned = np.array([library.address("tuned")]) if compiled.tuned else None
        self.settle = np.array([library.address("settle" if layout else "interpret")])
        self.ops = len(design.clock) * (1 if compiled.objects else _OPS_PER_INTERPRETED_ROW)
        """About the time of a clock, without its memory ports."""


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
        streamed, recorded, flippable = (
            [each] if isinstance(each, str) else each for each in (streamed, recorded, flippable)
        )
        self.streamed, self.recorded = tuple(streamed), tuple(recorded)
        self.target, self.progress = target.chosen(), progress

        @cache
        @without_collection()
        def elaborated() -> tuple[Netlist, Logic]:
            netlist = Netlist(component, probes or {}, reset=reset, ports=ports)
            return netlist, netlist.logic(flippable)

        @without_collection()
        def build() -> tuple[Logic, Sliced, dict[int, Integers]]:
            netlist, logic = elaborated()
            for name in self.recorded:
                require_choice("pin", name, logic.inputs | logic.outputs)
            try:
                return logic, *slice_logic(logic, self.recorded, self.target.lanes)
            except CombinationalLoop as loop:
                raise netlist.refusal(loop) from None

        recipe = None if probes or ports is not None else recipe_of(component)
        self._key = [repr((self.recorded, flippable, reset)), recipe or repr(elaborated()[1])]
        self._logic, design, self._bits = _kept("kernel", self._key, self.target, build)

        pins = self._logic.inputs | self._logic.outputs
        self.ports = {name: pin.port for name, pin in pins.items()}
        self.inputs = list(self._logic.inputs)
        for name in self.streamed:
            require_choice("input", name, self.inputs)
        self.state = StateNames((self._logic.cells[k], bits) for k, bits in self._bits.items())

        self.interpreted = Code(self.target, design, Compiled([], ["interpret"]))
        self._codes: dict[str, Code] = {}
        self._clocks = {False: 0, True: 0}
        """How many clocks the batches have run so far, with many lanes and with few."""

    def lanes_at_once(self, threads: int) -> int:
        """How many lanes to give a machine: whole vectors for each thread, in a few megabytes."""
        batches = max(1, _BYTES_PER_MACHINE // (self.interpreted.layout.size * threads))
        return batches * threads * self.target.lanes

    def code(self, lanes: int, clocks: int) -> Code:
        """What to run `lanes` on for `clocks` more: the best that has become worth compiling."""
        few = lanes <= _NARROW
        before = self._clocks[few]
        self._clocks[few] = total = before + int(clocks * -(-lanes // self.target.lanes))
        # Loading costs a hundredth of compiling, so the cache is tried at each doubling from there.
        look = before.bit_length() < total.bit_length() and 100 * total > CLOCKS_WORTH_COMPILING
        if not (look or self._codes or total >= CLOCKS_WORTH_COMPILING):
            return self.interpreted

        def compiled(
            name: str, price: int, make: Callable[[], _Made], on: Code = self.interpreted
        ) -> Code | None:
            """Code that has been made, or is worth its `price`, or that a look finds."""

            @without_collection()
            def if_worth() -> _Made:
                if total < price:
                    raise _NotCached
                self.progress("compiling", 0)
                return make()

            if name not in self._codes and (look or total >= price):
                with suppress(_NotCached):
                    chosen, own, made, layout = _kept(name, self._key, self.target, if_worth)
                    self._codes[name] = Code(chosen, own or on.design, made, layout)
            return self._codes.get(name)

        way = "wide" if not few else "narrow" if lanes > self._lanes_in_words else "words"
        code = compiled(way, CLOCKS_WORTH_COMPILING, partial(self._compile, way))
        if code and way != "words" and not self.recorded and (self._ports or not self._too_large):
            tuning = partial(self._tune, code)
            code = compiled(f"{way}-tuned", CLOCKS_WORTH_TUNING, tuning, code) or code
        return code or self._codes.get("wide", self.interpreted)

    @cached_property
    def _ports(self) -> int:
        return int(np.isin(self.interpreted.design.clock[:, 0], PORTS).sum())

    @cached_property
    def _too_large(self) -> bool:
        return len(self.interpreted.design.clock) > OPS_WORTH_UNROLLING

    @cached_property
    def _lanes_in_words(self) -> float:
        """Up to how many lanes are quicker one by one, in words."""
        # About half of a program is gates. Without a shortcut, each takes twice as long.
        ops = len(self.interpreted.design.clock) * (1 + self.target.instructions_per_gate) / 2
        ops = ops * (2 if self._too_large else 1) + _OPS_PER_PORT * self._ports
        return ops / OPS_PER_INSTRUCTION / scalar.cost(self._logic)

    def _compile(self, way: str) -> _Made:
        from bitneuron.sim.fast.compiler import compile_slices

        chosen, own = self.target, None
        if way == "words":
            words = scalar.Scalar(self._logic, self._bits, self.recorded, chosen)
            code = chosen.compile(module([words.settle, words.clock]), tidy=True)
            return chosen, None, Compiled([code], [words.clock.name]), words.layout
        if way == "narrow" and chosen.lanes > _NARROW:
            chosen = replace(chosen, lanes=_NARROW)
            own, _ = slice_logic(self._logic, self.recorded, _NARROW)
        return chosen, own, compile_slices(self._logic, self.recorded, chosen, self.progress), None

    def _tune(self, code: Code) -> _Made:
        from bitneuron.sim.fast.compiler import tune

        return code.target, None, tune(self._logic, code.compiled, code.target, self.progress), None
