"""Choosing a network's stream length, by measuring its RTL against the float model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np

from bitneuron.networks.acceptance.criteria import Criteria, Evaluation
from bitneuron.networks.backends.network import Network
from bitneuron.networks.board_fit import BoardFit
from bitneuron.networks.classify import Classification
from bitneuron.networks.data.samples import Samples
from bitneuron.sim.fast.runner import fast_runner
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.errors import BitneuronError
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import TextTable, percent

LENGTHS = tuple(2**k for k in range(4, 17))
MIN_TRIALS = 4
"""The fewest lengths in the table, so that it shows a trend."""
_FIRST_RUN = 5
"""How many lengths the first run covers, of a network that is simulated layer by layer."""
_SIMULATION_BUDGET = 2**30
"""The most rows times clocks that are simulated, where a bit-exact model gives the other rows."""
_BATCH, _LONE_ROW = 256, 32
"""The simulator takes so many rows at once, and one row alone in the time of so many of those."""
_HEADINGS = {
    "accuracy": "accuracy",
    "agreement": "agreement",
    "blend_agreement": "interpolated",
    "border_agreement": "worst boundary",
    "typical_error": "typical error",
    "worst_error": "worst error",
}


@dataclass(frozen=True)
class Calibration:
    """A network with its default length set, and the `trials` of each length that chose it.

    `checked` is what a classifier gave on the calibration `rows` that they ran. `saturating`
    counts each feature's values that were left out of range. `warning` is None unless no length
    meets the acceptance criteria, and `doubt` is the message of a data check that failed.
    `fits` says what it would take of the board that it was made for, or else of every board.
    `alternative` is that for the other arithmetic. The RTL ran `simulated` of the `test_points`,
    and the counts of any others are those of its bit-exact model.
    """

    network: Network
    trials: dict[int, Evaluation]
    rows: int
    checked: Classification | None
    saturating: dict[str, int]
    test_points: int
    simulated: int
    warning: str | None = None
    doubt: str | None = None
    fits: Sequence[BoardFit] = ()
    alternative: tuple[Network, BoardFit] | None = None

    @property
    def fitting(self) -> list[BoardFit]:
        """Those of `fits` for which there is room."""
        return [fit for fit in self.fits if not fit.shortage]

    @property
    def saturated(self) -> int:
        """How many calibration values are out of range."""
        return sum(self.saturating.values())

    def table(self) -> TextTable:
        """The trials, for people."""
        metrics = self.trials[self.network.bits].metrics
        source = "The RTL" if self.simulated == self.test_points else "A bit-exact model of the RTL"
        caption = f"{source} against the float model, on {self.rows:,} calibration rows"
        if metrics.get("float_accuracy") is not None:
            caption += f" (float accuracy {percent(metrics['float_accuracy'])})"
        shown = [name for name in _HEADINGS if name in metrics]
        rows = [
            [
                f"{bits:,}",
                *(percent(figures.metrics[name]) for name in shown),
                "<- default" * (bits == self.network.bits),
            ]
            for bits, figures in self.trials.items()
        ]
        return TextTable(caption, ["bits", *(_HEADINGS[name] for name in shown), ""], rows, 0)

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "architecture": self.network.architecture,
            "arithmetic": self.network.arithmetic,
            "parameters": self.network.parameters,
            "estimate": next((fit.as_json() for fit in (*self.fitting, *self.fits)), None),
            "other_arithmetic": self.alternative and self.alternative[1].as_json(),
            "test_points": self.test_points,
            "simulated": self.simulated,
            "boards": [fit.board.name for fit in self.fitting],
            "bits": self.network.bits,
            "classes": self.network.labels,
            "by_class": self.checked and self.checked.by_class(),
            "saturated": self.saturated,
            "saturating": self.saturating,
            "warning": self.warning,
            "doubt": self.doubt,
            "features": self.network.features.names,
            "lengths": [{"bits": bits, **figures.metrics} for bits, figures in self.trials.items()],
        }


def counts_at(
    network: Network, rows: Floats, lengths: Sequence[int], seed: int, progress: Progress
) -> Iterator[Integers]:
    """The RTL's counts for `rows` at each of the rising `lengths`, simulated when asked for."""
    rig, settings = network.rig(), network.settings(rows, lengths[-1], seed)
    runner, groups = fast_runner(rig), [tuple(lengths)]
    if rig.by_layer:
        # It cannot pause, so each pair of longer lengths gets a run of its own.
        groups = [tuple(lengths[:_FIRST_RUN]), *batched(lengths[_FIRST_RUN:], 2, strict=False)]
    for group in groups:
        for results in runner.at_lengths(settings, group, progress):
            yield results["counts"]


