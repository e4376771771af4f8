"""A netlist after technology mapping: a chip's own LUTs, carries, flip-flops and RAMs."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

type Net = int
"""Yosys's number for a wire of one bit."""
ZERO, ONE = 0, 1


def nets_of(bits: list[int | str]) -> list[Net]:
    """Bits from Yosys's JSON, where a constant is text. An undefined bit counts as zero."""
    return [bit if isinstance(bit, int) else ONE if bit == "1" else ZERO for bit in bits]


@dataclass(frozen=True)
class Cells:
    """A count of cells. `ram_bits` has the whole of each block RAM that is used."""

    luts: int
    ffs: int
    ram_bits: int
    spram_blocks: int = 0
    dsp_blocks: int = 0


@dataclass(frozen=True)
class MappedCell:
    """One of a family's primitives, with the nets on each of its pins."""

    type: str
    parameters: dict[str, str]
    inputs: dict[str, list[Net]]
    outputs: dict[str, list[Net]]

    @classmethod
    def from_json(cls, cell: Mapping[str, Any]) -> Self:
        """A cell as Yosys writes it."""
        pins: dict[str, dict[str, list[Net]]] = {"input": {}, "output": {}}
        for pin, bits in cell["connections"].items():
            pins[cell["port_directions"][pin]][pin] = nets_of(bits)
        return cls(cell["type"], cell["parameters"], pins["input"], pins["output"])

    def net(self, pin: str) -> Net:
        """The net on a pin of one bit."""
        return (self.inputs.get(pin) or self.outputs.get(pin) or [ZERO])[0]

    def number(self, parameter: str) -> int:
        """A parameter that Yosys wrote in binary."""
        return int(self.parameters[parameter].replace("x", "0"), 2)


@dataclass(frozen=True)
class MappedNetlist:
    """A flat netlist. `inputs` has the net of its reset and of each input bit, or 0 if unused."""

    cells: list[MappedCell]
    inputs: list[Net]
    outputs: list[Net]

    @cached_property
    def readers(self) -> Mapping[Net, list[tuple[MappedCell, str]]]:
        """Each cell and pin that a net goes to."""
        found = defaultdict(list)
        for cell in self.cells:
            for pin, nets in cell.inputs.items():
                for net in nets:
                    found[net].append((cell, pin))
        return found
