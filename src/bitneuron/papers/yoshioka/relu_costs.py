"""The ReLUs under upsets, and their size: the two advantages that the 2021 paper claims."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from bitneuron.analyses.sweep import Sweep
from bitneuron.designs.relu import ReluAccumulator, ReluApc, ReluFeedback, ReluMux
from bitneuron.designs.stream import POINTS, StreamDesign
from bitneuron.papers.report.content import Finding, Picture, Section
from bitneuron.papers.report.measure import SEEDS, error, measured
from bitneuron.papers.report.pictures import drawn
from bitneuron.sim.area import area
from bitneuron.sim.plot import GREY, styled
from bitneuron.support.aliases import Floats
from bitneuron.support.text import TextTable, significant

BITS, INTERVAL = 1024, 100
_ACCUMULATOR = ReluAccumulator(length_width=BITS.bit_length())
_ACCUMULATOR_ROW = f"relu-accumulator, for {BITS:,} bits"
UPSET = ReluMux(), ReluApc(), _ACCUMULATOR, ReluFeedback()
SIZED = {
    "relu-mux": ReluMux(),
    "relu-apc": ReluApc(),
    _ACCUMULATOR_ROW: _ACCUMULATOR,
    "relu-accumulator, for a million bits": ReluAccumulator(),
    "relu-feedback": ReluFeedback(),
    "relu-feedback, sum=clip": ReluFeedback(sum="clip"),
    "relu-feedback, sum=clip, for Sobol": ReluFeedback(sum="clip", source="sobol"),
}


@dataclass(frozen=True)
class _Pair:
    """Two sweeps of one ReLU on the same input bits: without upsets, and with them."""

    calm: Sweep
    upset: Sweep

    @classmethod
    def of(cls, design: StreamDesign, seed: int) -> Self:
        struck = design.with_parameters(upset_every=INTERVAL)
        return cls(measured(design, [BITS], seed)[BITS], measured(struck, [BITS], seed)[BITS])

    @property
    def distance(self) -> float:
        """How far the upsets move the output: root-mean-square, in bipolar units."""
        calm, upset = self.calm["output"], self.upset["output"]
        return calm.scale * float(np.sqrt(np.mean((calm.rates - upset.rates) ** 2)))


def _first_seed_bipolar(shares: Floats) -> Floats:
    return 2 * shares[:POINTS] - 1


def _picture(caption: str, pairs: Mapping[str, _Pair]) -> Picture:
    with styled(10.0, 3.2) as figure:
        panels = figure.subplots(1, len(pairs), sharey=True)
        for axes, (name, pair) in zip(panels, pairs.items(), strict=True):
            x = _first_seed_bipolar(pair.calm["output"].probabilities)
            calm = _first_seed_bipolar(pair.calm["output"].rates)
            upset = _first_seed_bipolar(pair.upset["output"].rates)
            axes.plot(x, calm, ".", markersize=3, label="no upsets")
            axes.plot(x, upset, ".", markersize=3, color="#d55e00", label="upsets")
            axes.plot(x, x.clip(0), "--", color=GREY, linewidth=0.8, label="max(x, 0)")
            axes.set(title=name, xlabel="input (bipolar)")
        panels[0].set_ylabel("output (bipolar)")
        panels[0].legend(markerscale=2)
        return drawn(caption, figure)


def section(seed: int) -> Section:
    """Measure each ReLU with and without upsets, and synthesise it."""
    pairs = {design.name: _Pair.of(design, seed) for design in UPSET}
    areas = {name: area(design.block()) for name, design in SIZED.items()}
    worst_machine = max(pairs["relu-mux"].distance, pairs["relu-apc"].distance)
    harm = worst_machine / pairs["relu-accumulator"].distance
    machine, accumulator = areas["relu-apc"], areas[_ACCUMULATOR_ROW]
    return Section(
        "Upsets and size of the ReLUs",
        [
            f"As in the paper, the state is overwritten at random every {INTERVAL} bits: here "
            "every register of the activation, in the RTL. A bounded state machine can forget an "
            "upset, where an accumulator keeps the wrong total. The paper's two ReLUs move at most "
            f"{harm:.2f} times as far as the accumulator.",
            _picture(
                f"Each ReLU at {BITS:,} bits, on the same input bits with and without upsets.",
                pairs,
            ),
            TextTable(
                f"Root-mean-square distance from max(x, 0) at {BITS:,} bits, and between the two "
                f"runs, in bipolar units, pooled over {SEEDS} seeds",
                ["design", "no upsets", f"an upset every {INTERVAL} bits", "between the two"],
                [
                    [name, *map(significant, (error(pair.calm), error(pair.upset), pair.distance))]
                    for name, pair in pairs.items()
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
