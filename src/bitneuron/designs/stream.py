"""Designs whose outputs are streams, with the curves that they trace and their laws."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import ClassVar, Literal

import numpy as np
from amaranth import Shape
from amaranth.lib.wiring import Member

from bitneuron.designs.design import Design, Quantity
from bitneuron.sim.runners.ports import Port
from bitneuron.sim.theory.law import Binomial, Law
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import ParameterError, require_range

Units = Literal["probability", "bipolar", "its own"]
POINTS = 128
FINE_WIDTH = 16
"""The width of inputs that are off the grid of 128ths."""
LawOf = Callable[[Floats, int], Law]


@dataclass(frozen=True)
class Ideal:
    """The function that a curve is meant to compute, from and to probabilities."""

    name: str
    function: Callable[[Floats], Floats]


@dataclass(frozen=True)
class Curve:
    """What the design's output number `output` does as its inputs are swept.

    The ports in `settings` are held, and all other inputs are swept. `law`, which is None without
    a theory, takes their probabilities and the stream length. Here and in `ideal`, probabilities
    have a row for each point and, if several inputs are swept, a column for each. `ideal` gives
    NaN where any output will do.
    """

    name: str
    settings: Mapping[str, int] = field(default_factory=dict)
    law: LawOf | None = None
    ideal: Ideal | None = None
    output: int = 0


def independent(function: Callable[[Floats], Floats]) -> LawOf:
    """The law of a block without memory, whose output is 1 with the chance `function(p)`."""
    return lambda p, bits: Binomial(function(p), bits)


class StreamDesign(Design):
    """A design that can be swept.

    Unless a subclass says otherwise, each setting of its rig is a probability times 2^width, or if
    it is named in `whole` a plain number, and each result counts ones. Any other signed setting is
    a fraction from -1 to 1. The curves then come from `reference`, or `reference` from the curves:
    a subclass writes one of the two.
    """

    units: ClassVar[Units] = "probability"
    """The units of values and distances: a bipolar x is 2p - 1."""
    whole: ClassVar[tuple[str, ...]] = ()
    source = "lfsr"

    @cached_property
    def _ports(self) -> tuple[tuple[Quantity, ...], tuple[Quantity, ...]]:
        rig, low = self.rig(), -1.0 if self.units == "bipolar" else 0.0

        def scaled(each: Quantity, port: Port) -> Quantity:
            if each.port in self.whole:
                return each.as_word(Shape(port.element_width, port.signed))
            codes = 2**port.element_width
            if port.signed:
                return replace(each, low=-1.0, full=codes, top=codes - 1, offset=codes // 2)
            return replace(each, low=low, full=codes, top=codes - 1)

        takes = (scaled(x, p) for x, p in _elements(rig.settings) if x.port not in ("seed", "bits"))
        gives = (replace(each, low=low) for each, _ in _elements(rig.results))
        return tuple(takes), tuple(gives)

    @property
    def takes(self) -> tuple[Quantity, ...]:
        return self._ports[0]

    @property
    def gives(self) -> tuple[Quantity, ...]:
        return self._ports[1]

    @property
    def caveat(self) -> str | None:
        """Why there can be no verdict, if the theory is missing or knowingly does not apply."""
        if self.source == "lfsr":
            return None
        return f"source={self.source} does not give the independent bits that the theory assumes"

    @property
    def self_checked(self) -> bool:
        """Whether its theory comes from its own RTL, with no `ideal` to say what that should do."""
        return False

    @property
    def tolerance_failure(self) -> str | None:
        """A sentence on where it misses its ideal by more than its tolerance, if it does."""
        return None

    def sweepable(self) -> StreamDesign:
        return self

    def points(self, curve: Curve) -> Integers:
        """The codes that a sweep takes by default: a row for each point, a column for each input.

        They cover the range evenly, but do not lie on a coarser grid than the ports force: on
        round values, Sobol points and counters can be exact where they are not in general.
        """
        for each in self.swept(curve):
            require_range(f"the width of {each.name}", (each.levels - 1).bit_length(), 0, 62)
        levels = np.array([each.levels for each in self.swept(curve)])
        if not len(levels):
            raise ParameterError(f"{self.title} has no input to sweep")
        # The low-discrepancy sequence R_n of M. Roberts: point k is k times the inverse powers of
        # the root of x^(n + 1) = x + 1, modulo 1. A single input gets one point in each stratum.
        root = np.roots([1, *[0] * (len(levels) - 1), -1, -1]).real.max()
        strides = root ** -np.arange(1, len(levels) + 1)
        count = POINTS if len(levels) == 1 else 2 * POINTS
        places = (0.5 + np.outer(np.arange(count), strides)) % 1
        if len(levels) == 1:
            places = (np.arange(count)[:, np.newaxis] + places) / count
        # `np.unique` would import masked arrays, which adds to the start of every sweep.
        return np.array(sorted({*map(tuple, (places * levels).astype(np.int64).tolist())}))

    def probabilities(self, curve: Curve, codes: Integers) -> Floats:
        """Rows of codes as a curve's law and ideal take them."""
        p = codes / [each.full for each in self.swept(curve)]
        return p[:, 0] if p.shape[1] == 1 else p

    def swept(self, curve: Curve) -> list[Quantity]:
        """The inputs that vary along a curve."""
        return [each for each in self.takes if each.port not in curve.settings]

    def curves(self) -> list[Curve]:
        """By default, each output with every input swept, against `reference` if that is known."""
        low, span = np.reshape([(each.low, each.span) for each in self.takes], (-1, 2)).T
        known = self.reference(np.empty((0, len(low)))) is not None

        def ideal(k: int, p: Floats) -> Floats:
            values = self.reference(low + span * p.reshape(len(p), -1))
            assert values is not None
            return self.gives[k].share(values[:, k])

        return [
            Curve(each.name, ideal=Ideal("ideal", partial(ideal, k)) if known else None, output=k)
            for k, each in enumerate(self.gives)
        ]

    def reference(self, rows: Floats) -> Floats | None:
        curves = self.curves()
        if any(curve.settings or not curve.ideal for curve in curves):
            return None
        p = np.column_stack([x.share(v) for x, v in zip(self.takes, rows.T, strict=True)])
        p = p[:, 0] if len(self.takes) == 1 else p
        shares = [curve.ideal.function(p) for curve in curves if curve.ideal]
        return np.column_stack([x.value(y) for x, y in zip(self.gives, shares, strict=True)])


def _elements(members: Mapping[str, Member]) -> Iterator[tuple[Quantity, Port]]:
    """Each number that the ports carry, with its port."""
    for name, member in members.items():
        port = Port.of(name, member.shape)
        if port.length is None:
            yield Quantity("output" if name == "count" else name, name), port
        for k in range(port.length or 0):
            yield Quantity(f"{name}[{k}]", name, k), port
