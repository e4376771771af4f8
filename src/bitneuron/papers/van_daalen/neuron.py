"""Figure 2 and Table 1 of the 1995 paper."""

from bitneuron.papers.report.content import Picture, Section
from bitneuron.papers.report.measure import SEEDS, failures, repeated
from bitneuron.sim.designs.neuron import Neuron
from bitneuron.sim.experiments.sweep import pooled
from bitneuron.sim.plot import sweeps_image
from bitneuron.support.progress import Progress
from bitneuron.support.text import TextTable, significant

LENGTHS = (5000, 100_000)
PUBLISHED = {
    ("t=3", 5000): 0.0109,
    ("t=3", 100_000): 0.00250,
    ("linear", 5000): 0.0119,
    ("linear", 100_000): 0.00255,
}


def section(seed: int, progress: Progress) -> Section:
    """Measure the neuron with each of its three sources."""
    designs = Neuron(leap=1), Neuron(), Neuron(source="sobol")
    stepping, ours, sobol = (repeated(design, LENGTHS, seed, progress) for design in designs)

    rows = []
    for (curve, bits), published in PUBLISHED.items():
        single, leaping, even = (
            pooled(sweep[curve].distance_from_theory for sweep in sweeps[bits])
            for sweeps in (stepping, ours, sobol)
        )
        limit = ours[bits][0][curve].expected_distance
        figures = map(significant, (published, single, leaping, limit, even))
        rows.append(["sigmoid" if curve == "t=3" else curve, f"{bits:,}", *figures])

    shown = {f"{bits:,} bits": ours[bits][0] for bits in LENGTHS}
    verdicts = " and ".join(f"{sweep.verdict.outcome} at {name}" for name, sweep in shown.items())
    return Section(
        "The counter neuron (van Daalen et al., 1995)",
        [
            "A 4-bit counter adds five input bits to a preloaded threshold, and its top bit is the "
            "output. No activation function is built in: a fixed threshold t gives a sigmoid, and "
            "a threshold drawn at random for each output bit gives a straight line.",
            Picture(
                "Figure 2. Counts from the RTL (dots) over equations 1 and 2 (lines), with the "
                f"residuals below. The verdict against theory is {verdicts}.",
                sweeps_image(shown),
            ),
            TextTable(
                "Table 1. Root-mean-square distance from theory, in probability, "
                f"pooled over {SEEDS} seeds",
                ["curve", "bits", "paper", "single-stepping", "ours", "binomial limit", "Sobol"],
                rows,
            ),
            "The binomial limit is what perfectly random bits would give. A register that shifts "
            "once per output bit feeds each modulator delayed copies of its neighbours' bits, "
            "which lands near the paper's figures. Ours leaps 211 shifts at a time, for a few XOR "
            "gates. Sobol points are more even than random ones, so they go below the limit.",
        ],
        failures(shown.values()),
    )
