"""Plots of sweeps, in the one style that every figure shares."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bitneuron.sim.experiments.sweep import Sweep
from bitneuron.sim.theory.law import Floats
from bitneuron.support.errors import require_choice
from bitneuron.support.files import PathLike, write_atomic

COLOURS = ("#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#333333", "#56b4e9", "#999999")
FORMATS = (".png", ".svg", ".pdf")
_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.titlesize": 11,
    "grid.color": "#e8e8e8",
    "font.size": 9.5,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "svg.hashsalt": "bitneuron",
    # Titles hold users' names for things, which must stay text.
    "text.parse_math": False,
    "axes.formatter.use_mathtext": False,
}


@contextmanager
def styled(width: float, height: float) -> Iterator[Figure]:
    """A new figure, of a size in inches. Draw and `render` it inside the block."""
    with matplotlib.rc_context(_STYLE):
        yield Figure(figsize=(width, height), layout="constrained")


def render(figure: Figure, suffix: str = ".svg") -> bytes:
    """The figure as the contents of a file, the same each time."""
    undated = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}.get(suffix)
    image = io.BytesIO()
    figure.savefig(image, format=suffix[1:], dpi=150, metadata=undated)
    return image.getvalue()


def draw_sweep(sweep: Sweep, curves: Axes, residuals: Axes) -> None:
    """Draw the counts over theory and the ideal, and below them their distance from theory."""
    bipolar = sweep.design.units == "bipolar"

    def shown(probability: Floats) -> Floats:
        return 2 * probability - 1 if bipolar else probability

    for k, trace in enumerate(sweep.traces):
        colour, order = COLOURS[k % len(COLOURS)], np.argsort(trace.values)
        p, rates = trace.probabilities[order], trace.rates[order]
        label = trace.name if len(sweep.traces) > 1 else "RTL"
        curves.plot(shown(p), shown(rates), ".", color=colour, markersize=4, label=label)
        reference = None
        if ideal := trace.curve.ideal:
            reference = ideal.function(p)
            curves.plot(shown(p), shown(reference), "--", color="#555555", label=ideal.name)
        if trace.law:
            reference = trace.law.mean[order] / sweep.bits
            label = "theory" if len(sweep.traces) == 1 else "_"
            curves.plot(shown(p), shown(reference), color=colour, alpha=0.45, label=label)
        if reference is not None:
            residuals.plot(shown(p), trace.scale * (rates - reference), ".", color=colour, ms=3)
    units = "bipolar" if bipolar else "probability"
    against = "theory" if any(trace.law for trace in sweep.traces) else "ideal"
    curves.set_ylabel(f"output ({units})")
    residuals.set(xlabel=f"input ({units})", ylabel=f"RTL - {against}")
    residuals.axhline(0, color="#555555", linewidth=0.6)
    residuals.locator_params(axis="x", nbins=6)


def sweeps_image(panels: Mapping[str, Sweep], suffix: str = ".svg") -> bytes:
    """Sweeps side by side, each under its title, on the same scales."""
    with styled(1.6 + 4.2 * len(panels), 5.0) as figure:
        axes = figure.subplots(
            2, len(panels), sharex=True, sharey="row", height_ratios=(3, 1), squeeze=False
        )
        for (title, sweep), (curves, residuals) in zip(panels.items(), axes.T, strict=True):
            draw_sweep(sweep, curves, residuals)
            curves.set_title(title)
            curves.label_outer()
            residuals.label_outer()
        handles, labels = axes[0, 0].get_legend_handles_labels()
        legend = dict(zip(labels, handles, strict=True))
        figure.legend(legend.values(), legend, loc="outside right upper", markerscale=2)
        return render(figure, suffix)


def plot_format(path: PathLike) -> str:
    """The suffix of a plot's file name, refused unless it is one of `FORMATS`."""
    suffix = Path(path).suffix.lower()
    require_choice("plot format", suffix, FORMATS)
    return suffix


def write_plot(sweep: Sweep, path: PathLike) -> None:
    """Plot a sweep to a PNG, SVG or PDF file."""
    title = f"{sweep.design.title}, {sweep.bits:,} bits"
    write_atomic(path, sweeps_image({title: sweep}, plot_format(path)))
