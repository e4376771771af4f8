"""The dotted names of a kernel's state."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from bitneuron.sim.fast.logic import Cell
from bitneuron.support.errors import BitneuronError

Columns = NDArray[np.intp]


def unknown(what: str, name: str, known: Collection[str]) -> BitneuronError:
    """The error for a `name` that is not one of `known`."""
    alike = [each for each in known if each.endswith(f".{name}")][:4]
    nearest = ", ".join(alike or get_close_matches(name, known, n=4, cutoff=0)) or "none"
    return BitneuronError(f"the design has no {what} named {name!r}: the nearest are {nearest}")


@dataclass(frozen=True)
class Storage:
    """A `register`, a `memory`, or the `flip` of a wire, and its `columns` of `Machine.state`.

    `bits` gives each column's place in the register, or its row times `width` plus its place.
    """

    kind: str
    width: int
    columns: Columns
    bits: Columns


class StateNames(Mapping[str, Storage]):
    """The storage of a design, by name. It leaves out bits that cannot reach a pin."""

    def __init__(self, cells: Iterable[tuple[Cell, Columns]]) -> None:
        self._parts: dict[str, Storage] = {}
        end = 0
        for cell, bits in cells:
            columns, end = np.arange(end, end + len(bits)), end + len(bits)
            bits = bits + (0 if cell.op == "memory" else cell.detail[1])
            if other := self._parts.get(cell.name):  # A signal with gaps is several cells.
                columns, bits = np.append(other.columns, columns), np.append(other.bits, bits)
            self._parts[cell.name] = Storage(
                cell.op, cell.width * (cell.op == "memory"), columns, bits
            )

    def __getitem__(self, name: str) -> Storage:
        return self._parts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def columns(self, pattern: str) -> Columns:
        """The columns of `a.b`, of its bit `a.b[3]`, of `ram[row]` or `ram[row][bit]`, or `a.*`."""
        path = re.sub(r"(\[\d+\])+$", "", pattern)
        indices = [int(index) for index in re.findall(r"\d+", pattern[len(path) :])]
        names = [path] if path in self else [name for name in self if fnmatchcase(name, path)]
        if not names:
            raise unknown("state", path, self)
        found: list[Columns] = []
        for part in map(self.__getitem__, names):
            places = np.divmod(part.bits, part.width) if part.kind == "memory" else (part.bits,)
            wanted = np.full(len(part.bits), len(indices) <= len(places))
            for place, index in zip(places, indices, strict=False):
                wanted &= place == index
            found.append(part.columns[wanted])
        if not any(map(len, found)):
            raise BitneuronError(f"there is no bit {pattern} that can reach a pin")
        return np.concatenate(found)
