"""A design's ports as plain numbers, with a value on every clock, and tables that drive them.

This view needs no roles and adds no generators or counters. A run starts from the power-on state,
and takes one clock with the reset asserted and the inputs at their initial values. Clock 0 of a
stimulus is the next one, and outputs are read before each edge.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth.lib.wiring import In

from bitneuron.designs.design import Design
from bitneuron.hdl.rigs.stimulus import Phase
from bitneuron.sim.fast import Kernel
from bitneuron.sim.runners.ports import Port, Values
from bitneuron.support.errors import BitneuronError, require_range
from bitneuron.support.tables import Data, DataTable, read_table
from bitneuron.support.text import listed, shown

MAX_CLOCKS = 1 << 26
_RESET = "$reset"
RESETTING = (Phase(1, {_RESET: 1}), Phase(0, {_RESET: 0}))
"""What brings a new machine of a `PlainPorts.kernel` to clock 0."""
_EXACT_FLOAT_BITS = 53


@dataclass(frozen=True)
class Stimulus:
    """A value of some `inputs` for each of `clocks`. Any other input keeps its initial value."""

    clocks: int
    inputs: Mapping[str, Values]


class PlainPorts:
    """The `component` of a design, and its `inputs` and `outputs` but for the clock and reset.

    `signals` has the Amaranth value of each.
    """

    def __init__(self, design: Design) -> None:
        self.title, self.component = design.title, design.plain_block()
        self.signals: dict[str, Any] = {}
        self.inputs: dict[str, Port] = {}
        self.outputs: dict[str, Port] = {}
        for path, member, signal in self.component.signature.flatten(self.component):
            name = "__".join(map(str, path))
            self.signals[name] = signal
            ports = self.inputs if member.flow == In else self.outputs
            ports[name] = Port.of(name, member.shape)
        if not self.outputs:
            raise BitneuronError(f"{self.title} has no output")

    def kernel(self, **options: Any) -> Kernel:
        """The component for the simulator, with any of `Kernel`'s options."""
        return Kernel(self.component, reset=_RESET, **options)

    def stimulus(self, data: Data | None = None, clocks: int | None = None) -> Stimulus:
        """The rows of `data`, or its first `clocks`. Without data, the design runs free.

        Every input needs a column of its name, or for an array `name[0]`, `name[1]` and so on. Only
        a design with one input may have a table without a header.
        """
        if clocks is not None:
            require_range("clocks", clocks, 1, MAX_CLOCKS)
        if data is None:
            if clocks is None:
                raise BitneuronError("give a table with a row for each clock, or --clocks")
            return Stimulus(clocks, {})
        if not self.inputs:
            raise BitneuronError(f"{self.title} has no input to drive: give --clocks alone")

        headings = [name for port in self.inputs.values() for name in _headings(port)]
        table = read_table(data, expected=headings)
        columns = self._columns(table)
        inputs = _read(table, self.inputs, columns)
        rows = len(next(iter(inputs.values())))
        if (clocks or 1) > rows:
            raise BitneuronError(f"{table.path} has {rows:,} rows, and {clocks or 1:,} are needed")
        return Stimulus(clocks or rows, {name: each[:clocks] for name, each in inputs.items()})

    def _columns(self, table: DataTable) -> dict[str, list[int]]:
        """The columns of each input. One that is left over is refused, as it may be misspelt."""
        found = {}
        for name, port in self.inputs.items():
            headings = _headings(port)
            if all(map(table.has, headings)):
                found[name] = [table.column(heading) for heading in headings]
            elif table.has(name):  # A whole array, from a NumPy file or a dict.
                found[name] = table.named(name)
            elif table.header is None and len(self.inputs) == 1:
                found[name] = table.rest()
            else:
                missing = next(heading for heading in headings if not table.has(heading))
                raise BitneuronError(
                    f"{table.path} has no column {shown(missing)}: "
                    f"the inputs of {self.title} are {listed(list(self.inputs))}"
                )
            if len(found[name]) != len(headings):
                raise BitneuronError(
                    f"{name} takes {len(headings):,} columns, and {table.path} has "
                    f"{len(found[name]):,} for it"
                )
        if unused := table.rest(*(column for each in found.values() for column in each)):
            column = shown(table.header[unused[0]]) if table.header else unused[0] + 1
            raise BitneuronError(
                f"{table.path} has a column {column}, which is no input of {self.title}: "
                "--ignore leaves it out"
            )
        return found


def _headings(port: Port) -> list[str]:
    if port.length is None:
        return [port.name]
    return [f"{port.name}[{index}]" for index in range(port.length)]


def _read(
    table: DataTable, ports: Mapping[str, Port], columns: Mapping[str, list[int]]
) -> dict[str, Values]:
    """Each port's values, in its narrowest type. A cell that it cannot carry is refused."""
    parts = {
        name: [np.empty((0, *port.axes), port.narrowest_dtype)] for name, port in ports.items()
    }
    for chunk in table.batches():
        numbers = chunk.numbers([column for each in columns.values() for column in each])
        ends = np.cumsum([len(each) for each in columns.values()])
        for (name, port), values in zip(ports.items(), np.hsplit(numbers, ends[:-1]), strict=True):
            wrong = values != np.rint(values)
            if port.element_width > _EXACT_FLOAT_BITS:
                # A float may have lost digits, so the large ones are read again, from their text.
                large = np.abs(values) >= 2**_EXACT_FLOAT_BITS
                values = np.vectorize(int, otypes=[object])(values)
                for place in np.flatnonzero(large.any(axis=0)).tolist():
                    cells = chunk.cells(columns[name][place])
                    for row in np.flatnonzero(large[:, place]).tolist():
                        wrong[row, place] = not cells[row].lstrip("+-").isdecimal()
                        values[row, place] = 0 if wrong[row, place] else int(cells[row])
            low, high = port.limits
            wrong |= (values < low) | (values > high)
            if wrong.any():
                row, place = np.argwhere(wrong)[0].tolist()
                column = columns[name][place]
                cause = f"{name} takes whole numbers from {low:,} to {high:,}"
                cell = shown(chunk.cells(column)[row])
                raise table.error(chunk.row_numbers[row], column, f"{cause}, not {cell}")
            parts[name].append(values.astype(port.narrowest_dtype).reshape(-1, *port.axes))
    return {name: np.concatenate(each) for name, each in parts.items()}
