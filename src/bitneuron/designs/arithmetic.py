"""The multipliers and adders, as designs to sweep."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from amaranth import Signal

from bitneuron.designs.design import default
from bitneuron.designs.library_block import MAX_STREAMS, LibraryBlock, WithParallelCounter
from bitneuron.designs.stream import Curve, Ideal, independent
from bitneuron.hdl.arithmetic import AndMultiplier, MuxAdder, ParallelCounter, XnorMultiplier
from bitneuron.hdl.modulator import MAX_STREAM_WIDTH
from bitneuron.hdl.rigs.streams import StreamRig, Word
from bitneuron.sim.theory.arithmetic import count_chances, counter_ways
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import require_range


class _TwoOperands(LibraryBlock):
    """Input 0 carries `value` and the rest `other`, which a sweep holds at odd eighths."""

    meaning = "the product"

    @abstractmethod
    def ideal(self, p: Floats, q: Floats | float) -> Floats:
        """What the block is meant to give, in probability."""

    def chance(self, p: Floats, q: float) -> Floats:
        """What it gives on independent bits."""
        return self.ideal(p, q)

    def rig(self) -> StreamRig:
        require_range("width", self.width, 3, MAX_STREAM_WIDTH)
        block = self.block()
        rig = self._rig(block, block.o, inputs={"value": block.i[0], "other": block.i[1:]})
        if isinstance(block, MuxAdder):
            rig.feed(block.random, self.source)
        return rig

    def reference(self, rows: Floats) -> Floats:
        (output,) = self.gives
        shares = self.ideal(*output.share(rows.T))
        return output.value(shares[:, np.newaxis])

    def curves(self) -> list[Curve]:
        return [
            Curve(
                f"other={(other := int(q * 2**self.width))}",
                {"other": other},
                independent(partial(self.chance, q=q)),
                Ideal(self.meaning, partial(self.ideal, q=q)),
            )
            for q in (1 / 8, 3 / 8, 5 / 8, 7 / 8)
        ]


class And(_TwoOperands):
    """The unipolar multiplier."""

    name = "and"
    make = AndMultiplier

    def ideal(self, p: Floats, q: Floats | float) -> Floats:
        return p * q


class Xnor(_TwoOperands):
    """The bipolar multiplier."""

    name = "xnor"
    make = XnorMultiplier
    units = "bipolar"

    def ideal(self, p: Floats, q: Floats | float) -> Floats:
        return ((2 * p - 1) * (2 * q - 1) + 1) / 2


@dataclass(frozen=True, kw_only=True)
class Mux(_TwoOperands):
    """The MUX adder. `weights` are whole numbers, and set `inputs` if given."""

    name = "mux"
    make = MuxAdder
    meaning = "the mean"
    inputs: int | None = None
    weights: tuple[int, ...] = ()

    def block_arguments(self) -> dict[str, Any]:
        inputs = len(self.weights) or default(MuxAdder, "inputs")
        inputs = inputs if self.inputs is None else self.inputs
        require_range("inputs", inputs, 1, MAX_STREAMS)
        return {"inputs": inputs, "weights": self.weights or (1,) * inputs}

    def ideal(self, p: Floats, q: Floats | float) -> Floats:
        weights = self.block_arguments()["weights"]
        return q + (p - q) * weights[0] / sum(weights)

    def chance(self, p: Floats, q: float) -> Floats:
        shares = self.block().shares
        return q + (p - q) * shares[0] / sum(shares)


@dataclass(frozen=True, kw_only=True)
class Apc(WithParallelCounter):
    """The parallel counter: how often it reads at least the setting `level`."""

    name = "apc"
    make = ParallelCounter
    whole = ("level",)

    def rig(self) -> StreamRig:
        block = self.block()
        level = Signal.like(block.count, name="least")
        return self._rig(block, block.count >= level, held={"level": Word(level, len(level))})

    def curves(self) -> list[Curve]:
        def at_least(p: Floats, *, level: int, ways: Floats) -> Floats:
            return np.sum(count_chances(p, ways)[:, level:], axis=1)

        ways, exact = self.ways, counter_ways(self.inputs)
        return [
            Curve(
                f"count>={level}",
                {"level": level},
                independent(partial(at_least, level=level, ways=ways)),
                Ideal("an exact count", partial(at_least, level=level, ways=exact)),
            )
            for level in range(1, self.inputs + 1)
        ]
