"""A block of the library on a `StreamRig`: the base of the arithmetic and the state machines."""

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
class LibraryBlock(StreamDesign):
    """The library block `make`, which is given each parameter that it has a keyword for."""

    make: ClassVar[Callable[..., Any]]
    width: int = WIDTH
    source: str = "lfsr"

    def block_arguments(self) -> dict[str, Any]:
        """The keyword arguments of the block. Any that it does not take are left out."""
        return dict(vars(self))

    def block(self, register: MakeRegister = StateRegister) -> Any:
        """The bare block."""
        make, arguments = type(self).make, {**self.block_arguments(), "register": register}
        taken = inspect.signature(make).parameters
        return make(**{name: value for name, value in arguments.items() if name in taken})

    def plain_block(self) -> Any:
        return self.block()

    def _rig(self, block: Any, count: Value, **options: Any) -> StreamRig:
        """A rig that counts the wire `count`. Unless told, all of `block.i` carries `value`."""
        options = {"inputs": {"value": block.i}, "outputs": {"count": count}, **options}
        return StreamRig(block, width=self.width, source=self.source, **options)


@dataclass(frozen=True, kw_only=True)
class WithParallelCounter(LibraryBlock):
    """A design that starts with a parallel counter, which is `exact` or `approximate`."""

    inputs: int = default(ParallelCounter, "inputs")
    counter: str = "exact"

    def block_arguments(self) -> dict[str, Any]:
        require_range("inputs", self.inputs, 1, MAX_STREAMS)
        require_choice("counter", self.counter, ("exact", "approximate"))
        if self.counter == "approximate" and self.inputs < 4:
            raise ParameterError(f"counter=approximate needs at least 4 inputs, not {self.inputs}")
        return super().block_arguments() | {"approximate": self.counter == "approximate"}

    @property
    def ways(self) -> Floats:
        """How many input patterns give each count: see `counter_ways`."""
        return counter_ways(self.inputs, self.block_arguments()["approximate"])
