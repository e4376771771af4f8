"""The ports of a formula's rigs, and what the numbers on them stand for."""

from collections import Counter
from collections.abc import Sequence

from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import Flow, Member

from bitneuron.circuits.formula import Formula
from bitneuron.designs.design import Quantity


def plain(name: str) -> str:
    """A Python name as one that Amaranth and Verilog take."""
    spelt = name.encode("ascii", "backslashreplace").decode().replace("\\", "")
    return "u" * spelt.startswith("_") + spelt


def quantities(
    values: Sequence[tuple[str, tuple[int, ...], float, float, float]], suffix: str
) -> tuple[Quantity, ...]:
    """From each value's name, place in its array, low, high and full. Ports end in `suffix`."""
    found, seen = [], Counter[str]()
    for name, place, low, high, full in values:
        label = f"{name}[{','.join(map(str, place))}]" if place else name
        found.append(
            Quantity(
                label, f"{plain(name)}_{suffix}", seen[name] if place else None, low, high, full
            )
        )
        seen[name] += 1
    return tuple(found)


def inputs_of(formula: Formula, full: int) -> tuple[Quantity, ...]:
    """A formula's inputs, on ports where the code `full` is the top of a range."""
    return quantities([(x.argument, x.place, x.low, x.high, full) for x in formula.inputs], "code")


def members(carried: Sequence[Quantity], flow: Flow, width: int) -> dict[str, Member]:
    """The ports for some quantities, at `width` bits each."""
    return {
        each.port: flow(width if each.index is None else ArrayLayout(width, each.index + 1))
        for each in carried
    }
