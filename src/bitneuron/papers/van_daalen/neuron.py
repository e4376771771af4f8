"""Figure 2 and Table 1 of the 1995 paper."""

from bitneuron.designs.neuron import Neuron
from bitneuron.papers.report.content import Section
from bitneuron.papers.report.measure import (
    SEEDS,
    by_length,
    error,
    failures,
    follows_theory,
    measured,
    near_published,
    span,
)
from bitneuron.papers.report.pictures import swept
from bitneuron.support.text import TextTable, significant

NEURON_LENGTHS = (5000, 100_000)
TABLE_1 = {
    ("t=3", 5000): 0.0109,
    ("t=3", 100_000): 0.00250,
    ("linear", 5000): 0.0119,
    ("linear", 100_000): 0.00255,
}


def section(seed: int) -> Section:
    """Measure the neuron with each of its three sources."""
    designs = Neuron(leap=1), Neuron(), Neuron(source="sobol")
    stepping, ours, sobol = (measured(design, NEURON_LENGTHS, seed) for design in designs)

    rows, to_paper, to_limit = [], [], []
    for (curve, bits), published in TABLE_1.items():
        single, leaping, low_discrepancy = (
            error(each[bits], curve) for each in (stepping, ours, sobol)
        )
        limit = ours[bits][curve].expected_distance
        assert limit
        figures = map(significant, (published, single, leaping, limit, low_discrepancy))
        rows.append(["sigmoid" if curve == "t=3" else curve, f"{bits:,}", *figures])
        to_paper.append(single / published)
        to_limit.append((single / limit, leaping / limit, low_discrepancy / limit))
    single_span, leaping_span, sobol_span = map(span, zip(*to_limit, strict=True))

    shown = by_length(designs[1], NEURON_LENGTHS, seed)
    verdicts = " and ".join(f"{sweep.verdict.outcome} at {name}" for name, sweep in shown.items())
    return Section(
        "The counter neuron (van Daalen et al., 1995)",
        [
            "A 4-bit counter adds five input bits to a preloaded threshold, and its top bit is the "
            "output. No activation function is built in: in theory a fixed threshold t gives a "
            "sigmoid, and a threshold drawn at random for each output bit gives a straight line.",
            swept(
                "Figure 2. Counts from the RTL (dots) over equations 1 and 2 (lines), with the "
                f"residuals below. The verdict against theory is {verdicts}.",
                shown,
            ),
            TextTable(
                "Table 1. Root-mean-square distance from theory, in probability, "
                f"pooled over {SEEDS} seeds",
                ["curve", "bits", "paper", "single-stepping", "ours", "binomial limit", "Sobol"],
                rows,
            ),
            "The binomial limit is what perfectly random bits would give. A register that shifts "
            "once per output bit feeds each modulator delayed copies of its neighbours' bits, "
            f"and has {single_span} times that error, or {span(to_paper)} times the paper's. Ours "
            f"leaps {designs[1].leap} shifts at a time, and has {leaping_span} times the limit. "
            f"Sobol points, a low-discrepancy sequence, have {sobol_span} times.",
        ],
        failures(shown.values()),
        [
            follows_theory("1995, Figure 2: a counter gives sigmoids and a line", shown.values()),
            near_published("1995, Table 1: the RMS errors, with a plain LFSR", to_paper),
        ],
    )
