"""The ReLUs under upsets, and their size: the two advantages that the 2021 paper claims."""

from collections.abc import Mapping, Sequence

import numpy as np

from bitneuron.analyses.sweep import Sweep
from bitneuron.designs.relu import ReluAccumulator, ReluApc, ReluFeedback, ReluMux
from bitneuron.designs.stream import POINTS
from bitneuron.papers.report.content import Finding, Picture, Section
from bitneuron.papers.report.measure import SEEDS, error, measured
from bitneuron.papers.report.pictures import drawn
from bitneuron.sim.area import area
from bitneuron.sim.plot import styled
from bitneuron.support.text import TextTable, significant

BITS, INTERVAL = 1024, 100
DESIGNS = ReluMux(), ReluApc(), ReluAccumulator(length_width=BITS.bit_length()), ReluFeedback()
SIZED = {
    "relu-mux": DESIGNS[0],
    "relu-apc": DESIGNS[1],
    f"relu-accumulator, for {BITS:,} bits": DESIGNS[2],
    "relu-accumulator, for a million bits": ReluAccumulator(),
    "relu-feedback": DESIGNS[3],
    "relu-feedback, sum=clip": ReluFeedback(sum="clip"),
    "relu-feedback, sum=clip, for Sobol": ReluFeedback(sum="clip", source="sobol"),
}


def _moved(calm: Sweep, upset: Sweep) -> float:
    a, b = calm["output"], upset["output"]
    return a.scale * float(np.sqrt(np.mean((a.rates - b.rates) ** 2)))


def _image(caption: str, panels: Mapping[str, Sequence[Sweep]]) -> Picture:
    """The runs with the first seed."""
    with styled(10.0, 3.2) as figure:
        row = figure.subplots(1, len(panels), sharey=True)
        for axes, (name, sweeps) in zip(row, panels.items(), strict=True):
            calm, upset = (2 * sweep["output"].rates[:POINTS] - 1 for sweep in sweeps)
            x = 2 * sweeps[0]["output"].probabilities[:POINTS] - 1
            axes.plot(x, calm, ".", ms=3, label="no upsets")
            axes.plot(x, upset, ".", ms=3, color="#d55e00", label="upsets")
            axes.plot(x, x.clip(0), "--", color="#555555", linewidth=0.8, label="max(x, 0)")
            axes.set(title=name, xlabel="input (bipolar)")
        row[0].set_ylabel("output (bipolar)")
        row[0].legend(markerscale=2)
        return drawn(caption, figure)


def section(seed: int) -> Section:
    """Measure each ReLU with and without upsets, and synthesise it."""
    runs = {
        design.name: [
            measured(variant, [BITS], seed)[BITS]
            for variant in (design, design.with_parameters(upset_every=INTERVAL))
        ]
        for design in DESIGNS
    }
    areas = {name: area(design.block()) for name, design in SIZED.items()}
    moved = {name: _moved(*pair) for name, pair in runs.items()}
    harm = max(moved["relu-mux"], moved["relu-apc"]) / moved["relu-accumulator"]
    machine, accumulator = areas["relu-apc"], areas[f"relu-accumulator, for {BITS:,} bits"]
    return Section(
        "Upsets and size of the ReLUs",
        [
            f"As in the paper, the state is overwritten at random every {INTERVAL} bits: here "
            "every register of the activation, in the RTL. A bounded state machine can forget an "
            "upset, where an accumulator keeps the wrong total. The paper's two ReLUs move at most "
            f"{harm:.2f} times as far as the accumulator.",
            _image(
                f"Each ReLU at {BITS:,} bits, on the same input bits with and without upsets.",
                runs,
            ),
            TextTable(
                f"Root-mean-square distance from max(x, 0) at {BITS:,} bits, and between the two "
                f"runs, in bipolar units, pooled over {SEEDS} seeds",
                ["design", "no upsets", f"an upset every {INTERVAL} bits", "between the two"],
                [
                    [name, *map(significant, (error(calm), error(upset), moved[name]))]
                    for name, (calm, upset) in runs.items()
                ],
            ),
            TextTable(
                "iCE40 cells of each bare ReLU, from Yosys",
                ["design", "LUTs", "flip-flops", "carry cells"],
                [[name, str(a.luts), str(a.ffs), str(a.carries)] for name, a in areas.items()],
            ),
            "The paper predicts that its ReLU for APC is smaller than the accumulator, but gives "
            "no figures. All but relu-mux include their parallel counter of 4 inputs.",
        ],
        findings=[
            Finding(
                "2021: FSMs bear upsets, accumulators do not",
                "upsets move their output at most half as far",
                f"{harm:.2f} times as far",
                harm <= 0.5,
            ),
            Finding(
                "2021: the APC ReLU is smaller than the accumulator ReLU",
                "fewer LUTs, and fewer flip-flops",
                f"{machine.luts} LUTs against {accumulator.luts}, "
                f"and {machine.ffs} flip-flops against {accumulator.ffs}",
                machine.luts < accumulator.luts and machine.ffs < accumulator.ffs,
            ),
        ],
    )
