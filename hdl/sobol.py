"""A source of Sobol points."""

from collections.abc import Sequence

from amaranth import Cat, Module, Signal
from amaranth.lib import data
from amaranth.lib.wiring import Out

from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.source import SEED_WIDTH, Source, shuffled
from bitneuron.support.errors import ParameterError, require_range

# The primitive polynomial and first direction numbers of each dimension after the first, from
# S. Joe and F. Y. Kuo, SIAM Journal on Scientific Computing 30, 2008, pp. 2635-2654.
_JOE_KUO = (
    (3, (1,)),
    (7, (1, 3)),
    (11, (1, 3, 1)),
    (13, (1, 1, 1)),
    (19, (1, 1, 3, 3)),
    (25, (1, 3, 5, 13)),
    (37, (1, 1, 5, 5, 17)),
    (41, (1, 1, 5, 5, 5)),
    (47, (1, 1, 7, 11, 19)),
    (55, (1, 1, 5, 1, 1)),
    (59, (1, 1, 1, 3, 11)),
    (61, (1, 3, 5, 5, 31)),
    (67, (1, 3, 3, 9, 7, 49)),
    (91, (1, 1, 1, 15, 21, 21)),
    (97, (1, 3, 1, 13, 27, 49)),
    (103, (1, 1, 1, 15, 7, 5)),
    (109, (1, 3, 1, 15, 13, 25)),
    (115, (1, 1, 5, 5, 19, 61)),
    (131, (1, 3, 7, 11, 23, 15, 103)),
    (137, (1, 3, 7, 13, 13, 15, 69)),
    (143, (1, 1, 3, 13, 7, 35, 63)),
    (145, (1, 3, 5, 9, 1, 25, 53)),
    (157, (1, 3, 1, 13, 9, 35, 107)),
    (167, (1, 3, 1, 5, 27, 61, 31)),
    (171, (1, 1, 5, 11, 19, 41, 61)),
    (185, (1, 3, 5, 3, 3, 13, 69)),
    (191, (1, 1, 7, 13, 1, 19, 1)),
    (193, (1, 3, 7, 5, 13, 19, 59)),
    (203, (1, 1, 3, 9, 25, 29, 41)),
    (211, (1, 3, 5, 13, 23, 1, 55)),
    (213, (1, 3, 7, 3, 13, 59, 17)),
    (229, (1, 3, 1, 3, 5, 53, 69)),
)
DIMENSIONS = len(_JOE_KUO) + 1


def directions(dimension: int, count: int, width: int) -> list[int]:
    """The first `count` direction numbers of a dimension, as fractions of `width` bits."""
    odd = [1] * count
    if dimension > 0:
        polynomial, first = _JOE_KUO[dimension - 1]
        degree, odd = len(first), list(first)
        while len(odd) < count:
            number = odd[-degree]
            for back in range(1, degree + 1):
                if polynomial >> (degree - back) & 1:
                    number ^= odd[-back] << back
            odd.append(number)
    return [(odd[k] << width) >> (k + 1) for k in range(count)]


class Sobol(Source):
    """Sobol points in Gray-code order, one a step, starting with point 0 after `load`.

    Coordinate k comes from Sobol dimension `dimensions[k]` (0 is van der Corput's sequence), cut
    to its top `width` bits and XORed with bits of `seed`: a digital shift, of which 0 is none.
    The sequence is good for 2^`length_width` steps.

    Ports: those of `Source`, and `point`, an array of the coordinates. Different dimensions are
    as good as independent within a step. Successive steps are far from independent, so they
    must not feed a state machine that relies on that.
    """

    latency = 1

    def __init__(
        self, *, dimensions: Sequence[int], width: int = WIDTH, length_width: int = LENGTH_WIDTH
    ) -> None:
        if not dimensions or min(dimensions) < 0 or max(dimensions) >= DIMENSIONS:
            raise ParameterError(f"the Sobol source gives from 1 to {DIMENSIONS} streams")
        require_range("width", width, 1, SEED_WIDTH)
        require_range("length_width", length_width, 1, 32)
        self.dimensions, self.width, self.length_width = tuple(dimensions), width, length_width
        super().__init__({"point": Out(data.ArrayLayout(width, len(dimensions)))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        index = Signal(self.length_width)
        lowest_zero = Signal(self.length_width)
        m.d.comb += lowest_zero.eq(~index & (index + 1))

        shifts, flips = [], []
        for dimension in self.dimensions:
            shifts.append(shuffled(self.seed, "sobol", dimension)[: self.width])
            numbers = directions(dimension, self.length_width, self.width)
            for bit in range(self.width):
                chosen = sum((number >> bit & 1) << k for k, number in enumerate(numbers))
                flips.append((lowest_zero & chosen).any())

        point = self.point.as_value()
        with m.If(self.load):
            m.d.sync += [index.eq(0), point.eq(Cat(shifts))]
        with m.Elif(self.en):
            m.d.sync += [index.eq(index + 1), point.eq(point ^ Cat(flips))]
        return m
