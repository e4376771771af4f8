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
Flags = NDArray[np.bool_]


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
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest value of an element."""
        low = -(1 << self.element_width - 1) if self.signed else 0
        return low, low + (1 << self.element_width) - 1

    @property
    def dtype(self) -> np.dtype:
        """`int64`, or Python's integers if an element is wider than 63 bits."""
        return np.dtype(np.int64 if self.element_width < 64 else object)

    @property
    def narrowest_dtype(self) -> np.dtype:
        """The smallest type that holds every value of an element, up to 32 bits, else `dtype`."""
        for bits in (8, 16, 32):
            if self.element_width <= bits:
                return np.dtype(f"int{bits}" if self.signed else f"uint{bits}")
        return self.dtype

    def checked(self, values: ArrayLike, *, in_place: bool = False) -> Values:
        """`values` as an array, refused unless the port can carry every one of them.

        With `in_place`, an array of any integer type is left as it is, if its bits are right.
        """
        array = np.asarray(values, dtype=object if self.dtype.hasobject else None)
        if array.size and array.dtype.kind not in "biuO":
            raise ParameterError(f"{self.name} must be whole numbers, not {array.dtype}")
        if array.dtype == object:
            for number in array.flat:
                if not isinstance(number, int | np.integer | np.bool_):
                    raise ParameterError(f"{self.name} must be whole numbers, not {number!r}")
            array = np.array([*map(int, array.flat)], object).reshape(array.shape)
        if array.shape[array.ndim - len(self.axes) :] != self.axes:
            raise ParameterError(f"{self.name} must have {self.length} elements")
        low, high = self.limits
        # One pass over a long stream is enough to clear it, unless some number is negative.
        clear = not array.size or (
            array.dtype != object and 0 <= int(np.bitwise_or.reduce(array, None)) <= high
        )
        for extreme in () if clear else (int(array.min()), int(array.max())):
            if not low <= extreme <= high:
                raise ParameterError(
                    f"{self.name} must be from {low:,} to {high:,}, not {extreme:,}"
                )
        needs_sign_extension = array.dtype.kind == "i" and 8 * array.itemsize < self.element_width
        is_usable = array.dtype.kind in "biu" and array.dtype.isnative and not needs_sign_extension
        return array if in_place and is_usable else array.astype(self.dtype, copy=False)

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
        elements: Values = np.zeros((count, *bits.shape[2:]), self.dtype)
        for bit in range(self.element_width):
            term: Values = bits[:, bit].astype(self.dtype) << bit
            elements += -term if self.signed and bit == self.element_width - 1 else term
        return elements[0] if self.length is None else np.moveaxis(elements, 0, -1)

    def to_word(self, value: Values) -> int:
        """One value as the unsigned number on the port's wires."""
        return int.from_bytes(np.packbits(self.to_bits(value), bitorder="little"), "little")

    def from_word(self, word: int) -> Values:
        """The inverse of `to_word`."""
        return self.from_bits(np.array([word >> bit & 1 for bit in range(self.width)], np.uint8))
