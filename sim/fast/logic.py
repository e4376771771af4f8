"""The engine's own netlist: single-clock logic as word-wide cells, with dotted names.

A net is one wire. Nets 0 and 1 are the constants, and any other is a cell's number followed by
16 bits for the place in its output. A word is a tuple of nets, lowest first.

| `op` | `inputs` | `detail` |
|---|---|---|
| `input`, `clock` | | |
| an operator, as Amaranth spells it: `+`, `s<`, `r^`, `m` for a mux | its operands | |
| `part`: the value shifted down by offset times stride | value, offset | stride, signed |
| `matches` | value | patterns, top bit first |
| `first`: only the lowest bit that is 1, if enabled | enable, bits | |
| `assign`: the last value whose condition holds | default, conditions, values... | their places |
| `register`, or `flip` for one that inverts a wire | next value | initial value, first bit |
| `memory`, or `rom` for one that cannot change | | initial rows |
| `read`, combinational | address, whether it matters | the memory's cell |
| `write`, which takes effect at the edge | address, data, each bit's enable | the memory's cell |
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from bitneuron.sim.runners.ports import Port
from bitneuron.support.errors import BitneuronError

Nets = tuple[int, ...]
PLACE = 0xFFFF
BITWISE = frozenset("~&|^m")
REGISTERS = frozenset({"register", "flip"})


class Unsupported(BitneuronError):
    """The design holds something that the fast runner cannot simulate."""

    def __init__(self, what: str, where: tuple[str, int] | None = None) -> None:
        place = f" ({where[0]}, line {where[1]})" if where else ""
        super().__init__(f"the fast runner cannot simulate {what}{place}")


class CombinationalLoop(Exception):
    """A combinational loop, of which `args` are the nets."""


class Cell(NamedTuple):
    """An operation with `width` outputs. Those that hold state have a `name`."""

    op: str
    width: int
    inputs: tuple[Nets, ...] = ()
    detail: Any = None
    name: str = ""


class Pin(NamedTuple):
    """An input, an output or a probe."""

    port: Port
    nets: Nets
    init: int


@dataclass(frozen=True)
class Logic:
    """All that a design's behaviour depends on, so that its `repr` is a cache key."""

    cells: list[Cell]
    inputs: dict[str, Pin]
    outputs: dict[str, Pin]


def reached(cells: Sequence[Cell], roots: Iterable[Nets]) -> set[int]:
    """The cells that the words `roots` depend on, through registers too."""
    found, words = set[int](), list(roots)
    while words:
        for index in {net >> 16 for net in words.pop()} - found:
            found.add(index)
            words += cells[index].inputs
    return found


def outputs_of(index: int, width: int) -> Nets:
    """The first `width` nets of a cell."""
    return tuple(range(index << 16, (index << 16) + width))
