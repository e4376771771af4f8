"""A block on a `StreamRig`: what the arithmetic, the state machines and own blocks share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth import Value

from bitneuron.designs.design import default
from bitneuron.designs.stream import StreamDesign
from bitneuron.hdl.arithmetic import ParallelCounter
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.streams import StreamRig
from bitneuron.hdl.saturating import MakeRegister, StateRegister
from bitneuron.sim.theory.arithmetic import counter_ways
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import ParameterError, require_choice, require_range

MAX_STREAMS = 64


@dataclass(frozen=True, kw_only=True)
class BlockDesign(StreamDesign):
    """The library block `make`, which is given each parameter that it has a keyword for."""

    make: ClassVar[Callable[..., Any]]
    width: int = WIDTH
    source: str = "lfsr"

    def offered(self) -> dict[str, Any]:
        """The values on offer for the block's keywords."""
        return dict(vars(self))

    def block(self, register: MakeRegister = StateRegister) -> Any:
        """The bare block."""
        make, offered = type(self).make, {**self.offered(), "register": register}
        return make(**{k: offered[k] for k in inspect.signature(make).parameters if k in offered})

    def _rig(self, block: Any, count: Value, **options: Any) -> StreamRig:
        """A rig that counts the wire `count`. Unless told, all of `block.i` carries `value`."""
        options = {"inputs": {"value": block.i}, "outputs": {"count": count}, **options}
        return StreamRig(block, width=self.width, source=self.source, **options)


@dataclass(frozen=True, kw_only=True)
class WithCounter(BlockDesign):
    """A design that starts with a parallel counter, which is `exact` or `approximate`."""

    inputs: int = default(ParallelCounter, "inputs")
    counter: str = "exact"

    def offered(self) -> dict[str, Any]:
        require_range("inputs", self.inputs, 1, MAX_STREAMS)
        require_choice("counter", self.counter, ("exact", "approximate"))
        if self.counter == "approximate" and self.inputs < 4:
            raise ParameterError(f"counter=approximate needs at least 4 inputs, not {self.inputs}")
        return super().offered() | {"approximate": self.counter == "approximate"}

    @property
    def ways(self) -> Floats:
        """What theory says that the counter makes of its inputs."""
        return counter_ways(self.inputs, self.offered()["approximate"])
