"""The dotted names of a kernel's state.

A machine's state is a table with a row for each lane and a *column* for each stored bit.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from bitneuron.sim.fast.logic import Logic, Memory, net_of
from bitneuron.support.errors import BitneuronError

Columns = NDArray[np.intp]


def unknown(what: str, name: str, known: Collection[str]) -> BitneuronError:
    """The error for a `name` that is not one of `known`."""
    alike = [each for each in known if each.endswith(f".{name}")][:4]
    nearest = ", ".join(alike or get_close_matches(name, known, n=4, cutoff=0)) or "none"
    return BitneuronError(f"the design has no {what} named {name!r}: the nearest are {nearest}")


@dataclass(frozen=True)
class Storage:
    """A register, a memory or a wire's saboteur, and its `columns` of `Machine.state`.

    `kind` is `"register"`, `"memory"` or `"flip"`. `bits` gives each column's place in the signal.
    In a memory, that is its row times `width` plus its place in the row.
    """

    kind: str
    width: int
    columns: Columns
    bits: Columns


class StateNames(Mapping[str, Storage]):
    """The storage of a design, by name. It leaves out bits that cannot reach a pin.

    `state_bits` has the stored bits of each cell, in the order of the columns. Where one flip-flop
    or net has several names, they share a column, and its own name comes first.
    """

    def __init__(self, logic: Logic, state_bits: Mapping[int, Columns]) -> None:
        self._parts: dict[str, Storage] = {}
        column_of: dict[int, int] = {}
        end = 0
        for index, bits in state_bits.items():
            columns = np.arange(end, end + len(bits))
            end += len(bits)
            if isinstance(cell := logic.cells[index], Memory):
                self._add(cell.name, Storage("memory", cell.width, columns, bits))
                continue
            register = logic.register(index)
            kind = "flip" if register.on_wire else "register"
            self._add(register.name, Storage(kind, 0, columns, bits + register.first_bit))
            if logic.aliases:
                for bit, column in zip(bits.tolist(), columns.tolist(), strict=True):
                    column_of[net_of(index, bit)] = column
        self.size = end
        """The number of columns."""
        for alias in logic.aliases:
            if (column := column_of.get(alias.net, -1)) >= 0:
                kind = "flip" if alias.on_wire else "register"
                self._add(alias.name, Storage(kind, 0, np.array([column]), np.array([alias.bit])))

    def _add(self, name: str, part: Storage) -> None:
        if other := self._parts.get(name):  # A signal with gaps is several cells.
            columns, bits = np.append(other.columns, part.columns), np.append(other.bits, part.bits)
            order = np.argsort(bits)
            part = Storage(other.kind, other.width, columns[order], bits[order])
        if name:
            self._parts[name] = part

    def __getitem__(self, name: str) -> Storage:
        return self._parts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def columns(self, pattern: str) -> Columns:
        """The columns of `a.b`, of its bit `a.b[3]`, of `ram[row]` or `ram[row][bit]`, or `a.*`."""
        columns = np.concatenate(list(self.select(pattern).values()))
        _, first_places = np.unique(columns, return_index=True)
        return columns[np.sort(first_places)]

    def select(self, pattern: str) -> dict[str, Columns]:
        """The same columns, by the names that fit."""
        path = re.sub(r"(\[\d+\])+$", "", pattern)
        indices = [int(index) for index in re.findall(r"\d+", pattern[len(path) :])]
        names = [path] if path in self else [name for name in self if fnmatchcase(name, path)]
        if not names:
            raise unknown("state", path, self)
        found = {}
        for name in names:
            part = self[name]
            places = np.divmod(part.bits, part.width) if part.kind == "memory" else (part.bits,)
            wanted = np.full(len(part.bits), len(indices) <= len(places))
            for place, index in zip(places, indices, strict=False):
                wanted &= place == index
            if wanted.any():
                found[name] = part.columns[wanted]
        if not found:
            raise BitneuronError(f"there is no bit {pattern} that can reach a pin")
        return found
