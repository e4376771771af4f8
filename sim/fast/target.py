"""The vector instructions that kernels are compiled for."""

import os
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from bitneuron.support.errors import require_choice


@dataclass(frozen=True)
class Target:
    """An instruction set, as LLVM's feature name, and the lanes in one of its registers."""

    name: str
    feature: str
    lanes: int

    @property
    def has_ternary_logic(self) -> bool:
        """Whether any three-input gate is one instruction."""
        return self.name == "avx512"

    def machine(self, triple: str | None = None) -> llvm.TargetMachine:
        """LLVM's code generator for this instruction set, on this host unless told."""
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        features = f"+{self.feature}" if self.feature else ""
        target = llvm.Target.from_triple(triple or llvm.get_process_triple())
        return target.create_target_machine(features=features, opt=1, jit=True)


TARGETS = (
    Target("avx512", "avx512f", 512),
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
