"""The four ReLUs, as designs to sweep."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from bitneuron.designs.design import default
from bitneuron.designs.fsm import ActivationDesign, StateMachine
from bitneuron.designs.library_block import WithParallelCounter
from bitneuron.designs.stream import LawOf
from bitneuron.hdl.feedback import FeedbackRelu
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.relu import AccumulatorRelu, ApcRelu, MuxRelu
from bitneuron.hdl.sources import EVEN
from bitneuron.sim.theory import fsm as theory
from bitneuron.sim.theory.accumulator import MAX_SIZE, AccumulatorLaw
from bitneuron.sim.theory.chain import Chain
from bitneuron.support.errors import require_range

MEANING = "max(x, 0)"


@dataclass(frozen=True, kw_only=True)
class ReluMux(StateMachine):
    """The paper's ReLU for MUX, fed one stream directly as in its Figure 7."""

    name = "relu-mux"
    meaning = MEANING
    make = MuxRelu
    states: int = default(make, "states")

    def chain(self) -> Chain:
        return theory.mux_relu(self.states)


@dataclass(frozen=True, kw_only=True)
class ReluApc(StateMachine, WithParallelCounter):
    """The paper's two-stage ReLU for APC."""

    name = "relu-apc"
    meaning = MEANING
    make = ApcRelu
    states: int = default(make, "states")
    tanh_states: int = default(make, "tanh_states")

    def chain(self) -> Chain:
        return theory.apc_relu(self.states, self.tanh_states, self.ways)


@dataclass(frozen=True, kw_only=True)
class ReluAccumulator(ActivationDesign, WithParallelCounter):
    """The conventional ReLU. Its accumulator and its rig take up to 2^`length_width` - 1 bits."""

    name = "relu-accumulator"
    meaning = MEANING
    make = AccumulatorRelu
    states: int = default(make, "states")
    length_width: int = LENGTH_WIDTH

    def block_arguments(self) -> dict[str, Any]:
        require_range("length_width", self.length_width, 1, 32)
        return super().block_arguments() | {"max_bits": 2**self.length_width - 1}

    @property
    def law(self) -> LawOf | None:
        if self.states * self.inputs > MAX_SIZE:
            return None
        return partial(AccumulatorLaw, self.states, self.ways)


@dataclass(frozen=True, kw_only=True)
class ReluFeedback(StateMachine, WithParallelCounter):
    """The feedback ReLU. The block chooses `states`, `credit` and `lead`, unless given."""

    name = "relu-feedback"
    make = FeedbackRelu
    sum: str = default(make, "sum")
    states: int | None = None
    credit: int | None = None
    lead: int | None = None

    def block_arguments(self) -> dict[str, Any]:
        return super().block_arguments() | {"even": self.source in EVEN}

    @property
    def parameters(self) -> dict[str, Any]:
        loop = self.block().loop
        chosen = {"states": loop.states, "credit": loop.credit, "lead": loop.lead}
        return super().parameters | chosen

    def chain(self) -> Chain:
        chosen = {name: self.parameters[name] for name in ("states", "credit", "lead")}
        return theory.feedback_relu(self.ways, mean=self.sum == "mean", **chosen)

    @property
    def meaning(self) -> str:
        return MEANING if self.sum == "mean" else f"clip({self.inputs}x, 0, 1)"
