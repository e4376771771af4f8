"""A design compiled to machine code, from the cache where possible."""

import ctypes
import marshal
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import amaranth
import llvmlite
import llvmlite.binding as llvm
import numpy as np
from amaranth import Elaboratable

from bitneuron.sim.fast import target
from bitneuron.sim.fast.logic import Logic, Loop
from bitneuron.sim.fast.names import StateNames
from bitneuron.sim.fast.netlist import Netlist, Ports, Probe
from bitneuron.sim.fast.recipes import recipe_of, sources
from bitneuron.sim.runners.ports import Port
from bitneuron.support.cache import cached
from bitneuron.support.progress import Progress, quiet


class Kernel:
    """Any single-clock elaboratable, compiled for this CPU. Step it with a `Machine`.

    Its pins are its `ports`, the `probes`, and with `reset`, the synchronous reset as the input
    `rst`. The ports default to a component's signature (nested names joined by `__`), or else to
    the signals that are public attributes. Inputs named in `streamed` take a new value on every
    clock, and pins named in `recorded` are saved on every clock.

    `state` names what `Machine.flip` can strike: registers, memories, and the wires whose names
    fit a pattern in `flippable`.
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
        self.target = target.chosen()

        @cache
        def elaborated() -> tuple[Netlist, Logic]:
            netlist = Netlist(component, probes or {}, reset=reset, ports=ports)
            return netlist, netlist.logic(flippable)

        def build() -> bytes:
            from bitneuron.sim.fast.compiler import compile_logic

            netlist, logic = elaborated()
            try:
                return marshal.dumps(
                    compile_logic(logic, self.streamed, self.recorded, self.target, progress)
                )
            except Loop as loop:
                raise netlist.refusal(loop) from None

        tools = (sys.version, amaranth.__version__, llvmlite.__version__, llvm.get_process_triple())
        key: list[str | bytes] = [
            repr((tools, self.target, self.streamed, self.recorded, flippable, reset)),
            sources(Path(__file__).parent),
            (None if probes or ports is not None else recipe_of(component))
            or repr(elaborated()[1]),
        ]
        compiled = marshal.loads(cached("kernel", key, build))

        self.init = np.frombuffer(compiled["init"], np.uint8)
        self.state_slots = np.array(compiled["state"], np.intp)
        self.state = StateNames(compiled["names"])
        self._steps: int = compiled["steps"]
        self._steps_per_address: int = compiled["steps_per_address"]
        self.inputs: list[str] = compiled["inputs"]
        self.ports = {port[0]: Port(*port) for port, _ in compiled["pins"]}
        self.slots = {
            name: slice(first, first + port.width)
            for (name, port), (_, first) in zip(self.ports.items(), compiled["pins"], strict=True)
        }

        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self.target.machine())
        for code in compiled["objects"]:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        pointer, address = ctypes.c_void_p, self._engine.get_function_address
        self.settle = ctypes.CFUNCTYPE(None, pointer)(address("bitneuron_settle"))
        self.clock = ctypes.CFUNCTYPE(None, pointer, pointer, pointer, ctypes.c_int64)(
            address("bitneuron_clock")
        )

    def effort(self, lanes: int) -> int:
        """About the most instructions that a clock of one batch can take, with `lanes` in use."""
        return 1 + self._steps + self._steps_per_address * min(lanes, self.target.lanes)
