"""The table of costs, and its forms as text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from bitneuron.support.text import TextTable, csv_text, percent, printable, significant

PART_NAMES = ("generators", "core", "counters")
_CELLS = ("luts", "ffs", "ram_bits")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}


@dataclass(frozen=True, kw_only=True)
class Row:
    """One design at one point. `title` has the given parameters. A binary row has no `bits`.

    `clocks`, `cell_clocks`, `toggles` and `clock_edges` are for each result.
    docs/blocks/cost.md defines every field.
    """

    design: str
    title: str
    parameters: Mapping[str, Any]
    bits: int | None
    error: float | None
    accuracy: float | None
    board: str
    cells: int
    luts: int
    ffs: int
    ram_bits: int
    spram_blocks: int = 0
    dsp_blocks: int = 0
    parts: Mapping[str, Mapping[str, int]]
    fmax_mhz: float | None
    clocks: int
    cell_clocks: int
    latency: int
    toggles: float
    clock_edges: int
    pareto: bool = False

    def beats(self, other: Self) -> bool:
        """Whether it is better in error, cells or clocks, and worse in none."""
        if self.error is None or other.error is None:
            return False
        ours = self.error, self.cells, self.clocks
        theirs = other.error, other.cells, other.clocks
        return ours != theirs and all(a <= b for a, b in zip(ours, theirs, strict=True))


class Costs:
    """Distinct `rows`, with `pareto` set on those that no other beats."""

    def __init__(self, rows: Sequence[Row]) -> None:
        distinct = list({repr(row): row for row in rows}.values())
        self.rows = [
            replace(row, pareto=row.error is not None and not any(x.beats(row) for x in distinct))
            for row in distinct
        ]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __str__(self) -> str:
        return str(self.table())

    def table(self) -> TextTable:
        """For people. A column that is empty or zero throughout is left out."""
        rows = [
            {
                "design": printable(row.title),
                "bits": _whole(row.bits),
                "error": significant(row.error),
                "accuracy": percent(row.accuracy),
                "cells": _whole(row.cells),
                "LUTs": _whole(row.luts),
                "split": "/".join(str(row.parts[part]["luts"]) for part in PART_NAMES),
                "FFs": _whole(row.ffs),
                "FF split": "/".join(str(row.parts[part]["ffs"]) for part in PART_NAMES),
                "RAM bits": _whole(row.ram_bits),
                "SPRAMs": _whole(row.spram_blocks),
                "DSPs": _whole(row.dsp_blocks),
                "MHz": significant(row.fmax_mhz),
                "clocks": _whole(row.clocks),
                "cells x clocks": _whole(row.cell_clocks),
                "toggles": significant(row.toggles),
                "clock edges": _whole(row.clock_edges),
                "Pareto": "yes" * row.pareto,
            }
            for row in self.rows
        ]
        shown = [name for name in rows[0] if any(row[name] not in ("-", "0") for row in rows)]
        caption = (
            f"Cost of a result on {self.rows[0].board}. A split is {'/'.join(PART_NAMES)}. "
            "Toggles stand in for energy, and are not joules."
        )
        return TextTable(caption, shown, [[row[name] for name in shown] for row in rows])

    def as_json(self) -> dict[str, Any]:
        """What `bitneuron cost --json` prints."""
        return {"rows": [asdict(row) for row in self.rows]}

    def as_csv(self) -> str:
        """Every field unrounded, with a column for each parameter and for each part's cells."""
        rows = self.as_json()["rows"]
        for row in rows:
            parts, parameters = row.pop("parts"), row.pop("parameters")
            row |= {f"{part}_{cell}": parts[part][cell] for part in PART_NAMES for cell in _CELLS}
            row |= {f"parameter_{k}" if k in row else k: value for k, value in parameters.items()}
        names = list(dict.fromkeys(name for row in rows for name in row))
        return csv_text(names, ([row.get(name) for name in names] for row in rows))

    def as_markdown(self) -> str:
        """`table`, with its caption below."""
        table = self.table()
        head, *body = (
            [re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", cell) for cell in row]
            for row in (table.headers, *table.rows)
        )
        rule = ["---", *["---:"] * (len(head) - 1)]
        lines = [f"| {' | '.join(row)} |" for row in (head, rule, *body)]
        return "\n".join([*lines, "", table.caption, ""])

    def as_latex(self) -> str:
        """`table` as a `tabular`, which needs no package."""
        table, escapes = self.table(), str.maketrans(_LATEX)
        head, *body = (
            " & ".join(cell.translate(escapes) for cell in row) + r" \\"
            for row in (table.headers, *table.rows)
        )
        begin = rf"\begin{{tabular}}{{l{'r' * (len(table.headers) - 1)}}}"
        lines = [begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
        return "\n".join([f"% {table.caption}", *lines, ""])


def _whole(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"
