"""Port values as NumPy arrays, and the bits that carry them.

A port's values have any leading axes (rows, or clocks and lanes). A port whose shape is an
`ArrayLayout` adds one last axis for its elements. Values are `int64`, or Python integers in an
object array where an element is wider than 63 bits.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth import Shape
from amaranth.hdl import ShapeLike
from amaranth.lib.data import ArrayLayout
from numpy.typing import ArrayLike, NDArray

from bitneuron.support.errors import ParameterError

Values = NDArray[Any]
Bits = NDArray[np.uint8]


@dataclass(frozen=True)
class Port:
    """A port of `length` elements of `element_width` bits, or one number if `length` is None."""

    name: str
    element_width: int
    signed: bool
    length: int | None

    @classmethod
    def of(cls, name: str, shape: ShapeLike) -> Port:
        """The port that carries an Amaranth shape."""
        is_array = isinstance(shape, ArrayLayout)
        element = Shape.cast(shape.elem_shape if is_array else shape)
        return cls(name, element.width, element.signed, shape.length if is_array else None)

    @property
    def axes(self) -> tuple[int, ...]:
        """The shape of one value."""
        return () if self.length is None else (self.length,)

    @property
    def width(self) -> int:
        """The number of wires."""
        return self.element_width * (1 if self.length is None else self.length)

    @property
    def _dtype(self) -> type:
        return np.int64 if self.element_width < 64 else object

    def checked(self, values: ArrayLike, *, compact: bool = False) -> Values:
        """`values` as an array, refused unless the port can carry every one of them.

        With `compact`, an array of bytes or booleans stays one.
        """
        array = np.asarray(values, dtype=object if self._dtype is object else None)
        if array.size and array.dtype.kind not in "biuO":
            raise ParameterError(f"{self.name} must be whole numbers, not {array.dtype}")
        if array.dtype == object:
            for number in array.flat:
                if not isinstance(number, int | np.integer | np.bool_):
                    raise ParameterError(f"{self.name} must be whole numbers, not {number!r}")
            array = np.array([*map(int, array.flat)], object).reshape(array.shape)
        if array.shape[array.ndim - len(self.axes) :] != self.axes:
            raise ParameterError(f"{self.name} must have {self.length} elements")
        low = -(1 << self.element_width - 1) if self.signed else 0
        high = low + (1 << self.element_width) - 1
        # One pass over a long stream is enough to clear it, unless some number is negative.
        clear = not array.size or (
            array.dtype != object and 0 <= int(np.bitwise_or.reduce(array, None)) <= high
        )
        for extreme in () if clear else (int(array.min()), int(array.max())):
            if not low <= extreme <= high:
                raise ParameterError(
                    f"{self.name} must be from {low:,} to {high:,}, not {extreme:,}"
                )
        small = compact and array.dtype in (np.uint8, np.bool_)
        return array if small else array.astype(self._dtype, copy=False)

    def to_bits(self, values: Values) -> Bits:
        """Checked values as 0s and 1s, with the wires along a new first axis, lowest first."""
        elements = values[np.newaxis] if self.length is None else np.moveaxis(values, -1, 0)
        if self.element_width <= 8:
            elements = elements.astype(np.uint8, order="C")
        bits = np.empty((len(elements), self.element_width, *elements.shape[1:]), np.uint8)
        for bit in range(self.element_width):
            bits[:, bit] = elements >> bit & 1
        return bits.reshape(self.width, *elements.shape[1:])

    def from_bits(self, bits: Bits) -> Values:
        """The inverse of `to_bits`."""
        count = 1 if self.length is None else self.length
        bits = bits.reshape(count, self.element_width, *bits.shape[1:])
        elements: Values = np.zeros((count, *bits.shape[2:]), self._dtype)
        for bit in range(self.element_width):
            term: Values = bits[:, bit].astype(self._dtype) << bit
            elements += -term if self.signed and bit == self.element_width - 1 else term
        return elements[0] if self.length is None else np.moveaxis(elements, 0, -1)

    def to_word(self, value: Values) -> int:
        """One value as the unsigned number on the port's wires."""
        return int.from_bytes(np.packbits(self.to_bits(value), bitorder="little"), "little")

    def from_word(self, word: int) -> Values:
        """The inverse of `to_word`."""
        return self.from_bits(np.array([word >> bit & 1 for bit in range(self.width)], np.uint8))
