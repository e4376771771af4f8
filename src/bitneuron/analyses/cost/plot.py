"""A picture of a table of costs."""

from matplotlib.figure import Figure

from bitneuron.analyses.cost.rows import Costs
from bitneuron.sim.plot import COLOURS, log_scales, plot_format, render, styled
from bitneuron.support.files import PathLike, write_atomic

_AXES = {"cells": "logic cells", "clocks": "clocks for a result", "toggles": "toggles for a result"}


def draw_costs(costs: Costs, figure: Figure) -> None:
    """Error against each cost, with the least error for that cost alone as a line."""
    rows = [row for row in costs if row.error is not None]
    panels = figure.subplots(1, len(_AXES), sharey=True)
    for axes, (name, label) in zip(panels, _AXES.items(), strict=True):
        front: list[tuple[float, float]] = []
        for point in sorted((getattr(row, name), row.error or 0) for row in rows):
            front += [point] * (not front or point[1] < front[-1][1])
        axes.step(*zip(*front, strict=True) if front else ([], []), "#999999", where="post")
        for k, design in enumerate(dict.fromkeys(row.design for row in rows)):
            colour = COLOURS[k % len(COLOURS)]
            for pareto in (True, False):
                some = [row for row in rows if (row.design, row.pareto) == (design, pareto)]
                axes.plot(
                    [getattr(row, name) for row in some],
                    [row.error for row in some],
                    "s" if any(row.bits is None for row in rows if row.design == design) else "o",
                    color=colour,
                    markerfacecolor=colour if pareto else "none",
                    label=f" {design}" if pareto and axes is panels[0] else None,
                )
        axes.set_xlabel(label)
        # A logarithmic axis would hide an exact result.
        if rows and all(row.error and getattr(row, name) for row in rows for name in _AXES):
            values = [getattr(row, name) for row in rows]
            axes.set_xlim(min(values) / 1.6, max(values) * 1.6)
            log_scales(axes)
    panels[0].set_ylabel("error")
    figure.suptitle("Filled points are the Pareto front of error, cells and clocks")
    if rows:
        figure.legend(loc="outside right center")


def write_costs_plot(costs: Costs, path: PathLike) -> None:
    """`draw_costs`, to a PNG, SVG or PDF file."""
    with styled(11.0, 3.8) as figure:
        draw_costs(costs, figure)
        write_atomic(path, render(figure, plot_format(path)))
