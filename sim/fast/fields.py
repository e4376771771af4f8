"""The arrays that pins come from or go to, described so that the runtime uses them in place."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.sim.fast.layout import LIMB, Field, limbs
from bitneuron.sim.runners.ports import Bits, Port, Values
from bitneuron.support.aliases import Integers
from bitneuron.support.errors import ParameterError


def aligned(size: int) -> Bits:
    """Bytes that start at a cache line."""
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size]


class Fields:
    """Pins' values in `lanes`, either once or on each of `clocks`."""

    def __init__(self, lanes: int, clocks: int | None = None) -> None:
        self._leading = (lanes,) if clocks is None else (clocks, lanes)
        self._grid = (1, *self._leading)[-2:]
        self._rows: list[Field] = []
        self._arrays: list[Values] = []

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, port: Port, places: list[int], values: ArrayLike) -> None:
        """Add an input."""
        checked, shape = port.checked(values, compact=True), (*self._leading, *port.axes)
        try:
            array = np.broadcast_to(checked, shape)
        except ValueError:
            raise ParameterError(
                f"{port.name} has the shape {checked.shape}, not {shape}"
            ) from None
        if array.dtype == object:
            parts = [array >> low & (1 << LIMB) - 1 for low in range(0, port.element_width, LIMB)]
            array = np.stack(parts, axis=-1).astype(np.int64)
        self._add(port, places, array.reshape(*self._grid, len(places)).transpose(2, 0, 1))

    def give(self, port: Port, places: list[int]) -> Callable[[], Values]:
        """Add an output, and return the function that has its values once they are there."""
        size = 8 * len(places) * math.prod(self._grid)
        numbers = aligned(size).view(np.int64).reshape(len(places), *self._grid)
        self._add(port, places, numbers)

        def values() -> Values:
            elements: Values = numbers
            if port.element_width > 63:
                count = -(-port.element_width // LIMB)
                elements = np.zeros((len(places) // count, *self._grid), object)
                for k in range(count):
                    elements += numbers[k::count].astype(object) << k * LIMB
            return elements.transpose(1, 2, 0).reshape(*self._leading, *port.axes)

        return values

    def table(self, start: int) -> Integers:
        """The rows for a `Job` that begins at the clock `start`."""
        rows = [row._replace(array=row.array + start * row.clock_bytes) for row in self._rows]
        return np.array(rows, np.int64)

    def _add(self, port: Port, places: list[int], array: Values) -> None:
        self._arrays.append(array)
        first, (limb_bytes, *strides) = array.ctypes.data, array.strides
        self._rows += [
            Field._make((place, width, sign, first + k * limb_bytes, *strides, array.itemsize))
            for k, (place, (_, width, sign)) in enumerate(zip(places, limbs(port), strict=True))
        ]
