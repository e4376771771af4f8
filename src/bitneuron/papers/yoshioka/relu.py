"""Figures 7, 8 and 9 and Table I of the 2021 paper."""

from collections.abc import Mapping

import numpy as np

from bitneuron.analyses.sweep import Sweep
from bitneuron.designs.relu import ReluAccumulator, ReluApc, ReluFeedback, ReluMux
from bitneuron.designs.stream import FINE_WIDTH, StreamDesign
from bitneuron.papers.report.content import Finding, Picture, Section
from bitneuron.papers.report.measure import (
    NEAR,
    SEEDS,
    by_length,
    error,
    failures,
    follows_theory,
    measured,
    near_published,
)
from bitneuron.papers.report.pictures import drawn, swept
from bitneuron.sim.plot import COLOURS, styled
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.text import TextTable, significant

PUBLISHED_ERRORS = {
    "relu-mux": {256: 0.03336, 1024: 0.01491},
    "relu-apc": {256: 0.19141, 1024: 0.18711},
}
RELU_LENGTHS = (256, 1024)
ALL_LENGTHS = tuple(2**k for k in range(5, 16))
TABLE_LENGTHS, TABLE_INPUTS = (128, 1024), 1000


def fine_values(count: int, seed: int) -> list[int]:
    """`count` different random values of `FINE_WIDTH` bits."""
    rng = np.random.default_rng(point_seed(seed, "inputs"))
    return rng.choice(1 << FINE_WIDTH, count, replace=False).tolist()


def picture(title: str, panels: Mapping[str, Sweep]) -> Picture:
    """The sweeps side by side, with their verdicts in the caption."""
    verdicts = "; ".join(f"{sweep.verdict.outcome} for {name}" for name, sweep in panels.items())
    return swept(
        f"{title}. Counts from the RTL (dots) over exact theory (line) and the ideal (dashes), "
        f"with the residuals from theory below. Verdicts against theory: {verdicts}.",
        panels,
    )


def _error_by_length(caption: str, errors: Mapping[str, Mapping[int, float]]) -> Picture:
    with styled(7.6, 4.0) as figure:
        axes = figure.subplots()
        for colour, (name, ours) in zip(COLOURS, errors.items(), strict=False):
            axes.loglog(list(ours), list(ours.values()), ".-", color=colour, label=name)
            if paper := PUBLISHED_ERRORS.get(name):
                points = list(paper), list(paper.values())
                axes.loglog(
                    *points, "o", color=colour, fillstyle="none", ms=9, label=f"{name}, the paper"
                )
        axes.minorticks_off()
        axes.set_xticks(ALL_LENGTHS[::2], [f"{bits:,}" for bits in ALL_LENGTHS[::2]])
        ticks = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
        axes.set_yticks(ticks, map(str, ticks))
        axes.set(xlabel="stream length (bits)", ylabel="distance from max(x, 0) (bipolar)")
        figure.legend(loc="outside right upper")
        return drawn(caption, figure)


def _inaccuracy(design: StreamDesign, seed: int) -> list[str]:
    fine, values = design.with_parameters(width=FINE_WIDTH), fine_values(TABLE_INPUTS, seed)
    sweeps = measured(fine, TABLE_LENGTHS, seed, values=values, seeds=1)
    errors = (np.array(sweep["output"].error) for sweep in sweeps.values())
    return [significant(np.abs(each).mean()) for each in errors]


def _findings(
    errors: Mapping[str, Mapping[int, float]], left: Mapping[str, float]
) -> list[Finding]:
    """`left` is each design's error at the longest length, over that at the paper's shortest."""
    mux, apc = (
        [errors[name][bits] / paper[bits] for bits in paper]
        for name, paper in PUBLISHED_ERRORS.items()
    )
    return [
        near_published("2021, Figure 7: the MUX ReLU's RMS errors", mux),
        near_published("2021, Figure 8: the APC ReLU's RMS errors", apc),
        Finding(
            "2021, Figure 9: longer streams help only the MUX ReLU",
            f"its error halves, and the APC ReLU's moves under {NEAR:.0%}",
            f"its error falls to {left['relu-mux']:.0%}, and the other's is {left['relu-apc']:.0%}",
            left["relu-mux"] <= 0.5 and abs(left["relu-apc"] - 1) <= NEAR,
        ),
    ]


def section(seed: int) -> Section:
    """Measure the paper's two ReLUs, with the accumulator and the feedback ReLU beside them."""
    designs = ReluMux(), ReluApc(), ReluFeedback(), ReluAccumulator()
    runs = {design.name: measured(design, ALL_LENGTHS, seed) for design in designs[:3]}
    errors = {name: {bits: error(x) for bits, x in each.items()} for name, each in runs.items()}
    mux, apc = (by_length(design, RELU_LENGTHS, seed) for design in designs[:2])
    sweeps = [*mux.values(), *apc.values()]
    left = {name: each[ALL_LENGTHS[-1]] / each[RELU_LENGTHS[0]] for name, each in errors.items()}
    changes = ", ".join(f"by {share:.2f} for {name}" for name, share in left.items())
    return Section(
        "The FSM ReLUs (Yoshioka et al., 2021)",
        [
            "An up/down counter tracks the sign of its input. In its upper states it passes the "
            "input on, and in its lower states it alternates 0 and 1, which is a bipolar zero. "
            "After a parallel counter (APC), a tanh first turns the sum back into a stream.",
            picture("Figure 7. The ReLU for MUX", mux),
            picture("Figure 8. The ReLU for APC, with 4 inputs", apc),
            TextTable(
                "Root-mean-square distance from max(x, 0), in bipolar units: the paper's one run, "
                f"and ours pooled over {SEEDS} seeds",
                ["design", "bits", "paper", "ours"],
                [
                    [name, f"{bits:,}", significant(paper[bits]), significant(errors[name][bits])]
                    for name, paper in PUBLISHED_ERRORS.items()
                    for bits in RELU_LENGTHS
                ],
            ),
            _error_by_length(
                f"Figure 9. Error against stream length. From {RELU_LENGTHS[0]} to "
                f"{ALL_LENGTHS[-1]:,} bits it is multiplied {changes}. Length lowers noise, "
                "but not the part that is a curve's shape: a tanh, or a rounded corner at x = 0.",
                errors,
            ),
            TextTable(
                f"Table I. Mean absolute distance from max(x, 0) on {TABLE_INPUTS:,} random "
                "inputs, in bipolar units",
                ["design", *(f"{bits:,} bits" for bits in TABLE_LENGTHS)],
                [[design.name, *_inaccuracy(design, seed)] for design in designs],
            ),
            "The four inputs of a parallel counter carry the same value, as in Figure 8. The "
            "paper's own values for Table I are missing from our copy, so none are shown.",
        ],
        failures(sweeps),
        [
            follows_theory("2021, Figures 5 and 6: both state machines work as described", sweeps),
            *_findings(errors, left),
        ],
    )
