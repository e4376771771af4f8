"""The SIMD instruction sets that kernels are compiled for, and LLVM, which compiles them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import llvmlite.binding as llvm

from bitneuron.support.errors import require_choice


@dataclass(frozen=True)
class Target:
    """An instruction set, as LLVM's feature name, and the lanes in one of its registers."""

    name: str
    feature: str
    lanes: int
    triple: str = field(default_factory=llvm.get_process_triple)

    @property
    def words(self) -> int:
        """The 64-bit words in a register."""
        return self.lanes // 64

    @property
    def has_ternary_logic(self) -> bool:
        """Whether any three-input gate is one instruction."""
        return self.name == "avx512"

    @property
    def instructions_per_gate(self) -> int:
        """About how many a gate takes. Without ternary logic: 2 for a sum, 3 for a mux."""
        return 1 if self.has_ternary_logic else 2

    def machine(self) -> llvm.TargetMachine:
        """LLVM's code generator for this instruction set."""
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        features = f"+{self.feature}" if self.feature else ""
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(features=features, opt=1, jit=True)

    def compile(self, text: str, *, simplify: bool = False) -> bytes:
        """The object file of a module. Only with `simplify` does LLVM combine instructions."""
        machine, module = self.machine(), llvm.parse_assembly(text)
        module.triple, module.data_layout = self.triple, str(machine.target_data)
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        if simplify:
            passes.add_instruction_combine_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        # LLVM's scheduler would take two thirds of its time, and is no better than ours. Its DAG
        # combiner would take two thirds of the rest, and finds nothing among gates.
        llvm.set_option("", "-enable-misched=0")
        llvm.set_option("", f"-combiner-disabled={int(not simplify)}")
        try:
            return bytes(machine.emit_object(module))
        finally:  # The options are global.
            llvm.set_option("", "-enable-misched=1")
            llvm.set_option("", "-combiner-disabled=0")


class Library:
    """Object files, linked and loaded for as long as this lives."""

    def __init__(self, target: Target, objects: Sequence[bytes]) -> None:
        self.objects = objects
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())
        for code in objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        """Where a function is."""
        return int(self._engine.get_function_address(name))


TARGETS = (
    Target("avx512", "avx512vl", 512),
    Target("avx2", "avx2", 256),
    Target("neon", "neon", 128),
    Target("baseline", "", 128),
)


@cache
def available() -> dict[str, Target]:
    """The targets that this CPU runs, widest first."""
    features = llvm.get_host_cpu_features()
    return {t.name: t for t in TARGETS if not t.feature or features.get(t.feature)}


def chosen() -> Target:
    """The widest target, or the one named in `$BITNEURON_VECTOR`."""
    name = os.environ.get("BITNEURON_VECTOR") or next(iter(available()))
    require_choice("BITNEURON_VECTOR for this CPU", name, available())
    return available()[name]
