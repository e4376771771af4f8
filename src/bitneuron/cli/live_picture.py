"""A `Live` as a picture made of Braille characters, each a grid of two dots by four."""

from typing import NamedTuple

import numpy as np

from bitneuron.sim.live import Live
from bitneuron.support.text import significant

_BRAILLE = 0x2800
_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_LEFT, _LEGEND = 6, 21


class Text(NamedTuple):
    """Characters at a place on the screen, in the colour of `curve` if they belong to one."""

    row: int
    column: int
    text: str
    curve: int | None = None


def picture(live: Live, height: int, width: int) -> list[Text]:
    """A heading, the plot with its axes, and the legend. On a tiny screen, parts fall outside."""
    rows = max(3, height - 3)
    columns = min(max(8, width - _LEFT - _LEGEND), len(live.values))
    bipolar = live.design.units == "bipolar"
    low, middle, high = ("-1", "0", "1") if bipolar else ("0", "0.5", "1")
    heading = (
        f"{live.design.title}: {live.bits:,} bits a run, passes: {live.passes:,}, "
        f"output against input ({live.design.units})"
    )
    marks = {0: high, (rows - 1) // 2: middle, rows - 1: low}
    return [
        Text(0, 0, "".join(letter if letter.isprintable() else "?" for letter in heading)),
        *(
            Text(1 + row, 0, f"{marks[row]:>4} ┤" if row in marks else "     │")
            for row in range(rows)
        ),
        Text(1 + rows, _LEFT - 1, "└" + "─" * columns),
        Text(2 + rows, _LEFT, f"{low:<2}{middle:^{columns - 4}}{high:>2}"),
        *_dots(live, rows, columns),
        *_legend(live, rows, _LEFT + columns + 1),
    ]


def _dots(live: Live, rows: int, columns: int) -> list[Text]:
    cells: dict[tuple[int, int], tuple[int, int]] = {}
    rates = live.rates
    # A cell has one colour, that of the last curve drawn in it.
    for curve in sorted(range(len(rates)), key=lambda curve: curve == live.chosen):
        seen = ~np.isnan(rates[curve])
        across = (live.probabilities[seen] * 2 * columns).astype(int)
        down = np.rint((1 - rates[curve][seen]) * (4 * rows - 1)).astype(int)
        for y, x in zip(down.tolist(), across.tolist(), strict=True):
            dots, _ = cells.get((y // 4, x // 2), (0, curve))
            cells[y // 4, x // 2] = dots | _DOTS[y % 4, x % 2], curve
    return [
        Text(1 + row, _LEFT + column, chr(_BRAILLE + dots), curve)
        for (row, column), (dots, curve) in cells.items()
    ]


def _legend(live: Live, rows: int, column: int) -> list[Text]:
    first = max(0, (live.chosen or 0) + 2 - rows)
    lines = [Text(1, column, f" {'curve':<8}from theory")]
    for row, curve in enumerate(range(first, min(len(live.curves), first + rows - 1)), 2):
        name, distance = live.curves[curve].name, significant(live.distance_from_theory(curve), 2)
        mark = ">" if curve == live.chosen else " "
        lines.append(Text(row, column, f"{mark}{name:<9.9}{distance:>10}", curve))
    return lines


def plain(texts: list[Text]) -> str:
    """A picture as lines of text, without its colours."""
    lines = [""] * (1 + max(text.row for text in texts))
    for row, column, text, _ in sorted(texts, key=lambda text: text[:2]):
        lines[row] = lines[row].ljust(column) + text
    return "\n".join(lines)
