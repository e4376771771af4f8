"""Pictures, with the numbers that they draw."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from bitneuron.analyses.sweep import Sweep
from bitneuron.papers.report.content import Picture
from bitneuron.sim.export import as_json
from bitneuron.sim.plot import render, sweeps_image
from bitneuron.support.text import csv_text

_OF_A_POINT = ("value", "count", "expected", "spread", "ideal")


def drawn(caption: str, figure: Figure) -> Picture:
    """A figure, inside its `styled` block. Its numbers are read off its lines."""
    rows = [
        [axes.get_title(), line.get_label(), x, y]
        for axes in figure.axes
        for line in axes.get_lines()
        for x, y in np.asarray(line.get_xydata()).tolist()
    ]
    return Picture(caption, render(figure), csv_text(["panel", "line", "x", "y"], rows))


def swept(caption: str, panels: Mapping[str, Sweep]) -> Picture:
    """Sweeps side by side, each under its title."""
    rows = [
        [title, curve["name"], sweep.bits, *(point[key] for key in _OF_A_POINT)]
        for title, sweep in panels.items()
        for curve in as_json(sweep)["curves"]
        for point in curve["points"]
    ]
    numbers = csv_text(["panel", "curve", "bits", *_OF_A_POINT], rows)
    return Picture(caption, sweeps_image(panels), numbers)
