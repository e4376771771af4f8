"""Plots of sweeps and of faults, in the one style that every figure shares."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import LogLocator

from bitneuron.analyses.faults.report import SHOWN, FaultReport
from bitneuron.analyses.sweep import Sweep
from bitneuron.analyses.trace import Trace
from bitneuron.designs.design import Quantity
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import require_choice
from bitneuron.support.files import PathLike, write_atomic

COLOURS = ("#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#333333", "#56b4e9", "#999999")
GREY = "#555555"
"""The colour of an ideal."""
MAX_SURFACES = 8
FORMATS = (".png", ".svg", ".pdf")
_PIXELS = 256
_UNITS: dict[tuple[float, float], str] = {(0, 1): " (probability)", (-1, 1): " (bipolar)"}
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


def _axis_label(name: str, quantity: Quantity) -> str:
    return name + _UNITS.get((quantity.low, quantity.high), "")


def _draw_curves(sweep: Sweep, curves: Axes, residuals: Axes, ideal_label: str = "") -> None:
    """Draw the counts over theory and the ideal, and below them their distance from theory.

    With several seeds, each point is their mean, and its residual has a confidence interval.
    The ideal is labelled with its formula, unless there is an `ideal_label`.
    """
    is_alone = len(sweep.traces) == 1
    for trace, colour in zip(sweep.traces, cycle(COLOURS)):
        rates, margins = trace.pooled
        order = np.argsort(trace.values[: len(rates)])
        x = trace.inputs[0].value(trace.probabilities[order])
        in_units = trace.output.value
        label = "RTL" if is_alone else trace.name
        curves.plot(x, in_units(rates[order]), ".", color=colour, markersize=4, label=label)

        # The residuals are from theory, or without one from the ideal.
        reference = None
        if trace.curve.ideal and trace.ideal is not None:
            reference = trace.ideal[order]
            label = ideal_label or trace.curve.ideal.name
            curves.plot(x, in_units(reference), "--", color=GREY, label=label)
        if trace.law:
            reference = trace.law.mean[order] / sweep.bits
            label = "theory" if is_alone else "_nolegend_"
            curves.plot(x, in_units(reference), color=colour, alpha=0.45, label=label)
        if reference is not None:
            errors = trace.scale * (rates[order] - reference)
            bars = trace.scale * margins[order] if trace.seeds > 1 else None
            residuals.errorbar(x, errors, bars, fmt=".", color=colour, markersize=3, elinewidth=0.5)

    last = sweep.traces[-1]
    curves.set_ylabel(_axis_label("output", last.output))
    residuals.set_xlabel(_axis_label("input", last.inputs[0]))
    residuals.set_ylabel("RTL - theory" if last.law else "RTL - ideal")
    residuals.axhline(0, color=GREY, linewidth=0.6)
    residuals.locator_params(axis="x", nbins=6)


def _draw_surface(trace: Trace, output_axes: Axes, error_axes: Axes) -> None:
    """Draw the output and its error over two inputs, or for more, against the wanted output."""
    rates, _ = trace.pooled
    outputs = trace.output.value(rates)
    errors = np.full(len(outputs), np.nan)
    if trace.error is not None:
        errors = trace.error.reshape(trace.seeds, -1).mean(axis=0)
    error_name = f"{trace.name} - {'theory' if trace.ideal is None else 'ideal'}"
    if len(trace.inputs) == 2:
        _draw_heat_map(trace, output_axes, trace.name, outputs)
        _draw_heat_map(trace, error_axes, error_name, errors, cmap="RdBu_r", norm=CenteredNorm())
        return
    wanted = outputs - errors
    output_axes.plot(wanted, outputs, ".", markersize=3)
    output_axes.set(xlabel="wanted", ylabel=trace.name)
    error_axes.plot(wanted, errors, ".", markersize=3)
    error_axes.set(xlabel="wanted", ylabel=error_name)


def _draw_heat_map(trace: Trace, axes: Axes, title: str, values: Floats, **colouring: Any) -> None:
    """Each pixel has the value of the nearest point, so that nothing is made up between points."""
    from scipy.spatial import KDTree

    points, (across, up) = trace.probabilities[: len(values)], trace.inputs
    grid = np.linspace(0, 1, _PIXELS)
    _, nearest = KDTree(points).query(np.stack(np.meshgrid(grid, grid), axis=-1))
    extent = across.low, across.high, up.low, up.high
    image = axes.imshow(values[nearest], origin="lower", extent=extent, aspect="auto", **colouring)
    axes.figure.colorbar(image, ax=axes)
    axes.plot(across.value(points[:, 0]), up.value(points[:, 1]), ",", color="#333333")
    axes.set(title=title, xlabel=across.name, ylabel=up.name)
    axes.grid(False)


def log_scales(axes: Axes) -> None:
    """Make both axes logarithmic, with plain numbers, and enough of them over a short range.

    Axes with nothing above 0 to show stay linear.
    """
    if not any((np.asarray(line.get_ydata(), float) > 0).any() for line in axes.get_lines()):
        return
    axes.set(xscale="log", yscale="log")
    axes.minorticks_off()
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axis.set_major_formatter("{x:g}")


def _draw_lengths(sweep: Sweep, axes: Axes) -> None:
    """Draw each curve's distance against the stream length."""
    for trace in sweep.traces:
        parts = sweep.by_length(trace.name)
        bits = [part.bits for part in parts]
        distances = [part.distance or np.nan for part in parts]  # A logarithmic axis has no 0.
        (line,) = axes.plot(bits, distances, ".-", label=trace.name)
        if trace.interval:
            low, high = np.transpose([part.interval for part in parts])
            axes.fill_between(bits, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(xlabel="stream length (bits)", ylabel="distance")
    log_scales(axes)
    axes.legend()


def _legend(axes: Axes) -> tuple[list[Any], list[str]]:
    """The handles and labels of a legend in which each label stands once."""
    handles, labels = axes.get_legend_handles_labels()
    by_label = dict(zip(labels, handles, strict=True))
    return list(by_label.values()), list(by_label)


def sweeps_image(panels: Mapping[str, Sweep]) -> bytes:
    """An SVG of sweeps side by side, each under its title, on the same scales."""
    with styled(1.6 + 4.2 * len(panels), 5.0) as figure:
        axes = figure.subplots(
            2, len(panels), sharex=True, sharey="row", height_ratios=(3, 1), squeeze=False
        )
        for (title, sweep), (curves, residuals) in zip(panels.items(), axes.T, strict=True):
            _draw_curves(sweep, curves, residuals, "ideal")
            curves.set_title(title)
            curves.label_outer()
            residuals.label_outer()
        figure.legend(*_legend(axes[0, 0]), loc="outside right upper", markerscale=2)
        return render(figure)


def plot_format(path: PathLike) -> str:
    """The suffix of a plot's file name, refused unless it is one of `FORMATS`."""
    suffix = Path(path).suffix.lower()
    require_choice("plot format", suffix, FORMATS)
    return suffix


def write_plot(sweep: Sweep, path: PathLike) -> None:
    """Plot a sweep to a PNG, SVG or PDF file. Surfaces are drawn for the first eight outputs."""
    suffix = plot_format(path)
    surfaces = [trace for trace in sweep.traces[:MAX_SURFACES] if len(trace.inputs) > 1]
    width, height = (9.6, 4.0 * len(surfaces)) if surfaces else (5.8, 5.0)
    side_width = 4.2 if sweep.shorter else 0
    with styled(width + side_width, height) as figure:
        figure.suptitle(f"{sweep.design.title}, {sweep.bits:,} bits")
        main: FigureBase = figure
        if sweep.shorter:
            widths = width, side_width
            ((main, side),) = figure.subfigures(1, 2, squeeze=False, width_ratios=widths)
            _draw_lengths(sweep, side.subplots())
        if surfaces:
            rows = main.subplots(len(surfaces), 2, squeeze=False)
            for trace, (output_axes, error_axes) in zip(surfaces, rows, strict=True):
                _draw_surface(trace, output_axes, error_axes)
        else:
            curves, residuals = main.subplots(2, sharex=True, height_ratios=(3, 1))
            _draw_curves(sweep, curves, residuals)
            curves.legend(*_legend(curves), loc="upper left", bbox_to_anchor=(1, 1), markerscale=2)
        write_atomic(path, render(figure, suffix))


def write_faults_plot(report: FaultReport, path: PathLike) -> None:
    """Plot the error against the rate of faults, or that of the registers that do most harm."""
    with styled(6.4, 4.4) as figure:
        axes = figure.subplots()
        figure.suptitle(report.heading)
        measure, label = "error", "root-mean-square change of the outputs"
        if report.bits is None:
            measure, label = "failed", "share of runs with a wrong output"
        if report.rates:
            values = [getattr(harm, measure) or np.nan for harm in report.rates.values()]
            axes.plot(list(report.rates), values, ".-")
            axes.set(xlabel="flips a bit a clock", ylabel=label)
            log_scales(axes)
        else:
            names = list(report.registers)[:SHOWN][::-1]
            axes.barh(names, [getattr(report.registers[name], measure) for name in names])
            axes.set(xlabel=f"{label}, from one fault", axisbelow=True)
        write_atomic(path, render(figure, plot_format(path)))
