"""The feedback ReLU, with each source, on and off the grid."""

from itertools import product

from bitneuron.designs.relu import ReluFeedback
from bitneuron.designs.stream import FINE_WIDTH, POINTS
from bitneuron.papers.report.content import Section
from bitneuron.papers.report.measure import SEEDS, error, failures, measured, span
from bitneuron.papers.yoshioka.relu import RELU_LENGTHS, fine_values, picture
from bitneuron.support.text import TextTable

COLUMNS = (*RELU_LENGTHS, 300, 1000)
_VARIANTS = ("LFSR", False), ("Sobol", False), ("Sobol", True)


def section(seed: int) -> Section:
    """Measure the mean and the clipped sum."""
    rows, errors = [], {}
    for total, (source, fine) in product(("mean", "clip"), _VARIANTS):
        design, values = ReluFeedback(sum=total, source=source.lower()), None
        if fine:
            design, values = design.with_parameters(width=FINE_WIDTH), fine_values(POINTS, seed)
        sweeps = measured(design, COLUMNS, seed, values=values)
        labels = design.meaning, source, f"random, {FINE_WIDTH} bits" if fine else "128ths"
        errors[total, source, fine] = [error(sweep) for sweep in sweeps.values()]
        rows.append([*labels, *(f"{each:.5f}" for each in errors[total, source, fine])])
    gains = [
        lfsr / sobol
        for total in ("mean", "clip")
        for lfsr, sobol in zip(
            errors[total, "LFSR", False], errors[total, "Sobol", True], strict=True
        )
    ]

    longest = RELU_LENGTHS[-1]
    shown = {
        design.meaning: measured(design, [longest], seed, seeds=1)[longest]
        for design in (ReluFeedback(), ReluFeedback(sum="clip"))
    }
    return Section(
        "The feedback ReLU",
        [
            "The paper's authors ask for a linear first stage in place of the tanh. A sigma-delta "
            "loop is one: a saturating counter adds the inputs and takes off its own output, so "
            "whatever it has not yet sent out is carried over to later bits.",
            picture(f"The feedback ReLU with the LFSR, 4 inputs, {longest:,} bits", shown),
            TextTable(
                "Root-mean-square distance of the feedback ReLU from its ideal, in bipolar units, "
                f"pooled over {SEEDS} seeds",
                ["ideal", "source", "inputs", *(f"{bits:,} bits" for bits in COLUMNS)],
                rows,
                labels=3,
            ),
            "Sobol streams of 128ths hold exactly the right number of ones after every 128 bits, "
            "which favours those rows. Random inputs show what to expect in general: the LFSR has "
            f"{span(gains, '.0f')} times their error.",
        ],
        failures(shown.values()),
    )