def _confirmed_counts(
    network: Network, rows: Floats, seed: int, progress: Progress
) -> tuple[Integers, int] | None:
    """A bit-exact model's counts, if the RTL cannot afford all of `rows`, and how many it ran."""
    budget = _SIMULATION_BUDGET // network.rig().clocks(network.bits)
    affordable = budget // _BATCH * _BATCH or int(budget >= _LONE_ROW)
    if affordable >= len(rows) or (modelled := network.modelled_counts(rows)) is None:
        return None
    if affordable:
        chosen = np.linspace(0, len(rows), affordable, endpoint=False, dtype=int)
        (measured,) = counts_at(network, rows[chosen], [network.bits], seed, progress)
        if not np.array_equal(measured, modelled[chosen]):
            raise BitneuronError("the RTL and its model disagree, which is a fault in bitneuron")
    return modelled, affordable


def calibrate(
    network: Network,
    criteria: Criteria,
    samples: Samples,
    lengths: Sequence[int] = LENGTHS,
    *,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
) -> Calibration:
    """`network` at the first of `lengths` where its RTL passes the `criteria`, or else at the best.

    The next length must pass too, if there is one, so that a lucky one is not taken.
    """
    longest = max(network.longest_calibration(len(criteria.test_points)), lengths[0])
    lengths = [network.bits] if network.fixed_length else [n for n in lengths if n <= longest]
    counts: dict[int, Integers] = {}
    trials: dict[int, Evaluation] = {}
    passing = None  # The first of the lengths that pass in a row, up to the latest.
    confirmed = None
    points = criteria.test_points
    all_counts, simulated = counts_at(network, points, lengths, seed, progress), len(points)
    if network.fixed_length and (modelled := _confirmed_counts(network, points, seed, progress)):
        modelled_counts, simulated = modelled
        all_counts = iter([modelled_counts])
    for bits, found in zip(lengths, all_counts, strict=True):
        counts[bits] = found
        trials[bits] = criteria.evaluate(network.decode({"counts": found}, bits))
        if trials[bits].passes:
            confirmed = confirmed or passing
            passing = passing or bits
        else:
            passing = None
        if confirmed and len(trials) >= MIN_TRIALS:
            break
    best = confirmed or passing or min(trials, key=lambda length: trials[length].error_ratio)

    warning = None
    if not (trials[best].passes or trials[best].passes_relaxed):
        metrics = {name: x for name, x in trials[best].metrics.items() if x is not None}
        figures = [f"{_HEADINGS[k]} {percent(x)}" for k, x in metrics.items() if k in _HEADINGS]
        warning = (
            f"no stream length up to {max(trials):,} bits meets the acceptance criteria: "
            f"the best, {best:,}, has {', '.join(figures)}"
        )
        if network.fixed_length:
            warning = f"{network.precision} miss the acceptance criteria: {', '.join(figures)}"
        if layer := network.lossiest_layer(criteria, max(trials), progress):
            warning += f", and most is lost in {layer}"

    features, rows, checked = network.features, samples.rows[criteria.row_indices], None
    if network.labels:
        truth = samples.classes(network.labels)
        checked = Classification(
            labels=network.labels,
            bits=best,
            counts=counts[best][: len(rows)],
            expected=network.answers(rows),
            truth=None if truth is None else truth[criteria.row_indices],
            saturating=features.by_name(features.out_of_range_counts(rows)),
        )
    saturating = features.by_name(features.out_of_range_counts(samples.rows))
    network = replace(network, bits=best)
    return Calibration(
        network, trials, len(rows), checked, saturating, len(points), simulated, warning
    )
