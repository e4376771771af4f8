"""A design's curves from theory alone, with no sampling."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.designs.stream import StreamDesign
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError, ParameterError, require_range
from bitneuron.support.text import listed


@dataclass(frozen=True)
class Transfer:
    """At each input probability `p`, the output rate's exact `mean` and `spread`, in probability.

    `bias` is `mean` less the ideal function, or None if the design has none.
    """

    p: Floats
    mean: Floats
    spread: Floats
    bias: Floats | None


def transfers(design: StreamDesign, bits: int, p: ArrayLike | None) -> dict[str, Transfer]:
    """Each curve, by name, on `bits` independent bits, at a sweep's points unless told."""
    require_range("bits", bits, 1, 1 << 32)
    design.rig()  # Refuses impossible parameters.
    found = {}
    for curve in design.curves():
        if curve.law is None:
            raise BitneuronError(f"{design.title} has no exact theory: {design.caveat}")
        chances = design.probabilities(curve, design.points(curve)) if p is None else _numbers(p)
        names = [each.name for each in design.swept(curve)]
        if not chances.size or chances.shape[1:] != (len(names),) * (len(names) > 1):
            each = f"a row for each point, with {listed(names)} in it"
            raise ParameterError(f"p needs {each if len(names) > 1 else 'one list of numbers'}")
        if not ((chances >= 0) & (chances <= 1)).all():
            raise ParameterError("a probability must be from 0 to 1")
        law = curve.law(chances, bits)
        bias = law.mean / bits - curve.ideal.function(chances) if curve.ideal else None
        found[curve.name] = Transfer(chances, law.mean / bits, law.spread / bits, bias)
    return found


def _numbers(p: ArrayLike) -> Floats:
    try:
        return np.atleast_1d(np.asarray(p, float))
    except TypeError, ValueError:
        raise ParameterError(f"p must be an array of probabilities, not {p!r}") from None
