"""Plots of sweeps and of faults, in the one style that every figure shares."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from bitneuron.analyses.faults.report import SHOWN, FaultReport
from bitneuron.analyses.sweep import Sweep
from bitneuron.analyses.trace import Trace
from bitneuron.designs.design import Quantity
from bitneuron.support.errors import require_choice
from bitneuron.support.files import PathLike, write_atomic

COLOURS = ("#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#333333", "#56b4e9", "#999999")
MAX_SURFACES = 8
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


def _label(name: str, quantity: Quantity) -> str:
    units = {(0, 1): " (probability)", (-1, 1): " (bipolar)"}
    return name + units.get((quantity.low, quantity.high), "")  # type: ignore[arg-type]


def draw_sweep(sweep: Sweep, curves: Axes, residuals: Axes, ideal: str = "") -> None:
    """Draw the counts over theory and the ideal, and below them their distance from theory.

    With several seeds, each point is their mean, and its residual has a confidence interval.
    `ideal` is that line's label, in place of its formula.
    """
    for k, trace in enumerate(sweep.traces):
        rates, margins = trace.pooled
        colour, order = COLOURS[k % len(COLOURS)], np.argsort(trace.values[: len(rates)])
        x, shown = trace.inputs[0].value(trace.probabilities[order]), trace.output.value
        label = trace.name if len(sweep.traces) > 1 else "RTL"
        curves.plot(x, shown(rates[order]), ".", color=colour, markersize=4, label=label)
        reference = None
        if trace.curve.ideal and trace.ideal is not None:
            reference = trace.ideal[order]
            label = ideal or trace.curve.ideal.name
            curves.plot(x, shown(reference), "--", color="#555555", label=label)
        if trace.law:
            reference = trace.law.mean[order] / sweep.bits
            label = "theory" if len(sweep.traces) == 1 else "_"
            curves.plot(x, shown(reference), color=colour, alpha=0.45, label=label)
        if reference is not None:
            errors = trace.scale * (rates[order] - reference)
            bars = trace.scale * margins[order] if trace.seeds > 1 else None
            residuals.errorbar(x, errors, bars, fmt=".", color=colour, ms=3, elinewidth=0.5)
    against = "theory" if trace.law else "ideal"
    curves.set_ylabel(_label("output", trace.output))
    residuals.set(xlabel=_label("input", trace.inputs[0]), ylabel=f"RTL - {against}")
    residuals.axhline(0, color="#555555", linewidth=0.6)
    residuals.locator_params(axis="x", nbins=6)


def draw_surface(trace: Trace, output: Axes, error: Axes) -> None:
    """Draw the output and its error over two inputs, or for more, against the wanted output."""
    y = trace.output.value(trace.pooled[0])
    errors = (
        np.nan * y if trace.error is None else trace.error.reshape(trace.seeds, -1).mean(axis=0)
    )
    against = f"{trace.name} - {'theory' if trace.ideal is None else 'ideal'}"
    if len(trace.inputs) > 2:
        for axes, values, name in ((output, y, trace.name), (error, errors, against)):
            axes.plot(y - errors, values, ".", ms=3)
            axes.set(xlabel="wanted", ylabel=name)
        return
    from scipy.spatial import KDTree

    a, b = map(Quantity.value, trace.inputs, trace.probabilities[: len(y)].T, strict=False)
    # Each pixel shows the point that is nearest to it, so that nothing is made up between points.
    pixels = np.stack(np.meshgrid(*[np.linspace(0, 1, 256)] * 2), axis=-1)
    nearest = KDTree(trace.probabilities[: len(y)]).query(pixels)[1]
    extent = tuple(end for each in trace.inputs for end in (each.low, each.high))
    for axes, values, name, style in (
        (output, y, trace.name, {}),
        (error, errors, against, {"cmap": "RdBu_r", "norm": CenteredNorm()}),
    ):
        image = axes.imshow(values[nearest], origin="lower", extent=extent, aspect="auto", **style)  # type: ignore[arg-type]
        axes.figure.colorbar(image, ax=axes)
        axes.plot(a, b, ",", color="#333333")
        axes.set(title=name, xlabel=trace.inputs[0].name, ylabel=trace.inputs[1].name)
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


def draw_lengths(sweep: Sweep, axes: Axes) -> None:
    """Draw each curve's distance against the stream length."""
    for trace in sweep.traces:
        parts = sweep.by_length(trace.name)
        bits = [part.bits for part in parts]
        (line,) = axes.plot(
            bits, [part.distance or np.nan for part in parts], ".-", label=trace.name
        )
        if trace.interval:
            low, high = np.transpose([part.interval for part in parts])
            axes.fill_between(bits, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(xlabel="stream length (bits)", ylabel="distance")
    log_scales(axes)
    axes.legend()


def _legend(axes: Axes) -> tuple[list[Any], list[str]]:
    """The handles and labels of a legend in which each label stands once."""
    handles = dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
    return list(handles.values()), list(handles)


def sweeps_image(panels: Mapping[str, Sweep]) -> bytes:
    """An SVG of sweeps side by side, each under its title, on the same scales."""
    with styled(1.6 + 4.2 * len(panels), 5.0) as figure:
        axes = figure.subplots(
            2, len(panels), sharex=True, sharey="row", height_ratios=(3, 1), squeeze=False
        )
        for (title, sweep), (curves, residuals) in zip(panels.items(), axes.T, strict=True):
            draw_sweep(sweep, curves, residuals, "ideal")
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
    suffix, title = plot_format(path), f"{sweep.design.title}, {sweep.bits:,} bits"
    surfaces = [trace for trace in sweep.traces[:MAX_SURFACES] if len(trace.inputs) > 1]
    width, height = (9.6, 4.0 * len(surfaces)) if surfaces else (5.8, 5.0)
    with styled(width + 4.2 * bool(sweep.shorter), height) as figure:
        figure.suptitle(title)
        main: Any = figure
        if sweep.shorter:
            main, side = figure.subfigures(1, 2, squeeze=False, width_ratios=(width, 4.2))[0]
            draw_lengths(sweep, side.subplots())
        if surfaces:
            for trace, row in zip(
                surfaces, main.subplots(len(surfaces), 2, squeeze=False), strict=True
            ):
                draw_surface(trace, *row)
        else:
            curves, residuals = main.subplots(2, sharex=True, height_ratios=(3, 1))
            draw_sweep(sweep, curves, residuals)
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
