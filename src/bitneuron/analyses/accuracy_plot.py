"""Accuracy against stream length, as a picture."""

from collections.abc import Mapping
from itertools import cycle

from matplotlib.figure import Figure

from bitneuron.networks.classify import Classification
from bitneuron.networks.study import Study
from bitneuron.sim.plot import COLOURS, plot_format, render, styled
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, write_atomic


def draw_studies(figure: Figure, studies: Mapping[str, Study]) -> None:
    """A line for each study, under its name, with a band for its interval over seeds."""
    axes, first = figure.subplots(), next(iter(studies.values()))
    lengths = sorted({bits for study in studies.values() for bits in study.lengths})
    axes.plot(lengths, [100 * first.float_score] * len(lengths), "#333333", lw=0.9, label="float")
    for (name, study), colour in zip(studies.items(), cycle(COLOURS)):
        axes.plot(study.lengths, 100 * study.mean, "o-", color=colour, ms=4, label=name)
        if study.interval is not None:
            axes.fill_between(study.lengths, *100 * study.interval, color=colour, alpha=0.2, lw=0)
    axes.set(xscale="log", xlabel="stream length (bits)", ylabel=f"{first.measure} (%)")
    axes.set_xticks(lengths, [f"{bits:,}" for bits in lengths])
    axes.minorticks_off()
    figure.legend(loc="outside right upper")


def plot_accuracy(results: Mapping[str, Classification], path: PathLike) -> None:
    """Draw what `classify` gave for networks of stochastic neurons, to a PNG, SVG or PDF file.

    Each result gets a line of its accuracy against the stream length, under its key.
    """
    studies = {f" {name}": result.study for name, result in results.items() if result.study}
    if len(studies) < max(len(results), 1):
        raise BitneuronError("only a network that was compiled with --neuron has such a plot")
    with styled(7.6, 4.0) as figure:
        draw_studies(figure, studies)
        write_atomic(path, render(figure, plot_format(path)))
