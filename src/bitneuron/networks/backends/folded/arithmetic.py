"""The two arithmetics in NumPy, bit for bit as the machine's multipliers have them.

A product is a sum of terms, each a function of the weight times a function of the code. So a
layer is a few matrix products, and the effect of changing a weight is linear in its terms.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from bitneuron.hdl.folded.machine import MIN_PRECISION

type ArithmeticName = Literal["streams", "binary"]


@dataclass(frozen=True)
class Arithmetic(ABC):
    """Multiplies a code of `precision` bits by a weight of as many and a sign, giving counts."""

    precision: int
    min_precision: ClassVar[int]

    @property
    @abstractmethod
    def terms(self) -> int:
        """How many terms a product has."""

    @property
    @abstractmethod
    def gain(self) -> int:
        """The counts that the highest code gives with a weight of 1."""

    @abstractmethod
    def of_weights(self, weights: Any, term: Any) -> Any:
        """The weights' factor in a `term`, which may be an array."""

    @abstractmethod
    def of_codes(self, codes: Any, term: Any) -> Any:
        """The codes' factor."""


class Streams(Arithmetic):
    """There is a term for each bit of the weight's magnitude.

    If bit j is set, it adds code * 2^j / 2^precision, to the nearest whole number. Halves go up.
    """

    min_precision = MIN_PRECISION
    gain = 1

    @property
    def terms(self) -> int:
        return self.precision

    def of_weights(self, weights: Any, term: Any) -> Any:
        return np.sign(weights) * ((np.abs(weights) >> term) & 1)

    def of_codes(self, codes: Any, term: Any) -> Any:
        halves = codes >> (self.precision - term - 1)
        return (halves + 1) >> 1


class Binary(Arithmetic):
    """The exact product."""

    min_precision = 2
    terms = 1

    @property
    def gain(self) -> int:
        return 2**self.precision - 1

    def of_weights(self, weights: Any, term: Any) -> Any:
        return weights

    def of_codes(self, codes: Any, term: Any) -> Any:
        return codes


ARITHMETICS: dict[ArithmeticName, type[Arithmetic]] = {"streams": Streams, "binary": Binary}
